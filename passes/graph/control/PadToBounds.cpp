// `--graph-pad-to-bounds`. A tensor with `n` rows gets as many as `n` can be. The added rows hold
// anything, so no op may mix them with the real ones, and checks and scatters must skip them.

#include "dialects/graph/Checks.h"
#include "dialects/graph/Control.h"
#include "dialects/graph/Model.h"
#include "passes/graph/Passes.h"
#include "passes/graph/rewrite/IndexMaps.h"
#include "passes/graph/rewrite/TensorBuilder.h"

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_PADTOBOUNDS
#include "passes/graph/Passes.h.inc"

namespace {

using arith::CmpIPredicate;

class Padder {
public:
  Padder(func::FuncOp function, ReadOp read)
      : function(function), read(read), ranges(getRanges(function)),
        rows(Dim::symbol(read.getSymbol())), bound(*read.getBound()), count(read.getInput()),
        builder(read.getLoc(), read) {
    for (Operation *op = read->getNextNode(); op; op = op->getNextNode())
      if (mentionsRows(op))
        ops.push_back(op);
  }

  bool isPossible() const {
    SmallVector<RequireAttr> own = placeRequirements(function).lookup(read);
    auto isComputable = [&](RequireAttr required) {
      Dim gap = required.getLhs() - required.getRhs();
      return (!usesRows(required.getLhs()) && !usesRows(required.getRhs())) ||
             (usesRows(gap) && isLinear(gap) && llvm::is_contained(own, required));
    };
    auto scattersRows = [&](Operation *op) {
      auto scatter = dyn_cast<ScatterOp>(op);
      return scatter && rowAxisOf(scatter.getUpdates()) && !rowAxisOf(scatter.getDest());
    };
    auto isImplied = [&](RequireAttr required) {
      Dim slack = required.getRhs() - required.getLhs();
      auto holdsAt = [&](const Dim &end) {
        return ranges.provablyNonNegative(slack.substituteSymbol(*rows.getSymbol(), end));
      };
      return !usesRows(slack) ||
             (required.getRelation() == Relation::AtMost && holdsAt(0) && holdsAt(bound));
    };
    bool shapesNothing = llvm::all_of(ops, llvm::IsaPred<ExtentOp>) &&
                         llvm::all_of(getRequirements(function), isImplied);
    return (shapesNothing || llvm::any_of(ops, scattersRows)) &&
           llvm::all_of(ops,
                        [&](Operation *op) { return hasPlainRows(op) && keepsRowsApart(op); }) &&
           llvm::all_of(getRequirements(function), isComputable) && staysSmall();
  }

  void run() {
    checkOnDevice();
    for (Operation *op : ops) {
      builder.setInsertionPoint(op);
      builder.setLoc(op->getLoc());
      if (Value replacement = pad(op)) {
        op->getResult(0).replaceAllUsesWith(replacement);
        op->erase();
      }
    }
    for (Operation &op : function.front())
      for (Value result : op.getResults())
        result.setType(typeOf(result).withShape(llvm::map_to_vector(
            shapeOf(result), [&](const Dim &extent) { return extent == rows ? bound : extent; })));
    Ranges others;
    for (const auto &[name, range] : ranges.symbols())
      if (name != read.getSymbol())
        others.setSymbol(name, range);
    setRanges(function, others);
    read.erase();
  }

private:
  // Whether it is possible

  bool usesRows(const Dim &dim) const {
    return llvm::is_contained(dim.symbols(), *rows.getSymbol());
  }
  bool usesRows(ArrayRef<Dim> dims) const {
    return llvm::any_of(dims, [&](const Dim &dim) { return usesRows(dim); });
  }
  bool isLinear(const Dim &dim) const {
    auto [slope, rest] = dim.splitMultiples(rows);
    return !usesRows(slope) && !usesRows(rest);
  }

  static SmallVector<Value> tensorsOf(Operation *op) {
    return llvm::to_vector(llvm::concat<Value>(op->getOperands(), op->getResults()));
  }

  bool mentionsRows(func::FuncOp body) const {
    return llvm::any_of(body.getOps(), [&](Operation &op) { return mentionsRows(&op); }) ||
           llvm::any_of(getRequirements(body), [&](RequireAttr required) {
             return usesRows(required.getLhs()) || usesRows(required.getRhs());
           });
  }

  bool mentionsRows(Operation *op) const {
    return llvm::any_of(tensorsOf(op), [&](Value x) { return usesRows(shapeOf(x)); }) ||
           TypeSwitch<Operation *, bool>(op)
               .Case([&](ExtentOp extent) { return usesRows(extent.getValue()); })
               .Case([&](SliceOp slice) { return usesRows(slice.getStarts()); })
               .Case([&](ReadOp other) { return usesRows(other.getBound().value_or(0)); })
               .Case([&](LoopOp loop) {
                 return usesRows(loop.getCount()) || mentionsRows(loop.getFunction());
               })
               .Default(false);
  }

