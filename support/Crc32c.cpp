#include "support/Crc32c.h"

#include "support/MappedPages.h"
#include "support/Parallel.h"

#include <algorithm>
#include <cstring>

#ifdef __aarch64__
#include <arm_acle.h>
#define WITH_CRC_INSTRUCTION [[gnu::target("+crc")]]
#define ADD_BYTE __crc32cb
#define ADD_WORD __crc32cd
#else
#include <nmmintrin.h>
#define WITH_CRC_INSTRUCTION [[gnu::target("sse4.2")]]
#define ADD_BYTE _mm_crc32_u8
#define ADD_WORD _mm_crc32_u64
#endif

namespace warpsmith {

/// Multiplies polynomials modulo the CRC's. The highest bit is the coefficient of x^0.
static uint32_t multiply(uint32_t a, uint32_t b) {
  constexpr uint32_t polynomial = 0x82f63b78;
  uint32_t product = 0;
  for (; a != 0; a <<= 1, b = (b >> 1) ^ (b & 1 ? polynomial : 0))
    product ^= a >> 31 ? b : 0;
  return product;
}

/// The checksum of two runs of bytes in a row, from that of each.
static uint32_t join(uint32_t first, uint32_t second, size_t secondBytes) {
  constexpr uint32_t xToThe8 = 1U << (31 - 8);
  for (uint32_t power = xToThe8; first != 0 && secondBytes != 0; secondBytes >>= 1) {
    if (secondBytes & 1)
      first = multiply(first, power);
    power = multiply(power, power);
  }
  return first ^ second;
}

/// Checksums several stretches side by side, to hide the latency of the CRC instruction.
WITH_CRC_INSTRUCTION static uint32_t checksum(std::span<const std::byte> bytes) {
  constexpr size_t lanes = 4, word = sizeof(uint64_t);
  size_t stretch = bytes.size() / (lanes * word) * word;
  uint64_t states[lanes];
  std::ranges::fill(states, UINT32_MAX);
  for (size_t offset = 0; offset < stretch; offset += word)
    for (size_t lane = 0; lane < lanes; ++lane) {
      uint64_t value;
      std::memcpy(&value, &bytes[lane * stretch + offset], word);
      states[lane] = ADD_WORD(states[lane], value);
    }
  uint32_t crc = 0;
  for (uint64_t state : states)
    crc = join(crc, ~static_cast<uint32_t>(state), stretch);
  for (std::byte rest : bytes.subspan(lanes * stretch))
    crc = ~ADD_BYTE(~crc, static_cast<uint8_t>(rest));
  return crc;
}

std::vector<uint32_t> crc32c(std::span<const std::span<const std::byte>> buffers,
                             bool releasesPages) {
  constexpr size_t pieceBytes = 8 << 20;
  struct Piece {
    size_t buffer;
    std::span<const std::byte> bytes;
    uint32_t crc;
  };
  std::vector<Piece> pieces;
  size_t total = 0;
  for (size_t buffer = 0; buffer < buffers.size(); ++buffer)
    for (std::span rest = buffers[buffer]; !rest.empty();) {
      size_t size = std::min(rest.size(), pieceBytes);
      pieces.push_back({buffer, rest.first(size)});
      rest = rest.subspan(size);
      total += size;
    }

  // A few threads read as fast as memory can deliver, and a thread costs more than a small piece.
  size_t threads = std::clamp<size_t>(total / pieceBytes, 1, 4);
  parallelFor(threads, [&](size_t thread) {
    for (size_t i = thread; i < pieces.size(); i += threads) {
      pieces[i].crc = checksum(pieces[i].bytes);
      if (releasesPages)
        releasePages(pieces[i].bytes.data(), pieces[i].bytes.size());
    }
  });
  std::vector<uint32_t> crcs(buffers.size());
  for (const Piece &piece : pieces)
    crcs[piece.buffer] = join(crcs[piece.buffer], piece.crc, piece.bytes.size());
  return crcs;
}

} // namespace warpsmith
