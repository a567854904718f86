// Matches one call's tensors with the manifest, which gives every expression its value.

#pragma once

#include "runtime/Manifest.h"
#include "runtime/TensorRef.h"

namespace warpsmith::runtime {

class Bindings {
public:
  /// Refuses tensors of the wrong count, type, rank, extents or strides, and a broken constraint.
  /// Addresses are only compared. Without `outputs`, what depends on them has no value.
  Bindings(const Manifest &manifest, int smCount, std::span<const TensorRef> inputs,
           std::optional<std::span<const TensorRef>> outputs, uint32_t seed = 0);

  /// Gives a value to a symbol that the run sets.
  void set(uint32_t symbol, int64_t value);
  /// Refuses a constraint that is broken.
  void checkConstraint(const Constraint &constraint) const;

  /// Refuses an expression that overflows.
  int64_t operator[](ExprId id) const {
    if (!isKnown(id))
      refuseOverflow(id);
    return values[static_cast<size_t>(id)];
  }

  std::vector<int64_t> shapeOf(const Tensor &tensor) const;
  /// The position of the first variant whose guard holds.
  size_t chooseVariant(const Operation &operation) const;
  /// "batch=2, seq=128"
  std::string describeSymbols() const;

private:
  /// Marks a value that overflowed or depends on an unbound symbol. It propagates to its users, and
  /// is an error only when read, since it may belong to another target or variant.
  static constexpr int64_t unknown = INT64_MIN;

  struct BoundSymbol {
    int64_t value = unknown;
    /// Where the value came from.
    const Tensor *input = nullptr;
    size_t axis = 0;
  };

  bool isKnown(ExprId id) const { return values[static_cast<size_t>(id)] != unknown; }
  [[noreturn]] void refuseOverflow(ExprId id) const;

  void bindSymbols();
  bool solveInputAxes();
  bool solve(const Tensor &input, size_t axis, int64_t extent);
  void evaluateAll();
  int64_t evaluate(const Expr &expr) const;
  bool sharesInput(size_t output) const;

  void checkExtents(std::string_view role, const Tensor &declared, const TensorRef &given) const;
  void checkStrides(std::string_view role, const Tensor &declared, const TensorRef &given) const;
  void checkRange(size_t symbol) const;
  bool holds(const Constraint &constraint) const;
  std::string explain(ExprId id) const;
  std::string describeSource(size_t symbol) const;

  const Manifest &manifest;
  int smCount;
  uint32_t seed;
  std::span<const TensorRef> inputs, outputs;
  std::vector<BoundSymbol> symbols;
  std::vector<int64_t> values;
  /// The expressions that mention each symbol that has been set. A loop sets its own many times.
  std::map<uint32_t, std::vector<size_t>> dependents;
};

} // namespace warpsmith::runtime
