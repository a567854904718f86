// `--graph-split-image-sums`: group norms, instance norms and global pools of channels-last images.
//
// A row of such an op is scattered over all pixels, in runs as short as a group. So a large one
// gets its sums from the moments of pieces, and leaves the work along its rows to a pointwise op.

#include "passes/graph/Passes.h"
#include "passes/graph/norms/Moments.h"
#include "passes/graph/rewrite/Accesses.h"
#include "passes/graph/rewrite/ScalarBuilder.h"

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_SPLITIMAGESUMS
#include "passes/graph/Passes.h.inc"

namespace {

constexpr StringLiteral whyCombined = "it combines the moments of all pieces of an image";
constexpr StringLiteral whyApplied =
    "it reads whole lines, which cross the groups of these statistics";

/// The location of a load, with the reason that `--explain` gives for it.
Location locate(ScalarBuilder &builder, StringRef why) {
  return builder.getFusedLoc(builder.getLoc(), builder.getStringAttr(why));
}

SmallVector<StoreOp> getStoresAlongRows(RowsOp op) {
  RowUniformity uniformity(op);
  return llvm::filter_to_vector(op.getBody()->getOps<StoreOp>(), [&](StoreOp store) {
    return !uniformity.isRowUniform(store.getOperation());
  });
}

/// Whether reading the images in whole lines saves more than further launches cost.
bool isWorthSplitting(const ImageRows &rows, bool inProducts) {
  constexpr int64_t typicalImages = 4, typicalPixels = 1 << 14, manyPixels = 1024;
  constexpr int64_t halfLine = 64, leastBytes = 2 << 20;
  Interval bounds = rows.ranges.bounds(rows.pixels);
  int64_t pixels = std::clamp(typicalPixels, bounds.lo, bounds.hi);
  // Threads take single channels side by side, so those are read in whole lines too.
  int64_t run = rows.groupSize * rows.elementBytes;
  bool readsWell = rows.groupSize == 1 || (run >= halfLine && run % lineAlignment == 0);
  bool onlySums = getStoresAlongRows(rows.op).empty();
  // A row that stays in registers is read only once as it is, and so is any row of a pool.
  bool isReadOnce = onlySums || pixels < (rows.groupSize == 1 ? 4 : 1) * manyPixels;
  if (pixels < (inProducts ? pieceRows : manyPixels) ||
      (readsWell && isReadOnce && !(inProducts && onlySums)))
    return false;
  double bytes = double(getTypicalValue(rows.images, rows.ranges, typicalImages)) * double(pixels) *
                 double(rows.channels * rows.elementBytes);
  return bytes >= double(leastBytes << (readsWell + !inProducts));
}

/// Makes the rows of a norm that stays whole run through memory in order.
void putChannelsLast(const ImageRows &rows) {
  auto isChannelsLast = [&](StoreOp store) {
    return rows.place(store.getOffset()).strideAlong(ImageRows::Channel) == 1;
  };
  if (!rows.isByChannel || !llvm::all_of(getStoresAlongRows(rows.op), isChannelsLast))
    return;
  Ranges ranges = rows.ranges.withDomain(rows.op.getDomain());
  Dims point = rows.pointInRow();
  rewriteExpressions(*rows.op.getBody(),
                     [&](const Dim &dim) { return substitution(point, ranges)(rows.place(dim)); });
}

/// Replaces an op by one that combines the moments into statistics, and one that applies those.
class Splitter {
public:
  Splitter(const ImageRows &rows, Moments moments)
      : rows(rows), op(rows.op), moments(std::move(moments)), stores(getStoresAlongRows(op)) {
    findStatistics();
  }

  void run() {
    ValueRange tables = combine();
    if (!stores.empty())
      apply(tables);
    op.erase();
  }

private:
  /// Finds the ops that the stores along the rows need, back to the values that sums decide.
  void findStatistics() {
    RowUniformity uniformity(op);
    applied.insert(stores.begin(), stores.end());
    for (Operation &scalar : llvm::reverse(*op.getBody())) {
      if (!applied.contains(&scalar))
        continue;
      if (uniformity.isRowUniform(&scalar) && scalar.getResult(0).getType().isF32() &&
          llvm::any_of(findOpsBehind(&scalar), llvm::IsaPred<RowReduceOp>))
        statistics.push_back(scalar.getResult(0));
      else
        for (Value operand : scalar.getOperands())
          applied.insert(operand.getDefiningOp());
    }
  }

  /// The parts of a concat are each zero outside their channels.
  Value loadMoment(ScalarBuilder &builder, Draft &draft, int moment) const {
    Dims point = rows.pointInRow();
    const Dim &channel = point[ImageRows::Channel];
    Value total;
    for (const Moments::Part &part : moments.parts) {
      Value tensor = part.tensors[moment - 1];
      Dim offset = builder.getRanges().simplify(linearize(point, shapeOf(tensor)) + part.shift);
      Value own = LoadOp::create(builder, locate(builder, whyCombined), builder.getF32Type(),
                                 builder.address(draft.addOperand(tensor), offset,
                                                 {channel - part.first, part.end - 1 - channel}));
      total = total ? arith::AddFOp::create(builder, total, own) : own;
    }
    return total;
  }

