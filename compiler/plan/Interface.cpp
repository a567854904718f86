#include "compiler/plan/Interface.h"

#include "dialects/graph/Caches.h"
#include "dialects/graph/Constants.h"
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

Interface::Interface(func::FuncOp model, bundle::BundleContents &contents) : contents(contents) {
  Manifest &manifest = contents.manifest;
  Ranges ranges = getAttainableRanges(model);
  for (const auto &[name, range] : ranges.symbols())
    if (!name.starts_with('$') || !graph::getCacheExtents(model))
      manifest.symbols.push_back({name, range.lo, range.hi});
  defineCacheSymbols(model);
  for (auto [index, type] : llvm::enumerate(model.getArgumentTypes()))
    manifest.inputs.push_back(describe(graph::getInputName(model, index), type));
  for (auto [index, type] : llvm::enumerate(model.getResultTypes()))
    manifest.outputs.push_back(describe(graph::getOutputName(model, index), type));
  if (auto folded = model->getAttrOfType<ArrayAttr>(graph::foldedInputsAttr))
    for (StringRef name : folded.getAsValueRange<StringAttr>())
      manifest.foldedInputs.push_back(name.str());
  describeCaches(model);
  for (graph::RequireAttr requirement : graph::getRequirements(model))
    if (!graph::usesDeviceLength(requirement.getLhs()))
      manifest.constraints.push_back(
          {requirement.getRelation() == graph::Relation::Equal ? Constraint::Relation::Equal
                                                               : Constraint::Relation::LessEqual,
           expr(requirement.getLhs()), expr(requirement.getRhs()), requirement.getMessage().str()});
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

void Interface::addWeights(func::FuncOp model) {
  llvm::StringSet<> taken;
  for (auto constant : model.getOps<graph::ConstantOp>()) {
    std::string stem = constant.getName().value_or("constant").str(), name = stem;
    if (!graph::hasData(constant))
      refuse("the data of the weight '{}' is not in the model's file", name);
    while (!taken.insert(name).second)
      name = fmt::format("{}.{}", stem, taken.size() + name.size());

    Weight weight{.name = name, .type = storedType(graph::elementTypeOf(constant))};
    for (const Dim &extent : graph::shapeOf(constant))
      weight.shape.push_back(*extent.getConstant());
    weights[constant] = contents.weights.size();
    contents.manifest.weights.push_back(weight);
    contents.weights.push_back(std::as_bytes(
        std::span(graph::getBytes(constant).data(), graph::getBytes(constant).size())));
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
  for (auto [index, symbol] : llvm::enumerate(contents.manifest.symbols))
    if (symbol.name == atom.name)
      return exprs().symbol(index);
  refuse("'{}' is not a dimension of any input", Dim::of(atom).str());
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

Pointer Interface::addressOf(Value tensor) {
  graph::Storage storage = graph::getStorage(tensor);
  switch (storage.kind) {
  case graph::Storage::Kind::Input:
    return {BufferKind::Input, storage.index};
  case graph::Storage::Kind::Output:
    return {BufferKind::Output, storage.index};
  case graph::Storage::Kind::Constant:
    return {BufferKind::Weight, weights.at(storage.constant)};
  case graph::Storage::Kind::Workspace:
    return {BufferKind::Workspace, 0, expr(storage.offset)};
  }
  llvm_unreachable("unknown storage");
}

} // namespace warpsmith::plan
