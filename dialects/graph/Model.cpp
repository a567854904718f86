#include "dialects/graph/Model.h"

#include "dialects/graph/Caches.h"
#include "dialects/graph/Decisions.h"
#include "dialects/graph/FusionMarks.h"
#include "dialects/graph/OpKinds.h"
#include "dialects/graph/RowStatistics.h"

using namespace mlir;

namespace warpsmith::graph {

func::FuncOp getModel(ModuleOp module) {
  auto functions = module.getOps<func::FuncOp>();
  return functions.empty() ? nullptr : *functions.begin();
}

std::string getInputName(func::FuncOp model, unsigned index) {
  auto name = model.getArgAttrOfType<StringAttr>(index, nameAttr);
  return name ? name.str() : fmt::format("input{}", index);
}

std::string getOutputName(func::FuncOp model, unsigned index) {
  auto name = model.getResultAttrOfType<StringAttr>(index, nameAttr);
  return name ? name.str() : fmt::format("output{}", index);
}

Ranges getRanges(func::FuncOp model) {
  Ranges ranges;
  if (auto symbols = model->getAttrOfType<DictionaryAttr>(rangesAttr))
    for (NamedAttribute symbol : symbols) {
      auto ends = cast<DenseI64ArrayAttr>(symbol.getValue());
      ranges.setSymbol(symbol.getName(), {ends[0], ends[1]});
    }
  return ranges;
}

void setRanges(func::FuncOp model, const Ranges &ranges) {
  Builder builder(model.getContext());
  NamedAttrList symbols;
  for (const auto &[name, range] : ranges.symbols())
    symbols.append(name, builder.getDenseI64ArrayAttr({range.lo, range.hi}));
  model->removeAttr(rangesAttr);
  if (!symbols.empty())
    model->setAttr(rangesAttr, symbols.getDictionary(model.getContext()));
}

SmallVector<RequireAttr> getRequirements(func::FuncOp model) {
  auto list = model->getAttrOfType<ArrayAttr>(requiresAttr);
  return list ? llvm::to_vector(list.getAsRange<RequireAttr>()) : SmallVector<RequireAttr>();
}

void setRequirements(func::FuncOp model, ArrayRef<RequireAttr> requirements) {
  model->removeAttr(requiresAttr);
  if (!requirements.empty())
    model->setAttr(requiresAttr,
                   ArrayAttr::get(model.getContext(), llvm::to_vector_of<Attribute>(requirements)));
}

void rewriteDims(func::FuncOp model, function_ref<Dim(const Dim &)> rewrite) {
  AttrTypeReplacer replacer;
  replacer.addReplacement([&](TensorType type) {
    return type.withShape(llvm::map_to_vector(type.getShape(), rewrite));
  });
  addDimReplacements(replacer, rewrite);
  replacer.recursivelyReplaceElementsIn(model, /*replaceAttrs=*/true, /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
}

void eraseDeadOps(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
    if (isOpTriviallyDead(&op))
      op.erase();
}

bool allowsTf32In(Operation *op) {
  auto model = op->getParentOfType<func::FuncOp>();
  auto product = dyn_cast<Product>(op);
  bool mayReadCache = product ? product.getFactorType().isF32() : isa<AttentionOp>(op);
  return model && (allowsTf32(model) || (mayReadCache && model->hasAttr(tf32CachesAttr)));
}

static LogicalResult verifyKnown(Operation *op, NamedAttribute attribute, bool isValid) {
  if (!isValid)
    return op->emitOpError("has an unknown or malformed attribute ") << attribute.getName();
  return success();
}

static bool isName(NamedAttribute attribute) {
  return attribute.getName() == nameAttr && isa<StringAttr>(attribute.getValue());
}

LogicalResult GraphDialect::verifyRegionArgAttribute(Operation *op, unsigned, unsigned,
                                                     NamedAttribute attribute) {
  return verifyKnown(op, attribute, isName(attribute));
}

LogicalResult GraphDialect::verifyRegionResultAttribute(Operation *op, unsigned, unsigned,
                                                        NamedAttribute attribute) {
  auto model = dyn_cast<func::FuncOp>(op);
  auto input = dyn_cast<IntegerAttr>(attribute.getValue());
  bool grows = attribute.getName() == growsAttr && model && input &&
               input.getType().isSignlessInteger(32) &&
               input.getValue().ult(model.getNumArguments());
  return verifyKnown(op, attribute, grows || isName(attribute));
}

LogicalResult GraphDialect::verifyOperationAttribute(Operation *op, NamedAttribute attribute) {
  Attribute value = attribute.getValue();
  auto list = dyn_cast<ArrayAttr>(value);
  auto symbols = dyn_cast<DictionaryAttr>(value);
  auto dims = dyn_cast<sym::DimsAttr>(value);
  auto isRange = [](NamedAttribute symbol) {
    auto ends = dyn_cast<DenseI64ArrayAttr>(symbol.getValue());
    return ends && ends.size() == 2 && 0 <= ends[0] && ends[0] <= ends[1];
  };
  auto isRequirement = [](Attribute element) {
    auto required = dyn_cast<RequireAttr>(element);
    return required && !required.getLhs().hasCoordinates() && !required.getRhs().hasCoordinates();
  };
  bool valid = llvm::StringSwitch<bool>(attribute.getName())
                   .Case(rangesAttr, symbols && llvm::all_of(symbols, isRange))
                   .Case(requiresAttr, list && llvm::all_of(list, isRequirement))
                   .Case(foldedInputsAttr, list && llvm::all_of(list, llvm::IsaPred<StringAttr>))
                   .Cases({tf32Attr, tf32CachesAttr, unalignedAttr}, isa<UnitAttr>(value))
                   .Case(sortsAttr, isa<sym::DimAttr>(value) && op->getNumResults() >= 2)
                   .Cases({scaleAttr, scratchAttr}, isa<UnitAttr>(value) && isa<ConstantOp>(op))
                   .Case(narrowedAttr, list && llvm::all_of(list, llvm::IsaPred<LocationAttr>))
                   .Case(decidesAttr, isa<UnitAttr>(value) && isa<arith::TruncFOp>(op))
                   .Case(statisticAttr, isa<UnitAttr>(value) && isa<StoreOp>(op))
                   .Case(workspaceAttr, isa<sym::DimAttr>(value))
                   .Case(offsetsAttr, dims && dims.getValues().size() == op->getNumResults())
                   .Case(appendsAttr, isa<DenseI32ArrayAttr>(value))
                   .Case(cacheAttr, dims && dims.getValues().size() == 2)
                   .Default(false);
  return verifyKnown(op, attribute, valid);
}

} // namespace warpsmith::graph
