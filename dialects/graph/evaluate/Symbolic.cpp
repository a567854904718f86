#include "dialects/graph/evaluate/Symbolic.h"

#include "dialects/graph/Constants.h"
#include "dialects/graph/Control.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

namespace warpsmith::graph {
namespace {

// Shape arithmetic is small and shallow. These keep the search short on anything else.
constexpr int64_t maxElements = 1024;
constexpr int64_t maxFittedElements = 1 << 20;
constexpr int maxDepth = 200;
constexpr int maxSteps = 20000;

bool isSeed(Operation *op) {
  auto extent = dyn_cast<ExtentOp>(op);
  return extent && extent.getValue().getSymbol() == seedSymbol;
}

/// Follows one element of a tensor back to where it comes from.
class Tracer {
public:
  explicit Tracer(Ranges ranges, Premises *premises = nullptr)
      : ranges(std::move(ranges)), premises(premises) {}

  Known trace(Value tensor, ArrayRef<Dim> at) {
    Operation *op = tensor.getDefiningOp();
    if (!op || depth == maxDepth || ++steps > maxSteps)
      return std::nullopt;
    for (const auto &[coordinates, element] : traced[tensor])
      if (ArrayRef(coordinates) == at)
        return element;
    ++depth;
    Known element =
        TypeSwitch<Operation *, Known>(op)
            .Case<ConstantOp, IotaOp, ExtentOp, MapOp, ReduceOp, GatherOp, ConcatOp, ReshapeOp,
                  TransposeOp, BroadcastOp, SliceOp>([&](auto source) { return from(source, at); })
            .Default(std::nullopt);
    --depth;
    traced[tensor].emplace_back(at, element);
    return element;
  }

private:
  Known from(ConstantOp op, ArrayRef<Dim> at) {
    Type type = op.getType().getElementType();
    if (auto dense = dyn_cast<DenseElementsAttr>(op.getValue()); dense && dense.isSplat())
      return KnownElement::of(toScalar(dense.getSplatValue<Attribute>()), type);
    if (getStorageBits(type) < 8 || !hasData(op) || op.getValue().empty())
      return std::nullopt;
    if (llvm::all_of(at, std::mem_fn(&Dim::isConstant)))
      return load(op, at);
    return isa<FloatType>(type) ? std::nullopt : fitLine(op, at);
  }

  static Known load(ConstantOp op, ArrayRef<Dim> at) {
    Type type = op.getType().getElementType();
    int64_t position = linearize(at, op.getType().getShape()).getConstant().value_or(-1);
    if (position < 0 || position >= op.getValue().getNumElements())
      return std::nullopt;
    return KnownElement::of(loadScalar(type, getBytes(op), position), type);
  }

  /// Fits a linear formula to a constant, along the axes that are read at symbolic coordinates.
  /// Static exports store their position ids and index grids as such constants.
  static Known fitLine(ConstantOp op, ArrayRef<Dim> at) {
    if (op.getValue().getNumElements() > maxFittedElements)
      return std::nullopt;
    Array whole = Array::of(op);
    Extents shape = whole.shape, strides = whole.getStrides(), steps;
    int64_t offset = 0;
    for (auto [coordinate, extent, stride] : llvm::zip(at, shape, strides))
      if (std::optional<int64_t> fixed = coordinate.getConstant()) {
        if (*fixed < 0 || *fixed >= std::exchange(extent, 1))
          return std::nullopt;
        offset += *fixed * stride;
      }
    Array part = whole.view(shape, strides, offset);
    if (llvm::any_of(part.elements,
                     [](Scalar element) { return !llvm::isInt<32>(element.integer); }))
      return std::nullopt;

    int64_t first = part.elements.front().integer;
    Dim line = first;
    for (auto [coordinate, extent, stride] : llvm::zip(at, shape, part.getStrides())) {
      steps.push_back(extent == 1 ? 0 : part.elements[stride].integer - first);
      line += coordinate * steps.back();
    }
    bool fits = true;
    auto next = part.elements.begin();
    forEachCoordinate(shape, [&](ArrayRef<int64_t> coordinates) {
      fits &= (next++)->integer == first + mlir::linearize(coordinates, steps);
    });
    return fits ? Known({line}) : std::nullopt;
  }

