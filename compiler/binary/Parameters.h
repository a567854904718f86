// Where a kernel of a cubin finds its parameters.

#pragma once

#include "compiler/binary/Cubin.h"

namespace warpsmith::binary {

struct Parameter {
  /// In constant bank 0.
  uint32_t offset = 0, size = 0;
};

/// In the order of the kernel's signature. Refuses a damaged table.
std::vector<Parameter> readParameters(const Cubin &cubin, std::string_view entry);

} // namespace warpsmith::binary
