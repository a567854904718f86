// What each primitive computes.

#include "dialects/graph/Constants.h"
#include "dialects/graph/evaluate/Evaluate.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <numeric>

using namespace mlir;

namespace warpsmith::graph {
namespace {

/// An array seen as `[outer, extent, inner]` around one axis.
struct Around {
  Around(ArrayRef<int64_t> shape, size_t axis)
      : outer(llvm::product_of(shape.take_front(axis))), extent(shape[axis]),
        inner(llvm::product_of(shape.drop_front(axis + 1))) {}

  int64_t outer, extent, inner;
};

/// Adds the product of a row and a row-major matrix to `sums`.
void accumulateRow(ArrayRef<Scalar> row, const Scalar *matrix, MutableArrayRef<Scalar> sums,
                   bool isFloat) {
  for (Scalar factor : row)
    for (Scalar &sum : sums)
      addTerm(sum, factor, *matrix++, isFloat);
}

/// Calls `visit` with the elements of each window, in order.
void forEachWindow(UnfoldOp op, const Array &input, const SymbolValues &symbols,
                   function_ref<void(ArrayRef<Scalar>)> visit) {
  size_t lead = op.getLeadRank();
  Extents positions = evaluateShape(op.getPositions(), symbols), strides = input.getStrides();
  Extents taps = evaluateShape(op.getTaps(), symbols);
  ArrayRef<int64_t> steps = op.getStrides(), dilations = op.getDilations();
  int64_t channels = evaluateDim(shapeOf(op).back(), symbols);
  std::vector<Scalar> window(llvm::product_of(taps) * channels);
  forEachCoordinate(ArrayRef(input.shape).take_front(lead), [&](ArrayRef<int64_t> image) {
    auto before = llvm::map_to_vector(
        op.getBefore(), [&](const Dim &padding) { return evaluateDim(padding, symbols, image); });
    int64_t start = std::inner_product(image.begin(), image.end(), strides.begin(), int64_t{0});
    forEachCoordinate(positions, [&](ArrayRef<int64_t> position) {
      llvm::fill(window, Scalar{});
      auto next = window.begin();
      forEachCoordinate(taps, [&](ArrayRef<int64_t> tap) {
        int64_t offset = start;
        bool isInside = true;
        for (size_t axis = 0; axis < taps.size(); ++axis) {
          int64_t at = position[axis] * steps[axis] + tap[axis] * dilations[axis] - before[axis];
          isInside &= 0 <= at && at < input.shape[lead + axis];
          offset += isInside ? at * strides[lead + axis] : 0;
        }
        if (isInside)
          std::copy_n(input.elements.begin() + offset, std::min(channels, input.shape.back()),
                      next);
        next += channels;
      });
      visit(window);
    });
  });
}

/// The operands and the result's shape of the op being evaluated.
struct PrimitiveEvaluator {
  ArrayRef<const Array *> operands;
  const SymbolValues &symbols;
  Arithmetic arithmetic;
  Type element;
  Extents shape;
  /// Of a product whose first operand is still to be unfolded.
  UnfoldOp windows;

  const Array &input() const { return *operands.front(); }
  Array zeros() const { return Array::zeros(element, shape); }

  FailureOr<Array> evaluate(ConstantOp op) const {
    if (!hasData(op))
      return op.emitOpError("has no data");
    return Array::of(op);
  }

  Array evaluate(IotaOp) const {
    Array result = zeros();
    for (int64_t i = 0; i < result.size(); ++i)
      result.elements[i] = ofInteger(i);
    return result;
  }

  Array evaluate(ExtentOp op) const {
    return {element, {}, {ofInteger(evaluateDim(op.getValue(), symbols))}};
  }

  FailureOr<Array> evaluate(MapOp op) const {
    FailureOr<ScalarProgram> program = ScalarProgram::compile(*op.getBody(), arithmetic);
    if (failed(program))
      return failure();
    Array result = zeros();
    if (failed(program->runOnAll(operands, result)))
      return failure();
    return result;
  }

  Array evaluate(ReduceOp op) const {
    Array result = zeros();
    llvm::fill(result.elements, getIdentity(op.getKind(), getComputeType(element)));
    Around around(input().shape, op.getAxis());
    ReduceKind kind = op.getKind();
    bool isFloat = result.isFloat();
    const Scalar *next = input().elements.data();
    for (int64_t i = 0; i < around.outer * around.extent; ++i)
      for (Scalar &total :
           MutableArrayRef(result.elements).slice(i / around.extent * around.inner, around.inner))
        total = combine(kind, isFloat, total, *next++);
    return result;
  }

  Array evaluate(ScanOp op) const {
    Array result = input();
    Around around(shape, op.getAxis());
    for (int64_t i = 0; i < result.size(); ++i)
      if (i / around.inner % around.extent != 0)
        result.elements[i] = combine(ReduceKind::Sum, result.isFloat(),
                                     result.elements[i - around.inner], result.elements[i]);
    return result;
  }

  Array evaluate(DotOp op) const {
    Array result = zeros();
    int64_t m = shape[shape.size() - 2], n = shape.back(), row = 0;
    int64_t k = evaluateDim(shapeOf(op.getLhs()).back(), symbols);
    auto multiplyNext = [&](ArrayRef<Scalar> factors) {
      if (row * n < result.size())
        accumulateRow(factors, operands[1]->elements.data() + row / m * k * n,
                      MutableArrayRef(result.elements).slice(row * n, n), result.isFloat());
      ++row;
    };
    if (windows)
      forEachWindow(windows, input(), symbols, multiplyNext);
    else
      while (row * n < result.size())
        multiplyNext(ArrayRef(input().elements).slice(row * k, k));
    if (!result.isFloat())
      for (Scalar &sum : result.elements)
        sum = roundTo(result.elementType, sum);
    return result;
  }