  static Known from(IotaOp, ArrayRef<Dim> at) { return KnownElement{at.front()}; }

  static Known from(ExtentOp op, ArrayRef<Dim>) {
    return isSeed(op) ? Known() : KnownElement{op.getValue()};
  }

  Known from(MapOp op, ArrayRef<Dim> at) {
    DenseMap<Value, KnownElement> values;
    for (auto [argument, input] : llvm::zip(op.getBody()->getArguments(), op.getInputs())) {
      Known element = trace(input, at);
      if (!element)
        return std::nullopt;
      values[argument] = *element;
    }
    for (Operation &scalar : op.getBody()->without_terminator()) {
      auto operands =
          llvm::map_to_vector<3>(scalar.getOperands(), [&](Value v) { return values.at(v); });
      Known result = applyScalarOp(&scalar, operands, ranges, premises);
      if (!result)
        return std::nullopt;
      values[scalar.getResult(0)] = *result;
    }
    KnownElement result = values.at(op.getYielded());
    Type stored = elementTypeOf(op);
    if (!isa<FloatType>(stored) || stored == op.getType().getComputeType())
      return result;
    if (!result.real)
      return std::nullopt;
    return KnownElement::of(roundTo(stored, ofReal(*result.real)), stored);
  }

  Known from(ReduceOp op, ArrayRef<Dim> at) {
    int64_t count = shapeOf(op.getInput())[op.getAxis()].getConstant().value_or(0);
    if (count > maxElements || isa<FloatType>(op.getType().getElementType()))
      return std::nullopt;
    Known total;
    Dims coordinates(at);
    for (int64_t i = 0; i < count; ++i) {
      coordinates[op.getAxis()] = i;
      Known next = trace(op.getInput(), coordinates);
      if (next && total)
        next = tidy({combine(op.getKind(), total->numerator, next->numerator)},
                    op.getType().getComputeType(), ranges, premises);
      if (!next)
        return std::nullopt;
      total = next;
    }
    return total;
  }

  Known from(GatherOp op, ArrayRef<Dim> at) {
    Dims coordinates;
    for (auto [subscript, extent] : llvm::zip(op.getSubscripts(), shapeOf(op.getSource()))) {
      Known index = subscript.index ? trace(subscript.index, at) : KnownElement{at[subscript.axis]};
      if (!index)
        return std::nullopt;
      Dim wrapped = index->numerator + extent * isPositive(-index->numerator);
      coordinates.push_back(ranges.simplify(max(min(wrapped, extent - 1), 0)));
    }
    return trace(op.getSource(), coordinates);
  }

  Known from(ConcatOp op, ArrayRef<Dim> at) {
    Dims coordinates(at);
    Dim &along = coordinates[op.getAxis()];
    for (Value part : op.getInputs()) {
      const Dim &extent = shapeOf(part)[op.getAxis()];
      if (ranges.provablyLess(along, extent))
        return trace(part, coordinates);
      if (!ranges.provablyLessOrEqual(extent, along))
        break;
      along -= extent;
    }
    return std::nullopt;
  }

  Known from(ReshapeOp op, ArrayRef<Dim> at) {
    ArrayRef<Dim> shape = shapeOf(op.getInput());
    Dim rest = linearize(at, op.getType().getShape());
    Dims coordinates(shape.size());
    for (size_t axis = shape.size(); axis-- > 0;) {
      Dim above = axis == 0 ? 0 : ranges.simplify(floorDiv(rest, shape[axis]));
      coordinates[axis] = rest - above * shape[axis];
      rest = above;
    }
    return llvm::all_of(coordinates, isModest) ? trace(op.getInput(), coordinates) : std::nullopt;
  }

  Known from(TransposeOp op, ArrayRef<Dim> at) {
    return trace(op.getInput(), applyPermutation(at, invertPermutationVector(op.getPermutation())));
  }

