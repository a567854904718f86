// Scalar formulas for the bodies of maps, written as C++ expressions: `x * (1 + erf(x))`.

#pragma once

#include "dialects/graph/Codes.h"
#include "dialects/graph/GraphOps.h"

namespace warpsmith::import {

/// The options of ONNX's Cast to a float of 8 bits or fewer.
struct CodeRounding {
  bool saturates = true;
  graph::PowerRounding ofScales = graph::PowerRounding::Up;
};

/// An element in its compute type, or a literal, which takes the type of whatever it meets.
class Expr {
public:
  Expr(double literal) : literal(literal) {} // NOLINT(google-explicit-constructor)
  Expr(mlir::OpBuilder &builder, mlir::Value value, bool isUnsigned = false)
      : builder(&builder), value(value), isUnsigned(isUnsigned) {}

  mlir::Value getValue() const { return value; }
  bool isFloat() const { return mlir::isa<mlir::FloatType>(value.getType()); }

  /// `other`, with this one's type if it is a literal.
  Expr like(Expr other) const;

  /// Applies an op whose result type follows from its operands.
  template <typename Op, typename... Rest>
  Expr apply(Rest... rest) const {
    return with(Op::create(*builder, value.getLoc(), value, like(rest).value...));
  }

  /// As ONNX's Cast to the storage type `to`: it rounds or wraps, and is in that type's compute
  /// type.
  Expr cast(mlir::Type to, CodeRounding rounding = {}) const;

  /// The same bits as a scalar of type `to`.
  Expr bitcast(mlir::Type to) const { return convert<mlir::arith::BitcastOp>(to); }

  /// The same value. Where `holds` is false, the run reports a fault: `before`, the value, `after`.
  Expr checked(Expr holds, llvm::StringRef before, llvm::StringRef after) const {
    return with(
        graph::CheckOp::create(*builder, value.getLoc(), value, holds.value, before, after));
  }

  friend Expr operator+(Expr a, Expr b);
  friend Expr operator-(Expr a, Expr b);
  friend Expr operator*(Expr a, Expr b);
  /// Integer quotients round towards zero, and remainders have the sign of `a`.
  friend Expr operator/(Expr a, Expr b);
  friend Expr operator%(Expr a, Expr b);
  friend Expr operator-(Expr a);
  friend Expr operator&(Expr a, Expr b) { return a.apply<mlir::arith::AndIOp>(b); }
  friend Expr operator|(Expr a, Expr b) { return a.apply<mlir::arith::OrIOp>(b); }
  friend Expr operator^(Expr a, Expr b) { return a.apply<mlir::arith::XOrIOp>(b); }
  friend Expr operator~(Expr a) { return a ^ -1; }

  friend Expr equal(Expr a, Expr b);
  friend Expr operator<(Expr a, Expr b);
  friend Expr operator<=(Expr a, Expr b);
  friend Expr operator>(Expr a, Expr b) { return b < a; }
  friend Expr operator>=(Expr a, Expr b) { return b <= a; }

  friend Expr minimum(Expr a, Expr b);
  friend Expr maximum(Expr a, Expr b);
  friend Expr abs(Expr a);
  /// At least one of the two choices is not a literal.
  friend Expr select(Expr condition, Expr a, Expr b);

  friend Expr exp(Expr a) { return a.apply<mlir::math::ExpOp>(); }
  friend Expr log(Expr a) { return a.apply<mlir::math::LogOp>(); }
  friend Expr sqrt(Expr a) { return a.apply<mlir::math::SqrtOp>(); }
  friend Expr tanh(Expr a) { return a.apply<mlir::math::TanhOp>(); }
  friend Expr floor(Expr a) { return a.apply<mlir::math::FloorOp>(); }
  friend Expr isNaN(Expr a);

private:
  Expr with(mlir::Value result) const { return {*builder, result, isUnsigned}; }

  template <typename Op>
  Expr convert(mlir::Type to) const {
    return value.getType() == to ? *this : with(Op::create(*builder, value.getLoc(), to, value));
  }

  /// Gives both the type of the one that is not a literal.
  static void unify(Expr &a, Expr &b);

  template <typename FloatOp, typename SignedOp, typename UnsignedOp = SignedOp>
  static Expr binary(Expr a, Expr b);

  static Expr compare(Expr a, Expr b, mlir::arith::CmpFPredicate real,
                      mlir::arith::CmpIPredicate whole, mlir::arith::CmpIPredicate unsignedWhole);
  Expr castToFloat(mlir::Type to) const;
  Expr castToFloatCode(mlir::Type to, CodeRounding rounding) const;
  Expr castToInteger(mlir::Type to) const;

  mlir::OpBuilder *builder = nullptr;
  mlir::Value value;
  double literal = 0;
  /// Only `ui64` needs this: the other unsigned types have room to spare in their compute types.
  bool isUnsigned = false;
};

} // namespace warpsmith::import
