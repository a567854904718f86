// A fatbin holds the builds of one translation unit: cubins and PTX for several targets.

#pragma once

#include "compiler/binary/Image.h"

#include <vector>

namespace warpsmith::binary {

constexpr std::string_view fatbinMagic{"\x50\xed\x55\xba\x01\x00", 6};

struct Fatbin {
  /// Reads the one that `bytes` starts with.
  explicit Fatbin(const Bytes &bytes);

  size_t size = 0;
  std::vector<Image> images;
};

} // namespace warpsmith::binary
