#include "passes/graph/refine/Moderation.h"

#include "dialects/graph/Constants.h"
#include "passes/graph/refine/ScoreBounds.h"
#include "passes/graph/rewrite/ScalarBuilder.h"

using namespace mlir;

namespace warpsmith::graph {
namespace {

/// With no more queries than these, the check costs more than the keys that it lets a tile skip.
constexpr int64_t fewQueries = 256;
/// The check reads every key, so it also costs too much with more than these for each query.
constexpr int64_t mostKeysPerQuery = 4;
constexpr int64_t parts = AttentionOp::moderateFlags;

/// The domain of the check is `[batch..., parts, elements of a part]`. Heads that share their keys
/// share their flags too, so that they can still be packed into one tile.
class ModerationCheck {
public:
  ModerationCheck(Draft &attention, const Ranges &symbols)
      : attention(attention), symbols(symbols), batch(ArrayRef(attention.domain).drop_back(2)),
        queries(attention.domain[batch.size()]), keys(attention.attention->keys),
        check(attention.prologue->back().getLoc(), {}) {
    auto isShared = [&](const Draft::Matrix &matrix) {
      return !matrix.offset.dependsOn(batch.size() - 1);
    };
    if (!batch.empty() && batch.back().getConstant() > 0 &&
        llvm::all_of(llvm::drop_begin(attention.factors), isShared))
      sharingHeads = std::exchange(batch.back(), 1).constantTerm();
  }

  void run(const Dim &pays, Operation *before, SharedRows &shared) {
    int64_t depth = attention.depth.constantTerm(),
            valueSize = attention.domain.back().constantTerm();
    Dims shape = batch;
    shape.push_back(parts * pays);
    check.domain = shape;
    // With the unit outside the maximum, the length is known to be whole vectors.
    int64_t unit = std::gcd(depth, valueSize);
    Dim ofQueries = ceilDiv(queries, parts) * (sharingHeads * depth / unit);
    Dim ofKeys = ceilDiv(keys, parts) * (std::max(depth, valueSize) / unit);
    check.domain.push_back(unit * symbols.simplify(max(ofQueries, ofKeys)));
    ScalarBuilder builder(check.sources.front(), *check.body, symbols.withDomain(check.domain));

    Value isNeeded = hasFarKeys(builder);
    Value q = loadMagnitude(builder, attention.factors[0], queries, sharingHeads, depth, isNeeded);
    Value k = loadMagnitude(builder, attention.factors[1], keys, 1, depth, isNeeded);
    Value v = loadMagnitude(builder, attention.factors[2], keys, 1, valueSize, isNeeded);
    // V need only be finite. Otherwise a zero probability makes a NaN, which must not be skipped.
    Value factor = arith::MaximumFOp::create(builder, q, k);
    Value magnitude = math::FmaOp::create(builder, v, createF32(builder, 0), factor);
    Value largest = RowReduceOp::create(builder, ReduceKind::Max, magnitude);
    Value isModerate = arith::CmpFOp::create(
        builder, arith::CmpFPredicate::OLT, largest,
        createF32(builder, std::sqrt(moderateScore / (attention.attention->scale * depth))));
    Value isChecked = builder.isNonNegative(mostKeysPerQuery * queries - keys);
    Value flag = arith::AndIOp::create(builder, isModerate, isChecked);
    StoreOp::create(builder, arith::ExtUIOp::create(builder, builder.getI32Type(), flag),
                    Address{.offset = parts * rowMajor(batch) + Dim::coordinate(batch.size())});

    check.resultTypes.push_back(TensorType::get(shape, builder.getI8Type()));
    Value flags = shared.create(std::move(check), before, symbols);
    attention.attention->moderate = {attention.addOperand(flags), parts * rowMajor(batch)};
  }

private:
  /// Whether any key is far, if one entry of the spans says so, as for padding. Otherwise null.
  Value hasFarKeys(ScalarBuilder &builder) {
    using enum AttentionOp::SpanField;
    const Draft::Place &spans = *attention.attention->spans;
    if (spans.offset.dependsOn(batch.size()) ||
        (sharingHeads > 1 && spans.offset.dependsOn(batch.size() - 1)))
      return nullptr;
    auto load = [&](int field) -> Value {
      return LoadOp::create(builder, builder.getI32Type(),
                            Address{.tensor = check.addOperand(attention.operands[spans.operand]),
                                    .offset = spans.offset + field});
    };
    auto differ = [&](int alive, int near) -> Value {
      Value first = load(alive);
      return arith::CmpIOp::create(builder, arith::CmpIPredicate::ne, first, load(near));
    };
    Value atStart = differ(AliveFirst, NearFirst);
    return arith::OrIOp::create(builder, atStart, differ(AliveEnd, NearEnd));
  }

  /// A part holds some rows of `heads` neighbours in the batch.
  Value loadMagnitude(ScalarBuilder &builder, const Draft::Matrix &matrix, const Dim &rows,
                      int64_t heads, int64_t width, Value isNeeded) {
    Dim part = Dim::coordinate(batch.size()), element = Dim::coordinate(batch.size() + 1);
    Dim offset = matrix.offset;
    if (heads > 1)
      offset = offset.substituteCoordinate(batch.size() - 1, mod(floorDiv(element, width), heads));
    Dim inPart = floorDiv(element, heads * width), row = part * ceilDiv(rows, parts) + inPart;
    offset += row * matrix.rowStride + mod(element, width) * matrix.columnStride;
    Address address = builder.address(
        check.addOperand(attention.operands[matrix.operand]), builder.getRanges().simplify(offset),
        {ceilDiv(rows, parts) - 1 - inPart, rows - 1 - row, mostKeysPerQuery * queries - keys});
    address.mask = isNeeded;
    return math::AbsFOp::create(builder, LoadOp::create(builder, builder.getF32Type(), address));
  }

  Draft &attention;
  const Ranges &symbols;
  Dims batch;
  Dim queries, keys;
  int64_t sharingHeads = 1;
  Draft check;
};

} // namespace

Dim paysToCheck(const Draft &attention, ArrayRef<Dim> mask, const Ranges &symbols) {
  Dim queries = ArrayRef(attention.domain).drop_back().back(), excess = queries - fewQueries;
  if (symbols.provablyLess(mostKeysPerQuery * queries, attention.attention->keys))
    return 0;
  // The padding of a single sequence is seldom worth a launch.
  if (mask.drop_back().back() == 1)
    excess = min(excess, product(mask.drop_back()) - 1);
  return symbols.simplify(min(max(excess, 0), 1));
}

void checkModeration(Draft &attention, const Dim &pays, Operation *before, const Ranges &symbols,
                     SharedRows &shared) {
  if (findScoreBound(attention) > moderateScore)
    return ModerationCheck(attention, symbols).run(pays, before, shared);
  OpBuilder builder(before);
  Value flags =
      createConstant(builder, before->getLoc(), TensorType::get({parts}, builder.getI8Type()),
                     std::vector<char>(parts, 1));
  attention.attention->moderate = {attention.addOperand(flags), 0};
}

} // namespace warpsmith::graph
