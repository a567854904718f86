// Attention and rotary embedding, spelled out as an exporter would spell them.

#include "compiler/import/Node.h"
#include "compiler/import/Operators.h"
#include "support/HostTensor.h"

#include <cmath>

using namespace mlir;

namespace warpsmith::import {
namespace {

/// `[batch, heads, length, size]`, from that or from `[batch, length, heads * size]`.
Value splitHeads(Node &n, size_t index, StringRef headsAttribute) {
  Value x = n.input(index, Floats, 3, 4);
  if (rankOf(x) == 4)
    return x;
  Dim heads = n.get<int64_t>(headsAttribute);
  Dim size = n.divide(shapeOf(x)[2], heads, "the heads must divide the hidden size");
  return n.transpose(n.reshapeAxes(x, 2, 3, {heads, size}), {0, 2, 1, 3});
}

/// Undoes `splitHeads` for the first input.
Value joinHeads(Node &n, Value x) {
  return rankOf(n.input(0)) == 4 ? x : n.mergeAxes(n.transpose(x, {0, 2, 1, 3}), 2, 4);
}

class Attention {
public:
  explicit Attention(Node &n) : n(n) {}

  void import() {
    Value q = splitHeads(n, Query, "q_num_heads");
    Value k = withPast(splitHeads(n, Key, "kv_num_heads"), PastKey);
    Value v = withPast(splitHeads(n, Val, "kv_num_heads"), PastValue);
    if (n.hasInput(PastKey) != n.hasInput(PastValue))
      n.fail("past_key and past_value must be given together");
    shape = {shapeOf(q)[0], shapeOf(q)[1], shapeOf(q)[2], shapeOf(k)[2]};
    k = n.conform(k, 0, shape[0], "queries and keys must have one batch size");
    v = n.conform(v, {shape[0], shapeOf(k)[1], shape[3], shapeOf(v)[3]}, "each key needs a value");

    Type type = elementTypeOf(q);
    // The scores as each qk_matmul_output_mode wants them.
    std::array<Value, 4> stages;
    stages[0] =
        scale(n.matmul(q, n.transpose(repeatHeads(k), {0, 1, 3, 2}), wideTypeOf(q)), shapeOf(q)[3]);
    stages[1] = softcap(stages[0]);
    stages[2] = maskPadding(maskDistant(applyMask(stages[1])));
    // A row with no live key must be zeros, while a NaN among the scores must stay one.
    stages[3] = n.map({n.softmax(stages[2], 3, type), n.reduce(ReduceKind::Max, stages[2], 3)},
                      [](Expr p, Expr top) { return select(equal(top, -INFINITY), 0, p); });
    Value y = n.matmul(n.store(stages[3], elementTypeOf(v)), repeatHeads(clearPadding(v)));

    n.emit(joinHeads(n, n.store(y, type)));
    n.emit(k);
    n.emit(v);
    int64_t mode = n.integer("qk_matmul_output_mode", 0);
    if (mode < 0 || mode >= std::ssize(stages))
      n.fail("qk_matmul_output_mode cannot be {}", mode);
    n.emit(n.store(stages[mode], type));
  }

private:
  enum Input : uint8_t { Query, Key, Val, Mask, PastKey, PastValue, ValidLengths };

  Value withPast(Value x, Input past) {
    return n.hasInput(past) ? n.concat({n.input(past, Floats, 4, 4), x}, 2) : x;
  }

  Value repeatHeads(Value x) {
    Dim ratio = n.divide(shape[1], shapeOf(x)[1], "the key heads must divide the query heads");
    return ratio == 1 ? x : n.mergeAxes(n.repeat(x, 2, ratio), 1, 3);
  }

  Value scale(Value scores, const Dim &headSize) {
    if (!n.has("scale") && !headSize.isConstant())
      return n.map({scores, n.extent(headSize)},
                   [&](Expr s, Expr size) { return s / sqrt(size.cast(elementTypeOf(scores))); });
    double factor = n.real("scale", 1 / std::sqrt(headSize.constantTerm()));
    return n.map({scores}, [&](Expr s) { return s * factor; });
  }

