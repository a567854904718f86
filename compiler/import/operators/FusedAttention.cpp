// onnxruntime's attention operators, spelled with ONNX's Attention and RotaryEmbedding. Tensors of
// heads are `[batch, heads, length, size]`.

#include "compiler/import/Node.h"
#include "compiler/import/Operators.h"

using namespace mlir;

namespace warpsmith::import {
namespace {

/// From `[batch, length, heads * size]`.
Value splitHeads(Node &n, Value x, int64_t heads) {
  Dim size = n.divide(shapeOf(x)[2], heads, "the heads must divide the hidden size");
  return n.moveAxis(n.reshapeAxes(x, 2, 3, {heads, size}), 2, 1);
}

Value joinHeads(Node &n, Value x) { return n.mergeAxes(n.moveAxis(x, 1, 2), 2, 4); }

/// Cuts the last axis into the parts for queries, keys and values.
std::array<Value, 3> splitPacked(Node &n, Value x, const Dim &q, const Dim &k, const Dim &v) {
  int64_t last = rankOf(x) - 1;
  x = n.conform(x, last, q + k + v, "queries, keys and values must fill the last axis");
  return {n.slice(x, last, 0, q), n.slice(x, last, q, k), n.slice(x, last, q + k, v)};
}

void refuseFlags(Node &n, ArrayRef<StringRef> attributes) {
  for (StringRef attribute : attributes)
    if (n.flag(attribute))
      n.fail("attribute '{}' must be 0", attribute.str());
}

/// onnxruntime reads a scale of 0 as the default.
onnx::Attributes getScale(Node &n) {
  return n.real("scale", 0) == 0 ? onnx::Attributes() : n.pick("scale");
}

Value rotate(Node &n, Value x, Value cosines, Value sines, Value positions, bool interleaved) {
  if (rankOf(cosines) != 2 || !shapeOf(cosines)[1].isConstant())
    n.fail("the cosines must be a matrix of constant width, not {}",
           graph::toString(shapeOf(cosines)));
  return n.apply("RotaryEmbedding", {x, cosines, sines, positions},
                 {{"interleaved", int64_t{interleaved}},
                  {"rotary_embedding_dim", 2 * shapeOf(cosines)[1].constantTerm()}});
}

/// `[batch, length]` or `[1, length]`, from a start for each sample or one for all.
Value countFrom(Node &n, Value starts, const Dim &length) {
  starts = n.unsqueeze(n.mergeAxes(n.cast(starts, n.i64()), 0, rankOf(starts)), 1);
  return n.map({starts, n.iota(length, 0)}, std::plus());
}

void importRotaryEmbedding(Node &n) {
  refuseFlags(n, {"is_packed_batching"});
  if (n.real("scale", 1) != 1)
    n.fail("attribute 'scale' must be 1");
  Value input = n.input(0, Floats, 3, 4), x = input, cosines = n.input(2, Floats, 2, 2);
  Dim rotated = 2 * shapeOf(cosines)[1];
  if (rankOf(x) == 3) {
    Dim heads = n.flag("num_heads") ? n.count("num_heads")
                                    : n.divide(shapeOf(x)[2], rotated, "the heads must be whole");
    x = splitHeads(n, x, heads.getConstant().value_or(0));
  }
  n.requireEqual(rotated,
                 n.flag("rotary_embedding_dim") ? n.count("rotary_embedding_dim") : shapeOf(x)[3],
                 "the tables need a column for each rotated pair");
  Value positions = n.input(1, Indices, 0, 2);
  if (rankOf(positions) < 2)
    positions = countFrom(n, n.scalarInput(1), shapeOf(x)[2]);
  Value y = rotate(n, x, cosines, n.input(3), positions, n.flag("interleaved"));
  n.emit(rankOf(input) == 3 ? joinHeads(n, y) : y);
}

/// What Attention, QAttention and MultiHeadAttention have in common. All but the first three may
/// be null.
struct Heads {
  Value q, k, v, pastKeys, pastValues, padding, bias;
};

/// Whether each key counts, from a mask of ones, a length for each sample, or their ends followed
/// by their starts.
Value getLiveKeys(Node &n, Value mask, const Dim &batch, const Dim &keys) {
  if (rankOf(mask) == 2 || rankOf(mask) == 3)
    return n.map(n.boolean(), {n.reshapeAxes(mask, 1, 1, Dims(4 - rankOf(mask), 1))},
                 [](Expr a) { return a > 0; });
  if (rankOf(mask) != 1)
    n.fail("the mask must have from 1 to 3 axes, but its shape is {}",
           graph::toString(shapeOf(mask)));
  auto getBound = [&](const Dim &first) {
    return n.padRank(n.cast(n.slice(mask, 0, first, batch), n.i64()), 4);
  };
  if (shapeOf(mask)[0] == 2 * batch)
    return n.map(n.boolean(), {n.iota(keys, 0), getBound(0), getBound(batch)},
                 [](Expr key, Expr end, Expr start) { return (key >= start) & (key < end); });
  mask = n.conform(mask, batch, "each sample needs a length");
  return n.map(n.boolean(), {n.iota(keys, 0), getBound(0)}, std::less());
}

/// The result with its heads joined, and all the keys and values.
SmallVector<Value> attend(Node &n, const Heads &heads) {
  Dims scores{shapeOf(heads.q)[0], shapeOf(heads.q)[1], shapeOf(heads.q)[2], shapeOf(heads.k)[2]};
  onnx::Attributes attributes = getScale(n);
  if (n.flag("unidirectional")) {
    n.requireEqual(scores[2], scores[3], "a causal mask needs a new key for each query");
    attributes["is_causal"] = 1;
  }
  if (heads.pastKeys)
    scores[3] += shapeOf(heads.pastKeys)[2];
  Value bias = heads.bias ? n.broadcast(heads.bias, scores) : Value();
  if (heads.padding) {
    // The fill is finite, so a sample without live keys attends to all of them.
    Type wide = wideTypeOf(heads.q);
    Value fills = n.map(wide,
                        {getLiveKeys(n, heads.padding, scores[0], scores[3]),
                         n.fill({}, wide, n.real("mask_filter_value", -10000))},
                        [](Expr live, Expr fill) { return select(live, 0, fill); });
    fills = n.broadcast(fills, scores);
    bias = bias ? n.map({fills, n.store(bias, wide)}, std::plus()) : fills;
  }
  SmallVector<Value> outputs = n.applyAll(
      "Attention", {heads.q, heads.k, heads.v, bias, heads.pastKeys, heads.pastValues}, attributes);
  return {joinHeads(n, outputs[0]), outputs[1], outputs[2]};
}

/// A part of a constant vector as a constant of its own, so that fusion can join the biases of the
/// three projections along with their weights.
Value detach(Node &n, Value part) {
  auto slice = part.getDefiningOp<graph::SliceOp>();
  auto whole = slice ? slice.getInput().getDefiningOp<graph::ConstantOp>() : nullptr;
  std::optional<Extents> shape = graph::typeOf(part).getStaticShape();
  if (!whole || !shape || !slice.getStarts()[0].isConstant())
    return part;
  return n.constant(graph::Array::of(whole).view(*shape, 1, slice.getStarts()[0].constantTerm()));
}

void importMultiHeadAttention(Node &n) {
  enum Input : uint8_t { Query, Key, Val, Bias, Padding, ScoreBias, PastKey, PastValue };
  if (n.hasInput(PastValue + 1) || n.hasInput(PastValue + 2))
    n.fail("shared buffers and beams are not supported");
  int64_t count = n.count("num_heads");
  auto getPart = [&](Input place, int64_t part, int64_t parts) {
    Value x = n.input(place, Floats, 3, 5);
    if (rankOf(x) == 3)
      return splitHeads(n, x, count);
    if (rankOf(x) == 5) {
      x = n.conform(x, 3, parts, "the packed parts must fill axis 3");
      x = n.moveAxis(n.squeeze(n.slice(x, 3, part, 1), 3), 2, 1);
    }
    return n.conform(x, 1, count, "there must be num_heads heads");
  };
  auto isPacked = [&](Input place) { return rankOf(n.input(place)) == 5; };
  Heads heads{.q = getPart(Query, 0, 3),
              .padding = n.optionalInput(Padding, Indices),
              .bias = n.optionalInput(ScoreBias, Floats)};
  heads.k = isPacked(Query) ? getPart(Query, 1, 3) : getPart(Key, 0, 2);
  heads.v = isPacked(Query) ? getPart(Query, 2, 3) : getPart(isPacked(Key) ? Key : Val, 1, 2);
  if (n.hasInput(Bias)) {
    auto widthOf = [&](Value x) { return count * shapeOf(x)[3]; };
    auto biases = splitPacked(n, n.input(Bias, Floats, 1, 1), widthOf(heads.q), widthOf(heads.k),
                              widthOf(heads.v));
    // Keys and values that come as heads are from a cache, and have their bias already.
    bool areCached = !isPacked(Query) && rankOf(n.input(Key)) == 4;
    for (auto [x, bias] : llvm::zip(std::array{&heads.q, &heads.k, &heads.v}, biases))
      if (x == &heads.q || !areCached)
        *x = splitHeads(n, n.apply("Add", {joinHeads(n, *x), detach(n, bias)}), count);
  }
  if (n.hasInput(PastKey) || n.hasInput(PastValue)) {
    heads.pastKeys = n.input(PastKey, Floats, 4, 4);
    heads.pastValues = n.input(PastValue, Floats, 4, 4);
  }
  for (Value output : attend(n, heads))
    n.emit(output);
}

/// Attends with the projection that Attention and QAttention begin with. Their cache stacks the
/// keys on the values.
void emitProjectedAttention(Node &n, Value projected, Value padding, size_t past, Value bias) {
  refuseFlags(n, {"do_rotary", "past_present_share_buffer"});
  int64_t count = n.count("num_heads");
  Dims widths = graph::toDims(n.integers("qkv_hidden_sizes", {}));
  if (widths.empty())
    widths.assign(3, n.divide(shapeOf(projected)[2], 3, "the weights must have three equal parts"));
  if (widths.size() != 3)
    n.fail("qkv_hidden_sizes must have 3 values, not {}", widths.size());
  auto [q, k, v] = splitPacked(n, projected, widths[0], widths[1], widths[2]);
  Heads heads{splitHeads(n, q, count),
              splitHeads(n, k, count),
              splitHeads(n, v, count),
              {},
              {},
              padding,
              bias};
  if (n.hasInput(past)) {
    Value both = n.conform(n.input(past, Floats, 5, 5), 0, 2, "the past must be keys and values");
    heads.pastKeys = n.squeeze(n.slice(both, 0, 0, 1), 0);
    heads.pastValues = n.squeeze(n.slice(both, 0, 1, 1), 0);
  }
  SmallVector<Value> outputs = attend(n, heads);
  n.emit(outputs[0]);
  n.emit(n.useOf(1).isRead ? n.concat({n.unsqueeze(outputs[1], 0), n.unsqueeze(outputs[2], 0)}, 0)
                           : Value());
}

void importAttention(Node &n) {
  Value projected =
      n.apply("Gemm", {n.input(0, Floats, 3, 3), n.input(1, Floats, 2, 2), n.optionalInput(2)});
  emitProjectedAttention(n, projected, n.optionalInput(3, Indices), 4, n.optionalInput(5, Floats));
}

void importQAttention(Node &n) {
  Value projected = n.apply("com.microsoft.MatMulIntegerToFloat",
                            {n.input(0, Integers, 3, 3), n.input(1, Integers, 2, 2), n.input(3),
                             n.input(4), n.optionalInput(6), n.optionalInput(7), n.input(2)});
  emitProjectedAttention(n, projected, n.optionalInput(5, Indices), 8, Value());
}

/// The heads of the first three inputs, or of the first if it packs all. `getPart` gives one as
/// `[batch, length, hidden]`. The inputs from `norms` on are the gains of the queries and the keys.
std::tuple<Value, Value, Value> splitGroupedHeads(Node &n, function_ref<Value(size_t)> getPart,
                                                  size_t norms) {
  int64_t heads = n.count("num_heads"), keyHeads = n.count("kv_num_heads");
  std::array<Value, 3> parts{getPart(0)};
  if (n.hasInput(1) || n.hasInput(2)) {
    for (size_t place : {1, 2})
      parts[place] = n.conform(getPart(place), 1, shapeOf(parts[0])[1], "each query needs a key");
  } else {
    Dim size = n.divide(shapeOf(parts[0])[2], heads + 2 * keyHeads, "the heads must be whole");
    parts = splitPacked(n, parts[0], heads * size, keyHeads * size, keyHeads * size);
  }
  for (auto [place, part] : llvm::enumerate(parts))
    part = splitHeads(n, part, place == 0 ? heads : keyHeads);
  if (n.hasInput(norms) || n.hasInput(norms + 1))
    for (auto [place, epsilon] : llvm::enumerate(std::array{"q_norm_epsilon", "k_norm_epsilon"}))
      parts[place] =
          n.apply("RMSNormalization", {parts[place], n.inputLike(norms + place, parts[place])},
                  {{"epsilon", n.real(epsilon, n.real("qk_norm_epsilon", 1e-6F))}});
  return {parts[0], parts[1], parts[2]};
}

/// For ONNX's Attention, whose last output is then the masked scores.
onnx::Attributes getScoring(Node &n) {
  onnx::Attributes attributes = getScale(n);
  attributes.merge(n.pick("softcap"));
  attributes["qk_matmul_output_mode"] = 2;
  return attributes;
}

/// A sink is one more score, without a value, so it only shrinks the result.
Value applySinks(Node &n, Value y, Value scores, size_t input) {
  if (!n.hasInput(input) && n.integer("smooth_softmax", 0) != 1)
    return y;
  Value sinks = n.fill({}, elementTypeOf(y), 0);
  if (n.hasInput(input))
    sinks = n.padRank(n.conform(n.inputLike(input, y), shapeOf(y)[1], "each head needs a sink"), 3);
  Value totals = n.apply("ReduceLogSumExp", {n.store(scores, wideTypeOf(y)), n.extents({3})});
  return n.map({y, totals, sinks},
               [](Expr a, Expr total, Expr sink) { return a / (1 + exp(sink - total)); });
}

/// Its caches either grow by the new tokens, or have a fixed capacity into which each sample's
/// tokens are written at its own length.
class GroupQueryAttention {
public:
  explicit GroupQueryAttention(Node &n) : n(n) {}

