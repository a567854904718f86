#include "passes/graph/quantize/Quantize.h"

#include "dialects/graph/Codes.h"
#include "dialects/graph/Constants.h"
#include "dialects/graph/Model.h"
#include "passes/graph/fusion/ConstantColumns.h"
#include "passes/graph/fusion/Dequantization.h"
#include "passes/graph/fusion/MergeSiblings.h"
#include "passes/graph/quantize/Weights.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <set>

using namespace mlir;

namespace warpsmith::graph {
namespace {

struct Tally {
  void add(const std::string &name, Value matrix, const QuantizedWeights &weights) {
    auto bytesOf = [](Value tensor) {
      return getStorageBytes(elementTypeOf(tensor), typeOf(tensor).getNumElements().constantTerm());
    };
    ++count;
    bytesBefore += bytesOf(matrix);
    bytesAfter += bytesOf(weights.codes) + bytesOf(weights.scales);
    double error = weights.energy > 0 ? std::sqrt(weights.errorEnergy / weights.energy) : 0;
    errorSum += error;
    if (error >= worstError)
      std::tie(worstError, worstName) = std::tie(error, name);
  }

  int64_t count = 0, bytesBefore = 0, bytesAfter = 0;
  double errorSum = 0, worstError = 0;
  std::string worstName;
  std::set<std::string> besideWideActivations;
};

class Quantizer {
public:
  Quantizer(func::FuncOp model, const QuantizedFormat &format)
      : builder(model.getLoc(), model.getContext()), ranges(getRanges(model)), format(format) {}

  void visit(DotOp dot) {
    Value left = dot.getLhs(), right = dot.getRhs();
    if (rankOf(dot) != 2 || !typeOf(right).getComputeType().isF32() ||
        llvm::is_contained(shapeOf(right), 0) || !ConstantColumns::of(right) ||
        matchDequantization(right, 0, ranges))
      return;
    builder.setInsertionPoint(dot);
    builder.setLoc(dot.getLoc());
    if (!weights.contains(right))
      weights[right] = roundWeights(right);
    bool hasWholeBlocks = !format.block || shapeOf(right)[0].constantTerm() % format.block == 0;
    if (format.quantizesActivations && !hasWholeBlocks)
      tally.besideWideActivations.insert(getWeightName(right));
    else if (format.quantizesActivations && !activations.contains(left))
      activations[left] = roundActivations(left);
    dot->setOperands({activations.lookup_or(left, left), weights.at(right)});
  }

  Tally tally;

private:
  Value real(double value) {
    return arith::ConstantOp::create(builder, builder.getF32FloatAttr(float(value)));
  }

  /// `body` builds with `builder`.
  Value map(Type element, ValueRange inputs, function_ref<Value(ValueRange)> body) {
    return MapOp::create(builder, typeOf(inputs.front()).withElementType(element), inputs,
                         [&](OpBuilder &inner, Location, ValueRange elements) {
                           OpBuilder::InsertionGuard guard(builder);
                           builder.restoreInsertionPoint(inner.saveInsertionPoint());
                           return body(elements);
                         });
  }

  Value reshape(Value x, ArrayRef<Dim> shape) {
    return ReshapeOp::create(builder, typeOf(x).withShape(shape), x);
  }

  Value dequantize(Type wide, Value codes, Value scales, double matrixScale = 1) {
    return map(wide, {codes, scales}, [&](ValueRange x) -> Value {
      Value code = x[0];
      if (code.getType().isInteger())
        code = arith::SIToFPOp::create(builder, builder.getF32Type(), code);
      Value value = arith::MulFOp::create(builder, code, x[1]);
      return matrixScale == 1
                 ? value
                 : arith::MulFOp::create(builder, value, real(matrixScale)).getResult();
    });
  }

