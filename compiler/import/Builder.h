// Builds primitives with NumPy's conveniences: shapes are inferred, operands broadcast, and what
// does not fit is refused. Operators are written in terms of this.

#pragma once

#include "compiler/import/Expr.h"
#include "compiler/import/Onnx.h"
#include "compiler/import/Symbols.h"
#include "dialects/graph/evaluate/Symbolic.h"
#include "support/Error.h"

namespace warpsmith::import {

using graph::elementTypeOf;
using graph::Extents;
using graph::rankOf;
using graph::ReduceKind;
using graph::shapeOf;
using graph::Subscript;
using llvm::ArrayRef;
using llvm::SmallVector;
using llvm::StringRef;
using mlir::Type;
using mlir::Value;

inline constexpr size_t maxRank = 16;

/// For messages: "f16", and "bool" for i1.
std::string nameOf(Type elementType);

/// The element type for intermediate results of `x`: its compute type, except that ui64 is kept,
/// since it would read as signed.
Type wideTypeOf(Value x);

/// How windows step along one spatial axis.
struct WindowAxis {
  int64_t taps, stride, dilation;
  Dim before, after;
  /// With ceil_mode: how far the last window reaches beyond the padding.
  Dim overhang;
  Dim count;

  Dim span() const { return Dim(taps - 1) * dilation + 1; }
};

/// What one round of a loop gives.
struct Round {
  SmallVector<Value> carried, stacked;
  /// A boolean of rank 0 that can end the loop early, or null.
  Value goesOn;
};

class Builder {
public:
  /// Ops go where `ops` inserts. `subject` names what is being built, and opens every refusal.
  Builder(mlir::OpBuilder &ops, Symbols &symbols, mlir::Location loc, std::string subject)
      : ops(ops), symbols(symbols), loc(loc), subject(std::move(subject)) {}

  template <typename... Args>
  [[noreturn]] void fail(fmt::format_string<Args...> format, Args &&...args) const {
    refuse("{}", explain(fmt::format(format, std::forward<Args>(args)...)));
  }

  // Types

  Type i64() const { return ops.getI64Type(); }
  Type i32() const { return ops.getI32Type(); }
  Type f16() const { return ops.getF16Type(); }
  Type f32() const { return ops.getF32Type(); }
  Type f64() const { return ops.getF64Type(); }
  Type boolean() const { return ops.getI1Type(); }
  Type getElementType(int64_t onnxCode) const;
  graph::TensorType getType(ArrayRef<Dim> shape, Type element) const;
  void requireSameType(Value a, Value b) const;

  // Extents. `what` reads like "the inner dimensions must agree".

  Dim simplify(const Dim &dim) const { return symbols.simplify(dim); }
  bool provablyAtMost(const Dim &a, const Dim &b) const { return symbols.provablyAtMost(a, b); }
  bool assumeAtMost(const Dim &a, const Dim &b, StringRef what);
  void requireAtMost(const Dim &a, const Dim &b, StringRef what);
  void requireEqual(const Dim &a, const Dim &b, StringRef what);
  /// Checks `a <= b` at launch, without narrowing any symbol's range.
  void checkAtLaunch(const Dim &a, const Dim &b, StringRef what) const;
  /// `a / b`, which is required to be whole.
  Dim divide(const Dim &a, const Dim &b, StringRef what);
  /// `x` with this shape or extent, which it is required to have already.
  Value conform(Value x, ArrayRef<Dim> shape, StringRef what);
  Value conform(Value x, int64_t axis, const Dim &extent, StringRef what);
  /// Two extents, neither of them known to be 1, are required to be equal.
  Dims broadcastShapes(ArrayRef<Dim> a, ArrayRef<Dim> b);

  // Values that follow from constants and shapes

  std::optional<SmallVector<graph::KnownElement>> getKnownElements(Value x) const;

  // Sources

  Value constant(const onnx::Tensor &tensor);
  Value constant(const graph::Array &array);
  /// The bytes of a constant, which must be as many as the new type takes.
  Value reinterpret(graph::ConstantOp source, ArrayRef<Dim> shape, Type element);
  Value fill(ArrayRef<Dim> shape, Type element, double value);
  /// An i64 of rank 0.
  Value extent(const Dim &value);
  /// An i64 vector.
  Value extents(ArrayRef<Dim> values);
  /// 0, 1, 2... along one axis of `shape`, with extent 1 along the others.
  Value iota(ArrayRef<Dim> shape, int64_t axis);

  // Views

  Value reshape(Value x, ArrayRef<Dim> shape);
  /// Replaces the axes from `begin` up to `end` by `extents`.
  Value reshapeAxes(Value x, int64_t begin, int64_t end, ArrayRef<Dim> extents);
  Value mergeAxes(Value x, int64_t begin, int64_t end);
  Value unsqueeze(Value x, int64_t axis) { return reshapeAxes(x, axis, axis, {1}); }
  Value squeeze(Value x, int64_t axis) { return reshapeAxes(x, axis, axis + 1, {}); }
  /// Inserts an axis along which `x` repeats.
  Value repeat(Value x, int64_t axis, const Dim &count);
  /// Appends axes of extent 1 up to `rank`.
  Value padRank(Value x, int64_t rank);
  Value transpose(Value x, ArrayRef<int64_t> permutation);
  Value moveAxis(Value x, int64_t from, int64_t to);
  Value broadcast(Value x, ArrayRef<Dim> shape);
  /// Repeats `x` along the dynamic axes that may turn out to be 1 where those of `shape` are not.
  Value repeatIfSingle(Value x, ArrayRef<Dim> shape);
  Value slice(Value x, int64_t axis, const Dim &start, const Dim &count, int64_t step = 1);
  Value concat(ArrayRef<Value> parts, int64_t axis);
  /// `value` is broadcast into the new places.
  Value pad(Value x, int64_t axis, const Dim &before, const Dim &after, Value value);
  /// The windows of a channels-last `x`, as `graph.unfold` gives them.
  Value unfold(Value x, ArrayRef<WindowAxis> axes);

