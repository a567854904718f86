#include "simulator/instructions/Matrix.h"

#include "simulator/instructions/Values.h"

namespace warpsmith::sim {

namespace {

template <typename Element>
using Elements = std::array<Element, sizeof(Core) / sizeof(Element)>;

/// Interleaving the two halves rotates the bits of each index by one, so three rounds move the row
/// from the top of the index to the bottom. Unlike the obvious loop, this vectorises.
template <typename Element>
[[gnu::always_inline]] inline Elements<Element> transposeElements(Elements<Element> elements) {
  constexpr size_t half = sizeof(Core) / sizeof(Element) / 2;
  for (int round = 0; round < 3; ++round) {
    Elements<Element> interleaved;
#pragma GCC unroll 1
    for (size_t i = 0; i < half; ++i) {
      interleaved[2 * i] = elements[i];
      interleaved[2 * i + 1] = elements[half + i];
    }
    elements = interleaved;
  }
  return elements;
}

template <typename Element, float (*toFloat)(Element)>
[[gnu::always_inline]] inline void widenCore(const Core &core, bool transpose, WideCore &wide) {
  auto elements = std::bit_cast<Elements<Element>>(core);
  if (transpose)
    elements = transposeElements(elements);
  for (size_t i = 0; i < elements.size(); ++i)
    wide[i] = toFloat(elements[i]);
}

WARPSMITH_SIM_WIDE_VECTORS void widenHalves(const Core &core, bool transpose, WideCore &wide) {
  widenCore<uint16_t, halfToFloat>(core, transpose, wide);
}

/// Tensor cores ignore the low 13 bits.
float tf32ToFloat(uint32_t bits) { return std::bit_cast<float>(bits & ~0x1FFFu); }
float e4m3ToFloat(uint8_t bits) { return float8E4M3.decode(bits); }
float e5m2ToFloat(uint8_t bits) { return halfToFloat(bits << 8); }
/// Floats hold the sums of one instruction exactly: 32 products of bytes stay under 2^21.
template <typename Byte>
float byteToFloat(Byte value) {
  return value;
}

using Row = float __attribute__((vector_size(coreRows * sizeof(float))));

/// Eight rows of the product.
WARPSMITH_SIM_WIDE_VECTORS void multiply(const Product &product, int half, float scale,
                                         float *result) {
  Row sums[coreRows] = {};
  for (int core = 0; core < product.cores; ++core)
    for (int k = 0; k < product.depth; ++k) {
      Row b;
      std::memcpy(&b, &product.b[core][k * coreRows], sizeof b);
#pragma GCC unroll 8
      for (int row = 0; row < coreRows; ++row)
        sums[row] += product.a[core][half][row * product.depth + k] * b;
    }
  for (Row &sum : sums)
    sum *= scale;
  std::memcpy(result, sums, sizeof sums);
}

} // namespace

Core transposed(const Core &core) {
  return std::bit_cast<Core>(transposeElements(std::bit_cast<Elements<uint16_t>>(core)));
}

std::optional<MatrixFormat> MatrixFormat::of(Type type) {
  switch (type) {
  case Type::F16:
    return MatrixFormat{8, widenHalves};
  case Type::BF16:
    return MatrixFormat{8, widenCore<uint16_t, bfloatToFloat>};
  case Type::TF32:
    return MatrixFormat{4, widenCore<uint32_t, tf32ToFloat>};
  case Type::E4M3:
    return MatrixFormat{16, widenCore<uint8_t, e4m3ToFloat>};
  case Type::E5M2:
    return MatrixFormat{16, widenCore<uint8_t, e5m2ToFloat>};
  case Type::S8:
    return MatrixFormat{16, widenCore<int8_t, byteToFloat>, Type::S32};
  case Type::U8:
    return MatrixFormat{16, widenCore<uint8_t, byteToFloat>, Type::S32};
  default:
    return std::nullopt;
  }
}

void Product::accumulate(Warp &warp, const Slot *to, const Slot *from, float scale) const {
  Lanes<float> results[4];
  for (int half = 0; half < 2; ++half) {
    float rows[coreRows * coreRows];
    multiply(*this, half, scale, rows);
    for (int lane = 0; lane < warpSize; ++lane) {
      results[2 * half][lane] = rows[2 * lane];
      results[2 * half + 1][lane] = rows[2 * lane + 1];
    }
  }
  if (sums == Type::S32) {
    // `to` and `from` may share registers in any order.
    Lanes<uint32_t> totals[4];
    for (int i = 0; i < 4; ++i)
      for (int lane = 0; lane < warpSize; ++lane)
        totals[i][lane] =
            int32_t(results[i][lane]) + (from ? warp.get<uint32_t>(from[i], lane) : 0);
    for (int i = 0; i < 4; ++i)
      std::memcpy(warp.row(to[i]), &totals[i], sizeof totals[i]);
    return;
  }
  for (int i = 0; from && i < 4; ++i)
    for (int lane = 0; lane < warpSize; ++lane)
      results[i][lane] += warp.get<float>(from[i], lane);
  for (int i = 0; i < 4; ++i)
    std::memcpy(warp.row(to[i]), &results[i], sizeof results[i]);
}

} // namespace warpsmith::sim