  Value softcap(Value scores) {
    double cap = n.real("softcap", 0);
    return cap > 0 ? n.map({scores}, [&](Expr s) { return tanh(s / cap) * cap; }) : scores;
  }

  Value keepWhere(Value scores, Value live) {
    return n.map({scores, live}, [](Expr s, Expr keep) { return select(keep, s, -INFINITY); });
  }

  Value applyMask(Value scores) {
    if (!n.hasInput(Mask))
      return scores;
    Value mask = n.input(Mask, Anything, 1, 4);
    bool isBool = elementTypeOf(mask).isInteger(1);
    if (!isBool && wideTypeOf(mask) != elementTypeOf(scores))
      mask = n.cast(mask, elementTypeOf(scores));
    // A mask that is too short masks the remaining keys. A dynamic one is taken to be whole, unless
    // it belongs to a cache of fixed capacity or, from opset 24, the number of keys is fixed.
    Dim length = shapeOf(mask).back();
    bool mayBeShort = n.hasInput(ValidLengths) || n.provablyAtMost(length + 1, shape[3]);
    if (!mayBeShort && n.opset >= 24 && !length.isConstant() && shape[3].getConstant() > 1) {
      n.requireAtMost(2, length, "a dynamic mask of one key could be padded or broadcast");
      mayBeShort = true;
    }
    if (length != 1 && mayBeShort) {
      n.requireAtMost(length, shape[3], "the mask must not be longer than the keys");
      mask = n.pad(mask, rankOf(mask) - 1, 0, shape[3] - length,
                   n.fill({}, elementTypeOf(mask), isBool ? 0 : -INFINITY));
    }
    mask = n.broadcast(mask, shape);
    return isBool ? keepWhere(scores, mask) : n.map({scores, mask}, std::plus());
  }

  Value getValidLengths() {
    Value lengths =
        n.conform(n.input(ValidLengths, Indices), shape[0], "each sample needs a length");
    return n.padRank(n.cast(lengths, n.i64()), 4);
  }

  /// Keeps the keys from `left` before each query's position to `right` after it. The queries'
  /// positions start after the keys that came before them.
  Value maskDistant(Value scores) {
    std::optional<double> left = getWindow("left_window_size");
    std::optional<double> right = n.flag("is_causal") ? 0 : getWindow("right_window_size");
    if (!left && !right)
      return scores;
    Value offset = n.extent(n.hasInput(PastKey) ? shapeOf(n.input(PastKey))[2] : 0);
    if (!n.hasInput(PastKey) && n.hasInput(ValidLengths))
      offset = n.map({getValidLengths(), n.extent(shape[2])}, std::minus());
    auto keep = [&](auto isLive) {
      scores = keepWhere(scores,
                         n.map(n.boolean(), {n.iota(shape, 2), n.iota(shape, 3), offset},
                               [&](Expr i, Expr j, Expr before) { return isLive(j, i + before); }));
    };
    if (right)
      keep([&](Expr key, Expr query) { return key <= (*right == 0 ? query : query + *right); });
    if (left)
      keep([&](Expr key, Expr query) { return key >= query - *left; });
    return scores;
  }

  /// Nothing for a side without a bound.
  std::optional<double> getWindow(StringRef attribute) {
    int64_t size = n.integer(attribute, -1);
    if (size < -1)
      n.fail("{} cannot be {}", attribute.str(), size);
    return size < 0 || size > maxElementCount ? std::nullopt : std::optional<double>(size);
  }

  Value isValid(ArrayRef<Dim> along, int64_t axis) {
    return n.map(n.boolean(), {n.iota(along, axis), getValidLengths()}, std::less());
  }

