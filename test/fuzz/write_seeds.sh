#!/usr/bin/env bash
# Builds small inputs for the fuzz targets `containers`, `cubin`, `names` and `sass`, in folders of
# those names under FOLDER. Needs nvcc and nvdisasm.
#   test/fuzz/write_seeds.sh FOLDER
set -euo pipefail
examples=$(realpath "$(dirname "$0")/../../examples")
mkdir -p "$1"/{containers,cubin,names,sass}
cd "$1"

cat > seed.cu <<'CUDA'
__device__ __forceinline__ int pick(const int *p) {
  int table[6];
  for (int i = 0; i < 6; ++i) table[i] = p[i];
  return table[p[9]];
}
__device__ __noinline__ int descend(const int *p) { return *p ? descend(p + 1) * pick(p) : 1; }
extern "C" __global__ void k(int *p) {
  for (int i = 0; i < p[1]; ++i) *p += descend(p + i);
}
CUDA
echo '__global__ void k(int *p) { *p = 1; }' > tiny.cu
nvcc -arch=sm_80 -lineinfo -cubin seed.cu -o cubin/whole
nvcc -arch=sm_90a -lineinfo -rdc=true -cubin seed.cu -o cubin/relocatable
nvcc -arch=sm_120 -G -cubin seed.cu -o cubin/debug

nvcc -arch=sm_80 -c tiny.cu -o containers/object
nvcc -arch=sm_80 -fatbin -Xfatbin -compress-all tiny.cu -o containers/zstd
nvcc -arch=sm_80 -fatbin -Xfatbin -compress-all --compress-mode=speed tiny.cu -o containers/lz4
nvcc -arch=sm_80 -ptx tiny.cu -o tiny.ptx
cat tiny.ptx containers/lz4 cubin/whole > data
objcopy -I binary -O elf64-little data containers/data
ar rc containers/archive containers/zstd containers/lz4
python3 -m zipfile -c containers/wheel containers/archive tiny.ptx

nvcc -arch=sm_80 --use_fast_math -cubin "$examples/retarget/attention.cu" -o attention.cubin
nvdisasm --print-code attention.cubin | tr -s ' ' > sass/attention

echo -n "cub::CUB_300001_SM_800::each<f(float*)::{lambda(int)#2},g()const::'lambda0'(int)>" > names/demangled
cat > names/triton <<'IR'
tt.func public @k(%a: !tt.ptr<f16> {tt.divisibility = 16 : i32} loc("a")) {
  %0 = tt.dot %1, %2, %3 : tensor<64x32xf16> * tensor<32x16xf16> -> tensor<64x16xf32>
IR
