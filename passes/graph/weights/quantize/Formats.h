// The formats of `--quantize`.

#pragma once

#include "support/ElementType.h"

#include <string>
#include <vector>

namespace warpsmith::graph {

struct QuantizedFormat {
  std::string name;
  ElementType code;
  /// Codes along K that share a scale; 0 for all of them.
  int block;
  /// Of those scales; nothing for the type of the factor.
  std::optional<ElementType> scale;
  /// What a block's largest value is scaled to, before the scale is rounded.
  double peak;
  bool quantizesActivations = false;

  /// Such scales span too little for a matrix, which therefore has one more of its own.
  bool hasMatrixScale() const { return scale == ElementType::F8E4M3; }
};

const std::vector<QuantizedFormat> &allQuantizedFormats();

/// Refuses an unknown name.
const QuantizedFormat &parseQuantizedFormat(std::string_view name);

} // namespace warpsmith::graph
