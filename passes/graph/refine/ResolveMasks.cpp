// Finds the keys that an attention can skip. What follows from coordinates becomes guards; for the
// rest, rows ops work out spans once a run, and attentions with the same mask share them.

#include "dialects/graph/Model.h"
#include "dialects/graph/evaluate/Array.h"
#include "passes/graph/Passes.h"
#include "passes/graph/rewrite/Draft.h"
#include "passes/graph/rewrite/ScalarBuilder.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_RESOLVEMASKS
#include "passes/graph/Passes.h.inc"

namespace {

/// A mask that puts a key this far below another of its row is taken to leave it no weight.
constexpr double maskedGap = 32768;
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

/// The most that a score region can yield for a score of 0.
double getCeiling(Block &score) {
  DenseMap<Value, double> ceilings{{score.getArgument(0), 0}};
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

class GuardFinder {
public:
  GuardFinder(Draft &draft, const Ranges &symbols)
      : draft(draft), ranges(symbols.withDomain(draft.innerDomain())) {}

  void run() {
    adopt(findEdges(-infinity));
    // A finite fill leaves weight to the keys of a row that has nothing better.
    SmallVector<Edge> edges = findEdges(-maskedGap);
    if (!draft.attention->valid && isIdentity(*assume(edges)) && leaveKeyInEachRow(edges))
      adopt(edges);
    if (isIdentity(*draft.prologue))
      draft.prologue.reset();
  }

private:
  static bool isIdentity(Block &score) { return isa<BlockArgument>(yieldOf(score)); }

  /// The score region where all these guards hold.
  std::unique_ptr<Block> assume(ArrayRef<Edge> edges) const {
    Block &score = *draft.prologue;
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

  /// The edges beyond which no score exceeds `ceiling`.
  SmallVector<Edge> findEdges(double ceiling) const {
    SmallVector<Edge> found;
    for (auto test : draft.prologue->getOps<arith::CmpIOp>())
      if (std::optional<Edge> edge = asEdge(test, draft.domain.size()))
        for (const Edge &side : {*edge, edge->opposite()})
          if (getCeiling(*assume(side.opposite())) <= ceiling) {
            found.push_back(side);
            break;
          }
    return found;
  }

  void adopt(ArrayRef<Edge> edges) {
    for (const Edge &edge : edges)
      if (!llvm::is_contained(draft.attention->guards, edge.guard))
        draft.attention->guards.push_back(edge.guard);
    draft.prologue = assume(edges);
  }

  bool leaveKeyInEachRow(ArrayRef<Edge> edges) const {
    Dims guards = draft.attention->guards;
    for (const Edge &edge : edges)
      guards.push_back(edge.guard);
    unsigned key = draft.domain.size() - 1;
    Dims firsts, lasts;
    for (const Dim &guard : guards) {
      Dim rest = guard.substituteCoordinate(key, 0);
      *guard.strideAlong(key) == 1 ? firsts.push_back(-rest) : lasts.push_back(rest);
    }
    auto precedeAll = [&](ArrayRef<Dim> earlier, const Dim &later) {
      return llvm::all_of(earlier,
                          [&](const Dim &a) { return ranges.provablyLessOrEqual(a, later); });
    };
    if (!precedeAll(firsts, draft.attention->keys - 1))
      return false;
    firsts.push_back(0);
    return llvm::all_of(lasts, [&](const Dim &last) { return precedeAll(firsts, last); });
  }

  Draft &draft;
  Ranges ranges;
};

// Spans

/// The values of a score region that are functions of the score alone, if all it does to them is
/// add to them and replace them by fills.
std::optional<SmallVector<Value>> findUnmaskedScores(Block &score) {
  llvm::SetVector<Value> unmasked;
  unmasked.insert(score.getArgument(0));
  DenseSet<Value> masked;
  auto isScore = [&](Value value) { return unmasked.contains(value) || masked.contains(value); };
  auto isScoreOrFill = [&](Value value) {
    return isScore(value) || getReal(value).value_or(0) <= -maskedGap;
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
    Dims rows(ArrayRef(domain).drop_back());
    Value spans = spanEachQuery(domain, *unmasked);
    Dims index = coordinatesOf(rows);
    if (rows.back() != 1) {
      spans = spanGroups(spans, rows);
      index.back() = floorDiv(index.back(), AttentionOp::spanQueries);
    }
    draft.attention->spans = {draft.addOperand(spans),
                              4 * linearize(index, shapeOf(spans).drop_back())};
  }

private:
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

  /// A rows op that stores the four numbers which `compute` gives for each row.
  Value createSpans(ArrayRef<Dim> domain, ValueRange operands,
                    function_ref<std::array<Value, 4>(ScalarBuilder &)> compute) {
    Draft rows(draft.prologue->back().getLoc(), domain);
    rows.operands = operands;
    ScalarBuilder builder(rows.sources.front(), *rows.body, symbols.withDomain(domain));
    Dims shape(domain.drop_back());
    Dim start = 4 * rowMajor(shape);
    for (auto [number, value] : llvm::enumerate(compute(builder)))
      StoreOp::create(builder, value, Address{.offset = start + int64_t(number)});
    shape.push_back(4);
    rows.resultTypes.push_back(TensorType::get(shape, builder.getI32Type()));
    return shared.create(std::move(rows), before, symbols);
  }

  Value spanEachQuery(ArrayRef<Dim> domain, ArrayRef<Value> unmasked) {
    return createSpans(domain, draft.operands, [&](ScalarBuilder &builder) {
      IRMapping zeros;
      for (Value score : unmasked)
        zeros.map(score, builder.zero(score.getType()));
      Value shift = copyScore(*draft.prologue, builder, zeros);
      Value isPlain = unmasked.size() > 1
                          ? builder.zero(builder.getI1Type())
                          : arith::CmpFOp::create(builder, arith::CmpFPredicate::OEQ, shift,
                                                  builder.zero(shift.getType()));
      return findRuns(builder, matters(builder, shift), isPlain);
    });
  }

  /// Whether a key can have weight, given what the mask adds to its score. A NaN does matter.
  Value matters(ScalarBuilder &builder, Value shift) const {
    auto constant = [&](double value) {
      return arith::ConstantOp::create(builder, builder.getF32FloatAttr(float(value)));
    };
    Value isAlive =
        arith::CmpFOp::create(builder, arith::CmpFPredicate::UNE, shift, constant(-infinity));
    // The best key of the row might be one that is cut off by other means.
    if (!draft.attention->guards.empty() || draft.attention->valid)
      return isAlive;
    Value gap =
        arith::SubFOp::create(builder, RowReduceOp::create(builder, ReduceKind::Max, shift), shift);
    Value isNear =
        arith::CmpFOp::create(builder, arith::CmpFPredicate::ULT, gap, constant(maskedGap));
    return arith::AndIOp::create(builder, isAlive, isNear);
  }

  /// The keys from the first to the last that matters, and the first unbroken run of plain ones.
  std::array<Value, 4> findRuns(ScalarBuilder &builder, Value matters, Value isPlain) const {
    auto narrow = [&](const Dim &dim) {
      return builder.createOrFold<arith::TruncIOp>(builder.getI32Type(), builder.valueOf(dim));
    };
    Dim position = Dim::coordinate(draft.domain.size() - 1);
    Value key = narrow(position), keys = narrow(draft.attention->keys), zero = narrow(0);
    auto firstWhere = [&](Value condition) -> Value {
      Value candidate = arith::SelectOp::create(builder, condition, key, keys);
      return arith::MinSIOp::create(builder,
                                    RowReduceOp::create(builder, ReduceKind::Min, candidate), keys);
    };
    Value next = arith::SelectOp::create(builder, matters, narrow(position + 1), zero);
    Value end =
        arith::MaxSIOp::create(builder, RowReduceOp::create(builder, ReduceKind::Max, next), zero);
    Value firstPlain = firstWhere(isPlain);
    Value isAfter = arith::CmpIOp::create(builder, arith::CmpIPredicate::sgt, key, firstPlain);
    Value endsRun =
        arith::SelectOp::create(builder, isPlain, builder.zero(isPlain.getType()), isAfter);
    return {firstWhere(matters), firstPlain, firstWhere(endsRun), end};
  }

  Value spanGroups(Value ofQueries, ArrayRef<Dim> rows) {
    constexpr int64_t group = AttentionOp::spanQueries;
    Dims domain(rows);
    domain.back() = ceilDiv(rows.back(), group);
    Dims index = coordinatesOf(domain);
    index.back() = min(group * index.back() + Dim::coordinate(domain.size()), rows.back() - 1);
    domain.push_back(group);
    return createSpans(domain, ofQueries, [&](ScalarBuilder &builder) {
      std::array<Value, 4> combined;
      for (auto [number, value] : llvm::enumerate(combined)) {
        Dim offset = builder.getRanges().simplify(4 * linearize(index, rows) + int64_t(number));
        value = RowReduceOp::create(
            builder, number % 2 ? ReduceKind::Max : ReduceKind::Min,
            LoadOp::create(builder, builder.getI32Type(), Address{.offset = offset}));
      }
      return combined;
    });
  }

  Draft &draft;
  Operation *before;
  const Ranges &symbols;
  SharedRows &shared;
};

struct ResolveMasks : impl::ResolveMasksBase<ResolveMasks> {
  void rewrite(Block &body, const Ranges &ranges) override {
    SharedRows shared;
    for (AttentionOp op : llvm::to_vector(body.getOps<AttentionOp>())) {
      if (!op.getScore() || op.getSpans())
        continue;
      Draft draft(op);
      GuardFinder(draft, ranges).run();
      if (draft.prologue)
        SpanBuilder(draft, op, ranges, shared).run();
      std::move(draft).replace(op);
    }
  }
};

} // namespace
} // namespace warpsmith::graph
