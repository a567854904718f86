// Decides what is worth computing at compile time, and computes it.

#include "dialects/graph/Checks.h"
#include "dialects/graph/Constants.h"
#include "dialects/graph/evaluate/Evaluate.h"
#include "dialects/graph/evaluate/Symbolic.h"
#include "passes/graph/rewrite/Accesses.h"
#include "passes/graph/simplify/Rewrites.h"

using namespace mlir;

namespace warpsmith::graph {
namespace {

/// A constant this small costs nothing.
constexpr double tinyBytes = 4096;
/// Of a table of transcendentals, such as the cosines of 32k positions.
constexpr double maxTableBytes = 32 << 20;
/// About a second, and a few hundred megabytes in the evaluator.
constexpr double maxWork = 1 << 25;

double countElements(Value tensor) {
  return static_cast<double>(typeOf(tensor).getNumElements().getConstant().value_or(INT64_MAX));
}

double countBytes(Value tensor) {
  return countElements(tensor) * getStorageBits(elementTypeOf(tensor)) / 8;
}

bool isExpensive(Operation *op) {
  auto map = dyn_cast<MapOp>(op);
  if (!map)
    return isa<DotOp, ReduceOp, ScanOp>(op) && isa<FloatType>(elementTypeOf(op->getResult(0)));
  return llvm::any_of(*map.getBody(), [](Operation &scalar) {
    return isa<math::MathDialect>(scalar.getDialect()) && !isa<math::AbsIOp, math::AbsFOp>(scalar);
  });
}

/// Folded, quantised weights or scales would be stored wide, and their codes lost to products.
bool dequantizesMatrix(Operation *op) {
  auto isWide = [](Type type) { return isa<FloatType>(type) ? !isCode(type) : type.isInteger(16); };
  return isa<MapOp>(op) && rankOf(op->getResult(0)) >= 2 &&
         isWide(elementTypeOf(op->getResult(0))) &&
         llvm::any_of(op->getOperands(), [](Value input) { return isCode(elementTypeOf(input)); });
}

bool isEvaluable(Operation *op) {
  if (auto map = dyn_cast<MapOp>(op))
    return llvm::all_of(map.getBody()->without_terminator(),
                        [](Operation &scalar) { return getScalarFunction(&scalar) != nullptr; });
  if (auto slice = dyn_cast<SliceOp>(op))
    return llvm::all_of(slice.getStarts(), std::mem_fn(&Dim::isConstant));
  if (auto windows = dyn_cast<UnfoldOp>(op))
    return llvm::all_of(windows.getBefore(), [](const Dim &dim) { return dim.symbols().empty(); });
  if (auto constant = dyn_cast<ConstantOp>(op))
    return hasData(constant);
  return !isa<ExtentOp>(op);
}

/// Such a map is evaluated a piece at a time, so it may be of any size.
bool isMapOfConstants(Operation *op) {
  return isa<MapOp>(op) && op->getNumOperands() > 0 && getChecks(op).empty() &&
         llvm::all_of(op->getOperands(),
                      [](Value input) { return input.getDefiningOp<ConstantOp>(); });
}

Value foldMapOfConstants(TensorBuilder &builder, MapOp map) {
  ScalarProgram program = *ScalarProgram::compile(*map.getBody(), Arithmetic::OwnType);
  auto sources = llvm::map_to_vector(map.getInputs(),
                                     [](Value input) { return input.getDefiningOp<ConstantOp>(); });
  return transformConstants(
      builder, builder.getLoc(), map.getType(), sources, [&](ArrayRef<Array> pieces) {
        Array result = Array::zeros(elementTypeOf(map), pieces.front().shape);
        (void)program.runOnAll(llvm::to_vector(llvm::make_pointer_range(pieces)), result);
        return result;
      });
}

/// One element of shape arithmetic becomes a constant or an extent, whatever its neighbours were.
Value foldElement(TensorBuilder &builder, Operation *op, const Facts &facts) {
  TensorType type = typeOf(op->getResult(0));
  Operation *source = isa<ReshapeOp>(op) ? op->getOperand(0).getDefiningOp() : op;
  if (type.getNumElements() != 1 || isa<ConstantOp, ExtentOp>(source))
    return nullptr;
  auto known = getKnownElements(op->getResult(0), facts.ranges);
  if (!known)
    return nullptr;
  const KnownElement &element = known->front();
  bool isFloat = isa<FloatType>(type.getElementType());
  if (std::optional<Scalar> value = element.getConstant();
      value && isFloat == element.real.has_value())
    return Array{type.getElementType(), Extents(type.getRank(), 1), {*value}}.toConstant(
        builder, builder.getLoc());
  if (!type.getElementType().isSignlessInteger(64))
    return nullptr;
  return ReshapeOp::create(builder, type,
                           ExtentOp::create(builder, type.withShape({}), element.numerator));
}

} // namespace

Value foldSubgraph(TensorBuilder &builder, Operation *root) {
  // What has a fault stays in the model, and each run that needs it reports that.
  ScopedDiagnosticHandler quiet(builder.getContext(), [](Diagnostic &) {});
  DenseMap<Value, Array> arrays;
  SmallVector<Operation *> ops = findOpsBehind(root);
  DenseMap<Value, Operation *> lastReaders;
  for (Operation *op : ops)
    for (Value operand : op->getOperands())
      lastReaders[operand] = op;
  for (Operation *op : ops) {
    auto operands = llvm::map_to_vector(
        op->getOperands(), [&](Value operand) -> const Array * { return &arrays.at(operand); });
    FailureOr<Array> array = evaluatePrimitive(op, operands, {}, Arithmetic::OwnType);
    if (failed(array))
      return nullptr;
    // In float64, weights are too large to keep every step of.
    for (Value operand : op->getOperands())
      if (lastReaders[operand] == op)
        arrays.erase(operand);
    arrays[op->getResult(0)] = std::move(*array);
  }
  return arrays.at(root->getResult(0)).toConstant(builder, builder.getLoc());
}

std::optional<ConstantFolder::Origin> ConstantFolder::getOrigin(Operation *op) const {
  Value result = op->getResult(0);
  Origin origin{.isStatic =
                    typeOf(result).getStaticShape() && isEvaluable(op) && !dequantizesMatrix(op),
                .usesIota = isa<IotaOp>(op),
                .sourceBytes = isa<ConstantOp>(op) ? countBytes(result) : 0,
                .work = countElements(result)};
  for (Value operand : op->getOperands()) {
    auto found = origins.find(operand);
    if (found == origins.end())
      return std::nullopt;
    origin.isStatic &= found->second.isStatic;
    origin.usesIota |= found->second.usesIota;
    origin.sourceBytes += found->second.sourceBytes;
    origin.work += found->second.work;
  }
  if (auto dot = dyn_cast<DotOp>(op); dot && origin.isStatic)
    origin.work += countElements(result) *
                   static_cast<double>(shapeOf(dot.getLhs()).back().constantTerm()) / 16;
  return origin;
}

bool ConstantFolder::pays(Operation *op, const Origin &origin) {
  // A fill costs nothing at run time.
  if (!origin.isStatic || isView(op) || op->getNumOperands() == 0)
    return false;
  double bytes = countBytes(op->getResult(0));
  if (isMapOfConstants(op))
    return bytes <= std::max(2 * origin.sourceBytes, tinyBytes);
  if (origin.work > maxWork)
    return false;
  if (isExpensive(op) && bytes <= maxTableBytes)
    return true;
  // Fusion proves things about masks and indices that it could not about their values.
  return !origin.usesIota && bytes <= std::max(2 * origin.sourceBytes, tinyBytes);
}

Value ConstantFolder::fold(TensorBuilder &builder, Operation *op, const Facts &facts) {
  std::optional<Origin> origin = getOrigin(op);
  if (!origin)
    return nullptr;
  origins[op->getResult(0)] = *origin;
  if (Value element = foldElement(builder, op, facts))
    return element;
  if (!pays(op, *origin))
    return nullptr;
  return isMapOfConstants(op) ? foldMapOfConstants(builder, cast<MapOp>(op))
                              : foldSubgraph(builder, op);
}

} // namespace warpsmith::graph
