#include "compiler/import/Builder.h"

#include "dialects/graph/Constants.h"
#include "dialects/graph/OpKinds.h"
#include "support/HostTensor.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Support/DebugStringHelper.h"

using namespace mlir;
using namespace warpsmith::graph;

namespace warpsmith::import {

std::string nameOf(Type elementType) {
  return elementType.isInteger(1) ? "bool" : debugString(elementType);
}

Type wideTypeOf(Value x) {
  return elementTypeOf(x).isUnsignedInteger(64) ? elementTypeOf(x) : typeOf(x).getComputeType();
}

// Types

Type Builder::getElementType(int64_t onnxCode) const {
  onnx::DataType type = onnx::DataType::of(onnxCode);
  StringRef name = type.name;
  if (name.starts_with("int") && type.bits >= 4)
    return ops.getIntegerType(type.bits);
  if (name.starts_with("uint") && type.bits >= 4)
    return ops.getIntegerType(type.bits, /*isSigned=*/false);
  Type element = llvm::StringSwitch<Type>(name)
                     .Case("bool", boolean())
                     .Case("float4e2m1", ops.getType<Float4E2M1FNType>())
                     .Case("float8e4m3fn", ops.getType<Float8E4M3FNType>())
                     .Case("float8e5m2", ops.getType<Float8E5M2Type>())
                     .Case("float8e8m0", ops.getType<Float8E8M0FNUType>())
                     .Case("float16", ops.getF16Type())
                     .Case("bfloat16", ops.getBF16Type())
                     .Case("float", f32())
                     .Case("double", ops.getF64Type())
                     .Default({});
  if (!element)
    fail("the element type {} ({}) is not supported", type.name, onnxCode);
  return element;
}

graph::TensorType Builder::getType(ArrayRef<Dim> shape, Type element) const {
  if (shape.size() > maxRank)
    fail("a tensor would have rank {}, and the limit is {}", shape.size(), maxRank);
  Dim bound = 1;
  for (const Dim &extent : shape) {
    if (extent.getConstant().value_or(0) < 0)
      fail("a tensor would have the negative extent {}", extent);
    bound *= extent == 0 ? 1 : extent;
  }
  if (bound.hasOverflowed() || bound.knownDivisor() > maxElementCount)
    fail("a tensor would have more than 2^44 elements");
  return graph::TensorType::get(shape, element);
}

void Builder::requireSameType(Value a, Value b) const {
  if (elementTypeOf(a) != elementTypeOf(b))
    fail("the inputs must have one element type, not {} and {}", nameOf(elementTypeOf(a)),
         nameOf(elementTypeOf(b)));
}

// Extents

bool Builder::assumeAtMost(const Dim &a, const Dim &b, StringRef what) {
  return symbols.assumeAtMost(a, b, explain(what));
}

void Builder::requireAtMost(const Dim &a, const Dim &b, StringRef what) {
  symbols.requireAtMost(a, b, explain(what));
}

void Builder::requireEqual(const Dim &a, const Dim &b, StringRef what) {
  if (a != b)
    symbols.requireEqual(a, b, explain(what));
}

void Builder::checkAtLaunch(const Dim &a, const Dim &b, StringRef what) const {
  symbols.checkAtLaunch(a, b, explain(what));
}

Dim Builder::divide(const Dim &a, const Dim &b, StringRef what) {
  if (std::optional<Dim> quotient = a.divideExactly(b))
    return *quotient;
  if (b == 0 || (a.isConstant() && b.isConstant()))
    fail("{}, but {} is not a multiple of {}", what.str(), a, b);
  Dim quotient = simplify(floorDiv(a, b));
  requireEqual(a, quotient * b, what);
  return quotient;
}

Value Builder::conform(Value x, int64_t axis, const Dim &extent, StringRef what) {
  requireEqual(shapeOf(x)[axis], extent, what);
  return slice(x, axis, 0, extent);
}

Value Builder::conform(Value x, ArrayRef<Dim> shape, StringRef what) {
  if (rankOf(x) != std::ssize(shape))
    fail("{}, but {} is not {}", what.str(), toString(shapeOf(x)), toString(shape));
  for (auto [axis, extent] : llvm::enumerate(shape))
    x = conform(x, static_cast<int64_t>(axis), extent, what);
  return x;
}

Dims Builder::broadcastShapes(ArrayRef<Dim> a, ArrayRef<Dim> b) {
  Dims shape(a.size() < b.size() ? b : a);
  for (auto [result, x, y] : llvm::zip(llvm::reverse(shape), llvm::reverse(a), llvm::reverse(b))) {
    if (x != 1 && y != 1 && x != y)
      requireEqual(x, y, fmt::format("{} and {} must broadcast", toString(a), toString(b)));
    result = x == 1 || (y != 1 && y.isConstant()) ? y : x;
  }
  return shape;
}

// Known values

std::optional<SmallVector<KnownElement>> Builder::getKnownElements(Value x) const {
  Premises premises;
  auto elements = graph::getKnownElements(x, symbols.getRanges(), &premises);
  if (elements)
    for (const Premise &premise : premises)
      checkAtLaunch(premise.lhs, premise.rhs, premise.what);
  return elements;
}

// Sources

Value Builder::constant(const onnx::Tensor &tensor) {
  auto type = getType(toDims(tensor.shape), getElementType(tensor.dataType));
  return createConstant(ops, loc, type, {tensor.bytes.data(), tensor.bytes.size()}, tensor.owner,
                        tensor.name);
}

Value Builder::constant(const Array &array) { return array.toConstant(ops, loc); }

Value Builder::reinterpret(graph::ConstantOp source, ArrayRef<Dim> shape, Type element) {
  return createConstant(ops, loc, getType(shape, element), getBytes(source), nullptr,
                        source.getName().value_or(""));
}

Value Builder::fill(ArrayRef<Dim> shape, Type element, double value) {
  Scalar scalar = isa<FloatType>(element) ? ofReal(value) : ofInteger(static_cast<int64_t>(value));
  return broadcast(constant({element, {}, {scalar}}), shape);
}

Value Builder::extent(const Dim &value) {
  if (value.hasOverflowed())
    fail("an extent overflows 64 bits");
  if (value.isConstant())
    return constant({i64(), {}, {ofInteger(value.constantTerm())}});
  symbols.noteRead(value);
  return ExtentOp::create(ops, loc, getType({}, i64()), value);
}

Value Builder::extents(ArrayRef<Dim> values) {
  if (!llvm::all_of(values, std::mem_fn(&Dim::isConstant)))
    return concat(
        llvm::map_to_vector(values, [&](const Dim &value) { return unsqueeze(extent(value), 0); }),
        0);
  Array array{i64(), {std::ssize(values)}, {}};
  for (const Dim &value : values)
    array.elements.push_back(ofInteger(value.constantTerm()));
  return constant(array);
}

Value Builder::iota(ArrayRef<Dim> shape, int64_t axis) {
  Dims placed(shape.size(), 1);
  placed[axis] = shape[axis];
  return reshape(IotaOp::create(ops, loc, getType(shape[axis], i64())), placed);
}

// Views

Value Builder::reshape(Value x, ArrayRef<Dim> shape) {
  if (shapeOf(x) == shape)
    return x;
  auto type = getType(shape, elementTypeOf(x));
  if (Dim count = typeOf(x).getNumElements(); count != type.getNumElements())
    x = conform(
        reshape(x, count), 0, type.getNumElements(),
        fmt::format("{} must have as many elements as {}", toString(shapeOf(x)), toString(shape)));
  return ReshapeOp::create(ops, loc, type, x);
}

Value Builder::reshapeAxes(Value x, int64_t begin, int64_t end, ArrayRef<Dim> extents) {
  Dims shape(shapeOf(x).take_front(begin));
  llvm::append_range(shape, extents);
  llvm::append_range(shape, shapeOf(x).drop_front(end));
  return reshape(x, shape);
}

Value Builder::mergeAxes(Value x, int64_t begin, int64_t end) {
  return reshapeAxes(x, begin, end, product(shapeOf(x).slice(begin, end - begin)));
}

Value Builder::repeat(Value x, int64_t axis, const Dim &count) {
  Dims shape(shapeOf(x));
  shape.insert(shape.begin() + axis, count);
  return broadcast(unsqueeze(x, axis), shape);
}

Value Builder::padRank(Value x, int64_t rank) {
  return reshapeAxes(x, rankOf(x), rankOf(x), Dims(rank - rankOf(x), 1));
}

Value Builder::transpose(Value x, ArrayRef<int64_t> permutation) {
  if (isIdentityPermutation(permutation))
    return x;
  return TransposeOp::create(
      ops, loc, typeOf(x).withShape(applyPermutation(shapeOf(x), permutation)), x, permutation);
}

Value Builder::moveAxis(Value x, int64_t from, int64_t to) {
  return transpose(x, computePermutationVector(rankOf(x), from, to));
}

Value Builder::broadcast(Value x, ArrayRef<Dim> shape) {
  if (shapeOf(x) == shape)
    return x;
  auto explanation = [&] {
    return fmt::format("{} must broadcast to {}", toString(shapeOf(x)), toString(shape));
  };
  if (rankOf(x) > std::ssize(shape))
    fail("{}, but has more axes", explanation());
  for (auto [axis, extent] : llvm::enumerate(shape.take_back(rankOf(x))))
    if (shapeOf(x)[axis] != 1 && shapeOf(x)[axis] != extent)
      x = conform(x, static_cast<int64_t>(axis), extent, explanation());
  return shapeOf(x) == shape ? x
                             : BroadcastOp::create(ops, loc, getType(shape, elementTypeOf(x)), x);
}

Value Builder::repeatIfSingle(Value x, ArrayRef<Dim> shape) {
  for (auto [axis, extent] : llvm::zip(llvm::reverse(llvm::seq(rankOf(x))), llvm::reverse(shape)))
    // A gather clamps its indices, so each of them finds a single element.
    if (symbols.allowRepeat(shapeOf(x)[axis], extent, explain("the shapes must broadcast")))
      x = take(x, axis, iota(extent, 0));
  return x;
}

Value Builder::slice(Value x, int64_t axis, const Dim &start, const Dim &count, int64_t step) {
  Dims shape(shapeOf(x)), starts(shape.size());
  if (start == 0 && step == 1 && count == shape[axis])
    return x;
  if (start.hasOverflowed())
    fail("an index overflows 64 bits");
  Extents steps(shape.size(), 1);
  shape[axis] = count;
  starts[axis] = start;
  steps[axis] = count == 0 || count == 1 ? 1 : step;
  return SliceOp::create(ops, loc, getType(shape, elementTypeOf(x)), x, ArrayRef(starts), steps);
}

Value Builder::concat(ArrayRef<Value> parts, int64_t axis) {
  Dims shape(shapeOf(parts.front()));
  std::vector<Term> total;
  SmallVector<Value> inputs;
  for (Value part : parts) {
    requireSameType(parts.front(), part);
    if (rankOf(part) == std::ssize(shape))
      shape[axis] = shapeOf(part)[axis];
    part = conform(part, shape, "the inputs must agree off the joined axis");
    llvm::append_range(total, shape[axis].terms());
    if (shape[axis] != 0)
      inputs.push_back(part);
  }
  if (inputs.size() < 2)
    return inputs.empty() ? parts.front() : inputs.front();
  shape[axis] = Dim::sum(std::move(total));
  return ConcatOp::create(ops, loc, getType(shape, elementTypeOf(parts.front())), inputs, axis);
}

Value Builder::pad(Value x, int64_t axis, const Dim &before, const Dim &after, Value value) {
  auto margin = [&](const Dim &extent) {
    Dims shape(shapeOf(x));
    shape[axis] = extent;
    return broadcast(value, shape);
  };
  return concat({margin(before), x, margin(after)}, axis);
}

Value Builder::unfold(Value x, ArrayRef<WindowAxis> axes) {
  auto each = [&](auto member) { return llvm::map_to_vector<4>(axes, std::mem_fn(member)); };
  Dims shape(shapeOf(x).drop_back(axes.size() + 1));
  llvm::append_range(shape, each(&WindowAxis::count));
  llvm::append_range(shape, each(&WindowAxis::taps));
  shape.push_back(shapeOf(x).back());
  return UnfoldOp::create(ops, loc, getType(shape, elementTypeOf(x)), x, each(&WindowAxis::stride),
                          each(&WindowAxis::dilation), each(&WindowAxis::before),
                          each(&WindowAxis::after));
}

// Computation

Value Builder::mapAll(Type element, ArrayRef<Value> operands,
                      function_ref<Expr(ArrayRef<Expr>)> formula) {
  Dims shape;
  SmallVector<Value> inputs(operands);
  for (Value &input : inputs) {
    for (Value other : operands)
      input = repeatIfSingle(input, shapeOf(other));
    shape = broadcastShapes(shape, shapeOf(input));
  }
  for (Value &input : inputs)
    input = broadcast(input, shape);
  auto body = [&](OpBuilder &builder, Location, ValueRange arguments) {
    SmallVector<Expr> elements;
    for (auto [argument, input] : llvm::zip(arguments, inputs))
      elements.emplace_back(builder, argument, elementTypeOf(input).isUnsignedInteger(64));
    Expr result = formula(elements);
    bool isNarrowInteger = isa<IntegerType>(element) && getComputeType(element) != element;
    return (isNarrowInteger ? result.cast(element) : result).getValue();
  };
  return MapOp::create(ops, loc, getType(shape, element), inputs, body);
}

Value Builder::cast(Value x, Type element, CodeRounding rounding) {
  if (elementTypeOf(x) == element)
    return x;
  return map(element, {x}, [&](Expr a) { return a.cast(element, rounding); });
}

Value Builder::store(Value x, Type element) {
  if (elementTypeOf(x) == element || typeOf(x).getComputeType() != getComputeType(element))
    return cast(x, element);
  return map(element, {x}, [](Expr a) { return a; });
}

Value Builder::reduce(ReduceKind kind, Value x, int64_t axis, Type element) {
  element = element ? element : wideTypeOf(x);
  if (elementTypeOf(x).isUnsignedInteger(64) &&
      (kind == ReduceKind::Max || kind == ReduceKind::Min)) {
    // The primitive compares signed numbers, which are in the same order once the top bit flips.
    auto flip = [](Expr a) { return a ^ -0x1p63; };
    return map(element, {reduce(kind, map(i64(), {x}, flip), axis)}, flip);
  }
  Dims shape(shapeOf(x));
  shape[axis] = 1;
  return ReduceOp::create(ops, loc, getType(shape, element), kind, x, axis);
}

Value Builder::mean(Value x, int64_t axis) {
  Value sum = reduce(ReduceKind::Sum, x, axis);
  if (std::optional<int64_t> count = shapeOf(x)[axis].getConstant())
    return map({sum}, [&](Expr total) { return total / static_cast<double>(*count); });
  return map({sum, extent(shapeOf(x)[axis])},
             [&](Expr total, Expr count) { return total / count.cast(elementTypeOf(sum)); });
}

Value Builder::softmax(Value x, int64_t axis, Type element) {
  Value weights =
      map({reduce(ReduceKind::Max, x, axis), x}, [](Expr top, Expr a) { return exp(a - top); });
  return map(element, {weights, reduce(ReduceKind::Sum, weights, axis)}, std::divides());
}

Value Builder::smallLogSum(Value shifted, int64_t axis) {
  auto sum = [&](auto term) { return reduce(ReduceKind::Sum, map({shifted}, term), axis); };
  Value tops = sum([](Expr a) { return select(equal(a, 0), a.like(1), 0); });
  Value rest = sum([](Expr a) { return select(equal(a, 0), 0, exp(a)); });
  return map({tops, rest},
             [](Expr count, Expr total) { return (count - 1 + total).apply<math::Log1pOp>(); });
}

Value Builder::scan(Value x, int64_t axis) {
  // Narrow integers are summed in the compute type. Only a map can wrap them to their own width.
  Type element = elementTypeOf(x);
  Value terms = isa<FloatType>(element) ? x : cast(x, getComputeType(element));
  return store(ScanOp::create(ops, loc, terms.getType(), terms, axis), element);
}

Value Builder::matmul(Value a, Value b, Type element) {
  requireSameType(a, b);
  Value y =
      multiplyMatrices(rankOf(a) == 1 ? unsqueeze(a, 0) : a, rankOf(b) == 1 ? unsqueeze(b, 1) : b,
                       element ? element : elementTypeOf(a));
  if (rankOf(a) == 1)
    y = squeeze(y, rankOf(y) - 2);
  return rankOf(b) == 1 ? squeeze(y, rankOf(y) - 1) : y;
}

Value Builder::multiplyMatrices(Value a, Value b, Type element) {
  requireEqual(shapeOf(a).back(), shapeOf(b)[rankOf(b) - 2], "the inner dimensions must agree");
  b = slice(b, rankOf(b) - 2, 0, shapeOf(a).back());
  Dims batch = broadcastShapes(shapeOf(a).drop_back(2), shapeOf(b).drop_back(2));
  auto batched = [&](const Dim &rows, const Dim &columns) {
    Dims shape = batch;
    shape.append({rows, columns});
    return shape;
  };
  Dim m = shapeOf(a)[rankOf(a) - 2], k = shapeOf(a).back(), n = shapeOf(b).back();

  // Tensor cores take neither wide integers nor doubles, so those use a map and a reduction.
  bool areCodes = elementTypeOf(a).isSignlessInteger(16) && element.isSignlessInteger(32);
  if (!typeOf(a).getComputeType().isF32() && !areCodes) {
    Value columns = unsqueeze(moveAxis(b, rankOf(b) - 1, rankOf(b) - 2), rankOf(b) - 2);
    Value terms = map({unsqueeze(a, rankOf(a) - 1), columns}, std::multiplies<>());
    return store(reshape(reduce(ReduceKind::Sum, terms, rankOf(terms) - 1), batched(m, n)),
                 element);
  }
  // With a single right-hand matrix, fold the batch into the rows of one product.
  if (product(shapeOf(b).drop_back(2)) == 1) {
    a = mergeAxes(a, 0, rankOf(a) - 1);
    Value tall =
        DotOp::create(ops, loc, getType({shapeOf(a)[0], n}, element), a, reshape(b, {k, n}));
    return reshape(tall, batched(m, n));
  }
  a = broadcast(a, batched(m, k));
  b = broadcast(b, batched(k, n));
  return DotOp::create(ops, loc, getType(batched(m, n), element), a, b);
}

void Builder::broadcastIndices(MutableArrayRef<Subscript> subscripts, ArrayRef<Dim> shape) {
  for (Subscript &subscript : subscripts)
    if (subscript.index)
      subscript.index = broadcast(subscript.index, shape);
}

Value Builder::fourier(Value signals, int64_t bins, bool isInverse) {
  Dim rows = shapeOf(signals)[0];
  auto op = FourierOp::create(ops, loc, getType({rows, bins, 2}, f32()), signals,
                              Dims{rows, 2 * bins}, isInverse);
  OpBuilder body(ops.getContext());
  Value part = body.createBlock(&op.getBodyRegion(), {}, f32(), loc)->getArgument(0);
  StoreOp::create(body, loc, part,
                  Address{.offset = 2 * bins * Dim::coordinate(0) + Dim::coordinate(1)});
  return op.getResult(0);
}

Value Builder::gather(Value source, ArrayRef<Dim> shape, SmallVector<Subscript> subscripts) {
  auto type = getType(shape, elementTypeOf(source));
  if (typeOf(source).getNumElements() == 0)
    requireEqual(type.getNumElements(), 0, "nothing can be gathered from an empty tensor");
  broadcastIndices(subscripts, shape);
  return GatherOp::create(ops, loc, shape, source, subscripts);
}

Value Builder::scatter(Value updates, Value dest, SmallVector<Subscript> subscripts,
                       std::optional<ReduceKind> combine) {
  requireSameType(updates, dest);
  broadcastIndices(subscripts, shapeOf(updates));
  Type element = elementTypeOf(dest);
  if (!combine || canCombineInPlace(element))
    return ScatterOp::create(ops, loc, updates, dest, subscripts, combine);
  // The primitive takes whole signed words. Those of ui64 keep their order if the top bit flips.
  bool flips =
      element.isUnsignedInteger(64) && (combine == ReduceKind::Max || combine == ReduceKind::Min);
  auto recode = [&](Value x, Type to) {
    return flips ? map(to, {x}, [](Expr a) { return a ^ -0x1p63; }) : cast(x, to);
  };
  Type word = getComputeType(element);
  return recode(scatter(recode(updates, word), recode(dest, word), subscripts, combine), element);
}

Value Builder::take(Value source, int64_t axis, Value indices) {
  Dims shape(shapeOf(source).take_front(axis));
  llvm::append_range(shape, shapeOf(indices));
  llvm::append_range(shape, shapeOf(source).drop_front(axis + 1));
  SmallVector<Subscript> subscripts;
  for (int64_t i = 0; i < rankOf(source); ++i)
    subscripts.push_back({.axis = i < axis ? i : i + rankOf(indices) - 1});
  subscripts[axis] = {padRank(indices, std::ssize(shape) - axis)};
  return gather(source, shape, subscripts);
}

} // namespace warpsmith::import
