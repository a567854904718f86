// Reads what Triton leaves beside a kernel in its cache.

#pragma once

#include "compiler/spills/Source.h"

namespace warpsmith::spills {

/// Completes `source`, which was read from `file`, if Triton wrote that.
void addTritonMetadata(Source &source, const std::filesystem::path &file);

struct TritonShape {
  /// The element types of its pointers, then its tile: `f16,f32,128x256x32`.
  std::string summary;
  /// The arguments with what is known of their values, and the kernel's length.
  std::string specialisation;
};

/// Triton does not record a kernel's constants, but its IR has the shapes that they gave.
TritonShape readTritonIr(std::string_view ir);

} // namespace warpsmith::spills