  void import() {
    refuseFlags(n, {"qk_output", "sliding_window_cache"});
    n.choice("k_quant_type", {"NONE"});
    n.choice("v_quant_type", {"NONE"});
    if (n.hasInput(KeyScale) || n.hasInput(ValueScale) || n.hasInput(QueryLengths))
      n.fail("quantised caches and query_seqlens are not supported");
    splitInputs();
    SmallVector<Value> outputs = hasFixedCapacity() ? attendInBuffers() : attendAndAppend();
    n.emit(joinHeads(n, applySinks(n, outputs[0], outputs[3], Sinks)));
    n.emit(outputs[1]);
    n.emit(outputs[2]);
  }

private:
  enum Input : uint8_t {
    Query,
    Key,
    Val,
    PastKey,
    PastValue,
    LastPositions,
    Total,
    Cosines,
    Sines,
    Positions,
    Bias,
    Sinks,
    KeyScale,
    ValueScale,
    QueryNorm,
    KeyNorm,
    QueryLengths
  };

  void splitInputs() {
    auto getPart = [&](size_t place) { return n.input(place, Floats, 3, 3); };
    std::tie(q, k, v) = splitGroupedHeads(n, getPart, QueryNorm);
    batch = shapeOf(q)[0];
    length = shapeOf(q)[2];
    past = n.hasInput(PastKey) ? shapeOf(n.input(PastKey, Floats, 4, 4))[2] : 0;
    if (auto known = n.getKnownElements(n.scalarInput(Total, Indices)))
      total = n.simplify(known->front().numerator);
  }

