// A counting sort in two launches. The first finds where each group starts. The second has a row
// for each group, along which it counts that group's members and so gives each its place.

#include "passes/graph/experts/Routing.h"

#include "dialects/graph/FusionMarks.h"
#include "dialects/graph/Groups.h"
#include "passes/graph/rewrite/Draft.h"
#include "passes/graph/rewrite/ScalarBuilder.h"

using namespace mlir;

namespace warpsmith::graph {
namespace {

enum Result : unsigned { Groups, Runs, Sources, Places };

Value count(TensorBuilder &builder, const Dim &extent) {
  return IotaOp::create(builder, TensorType::get({extent}, builder.getI64Type()));
}

/// For each group and one more, how many rows chose an earlier group.
Value findStarts(TensorBuilder &builder, Value chosen, int64_t groups) {
  Dims shape{groups + 1, shapeOf(chosen)[0]};
  Value limits = builder.reshape(count(builder, groups + 1), {groups + 1, 1});
  Type i32 = builder.getI32Type();
  Value isEarlier = builder.map(
      i32, {builder.broadcast(chosen, shape), builder.broadcast(limits, shape)}, [&](ValueRange x) {
        Value limit = arith::TruncIOp::create(builder, i32, x[1]);
        Value holds = arith::CmpIOp::create(builder, arith::CmpIPredicate::slt, x[0], limit);
        return arith::ExtUIOp::create(builder, i32, holds);
      });
  return builder.reduce(ReduceKind::Sum, isEarlier, 1);
}

/// Writes the op that places the rows. Along each of its rows come first the groups, for which it
/// counts the runs of those before its own, and then the rows to sort.
class Placer {
public:
  Placer(Location loc, Value chosen, Value starts, int64_t groups, const Ranges &symbols)
      : chosen(chosen), starts(starts), groups(groups), rows(shapeOf(chosen)[0]),
        longest(symbols.simplify(chooseLongestRun(rows, groups))),
        mostRuns(symbols.simplify(min(rows, floorDiv(rows, longest) + groups))),
        draft(loc, {groups, groups + rows}),
        builder(loc, *draft.body, symbols.withDomain(draft.domain)) {}

  OpKind create(OpBuilder &outer) && {
    Value start = load(starts, group), size = apply<arith::SubIOp>(load(starts, group + 1), start);
    Dims isEarlier{group - 1 - step};
    Value runs = countRuns(
        apply<arith::SubIOp>(load(starts, step + 1, isEarlier), load(starts, step, isEarlier)));
    Value isMember = apply<arith::AndIOp>(builder.isNonNegative(row),
                                          areEqual(load(chosen, row, {row}), number(group)));
    auto [runsBefore, members] = scanBoth(runs, arith::ExtUIOp::create(builder, i32, isMember));
    placeRow(isMember, apply<arith::SubIOp>(members, number(1)), start, runsBefore);
    endList(apply<arith::AddIOp>(runsBefore, countRuns(size)));

    Type vector = typeOf(chosen);
    draft.resultTypes = {vector, typeOf(chosen).withShape({mostRuns + 2}), vector, vector};
    OpKind op = std::move(draft).create(outer);
    op->setAttr(sortsAttr, outer.getAttr<sym::DimAttr>(longest));
    return op;
  }

private:
  /// A kernel has one scan, so the two counts take the halves of an i64.
  std::pair<Value, Value> scanBoth(Value high, Value low) {
    Value half = builder.valueOf(32);
    Value sums = RowScanOp::create(
        builder, apply<arith::OrIOp>(apply<arith::ShLIOp>(widen(high), half), widen(low)));
    Value upper = arith::TruncIOp::create(builder, i32, apply<arith::ShRSIOp>(sums, half));
    return {upper, arith::TruncIOp::create(builder, i32, sums)};
  }

