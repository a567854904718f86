// The members of a zip file, which is what a Python wheel is.

#pragma once

#include "compiler/binary/Image.h"

#include <vector>

namespace warpsmith::binary {

constexpr std::string_view zipMagic = "PK\3\4";

struct ZipMember {
  /// Up to `count` of its first bytes.
  std::string head(size_t count) const;
  /// Verifies the checksum. A large member goes through a temporary file, to keep memory flat.
  Bytes extract() const;

  std::string_view name;
  std::string_view stored;
  uint64_t size = 0;
  uint32_t checksum = 0;
  bool isDeflated = false;
};

std::vector<ZipMember> readZip(std::string_view bytes);

} // namespace warpsmith::binary