  /// onnxruntime decides this at each run. Here the shapes must tell: the past has room for the
  /// total, or the file states that the cache keeps its length.
  bool hasFixedCapacity() const {
    if (!n.hasInput(PastKey) || total == past + length)
      return false;
    if (total && n.provablyAtMost(*total, past))
      return true;
    const onnx::ValueInfo *present = n.useOf(1).output;
    if (!present || !present->shape || present->shape->size() != 4)
      return false;
    const auto *name = std::get_if<std::string>(&(*present->shape)[2]);
    return name ? past.getSymbol() == *name : past == std::get<int64_t>((*present->shape)[2]);
  }

  Value getLastPositions() { return n.reshape(n.input(LastPositions, Indices), batch); }

  SmallVector<Value> attendAndAppend() {
    Dim keys = past + length;
    if (total)
      n.requireEqual(*total, keys, "the total length must be that of the past and the new tokens");
    // A prompt may be padded on the right, but tokens can only be appended to equal lengths.
    StringRef advice = "; samples of different lengths need caches of a fixed capacity";
    Value last =
        n.checkOnDevice(getLastPositions(), n.simplify(past + length * min(past, 1)) - 1, keys - 1,
                        fmt::format(", but the last token is at {}{}", keys - 1, advice.str()));
    Value lengths = n.map({last}, [](Expr position) { return position + 1; });
    if (!total)
      lengths =
          n.apply("Min", {lengths, n.checkOnDevice(n.scalarInput(Total), keys, keys,
                                                   fmt::format(", but there are {} keys", keys))});
    rotateFrom(n.extent(past));
    Value bias = n.optionalInput(Bias, Floats);
    if (bias)
      bias = n.broadcast(bias, {batch, shapeOf(q)[1], length, keys});
    return attend({q, k, v, bias, n.optionalInput(PastKey), n.optionalInput(PastValue)}, lengths);
  }

