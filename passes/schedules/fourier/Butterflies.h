// Complex arithmetic on fragments of one column, up to the transforms that one thread does alone.

#pragma once

#include "passes/schedules/KernelBuilder.h"

namespace warpsmith::schedules {

/// A null part is zero, and costs nothing.
struct ComplexFrag {
  mlir::Value real, imaginary;
};

using ComplexFrags = llvm::SmallVector<ComplexFrag, 8>;

class Butterflies {
public:
  Butterflies(KernelBuilder &kernel, bool isInverse) : kernel(kernel), sign(isInverse ? 1 : -1) {}

  ComplexFrags transform(llvm::ArrayRef<ComplexFrag> x) const;
  /// Turns element `i` by `i * steps` of `period` around the circle, where `steps * x.size()` is
  /// less than the period.
  void twiddle(llvm::MutableArrayRef<ComplexFrag> x, const Dim &steps, int period) const;

private:
  struct Summand {
    double factor;
    mlir::Value frag;
  };
  mlir::Value add(llvm::ArrayRef<Summand> given) const;
  /// The sum of the elements, of which number `i` is turned by `first + i * steps` of `period`.
  ComplexFrag addTurned(llvm::ArrayRef<ComplexFrag> x, int first, int steps, int period) const;
  ComplexFrag multiply(ComplexFrag a, ComplexFrag b) const;
  ComplexFrag computeRoot(const tile::Layout &layout, const Dim &steps, int period,
                          double largestAngle) const;

  KernelBuilder &kernel;
  int sign;
};

} // namespace warpsmith::schedules
