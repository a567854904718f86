// A launch description with a value for every dimension: one definite call of the kernel.

#pragma once

#include "compiler/description/Description.h"

#include <array>

namespace warpsmith::description {

/// An element has an *index*, in row-major order, and an *offset* in memory, in elements. The two
/// are the same in a dense tensor.
struct Tensor {
  int rank() const { return static_cast<int>(shape.size()); }
  int64_t size() const { return denseStrides.front() * shape.front(); }
  bool isDense() const { return strides == denseStrides; }
  /// From the first element to the end of the last.
  int64_t bytes() const { return byteSize(type, offsetOf(size() - 1) + 1); }

  uint32_t coordinate(uint32_t index, int axis) const {
    return index / static_cast<uint32_t>(denseStrides[axis]) % static_cast<uint32_t>(shape[axis]);
  }
  int64_t offsetOf(uint32_t index) const;
  /// Nothing in a gap between the elements.
  std::optional<uint32_t> indexAt(int64_t offset) const;
  /// "q[0, 3, 1, 17]"
  std::string describe(uint32_t index) const;

  std::string name;
  Role role;
  ElementType type;
  std::vector<int64_t> shape, strides, denseStrides;
};

using Dimensions = std::map<std::string, int64_t>;
using Bytes = std::vector<std::byte>;

/// The bytes of each parameter, and the pointers to them that a launch takes.
struct Arguments {
  std::vector<Bytes> values;
  std::vector<void *> pointers;
};

class Invocation {
public:
  /// `given` overrides the description's dimensions.
  Invocation(Description description, const Dimensions &given);

  /// Refuses unless the description suits a kernel whose parameters have these sizes.
  void checkParameters(std::span<const uint32_t> sizes) const;
  /// For tensors that lie at `addresses`.
  Arguments packParameters(std::span<const uint32_t> sizes,
                           std::span<const uint64_t> addresses) const;
  /// Each as "scale=0.125". A field without a name is called by its place.
  std::vector<std::string> describeScalars() const;

  Dimensions dims;
  std::array<uint32_t, 3> grid, block;
  uint32_t sharedBytes = 0;
  std::vector<Tensor> tensors;

private:
  void resolve(const std::string &name, const Quantity &user, size_t depth);
  void resolveAllIn(const Expression &expression, const Quantity &user, size_t depth = 0);
  double evaluate(const Quantity &quantity) const;
  int64_t evaluateInteger(const Quantity &quantity, int64_t least, int64_t most) const;
  std::array<uint32_t, 3> evaluateExtent(std::span<const Quantity> quantities);
  Tensor evaluateTensor(const Description::Tensor &described);
  double evaluateScalar(const Description::Field &field) const;

  Description description;
};

} // namespace warpsmith::description
