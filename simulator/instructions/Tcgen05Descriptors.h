// tcgen05's descriptors. They are run-time values, which ptxas cannot check, so every bit is
// checked here.

#pragma once

#include "simulator/instructions/SharedMatrix.h"

namespace warpsmith::sim {

enum class ProductKind { F16, Tf32, F8, MxF8, MxF4, NvF4 };

/// What an instruction and its descriptor say together.
struct ProductForm {
  /// A row has `blocks` scales, or 0 in a kind that has none.
  ProductForm(uint32_t descriptor, ProductKind kind, unsigned groupSize, uint32_t blocks);

  /// `m` counts the rows of one block.
  uint32_t m, n;
  bool aIsMnMajor, bIsMnMajor;
  float sign;
  Type aType, bType;
  /// The first byte that is read of each word of scales.
  uint32_t aFirstScale = 0, bFirstScale = 0;
  bool scalesAreExponents = false;
};

SharedMatrix matrixOf(std::string_view name, uint64_t descriptor, bool isMnMajor);

[[noreturn]] void unsupportedProduct(std::string_view what);

} // namespace warpsmith::sim
