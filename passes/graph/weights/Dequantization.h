// Sees a factor of a product as codes and scales, however many maps and views spell that.

#pragma once

#include "passes/graph/rewrite/IndexMaps.h"

namespace warpsmith::graph {

/// A tensor that the factor is computed from, and the views that give it the factor's shape.
struct Ingredient {
  mlir::Value source;
  llvm::SmallVector<mlir::Operation *, 4> views;

  mlir::Type getElementType() const { return elementTypeOf(source); }
  /// Builds those views. Along `axis` it keeps only every `step`th element.
  mlir::Value create(mlir::OpBuilder &builder, unsigned axis, int64_t step = 1) const;
};

/// The factor is `(codes - zeros - zero) * blockScales * lineScales... * scale`.
struct Dequantization {
  Ingredient codes;
  std::optional<Ingredient> zeros, blockScales;
  /// Zeros and block scales stay the same for this many codes along K, a power of two from 16.
  int64_t block = 0;
  /// These stay the same all along K, so they can wait until after the product.
  llvm::SmallVector<Ingredient, 2> lineScales;
  double zero = 0, scale = 1;
};

/// `factor` is a matrix, with K along `axis`.
std::optional<Dequantization> matchDequantization(mlir::Value factor, unsigned axis,
                                                  const Ranges &ranges);

/// For a tensor of any rank whose codes are 8-bit integers, with zero points of their type. Those
/// and the scales must stay the same along `axis`, or without one be single numbers.
std::optional<Dequantization> matchIntegerCodes(mlir::Value tensor, std::optional<unsigned> axis,
                                                const Ranges &ranges);

/// Constant scales are applied to the sums as one f32, which must hold them.
inline bool isScaleInRange(double scale) { return scale == 0 || std::isnormal(float(scale)); }

} // namespace warpsmith::graph
