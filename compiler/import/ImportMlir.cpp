// Reads a model that is written in the graph dialect.

#include "compiler/import/Bounds.h"
#include "compiler/import/Formats.h"
#include "dialects/graph/Caches.h"
#include "dialects/graph/Constants.h"
#include "dialects/graph/Control.h"
#include "support/Error.h"
#include "support/Files.h"
#include "support/Text.h"

#include "mlir/IR/AttrTypeSubElements.h"
#include "mlir/Parser/Parser.h"

using namespace mlir;
using namespace warpsmith::graph;

namespace warpsmith::import {
namespace {

/// MLIR's parser recurses once for each bracket, and has no limit of its own.
void checkNesting(StringRef text, const std::string &path) {
  constexpr int maxNesting = 256;
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text.substr(i).starts_with("//"))
      i = std::min(text.find_first_of("\r\n", i), text.size());
    else if (text.substr(i).starts_with("->"))
      ++i;
    else if (text[i] == '"')
      for (++i; i < text.size() && text[i] != '"'; ++i)
        i += text[i] == '\\';
    else if (StringRef(")]}>").contains(text[i]))
      depth = std::max(depth - 1, 0);
    else if (StringRef("([{<").contains(text[i]) && ++depth > maxNesting)
      refuse("{} nests brackets more than {} deep", path, maxNesting);
  }
}

void checkConstant(ConstantOp constant, const std::string &path) {
  // Limits a splat, since a few characters of text can expand to any number of stored elements.
  constexpr double maxSplatBytes = 0x1p32;
  std::string name = constant.getName().value_or("").str();
  if (!hasData(constant))
    refuse("{}: the data of constant '{}' was left out when the file was printed", path, name);
  double bytes = getStorageBits(elementTypeOf(constant)) / 8.0;
  for (int64_t extent : constant.getValue().getShapedType().getShape())
    bytes *= static_cast<double>(extent);
  if (bytes > maxSplatBytes && isa<SplatElementsAttr>(constant.getValue()))
    refuse("{}: constant '{}' repeats one value over more than 4 GiB; broadcast it instead", path,
           name);
}

func::FuncOp checkStructure(ModuleOp module, const std::string &path) {
  func::FuncOp model = getModel(module);
  if (!model || !llvm::hasSingleElement(module.getOps()) ||
      !llvm::hasSingleElement(model.getBody()))
    refuse("{} must hold one function, with one block, and nothing else", path);
  if (!llvm::all_of(model.getArgumentTypes(), llvm::IsaPred<graph::TensorType>))
    refuse("{}: every input must be a !graph.tensor", path);
  if (!isa<func::ReturnOp>(model.front().back()))
    refuse("{}: the function must end with a return", path);
  if (hasCaches(model))
    refuse("{}: a model whose caches already grow in place cannot be compiled again", path);
  for (Operation &op : model.front().without_terminator()) {
    if (!isa_and_present<GraphDialect>(op.getDialect()))
      refuse("{}: '{}' is not an op of the graph dialect", path, op.getName().getStringRef().str());
    if (isControl(&op))
      refuse("{}: '{}' can only come from an ONNX model", path, op.getName().getStringRef().str());
    if (auto constant = dyn_cast<ConstantOp>(op))
      checkConstant(constant, path);
  }
  return model;
}

/// A setting can narrow a range that the file states, but not widen it: the ops may rely on it.
Symbols declareSymbols(func::FuncOp model, const ImportOptions &options) {
  Symbols symbols;
  Ranges stated = getRanges(model);
  auto isStated = [&](StringRef name) { return stated.symbols().contains(std::string_view(name)); };
  for (Value input : model.getArguments())
    for (const Dim &extent : shapeOf(input))
      if (std::optional<StringRef> name = extent.getSymbol()) {
        Interval range = isStated(*name) ? stated.getSymbol(*name) : Interval{0, defaultDimLimit};
        if (range.hi > INT32_MAX)
          refuse("the range of {} goes beyond {}", name->str(), INT32_MAX);
        symbols.declare(*name, range);
      }
  for (const auto &[name, range] : stated.symbols())
    if (!symbols.getRanges().symbols().contains(name))
      refuse("graph.ranges names '{}', which is no dimension of an input; the model has {}", name,
             symbols.getRanges().symbols().empty()
                 ? "no dynamic dimensions"
                 : llvm::join(llvm::make_first_range(symbols.getRanges().symbols()), ", "));
  symbols.apply(options.dims);
  symbols.checkSettings();
  for (const DimSetting &setting : options.dims) {
    Interval range = stated.getSymbol(setting.name);
    if (setting.lo < range.lo || setting.hi > range.hi)
      refuse("--dim {}: the model allows only {}..{}", setting.name, range.lo, range.hi);
  }
  return symbols;
}

/// Checks that the launch can find each symbol's value, and that no extent is ever negative.
void checkDims(func::FuncOp model, Symbols &symbols, const std::string &path) {
  Dims mentioned, extents;
  rewriteDims(model, [&](const Dim &dim) { return mentioned.emplace_back(dim); });
  for (RequireAttr required : getRequirements(model))
    mentioned.append({required.getLhs(), required.getRhs()});
  for (const Dim &dim : mentioned)
    for (const std::string &name : dim.symbols())
      if (!symbols.getRanges().symbols().contains(name))
        refuse("{}: no input has the extent '{}', so its value cannot be known", path, name);

  for (Value input : model.getArguments())
    llvm::append_range(extents, shapeOf(input));
  for (Operation &op : model.front())
    for (Value result : op.getResults())
      llvm::append_range(extents, shapeOf(result));
  for (const Dim &extent : extents)
    symbols.requireAtMost(0, extent, path + ": an extent must not be negative");
}

} // namespace

OwningOpRef<ModuleOp> importMlir(const std::filesystem::path &path, const ImportOptions &options,
                                 MLIRContext &context) {
  std::string text = readFile(path);
  if (text.starts_with(byteOrderMark))
    text.erase(0, byteOrderMark.size());
  checkNesting(text, path.string());
  auto module = parseSourceString<ModuleOp>(text, ParserConfig(&context), path.string());
  if (!module)
    return nullptr;
  func::FuncOp model = checkStructure(*module, path.string());

  Symbols symbols = declareSymbols(model, options);
  checkDims(model, symbols, path.string());
  for (RequireAttr required : getRequirements(model)) {
    std::string why = required.getMessage().str();
    if (required.getRelation() == Relation::Equal)
      symbols.requireEqual(required.getLhs(), required.getRhs(), why);
    else
      symbols.requireAtMost(required.getLhs(), required.getRhs(), why);
  }
  requireBounds(model, symbols, path.string());
  rewriteDims(model, [&](const Dim &dim) { return symbols.simplify(dim); });
  symbols.attachTo(model);
  return module;
}

} // namespace warpsmith::import
