#include "compiler/description/Invocation.h"

#include "support/Error.h"
#include "support/HostTensor.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

namespace warpsmith::description {

/// Doubles hold every integer up to here.
static constexpr int64_t largestInteger = int64_t{1} << 53;

int64_t Tensor::offsetOf(uint32_t index) const {
  int64_t offset = 0;
  for (int axis = 0; axis < rank(); ++axis)
    offset += coordinate(index, axis) * strides[axis];
  return offset;
}

std::optional<uint32_t> Tensor::indexAt(int64_t offset) const {
  int64_t index = 0;
  // Each stride exceeds the reach of all smaller ones, so the largest that fits is always right.
  for (int64_t below = INT64_MAX; offset > 0;) {
    int next = -1;
    for (int axis = 0; axis < rank(); ++axis)
      if (shape[axis] > 1 && strides[axis] < below && (next < 0 || strides[axis] > strides[next]))
        next = axis;
    if (next < 0 || offset / strides[next] >= shape[next])
      return std::nullopt;
    below = strides[next];
    index += offset / below * denseStrides[next];
    offset %= below;
  }
  return index;
}

std::string Tensor::describe(uint32_t index) const {
  std::vector<int64_t> coordinates(rank());
  for (int axis = 0; axis < rank(); ++axis)
    coordinates[axis] = coordinate(index, axis);
  return name + formatShape(coordinates);
}

/// Whether each stride steps past everything that the smaller strides reach.
static bool areAxesNested(const Tensor &tensor) {
  std::vector<int> axes(tensor.rank());
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::sort(axes, {}, [&](int axis) { return tensor.strides[axis]; });
  int64_t reach = 0;
  for (int axis : axes) {
    if (tensor.shape[axis] > 1 && tensor.strides[axis] <= reach)
      return false;
    reach += (tensor.shape[axis] - 1) * tensor.strides[axis];
  }
  return true;
}

Invocation::Invocation(Description described, const Dimensions &given)
    : description(std::move(described)) {
  // A given dimension becomes a default, so that one which nothing uses can be told apart.
  for (const auto &[name, value] : given)
    description.dims.insert_or_assign(
        name, Quantity{{.number = static_cast<double>(value)}, description.grid.front().place});

  grid = evaluateExtent(description.grid);
  block = evaluateExtent(description.block);
  if (const std::optional<Quantity> &bytes = description.sharedBytes) {
    resolveAllIn(bytes->expression, *bytes);
    sharedBytes = evaluateInteger(*bytes, 0, INT32_MAX);
  }
  for (const Description::Tensor &tensor : description.tensors)
    tensors.push_back(evaluateTensor(tensor));
  for (const Description::Parameter &parameter : description.parameters)
    for (const Description::Field &field : parameter.fields)
      if (field.value) {
        resolveAllIn(field.value->expression, *field.value);
        evaluateScalar(field);
      }
  for (const auto &[name, value] : given)
    if (!dims.contains(name))
      refuse("it does not use the dimension '{}', which --dim sets", name);
}

void Invocation::resolve(const std::string &name, const Quantity &user, size_t depth) {
  if (dims.contains(name))
    return;
  auto found = description.dims.find(name);
  if (found == description.dims.end())
    user.place.reject(fmt::format("needs the dimension '{0}': give --dim {0}=N", name));
  const Quantity &definition = found->second;
  if (depth > description.dims.size())
    definition.place.reject("is defined in terms of itself");
  resolveAllIn(definition.expression, definition, depth + 1);
  dims[name] = evaluateInteger(definition, -largestInteger, largestInteger);
}

void Invocation::resolveAllIn(const Expression &expression, const Quantity &user, size_t depth) {
  if (expression.isDimension())
    resolve(expression.name, user, depth);
  for (const Expression &operand : expression.operands)
    resolveAllIn(operand, user, depth);
}

double Invocation::evaluate(const Quantity &quantity) const {
  return quantity.expression.evaluate(
      [&](const std::string &name) { return static_cast<double>(dims.at(name)); });
}

int64_t Invocation::evaluateInteger(const Quantity &quantity, int64_t least, int64_t most) const {
  double value = evaluate(quantity);
  if (value != std::floor(value) || value < double(least) || value > double(most))
    quantity.place.reject(
        fmt::format("is {}, but must be a whole number from {} to {}", value, least, most));
  return static_cast<int64_t>(value);
}

std::array<uint32_t, 3> Invocation::evaluateExtent(std::span<const Quantity> quantities) {
  std::array<uint32_t, 3> extent{1, 1, 1};
  for (size_t axis = 0; axis < quantities.size(); ++axis) {
    resolveAllIn(quantities[axis].expression, quantities[axis]);
    extent[axis] = evaluateInteger(quantities[axis], 1, INT32_MAX);
  }
  return extent;
}

Tensor Invocation::evaluateTensor(const Description::Tensor &described) {
  auto evaluateAll = [&](const std::vector<Quantity> &quantities, int64_t least) {
    std::vector<int64_t> values;
    for (const Quantity &quantity : quantities) {
      resolveAllIn(quantity.expression, quantity);
      values.push_back(evaluateInteger(quantity, least, INT32_MAX));
    }
    return values;
  };
  Tensor tensor{described.name, described.role, described.type, evaluateAll(described.shape, 1),
                evaluateAll(described.strides, 0)};
  if (elementCount(tensor.shape).value_or(INT64_MAX) > INT32_MAX)
    refuse("tensor '{}' has more than {} elements", tensor.name, INT32_MAX);
  tensor.denseStrides.assign(tensor.rank(), 1);
  for (int axis = tensor.rank() - 1; axis > 0; --axis)
    tensor.denseStrides[axis - 1] = tensor.denseStrides[axis] * tensor.shape[axis];
  if (tensor.strides.empty())
    tensor.strides = tensor.denseStrides;
  for (int axis = 0; axis < tensor.rank(); ++axis)
    if (tensor.shape[axis] == 1)
      tensor.strides[axis] = tensor.denseStrides[axis];
  if (!areAxesNested(tensor))
    refuse("the axes of tensor '{}' overlap: it has the shape {} and the strides {}", tensor.name,
           formatShape(tensor.shape), formatShape(tensor.strides));
  if (tensor.offsetOf(tensor.size() - 1) >= INT32_MAX)
    refuse("tensor '{}' spans more than {} elements", tensor.name, INT32_MAX);
  return tensor;
}

double Invocation::evaluateScalar(const Description::Field &field) const {
  double value = evaluate(*field.value), stored = roundTo(field.type, value);
  bool fits = isFloat(field.type) ? std::isfinite(stored)
                                  : stored == value && std::abs(value) <= double(largestInteger);
  if (!fits)
    field.value->place.reject(
        fmt::format("is {}, which the type {} cannot hold", value, nameOf(field.type)));
  return stored;
}

void Invocation::checkParameters(std::span<const uint32_t> sizes) const {
  if (sizes.size() != description.parameters.size())
    refuse("it has {} parameters, but the kernel takes {}", description.parameters.size(),
           sizes.size());
  for (size_t index = 0; index < sizes.size(); ++index) {
    const Description::Parameter &parameter = description.parameters[index];
    for (const Description::Field &field : parameter.fields) {
      int64_t end = field.offset + byteSize(field.type, 1);
      if (parameter.isStructure ? end > sizes[index] : end != sizes[index])
        field.place.reject(fmt::format("ends at byte {}, but the kernel's parameter has {} bytes",
                                       end, sizes[index]));
    }
  }
}

Arguments Invocation::packParameters(std::span<const uint32_t> sizes,
                                     std::span<const uint64_t> addresses) const {
  checkParameters(sizes);
  Arguments packed;
  for (const Description::Parameter &parameter : description.parameters) {
    Bytes &bytes = packed.values.emplace_back(sizes[packed.values.size()]);
    packed.pointers.push_back(bytes.data());
    for (const Description::Field &field : parameter.fields) {
      if (field.value)
        storeElement(field.type, &bytes[field.offset], 0, evaluateScalar(field));
      else if (field.tensor)
        std::memcpy(&bytes[field.offset], &addresses[*field.tensor], sizeof(uint64_t));
    }
  }
  return packed;
}

std::vector<std::string> Invocation::describeScalars() const {
  std::vector<std::string> scalars;
  for (size_t index = 0; index < description.parameters.size(); ++index) {
    const Description::Parameter &parameter = description.parameters[index];
    for (const Description::Field &field : parameter.fields) {
      if (!field.value)
        continue;
      std::string place = parameter.isStructure ? fmt::format("#{}+{}", index, field.offset)
                                                : fmt::format("#{}", index);
      double value = evaluateScalar(field);
      scalars.push_back(fmt::format("{}={}", field.name.empty() ? place : field.name,
                                    field.type == ElementType::F32
                                        ? fmt::to_string(static_cast<float>(value))
                                        : fmt::to_string(value)));
    }
  }
  return scalars;
}

} // namespace warpsmith::description
