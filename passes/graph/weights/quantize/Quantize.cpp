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
    if (weights.channelScales)
      bytesAfter += bytesOf(weights.channelScales);
    double error = weights.energy > 0 ? std::sqrt(weights.errorEnergy / weights.energy) : 0;
    errorSum += error;
    if (error >= worstError)
      std::tie(worstError, worstName) = std::tie(error, name);
  }

  int64_t count = 0, bytesBefore = 0, bytesAfter = 0;
  double errorSum = 0, worstError = 0;
  std::string worstName;
  /// The names of weights and of products, by what the user is told of them.
  std::map<std::string, std::set<std::string>> remarks;
};

/// Empty if the right factor is a matrix of weights that can be rounded.
StringRef whyLeft(DotOp dot, const Ranges &ranges) {
  auto isConstant = [](Value factor) {
    while (factor.getDefiningOp() && isView(factor.getDefiningOp()))
      factor = factor.getDefiningOp()->getOperand(0);
    return bool(factor.getDefiningOp<ConstantOp>());
  };
  Value right = dot.getRhs();
  bool isMatrix = rankOf(dot) == 2;
  if (!typeOf(right).getComputeType().isF32())
    return "that are not in f16, bf16 or f32";
  if (llvm::is_contained(shapeOf(right), 0))
    return "that are empty";
  if (isMatrix && typeOf(right).getStaticShape() && matchDequantization(right, 0, ranges))
    return "that are quantised already";
  if (isMatrix && ConstantColumns::of(right))
    return "";
  if (isConstant(right))
    return "whose weights are not one matrix of a fixed shape";
  return isConstant(dot.getLhs()) ? "whose weights are the left factor"
                                  : "whose right factor is computed at run time";
}

std::string nodeOf(DotOp dot) {
  auto named = dot.getLoc()->findInstanceOf<NameLoc>();
  return named ? named.getName().str() : "an unnamed one";
}

std::string listSome(const std::set<std::string> &names) {
  constexpr size_t most = 4;
  std::string list =
      llvm::join(names.begin(), std::next(names.begin(), std::min(most, names.size())), ", ");
  return names.size() <= most ? list : fmt::format("{} and {} more", list, names.size() - most);
}

class Quantizer {
public:
  Quantizer(func::FuncOp model, const QuantizedFormat &format)
      : builder(model.getLoc(), model.getContext()), ranges(getRanges(model)), format(format) {}

  void visit(DotOp dot) {
    Value left = dot.getLhs(), right = dot.getRhs();
    if (StringRef why = whyLeft(dot, ranges); !why.empty()) {
      tally.remarks["--quantize leaves the products " + why.str()].insert(nodeOf(dot));
      return;
    }
    builder.setInsertionPoint(dot);
    builder.setLoc(dot.getLoc());
    if (!weights.contains(right))
      weights[right] = roundWeights(right);
    if (format.quantizesActivations) {
      if (std::string why = whyWide(shapeOf(right)[0].constantTerm()); !why.empty())
        tally.remarks["the activations stay wide where " + why].insert(getWeightName(right));
      else if (!activations.contains(left))
        activations[left] = roundActivations(left);
    }
    dot->setOperands({activations.lookup_or(left, left), weights.at(right)});
  }

  Tally tally;

private:
  /// Empty if activations of this depth can be multiplied as codes.
  std::string whyWide(int64_t depth) const {
    if (format.block && depth % format.block != 0)
      return fmt::format("K is no multiple of {}", format.block);
    return depth == format.block && bitWidth(format.code) == 4 ? "K is a single block" : "";
  }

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

  Value spread(Value scales, Value over) {
    return BroadcastOp::create(builder, typeOf(scales).withShape(shapeOf(over)), scales);
  }

