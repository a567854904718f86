// Finds the keys that an attention can skip. What follows from coordinates becomes guards; for the
// rest, rows ops work out spans once a run, and attentions with the same mask share them.
//
// Only -inf rules a key out. A score may outweigh any finite fill, so the keys under one are merely
// "far", and are skipped only where a check at run time finds the scores moderate.

#include "dialects/graph/Model.h"
#include "dialects/graph/evaluate/Array.h"
#include "passes/graph/Passes.h"
#include "passes/graph/refine/Moderation.h"
#include "passes/graph/rewrite/Draft.h"
#include "passes/graph/rewrite/ScalarBuilder.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_RESOLVEMASKS
#include "passes/graph/Passes.h.inc"

namespace {

/// A key is far if the mask puts it this much below another of its row. What two moderate scores
/// leave of the gap still makes its weight zero, even in f64.
constexpr double farGap = 2 * moderateScore + 768;
constexpr double infinity = std::numeric_limits<double>::infinity();

Value yieldOf(Block &block) { return block.back().getOperand(0); }

std::optional<double> getReal(Value value) {
  FloatAttr constant;
  return matchPattern(value, m_Constant(&constant)) ? std::optional(constant.getValueAsDouble())
                                                    : std::nullopt;
}

/// Copies the ops of a score region that `mapping` has no value for, and folds them.
Value copyScore(Block &score, ScalarBuilder &builder, IRMapping mapping) {
  for (Operation &op : score.without_terminator()) {
    if (mapping.contains(op.getResult(0)))
      continue;
    Value copy = builder.cloneFolded(op, mapping);
    // Adding zero would only change the sign of a zero.
    if (auto sum = copy.getDefiningOp<arith::AddFOp>())
      for (unsigned side : {0, 1})
        if (getReal(sum.getOperand(side)) == 0)
          mapping.map(op.getResult(0), sum.getOperand(1 - side));
  }
  return mapping.lookup(yieldOf(score));
}

// Guards

/// The comparison `test` has the outcome `holds` exactly where `guard` is not negative.
struct Edge {
  Value test;
  bool holds;
  Dim guard;