  SmallVector<Value> attendInBuffers() {
    Value last = n.checkOnDevice(getLastPositions(), -1, past - 1,
                                 fmt::format(", which does not fit a cache of {}", past));
    Value lengths = n.map({last}, [](Expr position) { return position + 1; });
    Value starts = n.map({lengths, n.extent(length)},
                         [](Expr end, Expr count) { return maximum(end - count, 0); });
    rotateFrom(starts);
    Value keys = n.apply("TensorScatter", {n.input(PastKey), k, starts});
    Value values = n.apply("TensorScatter", {n.input(PastValue), v, starts});
    return attend({q, keys, values, n.optionalInput(Bias, Floats), Value(), Value()}, lengths);
  }

  /// A first prompt counts on from the very first of them, and ignores the rest.
  Value getGivenPositions() {
    Value given = n.cast(n.input(Positions, Indices, 2, 2), n.i64());
    for (const Dim &extent : shapeOf(given))
      n.requireAtMost(1, extent, "position_ids must not be empty");
    Value first = n.gather(given, {}, {{n.extent(0)}, {n.extent(0)}});
    return n.map({given, countFrom(n, first, length), n.cast(n.scalarInput(Total), n.i64()),
                  n.extent(length)},
                 [](Expr own, Expr counted, Expr all, Expr fresh) {
                   return select(equal(all, fresh), counted, own);
                 });
  }