  // Computation

  /// `formula` takes one Expr for each operand, and must not refuse.
  template <size_t N, typename Formula>
  Value map(Type element, const Value (&operands)[N], Formula formula) { // NOLINT(*-c-arrays)
    return mapAll(element, operands, [&]<size_t... I>(std::index_sequence<I...>) {
      return [&](ArrayRef<Expr> elements) { return formula(elements[I]...); };
    }(std::make_index_sequence<N>()));
  }
  /// With the element type of the first operand.
  template <size_t N, typename Formula>
  Value map(const Value (&operands)[N], Formula formula) { // NOLINT(*-c-arrays)
    return map(elementTypeOf(operands[0]), operands, formula);
  }
  Value mapAll(Type element, ArrayRef<Value> operands,
               llvm::function_ref<Expr(ArrayRef<Expr>)> formula);
  Value cast(Value x, Type element, CodeRounding rounding = {});
  /// Changes how a float is stored, without asking for it to be rounded.
  Value store(Value x, Type element);

  /// Keeps the axis. The result is in the wide type unless `element` says otherwise.
  Value reduce(ReduceKind kind, Value x, int64_t axis, Type element = {});
  Value mean(Value x, int64_t axis);
  Value softmax(Value x, int64_t axis, Type element);
  /// The logarithm of the sum of exponentials of numbers whose greatest is 0. That one adds a 1,
  /// which would round away the rest of a confident prediction, so it is left to log1p.
  Value smallLogSum(Value shifted, int64_t axis);
  Value scan(Value x, int64_t axis);
  /// NumPy's matmul, of operands of rank 1 or more.
  Value matmul(Value a, Value b, Type element = {});

  /// The first `bins` of each spectrum, as a `graph.fourier` gives them.
  Value fourier(Value signals, int64_t bins, bool isInverse);

  /// Index tensors are broadcast to `shape`, or to that of the updates.
  Value gather(Value source, ArrayRef<Dim> shape, SmallVector<Subscript> subscripts);
  Value scatter(Value updates, Value dest, SmallVector<Subscript> subscripts,
                std::optional<ReduceKind> combine = {});
  /// ONNX's Gather: `axis` is replaced by the axes of `indices`.
  Value take(Value source, int64_t axis, Value indices);

  // What the values of a tensor must satisfy. Values that follow from constants and shapes are
  // checked now or at launch, and others on the device. Checks.cpp has these.

  /// The same indices, each of which must address `axis` of `source`.
  Value checkIndices(Value indices, Value source, int64_t axis);
  /// The same starts, from each of which `count` positions must fit in `capacity`.
  Value checkStarts(Value starts, const Dim &count, const Dim &capacity);
  /// The same integers as i64, checked on the device. A fault's message names the tensor and the
  /// value, and goes on with `otherwise`.
  Value checkOnDevice(Value integers, const Dim &lowest, const Dim &highest, StringRef otherwise);
  /// Checks that an integer `divisor` is not zero. `quotient` is the map that divides by it.
  void checkDivisor(Value quotient, Value dividend, Value divisor);

  // Masked assignments that need no count. MaskedUpdates.cpp has these.

  /// Notes that NonZero has found these coordinates in a mask of this shape.
  void noteCoordinates(Value coordinates, ArrayRef<Dim> maskShape);
  /// Notes that GatherND has picked these rows by `tuples`.
  void noteGathered(Value rows, Value tuples);
  /// What ScatterND gives, as a choice at each element. Null unless the tuples are a mask's, and
  /// the updates are pointwise work on rows that they have picked.
  Value updateUnderMask(Value dest, Value tuples, Value updates);

  // What the host does between launches, and random numbers. Control.cpp has these.

  /// An integer or boolean of one element, if it follows from constants and shapes.
  std::optional<Dim> getKnownDim(Value scalar);
  /// The same for any value. An unknown one is read back as a symbol, whose name is the node's and
  /// `suffix`, and must be from 0 to `most`.
  Dim measure(Value scalar, std::optional<Dim> most = {}, StringRef suffix = "");

  /// Is called once, to build all rounds. It may use the tensors around the loop.
  using Body = llvm::function_ref<Round(const Dim &round, ArrayRef<Value> carried)>;
  /// The last round's carried values, then a stack of each other result.
  SmallVector<Value> loop(const Dim &count, ArrayRef<Value> carried, Body buildBody);
  /// Builds one round of a loop that is unrolled, which gets random numbers of its own.
  void unrollRound(int64_t round, llvm::function_ref<void()> buildBody);

  /// An i64 that differs with the run's seed and the rounds of the loops around it. It differs for
  /// each call too, unless the calls name the same `stream`.
  Value getRandomKey(std::optional<int64_t> stream);
  /// A hash of each i64, whose bits are random for consecutive ones.
  Value scramble(Value words);

private:
  std::string getNodeName() const;
  SmallVector<Value> conformRound(const Round &round, mlir::ValueRange carried, StringRef index);
  std::string explain(StringRef what) const { return subject + ": " + what.str(); }
  std::optional<std::pair<Dim, Dim>> findExtremes(Value integers) const;
  Value multiplyMatrices(Value a, Value b, Type element);
  void broadcastIndices(llvm::MutableArrayRef<Subscript> subscripts, ArrayRef<Dim> shape);

  mlir::OpBuilder &ops;
  Symbols &symbols;
  mlir::Location loc;
  std::string subject;
};

} // namespace warpsmith::import
