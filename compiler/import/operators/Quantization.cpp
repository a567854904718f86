// QuantizeLinear, DequantizeLinear and onnxruntime's operators on blocks of codes. They become
// plain maps, in which fusion finds the factors of quantised products.

#include "compiler/import/operators/Quantization.h"

#include "compiler/import/Node.h"
#include "compiler/import/Operators.h"
#include "dialects/graph/Constants.h"

using namespace mlir;

namespace warpsmith::import {
namespace {

constexpr int64_t onnxUint8 = 2, onnxUint4 = 21;

/// Repeats each element along `axis` for a block, up to `extent`.
Value spreadBlocks(Node &n, Value blocks, int64_t axis, int64_t size, const Dim &extent) {
  Value repeated = n.mergeAxes(n.repeat(blocks, axis + 1, size), axis, axis + 2);
  return n.slice(repeated, axis, 0, extent);
}

/// Scales or zero points, for the tensor, along an axis or in blocks, so that they broadcast to
/// `x`.
Value spread(Node &n, Value parameter, Value x) {
  int64_t block = n.integer("block_size", 0);
  if (block < 0)
    n.fail("the block size must not be negative, but is {}", block);
  if (block == 0 && graph::typeOf(parameter).getNumElements() == 1)
    return n.reshape(parameter, {});

  int64_t axis = n.axisOf(x, 1);
  Dims shape(shapeOf(x));
  if (block == 0)
    return n.padRank(n.conform(parameter, ArrayRef(shape[axis]),
                               "without blocks, there must be one scale or one for each position "
                               "along the axis"),
                     rankOf(x) - axis);
  shape[axis] = n.simplify(ceilDiv(shape[axis], block));
  parameter = n.conform(parameter, shape, "there must be a scale for each block");
  return spreadBlocks(n, parameter, axis, block, shapeOf(x)[axis]);
}

Value scalesOf(Node &n) {
  Value scales = n.input(1);
  if (!isa<FloatType>(elementTypeOf(scales)) || elementTypeOf(scales).isF64())
    n.fail("the scales must be floats of 32 bits or fewer, not {}", nameOf(elementTypeOf(scales)));
  return scales;
}

/// `zeros` may be null.
Value dequantize(Node &n, Type wide, Value codes, Value scales, Value zeros) {
  Type f32 = n.f32();
  if (!zeros)
    return n.map(wide, {codes, scales}, [&](Expr code, Expr by) { return code.cast(f32) * by; });
  return n.map(wide, {codes, scales, zeros}, [&](Expr code, Expr by, Expr zero) {
    return (code.cast(f32) - zero.cast(f32)) * by;
  });
}

void importDequantize(Node &n) {
  Value codes = n.input(0), scales = scalesOf(n);
  Type code = elementTypeOf(codes), wide = elementTypeOf(scales);
  if (!graph::isCode(code) && (!code.isInteger() || code.isInteger(1) || code.isInteger(64)))
    n.fail("there are no codes of {}", nameOf(code));
  if (int64_t stated = n.integer("output_dtype", 0))
    wide = n.getElementType(stated);
  if (!isa<Float16Type, BFloat16Type, Float32Type>(wide))
    n.fail("the output must be f16, bf16 or f32, not {}; set output_dtype", nameOf(wide));
  Value zeros = n.hasInput(2) ? spread(n, n.inputLike(2, codes), codes) : nullptr;
  n.emit(dequantize(n, wide, codes, spread(n, scales, codes), zeros));
}

Type getQuantizedType(Node &n) {
  int64_t stated = n.integer("output_dtype", 0);
  Type code =
      n.hasInput(2) ? elementTypeOf(n.input(2)) : n.getElementType(stated ? stated : onnxUint8);
  if (stated && n.getElementType(stated) != code)
    n.fail("output_dtype is {}, but the zero point is {}", nameOf(n.getElementType(stated)),
           nameOf(code));
  if ((!graph::isCode(code) && !code.isInteger(16)) || isa<Float8E8M0FNUType>(code))
    n.fail("there are no codes of {}", nameOf(code));
  return code;
}

void importQuantize(Node &n) {
  Value x = n.input(0, Numbers);
  Type code = getQuantizedType(n), f32 = n.f32();
  Value scales = spread(n, scalesOf(n), x);
  Value zeros = n.hasInput(2) ? spread(n, n.input(2), x) : n.fill({}, f32, 0);
  CodeRounding rounding{.saturates = n.flag("saturate", true)};
  Type precision = n.flag("precision") ? n.getElementType(n.get<int64_t>("precision")) : f32;
  if (!isa<Float16Type, BFloat16Type, Float32Type>(precision))
    n.fail("the precision must be f16, bf16 or f32, not {}", nameOf(precision));
  n.emit(n.map(code, {x, scales, zeros}, [&](Expr value, Expr by, Expr zero) {
    Expr quotient = (value.cast(precision) / by.cast(precision)).cast(precision);
    return isa<FloatType>(code) ? (quotient + zero).cast(code, rounding)
                                : roundToIntegerCode(quotient, zero, code);
  }));
}

/// The codes in a constant of bytes, as `rows` of `count`. Each row starts on a whole `unit`.
Value unpackRows(Node &n, size_t input, Type code, int64_t rows, int64_t count, int64_t unit) {
  auto bytes = n.input(input).getDefiningOp<graph::ConstantOp>();
  if (!bytes || !elementTypeOf(bytes).isUnsignedInteger(8))
    n.fail("input {} must be an initializer of uint8", input);
  Dims shape{rows, ceilDiv(count, unit) * unit};
  n.requireEqual(
      bytes.getType().getNumElements() * 8,
      n.getType(shape, code).getNumElements() * code.getIntOrFloatBitWidth(),
      fmt::format("input {} must have the bits that K, N and block_size call for", input));
  return n.slice(n.reinterpret(bytes, shape, code), 1, 0, count);
}

void importMatMulNBits(Node &n) {
  Value a = n.input(0, Floats, 1);
  if (elementTypeOf(a).isF64())
    n.fail("input 0 must hold floats of 32 bits or fewer");
  if (n.flag("weight_prepacked"))
    n.fail("the weights are prepacked for onnxruntime's own kernels; export them without that");
  int64_t depth = n.get<int64_t>("K"), columns = n.get<int64_t>("N");
  int64_t bits = n.integer("bits", 4), block = n.get<int64_t>("block_size");
  if (bits != 4 && bits != 8)
    n.fail("codes must have 4 or 8 bits, not {}", bits);
  if (depth < 1 || columns < 1 || block < 16 || !llvm::isPowerOf2_64(block))
    n.fail("K and N must be positive, and block_size a power of two from 16");
  Type code = n.getElementType(bits == 4 ? onnxUint4 : onnxUint8);
  int64_t blocks = llvm::divideCeilSigned(depth, block);

  auto spreadOverDepth = [&](Value parameter) {
    if (!n.hasInput(4))
      return spreadBlocks(n, parameter, 1, block, depth);
    Value groups = n.input(4, Indices, 1, 1);
    n.requireAtMost(depth, shapeOf(groups)[0], "g_idx must have an entry for each of K");
    groups = n.checkIndices(groups, parameter, 1);
    return n.take(parameter, 1, n.slice(groups, 0, 0, depth));
  };
  Value codes = unpackRows(n, 1, code, columns, depth, block);
  Value scales = spreadOverDepth(n.reshape(n.inputLike(2, a), {columns, blocks}));
  Value zeros = n.fill({}, n.f32(), double(1 << (bits - 1)));
  if (n.hasInput(3))
    zeros = spreadOverDepth(elementTypeOf(n.input(3)).isInteger()
                                ? unpackRows(n, 3, code, columns, blocks, 8 / bits)
                                : n.reshape(n.inputLike(3, a), {columns, blocks}));

  Value weights = n.transpose(dequantize(n, elementTypeOf(a), codes, scales, zeros), {1, 0});
  Value y = n.matmul(a, weights);
  if (n.hasInput(5))
    y = n.map({y, n.broadcast(n.inputLike(5, a), shapeOf(y))}, std::plus());
  n.emit(y);
}

/// The codes of `bits` bits that the bytes of each row hold, low bits first.
Value splitBytes(Node &n, Value bytes, int64_t bits) {
  int64_t rank = rankOf(bytes);
  Value codes = n.map({n.unsqueeze(bytes, rank), n.iota(Dim(8 / bits), 0)}, [&](Expr byte, Expr i) {
    return byte.apply<arith::ShRUIOp>(i.cast(n.i32()) * double(bits)) & ((1 << bits) - 1);
  });
  return n.mergeAxes(codes, rank - 1, rank + 1);
}

/// Only the rows that are gathered are dequantised.
void importGatherBlockQuantized(Node &n) {
  Value data = n.input(0, Anything, 1), scales = n.input(2, Floats, rankOf(data), rankOf(data));
  Type code = elementTypeOf(data);
  bool isPacked = code.isUnsignedInteger(8);
  int64_t rank = rankOf(data), bits = isPacked ? n.integer("bits", 4) : 8;
  int64_t axis = n.checkAxis(n.integer("gather_axis", 0), rank);
  int64_t blocked = n.checkAxis(n.integer("quantize_axis", 1), rank);
  if (!graph::isCode(code) || elementTypeOf(scales).isF64())
    n.fail("there are no codes of {} with scales of {}", nameOf(code),
           nameOf(elementTypeOf(scales)));
  if ((bits != 2 && bits != 4 && bits != 8) || (bits < 8 && axis == rank - 1))
    n.fail("codes must have 2, 4 or 8 bits, and not be packed along the gathered axis");
  Dims shape(shapeOf(data));
  shape.back() *= 8 / bits;
  int64_t block = n.integer("block_size", 128) == 0 ? shape[blocked].getConstant().value_or(0)
                                                    : n.count("block_size", 128);
  if (block < 1 || shape[axis] == 0)
    n.fail("the blocks and the gathered axis must not be empty");
  Dims blocks = shape;
  blocks[blocked] = n.simplify(ceilDiv(shape[blocked], block));

  Value count = n.extent(shape[axis]);
  Value rows = n.map({n.cast(n.input(1, Indices), n.i64()), count},
                     [](Expr row, Expr size) { return select(row < 0, row + size, row); });
  auto gatherParameter = [&](Value parameter, int64_t width) {
    Dims stored = blocks;
    stored.back() = ceilDiv(stored.back(), 8 / width);
    Value at =
        axis == blocked ? n.map({rows}, [&](Expr row) { return row / double(block); }) : rows;
    Value taken = n.take(n.broadcast(parameter, stored), axis, at);
    if (width < 8)
      taken = n.slice(splitBytes(n, taken, width), rankOf(taken) - 1, 0, blocks.back());
    int64_t place = blocked < axis ? blocked : blocked + rankOf(rows) - 1;
    return axis == blocked ? taken : spreadBlocks(n, taken, place, block, shape[blocked]);
  };
  Value codes = n.take(data, axis, rows);
  Value zeros = isPacked ? n.fill({}, n.f32(), double(1 << (bits - 1))) : Value();
  if (n.hasInput(3))
    zeros = gatherParameter(n.inputLike(3, data), bits);
  Value y = dequantize(n, elementTypeOf(scales), bits < 8 ? splitBytes(n, codes, bits) : codes,
                       gatherParameter(scales, 8), zeros);
  // Unlike Gather, this has zeros for an index out of range.
  n.emit(n.map({y, n.padRank(rows, rankOf(y) - axis), count}, [](Expr a, Expr row, Expr size) {
    return select((row >= 0) & (row < size), a, 0);
  }));
}

} // namespace

Expr roundToIntegerCode(Expr steps, Expr zero, Type code) {
  double largest = graph::getLargestCode(code), least = code.isUnsignedInteger() ? 0 : -largest - 1;
  Expr whole = steps.apply<math::RoundEvenOp>() + zero.cast(steps.getValue().getType());
  return whole.apply<arith::MaxNumFOp>(least).apply<arith::MinNumFOp>(largest);
}

OperatorTable getQuantizationOperators() {
  static const Operator table[] = {
      {"DequantizeLinear", 3, importDequantize, "axis block_size output_dtype"},
      {"QuantizeLinear", 3, importQuantize, "axis block_size output_dtype precision saturate",
       "Divides in f32, unless a precision is stated."},
      {"com.microsoft.DequantizeLinear", 3, importDequantize, "axis"},
      {"com.microsoft.GatherBlockQuantized", 4, importGatherBlockQuantized,
       "bits block_size gather_axis quantize_axis"},
      {"com.microsoft.QuantizeLinear", 3, importQuantize, "axis"},
      {"com.microsoft.MatMulNBits", 6, importMatMulNBits,
       "K N accuracy_level bits block_size weight_prepacked",
       "4 or 8 bits, not prepacked. The activations are never quantised."},
  };
  return table;
}

} // namespace warpsmith::import
