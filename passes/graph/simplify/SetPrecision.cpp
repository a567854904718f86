// `--graph-set-precision`. Element types only say how tensors are stored, so the pass chooses the
// tensors that are safe to store narrow and leaves all arithmetic as it is.

#include "dialects/graph/Caches.h"
#include "dialects/graph/Constants.h"
#include "dialects/graph/Model.h"
#include "dialects/graph/evaluate/Array.h"
#include "passes/graph/simplify/Passes.h"

#include "llvm/ADT/StringSet.h"

#include <cmath>

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_SETPRECISION
#include "passes/graph/simplify/Passes.h.inc"

namespace {

/// A table smaller than this saves nothing worth a rounding.
constexpr int64_t minTableElements = 1 << 14;

/// The operands whose elements an op passes on unchanged.
ValueRange getMovedOperands(Operation *op) {
  if (isView(op) || isa<GatherOp>(op))
    return op->getOperands().take_front();
  return isa<ConcatOp>(op) ? ValueRange(op->getOperands()) : ValueRange();
}

/// Biases, scales and rotations, which keep a product's result near its magnitude.
bool isLinear(MapOp map) {
  return llvm::all_of(
      map.getBody()->without_terminator(),
      llvm::IsaPred<arith::ConstantOp, arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::NegFOp>);
}

/// Tells activations from weights, and both from arithmetic on positions and masks.
class Roles {
public:
  explicit Roles(func::FuncOp model) {
    for (Value input : model.getArguments())
      (isa<FloatType>(elementTypeOf(input)) ? activations : counted).insert(input);
    for (Operation &op : model.front())
      if (isPrimitive(&op))
        classify(&op, op.getResult(0));
    for (OpOperand &output : model.front().getTerminator()->getOpOperands())
      if (auto cache = matchCache(output); cache && elementTypeOf(cache->input).isF32())
        cacheLengths.insert(*cache->extents.before.getSymbol());
  }

  bool isNarrowable(Operation *op) const {
    auto isPositional = [&](Value x) { return counted.contains(x) && !activations.contains(x); };
    return isa<DotOp>(op) && elementTypeOf(op->getOperand(0)).isF32() &&
           llvm::none_of(op->getOperands(), isPositional);
  }

  /// Either product of an attention over an f32 cache. Its extents tell, so the two never differ.
  bool attendsToCache(Operation *product) const {
    Value left = product->getOperand(0), right = product->getOperand(1);
    if (!activations.contains(left) || !activations.contains(right))
      return false;
    for (const Dim &extent : llvm::concat<const Dim>(shapeOf(left), shapeOf(right)))
      for (const std::string &symbol : extent.symbols())
        if (cacheLengths.contains(symbol))
          return true;
    return false;
  }

  /// A product, or one that has only been moved, biased, scaled or rotated since.
  bool isProjection(Value x) const { return projections.contains(x); }

private:
  void classify(Operation *op, Value result) {
    auto anyIn = [&](const DenseSet<Value> &set) {
      return llvm::any_of(op->getOperands(), [&](Value operand) { return set.contains(operand); });
    };
    if (isa<IotaOp, ExtentOp>(op) || anyIn(counted))
      counted.insert(result);
    bool embeds = isa<GatherOp>(op) && !counted.contains(op->getOperand(0));
    if (isa<FloatType>(elementTypeOf(result)) && (embeds || anyIn(activations)))
      activations.insert(result);

    auto map = dyn_cast<MapOp>(op);
    bool keepsScale = !getMovedOperands(op).empty() || (map && isLinear(map));
    auto isOther = [&](Value x) { return activations.contains(x) && !isProjection(x); };
    if (isNarrowable(op) ||
        (keepsScale && anyIn(projections) && llvm::none_of(op->getOperands(), isOther)))
      projections.insert(result);
  }

  DenseSet<Value> activations, counted, projections;
  llvm::StringSet<> cacheLengths;
};

ConstantOp getViewedConstant(Value x) {
  while (x.getDefiningOp() && isView(x.getDefiningOp()))
    x = x.getDefiningOp()->getOperand(0);
  return x.getDefiningOp<ConstantOp>();
}

/// An outer product does not count, as it never reaches the tensor cores.
bool isF32MatrixProduct(Operation *op) {
  auto dot = dyn_cast<DotOp>(op);
  return dot && elementTypeOf(dot.getLhs()).isF32() && shapeOf(dot.getLhs()).back() != 1;
}

class Narrower {
public:
  Narrower(func::FuncOp model, Type narrowType)
      : model(model), narrowType(narrowType), roles(model), builder(model.getContext()) {}

