// How an element of an output is computed, with no mention of which element it is. Formulas are
// unique in their pool, so two elements are computed alike if they have the same pointer.

#pragma once

#include "compiler/retarget/trace/Terms.h"

#include <mutex>
#include <set>

namespace warpsmith::retarget {

struct Formula {
  /// Whether it reads tensors: it is an `Element`, a `Product`, an `Attention` or a `LogSumExp`.
  bool isSource() const { return op == Op::Element || op >= Op::Product; }
  int tensorCount() const { return op == Op::Element ? 1 : op == Op::Attention ? 3 : 2; }

  Op op;
  /// What a `Convert` rounds to. All other values are f32, or truth values.
  ElementType type = ElementType::F32;
  /// A constant's value. An attention's weights are `exp2(number * score)`.
  float number = 0;
  /// An attention has one: its score, which is a formula of one product.
  std::array<const Formula *, 3> operands{};
  /// Of a source: the element's tensor, the two factors, or Q, K and V.
  std::array<uint32_t, 3> tensors{};
  /// Depends only on the structure, so it orders formulas alike in every run.
  uint64_t hash = 0;
};

/// Threads share it.
class FormulaPool {
public:
  /// Remembers what one thread has asked for, so that it seldom takes the lock.
  class Cache {
  public:
    explicit Cache(FormulaPool &pool) : pool(pool) {}

    /// Sets the hash, and puts the operands of a commutative op in order.
    const Formula *get(Formula formula);
    const Formula *constant(float value) { return get({.op = Op::Constant, .number = value}); }

  private:
    FormulaPool &pool;
    llvm::DenseMap<uint64_t, const Formula *> recent;
  };

private:
  struct Order {
    bool operator()(const Formula &a, const Formula &b) const;
  };

  std::mutex mutex;
  std::set<Formula, Order> formulas;
};

} // namespace warpsmith::retarget
