// What each primitive computes.

#include "dialects/graph/Constants.h"
#include "dialects/graph/evaluate/Evaluate.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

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

/// The operands and the result's shape of the op being evaluated.
struct PrimitiveEvaluator {
  ArrayRef<const Array *> operands;
  const SymbolValues &symbols;
  Arithmetic arithmetic;
  Type element;
  Extents shape;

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

  Array evaluate(DotOp) const {
    Array result = zeros();
    int64_t m = shape[shape.size() - 2], n = shape.back(), k = input().shape.back();
    for (int64_t row = 0; row * n < result.size(); ++row) {
      Scalar *sums = result.elements.data() + row * n;
      const Scalar *rhs = operands[1]->elements.data() + row / m * k * n;
      for (Scalar factor : ArrayRef(input().elements).slice(row * k, k))
        for (int64_t column = 0; column < n; ++column)
          sums[column].real += factor.real * (rhs++)->real;
    }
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
                                   const SymbolValues &symbols, Arithmetic arithmetic) {
  TensorType type = typeOf(op->getResult(0));
  PrimitiveEvaluator evaluator{operands, symbols, arithmetic, type.getElementType(),
                               evaluateShape(type.getShape(), symbols)};
  if (llvm::any_of(evaluator.shape, [](int64_t extent) { return extent < 0; }))
    return op->emitError("has no valid shape for these inputs: ") << toString(type.getShape());
  if (llvm::is_contained(evaluator.shape, 0))
    return evaluator.zeros();
  return TypeSwitch<Operation *, FailureOr<Array>>(op)
      .Case<ConstantOp, IotaOp, ExtentOp, MapOp, ReduceOp, ScanOp, DotOp, GatherOp, ScatterOp,
            ConcatOp, ReshapeOp, TransposeOp, BroadcastOp, SliceOp>(
          [&](auto primitive) { return evaluator.evaluate(primitive); })
      .Default([](Operation *other) { return other->emitOpError("cannot be evaluated"); });
}

} // namespace warpsmith::graph
