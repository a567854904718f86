#!/bin/sh
# Compiles the kernel corpus into build/corpus, then checks or pins it in arch-tables/spills.
#   tools/dev/corpus.sh check|pin [options for `warpsmith spills`]
set -eu

case ${1-} in
  check | pin) ;;
  *) echo "usage: $0 check|pin [--reason TEXT]" >&2; exit 2 ;;
esac

root=$(cd "$(dirname "$0")/../.." && pwd)
build=${WARPSMITH_BUILD_DIR:-$root/build}
targets=sm_80,sm_86,sm_89,sm_90a,sm_100a,sm_103a,sm_110a,sm_120a,sm_121a

rm -rf "$build/corpus"
mkdir -p "$build/corpus"
for model in "$root"/test/corpus/Inputs/*.mlir; do
  "$build/bin/warpsmith" compile "$model" --target $targets \
    -o "$build/corpus/$(basename "$model" .mlir).ws"
done
exec "$build/bin/warpsmith" spills "$@" "$build/corpus" --tables "$root/arch-tables/spills"
