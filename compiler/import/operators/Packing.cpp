// Pack and Unpack, which store small codes in words without gaps.

#include "compiler/import/Node.h"
#include "compiler/import/Operators.h"

using namespace mlir;

namespace warpsmith::import {
namespace {

/// Codes are packed in groups, as the digits of a number of `bits` bits.
struct Grouping {
  explicit Grouping(Node &n) {
    if (n.has("bits") == n.has("radix") || n.has("radix") != n.has("group_size"))
      n.fail("it needs either bits, or radix and group_size");
    radix = n.has("bits") ? int64_t{1} << std::min<int64_t>(n.count("bits"), 9) : n.count("radix");
    if (radix < 2 || radix > 256)
      n.fail("a code must have from 2 to 256 values");
    int64_t power = 1;
    for (int64_t digit = n.count("group_size", 1); digit > 0; --digit) {
      powers.push_back(power);
      if (llvm::MulOverflow(power, radix, power))
        n.fail("a group must have fewer than 2^63 values");
    }
    bits = llvm::Log2_64_Ceil(power);
  }

  Dim countGroups(const Dim &codes) const { return ceilDiv(codes, std::ssize(powers)); }

  int64_t radix, bits;
  /// The value of a 1 in each digit.
  Dims powers;
};

/// Reads the last axis as one string of bits, of which each element has `from`, and cuts that into
/// `count` pieces of `to` bits. Each piece sums its parts of the few elements that it overlaps.
Value recut(Node &n, Value x, int64_t from, int64_t to, const Dim &count) {
  int64_t axis = rankOf(x) - 1;
  if (from % to == 0) {
    Value pieces = n.map({n.cast(n.unsqueeze(x, axis + 1), n.i64()), n.iota(Dim(from / to), 0),
                          n.extent(llvm::maxIntN(to + 1))},
                         [&](Expr bits, Expr place, Expr mask) {
                           return bits.apply<arith::ShRUIOp>(place * double(to)) & mask;
                         });
    return n.slice(n.mergeAxes(pieces, axis, axis + 2), axis, 0, count);
  }
  Dims shape{count, llvm::divideCeilSigned(to - std::gcd(from, to), from) + 1};
  Value starts = n.map({n.iota(shape, 0), n.extent(to)}, std::multiplies());
  Value sources = n.map({starts, n.iota(shape, 1)},
                        [&](Expr start, Expr i) { return start / double(from) + i; });
  Value parts =
      n.map({n.cast(n.take(x, axis, sources), n.i64()), starts, sources, n.extent(shapeOf(x)[axis]),
             n.extent(llvm::maxIntN(to + 1))},
            [&](Expr bits, Expr start, Expr source, Expr sourceCount, Expr mask) {
              Expr shift = source * double(from) - start;
              bits = select(shift < 0, bits.apply<arith::ShRUIOp>(-shift),
                            bits.apply<arith::ShLIOp>(shift));
              return select((source < sourceCount) & (shift < double(to)), bits & mask, 0);
            });
  return n.squeeze(n.reduce(ReduceKind::Sum, parts, axis + 1), axis + 1);
}

int64_t checkWord(Node &n, Type word) {
  if (!word.isUnsignedInteger(8) && !word.isUnsignedInteger(32))
    n.fail("the words must be ui8 or ui32, not {}", nameOf(word));
  return word.getIntOrFloatBitWidth();
}

void importPack(Node &n) {
  Grouping grouping(n);
  Value x = n.input(0, Integers, 1);
  Type word = n.getElementType(n.integer("output_type", 2));
  int64_t axis = n.axisOf(x, -1), last = rankOf(x) - 1, wordBits = checkWord(n, word);
  Dim groups = grouping.countGroups(shapeOf(x)[axis]), size = std::ssize(grouping.powers);
  Value digits = n.pad(n.cast(n.moveAxis(x, axis, last), n.i64()), last, 0,
                       groups * size - shapeOf(x)[axis], n.extent(0));
  Value numbers =
      n.matmul(n.reshapeAxes(digits, last, last + 1, {groups, size}), n.extents(grouping.powers));
  Value words = recut(n, numbers, grouping.bits, wordBits,
                      n.simplify(ceilDiv(groups * grouping.bits, wordBits)));
  n.emit(n.moveAxis(n.cast(words, word), last, axis));
}

void importUnpack(Node &n) {
  Grouping grouping(n);
  Value x = n.input(0, Integers, 1);
  int64_t axis = n.axisOf(x, -1), last = rankOf(x) - 1, wordBits = checkWord(n, elementTypeOf(x));
  n.scalarInput(1, Indices);
  Dim count = n.shapeInput(1).front(), groups = n.simplify(grouping.countGroups(count));
  x = n.conform(x, axis, n.simplify(ceilDiv(groups * grouping.bits, wordBits)),
                "the words must hold that many codes");
  Value numbers = recut(n, n.moveAxis(x, axis, last), wordBits, grouping.bits, groups);
  Value digits =
      n.map(n.getElementType(2), {n.unsqueeze(numbers, last + 1), n.extents(grouping.powers)},
            [&](Expr number, Expr power) { return number / power % double(grouping.radix); });
  n.emit(n.moveAxis(n.slice(n.mergeAxes(digits, last, last + 2), last, 0, count), last, axis));
}

} // namespace

OperatorTable getPackingOperators() {
  static const Operator table[] = {
      {"Pack", 1, importPack, "axis bits group_size output_type radix"},
      {"Unpack", 2, importUnpack, "axis bits group_size radix"},
  };
  return table;
}

} // namespace warpsmith::import