  /// A piece's squared distances from `centre`: those from its own mean, plus
  /// `size * (mean - centre)^2`.
  Value sumSquares(ScalarBuilder &builder, Value sum, Value squares, const Dim &size,
                   Value centre) const {
    Value count = builder.createOrFold<arith::SIToFPOp>(sum.getType(), builder.valueOf(size));
    Value distance = arith::DivFOp::create(builder, sum, count);
    if (centre)
      distance = arith::SubFOp::create(builder, distance, centre);
    return math::FmaOp::create(builder, arith::MulFOp::create(builder, distance, distance), count,
                               squares);
  }

  /// Gives a store the next result of a draft, and notes which of the op's that replaces.
  void takeResult(Draft &draft, StoreOp store, SetVector<Value> &taken) {
    Value result = op.getResult(store.getTensor());
    if (taken.insert(result))
      draft.resultTypes.push_back(result.getType());
    store.setTensor(llvm::find(taken, result) - taken.begin());
  }

  /// Creates the op, and returns the results that follow those which replace `taken`.
  ValueRange finish(Draft draft, ArrayRef<Value> taken) {
    OpBuilder builder(op);
    ValueRange results =
        simplifyDomain(std::move(draft).create(builder), rows.ranges)->getResults();
    for (auto [old, made] : llvm::zip(taken, results))
      Value(old).replaceAllUsesWith(made);
    return results.drop_front(taken.size());
  }

  /// The op's own body, over rows of pieces instead of pixels. Returns a table for each statistic.
  ValueRange combine() {
    ArrayRef<Dim> kept = op.getDomain().drop_back();
    Draft draft = rows.startDraft(kept);
    draft.domain.push_back(moments.pieces.count() * rows.groupSize);
    ScalarBuilder builder(op.getLoc(), *draft.body, rows.ranges.withDomain(draft.domain));
    Dim piece = builder.getRanges().simplify(rows.pointInRow()[ImageRows::Pixel]);
    Value sum = loadMoment(builder, draft, 1);
    Value squares = rows.hasSquares() ? loadMoment(builder, draft, 2) : nullptr;

    IRMapping copies;
    SetVector<Value> taken;
    const ImageRows::Sum *next = rows.sums.begin();
    for (Operation &scalar : *op.getBody()) {
      if (llvm::is_contained(stores, &scalar))
        continue;
      if (isa<RowReduceOp>(scalar)) {
        Value term = next->isOfSquares
                         ? sumSquares(builder, sum, squares, moments.pieces.sizeOf(piece),
                                      copies.lookupOrNull(next->centre))
                         : sum;
        copies.map(scalar.getResult(0), RowReduceOp::create(builder, ReduceKind::Sum, term));
        ++next;
      } else if (auto store = dyn_cast<StoreOp>(builder.clone(scalar, copies))) {
        takeResult(draft, store, taken);
      }
    }
    for (Value statistic : statistics) {
      StoreOp::create(builder, copies.lookup(statistic),
                      Address{unsigned(draft.resultTypes.size()), rowMajor(kept)});
      draft.resultTypes.push_back(typeOf(moments.parts.front().tensors.front()).withShape(kept));
    }
    return finish(std::move(draft), taken.getArrayRef());
  }

  void apply(ValueRange tables) {
    Draft draft = rows.startDraft(rows.shape());
    ScalarBuilder builder(op.getLoc(), *draft.body, rows.ranges);
    IRMapping copies;
    for (auto [statistic, table] : llvm::zip_equal(statistics, tables)) {
      Address address{draft.addOperand(table), rowMajor(shapeOf(table))};
      copies.map(statistic, LoadOp::create(builder, locate(builder, whyApplied),
                                           statistic.getType(), address));
      applied.erase(statistic.getDefiningOp());
    }
    SetVector<Value> taken;
    for (Operation &scalar : *op.getBody())
      if (applied.contains(&scalar))
        if (auto store = dyn_cast<StoreOp>(builder.clone(scalar, copies)))
          takeResult(draft, store, taken);
    rewriteExpressions(*draft.body, [&](const Dim &dim) { return rows.place(dim); });
    finish(std::move(draft), taken.getArrayRef());
  }

  const ImageRows &rows;
  RowsOp op;
  Moments moments;
  SmallVector<StoreOp> stores;
  SmallVector<Value> statistics;
  DenseSet<Operation *> applied;
};

struct SplitImageSums : impl::SplitImageSumsBase<SplitImageSums> {
  void rewrite(Block &body, const Ranges &ranges) override {
    for (RowsOp op : llvm::to_vector(body.getOps<RowsOp>())) {
      std::optional<ImageRows> rows = ImageRows::match(op, ranges);
      if (!rows)
        continue;
      bool inProducts = canSumInProducts(*rows);
      if (isWorthSplitting(*rows, inProducts))
        Splitter(*rows, inProducts ? sumInProducts(*rows) : sumApart(*rows)).run();
      else
        putChannelsLast(*rows);
    }
  }
};

} // namespace
} // namespace warpsmith::graph