  Known from(BroadcastOp op, ArrayRef<Dim> at) {
    Dims coordinates(at.take_back(rankOf(op.getInput())));
    for (auto [coordinate, extent] : llvm::zip(coordinates, shapeOf(op.getInput())))
      if (extent == 1)
        coordinate = 0;
    return trace(op.getInput(), coordinates);
  }

  Known from(SliceOp op, ArrayRef<Dim> at) {
    Dims coordinates;
    for (auto [coordinate, start, step] : llvm::zip(at, op.getStarts(), op.getSteps()))
      coordinates.push_back(start + coordinate * step);
    return trace(op.getInput(), coordinates);
  }

  static Dim combine(ReduceKind kind, const Dim &a, const Dim &b) {
    if (kind == ReduceKind::Sum || kind == ReduceKind::Prod)
      return kind == ReduceKind::Sum ? a + b : a * b;
    return kind == ReduceKind::Max ? max(a, b) : min(a, b);
  }

  Ranges ranges;
  Premises *premises;
  DenseMap<Value, SmallVector<std::pair<Dims, Known>, 0>> traced;
  int depth = 0, steps = 0;
};

} // namespace

bool dependsOnInputs(Value tensor) {
  SetVector<Value> sources;
  sources.insert(tensor);
  for (size_t i = 0; i < sources.size(); ++i) {
    Operation *op = sources[i].getDefiningOp();
    if (!op || !isPrimitive(op) || isSeed(op))
      return true;
    sources.insert_range(op->getOperands());
  }
  return false;
}

std::optional<SmallVector<KnownElement>> getKnownElements(Value tensor, const Ranges &ranges,
                                                          Premises *premises) {
  auto shape = typeOf(tensor).getStaticShape();
  if (!shape || typeOf(tensor).getNumElements().getConstant().value_or(INT64_MAX) > maxElements)
    return std::nullopt;
  Tracer tracer(ranges, premises);
  std::optional<SmallVector<KnownElement>> elements(std::in_place);
  forEachCoordinate(*shape, [&](ArrayRef<int64_t> at) {
    if (Known element = elements ? tracer.trace(tensor, toDims(at)) : std::nullopt)
      elements->push_back(*element);
    else
      elements.reset();
  });
  return elements;
}

std::optional<Dim> getFormula(Value tensor, const Ranges &ranges) {
  if (isa<FloatType>(elementTypeOf(tensor)))
    return std::nullopt;
  Dims coordinates;
  for (auto [axis, extent] : llvm::enumerate(shapeOf(tensor)))
    coordinates.push_back(extent == 1 ? 0 : Dim::coordinate(axis));
  Known element = Tracer(ranges.withDomain(shapeOf(tensor))).trace(tensor, coordinates);
  return element ? std::optional(element->numerator) : std::nullopt;
}

std::optional<AffineFormula> getAffineFormula(Value tensor, const Ranges &ranges) {
  std::optional<Dim> formula = getFormula(tensor, ranges);
  if (!formula)
    return std::nullopt;
  AffineFormula affine{*formula, {}};
  for (int64_t axis = 0; axis < rankOf(tensor); ++axis) {
    std::optional<Dim> step = formula->strideAlong(axis);
    if (!step || !step->isConstant())
      return std::nullopt;
    affine.steps.push_back(step->constantTerm());
    affine.offset -= *step * Dim::coordinate(axis);
  }
  return affine;
}

std::optional<std::pair<Dim, Dim>> getExtremes(Value tensor, const Ranges &ranges) {
  std::optional<Dim> formula = getFormula(tensor, ranges);
  if (!formula)
    return std::nullopt;
  Dim least = formula->substituteCoordinates(Dims(rankOf(tensor))), greatest = least;
  for (auto [axis, count] : llvm::enumerate(shapeOf(tensor))) {
    std::optional<Dim> step = formula->strideAlong(axis);
    if (!step || step->hasCoordinates())
      return std::nullopt;
    bool rises = ranges.provablyNonNegative(*step);
    if (!rises && !ranges.provablyNonNegative(-*step))
      return std::nullopt;
    (rises ? greatest : least) += *step * (count - 1);
  }
  return std::pair(least, greatest);
}

} // namespace warpsmith::graph
