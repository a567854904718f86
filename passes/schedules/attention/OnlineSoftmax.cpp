#include "passes/schedules/attention/OnlineSoftmax.h"

#include <numbers>

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {

using Kind = arith::AtomicRMWKind;

/// A lazy step's probabilities stay below this power of two, which is well inside the range of f16.
static constexpr int lazyExcess = 14;
/// Below this one they, and the factor that brings them back, are still normal numbers in f32.
static constexpr int finiteExcess = 100;

static double unitOf(const AttentionProblem &problem) {
  graph::AttentionOp op = problem.op;
  bool mayOverflow =
      !op.getFactorType().isF16() && problem.productScale() * std::numbers::log2e > 1;
  return op.getScore() || mayOverflow ? std::numbers::log2e : 1;
}

static int headroomOf(const AttentionPlan &plan) {
  constexpr int64_t mostKeys = 1 << 24;
  graph::AttentionOp op = plan.problem.op;
  if (op.getFactorType().isF16())
    return 0;
  int64_t keys = std::clamp<int64_t>(plan.problem.ranges.bounds(op.getKeys()).hi, 1, mostKeys);
  return int(llvm::Log2_64_Ceil(keys)) + 1 + (plan.isLazy ? lazyExcess : 0);
}

OnlineSoftmax::OnlineSoftmax(KernelBuilder &kernel, const AttentionPlan &plan,
                             const QueryTile &tile)
    : kernel(kernel), plan(plan), op(plan.problem.op), tile(tile),
      masksStart(tile.countsBack() || plan.problem.firstKey(Indices::row()) != 0),
      masksEnd(plan.problem.endKey(Indices::row(), op.getKeys()) != op.getKeys() || op.getValid() ||
               op.getSpans() || op.getSequences() ||
               op.getKeys().knownDivisor() % plan.tile.column),
      unit(unitOf(plan.problem)), headroom(headroomOf(plan)),
      largestFusedMax(op.getFactorType().isF16() ? 0x1p13 : 0x1p16),
      // With f32 factors, or the few rows of a decoding step, the instruction saved gains nothing.
      usualCare(plan.problem.elementBytes() == 2 && plan.warps.column == 1 ? Care::WhereNeeded
                                                                           : Care::Always) {}

//===----------------------------------------------------------------------===//
// Masks
//===----------------------------------------------------------------------===//

/// Whether the block from `firstKey` on needs a mask. Null if no block does.
Value OnlineSoftmax::isEdge(const Dim &firstKey) {
  const AttentionProblem &problem = plan.problem;
  Value edge;
  auto orNonNegative = [&](const Dim &excess) {
    Value exceeds = kernel.indices.isNonNegative(excess);
    edge = edge ? arith::OrIOp::create(kernel, edge, exceeds) : exceeds;
  };
  if (masksStart || op.getSpans())
    orNonNegative(problem.firstKey(tile.queryOf(plan.groupRows() - 1), tile.plainFirst) - 1 -
                  firstKey);
  if (masksEnd)
    orNonNegative(firstKey + plan.tile.column - 1 -
                  problem.endKey(tile.queryOf(0), min(tile.endKey, tile.plainEnd)));
  return edge;
}

Value OnlineSoftmax::masked(Value scores, const Dim &firstKey) {
  Layout layout = layoutOf(scores);
  int threadBits =
      layout.ofLane(warpSize - 1).column | layout.ofWarp(layout.warpCount() - 1).column;
  return kernel.map(layout, scores, [&](ValueRange score) -> Value {
    // With the thread's part of the column moved into the limit, each register is compared with a
    // constant. Otherwise every column would be kept in a register of its own.
    Indices &indices = kernel.indices;
    Value column = indices.i32(Indices::column());
    Value ofThread = arith::AndIOp::create(kernel, column, indices.i32(threadBits));
    Value ofRegister = arith::AndIOp::create(kernel, column, indices.i32(~threadBits));
    auto compare = [&](arith::CmpIPredicate predicate, const Dim &key) -> Value {
      Value limit = indices.i32(min(max(key - firstKey, 0), plan.tile.column));
      return arith::CmpIOp::create(kernel, predicate, ofRegister,
                                   arith::SubIOp::create(kernel, limit, ofThread));
    };
    Dim query = tile.queryOf(Indices::row());
    Value live;
    if (masksStart)
      live = compare(arith::CmpIPredicate::sge, plan.problem.firstKey(query));
    if (masksEnd)
      live = kernel.both(
          live, compare(arith::CmpIPredicate::slt, plan.problem.endKey(query, tile.endKey)));
    return live ? arith::SelectOp::create(kernel, live, score[0], constant(-INFINITY)) : score[0];
  });
}

//===----------------------------------------------------------------------===//
// Steps
//===----------------------------------------------------------------------===//

/// The maximum starts finite, so that a row of -inf gives probabilities of 0 with no special case.
Partial OnlineSoftmax::start(const Layout &scores, const std::optional<Layout> &output) {
  return {kernel.fill(scores.collapsed(Axis::Column),
                      kernel.getF32FloatAttr(std::numeric_limits<float>::lowest())),
          kernel.zeros(scores.columnPerThread()), output ? kernel.zeros(*output) : Value()};
}

Value OnlineSoftmax::notWary() { return plan.canTurnWary() ? kernel.indices.i32(0) : Value(); }

Partial OnlineSoftmax::beforeSteps() {
  Partial state = start(plan.scoreLayout(), plan.outputLayout());
  state.wariness = notWary();
  return state;
}

/// A NaN among a row's scores stays in its maximum.
Value OnlineSoftmax::raisedMax(Value max, Value frag, double scale) {
  Value largest = kernel.reduce(Kind::maximumf, frag);
  return kernel.map(layoutOf(max), {max, largest}, [&](ValueRange x) {
    return arith::MaximumFOp::create(kernel, x[0], times(kernel, x[1], scale));
  });
}

/// Under a maximum of NaN or +inf every exponent is NaN or -inf. So this leaves such a row no
/// probability, if the op asks for that, while a NaN in V still reaches the result.
Value OnlineSoftmax::guarded(Value exponent) {
  return op.getZeroNanRows() ? arith::MaxNumFOp::create(kernel, exponent, constant(-INFINITY))
                             : exponent;
}

Value OnlineSoftmax::shrinkage(Value before, Value after) {
  return kernel.map(layoutOf(before), {before, after}, [&](ValueRange max) {
    Value rise = arith::SubFOp::create(kernel, max[0], max[1]);
    return fastExp2(kernel, guarded(times(kernel, rise, unit)));
  });
}

Value OnlineSoftmax::summed(Value sum, Value shrink, Value probabilities) {
  Value added = ReduceOwnOp::create(kernel, Kind::addf, probabilities);
  return kernel.map(layoutOf(added), {sum, shrink, added},
                    [&](ValueRange x) { return math::FmaOp::create(kernel, x[0], x[1], x[2]); });
}

Value OnlineSoftmax::isLarge(Value max, Value limit) {
  return arith::CmpFOp::create(kernel, arith::CmpFPredicate::UGT, math::AbsFOp::create(kernel, max),
                               limit);
}

/// Each score is rounded as its maximum was, so the largest cancels exactly.
Value OnlineSoftmax::exponentsApart(Value scores, double scale, Value max, Care care) {
  return kernel.map(layoutOf(scores), {scores, max}, [&](ValueRange x) {
    Value score = times(kernel, x[0], scale);
    Value exponent = math::FmaOp::create(kernel, arith::SubFOp::create(kernel, score, x[1]),
                                         constant(unit), constant(-double(headroom)));
    return care == Care::None ? exponent : guarded(exponent);
  });
}

/// The exponents are to base 2.
OnlineSoftmax::Relative OnlineSoftmax::plainExponents(Value products, FindMax findMax, Care care) {
  double scale = plan.problem.productScale() * std::numbers::log2e;
  Value max = findMax(products, scale / unit);
  auto apart = [&] { return exponentsApart(products, scale / unit, max, care); };
  auto fused = [&] {
    return kernel.map(layoutOf(products), {products, max}, [&](ValueRange x) {
      Value shift = math::FmaOp::create(kernel, x[1], constant(-unit), constant(-double(headroom)));
      return math::FmaOp::create(kernel, x[0], constant(scale), shift);
    });
  };
  if (care != Care::WhereNeeded)
    return {max, care == Care::None ? fused() : apart()};
  Value anyLarge = AnyOp::create(kernel, kernel.map(layoutOf(max), max, [&](ValueRange x) {
    return isLarge(x[0], constant(largestFusedMax));
  }));
  return {max, kernel.choose(anyLarge, apart, fused)};
}

OnlineSoftmax::Relative OnlineSoftmax::regionExponents(Value products, const Dim &firstKey,
                                                       FindMax findMax, Care care) {
  Layout layout = layoutOf(products);
  TilePlace place = tile.place;
  place.n = Span::ofTile(firstKey, op.getKeys(), plan.tile.column);
  // A block that is there only because there must be one may lie wholly past the keys.
  place.n.mayOverhang |= (plan.producerWarps && masksEnd) || tile.sequence;
  Placement placement = place.placement(layout);
  if (tile.countsBack())
    placement.coordinates.back() = warpsmith::max(placement.coordinates.back(), 0);

  Block &region = *op.getScore();
  FragmentEmitter body(kernel, region, placement);
  body.bind(region.getArgument(0), kernel.map(layout, products, [&](ValueRange x) {
    return times(kernel, x[0], plan.problem.productScale());
  }));
  Value scores =
      masked(body.evaluate(region.getTerminator()->getOperand(0), kernel.getF32Type()), firstKey);
  Value max = findMax(scores, 1);
  return {max, exponentsApart(scores, 1, max, care)};
}

OnlineSoftmax::Relative OnlineSoftmax::exponentiate(Value products, const Dim &block,
                                                    FindMax findMax, Care care) {
  Dim firstKey = tile.firstKeyOf(block);
  auto plain = [&] { return plainExponents(products, findMax, care); };
  auto throughRegion = [&] { return regionExponents(products, firstKey, findMax, care); };
  Relative found;
  if (op.getScore()) {
    found = op.getSpans() ? kernel.choose(isEdge(firstKey), throughRegion, plain) : throughRegion();
  } else {
    if (Value edge = isEdge(firstKey))
      products =
          kernel.choose(edge, [&] { return masked(products, firstKey); }, [&] { return products; });
    found = plain();
  }
  return {found.max, kernel.map(layoutOf(products), found.values,
                                [&](ValueRange x) { return fastExp2(kernel, x[0]); })};
}

OnlineSoftmax::Step OnlineSoftmax::exactStep(const Partial &before, Value products,
                                             const Dim &block, Supply awaitOutput, Care care) {
  auto findMax = [&](Value scores, double scale) { return raisedMax(before.max, scores, scale); };
  auto [max, probabilities] = exponentiate(products, block, findMax, care);
  Value shrink = shrinkage(before.max, max);
  Value sum = summed(before.sum, shrink, probabilities);
  if (!before.output)
    return {max, sum, rounded(probabilities), kernel.zeros(plan.outputLayout())};
  // Pinned so that they are computed before the wait, but replace the old ones only after it.
  probabilities = PinOp::create(kernel, probabilities);
  Value output = awaitOutput ? awaitOutput() : before.output;
  return {max, sum, rounded(PinOp::create(kernel, probabilities)), scaled(output, shrink)};
}

OnlineSoftmax::Step OnlineSoftmax::firstStep(Value products) {
  Step first = exactStep(start(layoutOf(products)), products, 0, nullptr, usualCare);
  first.wariness = notWary();
  return first;
}

OnlineSoftmax::Step OnlineSoftmax::step(const Partial &before, Value products, const Dim &block,
                                        Supply multiplyAgain, Supply awaitOutput) {
  return plan.isLazy ? lazyStep(before, products, block, multiplyAgain, awaitOutput)
                     : exactStep(before, products, block, awaitOutput, usualCare);
}

Value OnlineSoftmax::isHeavy(Value sum, int excess) {
  return arith::CmpFOp::create(kernel, arith::CmpFPredicate::UGT, sum,
                               constant(std::exp2(excess - headroom)));
}

/// A row that has had only masked keys so far says nothing about the scores to come.
Value OnlineSoftmax::staysWary(const Partial &before, Value added) {
  Value rows = kernel.map(layoutOf(added), {added, before.max}, [&](ValueRange x) {
    Value wasMasked = isLarge(x[1], constant(largestFusedMax)), heavy = isHeavy(x[0], finiteExcess);
    return arith::CmpIOp::create(kernel, arith::CmpIPredicate::ugt, heavy, wasMasked);
  });
  Value any = AnyOp::create(kernel, rows);
  return arith::SelectOp::create(kernel, any, kernel.indices.i32(1), before.wariness);
}

/// Raises each row's maximum by the exponent of its largest sum, which then lies below 2.
Value OnlineSoftmax::maxFromSums(Value max, Value sums) {
  constexpr int mantissa = 23, bias = 127;
  return kernel.map(layoutOf(max), {max, kernel.reduce(Kind::maximumf, sums)}, [&](ValueRange x) {
    Value bits = arith::BitcastOp::create(kernel, kernel.getI32Type(), x[1]);
    Value field = arith::ShRUIOp::create(kernel, bits, kernel.indices.i32(mantissa));
    Value exponent = arith::SIToFPOp::create(kernel, kernel.getF32Type(), field);
    exponent = arith::AddFOp::create(kernel, exponent, constant(headroom - bias));
    Value rise = arith::MaxNumFOp::create(kernel, exponent, constant(0));
    return math::FmaOp::create(kernel, rise, constant(1 / unit), x[0]);
  });
}

OnlineSoftmax::Step OnlineSoftmax::lazyStep(const Partial &before, Value products, const Dim &block,
                                            Supply multiplyAgain, Supply awaitOutput) {
  Value isWary;
  if (before.wariness)
    isWary = arith::CmpIOp::create(kernel, arith::CmpIPredicate::ne, before.wariness, notWary());
  auto orWary = [&](Value condition) -> Value {
    return isWary ? arith::OrIOp::create(kernel, condition, isWary) : condition;
  };
  auto findMax = [&](Value scores, double scale) {
    // Before the first block there is no maximum, and nothing that would shrink.
    Value tracks = plan.overlapsSoftmax() ? isWary : orWary(kernel.indices.isNonNegative(-block));
    if (!tracks)
      return before.max;
    return kernel.choose(
        tracks, [&] { return raisedMax(before.max, scores, scale); }, [&] { return before.max; });
  };
  Relative found = exponentiate(products, block, findMax, Care::None);
  Value added = ReduceOwnOp::create(kernel, Kind::addf, found.values);
  // The region's exponents are right for any maximum, such as that of a row which is all fill.
  Value limit = constant(op.getScore() && !op.getSpans() ? INFINITY : largestFusedMax);
  if (op.getScore() && op.getSpans())
    limit =
        arith::SelectOp::create(kernel, isEdge(tile.firstKeyOf(block)), constant(INFINITY), limit);
  auto exceeds = [&](int excess) -> Value {
    return AnyOp::create(kernel, kernel.map(layoutOf(added), {added, found.max}, [&](ValueRange x) {
      Value heavy = isHeavy(x[0], excess);
      return arith::OrIOp::create(kernel, heavy, isLarge(x[1], limit));
    }));
  };
  Value needsCare = orWary(exceeds(lazyExcess));
  Value output = awaitOutput ? awaitOutput() : before.output;

  auto keep = [&] {
    return Step{found.max, kernel.add(before.sum, added), rounded(found.values), output, notWary()};
  };
  auto rescale = [&] {
    Value shrink = shrinkage(before.max, found.max);
    return Step{found.max, kernel.add(scaled(before.sum, shrink), added), rounded(found.values),
                scaled(output, shrink)};
  };
  auto startOver = [&] {
    return exactStep({before.max, before.sum, output}, multiplyAgain(), block, nullptr,
                     Care::Always);
  };
  auto catchUp = [&] {
    Value max = maxFromSums(found.max, added), shrink = shrinkage(found.max, max);
    return Step{max, scaled(kernel.add(before.sum, added), shrink),
                rounded(scaled(found.values, shrink)), scaled(output, shrink)};
  };
  auto takeCare = [&] {
    if (!isWary)
      return startOver();
    Step careful = kernel.choose(exceeds(finiteExcess), startOver,
                                 [&] { return kernel.choose(isWary, rescale, catchUp); });
    careful.wariness = staysWary(before, added);
    return careful;
  };
  return kernel.choose(needsCare, takeCare, keep);
}

OnlineSoftmax::Step OnlineSoftmax::stepApart(const Partial &before, Value products,
                                             const Dim &block) {
  constexpr int slack = 8;
  static_assert(slack <= lazyExcess, "the headroom must cover it");
  auto findMax = [&](Value scores, double scale) {
    Value raised = raisedMax(before.max, scores, scale);
    if (!plan.isLazy)
      return raised;
    return kernel.map(layoutOf(raised), {before.max, raised}, [&](ValueRange max) {
      Value rise = arith::SubFOp::create(kernel, max[1], max[0]);
      Value isSmall =
          arith::CmpFOp::create(kernel, arith::CmpFPredicate::OLE, rise, constant(slack / unit));
      return arith::SelectOp::create(kernel, isSmall, max[0], max[1]);
    });
  };
  auto [max, probabilities] = exponentiate(products, block, findMax, usualCare);
  Value shrink = shrinkage(before.max, max);
  return {max, summed(before.sum, shrink, probabilities), rounded(probabilities), shrink};
}

Partial OnlineSoftmax::merge(const Partial &first, const Partial &second) {
  Value max = raisedMax(first.max, second.max, 1);
  Value mine = shrinkage(first.max, max), theirs = shrinkage(second.max, max);
  return {max, kernel.add(scaled(first.sum, mine), scaled(second.sum, theirs)),
          kernel.add(scaled(first.output, mine), scaled(second.output, theirs))};
}

Partial OnlineSoftmax::mergeColumns(const Partial &all) {
  Value max = kernel.reduce(Kind::maximumf, all.max), factors = shrinkage(all.max, max);
  return {max, totalOf(scaled(all.sum, factors)), totalOf(scaled(all.output, factors))};
}

//===----------------------------------------------------------------------===//
// Probabilities and outputs
//===----------------------------------------------------------------------===//

Value OnlineSoftmax::rounded(Value probabilities) {
  return kernel.map(layoutOf(probabilities), probabilities,
                    [&](ValueRange x) { return narrow(kernel, x[0], op.getFactorType()); });
}

Value OnlineSoftmax::totalOf(Value sums) { return kernel.reduce(Kind::addf, sums); }

Value OnlineSoftmax::normalized(Value output, Value totals) {
  return scaled(output, kernel.map(layoutOf(totals), totals, [&](ValueRange total) {
    Value zero = constant(0), dead = zero;
    if (!op.getZeroDeadRows() && !op.getZeroNanRows())
      dead = arith::SelectOp::create(kernel, kernel.indices.isNonNegative(op.getKeys() - 1),
                                     constant(NAN), zero);
    Value isDead = arith::CmpFOp::create(kernel, arith::CmpFPredicate::OEQ, total[0], zero);
    Value inverse = arith::DivFOp::create(kernel, constant(1), total[0], arith::FastMathFlags::afn);
    return arith::SelectOp::create(kernel, isDead, dead, inverse);
  }));
}

Value OnlineSoftmax::logSumExp(const Partial &total) {
  using std::numbers::ln2;
  Layout perRow = layoutOf(total.output).collapsed(Axis::Column);
  return kernel.map(perRow, {total.max, total.sum}, [&](ValueRange x) {
    // The headroom is taken back exactly, since adding its logarithm would cost digits.
    Value log = math::LogOp::create(kernel, times(kernel, x[1], std::exp2(headroom)));
    Value result = math::FmaOp::create(kernel, x[0], constant(unit * ln2), log);
    // Under a maximum of +inf the sum means nothing.
    Value isInfinite =
        arith::CmpFOp::create(kernel, arith::CmpFPredicate::OEQ, x[0], constant(INFINITY));
    return arith::SelectOp::create(kernel, isInfinite, x[0], result);
  });
}

Values OnlineSoftmax::finish(const Partial &total) {
  Values arguments{normalized(total.output, total.sum)};
  if (op.getLogSumExp())
    arguments.push_back(logSumExp(total));
  return arguments;
}

Values OnlineSoftmax::finishWithoutKeys(KernelBuilder &kernel, const AttentionPlan &plan) {
  Values arguments{kernel.zeros(plan.outputLayout())};
  if (plan.problem.op.getLogSumExp())
    arguments.push_back(kernel.fill(plan.outputLayout().collapsed(Axis::Column),
                                    kernel.getF32FloatAttr(-INFINITY)));
  return arguments;
}

} // namespace warpsmith::schedules
