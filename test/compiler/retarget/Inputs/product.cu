// y = epilogue(a b), where each warp takes a tile of 16 x 8. Edges may be ragged.

typedef unsigned short Half;

#ifdef BF16
#define TYPE "bf16"
#else
#define TYPE "f16"
#endif

// The bits of `epilogue`.
enum {
  Silu = 1,
  ClampedLeaky = 2,
  Gelu = 4,
  Residual = 8,
  Erf = 16,
  Overflow = 32,
  ShortOfOne = 64,
  Underflow = 128,
  Offset = 256,
};

__device__ unsigned at(const Half *matrix, int rows, int columns, int row, int column) {
  return row < rows && column < columns ? matrix[row * columns + column] : 0;
}

__device__ float widen(Half bits) {
#ifdef BF16
  return __uint_as_float(bits << 16);
#else
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
#endif
}

__device__ float finish(float x, int epilogue, const Half *extra, int column, int element) {
  if (epilogue & Silu) {
    x += widen(extra[column]);
    x /= 1 + __expf(-x);
  }
  if (epilogue & ClampedLeaky)
    x = fminf(x >= 0 ? x : 0.01f * x, 20);
  if (epilogue & Gelu)
    x *= 0.5f * (1 + tanhf(0.79788456f * (x + 0.044715f * x * x * x)));
  if (epilogue & Residual)
    x += widen(extra[element]);
  if (epilogue & Erf)
    x = erff(x);
  if (epilogue & Overflow)
    x = x * 1e36f == INFINITY ? 0 : x;
  if (epilogue & Underflow)
    x = __fmul_rn(__fmul_rn(x, 1e-35f), 1e35f);
  if (epilogue & Offset)
    x -= 1e7f;
  return x;
}

extern "C" __global__ void product(const Half *a, const Half *b, const Half *extra, Half *y, int m,
                                   int n, int k, int epilogue) {
  int tilesInRow = (n + 7) / 8, group = threadIdx.x / 4, pair = threadIdx.x % 4 * 2;
  int top = blockIdx.x / tilesInRow * 16, left = blockIdx.x % tilesInRow * 8;
  int depth = k - (epilogue == ShortOfOne);
  float start = epilogue & Offset ? 1e7f : 0, sums[4] = {start, start, start, start};
#pragma unroll 1
  for (int step = 0; step < k; step += 16) {
    unsigned rows[4], columns[2];
    for (int i = 0; i < 4; ++i) {
      int row = top + group + i % 2 * 8, d = step + pair + i / 2 * 8;
      rows[i] = at(a, m, k, row, d) | at(a, m, k, row, d + 1) << 16;
      columns[i / 2] = at(b, depth, n, d, left + group) | at(b, depth, n, d + 1, left + group) << 16;
    }
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." TYPE "." TYPE ".f32 {%0, %1, %2, %3}, "
                 "{%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
                 : "r"(rows[0]), "r"(rows[1]), "r"(rows[2]), "r"(rows[3]), "r"(columns[0]),
                   "r"(columns[1]));
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    int row = top + group + i / 2 * 8, column = left + pair + i % 2;
    if (row < m && column < n)
      asm("cvt.rn." TYPE ".f32 %0, %1;"
          : "=h"(y[row * n + column])
          : "f"(finish(sums[i], epilogue, extra, column, row * n + column)));
  }
}