  void rotateFrom(Value starts) {
    if (!n.flag("do_rotary"))
      return;
    Value positions = n.hasInput(Positions) ? getGivenPositions() : countFrom(n, starts, length);
    for (Value *x : {&q, &k})
      *x = rotate(n, *x, n.input(Cosines), n.input(Sines), positions, n.flag("rotary_interleaved"));
  }

  /// The outputs of ONNX's Attention, whose last is the masked scores.
  SmallVector<Value> attend(SmallVector<Value> inputs, Value lengths) {
    bool isCausal = n.flag("causal", true);
    // Without a past, Attention ends the diagonal at the length, which a padded prompt is short of.
    if (isCausal && !inputs[4])
      lengths = n.apply("Max", {lengths, n.extent(length)});
    inputs.push_back(lengths);
    onnx::Attributes attributes = getScoring(n);
    attributes["is_causal"] = int64_t{isCausal};
    // This window counts the query itself.
    if (n.integer("local_window_size", -1) != -1)
      attributes["left_window_size"] = n.count("local_window_size") - 1;
    return n.applyAll("Attention", inputs, attributes);
  }

  Node &n;
  Value q, k, v;
  /// The lengths of the new tokens and of the caches that come in.
  Dim batch, length, past;
  /// The longest sample's length, if it follows from shapes.
  std::optional<Dim> total;
};

/// The packed tokens attend to one long row of keys, in which each sequence has as many positions
/// as its row of the table can map. A mask keeps the sequences apart.
class PagedAttention {
public:
  explicit PagedAttention(Node &n) : n(n) {}

