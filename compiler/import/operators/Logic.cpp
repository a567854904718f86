// Comparisons, logic, bit operations and casts.

#include "compiler/import/Node.h"
#include "compiler/import/Operators.h"
#include "dialects/graph/Constants.h"

using namespace mlir;

namespace warpsmith::import {
namespace {

template <auto Formula, Kinds Allowed = Numbers>
void importComparison(Node &n) {
  Value a = n.input(0, Allowed);
  n.emit(n.map(n.boolean(), {a, n.inputLike(1, a)}, Formula));
}

void importBitShift(Node &n) {
  bool left = n.choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  Value x = n.input(0, Integers);
  unsigned width = elementTypeOf(x).getIntOrFloatBitWidth();
  n.emit(n.map({x, n.inputLike(1, x)}, [&](Expr a, Expr by) {
    if (elementTypeOf(x).isUnsignedInteger())
      return select(by < width, left ? a.apply<arith::ShLIOp>(by) : a.apply<arith::ShRUIOp>(by), 0);
    Expr fits = (by >= 0) & (by < width);
    return left ? select(fits, a.apply<arith::ShLIOp>(by), 0)
                : a.apply<arith::ShRSIOp>(select(fits, by, width - 1));
  }));
}

void importIsInf(Node &n) {
  bool negative = n.flag("detect_negative", true), positive = n.flag("detect_positive", true);
  n.emit(n.map(n.boolean(), {n.input(0, Floats)}, [&](Expr x) {
    return (equal(x, -INFINITY) & negative) | (equal(x, INFINITY) & positive);
  }));
}

void importIsNaN(Node &n) {
  n.emit(n.map(n.boolean(), {n.input(0, Floats)}, [](Expr x) { return isNaN(x); }));
}

void importWhere(Node &n) {
  Value a = n.input(1);
  n.emit(n.map(elementTypeOf(a), {n.input(0, Bools), a, n.inputLike(2, a)},
               [](Expr condition, Expr x, Expr y) { return select(condition, x, y); }));
}

void emitCast(Node &n, Type to) {
  Value x = n.input(0);
  StringRef mode = n.choice("round_mode", {"up", "down", "nearest"});
  CodeRounding rounding{n.flag("saturate", true), mode == "up"     ? graph::PowerRounding::Up
                                                  : mode == "down" ? graph::PowerRounding::Down
                                                                   : graph::PowerRounding::Nearest};
  // ONNX has floats round to integers of 4 bits, and truncate to all others.
  if (to.isInteger(4) && isa<FloatType>(elementTypeOf(x)))
    x = n.map(wideTypeOf(x), {x}, [](Expr a) { return a.apply<math::RoundEvenOp>(); });
  n.emit(n.cast(x, to, rounding));
}

void importCast(Node &n) { emitCast(n, n.getElementType(n.get<int64_t>("to"))); }

void importBitCast(Node &n) {
  Value x = n.input(0);
  Type from = elementTypeOf(x), to = n.getElementType(n.get<int64_t>("to"));
  unsigned bits = graph::getStorageBits(from);
  if (graph::getStorageBits(to) != bits)
    n.fail("{} and {} must be equally wide", nameOf(from), nameOf(to));
  if (from == to || (from.isInteger() && to.isInteger()))
    return n.emit(n.cast(x, to));
  if (auto constant = x.getDefiningOp<graph::ConstantOp>(); constant && !to.isInteger(1))
    return n.emit(n.reinterpret(constant, shapeOf(x), to));
  // Narrower floats are computed as f32, which would change the bits of a NaN.
  if (bits < 32)
    n.fail("only an initializer can be read as {} when it is {}", nameOf(to), nameOf(from));
  Type word = bits == 32 ? n.i32() : n.i64();
  n.emit(n.map(to, {x}, [&](Expr a) {
    return a.isFloat() ? a.bitcast(word).cast(to) : a.cast(word).bitcast(to);
  }));
}

void importCastLike(Node &n) { emitCast(n, elementTypeOf(n.input(1))); }

} // namespace

OperatorTable getLogicOperators() {
  static const Operator table[] = {
      {"And", 2, importBinary<std::bit_and<>{}, Bools>},
      {"BitCast", 1, importBitCast, "to", "Floats of under 32 bits only for an initializer."},
      {"BitShift", 2, importBitShift, "direction"},
      {"BitwiseAnd", 2, importBinary<std::bit_and<>{}, Integers>},
      {"BitwiseNot", 1, importUnary<std::bit_not<>{}, Integers>},
      {"BitwiseOr", 2, importBinary<std::bit_or<>{}, Integers>},
      {"BitwiseXor", 2, importBinary<std::bit_xor<>{}, Integers>},
      {"Cast", 1, importCast, "to saturate round_mode",
       "Rounds even when it is fused. Floats round to the nearest int4 or uint4."},
      {"CastLike", 2, importCastLike, "saturate round_mode"},
      {"Equal", 2, importComparison<[](Expr a, Expr b) { return equal(a, b); }, Anything>},
      {"Greater", 2, importComparison<std::greater<>{}>},
      {"GreaterOrEqual", 2, importComparison<std::greater_equal<>{}>},
      {"IsInf", 1, importIsInf, "detect_negative detect_positive"},
      {"IsNaN", 1, importIsNaN},
      {"Less", 2, importComparison<std::less<>{}>},
      {"LessOrEqual", 2, importComparison<std::less_equal<>{}>},
      {"Not", 1, importUnary<std::bit_not<>{}, Bools>},
      {"Or", 2, importBinary<std::bit_or<>{}, Bools>},
      {"Where", 3, importWhere},
      {"Xor", 2, importBinary<std::bit_xor<>{}, Bools>},
  };
  return table;
}

} // namespace warpsmith::import