  std::optional<int64_t> rowAxisOf(Value tensor) const {
    const Dim *found = llvm::find(shapeOf(tensor), rows);
    return found == shapeOf(tensor).end() ? std::nullopt
                                          : std::optional(found - shapeOf(tensor).begin());
  }

  /// Whether the symbol is at most one extent of each tensor, and part of no other.
  bool hasPlainRows(Operation *op) const {
    return llvm::all_of(tensorsOf(op), [&](Value x) {
      return llvm::count_if(shapeOf(x), [&](const Dim &extent) { return usesRows(extent); }) ==
             int(rowAxisOf(x).has_value());
    });
  }

  /// The added rows read `source` too, so it must have elements unless the bound is 0.
  bool hasElementsToRead(Value source) const {
    return llvm::all_of(shapeOf(source), [&](const Dim &extent) {
      return extent == rows || ranges.provablyLess(0, extent) || bound.divideExactly(extent);
    });
  }

  /// Whether a coordinate that stands for an index runs over the rows on both sides or on neither.
  bool pairsRows(ArrayRef<Subscript> subscripts, Value indexed, Value moved) const {
    return llvm::all_of_zip(
        subscripts, shapeOf(indexed), [&](Subscript subscript, const Dim &extent) {
          return subscript.index || (shapeOf(moved)[subscript.axis] == rows) == (extent == rows);
        });
  }

  bool keepsRowsApart(Operation *op) const {
    return TypeSwitch<Operation *, bool>(op)
        .Case<MapOp, IotaOp, TransposeOp, BroadcastOp, ScanOp>([](auto) { return true; })
        .Case([&](ExtentOp extent) { return isLinear(extent.getValue()); })
        .Case([&](ReduceOp reduce) { return rowAxisOf(reduce).has_value(); })
        .Case([&](ConcatOp concat) { return rowAxisOf(concat) != int64_t(concat.getAxis()); })
        .Case([&](ReshapeOp reshape) {
          std::optional<int64_t> from = rowAxisOf(reshape.getInput()), to = rowAxisOf(reshape);
          return from && to &&
                 product(shapeOf(reshape.getInput()).take_front(*from)) ==
                     product(shapeOf(reshape).take_front(*to));
        })
        .Case([&](SliceOp slice) {
          std::optional<int64_t> axis = rowAxisOf(slice);
          return axis && !usesRows(slice.getStarts()) && slice.getStarts()[*axis] == 0 &&
                 slice.getSteps()[*axis] == 1 &&
                 rowAxisOf(slice.getInput()).value_or(*axis) == *axis &&
                 hasElementsToRead(slice.getInput());
        })
        .Case([&](GatherOp gather) {
          return pairsRows(gather.getSubscripts(), gather.getSource(), gather) &&
                 hasElementsToRead(gather.getSource());
        })
        .Case([&](ScatterOp scatter) {
          return pairsRows(scatter.getSubscripts(), scatter.getDest(), scatter.getUpdates());
        })
        .Default(false);
  }

  /// Whether no padded tensor is much larger than those that the rows come from and go to.
  bool staysSmall() const {
    constexpr int64_t typicalExtent = 256, mostGrowth = 16;
    int64_t padded = 0, others = 0;
    for (Operation *op : ops)
      for (Value tensor : tensorsOf(op)) {
        int64_t &largest = rowAxisOf(tensor) ? padded : others;
        Dim size = product(shapeOf(tensor)).substituteSymbol(*rows.getSymbol(), bound);
        largest = std::max(largest, getTypicalValue(size, ranges, typicalExtent));
      }
    return padded / mostGrowth <= others;
  }

  // The rewrite

  /// An expression that is linear in the symbol, from its value on the device.
  Value compute(const Dim &value) {
    auto [slope, rest] = value.splitMultiples(rows);
    auto extent = [&](const Dim &dim) { return ExtentOp::create(builder, typeOf(count), dim); };
    Value scaled = builder.apply<arith::MulIOp>(elementTypeOf(count), {count, extent(slope)});
    return builder.apply<arith::AddIOp>(elementTypeOf(count), {scaled, extent(rest)});
  }

  /// Moves what is required of the symbol into the count, which every scatter of rows uses.
  void checkOnDevice() {
    SmallVector<RequireAttr> kept;
    for (RequireAttr required : getRequirements(function)) {
      Dim slack = required.getRhs() - required.getLhs();
      if (!usesRows(slack))
        kept.push_back(required);
      if (!usesRows(slack) || slack == rows || slack == bound - rows)
        continue;
      bool isEquality = required.getRelation() == Relation::Equal;
      count = builder.map(typeOf(count), {count, compute(slack)}, [&](ValueRange x) {
        Value holds =
            compare(isEquality ? CmpIPredicate::eq : CmpIPredicate::sge, x[1], constant(0));
        return CheckOp::create(builder, x[0], holds,
                               required.getMessage().str() + ", but there are ", "");
      });
    }
    setRequirements(function, kept);
  }

