// The launch plan's integer expressions: one table, in which operands precede their users.

#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

namespace warpsmith::runtime {

/// A position in an `ExprTable`. Every table starts with these two constants.
enum class ExprId : uint32_t { Zero, One };

enum class ExprOp : uint8_t {
  Constant,     ///< the value `a`
  Symbol,       ///< `Manifest::symbols[a]`
  SmCount,      ///< the card's number of multiprocessors
  InputStride,  ///< the caller's stride, in elements, of axis `b` of input `a`
  OutputStride, ///< likewise for output `a`
  SharesInput,  ///< whether kernels see output `a` at the address of the input that it may share
  Seed,         ///< the run's seed for random numbers
  // The rest combine the expressions at positions `a` and `b`.
  Add,
  Mul,
  FloorDiv, ///< division by 0 gives 0
  Min,
  Max,
  Equal, ///< comparisons give 0 or 1
  LessEqual,
  And,
};

struct Expr {
  ExprOp op = ExprOp::Constant;
  int64_t a = 0, b = 0;

  bool isBinary() const { return op >= ExprOp::Add; }
  ExprId lhs() const { return static_cast<ExprId>(a); }
  ExprId rhs() const { return static_cast<ExprId>(b); }
  auto operator<=>(const Expr &) const = default;
};

/// Applies a binary operation. Gives nothing if the result does not fit in 64 bits.
std::optional<int64_t> applyBinary(ExprOp op, int64_t lhs, int64_t rhs);

/// The builders fold constants and identities, and equal expressions get the same id.
class ExprTable {
public:
  ExprTable();

  ExprId constant(int64_t value) { return intern({ExprOp::Constant, value}); }
  ExprId symbol(uint32_t index) { return intern({ExprOp::Symbol, index}); }
  ExprId smCount() { return intern({ExprOp::SmCount}); }
  ExprId seed() { return intern({ExprOp::Seed}); }
  ExprId inputStride(uint32_t input, uint32_t axis) {
    return intern({ExprOp::InputStride, input, axis});
  }
  ExprId outputStride(uint32_t output, uint32_t axis) {
    return intern({ExprOp::OutputStride, output, axis});
  }
  ExprId sharesInput(uint32_t output) { return intern({ExprOp::SharesInput, output}); }

  ExprId binary(ExprOp op, ExprId lhs, ExprId rhs);
  ExprId add(ExprId lhs, ExprId rhs) { return binary(ExprOp::Add, lhs, rhs); }
  ExprId mul(ExprId lhs, ExprId rhs) { return binary(ExprOp::Mul, lhs, rhs); }
  ExprId floorDiv(ExprId lhs, ExprId rhs) { return binary(ExprOp::FloorDiv, lhs, rhs); }
  ExprId min(ExprId lhs, ExprId rhs) { return binary(ExprOp::Min, lhs, rhs); }
  ExprId max(ExprId lhs, ExprId rhs) { return binary(ExprOp::Max, lhs, rhs); }
  ExprId equal(ExprId lhs, ExprId rhs) { return binary(ExprOp::Equal, lhs, rhs); }
  ExprId lessEqual(ExprId lhs, ExprId rhs) { return binary(ExprOp::LessEqual, lhs, rhs); }
  ExprId both(ExprId lhs, ExprId rhs) { return binary(ExprOp::And, lhs, rhs); }

  ExprId sub(ExprId lhs, ExprId rhs) { return add(lhs, mul(rhs, constant(-1))); }
  /// For a divisor that is positive.
  ExprId ceilDiv(ExprId lhs, ExprId rhs) { return floorDiv(add(lhs, add(rhs, constant(-1))), rhs); }
  ExprId mod(ExprId lhs, ExprId rhs) { return sub(lhs, mul(floorDiv(lhs, rhs), rhs)); }

  /// Adds `expr` as it is, without folding or merging. This is how a table is read back.
  ExprId append(Expr expr);

  const Expr &operator[](ExprId id) const { return exprs[static_cast<size_t>(id)]; }
  std::optional<int64_t> constantValue(ExprId id) const;
  std::span<const Expr> all() const { return exprs; }

private:
  ExprId intern(Expr expr);

  std::vector<Expr> exprs;
  std::map<Expr, ExprId> ids;
};

} // namespace warpsmith::runtime