  /// `lineScales` may be null.
  Value dequantize(Type wide, Value codes, Value scales, Value lineScales, double matrixScale = 1) {
    SmallVector<Value> inputs{codes, scales};
    if (lineScales)
      inputs.push_back(spread(lineScales, codes));
    return map(wide, inputs, [&](ValueRange x) -> Value {
      Value value = x[0];
      if (value.getType().isInteger())
        value = arith::SIToFPOp::create(builder, builder.getF32Type(), value);
      for (Value scale : x.drop_front())
        value = arith::MulFOp::create(builder, value, scale);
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
    Value values = dequantize(elementTypeOf(matrix), rounded.codes, scales, rounded.channelScales,
                              rounded.matrixScale);
    return TransposeOp::create(builder, matrix.getType(), values, ArrayRef<int64_t>{1, 0});
  }

  /// Scalar code for the scale that takes `peak` to `target`.
  Value scaleFor(Value peak, double target) {
    return arith::MaximumFOp::create(builder, arith::DivFOp::create(builder, peak, real(target)),
                                     real(getLeastScale(builder.getF32Type())));
  }

  /// An infinity gives NaN, which reaches the product's whole row even if the codes have no NaN.
  Value toPower(Value size, PowerRounding rounding) {
    return roundToPowerOfTwo(builder, size, rounding, /*saturates=*/false);
  }

  Value chooseScale(Value peak, Type type) {
    Value size = scaleFor(peak, format.peak);
    if (isa<Float8E8M0FNUType>(type))
      return toPower(size, PowerRounding::Up);
    if (!format.hasMatrixScale())
      return size;
    // It gets the bits of its type now, and the range of it once the row's scale is known.
    Value power = toPower(size, PowerRounding::Down);
    Value fraction = roundToFloatCode(builder, arith::DivFOp::create(builder, size, power), type);
    return arith::MulFOp::create(builder, fraction, power);
  }

  Value findPeaks(Value sizes) {
    Dims shape(shapeOf(sizes));
    shape.back() = 1;
    return ReduceOp::create(builder, typeOf(sizes).withShape(shape), ReduceKind::Max, sizes,
                            shape.size() - 1);
  }

  /// An exact copy in fewer bits, for later kernels. If they could read the f32 scales themselves,
  /// fusion would leave all that follows from those to a further kernel.
  Value handOn(Value scales, Type type) {
    return map(type, scales, [](ValueRange at) { return at[0]; });
  }

  /// Splits the f32 scales of blocks into a power of two for each row, and scales of `type`. The
  /// codes do not depend on the rows' scales, so the kernel before can still make them.
  std::pair<Value, Value> splitByRow(Value scales, Type type) {
    Dims shape(shapeOf(scales));
    Value byRow = reshape(handOn(scales, builder.getBF16Type()), ArrayRef(shape).drop_back());
    Value rows = map(builder.getF32Type(), findPeaks(byRow), [&](ValueRange at) {
      return toPower(scaleFor(at[0], getLargestCode(type)), PowerRounding::Up);
    });
    Value blocks = map(type, {byRow, spread(rows, byRow)}, [&](ValueRange at) {
      return roundToFloatCode(builder, arith::DivFOp::create(builder, at[0], at[1]), type);
    });
    rows = handOn(rows, builder.getType<Float8E8M0FNUType>());
    return {reshape(rows, {shape[0], 1, 1}), reshape(blocks, shape)};
  }

  /// Each block's scale comes from its own largest value, so no calibration is needed.
  Value roundActivations(Value matrix) {
    Dim rows = shapeOf(matrix)[0], depth = shapeOf(matrix)[1];
    Dim block = format.block ? format.block : depth;
    Type f32 = builder.getF32Type(), code = getCodeType(format, builder);
    Type scale = getScaleType(format, builder, f32);

    Value x = format.block ? reshape(matrix, {rows, floorDiv(depth, block), block}) : matrix;
    Value sizes = map(f32, x, [&](ValueRange at) { return math::AbsFOp::create(builder, at[0]); });
    Value scales = map(format.hasMatrixScale() ? f32 : scale, findPeaks(sizes),
                       [&](ValueRange at) { return chooseScale(at[0], scale); });
    Value codes = map(code, {x, spread(scales, x)}, [&](ValueRange at) {
      Value quotient;
      if (isa<Float8E8M0FNUType>(scale))
        quotient =
            arith::MulFOp::create(builder, at[0], arith::DivFOp::create(builder, real(1), at[1]));
      else
        quotient = arith::DivFOp::create(builder, at[0], at[1]);
      return roundToFloatCode(builder, quotient, code);
    });
    Value rowScales;
    if (format.hasMatrixScale())
      std::tie(rowScales, scales) = splitByRow(scales, scale);
    return reshape(dequantize(elementTypeOf(matrix), codes, spread(scales, x), rowScales),
                   shapeOf(matrix));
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
    lines.push_back(fmt::format(
        "warning: --quantize {} found no weights to quantise{}", format.name,
        tally.remarks.empty() ? ": the model has no matrix product in f16, bf16 or f32" : ""));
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
  for (const auto &[remark, names] : tally.remarks)
    lines.push_back(fmt::format("note: {}: {}", remark, listSome(names)));
  return lines;
}

} // namespace warpsmith::graph