  Value constant(int64_t value) { return arith::ConstantIntOp::create(builder, value, 64); }
  Value compare(CmpIPredicate predicate, Value a, Value b) {
    return arith::CmpIOp::create(builder, predicate, a, b);
  }

  /// The number of each element's row.
  Value numberRows(ArrayRef<Dim> shape) {
    Dims placed =
        llvm::map_to_vector(shape, [&](const Dim &extent) { return extent == rows ? rows : 1; });
    Value numbers = IotaOp::create(builder, typeOf(count).withShape(rows));
    return builder.broadcast(builder.reshape(numbers, placed), shape);
  }

  Value findAddedRows(ArrayRef<Dim> shape) {
    return builder.map(builder.getI1Type(), {numberRows(shape), builder.broadcast(count, shape)},
                       [&](ValueRange x) { return compare(CmpIPredicate::sge, x[0], x[1]); });
  }

  /// Negative indices must count from the end of the real rows. With `skips`, those of added rows
  /// go out of range.
  template <typename Op>
  void fixIndices(Op op, Value indexed, bool skips) {
    OpOperand *next = op.getIndicesMutable().begin();
    for (auto [subscript, extent] : llvm::zip(op.getSubscripts(), shapeOf(indexed))) {
      if (!subscript.index)
        continue;
      OpOperand &index = *next++;
      ArrayRef<Dim> shape = shapeOf(index.get());
      auto update = [&](Value other, auto formula) {
        index.set(builder.map(builder.getI64Type(), {index.get(), other}, [&](ValueRange x) {
          return formula(
              x[0].getType().isInteger(64)
                  ? x[0]
                  : arith::ExtSIOp::create(builder, builder.getI64Type(), x[0]).getResult(),
              x[1]);
        }));
      };
      if (extent == rows)
        update(builder.broadcast(count, shape), [&](Value at, Value end) {
          return arith::SelectOp::create(builder, compare(CmpIPredicate::slt, at, constant(0)),
                                         arith::AddIOp::create(builder, at, end), at);
        });
      if (std::exchange(skips, false))
        update(findAddedRows(shape), [&](Value at, Value isAdded) {
          return arith::SelectOp::create(builder, isAdded, constant(INT64_MAX), at);
        });
    }
  }

  void exemptAddedRows(MapOp map) {
    map.getInputsMutable().append(findAddedRows(shapeOf(map)));
    Value isAdded = map.getBody()->addArgument(builder.getI1Type(), map.getLoc());
    for (CheckOp check : getChecks(map)) {
      builder.setInsertionPoint(check);
      check.getHoldsMutable().assign(arith::OrIOp::create(builder, check.getHolds(), isAdded));
    }
  }

  /// The first rows of a tensor that may have fewer than the bound. A gather clamps its indices.
  Value gatherFirstRows(SliceOp slice) {
    int64_t axis = *rowAxisOf(slice);
    Dims whole(shapeOf(slice));
    whole[axis] = shapeOf(slice.getInput())[axis];
    Value others = SliceOp::create(builder, typeOf(slice).withShape(whole), slice.getInput(),
                                   slice.getStarts(), slice.getSteps());
    SmallVector<Subscript> subscripts;
    for (int64_t i = 0; i < rankOf(slice); ++i)
      subscripts.push_back({i == axis ? numberRows(shapeOf(slice)) : Value(), i});
    return GatherOp::create(builder, shapeOf(slice), others, subscripts);
  }

  /// What replaces the op, or null if it stays.
  Value pad(Operation *op) {
    if (auto extent = dyn_cast<ExtentOp>(op))
      return compute(extent.getValue());
    if (auto slice = dyn_cast<SliceOp>(op); slice && !rowAxisOf(slice.getInput()))
      return gatherFirstRows(slice);
    if (auto map = dyn_cast<MapOp>(op); map && !getChecks(map).empty())
      exemptAddedRows(map);
    else if (auto gather = dyn_cast<GatherOp>(op))
      fixIndices(gather, gather.getSource(), /*skips=*/false);
    else if (auto scatter = dyn_cast<ScatterOp>(op))
      fixIndices(scatter, scatter.getDest(), rowAxisOf(scatter.getUpdates()).has_value());
    return nullptr;
  }

  func::FuncOp function;
  ReadOp read;
  Ranges ranges;
  Dim rows, bound;
  Value count;
  TensorBuilder builder;
  /// Those that mention the symbol.
  SmallVector<Operation *> ops;
};

struct PadToBounds : impl::PadToBoundsBase<PadToBounds> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    // The bound of a later symbol may mention an earlier one.
    auto reads = llvm::to_vector(function.getOps<ReadOp>());
    for (ReadOp read : llvm::reverse(reads))
      if (read.getBound())
        if (Padder padder(function, read); padder.isPossible())
          padder.run();
  }
};

} // namespace
} // namespace warpsmith::graph
