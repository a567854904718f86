// One thread's integers, pointers and register words, with just enough sugar that address
// arithmetic reads as arithmetic.

#pragma once

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace warpsmith::lower {

using Builder = mlir::ImplicitLocOpBuilder;
using Values = llvm::SmallVector<mlir::Value>;

/// A signed integer that never overflows. Only non-negative values are divided.
class Int {
public:
  Int(Builder &builder, mlir::Value value) : builder(&builder), value(value) {}
  Int(Builder &builder, int64_t constant, unsigned bits = 32);
  operator mlir::Value() const { return value; }

  Int operator+(Int other) const { return apply<mlir::arith::AddIOp>(other, noWrap); }
  Int operator-(Int other) const { return apply<mlir::arith::SubIOp>(other, noWrap); }
  Int operator*(Int other) const { return apply<mlir::arith::MulIOp>(other, noWrap); }
  Int operator^(Int other) const { return apply<mlir::arith::XOrIOp>(other); }
  Int operator&(Int other) const { return apply<mlir::arith::AndIOp>(other); }
  Int operator+(int64_t other) const { return *this + like(other); }
  Int operator-(int64_t other) const { return *this - like(other); }
  Int operator*(int64_t other) const { return *this * like(other); }
  Int operator^(int64_t other) const { return *this ^ like(other); }
  Int operator&(int64_t other) const { return *this & like(other); }
  Int operator/(int64_t other) const { return apply<mlir::arith::DivUIOp>(like(other)); }
  Int operator%(int64_t other) const { return apply<mlir::arith::RemUIOp>(like(other)); }

  Int isBelow(Int other) const { return compare(mlir::arith::CmpIPredicate::slt, other); }
  Int isBelow(int64_t other) const { return isBelow(like(other)); }
  Int equals(int64_t other) const { return compare(mlir::arith::CmpIPredicate::eq, like(other)); }
  Int clamped(int64_t low, int64_t high) const;
  Int toI64() const;
  /// For a condition: `then` where it holds.
  Int select(Int then, Int otherwise) const;

private:
  static constexpr auto noWrap = mlir::arith::IntegerOverflowFlags::nsw;

  template <typename Op>
  Int apply(Int other, auto... flags) const {
    return {*builder, builder->createOrFold<Op>(value, other.value, flags...)};
  }
  Int like(int64_t constant) const;
  Int compare(mlir::arith::CmpIPredicate predicate, Int other) const;

  Builder *builder;
  mlir::Value value;
};

/// The type in which a thread holds an element. LLVM has no floats of 8 bits or fewer, so those are
/// integers.
mlir::Type heldAs(mlir::Type element);

/// `pointer + bytes`, and `&pointer[index]`, which for 4 bits is the byte that holds them.
mlir::Value advance(Builder &builder, mlir::Value pointer, Int bytes);
mlir::Value elementAt(Builder &builder, mlir::Value pointer, mlir::Type element, Int index);

/// An address whose constant part is kept apart, to go into the instruction. A fragment's accesses
/// then share a few pointers instead of holding one each.
struct Displaced {
  mlir::Value pointer;
  int32_t bytes = 0;
};
Displaced displacedElementAt(Builder &builder, mlir::Value pointer, mlir::Type element,
                             mlir::Value index);

/// Waits for every warp of the cluster. It orders no memory without a fence in front.
void meetCluster(Builder &builder);

/// Orders this thread's accesses to shared memory with those of TMA and wgmma.
void fenceAsyncProxy(Builder &builder);

/// A shared address as the whole cluster sees it: this block's, or that of block `rank`.
mlir::Value inCluster(Builder &builder, mlir::Value shared);
mlir::Value inPeer(Builder &builder, mlir::Value shared, mlir::Value rank);

/// An access of up to 16 bytes moves one narrow word, or a vector of 32-bit ones.
inline int wordCount(int bytes) { return std::max(bytes / 4, 1); }
mlir::Type wordType(Builder &builder, int bytes);
mlir::Type accessType(Builder &builder, int bytes);

/// The same bits as a list of `to`. The first value holds the lowest bits.
Values reinterpret(Builder &builder, mlir::ValueRange values, mlir::Type to);

/// One value as a vector of `values`, and back. A single value stays a scalar.
mlir::Value joinVector(Builder &builder, mlir::ValueRange values);
Values splitVector(Builder &builder, mlir::Value vector);
Values splitStruct(Builder &builder, mlir::Value aggregate);

/// Runs `body` in the threads where `condition` holds, or in all if it is null.
void emitIf(Builder &builder, mlir::Value condition, llvm::function_ref<void()> body);

} // namespace warpsmith::lower
