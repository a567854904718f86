// A counting sort over chunks of rows. One launch counts each chunk's choices, a scan adds those up
// from chunk to chunk, and a third launch gives each row its place.

#include "passes/graph/experts/Routing.h"

#include "dialects/graph/FusionMarks.h"
#include "dialects/graph/Groups.h"
#include "passes/graph/rewrite/Draft.h"
#include "passes/graph/rewrite/ScalarBuilder.h"

using namespace mlir;

namespace warpsmith::graph {
namespace {

enum Result : unsigned { Groups, Runs, Sources, Places };
using Predicate = arith::CmpIPredicate;

/// A chunk has a step for each group too.
int64_t chunkFor(int64_t groups) { return llvm::PowerOf2Ceil(std::max<int64_t>(groups, 128)); }

Value count(TensorBuilder &builder, const Dim &extent) {
  return IotaOp::create(builder, TensorType::get({extent}, builder.getI64Type()));
}

/// Writes one op of the sort. Its last coordinate runs along a chunk.
class SortingOp {
protected:
  SortingOp(Location loc, Value chosen, int64_t groups, ArrayRef<Dim> outer, const Ranges &symbols)
      : chosen(chosen), groups(groups), rows(shapeOf(chosen)[0]), chunk(chunkFor(groups)),
        step(Dim::coordinate(outer.size())),
        draft(loc, llvm::to_vector(llvm::concat<const Dim>(outer, ArrayRef<Dim>(Dim(chunk))))),
        builder(loc, *draft.body, symbols.withDomain(draft.domain)) {}

  template <typename Op>
  Value apply(Value a, Value b) {
    return Op::create(builder, a, b);
  }
  Value compare(Predicate predicate, Value a, Value b) {
    return arith::CmpIOp::create(builder, predicate, a, b);
  }
  Value number(const Dim &value) {
    return builder.createOrFold<arith::TruncIOp>(i32, builder.valueOf(value));
  }
  Value widen(Value value) { return arith::ExtSIOp::create(builder, builder.getI64Type(), value); }
  /// Zero where a guard is negative.
  Value load(Value tensor, const Dim &offset, ArrayRef<Dim> guards = {}, Value extra = {}) {
    Address address = builder.address(draft.addOperand(tensor), offset, guards);
    address.extra = extra;
    return LoadOp::create(builder, i32, address);
  }
  Value sum(Value terms) { return RowReduceOp::create(builder, ReduceKind::Sum, terms); }
  /// How many rows from `first` on, in one chunk and before `end`, chose a group that compares so.
  Value countChoices(const Dim &first, const Dim &end, Predicate predicate, Value group) {
    Dim isBefore = end - 1 - first - step;
    Value holds = apply<arith::AndIOp>(
        builder.isNonNegative(isBefore),
        compare(predicate, load(chosen, first + step, {rows - 1 - first - step}), group));
    return sum(arith::ExtUIOp::create(builder, i32, holds));
  }

  Value chosen;
  int64_t groups;
  Dim rows;
  int64_t chunk;
  Dim step;
  Draft draft;
  ScalarBuilder builder;
  Type i32 = builder.getI32Type();
};

/// For each chunk, and each group and one more: how many of the chunk's rows chose an earlier
/// group.
class Counter : SortingOp {
public:
  Counter(Location loc, Value chosen, int64_t groups, const Dim &chunks, const Ranges &symbols)
      : SortingOp(loc, chosen, groups, {chunks, groups + 1}, symbols) {}

