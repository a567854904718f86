#include "compiler/import/Node.h"

#include "compiler/import/Operators.h"

using namespace mlir;

namespace warpsmith::import {
namespace {

bool isOfKind(Type type, Kinds kinds) {
  if (type.isInteger(1))
    return kinds & Bools;
  // ONNX moves and converts these, and has no arithmetic on them.
  if (type.isFloat(8) || type.getIntOrFloatBitWidth() < 8)
    return kinds == Anything;
  if (isa<FloatType>(type))
    return kinds & Floats;
  if (type.isSignlessInteger(32) || type.isSignlessInteger(64))
    return kinds & Indices;
  return (kinds & Integers) == Integers;
}

const char *describe(Kinds kinds) {
  switch (kinds) {
  case Bools:
    return "booleans";
  case Floats:
    return "floats";
  case Indices:
    return "i32 or i64";
  case Integers:
    return "integers";
  default:
    return "numbers";
  }
}

} // namespace

bool Node::hasInput(size_t index) const {
  return index < inputs.size() && inputs[index] != Binding(Value());
}

const Binding &Node::binding(size_t index) const {
  if (!hasInput(index))
    fail("input {} is missing", index);
  return inputs[index];
}

const Sequence &Node::sequenceInput(size_t index) const {
  const auto *sequence = std::get_if<Sequence>(&binding(index));
  if (!sequence)
    fail("input {} must be a sequence, not a tensor", index);
  return *sequence;
}

Value Node::input(size_t index, Kinds kinds) const {
  const auto *tensor = std::get_if<Value>(&binding(index));
  if (!tensor)
    fail("input {} must be a tensor, not a sequence", index);
  if (!isOfKind(elementTypeOf(*tensor), kinds))
    fail("input {} must hold {}, not {}", index, describe(kinds), nameOf(elementTypeOf(*tensor)));
  return *tensor;
}

Value Node::optionalInput(size_t index, Kinds kinds) const {
  return hasInput(index) ? input(index, kinds) : Value();
}

Value Node::input(size_t index, Kinds kinds, int64_t least, int64_t most) const {
  Value x = input(index, kinds);
  if (rankOf(x) < least || rankOf(x) > most)
    fail("input {} must have {} {} axes, but its shape is {}", index,
         rankOf(x) < least ? "at least" : "at most", rankOf(x) < least ? least : most,
         graph::toString(shapeOf(x)));
  return x;
}

Value Node::inputLike(size_t index, Value other) const {
  requireSameType(other, input(index));
  return input(index);
}

Value Node::scalarInput(size_t index, Kinds kinds) { return reshape(input(index, kinds), {}); }

SmallVector<graph::KnownElement> Node::knownInput(size_t index, Kinds kinds) const {
  Value tensor = input(index, kinds);
  auto elements = getKnownElements(tensor);
  if (!elements && !graph::dependsOnInputs(tensor))
    fail("input {} decides a shape, but is computed in a way that cannot be followed; it may help "
         "to fix dynamic dimensions with --dim",
         index);
  if (!elements)
    fail(
        "input {} must follow from constants and shapes, not from the values of the model's inputs",
        index);
  return *elements;
}

bool Node::dependsOnData(size_t index) const {
  return !getKnownElements(input(index)) && graph::dependsOnInputs(input(index));
}

Value Node::elementOf(Value integers, int64_t position) {
  return cast(reshape(slice(mergeAxes(integers, 0, rankOf(integers)), 0, position, 1), {}), i64());
}

Dims Node::dimsInput(size_t index, Resolver resolve) {
  if (!dependsOnData(index))
    return llvm::map_to_vector<4>(
        knownInput(index, Integers),
        [&](const graph::KnownElement &known) { return simplify(known.numerator); });
  constexpr int64_t mostRead = 64;
  Value given = input(index, Integers);
  given = cast(mergeAxes(given, 0, rankOf(given)), i64());
  int64_t count = shapeOf(given)[0].getConstant().value_or(INT64_MAX);
  if (count > mostRead)
    fail("input {} decides a shape and depends on data, so it must have a constant number of "
         "elements up to {}, not {}",
         index, mostRead, shapeOf(given)[0]);
  Value resolved = resolve ? resolve(given) : given;
  Dims dims;
  for (int64_t i = 0; i < count; ++i) {
    std::optional<Dim> known = getKnownDim(elementOf(given, i));
    dims.push_back(
        known ? *known
              : measure(elementOf(resolved, i), {}, count > 1 ? fmt::format(".{}", i) : ""));
  }
  return dims;
}

Dims Node::shapeInput(size_t index, Resolver resolve) {
  Dims shape = dimsInput(index, resolve);
  for (const Dim &extent : shape)
    requireAtMost(0, extent, "an extent must not be negative");
  return shape;
}

Extents Node::integersInput(size_t index) const {
  Extents values;
  for (const graph::KnownElement &known : knownInput(index, Integers)) {
    Dim dim = simplify(known.numerator);
    if (!dim.isConstant())
      fail("input {} must be constant, not {}; fix that with --dim", index, dim);
    values.push_back(dim.constantTerm());
  }
  return values;
}

int64_t Node::integerInput(size_t index) const {
  Extents values = integersInput(index);
  if (values.size() != 1)
    fail("input {} must have one element, not {}", index, values.size());
  return values.front();
}

Extents Node::integersFrom(StringRef attribute, size_t index) const {
  return hasInput(index) ? integersInput(index) : integers(attribute, {});
}

int64_t Node::integer(StringRef name, int64_t otherwise) const {
  return has(name) ? get<int64_t>(name) : otherwise;
}

double Node::real(StringRef name, double otherwise) const {
  return has(name) ? get<double>(name) : otherwise;
}

Extents Node::integers(StringRef name, ArrayRef<int64_t> otherwise) const {
  return Extents(has(name) ? ArrayRef(get<std::vector<int64_t>>(name)) : otherwise);
}

int64_t Node::count(StringRef name, std::optional<int64_t> otherwise) const {
  int64_t value = otherwise ? integer(name, *otherwise) : get<int64_t>(name);
  if (value < 1 || value > INT32_MAX)
    fail("attribute '{}' must be from 1 to {}, not {}", name.str(), INT32_MAX, value);
  return value;
}

onnx::Attributes Node::pick(StringRef names) const {
  onnx::Attributes picked;
  for (const auto &attribute : attributes)
    if (llvm::is_contained(llvm::split(names, ' '), attribute.first))
      picked.insert(attribute);
  return picked;
}

StringRef Node::choice(StringRef name, ArrayRef<StringRef> choices) const {
  StringRef value = has(name) ? get<std::string>(name) : choices.front();
  if (!llvm::is_contained(choices, value))
    fail("attribute '{}' must be one of {}, not '{}'", name.str(), llvm::join(choices, ", "),
         value.str());
  return value;
}

int64_t Node::checkAxis(int64_t axis, int64_t rank) const {
  if (axis < -rank || axis >= rank)
    fail("there is no axis {} among {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Extents Node::checkAxes(ArrayRef<int64_t> axes, int64_t rank) const {
  Extents checked;
  for (int64_t axis : axes) {
    if (llvm::is_contained(checked, checkAxis(axis, rank)))
      fail("axis {} is given twice", axis);
    checked.push_back(checkAxis(axis, rank));
  }
  return checked;
}

int64_t Node::axisOf(Value x, int64_t otherwise) const {
  return checkAxis(integer("axis", otherwise), rankOf(x));
}

std::pair<Value, int64_t> Node::getSoftmaxAxis(Value x) {
  int64_t axis = axisOf(x, opset < 13 ? 1 : -1);
  return {opset < 13 ? mergeAxes(x, axis, rankOf(x)) : x, axis};
}

SmallVector<Value> Node::applyAll(StringRef op, ArrayRef<Value> operands,
                                  const onnx::Attributes &given) {
  Node inner(*this, newestOpset, {operands.begin(), operands.end()}, given, {{.isRead = true}},
             expand, call);
  if (const Operator *written = findOperator(op))
    written->import(inner);
  else
    inner.outputs = expand(op, inner.inputs, given);
  return llvm::map_to_vector(inner.outputs,
                             [](const Binding &output) { return std::get<Value>(output); });
}

} // namespace warpsmith::import