  LogicalResult run() {
    choose();
    builder.setInsertionPointToStart(&model.front());
    SmallVector<Operation *> ops = llvm::to_vector(llvm::make_pointer_range(model.front()));
    for (Value input : model.getArguments())
      if (chosen.contains(input))
        narrowOf[input] = createCopy(input, narrowType);
    for (Operation *op : ops) {
      if (products.contains(op))
        op->setOperands({narrowOf.at(op->getOperand(0)), narrowOf.at(op->getOperand(1))});
      builder.setInsertionPointAfter(op);
      if (isPrimitive(op) && chosen.contains(op->getResult(0)))
        narrow(op);
    }
    eraseDeadOps(model.front());
    // tf32 would round positions above 2048.
    if (readsCache && !multipliesPositions)
      model->setAttr(tf32CachesAttr, builder.getUnitAttr());
    return failure(overflowed);
  }

private:
  /// Works back from the factors of products to the ops that compute them.
  void choose() {
    outputs.insert_range(model.front().getTerminator()->getOperands());
    for (Operation &op : llvm::reverse(model.front())) {
      if (!isPrimitive(&op))
        continue;
      Value result = op.getResult(0);
      if (roles.isNarrowable(&op) && roles.attendsToCache(&op)) {
        // Caches are outputs, so they stay f32, and each run would convert all their positions.
        readsCache = true;
      } else if (roles.isNarrowable(&op)) {
        products.insert(&op);
        chosen.insert_range(op.getOperands());
      } else {
        multipliesPositions |= isF32MatrixProduct(&op);
      }
      if (outputs.contains(result)) {
        outputs.insert_range(getMovedOperands(&op));
        continue;
      }
      if (isTableLookup(&op))
        chosen.insert(result);
      if (!chosen.contains(result))
        continue;
      chosen.insert_range(getMovedOperands(&op));
      if (auto map = dyn_cast<MapOp>(op); map && isLinear(map))
        for (Value input : map.getInputs())
          if (roles.isProjection(input) && elementTypeOf(input).isF32())
            chosen.insert(input);
    }
  }

  bool isTableLookup(Operation *op) {
    ConstantOp table = isa<GatherOp>(op) ? getViewedConstant(op->getOperand(0)) : nullptr;
    return table && elementTypeOf(table).isF32() && hasData(table) &&
           table.getValue().getNumElements() >= minTableElements && !findOverflow(table);
  }

  /// A finite element that the narrow type would make infinite.
  std::optional<double> findOverflow(ConstantOp constant) const {
    const llvm::fltSemantics &semantics = cast<FloatType>(narrowType).getFloatSemantics();
    double largest = APFloat::getLargest(semantics).convertToDouble();
    ArrayRef<char> bytes = getBytes(constant);
    for (size_t offset = 0; offset < bytes.size(); offset += sizeof(float)) {
      float value = 0;
      std::memcpy(&value, bytes.data() + offset, sizeof value);
      if (std::abs(value) > largest && std::isfinite(value) &&
          std::isinf(roundTo(narrowType, ofReal(value)).real))
        return value;
    }
    return std::nullopt;
  }

  Value createCopy(Value x, Type element) {
    return MapOp::create(builder, x.getLoc(), typeOf(x).withElementType(element), x,
                         [](OpBuilder &, Location, ValueRange elements) { return elements[0]; });
  }

  Value narrowConstant(ConstantOp constant) {
    if (!hasData(constant))
      return createCopy(constant, narrowType);
    if (std::optional<double> value = findOverflow(constant)) {
      emitError(constant.getLoc())
          << fmt::format("weight '{}' holds {:g}, which overflows ",
                         constant.getName().value_or("").str(), *value)
          << narrowType << "; use --precision " << (narrowType.isF16() ? "bf16 or tf32" : "tf32");
      overflowed = true;
      return createCopy(constant, narrowType);
    }
    ConstantOp narrow = transformConstants(builder, constant.getLoc(),
                                           constant.getType().withElementType(narrowType), constant,
                                           [](ArrayRef<Array> pieces) { return pieces.front(); });
    narrow.setNameAttr(constant.getNameAttr());
    return narrow;
  }

  void narrow(Operation *op) {
    Value wide = op->getResult(0);
    if (auto constant = dyn_cast<ConstantOp>(op)) {
      narrowOf[wide] = narrowConstant(constant);
      return;
    }
    if (outputs.contains(wide) || isa<ScatterOp, ScanOp>(op)) {
      narrowOf[wide] = createCopy(wide, narrowType);
      return;
    }
    Operation *clone = builder.clone(*op);
    Value result = narrowOf[wide] = clone->getResult(0);
    result.setType(typeOf(wide).withElementType(narrowType));
    for (auto [index, operand] : llvm::enumerate(getMovedOperands(op)))
      clone->setOperand(index, narrowOf.at(operand));
    // Maps take any storage type. Other users get a widened copy, which fusion inlines.
    Value widened = createCopy(result, elementTypeOf(wide));
    narrowOf[widened] = result;
    wide.replaceUsesWithIf(result, [](OpOperand &use) { return isa<MapOp>(use.getOwner()); });
    wide.replaceAllUsesWith(widened);
  }

  func::FuncOp model;
  Type narrowType;
  Roles roles;
  OpBuilder builder;
  DenseSet<Operation *> products;
  DenseSet<Value> chosen;
  /// The model's outputs, and what they are views of.
  DenseSet<Value> outputs;
  DenseMap<Value, Value> narrowOf;
  bool overflowed = false, readsCache = false, multipliesPositions = false;
};

struct SetPrecision : impl::SetPrecisionBase<SetPrecision> {
  using SetPrecisionBase::SetPrecisionBase;

  void runOnOperation() override {
    func::FuncOp model = getOperation();
    Builder builder(&getContext());
    if (precision == Precision::TF32)
      return model->setAttr(tf32Attr, builder.getUnitAttr());
    Type type = precision == Precision::F16 ? builder.getF16Type() : builder.getBF16Type();
    if (hasF32Products(model) && failed(Narrower(model, type).run()))
      signalPassFailure();
  }
};

} // namespace

bool hasF32Products(func::FuncOp model) {
  if (model.isExternal())
    return false;
  Roles roles(model);
  return llvm::any_of(model.front(), [&](Operation &op) { return roles.isNarrowable(&op); });
}

} // namespace warpsmith::graph
