// Block-scaled products made of CuTe's sm_120 atoms. Every index comes from CuTe's own layouts, so
// the simulator is held against a reading of the PTX ISA that is not ours.
//
// To regenerate, with the headers of NVIDIA's nvidia-cutlass 4.2 package in INCLUDE:
//   nvcc -std=c++17 -DNDEBUG -arch=compute_120a -I INCLUDE -ptx cute_kernels.cu

#include <cute/tensor.hpp>

#include <cute/atom/mma_traits_sm120.hpp>

using namespace cute;
using namespace cute::SM120::BLOCKSCALED;

/// Fills registers with a thread's elements of a column-major tile that has `rows` rows.
template <int bits, typename Layout, typename Word, int count, typename Read>
__device__ void fill(Word (&words)[count], Layout layout, int rows, int stride, Read read) {
  constexpr int perWord = 8 * sizeof(Word) / bits;
#pragma unroll
  for (int index = 0; index < count * perWord; ++index) {
    int place = layout(int(threadIdx.x), index * stride);
    words[index / perWord] |= Word(read(place % rows, place / rows)) << index % perWord * bits;
  }
}

/// One warp makes each 16 x 8 tile of `a` times the transpose of `b`. Each code has a byte.
template <typename Atom>
__device__ void multiply(const uint8_t *a, const uint8_t *aScales, const uint8_t *b,
                         const uint8_t *bScales, float *c, int depth) {
  using Traits = MMA_Traits<Atom>;
  constexpr int step = size<2>(typename Traits::Shape_MNK{}), block = Traits::SFVecSize;
  constexpr int bits = sizeof_bits_v<typename Traits::ValTypeA>;
  int top = 16 * blockIdx.x, left = 8 * blockIdx.y;

  typename Atom::CRegisters sums = {};
#pragma unroll 1
  for (int start = 0; start < depth; start += step) {
    auto reader = [=](const uint8_t *matrix, int first, int span) {
      return [=](int row, int k) { return matrix[((first + row) * depth + start + k) / span]; };
    };
    typename Atom::ARegisters x = {};
    typename Atom::BRegisters y = {};
    typename Atom::SFARegisters xScales = {};
    typename Atom::SFBRegisters yScales = {};
    fill<bits>(x, typename Traits::ALayout{}, 16, 1, reader(a, top, 1));
    fill<bits>(y, typename Traits::BLayout{}, 8, 1, reader(b, left, 1));
    fill<8>(xScales, typename Traits::SFALayout{}, 16, block, reader(aScales, top, block));
    fill<8>(yScales, typename Traits::SFBLayout{}, 8, block, reader(bScales, left, block));
    Atom::fma(sums[0], sums[1], sums[2], sums[3], x[0], x[1], x[2], x[3], y[0], y[1], sums[0],
              sums[1], sums[2], sums[3], xScales[0], yScales[0]);
  }
#pragma unroll
  for (int index = 0; index < 4; ++index) {
    int place = typename Traits::CLayout{}(int(threadIdx.x), index);
    c[(top + place % 16) * 8 * gridDim.y + left + place / 16] = sums[index];
  }
}

#define KERNEL(name, ...)                                                                          \
  extern "C" __global__ void name(const uint8_t *a, const uint8_t *aScales, const uint8_t *b,      \
                                  const uint8_t *bScales, float *c, int depth) {                   \
    multiply<__VA_ARGS__>(a, aScales, b, bScales, c, depth);                                       \
  }

KERNEL(nvfp4, SM120_16x8x64_TN_VS<float_e2m1_t, float_e2m1_t, float, float_ue4m3_t, 16>)
KERNEL(mxfp4, SM120_16x8x64_TN_VS<float_e2m1_t, float_e2m1_t, float, float_ue8m0_t, 32>)
KERNEL(mxfp8, SM120_16x8x32_TN_VS<float_e4m3_t, float_e5m2_t, float, float_ue8m0_t, 32>)
