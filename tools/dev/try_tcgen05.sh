#!/bin/sh
# Checks the tcgen05 kernels on a card, then times them beside mma.sync.
#   tools/dev/try_tcgen05.sh [TARGET [DEVICE [GRAPHS [SIZE]]]]      default: sm_100a 0 20 4096
set -eu

root=$(cd "$(dirname "$0")/../.." && pwd)
build=${WARPSMITH_BUILD_DIR:-$root/build}
warpsmith=$build/bin/warpsmith python=$build/venv/bin/python
models=$root/test/compiler/pipeline/Inputs
target=${1-sm_100a} device=${2-0} graphs=${3-20} size=${4-4096}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# With --bit-exact the sums are exact, and the card must give the simulator's bytes.
for options in "" --bit-exact --convolutions "--convolutions --bit-exact"; do
  echo "== random graphs $options"
  "$python" "$root/test/property/check_random_graphs.py" "$warpsmith" $options \
    --target "$target" --device "$device" --count "$graphs" \
    --force tcgen05,tcgen05-swap,tcgen05-pair
done

check() { "$warpsmith" check "$@" --target "$target" --device "$device"; }

"$python" "$root/test/quantized/write_cases.py" "$scratch"
for case in pair-e4m3-e5m2 tiles-mxfp8 tiles-mxfp4 tiles-nvfp4; do
  for force in tcgen05 tcgen05-swap tcgen05-pair; do
    echo "== $case with $force"
    check "$scratch/$case/model.onnx" --inputs "$scratch/$case/inputs" --force $force
  done
done

for force in flashtcgen05-256x64-lazy flashtcgen05-256x64-exact flashtcgen05-128x128; do
  echo "== attention with $force"
  check "$models/causal.mlir" --dim heads=3 --dim tokens=700 --force $force
done

cat >"$scratch/experts.txt" <<'END'
experts (float16[tokens, 1, 1024] x, int64[tokens] ids, float16[8, 1024, 256] weights)
    => (float16[tokens, 1, 256] y) <int64 count = {8}> {
  numbers = Mod(ids, count)  chosen = Gather(weights, numbers)  y = MatMul(x, chosen) }
END
"$python" "$root/test/helpers/onnx_text.py" "$scratch"
for force in tcgen05 tcgen05-swap tcgen05-pair; do
  echo "== experts with $force"
  check "$scratch/experts.onnx" --dim tokens=300 --force $force
done

# The model, the choice of kernels, and other options of `compile`.
time_with() {
  model=$1 force=$2
  shift 2
  echo "== $(basename "$model") $* with $force"
  "$warpsmith" compile "$model" --target "$target" --force "$force" "$@" -o "$scratch/timed.ws"
  "$warpsmith" bench "$scratch/timed.ws" --device "$device"
}

for force in tcgen05-128x256x64-4stages tcgen05-pair tma portable; do
  time_with "$models/product.mlir" $force --dim m="$size" --dim n="$size" --dim k="$size"
done
for force in flashtcgen05 flashtma portable; do
  time_with "$models/causal.mlir" $force --dim heads=16 --dim tokens="$size"
done
for force in native portable; do
  time_with "$scratch/experts.onnx" $force --dim tokens="$size"
  time_with "$root/test/corpus/Inputs/quantized.mlir" $force
done
