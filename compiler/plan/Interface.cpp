#include "compiler/plan/Interface.h"

#include "dialects/graph/Caches.h"
#include "dialects/graph/Constants.h"
#include "dialects/graph/Control.h"
#include "dialects/graph/ElementTypes.h"
#include "dialects/graph/Model.h"
#include "dialects/symbolic/TrimRange.h"
#include "dialects/tile/TileOps.h"
#include "support/Error.h"

#include "mlir/Support/DebugStringHelper.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;
using namespace warpsmith::runtime;

namespace warpsmith::plan {

ElementType storedType(Type type) {
  if (std::optional<ElementType> known = toElementType(type))
    return *known;
  refuse("a bundle cannot hold tensors of {}", debugString(type));
}

std::string sourceNodeOf(mlir::Operation *control) {
  auto named = control->getLoc()->findInstanceOf<NameLoc>();
  return named ? named.getName().str() : "";
}

/// Refuses a 4-bit output that ends inside a word, since its stores may rewrite the whole word.
static void checkWholeWords(func::FuncOp model) {
  for (auto [index, type] : llvm::enumerate(model.getResultTypes())) {
    auto tensor = cast<graph::TensorType>(type);
    if (graph::getStorageBits(tensor.getElementType()) < 8 &&
        tensor.getNumElements().knownDivisor() % 8 != 0)
      refuse("output '{}' has elements of 4 bits, so their number must be a multiple of 8",
             graph::getOutputName(model, index));
  }
}

/// The symbols' ranges without the values that the requirements rule out, since users see them.
static Ranges getAttainableRanges(func::FuncOp model) {
  Ranges ranges = graph::getRanges(model);
  auto trim = [&](const Dim &nonNegative) {
    for (const std::string &name : nonNegative.symbols())
      if (Interval left = trimRange(ranges, name, nonNegative); left.lo <= left.hi)
        ranges.setSymbol(name, left);
  };
  // One symbol's new range may narrow another's.
  for (int round = 0; round < 2; ++round) {
    for (graph::RequireAttr required : graph::getRequirements(model)) {
      trim(required.getRhs() - required.getLhs());
      if (required.getRelation() == graph::Relation::Equal)
        trim(required.getLhs() - required.getRhs());
    }
  }
  return ranges;
}

/// Adds the dimensions of the inputs, and then the symbols that the run sets.
void Interface::addSymbols(func::FuncOp model) {
  std::vector<Symbol> inner;
  llvm::StringSet<> others;
  for (mlir::Operation *op : graph::collectOps<mlir::Operation *>(model)) {
    if (!graph::isControl(op))
      continue;
    StringRef name = graph::getDefinedSymbols(op).front();
    Ranges ranges = graph::getRanges(op->getParentOfType<func::FuncOp>());
    auto loop = dyn_cast<graph::LoopOp>(op);
    Interval range = loop ? Interval{0, ranges.bounds(loop.getCount()).hi} : ranges.getSymbol(name);
    inner.push_back({name.str(), range.lo, std::max(range.lo, range.hi), sourceNodeOf(op)});
    others.insert(name);
  }
  // A kernel that is tried alone takes the seed as a dimension of an input.
  if (llvm::none_of(model.getArguments(), [](Value input) {
        return llvm::is_contained(graph::shapeOf(input), Dim::symbol(graph::seedSymbol));
      }))
    others.insert(graph::seedSymbol);

  Ranges ranges = getAttainableRanges(model);
  for (const auto &[name, range] : ranges.symbols())
    if (!others.contains(name) && (!name.starts_with('$') || !graph::hasCaches(model)))
      contents.manifest.symbols.push_back({name, range.lo, range.hi});
  llvm::append_range(contents.manifest.symbols, inner);
}

Interface::Interface(func::FuncOp model, bundle::BundleContents &contents) : contents(contents) {
  Manifest &manifest = contents.manifest;
  addSymbols(model);
  defineCacheSymbols(model);
  for (auto [index, type] : llvm::enumerate(model.getArgumentTypes()))
    manifest.inputs.push_back(describe(graph::getInputName(model, index), type));
  for (auto [index, type] : llvm::enumerate(model.getResultTypes()))
    manifest.outputs.push_back(describe(graph::getOutputName(model, index), type));
  if (auto folded = model->getAttrOfType<ArrayAttr>(graph::foldedInputsAttr))
    for (StringRef name : folded.getAsValueRange<StringAttr>())
      manifest.foldedInputs.push_back(name.str());
  describeCaches(model);
  for (graph::RequireAttr requirement : graph::placeRequirements(model).lookup(nullptr))
    if (!graph::usesDeviceLength(requirement.getLhs()))
      manifest.constraints.push_back(describe(requirement));
  checkWholeWords(model);
  addWeights(model);
}

Tensor Interface::describe(std::string name, Type type) {
  auto tensor = cast<graph::TensorType>(type);
  Tensor described{.name = std::move(name), .type = storedType(tensor.getElementType())};
  for (const Dim &extent : tensor.getShape())
    described.shape.push_back(expr(extent));
  return described;
}

Constraint Interface::describe(graph::RequireAttr requirement) {
  using enum Constraint::Relation;
  return {requirement.getRelation() == graph::Relation::Equal ? Equal : LessEqual,
          expr(requirement.getLhs()), expr(requirement.getRhs()), requirement.getMessage().str()};
}

void Interface::addWeights(func::FuncOp model) {
  llvm::StringSet<> taken;
  // Each branch or loop quantises and rearranges its own copy of a weight. Equal results are stored
  // once.
  bool hasBodies = !model.getOps<graph::LoopOp>().empty();
  DenseMap<Type, std::map<StringRef, uint32_t>> stored;
  for (auto constant : graph::collectOps<graph::ConstantOp>(model)) {
    std::string stem = constant.getName().value_or("constant").str(), name = stem;
    if (!graph::hasData(constant))
      refuse("the data of the weight '{}' is not in the model's file", name);
    ArrayRef<char> bytes = graph::getBytes(constant);
    uint32_t index = contents.weights.size();
    if (hasBodies)
      index =
          stored[constant.getType()].try_emplace({bytes.data(), bytes.size()}, index).first->second;
    weights[constant] = index;
    if (index < contents.weights.size())
      continue;
    while (!taken.insert(name).second)
      name = fmt::format("{}.{}", stem, taken.size() + name.size());

    Weight weight{.name = name, .type = storedType(graph::elementTypeOf(constant))};
    for (const Dim &extent : graph::shapeOf(constant))
      weight.shape.push_back(*extent.getConstant());
    contents.manifest.weights.push_back(weight);
    contents.weights.push_back(std::as_bytes(std::span(bytes.data(), bytes.size())));
  }
}

ExprId Interface::expr(const Atom &atom) {
  if (!atom.isLeaf()) {
    ExprId lhs = expr(atom.lhs), rhs = expr(atom.rhs);
    ExprOp extreme = atom.kind == Atom::Kind::Min ? ExprOp::Min : ExprOp::Max;
    return exprs().binary(atom.kind == Atom::Kind::FloorDiv ? ExprOp::FloorDiv : extreme, lhs, rhs);
  }
  if (atom.name == tile::KernelOp::smCountSymbol)
    return exprs().smCount();
  if (auto found = derived.find(atom.name); found != derived.end())
    return found->second;
  if (atom.name == graph::seedSymbol &&
      !llvm::is_contained(llvm::map_range(contents.manifest.symbols, std::mem_fn(&Symbol::name)),
                          atom.name))
    return exprs().seed();
  return exprs().symbol(indexOf(atom.name));
}

uint32_t Interface::indexOf(StringRef name) const {
  for (auto [index, symbol] : llvm::enumerate(contents.manifest.symbols))
    if (symbol.name == name)
      return index;
  refuse("'{}' is not a dimension of any input", Dim::symbol(name).str());
}

ExprId Interface::expr(const Dim &value) {
  if (value.hasOverflowed())
    refuse("a size or an offset in this model does not fit in 64 bits");
  ExprId sum = ExprId::Zero;
  for (const Term &term : value.terms()) {
    ExprId product = exprs().constant(term.coefficient);
    for (const Atom &atom : term.factors)
      product = exprs().mul(product, expr(atom));
    sum = exprs().add(sum, product);
  }
  return sum;
}

bool Interface::isUnforeseen(ExprId id) {
  findUnforeseen(contents.manifest, unforeseen);
  return unforeseen[size_t(id)];
}

} // namespace warpsmith::plan