  void import() {
    refuseFlags(n, {"rotary_offset", "v_head_size"});
    n.choice("kv_cache_layout", {"SEPARATE"});
    for (StringRef attribute : {"k_quant_type", "v_quant_type"})
      n.choice(attribute, {"NONE"});
    if (n.hasInput(KeyScale) || n.hasInput(ValueScale))
      n.fail("quantised caches are not supported");
    if (!n.useOf(1).isRead || !n.useOf(2).isRead)
      n.fail("both new caches must be used as outputs, since a run never changes its inputs");
    auto getPart = [&](size_t place) { return n.unsqueeze(n.input(place, Floats, 2, 2), 0); };
    auto [q, k, v] = splitGroupedHeads(n, getPart, QueryNorm);
    readTable();
    placeTokens(shapeOf(q)[2]);
    if (n.flag("do_rotary"))
      for (Value *x : {&q, &k})
        *x = rotate(n, *x, n.input(Cosines), n.input(Sines), n.unsqueeze(positions, 0),
                    n.flag("rotary_interleaved"));
    Value keys = write(KeyCache, k), values = write(ValueCache, v);
    SmallVector<Value> outputs =
        n.applyAll("Attention", {q, read(keys), read(values), getMask()}, getScoring(n));
    n.emit(n.squeeze(joinHeads(n, applySinks(n, outputs[0], outputs[3], Sinks)), 0));
    for (Value cache : {keys, values})
      n.emit(n.reshapeAxes(cache, 0, 1, {pages, pageSize}));
  }

private:
  enum Input : uint8_t {
    KeyCache = 3,
    ValueCache,
    Starts,
    Pasts,
    Table,
    Cosines,
    Sines,
    Slots,
    Sinks,
    QueryNorm,
    KeyNorm,
    KeyScale,
    ValueScale
  };

  void readTable() {
    ArrayRef<Dim> cache = shapeOf(n.input(KeyCache, Floats, 4, 4));
    pages = cache[0], pageSize = cache[1];
    table = n.cast(n.input(Table, Indices, 2, 2), n.i64());
    sequences = shapeOf(table)[0], room = shapeOf(table)[1] * pageSize;
    for (const Dim &extent : {pages, pageSize, sequences, shapeOf(table)[1]})
      n.requireAtMost(1, extent, "the caches and the table must not be empty");
  }

  /// `lengths` is `[sequences, 1]`. The table may hold anything beyond a sequence's last page.
  void mapPages(Value lengths) {
    Value used = n.map({table, n.iota(shapeOf(table), 1), n.extent(pageSize), lengths},
                       [](Expr page, Expr number, Expr size, Expr length) {
                         return select(number * size < length, page, -1);
                       });
    used = n.checkOnDevice(used, -1, pages - 1,
                           fmt::format(" from the table, but the caches have {} pages", pages));
    slots = n.map({n.unsqueeze(used, 2), n.iota(pageSize, 0), n.extent(pageSize)},
                  [](Expr page, Expr offset, Expr size) {
                    return select(page >= 0, page * size + offset, -1);
                  });
    slots = n.mergeAxes(slots, 1, 3);
    isLive = n.map(
        n.boolean(), {slots, n.iota(room, 0), lengths},
        [](Expr slot, Expr position, Expr length) { return (slot >= 0) & (position < length); });
  }

  void placeTokens(const Dim &tokens) {
    Value starts = n.checkOnDevice(n.conform(n.input(Starts, Indices), sequences + 1,
                                             "each sequence needs a start and an end"),
                                   0, tokens, fmt::format(", but there are {} tokens", tokens));
    Value pasts =
        n.checkOnDevice(n.conform(n.input(Pasts, Indices), sequences, "each sequence needs a past"),
                        0, room, fmt::format(", but the table maps {} positions", room));
    // From a token's number to its position in its sequence.
    Value shifts = n.map({pasts, n.slice(starts, 0, 0, sequences)}, std::minus());
    Value ends = n.slice(starts, 0, 1, sequences), numbers = n.iota(tokens, 0);
    Value before = n.map({ends, n.unsqueeze(numbers, 1)},
                         [&](Expr end, Expr token) { return (end <= token).cast(n.i64()); });
    owners = n.checkOnDevice(n.squeeze(n.reduce(ReduceKind::Sum, before, 1), 1), 0, sequences - 1,
                             ", so a token lies beyond the last sequence");
    positions = n.checkOnDevice(n.map({numbers, n.take(shifts, 0, owners)}, std::plus()), 0,
                                room - 1, fmt::format(", but the table maps {} positions", room));
    mapPages(n.unsqueeze(n.map({ends, shifts}, std::plus()), 1));
  }

