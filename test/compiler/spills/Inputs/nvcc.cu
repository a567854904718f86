// The source of nvcc.ptx: nvcc -ptx -arch=sm_80 -lineinfo, with the path in .file shortened.

template <typename T, int N> __global__ void __launch_bounds__(256) stage(T *data) {
  __shared__ T tile[N];
  tile[threadIdx.x] = data[threadIdx.x];
  __syncthreads();
  data[threadIdx.x] = tile[N - 1 - threadIdx.x];
}
template __global__ void stage<unsigned, 8192>(unsigned *);

__global__ void fill(float *data) { data[threadIdx.x] = 1; }
__global__ void fill(int *data) { data[threadIdx.x] = 1; }

namespace {
__global__ void __launch_bounds__(128) swap(float *data) {
  extern __shared__ float scratch[];
  scratch[threadIdx.x] = data[threadIdx.x];
  __syncthreads();
  data[threadIdx.x] = scratch[threadIdx.x ^ 1];
}
} // namespace

void launch(float *data) { swap<<<1, 128, 512>>>(data); }
