// A factor of a product as 8-bit integers, with the sums that the other factor's zero point needs.

#pragma once

#include "passes/graph/convolution/Convolutions.h"
#include "passes/graph/weights/Dequantization.h"

namespace warpsmith::graph {

inline bool isShifted(const Dequantization &parts) { return parts.zeros || parts.zero != 0; }

/// A scale or a zero point of a factor whose K is `axis`, broadcast to `shape`.
mlir::Value spreadParameter(TensorBuilder &builder, const Ingredient &parameter, unsigned axis,
                            llvm::ArrayRef<Dim> shape);
/// The same for the zero point, however it is given.
mlir::Value spreadZero(TensorBuilder &builder, const Dequantization &parts, unsigned axis,
                       llvm::ArrayRef<Dim> shape);

struct LeftCodes {
  /// `parts` are those of the images if `factor` is windows, which then have zeros around them.
  static LeftCodes create(TensorBuilder &builder, mlir::Value factor, const Dequantization &parts);

  mlir::Value codes;
  /// `[batch..., M, 1]`
  mlir::Value rowSums;
};

struct RightCodes {
  /// Stores constant codes with K contiguous, and less their zero points if that fits in a byte.
  /// Nothing if they are not constant.
  static std::optional<RightCodes> pack(ViewBuilder &builder, const Dequantization &parts,
                                        int64_t taps);
  /// Leaves the codes where they are, and sums them in each run.
  static RightCodes create(ViewBuilder &builder, const Dequantization &parts, int64_t taps);

  mlir::Value codes;
  /// Whether the zero point is still to be taken from the codes.
  bool keepsZero = false;
  /// `[batch..., taps, N]`: the codes less their zero point, summed over equal parts of K.
  mlir::Value tapSums;
};

} // namespace warpsmith::graph