  Edge opposite() const { return {test, !holds, -guard - 1}; }
};

std::optional<Edge> asEdge(arith::CmpIOp test, unsigned rank) {
  using enum arith::CmpIPredicate;
  std::optional<Dim> a = asDim(test.getLhs()), b = asDim(test.getRhs());
  arith::CmpIPredicate predicate = test.getPredicate();
  if (!a || !b || !llvm::is_contained({slt, sle, sgt, sge}, predicate))
    return std::nullopt;
  Dim guard = predicate == slt || predicate == sle ? *b - *a : *a - *b;
  guard -= predicate == slt || predicate == sgt;
  return isBandEdge(guard, rank) ? std::optional(Edge{test, true, guard}) : std::nullopt;
}

/// The most that a score region can yield, if it takes no more than `largest`.
double getCeiling(Block &score, double largest = infinity) {
  DenseMap<Value, double> ceilings{{score.getArgument(0), largest}};
  auto of = [&](Value value) { return ceilings.lookup_or(value, infinity); };
  for (Operation &op : score.without_terminator()) {
    double ceiling = getReal(op.getResult(0)).value_or(infinity);
    if (isa<arith::ExtFOp, arith::TruncFOp>(op)) {
      ceiling = roundTo(op.getResult(0).getType(), ofReal(of(op.getOperand(0)))).real;
    } else if (isa<arith::SelectOp>(op)) {
      ceiling = std::max(of(op.getOperand(1)), of(op.getOperand(2)));
    } else if (isa<arith::AddFOp>(op)) {
      double a = of(op.getOperand(0)), b = of(op.getOperand(1));
      ceiling = std::min(a, b) == -infinity ? -infinity : a + b;
    }
    ceilings[op.getResult(0)] = ceiling;
  }
  return of(yieldOf(score));
}

/// The score region where all these guards hold.
std::unique_ptr<Block> assume(Block &score, ArrayRef<Edge> edges, const Ranges &ranges) {
  auto special = std::make_unique<Block>();
  ScalarBuilder builder(score.back().getLoc(), *special, ranges);
  IRMapping known;
  known.map(score.getArgument(0), special->addArgument(builder.getF32Type(), builder.getLoc()));
  for (const Edge &edge : edges)
    known.map(edge.test, arith::ConstantOp::create(builder, builder.getBoolAttr(edge.holds)));
  YieldOp::create(builder, copyScore(score, builder, known));
  eraseDeadOps(*special);
  return special;
}

/// Turns the edges beyond which every score is -inf into guards.
void findGuards(Draft &draft, const Ranges &symbols, bool trustsFills) {
  Ranges ranges = symbols.withDomain(draft.innerDomain());
  Block &score = *draft.prologue;
  auto excludesOthers = [&](const Edge &side) {
    std::unique_ptr<Block> beyond = assume(score, side.opposite(), ranges);
    Dim atLastKey =
        side.guard.substituteCoordinate(draft.domain.size() - 1, draft.attention->keys - 1);
    return trustsFills && ranges.provablyNonNegative(atLastKey)
               ? getCeiling(*beyond, moderateScore) <= moderateScore - farGap
               : getCeiling(*beyond) == -infinity;
  };
  SmallVector<Edge> edges;
  for (auto test : score.getOps<arith::CmpIOp>())
    if (std::optional<Edge> edge = asEdge(test, draft.domain.size()))
      for (const Edge &side : {*edge, edge->opposite()})
        if (excludesOthers(side)) {
          edges.push_back(side);
          break;
        }
  for (const Edge &edge : edges)
    if (!llvm::is_contained(draft.attention->guards, edge.guard))
      draft.attention->guards.push_back(edge.guard);
  draft.prologue = assume(score, edges, ranges);
  if (isa<BlockArgument>(yieldOf(*draft.prologue)))
    draft.prologue.reset();
}

// Spans

/// The values of a score region that are functions of the score alone, if all it does to them is
/// add to them and replace them by fills.
std::optional<SmallVector<Value>> findUnmaskedScores(Block &score) {
  llvm::SetVector<Value> unmasked;
  unmasked.insert(score.getArgument(0));
  DenseSet<Value> masked;
  auto isScore = [&](Value value) { return unmasked.contains(value) || masked.contains(value); };
  auto isScoreOrFill = [&](Value value) {
    return isScore(value) || getReal(value).value_or(0) <= -farGap;
  };
  for (Operation &op : score.without_terminator()) {
    OperandRange operands = op.getOperands();
    size_t scores = llvm::count_if(operands, isScore);
    if (scores == 0)
      continue;
    if (llvm::all_of(operands, [&](Value x) { return unmasked.contains(x) || getReal(x); }))
      unmasked.insert(op.getResult(0));
    else if ((isa<arith::AddFOp>(op) && scores == 1) ||
             (isa<arith::SelectOp>(op) && !isScore(operands[0]) &&
              llvm::all_of(operands.drop_front(), isScoreOrFill)))
      masked.insert(op.getResult(0));
    else
      return std::nullopt;
  }
  return masked.contains(yieldOf(score)) ? std::optional(unmasked.takeVector()) : std::nullopt;
}

/// The most that a function of a moderate score can be away from 0.
double getMagnitude(Value value) {
  Operation *op = value.getDefiningOp();
  if (!op)
    return moderateScore;
  if (std::optional<double> constant = getReal(value))
    return std::abs(*constant);
  if (isa<arith::ExtFOp, arith::TruncFOp>(op))
    return roundTo(value.getType(), ofReal(getMagnitude(op->getOperand(0)))).real;
  if (isa<arith::MulFOp>(op))
    return getMagnitude(op->getOperand(0)) * getMagnitude(op->getOperand(1));
  if (isa<arith::DivFOp>(op))
    return getMagnitude(op->getOperand(0)) / std::abs(getReal(op->getOperand(1)).value_or(0));
  return isa<math::TanhOp>(op) ? 1 : infinity;
}

/// Whether a mask can only keep a score or make it -inf.
bool hasNoFiniteFill(Block &score, ArrayRef<Value> unmasked) {
  DenseSet<Value> such(unmasked.begin(), unmasked.end());
  for (Operation &op : score.without_terminator()) {
    std::optional<double> constant = getReal(op.getResult(0));
    bool passesOn = isa<arith::AddFOp, arith::SelectOp, arith::ExtFOp, arith::TruncFOp>(op) &&
                    llvm::all_of(op.getOperands().drop_front(isa<arith::SelectOp>(op)),
                                 [&](Value x) { return such.contains(x); });
    if (passesOn || constant == 0 || constant == -infinity)
      such.insert(op.getResult(0));
  }
  return such.contains(yieldOf(score));
}

class SpanBuilder {
public:
  SpanBuilder(Draft &draft, Operation *before, const Ranges &symbols, SharedRows &shared)
      : draft(draft), before(before), symbols(symbols), shared(shared) {}

