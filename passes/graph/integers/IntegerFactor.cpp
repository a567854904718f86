#include "passes/graph/integers/IntegerFactor.h"

#include "passes/graph/weights/ConstantColumns.h"

#include <atomic>

using namespace mlir;

namespace warpsmith::graph {

Value spreadParameter(TensorBuilder &builder, const Ingredient &parameter, unsigned axis,
                      ArrayRef<Dim> shape) {
  Value line = typeOf(parameter.source).getNumElements() == 1
                   ? builder.reshape(parameter.source, {})
                   : builder.sliceAxis(parameter.create(builder, axis), axis, 0, 1);
  return builder.broadcast(line, shape);
}

Value spreadZero(TensorBuilder &builder, const Dequantization &parts, unsigned axis,
                 ArrayRef<Dim> shape) {
  if (parts.zeros)
    return spreadParameter(builder, *parts.zeros, axis, shape);
  Array zero{parts.codes.getElementType(), {}, {ofInteger(int64_t(parts.zero))}};
  return builder.broadcast(zero.toConstant(builder, builder.getLoc()), shape);
}

static Value sumAlong(TensorBuilder &builder, Value x, int64_t axis) {
  Value sums = builder.reduce(ReduceKind::Sum, x, axis);
  sums.setType(typeOf(sums).withElementType(builder.getI32Type()));
  return sums;
}

LeftCodes LeftCodes::create(TensorBuilder &builder, Value factor, const Dequantization &parts) {
  Value codes = parts.codes.create(builder, 0);
  Value sums = sumAlong(builder, codes, rankOf(codes) - 1);
  UnfoldOp windows = UnfoldOp::findBehind(factor);
  if (!windows)
    return {codes, sums};

  auto asRows = [&](Value images) {
    Dims shape(shapeOf(windows));
    shape.back() = shapeOf(images).back();
    Operation *own = builder.clone(*windows);
    own->setOperand(0, images);
    own->getResult(0).setType(typeOf(images).withShape(shape));
    Dims rows(shapeOf(factor));
    rows.back() = product(windows.getTaps()) * shape.back();
    return builder.reshape(own->getResult(0), rows);
  };
  // Each pixel is summed once, and not for each window that it is in.
  Value rowSums = sumAlong(builder, asRows(sums), rankOf(factor) - 1);
  return {asRows(codes), rowSums};
}

static Value subtractZero(TensorBuilder &builder, Value codes, const Dequantization &parts) {
  if (!isShifted(parts))
    return codes;
  Value zero = spreadZero(builder, parts, rankOf(codes) - 2, shapeOf(codes));
  return builder.apply<arith::SubIOp>(builder.getI32Type(), {codes, zero});
}

RightCodes RightCodes::create(ViewBuilder &builder, const Dequantization &parts, int64_t taps) {
  Value codes = parts.codes.create(builder, 0);
  size_t axis = rankOf(codes) - 2;
  Value terms = builder.reshapeAxes(subtractZero(builder, codes, parts), axis, 1,
                                    {taps, floorDiv(shapeOf(codes)[axis], taps)});
  Value sums = builder.reshapeAxes(sumAlong(builder, terms, int64_t(axis) + 1), axis, 2, {taps});
  return {codes, isShifted(parts), sums};
}

std::optional<RightCodes> RightCodes::pack(ViewBuilder &builder, const Dequantization &parts,
                                           int64_t taps) {
  Value codes = parts.codes.create(builder, 0);
  auto countOf = [](Value tensor) { return typeOf(tensor).getNumElements().getConstant(); };
  // What is broadcast would be stored many times.
  if (!typeOf(codes).getStaticShape() || countOf(codes) > countOf(parts.codes.source))
    return std::nullopt;
  auto columnsOf = [&](Value factor) {
    return ConstantColumns::of(builder.transpose(builder.stackFilters(factor)));
  };
  std::optional<ConstantColumns> given = columnsOf(codes);
  std::optional<ConstantColumns> centred = columnsOf(subtractZero(builder, codes, parts));
  if (!given || !centred)
    return std::nullopt;

  ArrayRef<Dim> shape = shapeOf(codes);
  int64_t depth = shape.end()[-2].constantTerm(), count = *countOf(codes) / depth;
  int64_t width = shape.back().constantTerm(), perTap = depth / taps;
  Extents sumsShape = evaluateShape(shape, {});
  sumsShape.end()[-2] = taps;
  Array sums = Array::zeros(builder.getI32Type(), sumsShape);
  ConstantRows rows(builder.getI8Type(), count, depth);
  std::atomic<bool> keepsZero = false;
  centred->forEach([&](int64_t column, const Array &values) {
    Scalar *own = &sums.elements[column / width * taps * width + column % width];
    for (auto [k, value] : llvm::enumerate(values.elements)) {
      own[int64_t(k) / perTap * width].integer += value.integer;
      if (!llvm::isInt<8>(value.integer))
        keepsZero = true;
    }
    rows.set(column, values.elements);
  });
  if (keepsZero) {
    rows = ConstantRows(elementTypeOf(codes), count, depth);
    given->forEach([&](int64_t column, const Array &values) { rows.set(column, values.elements); });
  }
  Value packed = std::move(rows).create(builder, builder.getLoc(), getWeightName(codes) + ".codes");
  return RightCodes{builder.unstackFilters(packed, shape), keepsZero && isShifted(parts),
                    sums.toConstant(builder, builder.getLoc())};
}

} // namespace warpsmith::graph
