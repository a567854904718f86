#include "support/Sha256.h"

#include <fmt/format.h>

#include <bit>
#include <cstring>

namespace warpsmith {

/// The fractional parts of the cube roots of the first 64 primes (FIPS 180-4, section 4.2.2).
static constexpr uint32_t roundConstants[64] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};

void Sha256::compress(const char *block) {
  using std::rotr;
  uint32_t w[64];
  std::memcpy(w, block, blockSize);
  for (int i = 0; i < 16; ++i)
    w[i] = __builtin_bswap32(w[i]);
  for (int i = 16; i < 64; ++i) {
    uint32_t far = w[i - 15], near = w[i - 2];
    w[i] = w[i - 16] + (rotr(far, 7) ^ rotr(far, 18) ^ (far >> 3)) + w[i - 7] +
           (rotr(near, 17) ^ rotr(near, 19) ^ (near >> 10));
  }

  auto [a, b, c, d, e, f, g, h] = state;
  for (int i = 0; i < 64; ++i) {
    uint32_t choice = (e & f) ^ (~e & g), majority = (a & b) ^ (a & c) ^ (b & c);
    uint32_t t1 = h + (rotr(e, 6) ^ rotr(e, 11) ^ rotr(e, 25)) + choice + roundConstants[i] + w[i];
    uint32_t t2 = (rotr(a, 2) ^ rotr(a, 13) ^ rotr(a, 22)) + majority;
    h = g, g = f, f = e, e = d + t1, d = c, c = b, b = a, a = t1 + t2;
  }
  const uint32_t mixed[] = {a, b, c, d, e, f, g, h};
  for (size_t i = 0; i < state.size(); ++i)
    state[i] += mixed[i];
}

Sha256 &Sha256::update(std::string_view bytes) {
  while (!bytes.empty()) {
    size_t used = length % blockSize, taken = std::min(blockSize - used, bytes.size());
    if (taken == blockSize) {
      compress(bytes.data());
    } else {
      std::memcpy(pending.data() + used, bytes.data(), taken);
      if (used + taken == blockSize)
        compress(pending.data());
    }
    length += taken;
    bytes.remove_prefix(taken);
  }
  return *this;
}

std::string Sha256::hex() const {
  // A one bit, then zeros, so that the big-endian length in bits ends a block.
  std::string padding = "\x80";
  padding.append((2 * blockSize - length % blockSize - 9) % blockSize, '\0');
  for (int shift = 56; shift >= 0; shift -= 8)
    padding.push_back(static_cast<char>((length * 8) >> shift));

  Sha256 finished = *this;
  finished.update(padding);
  std::string digits;
  for (uint32_t word : finished.state)
    digits += fmt::format("{:08x}", word);
  return digits;
}

} // namespace warpsmith