  Value roundWeights(Value matrix) {
    QuantizedWeights rounded = *quantizeWeights(builder, matrix, format);
    tally.add(getWeightName(matrix), matrix, rounded);

    Dim depth = shapeOf(matrix)[0], count = shapeOf(matrix)[1];
    Dim blocks = shapeOf(rounded.scales)[1], block = format.block ? format.block : depth;
    Value scales = reshape(rounded.scales, {count, blocks, 1});
    scales = BroadcastOp::create(builder, typeOf(scales).withShape({count, blocks, block}), scales);
    scales = reshape(scales, {count, blocks * block});
    scales = SliceOp::create(builder, typeOf(scales).withShape({count, depth}), scales, Dims{0, 0},
                             ArrayRef<int64_t>{1, 1});
    Value values = dequantize(elementTypeOf(matrix), rounded.codes, scales, rounded.matrixScale);
    return TransposeOp::create(builder, matrix.getType(), values, ArrayRef<int64_t>{1, 0});
  }

  Value chooseScale(Value peak, Type type) {
    Value size = arith::DivFOp::create(builder, peak, real(format.peak));
    size = arith::MaximumFOp::create(builder, size, real(getLeastScale(type)));
    if (isa<Float8E8M0FNUType>(type))
      return roundToPowerOfTwo(builder, size, PowerRounding::Up);
    return isCode(type) ? roundToFloatCode(builder, size, type) : size;
  }

  /// Each block's scale comes from its own largest value, so no calibration is needed.
  Value roundActivations(Value matrix) {
    Dim rows = shapeOf(matrix)[0], depth = shapeOf(matrix)[1];
    Dim block = format.block ? format.block : depth;
    Type f32 = builder.getF32Type(), code = getCodeType(format, builder);
    Type scale = getScaleType(format, builder, f32);

    Value x = format.block ? reshape(matrix, {rows, floorDiv(depth, block), block}) : matrix;
    Dims perBlock(shapeOf(x));
    perBlock.back() = 1;
    Value sizes = map(f32, x, [&](ValueRange at) { return math::AbsFOp::create(builder, at[0]); });
    Value peaks = ReduceOp::create(builder, typeOf(sizes).withShape(perBlock), ReduceKind::Max,
                                   sizes, rankOf(x) - 1);
    Value scales = map(scale, peaks, [&](ValueRange at) { return chooseScale(at[0], scale); });
    scales = BroadcastOp::create(builder, typeOf(x).withElementType(scale), scales);
    Value codes = map(code, {x, scales}, [&](ValueRange at) {
      Value quotient;
      if (isa<Float8E8M0FNUType>(scale))
        quotient =
            arith::MulFOp::create(builder, at[0], arith::DivFOp::create(builder, real(1), at[1]));
      else
        quotient = arith::DivFOp::create(builder, at[0], at[1]);
      return roundToFloatCode(builder, quotient, code);
    });
    return reshape(dequantize(elementTypeOf(matrix), codes, scales), shapeOf(matrix));
  }

  ImplicitLocOpBuilder builder;
  Ranges ranges;
  const QuantizedFormat &format;
  DenseMap<Value, Value> weights, activations;
};

} // namespace

std::vector<std::string> quantizeProducts(func::FuncOp model, const QuantizedFormat &format) {
  // Projections are merged only while their weights are plain constants.
  mergeSiblingProducts(model.front());
  Quantizer quantizer(model, format);
  for (DotOp dot : llvm::to_vector(model.getOps<DotOp>()))
    quantizer.visit(dot);
  eraseDeadOps(model.front());

  const Tally &tally = quantizer.tally;
  std::vector<std::string> lines;
  if (tally.count == 0)
    lines.push_back(
        fmt::format("warning: --quantize {} found no weights to quantise", format.name));
  else
    lines.push_back(fmt::format(
        "note: {} takes {} weight matri{} from {:.2f} MB to {:.2f} MB, with a mean error of {:.1e} "
        "and at most {:.1e}, in '{}'",
        format.name, tally.count, tally.count == 1 ? "x" : "ces", double(tally.bytesBefore) / 1e6,
        double(tally.bytesAfter) / 1e6, tally.errorSum / double(tally.count), tally.worstError,
        tally.worstName));
  if (tally.count > 0 && format.quantizesActivations)
    lines.emplace_back("note: activations are rounded too, at run time; `warpsmith check` with the "
                       "same --quantize measures the error of the outputs");
  if (!tally.besideWideActivations.empty())
    lines.push_back(fmt::format("note: the activations stay wide where K is no multiple of {}: {}",
                                format.block, llvm::join(tally.besideWideActivations, ", ")));
  return lines;
}

} // namespace warpsmith::graph