  void run() {
    // With fewer keys there are hardly any tiles to skip.
    constexpr int64_t fewKeys = 256;
    std::optional<SmallVector<Value>> unmasked = findUnmaskedScores(*draft.prologue);
    Dims domain = findMaskDomain();
    // Spans cost more than one pass over the mask, so they pay only if it is read several times.
    if (!unmasked || symbols.provablyLessOrEqual(draft.attention->keys, fewKeys) ||
        domain == draft.innerDomain())
      return;
    Dim pays = paysToCheck(draft, domain, symbols);
    findsFarKeys = pays != 0 && mayHaveFarKeys(*unmasked);
    Dims rows(ArrayRef(domain).drop_back());
    Value spans = spanEachQuery(domain, *unmasked);
    Dims index = coordinatesOf(rows);
    if (rows.back() != 1) {
      spans = spanGroups(spans, rows);
      index.back() = floorDiv(index.back(), AttentionOp::spanQueries);
    }
    draft.attention->spans = {draft.addOperand(spans),
                              fieldCount() * linearize(index, shapeOf(spans).drop_back())};
    if (findsFarKeys)
      checkModeration(draft, pays, before, symbols, shared);
  }

private:
  using enum AttentionOp::SpanField;

  int64_t fieldCount() const { return findsFarKeys ? NearEnd + 1 : NearFirst; }

  /// A row's best key must not be one that is cut off by other means.
  bool mayHaveFarKeys(ArrayRef<Value> unmasked) const {
    auto staysModerate = [&](Value x) {
      bool isMasked = llvm::any_of(x.getUsers(), [&](Operation *user) {
        return user->getNumResults() == 1 && !llvm::is_contained(unmasked, user->getResult(0));
      });
      return !isMasked || getMagnitude(x) <= moderateScore;
    };
    return draft.attention->guards.empty() && !draft.attention->valid &&
           !hasNoFiniteFill(*draft.prologue, unmasked) && llvm::all_of(unmasked, staysModerate);
  }

  /// The domain of the scores, with 1 for each axis but the last that the region does not look at.
  Dims findMaskDomain() const {
    Dims scores = draft.innerDomain(), domain(scores.size(), 1);
    domain.back() = scores.back();
    for (Operation &op : *draft.prologue)
      for (const Dim &expression : getExpressions(&op))
        for (size_t axis = 0; axis < domain.size(); ++axis)
          if (expression.dependsOn(axis))
            domain[axis] = scores[axis];
    return domain;
  }

  /// A rows op that stores the numbers which `compute` gives for each row.
  Value createSpans(ArrayRef<Dim> domain, ValueRange operands,
                    function_ref<SmallVector<Value>(ScalarBuilder &)> compute) {
    Draft rows(draft.prologue->back().getLoc(), domain);
    rows.operands = operands;
    ScalarBuilder builder(rows.sources.front(), *rows.body, symbols.withDomain(domain));
    Dims shape(domain.drop_back());
    Dim start = fieldCount() * rowMajor(shape);
    for (auto [number, value] : llvm::enumerate(compute(builder)))
      StoreOp::create(builder, value, Address{.offset = start + int64_t(number)});
    shape.push_back(fieldCount());
    rows.resultTypes.push_back(TensorType::get(shape, builder.getI32Type()));
    return shared.create(std::move(rows), before, symbols);
  }

  /// The region is tried on a score so small that it survives only if nothing is added to it.
  Value spanEachQuery(ArrayRef<Dim> domain, ArrayRef<Value> unmasked) {
    return createSpans(domain, draft.operands, [&](ScalarBuilder &builder) {
      Value probe = createF32(builder, std::numeric_limits<float>::min());
      IRMapping probes;
      for (Value score : unmasked)
        probes.map(score, score.getType().isF32() ? probe : builder.zero(score.getType()));
      Value shift = copyScore(*draft.prologue, builder, probes);
      Value isPlain = unmasked.size() > 1
                          ? builder.zero(builder.getI1Type())
                          : arith::CmpFOp::create(builder, arith::CmpFPredicate::OEQ, shift, probe);
      return findRuns(builder, shift, isPlain);
    });
  }