  /// Calls `visit(position, subscripts)` for each element that a gather or scatter moves, with
  /// negative indices already counted from the end.
  static void forEachSubscripts(ArrayRef<int64_t> moved, ArrayRef<int64_t> indexed,
                                ArrayRef<int64_t> axes, ArrayRef<const Array *> indices,
                                function_ref<void(int64_t, Extents &)> visit) {
    int64_t position = 0;
    Extents subscripts(axes.size());
    forEachCoordinate(moved, [&](ArrayRef<int64_t> coordinates) {
      const auto *index = indices.begin();
      for (auto [subscript, axis, extent] : llvm::zip(subscripts, axes, indexed)) {
        subscript = axis >= 0 ? coordinates[axis] : (*index++)->elements[position].integer;
        subscript += subscript < 0 ? extent : 0;
      }
      visit(position++, subscripts);
    });
  }

  FailureOr<Array> evaluate(GatherOp op) const {
    Array result = zeros();
    if (input().size() == 0)
      return op.emitError("gathers from an empty tensor");
    Extents strides = input().getStrides();
    forEachSubscripts(shape, input().shape, op.getAxes(), operands.drop_front(),
                      [&](int64_t position, Extents &subscripts) {
                        for (auto [subscript, extent] : llvm::zip(subscripts, input().shape))
                          subscript = std::clamp<int64_t>(subscript, 0, extent - 1);
                        result.elements[position] =
                            input().elements[mlir::linearize(subscripts, strides)];
                      });
    return result;
  }

  Array evaluate(ScatterOp op) const {
    Array result = *operands[1];
    Extents strides = result.getStrides();
    auto isInside = [](int64_t subscript, int64_t extent) {
      return 0 <= subscript && subscript < extent;
    };
    forEachSubscripts(input().shape, shape, op.getAxes(), operands.drop_front(2),
                      [&](int64_t position, Extents &subscripts) {
                        if (!llvm::all_of_zip(subscripts, shape, isInside))
                          return;
                        Scalar &held = result.elements[mlir::linearize(subscripts, strides)];
                        held = update(op.getCombine(), element, held, input().elements[position]);
                      });
    return result;
  }

  Array evaluate(ConcatOp op) const {
    Array result{element, shape, {}};
    result.elements.reserve(llvm::product_of(shape));
    for (int64_t i = 0, outer = Around(shape, op.getAxis()).outer; i < outer; ++i)
      for (const Array *part : operands) {
        int64_t length = part->size() / outer;
        llvm::append_range(result.elements, ArrayRef(part->elements).slice(i * length, length));
      }
    return result;
  }

  Array evaluate(UnfoldOp op) const {
    Array result{element, shape, {}};
    result.elements.reserve(llvm::product_of(shape));
    forEachWindow(op, input(), symbols,
                  [&](ArrayRef<Scalar> window) { llvm::append_range(result.elements, window); });
    return result;
  }

  FailureOr<Array> evaluate(ReshapeOp op) const {
    if (llvm::product_of(shape) != input().size())
      return op.emitError("cannot reshape ")
             << toString(toDims(input().shape)) << " to " << toString(toDims(shape));
    return Array{element, shape, input().elements};
  }

  Array evaluate(TransposeOp op) const {
    return input().view(shape, applyPermutation(input().getStrides(), op.getPermutation()));
  }

  Array evaluate(BroadcastOp) const {
    Extents strides(shape.size() - input().shape.size(), 0);
    for (auto [stride, extent] : llvm::zip(input().getStrides(), input().shape))
      strides.push_back(extent == 1 ? 0 : stride);
    return input().view(shape, strides);
  }

  FailureOr<Array> evaluate(SliceOp op) const {
    Extents starts = evaluateShape(op.getStarts(), symbols), strides = input().getStrides();
    int64_t offset = mlir::linearize(starts, strides);
    for (auto [axis, step] : llvm::enumerate(op.getSteps())) {
      int64_t last = starts[axis] + (shape[axis] - 1) * step;
      if (std::min(starts[axis], last) < 0 || std::max(starts[axis], last) >= input().shape[axis])
        return op.emitError("reads outside axis ") << axis;
      strides[axis] *= step;
    }
    return input().view(shape, strides, offset);
  }
};

} // namespace

FailureOr<Array> evaluatePrimitive(Operation *op, ArrayRef<const Array *> operands,
                                   const SymbolValues &symbols, Arithmetic arithmetic,
                                   UnfoldOp windows) {
  TensorType type = typeOf(op->getResult(0));
  PrimitiveEvaluator evaluator{
      operands, symbols, arithmetic, type.getElementType(), evaluateShape(type.getShape(), symbols),
      windows};
  if (llvm::any_of(evaluator.shape, [](int64_t extent) { return extent < 0; }))
    return op->emitError("has no valid shape for these inputs: ") << toString(type.getShape());
  if (llvm::is_contained(evaluator.shape, 0))
    return evaluator.zeros();
  return TypeSwitch<Operation *, FailureOr<Array>>(op)
      .Case<ConstantOp, IotaOp, ExtentOp, MapOp, ReduceOp, ScanOp, DotOp, GatherOp, ScatterOp,
            ConcatOp, UnfoldOp, ReshapeOp, TransposeOp, BroadcastOp, SliceOp>(
          [&](auto primitive) { return evaluator.evaluate(primitive); })
      .Default([](Operation *other) { return other->emitOpError("cannot be evaluated"); });
}

} // namespace warpsmith::graph
