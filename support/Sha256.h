// SHA-256, for the digests in manifests and for cache keys.

#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace warpsmith {

class Sha256 {
public:
  Sha256 &update(std::string_view bytes);
  /// The digest of all that was added so far, as 64 lower-case hexadecimal digits.
  std::string hex() const;

private:
  static constexpr size_t blockSize = 64;

  void compress(const char *block);

  std::array<uint32_t, 8> state = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
                                   0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19};
  std::array<char, blockSize> pending{};
  uint64_t length = 0;
};

inline std::string sha256(std::string_view bytes) { return Sha256().update(bytes).hex(); }

} // namespace warpsmith
