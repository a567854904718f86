// An operand of wgmma or tcgen05 in shared memory, as its matrix descriptor lays it out.

#pragma once

#include "simulator/instructions/Matrix.h"
#include "simulator/machine/Block.h"

namespace warpsmith::sim {

class SharedMatrix {
public:
  /// `span` is the swizzle's, in bytes, for which each instruction has its own code.
  SharedMatrix(uint64_t descriptor, uint32_t span, bool isMnMajor)
      : start(field(descriptor, 0)), leadingOffset(field(descriptor, 16)),
        strideOffset(field(descriptor, 32)), span(span), isMnMajor(isMnMajor) {}

  /// Core matrix `mn` along m or n and `k` along k. Its rows run along k, unless it is MN-major.
  Core read(SharedMemory &shared, unsigned line, uint32_t mn, uint32_t k,
            std::vector<uint32_t> &held) const {
    Core core;
    uint32_t first = start + offsetOf(mn, k);
    for (int row = 0; row < coreRows; ++row) {
      uint32_t offset = swizzle(first + row * span, span);
      std::memcpy(&core[row], shared.beginAsyncRead(offset, coreRowBytes, line), coreRowBytes);
      held.push_back(offset);
    }
    return core;
  }

private:
  static uint32_t field(uint64_t descriptor, int position) {
    return (descriptor >> position & 0x3FFF) << 4;
  }

  uint32_t offsetOf(uint32_t mn, uint32_t k) const {
    if (span == coreRowBytes)
      return mn * strideOffset + k * leadingOffset;
    if (!isMnMajor)
      return mn * strideOffset + k * coreRowBytes;
    uint32_t coresInSpan = span / coreRowBytes;
    return mn % coresInSpan * coreRowBytes + mn / coresInSpan * leadingOffset + k * strideOffset;
  }

  uint32_t start, leadingOffset, strideOffset, span;
  bool isMnMajor;
};

} // namespace warpsmith::sim
