#include "compiler/trial/Operands.h"

#include "compiler/trial/TrialSizes.h"
#include "dialects/graph/Constants.h"
#include "dialects/graph/Model.h"
#include "support/Conventions.h"

#include <random>

using namespace mlir;

namespace warpsmith::trial {

using graph::Array;

namespace {

class Drawer {
public:
  Drawer(const graph::SymbolValues &symbols, Style style) : symbols(symbols), style(style) {}

  /// Null, with a diagnostic, on failure. A float that is not `exact` may be random, with the given
  /// standard deviation.
  Operand *find(Value tensor, bool exact, double deviation = 1);

private:
  Operand random(Value tensor, double deviation);
  Operand integers(Value tensor) const;
  LogicalResult evaluate(graph::RowsOp op);

  const graph::SymbolValues &symbols;
  Style style;
  std::unordered_map<const void *, Operand> drawn;
  std::mt19937_64 engine;
};

} // namespace

static Operand encoded(Array array) {
  std::vector<char> bytes = array.encode();
  return {Array::decode(array.elementType, array.shape, bytes), std::move(bytes)};
}

template <typename T>
static std::vector<T> repeated(const std::vector<T> &pattern, size_t count) {
  std::vector<T> result;
  result.reserve(count);
  while (result.size() < count)
    llvm::append_range(result, ArrayRef(pattern).take_front(count - result.size()));
  return result;
}

Operand Drawer::random(Value tensor, double deviation) {
  // Repeat the values, since drawing them all would take longer than the trial. Twice a prime is a
  // whole number of bytes in any type, and lines up with no tile.
  constexpr int64_t period = 2 * 32749;
  auto type = cast<FloatType>(graph::elementTypeOf(tensor));
  bool isSigned = APFloat::semanticsHasSignedRepr(type.getFloatSemantics());
  graph::Extents shape = graph::evaluateShape(graph::shapeOf(tensor), symbols);
  int64_t count = llvm::product_of(shape);

  Array pattern = Array::zeros(type, std::min(count, period));
  for (graph::Scalar &element : pattern.elements) {
    // Uniform, because the standard library's distributions differ between implementations.
    double unit = (engine() >> 11) * 0x1p-53;
    double value = style.floats ? style.floats->at(unit) : (2 * unit - 1) * std::sqrt(3);
    element.real = isSigned ? value * deviation : unit + 0.5;
  }
  Operand once = encoded(std::move(pattern));
  return {{type, shape, repeated(once.array.elements, count)},
          repeated(once.bytes, graph::getStorageBytes(type, count))};
}

static int64_t integerAt(int64_t column, Integers style) {
  switch (style) {
  case Integers::FromZero:
    return column;
  case Integers::FromOne:
    return column % INT8_MAX + 1;
  case Integers::Alternating:
    return column % 2;
  case Integers::Ones:
    return 1;
  case Integers::Zeros:
    return 0;
  }
  llvm_unreachable("unknown style");
}

/// Masks let everything through, so that no work is skipped.
Operand Drawer::integers(Value tensor) const {
  Array array = Array::zeros(graph::elementTypeOf(tensor),
                             graph::evaluateShape(graph::shapeOf(tensor), symbols));
  auto input = dyn_cast<BlockArgument>(tensor);
  auto model = cast<func::FuncOp>(tensor.getParentBlock()->getParentOp());
  bool isMask = array.elementType.isInteger(1) ||
                (input && isMaskName(graph::getInputName(model, input.getArgNumber())));
  std::optional<int64_t> keys;
  for (OpOperand &use : tensor.getUses())
    if (auto user = dyn_cast<graph::AttentionOp>(use.getOwner());
        user && user.getValid() && user.getValidAttr().getOperand() == use.getOperandNumber())
      keys = valueOf(user.getKeys(), symbols);
  int64_t length = array.shape.empty() ? 1 : array.shape.back();
  for (auto [index, element] : llvm::enumerate(array.elements))
    element.integer = keys.value_or(isMask ? 1 : integerAt(index % length, style.integers));
  return encoded(std::move(array));
}

LogicalResult Drawer::evaluate(graph::RowsOp op) {
  SmallVector<const Array *> operands;
  for (Value operand : op.getOperands()) {
    Operand *found = find(operand, /*exact=*/true);
    if (!found)
      return failure();
    operands.push_back(&found->array);
  }
  auto results = graph::evaluateOpKind(op, operands, symbols);
  if (failed(results))
    return failure();
  for (auto [result, array] : llvm::zip_equal(op.getResults(), *results))
    drawn.try_emplace(result.getAsOpaquePointer(), encoded(std::move(array)));
  return success();
}

static bool followsFromRowsAlone(Operation *op) {
  SetVector<Operation *> sources;
  sources.insert(op);
  for (size_t i = 0; i < sources.size(); ++i) {
    if (!isa<graph::RowsOp, graph::ConstantOp>(sources[i]))
      return false;
    for (Value operand : sources[i]->getOperands())
      if (Operation *source = operand.getDefiningOp())
        sources.insert(source);
  }
  return true;
}

Operand *Drawer::find(Value tensor, bool exact, double deviation) {
  const void *key = tensor.getAsOpaquePointer();
  if (drawn.contains(key))
    return &drawn[key];
  bool isFloat = isa<FloatType>(graph::elementTypeOf(tensor));
  auto constant = tensor.getDefiningOp<graph::ConstantOp>();
  auto rows = tensor.getDefiningOp<graph::RowsOp>();
  if (constant && graph::hasData(constant))
    drawn[key] = {Array::of(constant), graph::getBytes(constant).vec()};
  else if (rows && (!isFloat || (exact && followsFromRowsAlone(rows))))
    return succeeded(evaluate(rows)) ? &drawn[key] : nullptr;
  else
    drawn[key] = isFloat ? random(tensor, deviation) : integers(tensor);
  return &drawn[key];
}

FailureOr<std::vector<Operand>> drawOperands(graph::OpKind op, const graph::SymbolValues &symbols,
                                             Style style) {
  Drawer drawer(symbols, style);
  if (auto product = dyn_cast<graph::Product>(*op)) {
    // Scale the factors so that sums are about 1, and do not overflow a 16-bit epilogue.
    double depth = std::max<int64_t>(valueOf(product.getDepth(), symbols), 1);
    for (graph::MatrixAttr b : product.getBs())
      if (Value factor = op->getOperand(b.getOperand());
          graph::elementTypeOf(factor).getIntOrFloatBitWidth() >= 16)
        drawer.find(factor, /*exact=*/false, 1 / std::sqrt(depth));
  }
  auto attention = dyn_cast<graph::AttentionOp>(*op);
  if (attention)
    for (graph::MatrixAttr factor : {attention.getQ(), attention.getK(), attention.getV()})
      drawer.find(op->getOperand(factor.getOperand()), /*exact=*/false);

  SmallVector<Operand *> found;
  for (Value operand : op->getOperands())
    found.push_back(drawer.find(operand, /*exact=*/bool(attention)));
  if (llvm::is_contained(found, nullptr))
    return failure();
  std::vector<Operand> operands;
  for (auto [index, operand] : llvm::enumerate(found))
    if (llvm::is_contained(ArrayRef(found).drop_front(index + 1), operand))
      operands.push_back(*operand);
    else
      operands.push_back(std::move(*operand));
  return operands;
}

} // namespace warpsmith::trial
