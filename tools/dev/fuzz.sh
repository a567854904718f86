#!/usr/bin/env bash
# Fuzzes one reader under ASan and UBSan, starting from the tests' own files. The corpus, and any
# input that breaks the reader, are left in build/fuzz.
#   tools/dev/fuzz.sh READER [SECONDS]
set -euo pipefail
cd "$(dirname "$0")/../.."

case ${1-} in
  containers | cubin | names | sass) seeds=() ;;
  description) seeds=(examples/retarget/*.json test/compiler/retarget/Inputs/*.json) ;;
  manifest) seeds=(test/runtime/Inputs/*.ws/{manifest.json,weights.safetensors}) ;;
  npy) seeds=(test/cases/Inputs/*/inputs/*.npy) ;;
  onnx) seeds=(test/cases/Inputs/*/model.onnx) ;;
  ptx) seeds=(test/{simulator,compiler/*}/Inputs/*.ptx) ;;
  tables) seeds=(arch-tables/spills/*.tsv) ;;
  tuning) seeds=(test/compiler/tuning/Inputs/*.jsonl) ;;
  *)
    echo "usage: $0 containers|cubin|description|manifest|names|npy|onnx|ptx|sass|tables|tuning [SECONDS]" >&2
    exit 2 ;;
esac

tools/dev/setup.sh --analysis
cmake -S . -B build/fuzz -G Ninja -DCMAKE_C_COMPILER=clang-22 -DCMAKE_CXX_COMPILER=clang++-22 \
  -DWARPSMITH_SANITIZERS=address,undefined,fuzzer-no-link
cmake --build build/fuzz --target "fuzz-$1"

corpus=build/fuzz/corpus/$1
mkdir -p "$corpus"
if ((${#seeds[@]} == 0)); then
  PATH=$(echo "$PWD"/build/venv/lib/*/site-packages/nvidia/cu13/bin):$PATH \
    test/fuzz/write_seeds.sh build/fuzz/seeds
  seeds=("build/fuzz/seeds/$1"/*)
fi
cp --backup=numbered "${seeds[@]}" "$corpus"
# MLIR's archives are not instrumented, so they never unpoison what its inline allocators poison.
ASAN_OPTIONS=allow_user_poisoning=0:allocator_may_return_null=1 \
  exec "build/fuzz/bin/fuzz-$1" "$corpus" -max_total_time="${2:-600}" -max_len=65536 -timeout=20 \
  -artifact_prefix="build/fuzz/$1-"