  /// The spans of a row, given what the mask adds to each score. A NaN is alive and near.
  SmallVector<Value> findRuns(ScalarBuilder &builder, Value shift, Value isPlain) const {
    using enum arith::CmpFPredicate;
    auto narrow = [&](const Dim &dim) {
      return builder.createOrFold<arith::TruncIOp>(builder.getI32Type(), builder.valueOf(dim));
    };
    Dim position = Dim::coordinate(draft.domain.size() - 1);
    Value key = narrow(position), keys = narrow(draft.attention->keys), zero = narrow(0);
    Value next = narrow(position + 1);
    auto firstWhere = [&](Value condition) -> Value {
      Value candidate = arith::SelectOp::create(builder, condition, key, keys);
      return arith::MinSIOp::create(builder,
                                    RowReduceOp::create(builder, ReduceKind::Min, candidate), keys);
    };
    auto endWhere = [&](Value condition) -> Value {
      Value candidate = arith::SelectOp::create(builder, condition, next, zero);
      return arith::MaxSIOp::create(builder,
                                    RowReduceOp::create(builder, ReduceKind::Max, candidate), zero);
    };
    Value isAlive = arith::CmpFOp::create(builder, UNE, shift, createF32(builder, -infinity));
    Value firstPlain = firstWhere(isPlain);
    Value isAfter = arith::CmpIOp::create(builder, arith::CmpIPredicate::sgt, key, firstPlain);
    Value endsRun =
        arith::SelectOp::create(builder, isPlain, builder.zero(isPlain.getType()), isAfter);
    SmallVector<Value> spans{firstWhere(isAlive), firstPlain, firstWhere(endsRun),
                             endWhere(isAlive)};
    if (!findsFarKeys)
      return spans;

    Value top = RowReduceOp::create(builder, ReduceKind::Max, shift);
    Value gap = arith::SubFOp::create(builder, top, shift);
    Value isClose = arith::CmpFOp::create(builder, ULT, gap, createF32(builder, farGap));
    Value isNear = arith::AndIOp::create(builder, isAlive, isClose);
    spans.append({firstWhere(isNear), endWhere(isNear)});
    return spans;
  }

  Value spanGroups(Value ofQueries, ArrayRef<Dim> rows) {
    constexpr int64_t group = AttentionOp::spanQueries;
    Dims domain(rows);
    domain.back() = ceilDiv(rows.back(), group);
    Dims index = coordinatesOf(domain);
    index.back() = min(group * index.back() + Dim::coordinate(domain.size()), rows.back() - 1);
    domain.push_back(group);
    return createSpans(domain, ofQueries, [&](ScalarBuilder &builder) {
      SmallVector<Value> combined;
      for (int64_t field = 0; field < fieldCount(); ++field) {
        bool isLeast = field == AliveFirst || field == PlainEnd || field == NearFirst;
        Dim offset = builder.getRanges().simplify(fieldCount() * linearize(index, rows) + field);
        combined.push_back(RowReduceOp::create(
            builder, isLeast ? ReduceKind::Min : ReduceKind::Max,
            LoadOp::create(builder, builder.getI32Type(), Address{.offset = offset})));
      }
      return combined;
    });
  }

  Draft &draft;
  Operation *before;
  const Ranges &symbols;
  SharedRows &shared;
  bool findsFarKeys = false;
};

struct ResolveMasks : impl::ResolveMasksBase<ResolveMasks> {
  using Base::Base;

  void rewrite(Block &body, const Ranges &ranges) override {
    SharedRows shared;
    for (AttentionOp op : llvm::to_vector(body.getOps<AttentionOp>())) {
      if (!op.getScore() || op.getSpans() || op.getPages())
        continue;
      Draft draft(op);
      findGuards(draft, ranges, trustsFills);
      if (draft.prologue && !draft.attention->sequences)
        SpanBuilder(draft, op, ranges, shared).run();
      std::move(draft).replace(op);
    }
  }
};

} // namespace
} // namespace warpsmith::graph
