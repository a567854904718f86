// NumPy's .npy files.

#pragma once

#include "support/HostTensor.h"

#include <filesystem>

namespace warpsmith {

/// Takes format versions 1 to 3, either byte order, and C or Fortran order.
HostTensor parseNpy(std::string_view contents);
HostTensor readNpy(const std::filesystem::path &path);

/// The type itself if NumPy has it; otherwise f32 for floats, and 8 bits for 4-bit integers.
ElementType npyCarrier(ElementType type);

/// Writes the tensor in its `npyCarrier` type.
void writeNpy(const std::filesystem::path &path, HostTensor tensor);

} // namespace warpsmith
