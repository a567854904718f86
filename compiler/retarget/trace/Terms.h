// Symbolic values: what one block has computed from the elements of its inputs.

#pragma once

#include "support/ElementType.h"

#include "llvm/ADT/DenseMap.h"

#include <array>
#include <bit>
#include <cmath>
#include <map>
#include <string>
#include <vector>

namespace warpsmith::retarget {

// clang-format off
enum class Op : uint8_t {
  Unknown,  ///< a value that the trace cannot account for; `a` numbers the reason
  Constant, ///< `a` has the bits of a float
  Element,  ///< of tensor `a`, at index `b`
  Dot,      ///< what one mma does for one sum: term `c`, plus the products of vectors `a` and `b`
  Convert,  ///< rounds or widens to its own type
  Negate, Abs, Exp2, Log2, Tanh, Sqrt, Not,
  Add, Subtract, Multiply, Divide, Max, Min, Less, LessOrEqual, Equal, And, Or,
  Select,
  // Only formulas have these.
  Product, Attention, LogSumExp,
};
// clang-format on

/// How many of a node's operands are terms. Zero for a dot, which is read as a whole chain.
inline int arityOf(Op op) {
  if (op < Op::Convert || op > Op::Select)
    return 0;
  return op < Op::Add ? 1 : op < Op::Select ? 2 : 3;
}

inline bool isCommutative(Op op) {
  return op == Op::Add || op == Op::Multiply || op == Op::Max || op == Op::Min ||
         (op >= Op::Equal && op <= Op::Or);
}

/// The number of a node. Zero is none.
using Term = uint32_t;

struct Node {
  enum Fact : uint8_t {
    /// It depends on a maximum that is more than a clamp.
    HasMaximum = 1,
    /// It depends on a *weight*: an exponential that has such a maximum.
    HasWeight = 2,
    /// On the way from its weights there is a dot, a division or a logarithm. So it is no sum.
    IsPastSum = 4,
  };

  bool has(Fact fact) const { return facts & fact; }
  /// Whether it may be infinite or NaN.
  bool mayBeSpecial() const { return !std::isfinite(bound); }
  float constant() const { return std::bit_cast<float>(a); }
  Term operand(int index) const { return index == 0 ? a : index == 1 ? b : c; }

  Op op;
  ElementType type : 8;
  uint8_t facts;
  /// How many nodes have it as an operand, counting to 2.
  uint8_t uses;
  uint32_t a, b, c;
  /// Of the PTX that made it.
  uint32_t line;
  /// Its magnitude is at most this, for inputs within the range of f16.
  float bound;
};

/// A row of an mma's left factor, or a column of its right one.
struct Vector {
  static constexpr int length = 16;
  using Members = std::array<Term, length>;

  Members members;
  uint8_t facts = 0;
  /// The sum of its members' bounds.
  float bound = 0;
  bool isZero = true;
  /// One of its members that is unknown.
  Term unknown = 0;
};

/// Constants are folded, and so are the few identities that masks and empty sums need. There is no
/// other algebra. Whatever has an unknown operand is that operand.
class Terms {
public:
  /// Refuses to grow past `limit` nodes.
  explicit Terms(size_t limit);

  const Node &operator[](Term term) const { return nodes[term]; }
  const Vector &vector(uint32_t number) const { return vectors[number]; }
  size_t size() const { return nodes.size(); }
  bool is(Term term, Op op) const { return nodes[term].op == op; }
  bool isConstant(Term term, float value) const {
    return is(term, Op::Constant) && nodes[term].constant() == value;
  }
  /// Of an unknown term: where it arose, and why.
  std::string explain(Term unknown) const;

  /// `reason` follows the name of the current instruction.
  Term unknown(const std::string &reason);
  /// A truth value is 0 or 1.
  Term constant(float value);
  Term element(uint32_t tensor, uint32_t index, ElementType type);
  Term convert(Term value, ElementType type);
  /// For any op from `Negate` to `Or`.
  Term apply(Op op, Term a, Term b = 0);
  Term select(Term condition, Term a, Term b);
  /// Equal vectors get one number.
  uint32_t makeVector(const Vector::Members &members, ElementType type);
  Term dot(uint32_t left, uint32_t right, Term addend);

  /// Where the nodes that are made now come from. Zero before the kernel starts.
  uint32_t line = 0;

private:
  Term add(Op op, ElementType type, uint8_t facts, float bound, uint32_t a, uint32_t b = 0,
           uint32_t c = 0);
  Term simplify(Op op, Term a, Term b);
  uint8_t factsOf(Op op, Term a, Term b) const;
  float boundOf(Op op, Term a, Term b) const;

  size_t limit;
  std::vector<Node> nodes;
  std::vector<Vector> vectors;
  std::vector<std::string> reasons;
  std::map<std::pair<uint32_t, std::string>, Term> unknowns;
  llvm::DenseMap<uint64_t, Term> constants, elements;
  /// By a hash of the members and their type.
  llvm::DenseMap<uint64_t, uint32_t> vectorNumbers;
};

} // namespace warpsmith::retarget