  Value create(OpBuilder &outer) && {
    ArrayRef<Dim> shape = ArrayRef(draft.domain).drop_back();
    Value earlier =
        countChoices(Dim::coordinate(0) * chunk, rows, Predicate::slt, number(Dim::coordinate(1)));
    StoreOp::create(builder, earlier, Address{0, rowMajor(shape)});
    draft.resultTypes = {typeOf(chosen).withShape(shape)};
    return std::move(draft).create(outer)->getResult(0);
  }
};

/// Places each row. Along its chunk it counts its group's earlier members, and the groups' runs.
class Placer : SortingOp {
public:
  /// `counts` are the running sums of the `Counter`'s, so the last chunk's say where groups start.
  Placer(Location loc, Value chosen, Value counts, int64_t groups, const Ranges &symbols)
      : SortingOp(loc, chosen, groups, shapeOf(chosen), symbols), counts(counts),
        longest(symbols.simplify(chooseLongestRun(rows, groups))),
        mostRuns(symbols.simplify(min(rows, floorDiv(rows, longest) + groups))) {}

  OpKind create(OpBuilder &outer) && {
    Value group = load(chosen, row), column = widen(group);
    Dim own = floorDiv(row, chunk), starts = (shapeOf(counts)[0] - 1) * (groups + 1);
    Value rank = apply<arith::AddIOp>(countMembers((own - 1) * (groups + 1), own - 1, column),
                                      countChoices(own * chunk, row, Predicate::eq, group));
    Value place = apply<arith::AddIOp>(load(counts, starts, {}, column), rank);
    StoreOp::create(builder, group, Address{Groups, 0, widen(place)});
    StoreOp::create(builder, number(row), Address{Sources, 0, widen(place)});
    StoreOp::create(builder, place, Address{Places, row});

    Value size = countMembers(starts + step, groups - 1 - step);
    listRuns(divide(apply<arith::AddIOp>(size, number(longest - 1))), group, rank, place);

    Type vector = typeOf(chosen);
    draft.resultTypes = {vector, typeOf(chosen).withShape({mostRuns + 2}), vector, vector};
    OpKind op = std::move(draft).create(outer);
    op->setAttr(sortsAttr, outer.getAttr<sym::DimAttr>(longest));
    return op;
  }

private:
  Value countMembers(const Dim &offset, const Dim &guard, Value extra = {}) {
    Value before = load(counts, offset, guard, extra);
    return apply<arith::SubIOp>(load(counts, offset + 1, guard, extra), before);
  }

  /// `runs` are those of the group at each step, and `rank` counts the row's earlier fellows. There
  /// are no more runs than rows, so each row also fills one entry of the list's end.
  void listRuns(Value runs, Value group, Value rank, Value place) {
    Value isEarlier = compare(Predicate::slt, number(step), group);
    Value before = sum(arith::SelectOp::create(builder, isEarlier, runs, number(0)));
    Value total = sum(runs), run = apply<arith::AddIOp>(before, divide(rank));
    Value isFirst =
        compare(Predicate::eq, apply<arith::AndIOp>(rank, number(longest - 1)), number(0));
    StoreOp::create(builder, total, Address{Runs, 0, nullptr, {-row}});
    StoreOp::create(builder, place, Address{Runs, 1, widen(run), {}, isFirst});
    Value isUnused = compare(Predicate::sge, number(row + 1), total);
    StoreOp::create(builder, number(rows),
                    Address{Runs, row + 2, nullptr, {mostRuns - 1 - row}, isUnused});
  }

  /// By the longest run, which is a power of two.
  Value divide(Value value) {
    if (longest.isConstant())
      return apply<arith::ShRSIOp>(value, number(llvm::Log2_64(longest.constantTerm())));
    return apply<arith::DivSIOp>(value, number(longest));
  }

  Value counts;
  Dim longest, mostRuns;
  Dim row = Dim::coordinate(0);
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
  Dim chunks = symbols.simplify(max(ceilDiv(shapeOf(choices)[0], chunkFor(groups)), 1));
  Value counts = Counter(builder.getLoc(), chosen, groups, chunks, symbols).create(builder);
  if (chunks != 1)
    counts = ScanOp::create(builder, counts.getType(), counts, /*axis=*/uint64_t{0});
  OpKind op = Placer(builder.getLoc(), chosen, counts, groups, symbols).create(builder);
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
