// Ordinary CUDA kernels, so that the simulator is also checked against a compiler that is not ours.
// To regenerate: nvcc -arch=sm_80 -ptx nvcc_kernels.cu

constexpr int tile = 16;

extern "C" __global__ void matmul(const float *a, const float *b, float *c, int m, int n, int k) {
  __shared__ float aTile[tile][tile], bTile[tile][tile];
  int x = threadIdx.x, y = threadIdx.y;
  int row = blockIdx.y * tile + y, column = blockIdx.x * tile + x;
  float sum = 0;
  for (int start = 0; start < k; start += tile) {
    aTile[y][x] = row < m && start + x < k ? a[row * k + start + x] : 0;
    bTile[y][x] = column < n && start + y < k ? b[(start + y) * n + column] : 0;
    __syncthreads();
    for (int i = 0; i < tile; ++i)
      sum += aTile[y][i] * bTile[i][x];
    __syncthreads();
  }
  if (row < m && column < n)
    c[row * n + column] = sum;
}

__device__ int warpSum(int value) {
  for (int distance = 16; distance > 0; distance /= 2)
    value += __shfl_down_sync(~0u, value, distance);
  return value;
}

extern "C" __global__ void reduce(const int *values, int *total, int count) {
  __shared__ int partial[32];
  int sum = 0;
#pragma unroll 1
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
    sum += values[i];
  sum = warpSum(sum);
  if (threadIdx.x % 32 == 0)
    partial[threadIdx.x / 32] = sum;
  __syncthreads();
  if (threadIdx.x < 32) {
    sum = warpSum(threadIdx.x < blockDim.x / 32 ? partial[threadIdx.x] : 0);
    if (threadIdx.x == 0)
      atomicAdd(total, sum);
  }
}

__constant__ float weights[3] = {0.5f, -2.f, 3.f};

// Large arguments take libdevice's slow path: a global table, a local array and divergent loops.
__device__ __noinline__ float wave(float x, int which) { return weights[which % 3] * sinf(x); }

extern "C" __global__ void waves(float *values) {
  int i = threadIdx.x;
  values[i] = wave(values[i], i) + (i % 2 ? wave(expf(i / 8.f), 2) : 0);
}