  /// The cache with the new tokens, as `[slots, heads, size]`. A spare slot takes those without
  /// one.
  Value write(Input place, Value fresh) {
    fresh = n.moveAxis(n.squeeze(fresh, 0), 1, 0);
    Dim tokens = shapeOf(fresh)[0], count = pages * pageSize;
    Value cache = n.conform(n.inputLike(place, fresh),
                            {pages, pageSize, shapeOf(fresh)[1], shapeOf(fresh)[2]},
                            "the caches' pages must hold the heads of the keys");
    Value own = n.gather(slots, tokens, {{owners}, {positions}});
    if (n.hasInput(Slots))
      own = n.checkOnDevice(n.conform(n.input(Slots, Indices), tokens, "each token needs a slot"),
                            -1, count - 1, fmt::format(", but the caches have {} slots", count));
    // An index of -1 counts from the end.
    Value spare = n.pad(n.mergeAxes(cache, 0, 2), 0, 0, 1, n.fill({}, elementTypeOf(fresh), 0));
    Value written = n.scatter(fresh, spare, {{n.padRank(own, 3)}, {.axis = 1}, {.axis = 2}});
    return n.slice(written, 0, 0, count);
  }

  /// Whatever lies in the other slots, even a NaN, must not reach the result.
  Value read(Value cache) {
    Value rows = n.map({n.take(cache, 0, slots), n.padRank(isLive, 4)},
                       [](Expr a, Expr live) { return select(live, a, 0); });
    return n.unsqueeze(n.moveAxis(n.mergeAxes(rows, 0, 2), 1, 0), 0);
  }

  Value getMask() {
    bool isCausal = n.flag("is_causal", true);
    int64_t window = n.integer("local_window_size", -1) == -1 ? 0 : n.count("local_window_size");
    Dims keys{sequences, room};
    Value mask = n.map(
        {isLive, n.iota(keys, 0), n.iota(keys, 1), n.padRank(owners, 3), n.padRank(positions, 3)},
        [&](Expr live, Expr sequence, Expr key, Expr owner, Expr query) {
          Expr sees = live & equal(sequence, owner);
          if (isCausal)
            sees = sees & (key <= query);
          return window ? sees & (query - key < double(window)) : sees;
        });
    return n.mergeAxes(mask, 1, 3);
  }

  Node &n;
  /// `room` is the positions of a sequence.
  Dim pages, pageSize, sequences, room;
  Value table;
  /// `[sequences, room]`: each position's slot in the caches or -1, and whether it holds a token.
  Value slots, isLive;
  /// The sequence of each token, and its place in that.
  Value owners, positions;
};

} // namespace

OperatorTable getFusedAttentionOperators() {
  static const Operator table[] = {
      {"com.microsoft.Attention", 7, importAttention,
       "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes scale "
       "unidirectional",
       "No rotation, shared buffer or mask of 4 axes."},
      {"com.microsoft.GroupQueryAttention", 17, [](Node &n) { GroupQueryAttention(n).import(); },
       "causal do_rotary k_norm_epsilon k_quant_type kv_num_heads local_window_size num_heads "
       "q_norm_epsilon qk_norm_epsilon qk_output rotary_interleaved scale sliding_window_cache "
       "smooth_softmax softcap v_quant_type",
       "See [its caches](#groupqueryattention). No quantised or windowed caches, query_seqlens or "
       "output of scores."},
      {"com.microsoft.MultiHeadAttention", 10, importMultiHeadAttention,
       "mask_filter_value num_heads scale unidirectional",
       "No shared buffers, beams or output of scores."},
      {"com.microsoft.PagedAttention", 17, [](Node &n) { PagedAttention(n).import(); },
       "do_rotary is_causal k_quant_type kv_cache_layout kv_num_heads local_window_size num_heads "
       "qk_norm_epsilon rotary_interleaved rotary_offset scale softcap v_head_size v_quant_type",
       "No quantised or latent caches. Lengths and pages out of range are a fault, but a page of "
       "-1 is skipped. Each run copies the caches to their outputs, so serve with "
       "[`--paged`](../guide/paged-caches.md) instead."},
      {"com.microsoft.QAttention", 9, importQAttention,
       "do_rotary mask_filter_value num_heads past_present_share_buffer scale unidirectional",
       "As Attention."},
      {"com.microsoft.RotaryEmbedding", 4, importRotaryEmbedding,
       "interleaved is_packed_batching num_heads rotary_embedding_dim scale",
       "No packed batches or scale."},
  };
  return table;
}

} // namespace warpsmith::import