  Value maskPadding(Value scores) {
    return n.hasInput(ValidLengths) ? keepWhere(scores, isValid(shape, 3)) : scores;
  }

  /// Zeroes the unused part of a cache, since a probability of zero does not cancel a NaN there.
  Value clearPadding(Value v) {
    if (!n.hasInput(ValidLengths))
      return v;
    return n.map({v, isValid(shapeOf(v), 2)},
                 [](Expr a, Expr valid) { return select(valid, a, 0); });
  }

  Node &n;
  /// The scores' shape: batch, heads, queries, keys.
  Dims shape;
};

/// The cosines or sines, as `[batch, 1, length, pairs]`.
Value getAngles(Node &n, size_t index, const Dim &pairs) {
  Value table = n.inputLike(index, n.input(0));
  if (n.hasInput(3)) {
    Value positions = n.input(3, Indices, 2, 2);
    positions = n.checkIndices(positions, n.input(index, Floats, 2, 2), 0);
    table = n.take(table, 0, positions);
  } else {
    table = n.input(index, Floats, 3, 3);
  }
  return n.unsqueeze(n.conform(table, 2, pairs, "the tables need a column for each rotated pair"),
                     1);
}

void importRotaryEmbedding(Node &n) {
  Value x = splitHeads(n, 0, "num_heads");
  Dim size = shapeOf(x)[3], rotated = n.integer("rotary_embedding_dim", 0);
  rotated = rotated == 0 ? size : rotated;
  n.requireAtMost(rotated, size, "the rotated part must fit a head");
  Dim pairs = n.divide(rotated, 2, "the rotated part must be made of pairs");

  bool interleaved = n.flag("interleaved");
  Value first = n.slice(x, 3, 0, pairs, interleaved ? 2 : 1);
  Value second = n.slice(x, 3, interleaved ? 1 : pairs, pairs, interleaved ? 2 : 1);
  Value cosines = n.broadcast(getAngles(n, 1, pairs), shapeOf(first));
  Value sines = n.broadcast(getAngles(n, 2, pairs), shapeOf(first));
  SmallVector<Value> parts;
  if (n.hasInput(3) && !interleaved) {
    // One formula serves both halves, so that each position is loaded and checked once.
    Value halves = n.reshapeAxes(n.slice(x, 3, 0, rotated), 3, 4, {2, pairs});
    Value turned = n.map({halves, n.slice(halves, 3, 1, 2, -1), n.unsqueeze(cosines, 3),
                          n.unsqueeze(sines, 3), n.iota({2, 1}, 0)},
                         [](Expr own, Expr other, Expr cos, Expr sin, Expr half) {
                           return own * cos + other * select(equal(half, 0), -sin, sin);
                         });
    parts = {n.mergeAxes(turned, 3, 5)};
  } else {
    const Value operands[] = {first, second, cosines, sines};
    parts = {n.map(operands, [](Expr a, Expr b, Expr cos, Expr sin) { return a * cos - b * sin; }),
             n.map(operands, [](Expr a, Expr b, Expr cos, Expr sin) { return a * sin + b * cos; })};
  }
  if (interleaved)
    parts = {n.mergeAxes(n.concat({n.unsqueeze(parts[0], 4), n.unsqueeze(parts[1], 4)}, 4), 3, 5)};
  parts.push_back(n.slice(x, 3, rotated, size - rotated));
  n.emit(joinHeads(n, n.concat(parts, 3)));
}

} // namespace

OperatorTable getAttentionOperators() {
  static const Operator table[] = {
      {"Attention", 7, [](Node &n) { Attention(n).import(); },
       "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode "
       "right_window_size scale softcap softmax_precision",
       "The softmax is never less precise than f32. A mask whose last extent is 1 is broadcast, "
       "not padded."},
      {"RotaryEmbedding", 4, importRotaryEmbedding, "interleaved num_heads rotary_embedding_dim"},
  };
  return table;
}

} // namespace warpsmith::import
