// Each thread filters one signal, and keeps the weights and the latest samples in registers.
template <int Taps>
__global__ void filter(const float *signals, const float *weights, float *result, int length) {
  float weight[Taps], window[Taps] = {};
#pragma unroll
  for (int tap = 0; tap < Taps; ++tap)
    weight[tap] = weights[tap * blockDim.x + threadIdx.x];
#pragma unroll 1
  for (int at = 0; at < length; ++at) {
#pragma unroll
    for (int tap = 0; tap < Taps - 1; ++tap)
      window[tap] = window[tap + 1];
    window[Taps - 1] = signals[at * blockDim.x + threadIdx.x];
    float sum = 0;
#pragma unroll
    for (int tap = 0; tap < Taps; ++tap)
      sum += weight[tap] * window[tap];
    result[at * blockDim.x + threadIdx.x] = sum;
  }
}

template __global__ void filter<4>(const float *, const float *, float *, int);
template __global__ void filter<24>(const float *, const float *, float *, int);
