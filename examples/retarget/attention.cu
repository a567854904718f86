// Causal attention for Ampere, as an input for `warpsmith retarget`: see docs/guide/retarget.md.
//
// Tensors are [batch, length, heads, 64] in f16, and several query heads may share a key head. A
// block takes 64 queries, 16 to a warp, and walks over the keys with an online softmax.

typedef unsigned short Half;

constexpr int headSize = 64, blockQueries = 64, blockKeys = 32, threads = 128;
// Padding spreads the rows of a tile over the banks of shared memory.
constexpr int pitch = headSize + 8;
constexpr float log2e = 1.44269504f, ln2 = 0.69314718f;

struct Problem {
  const Half *q, *k, *v;
  Half *out;
  float *lse;
  int queries, keys, heads, keyHeads;
  float scale;
};

// Copies `rows` rows, of which the first `valid` exist. The others become zero.
template <int rows>
__device__ void copyTile(Half *tile, const Half *from, int stride, int valid) {
  for (int piece = threadIdx.x; piece < rows * 8; piece += threads) {
    int row = piece / 8, column = piece % 8 * 8;
    unsigned to = __cvta_generic_to_shared(tile + row * pitch + column);
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to),
                 "l"(from + (row < valid ? row * stride + column : 0)), "r"(row < valid ? 16 : 0));
  }
}

// Loads 16 x 16 elements as four matrices: top left, bottom left, top right and bottom right.
template <bool transposed>
__device__ void loadMatrices(unsigned (&to)[4], const Half *corner) {
  int lane = threadIdx.x % 32;
  unsigned from = __cvta_generic_to_shared(corner + lane % 16 * pitch + lane / 16 * 8);
  if (transposed)
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(from));
  else
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(from));
}

__device__ void multiply(float (&sum)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, "
               "{%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

__device__ unsigned pack(float low, float high) {
  unsigned pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

__device__ float fromLane(float value, int flip) { return __shfl_xor_sync(~0u, value, flip); }

extern "C" __global__ void __launch_bounds__(threads) attention(Problem p) {
  __shared__ __align__(16) Half q[blockQueries * pitch], k[blockKeys * pitch], v[blockKeys * pitch];
  int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  int firstQuery = blockIdx.x * blockQueries, head = blockIdx.y, batch = blockIdx.z;
  int keyHead = head / (p.heads / p.keyHeads);
  int queryStride = p.heads * headSize, keyStride = p.keyHeads * headSize;
  size_t queryBase = size_t(batch) * p.queries * queryStride + head * headSize;
  size_t keyBase = size_t(batch) * p.keys * keyStride + keyHead * headSize;
  // The last query sees the last key.
  int diagonal = p.keys - p.queries;
  int endKey = min(p.keys, firstQuery + blockQueries + diagonal);

  // A thread holds two rows, 8 apart. In an accumulator, element e belongs to row e / 2.
  int firstRow = firstQuery + warp * 16 + lane / 4;
  float top[2] = {-INFINITY, -INFINITY}, total[2] = {}, sums[headSize / 8][4] = {};

  copyTile<blockQueries>(q, p.q + queryBase + size_t(firstQuery) * queryStride, queryStride,
                         p.queries - firstQuery);
  for (int firstKey = 0; firstKey < endKey; firstKey += blockKeys) {
    size_t keyStart = keyBase + size_t(firstKey) * keyStride;
    __syncthreads();
    copyTile<blockKeys>(k, p.k + keyStart, keyStride, p.keys - firstKey);
    copyTile<blockKeys>(v, p.v + keyStart, keyStride, p.keys - firstKey);
    asm volatile("cp.async.wait_all;" ::: "memory");
    __syncthreads();

    float scores[blockKeys / 8][4] = {};
    for (int depth = 0; depth < headSize; depth += 16) {
      unsigned a[4], b[4];
      loadMatrices<false>(a, q + warp * 16 * pitch + depth);
      for (int n = 0; n < blockKeys / 8; n += 2) {
        loadMatrices<false>(b, k + n * 8 * pitch + depth);
        multiply(scores[n], a, b[0], b[2]);
        multiply(scores[n + 1], a, b[1], b[3]);
      }
    }

#pragma unroll
    for (int r = 0; r < 2; ++r) {
      int query = firstRow + 8 * r;
      float newTop = top[r];
#pragma unroll
      for (int i = 0; i < blockKeys / 4; ++i) {
        int key = firstKey + i / 2 * 8 + lane % 4 * 2 + i % 2;
        float &score = scores[i / 2][2 * r + i % 2];
        score *= p.scale * log2e;
        score = key <= query + diagonal && key < p.keys ? score : -INFINITY;
        newTop = fmaxf(newTop, score);
      }
      newTop = fmaxf(newTop, fromLane(newTop, 1));
      newTop = fmaxf(newTop, fromLane(newTop, 2));
      float shift = newTop == -INFINITY ? 0 : newTop;
      float rescale = exp2f(top[r] - shift);
      top[r] = newTop;
      total[r] *= rescale;
#pragma unroll
      for (int i = 0; i < headSize / 4; ++i)
        sums[i / 2][2 * r + i % 2] *= rescale;
#pragma unroll
      for (int i = 0; i < blockKeys / 4; ++i) {
        float &weight = scores[i / 2][2 * r + i % 2];
        weight = exp2f(weight - shift);
        total[r] += weight;
      }
    }

    for (int n = 0; n < blockKeys / 8; n += 2) {
      const float(&left)[4] = scores[n], (&right)[4] = scores[n + 1];
      unsigned a[4] = {pack(left[0], left[1]), pack(left[2], left[3]), pack(right[0], right[1]),
                       pack(right[2], right[3])};
      for (int column = 0; column < headSize / 8; column += 2) {
        unsigned b[4];
        loadMatrices<true>(b, v + n * 8 * pitch + column * 8);
        multiply(sums[column], a, b[0], b[1]);
        multiply(sums[column + 1], a, b[2], b[3]);
      }
    }
  }

#pragma unroll
  for (int r = 0; r < 2; ++r) {
    total[r] += fromLane(total[r], 1);
    total[r] += fromLane(total[r], 2);
    int query = firstRow + 8 * r;
    if (query >= p.queries)
      continue;
    float inverse = 1 / total[r];
    Half *row = p.out + queryBase + size_t(query) * queryStride;
#pragma unroll
    for (int n = 0; n < headSize / 8; ++n)
      *(unsigned *)(row + n * 8 + lane % 4 * 2) =
          pack(sums[n][2 * r] * inverse, sums[n][2 * r + 1] * inverse);
    if (lane % 4 == 0)
      p.lse[(size_t(batch) * p.heads + head) * p.queries + query] = (top[r] + __log2f(total[r])) * ln2;
  }
}
