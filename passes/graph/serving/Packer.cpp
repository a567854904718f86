#include "passes/graph/serving/Packer.h"

#include "dialects/graph/Caches.h"
#include "dialects/graph/ScalarConstants.h"
#include "passes/graph/fusion/Softmax.h"
#include "passes/graph/serving/Padding.h"

using namespace mlir;

namespace warpsmith::graph {

using Place = TokenAxes::Place;

static SmallVector<Place *, 3> placesOf(TokenAxes &axes) {
  SmallVector<Place *, 3> places(llvm::make_pointer_range(axes.positions));
  if (axes.batch)
    places.push_back(&*axes.batch);
  return places;
}

/// Moves each place to the axis that `move` gives, or drops it if that is negative.
static TokenAxes moved(TokenAxes axes, function_ref<int64_t(int64_t)> move) {
  for (Place *place : placesOf(axes))
    place->axis = move(place->axis);
  llvm::erase_if(axes.positions, [](const Place &place) { return place.axis < 0; });
  if (axes.batch && axes.batch->axis < 0)
    axes.batch.reset();
  return axes;
}

static bool usesAxis(TokenAxes axes, int64_t axis) {
  return llvm::any_of(placesOf(axes), [&](Place *place) { return place->axis == axis; });
}

static Dim strideOf(const Place &place, ArrayRef<Dim> shape) {
  return place.step * product(shape.drop_front(place.axis + 1));
}

Packer::Packer(Value mask, const Ranges &ranges)
    : mask(mask), batch(shapeOf(mask)[0]), length(shapeOf(mask)[1]), ranges(ranges) {
  for (Operation &op : *mask.getParentBlock())
    if (multipliesTokens(&op) ||
        llvm::any_of(op.getOperands(), [&](Value x) { return isCostly(x); }))
      costly.insert_range(op.getResults());
}

bool Packer::multipliesTokens(Operation *op) const {
  auto dot = dyn_cast<DotOp>(op);
  return dot && mentions(product(shapeOf(dot)), batch) && mentions(product(shapeOf(dot)), length);
}

std::optional<TokenAxes> Packer::findPlainAxes(Value tensor) const {
  ArrayRef<Dim> shape = shapeOf(tensor);
  const Dim *entries = llvm::find(shape, batch), *tokens = llvm::find(shape, length);
  if (entries == shape.end() || tokens == shape.end())
    return std::nullopt;
  TokenAxes axes{Place{entries - shape.begin()}, {Place{tokens - shape.begin()}}};
  return fits({tensor, axes}) ? std::optional(axes) : std::nullopt;
}

//===----------------------------------------------------------------------===//
// Axes
//===----------------------------------------------------------------------===//

std::optional<Packer::Refined> Packer::refine(ArrayRef<Dim> shape, const TokenAxes &axes) const {
  Refined refined{{}, axes};
  SmallVector<Place *, 3> left = placesOf(refined.axes);
  Dim rest = product(shape);
  while (!left.empty()) {
    auto extentOf = [&](Place *place) {
      return refined.axes.batch && place == &*refined.axes.batch ? batch : length;
    };
    auto *outermost = llvm::find_if(left, [&](Place *outer) {
      return llvm::all_of(left, [&](Place *inner) {
        return inner == outer ||
               strideOf(*outer, shape).divideExactly(strideOf(*inner, shape) * extentOf(inner));
      });
    });
    if (outermost == left.end())
      return std::nullopt;
    Dim stride = strideOf(**outermost, shape), extent = extentOf(*outermost);
    std::optional<Dim> above = rest.divideExactly(stride * extent);
    if (!above)
      return std::nullopt;
    refined.shape.append({*above, extent});
    **outermost = {std::ssize(refined.shape) - 1};
    rest = stride;
    left.erase(outermost);
  }
  refined.shape.push_back(rest);
  return refined;
}

/// Whether the axes account for all that the batch and the length do to the shape. A batch entry
/// has no place in a packed tensor but through its tokens.
bool Packer::fits(const Operand &operand) const {
  std::optional<Refined> refined = refine(shapeOf(operand.tensor), operand.axes);
  if (!refined || (operand.axes.batch && operand.axes.positions.empty()))
    return false;
  for (Place *place : placesOf(refined->axes))
    refined->shape[place->axis] = 1;
  Dim rest = product(refined->shape);
  return !mentions(rest, batch) && !mentions(rest, length);
}

std::optional<TokenAxes> Packer::reshaped(TokenAxes axes, ArrayRef<Dim> from,
                                          ArrayRef<Dim> to) const {
  for (Place *place : placesOf(axes)) {
    Dim stride = strideOf(*place, from),
        extent = axes.batch && place == &*axes.batch ? batch : length;
    std::optional<Place> found;
    for (int64_t axis = 0; axis < std::ssize(to) && !found; ++axis)
      if (std::optional<Dim> step = stride.divideExactly(product(to.drop_front(axis + 1)));
          step && to[axis].divideExactly(*step * extent))
        found = {axis, *step};
    if (!found)
      return std::nullopt;
    *place = *found;
  }
  return axes;
}

//===----------------------------------------------------------------------===//
// Planning
//===----------------------------------------------------------------------===//

Packer::Operands Packer::findFactors(DotOp dot, const TokenAxes &axes) const {
  int64_t rows = rankOf(dot) - 2, columns = rows + 1;
  auto without = [&](int64_t other) {
    return moved(axes, [&](int64_t axis) { return axis == other ? -1 : axis; });
  };
  return {{{dot.getLhs(), without(columns)}, {dot.getRhs(), without(rows)}}};
}

Packer::Operands Packer::findScoresAndValues(DotOp second, const TokenAxes &axes) const {
  std::optional<Softmax> softmax = matchSoftmax(second);
  int64_t rows = rankOf(second) - 2;
  ArrayRef<Dim> shape = shapeOf(second.getLhs());
  if (!softmax || !axes.batch || axes.positions != ArrayRef(Place{rows}) || shape[rows] != length ||
      shape.back() != length || shapeOf(softmax->scores).take_back(2) != shape.take_back(2))
    return std::nullopt;
  std::optional<TokenAxes> ofScores =
      reshaped({axes.batch, {{rows}, {rows + 1}}}, shape, shapeOf(softmax->scores));
  std::optional<Refined> refined =
      ofScores ? refine(shapeOf(softmax->scores), *ofScores) : std::nullopt;
  if (!refined)
    return std::nullopt;

  Ranges inside = ranges.withDomain(refined->shape);
  Dims at = coordinatesOf(refined->shape);
  Padding padding(mask, {at[refined->axes.batch->axis], at[refined->axes.positions[1].axis]},
                  inside);
  if (!padding.isMasked(
          {softmax->scores, reshapeIndex(at, refined->shape, shapeOf(softmax->scores), inside)}))
    return std::nullopt;
  return {{{softmax->scores, *ofScores}, {second.getRhs(), axes}}};
}

Packer::Operands Packer::findOperands(Operation *op, const TokenAxes &axes) const {
  ArrayRef<Dim> shape = shapeOf(op->getResult(0));
  auto all = [&](ValueRange tensors, const TokenAxes &theirs) -> Operands {
    return llvm::map_to_vector<2>(tensors, [&](Value x) { return Operand{x, theirs}; });
  };
  auto same = [&](bool holds) { return holds ? all(op->getOperands(), axes) : std::nullopt; };
  return TypeSwitch<Operation *, Operands>(op)
      .Case([&](MapOp) { return same(true); })
      .Case<ReduceOp, ScanOp, ConcatOp>(
          [&](auto along) { return same(!usesAxis(axes, along.getAxis())); })
      .Case([&](SliceOp slice) {
        return same(llvm::none_of(llvm::seq(rankOf(slice)), [&](int64_t axis) {
          return usesAxis(axes, axis) &&
                 (slice.getStarts()[axis] != 0 || slice.getSteps()[axis] != 1 ||
                  shape[axis] != shapeOf(slice.getInput())[axis]);
        }));
      })
      .Case([&](TransposeOp view) {
        return all(view.getInput(),
                   moved(axes, [&](int64_t axis) { return view.getPermutation()[axis]; }));
      })
      .Case([&](ReshapeOp view) {
        std::optional<TokenAxes> before = reshaped(axes, shape, shapeOf(view.getInput()));
        return before ? all(view.getInput(), *before) : std::nullopt;
      })
      .Case([&](BroadcastOp view) {
        ArrayRef<Dim> given = shapeOf(view.getInput());
        return all(view.getInput(), moved(axes, [&](int64_t axis) {
                     axis -= std::ssize(shape) - std::ssize(given);
                     return axis >= 0 && given[axis] != 1 ? axis : -1;
                   }));
      })
      .Case([&](GatherOp lookUp) {
        bool countsTokens = llvm::any_of(lookUp.getSubscripts(), [&](const Subscript &subscript) {
          return !subscript.index && usesAxis(axes, subscript.axis);
        });
        return countsTokens || isCostly(lookUp.getSource()) ? std::nullopt
                                                            : all(lookUp.getIndices(), axes);
      })
      .Case([&](DotOp dot) { return findFactors(dot, axes); })
      .Default(std::nullopt);
}

void Packer::request(Value tensor, const TokenAxes &axes) {
  if (!axes.positions.empty() &&
      llvm::none_of(requests[tensor], [&](const Request &known) { return known.axes == axes; }))
    requests[tensor].push_back({axes});
}

Operation *Packer::plan() {
  for (Operation &op : llvm::reverse(mask.getParentBlock()->without_terminator())) {
    Value tensor = op.getResult(0);
    SmallVector<Request, 1> own = requests.lookup(tensor);
    for (Request &wanted : own) {
      if (auto dot = dyn_cast<DotOp>(op))
        wanted.operands = findScoresAndValues(dot, wanted.axes);
      wanted.isAttention = wanted.operands.has_value();
      if (!wanted.isAttention)
        wanted.operands = findOperands(&op, wanted.axes);
      if (wanted.operands && !llvm::all_of(*wanted.operands, [&](const Operand &x) {
            return fits(x) && (!x.axes.positions.empty() || !isCostly(x.tensor));
          }))
        wanted.operands.reset();
      if (!wanted.operands && isCostly(tensor))
        return &op;
      if (wanted.operands)
        for (const Operand &operand : *wanted.operands)
          request(operand.tensor, operand.axes);
    }
    requests[tensor] = own;
  }
  return nullptr;
}

//===----------------------------------------------------------------------===//
// Building
//===----------------------------------------------------------------------===//

TensorType Packer::packedType(Value tensor) const {
  return typeOf(tensor).withShape(llvm::map_to_vector(shapeOf(tensor), [&](const Dim &extent) {
    return extent.substituteSymbol(*batch.getSymbol(), 1)
        .substituteSymbol(*length.getSymbol(), shapeOf(owners).front());
  }));
}

Value Packer::getPacked(Value tensor, const TokenAxes &axes) const {
  if (axes.positions.empty())
    return tensor;
  return llvm::find_if(requests.at(tensor),
                       [&](const Request &known) { return known.axes == axes; })
      ->packed;
}

/// A pair of tokens takes the batch entry of its first. It matters only if they have the same.
Value Packer::gather(TableBuilder &builder, Value tensor, const TokenAxes &axes) const {
  if (tensor.getDefiningOp<IotaOp>() && shapeOf(tensor).front() == length)
    return builder.convert(positions, elementTypeOf(tensor));
  auto [shape, places] = *refine(shapeOf(tensor), axes);
  Value source = builder.reshape(tensor, shape);
  ArrayRef<Dim> packed = packedType(source).getShape();
  auto subscripts = llvm::map_to_vector(llvm::seq(rankOf(source)),
                                        [](int64_t axis) { return Subscript{.axis = axis}; });
  for (const Place &place : places.positions)
    subscripts[place.axis] = {builder.spread(positions, packed, place.axis)};
  if (places.batch)
    subscripts[places.batch->axis] = {builder.spread(owners, packed, places.positions[0].axis)};
  return builder.reshape(GatherOp::create(builder, packed, source, subscripts),
                         packedType(tensor).getShape());
}

Value Packer::attend(TableBuilder &builder, DotOp second, Value scores, Value values) const {
  ArrayRef<Dim> shape = shapeOf(scores);
  Value ofQuery = builder.spread(owners, shape, shape.size() - 2);
  Value ofKey = builder.spread(owners, shape, shape.size() - 1);
  Softmax softmax = *matchSoftmax(second);
  softmax.scores = builder.map(typeOf(scores), {scores, ofQuery, ofKey}, [&](ValueRange x) {
    Value isOwn = arith::CmpIOp::create(builder, arith::CmpIPredicate::eq, x[1], x[2]);
    return arith::SelectOp::create(builder, isOwn, x[0], createF32(builder, -INFINITY));
  });
  return DotOp::create(builder, packedType(second),
                       createSoftmax(builder, softmax, packedType(second.getLhs())), values);
}

void Packer::build(TableBuilder &builder, Value tensor) {
  builder.setLoc(tensor.getLoc());
  for (Request &wanted : requests[tensor]) {
    if (!wanted.operands) {
      wanted.packed = gather(builder, tensor, wanted.axes);
      continue;
    }
    auto operands = llvm::map_to_vector(*wanted.operands, [&](const Operand &operand) {
      return getPacked(operand.tensor, operand.axes);
    });
    Operation *op = tensor.getDefiningOp();
    if (wanted.isAttention) {
      wanted.packed = attend(builder, cast<DotOp>(op), operands[0], operands[1]);
      continue;
    }
    // Only a gather's source is left out.
    Operation *copy = builder.clone(*op);
    copy->setOperands(op->getNumOperands() - operands.size(), operands.size(), operands);
    wanted.packed = copy->getResult(0);
    wanted.packed.setType(packedType(tensor));
  }
}

void Packer::build(Value givenOwners, Value givenPositions) {
  owners = givenOwners;
  positions = givenPositions;
  Block &body = *mask.getParentBlock();
  Operation *tablesEnd = std::max(owners.getDefiningOp(), positions.getDefiningOp(),
                                  std::mem_fn(&Operation::isBeforeInBlock));
  auto later = llvm::to_vector(llvm::make_pointer_range(
      llvm::make_range(std::next(tablesEnd->getIterator()), std::prev(body.end()))));
  TableBuilder builder(mask.getLoc(), tablesEnd->getNextNode());
  for (Value input : body.getArguments())
    build(builder, input);
  for (Operation *op : later) {
    builder.setInsertionPointAfter(op);
    build(builder, op->getResult(0));
  }
}

} // namespace warpsmith::graph
