// Comparisons, logic, bit operations and casts.

#include "compiler/import/Node.h"
#include "compiler/import/Operators.h"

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
  if (!elementTypeOf(x).isUnsignedInteger())
    n.fail("input 0 must hold unsigned integers, not {}", nameOf(elementTypeOf(x)));
  unsigned width = elementTypeOf(x).getIntOrFloatBitWidth();
  n.emit(n.map({x, n.inputLike(1, x)}, [&](Expr a, Expr by) {
    return select(by < width, left ? a.apply<arith::ShLIOp>(by) : a.apply<arith::ShRUIOp>(by), 0);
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

void importCastLike(Node &n) { emitCast(n, elementTypeOf(n.input(1))); }

} // namespace

OperatorTable getLogicOperators() {
  static const Operator table[] = {
      {"And", 2, importBinary<std::bit_and<>{}, Bools>},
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