  /// `rank` is the number of earlier members of the row's group.
  void placeRow(Value isMember, Value rank, Value start, Value runsBefore) {
    Value place = apply<arith::AddIOp>(start, rank);
    StoreOp::create(builder, number(group), Address{Groups, 0, widen(place), {}, isMember});
    StoreOp::create(builder, number(row), Address{Sources, 0, widen(place), {}, isMember});
    StoreOp::create(builder, place, Address{Places, row, nullptr, {row}, isMember});

    Value isFirst = areEqual(apply<arith::AndIOp>(rank, number(longest - 1)), number(0));
    Value run = apply<arith::AddIOp>(runsBefore, divide(rank));
    StoreOp::create(builder, place,
                    Address{Runs, 1, widen(run), {}, apply<arith::AndIOp>(isMember, isFirst)});
  }

  /// The last group knows the `total` of runs, from its own step on.
  void endList(Value total) {
    Dim isLast = group - (groups - 1), run = step - (groups - 1);
    StoreOp::create(builder, total, Address{Runs, 0, nullptr, {isLast, run, -run}});
    Value isUnused = arith::CmpIOp::create(builder, arith::CmpIPredicate::sge, number(run), total);
    StoreOp::create(builder, number(rows),
                    Address{Runs, run + 1, nullptr, {isLast, run, mostRuns - run}, isUnused});
  }

  template <typename Op>
  Value apply(Value a, Value b) {
    return Op::create(builder, a, b);
  }
  Value areEqual(Value a, Value b) {
    return arith::CmpIOp::create(builder, arith::CmpIPredicate::eq, a, b);
  }
  Value number(const Dim &value) {
    return builder.createOrFold<arith::TruncIOp>(i32, builder.valueOf(value));
  }
  Value widen(Value value) { return arith::ExtSIOp::create(builder, builder.getI64Type(), value); }
  Value load(Value vector, const Dim &offset, ArrayRef<Dim> guards = {}) {
    return LoadOp::create(builder, i32, builder.address(draft.addOperand(vector), offset, guards));
  }
  /// By the longest run, which is a power of two.
  Value divide(Value value) {
    if (longest.isConstant())
      return apply<arith::ShRSIOp>(value, number(llvm::Log2_64(longest.constantTerm())));
    return apply<arith::DivSIOp>(value, number(longest));
  }
  Value countRuns(Value size) { return divide(apply<arith::AddIOp>(size, number(longest - 1))); }

  Value chosen, starts;
  int64_t groups;
  Dim rows, longest, mostRuns;
  Dim group = Dim::coordinate(0), step = Dim::coordinate(1), row = step - groups;
  Draft draft;
  ScalarBuilder builder;
  Type i32 = builder.getI32Type();
};

Value takeRows(TensorBuilder &builder, Value matrix, Value rows) {
  if (!rows)
    return matrix;
  Value each = builder.broadcast(builder.reshape(rows, {shapeOf(rows)[0], 1}), shapeOf(matrix));
  return GatherOp::create(builder, shapeOf(matrix), matrix, {{each}, {.axis = 1}});
}

} // namespace

Value resolveChoices(TensorBuilder &builder, Value choices, int64_t groups) {
  Value resolved = GatherOp::create(builder, shapeOf(choices), count(builder, groups), {{choices}});
  return builder.map(builder.getI32Type(), resolved, [&](ValueRange x) {
    return arith::TruncIOp::create(builder, builder.getI32Type(), x[0]);
  });
}

bool areTooFewToSort(const Dim &rows, int64_t groups, const Ranges &symbols) {
  return symbols.bounds(rows).hi <= std::max<int64_t>(groups / 8, 2);
}

Routing::Routing(TensorBuilder &builder, Value choices, int64_t groups, const Ranges &symbols)
    : sortedGroups(choices) {
  if (areTooFewToSort(shapeOf(choices)[0], groups, symbols))
    return;
  Value chosen = resolveChoices(builder, choices, groups);
  OpKind op = Placer(builder.getLoc(), chosen, findStarts(builder, chosen, groups), groups, symbols)
                  .create(builder);
  sortedGroups = op->getResult(Groups);
  sources = op->getResult(Sources);
  places = op->getResult(Places);
}

Value Routing::sort(TensorBuilder &builder, Value matrix) const {
  return takeRows(builder, matrix, sources);
}

Value Routing::unsort(TensorBuilder &builder, Value matrix) const {
  return takeRows(builder, matrix, places);
}

} // namespace warpsmith::graph
