#!/bin/sh
# Checks the tcgen05 kernels on a card, then times them beside mma.sync.
#   tools/dev/try_tcgen05.sh [TARGET [DEVICE [GRAPHS [SIZE]]]]      default: sm_100a 0 20 4096
set -eu

root=$(cd "$(dirname "$0")/../.." && pwd)
build=${WARPSMITH_BUILD_DIR:-$root/build}
warpsmith=$build/bin/warpsmith
target=${1-sm_100a} device=${2-0} graphs=${3-20} size=${4-4096}

# With --bit-exact the sums are exact, and the card must give the simulator's bytes.
for options in "" --bit-exact --convolutions "--convolutions --bit-exact"; do
  echo "== random graphs $options"
  "$build/venv/bin/python" "$root/test/property/check_random_graphs.py" "$warpsmith" $options \
    --target "$target" --device "$device" --count "$graphs" \
    --force tcgen05,tcgen05-swap,tcgen05-pair
done

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
for force in tcgen05-128x256x64-4stages tcgen05-pair tma portable; do
  echo "== $size x $size x $size with $force"
  "$warpsmith" compile "$root/test/compiler/pipeline/Inputs/product.mlir" --target "$target" \
    --dim m="$size" --dim n="$size" --dim k="$size" --force $force -o "$scratch/$force.ws"
  "$warpsmith" bench "$scratch/$force.ws" --device "$device"
done
