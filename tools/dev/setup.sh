#!/usr/bin/env bash
# Installs what the build and the tests lack, after saying what that is. Silent if nothing is.
# With --analysis, also what lint, the sanitizers and the fuzzers need; with --demo, no test tools.
set -euo pipefail
cd "$(dirname "$0")/../.."

debian_packages=(
  ca-certificates ccache clang-22 cmake g++ libcli11-dev libfmt-dev libgtest-dev liblz4-dev
  libmlir-22-dev libprotobuf-dev libzstd-dev lld-22 llvm-22-dev llvm-22-tools
  mlir-22-tools ninja-build nlohmann-json3-dev pkgconf protobuf-compiler python3-venv zlib1g-dev
)
# The first ptxas without NVIDIA's bug 6111901. The pinned spill tables hold for exactly this one.
ptxas_version=13.2.86
toolkit_packages=("nvidia-cuda-nvcc==$ptxas_version" "nvidia-nvvm==$ptxas_version")
toolkit_files=(bin/ptxas nvvm/libdevice/libdevice.10.bc)
disassembler_package=nvidia-cuda-nvdisasm==$ptxas_version
header_package=nvidia-cuda-runtime==13.0.96
system_cuda=${CUDA_HOME:-${CUDA_PATH:-/usr/local/cuda}}
venv=build/venv
requirements=$(<tools/dev/requirements.txt)

case "$*" in
  "") ;;
  --demo) requirements=${requirements%%"# Not for the demo"*} ;;
  --analysis) debian_packages+=(clang-format-22 clang-tidy-22 libclang-22-dev libclang-rt-22-dev) ;;
  *) echo "usage: tools/dev/setup.sh [--demo | --analysis]" >&2; exit 2 ;;
esac

missing_debian_packages() {
  command -v dpkg-query >/dev/null || return 0
  for package in "${debian_packages[@]}"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      echo "$package"
  done
}

missing_python_packages() {
  local installed
  installed=$("$venv/bin/python" -c '
import importlib.metadata
for package in importlib.metadata.distributions():
    print(f"{package.name}=={package.version}")' 2>/dev/null) || true
  grep '^[^#]' <<<"$requirements" | grep -vixFf <(echo "$installed") || true
}

# The compiler takes the ptxas in build/cuda before the system's, so one that is there must do.
has_toolkit() {
  local root=$system_cuda
  [[ ! -e build/cuda/bin/ptxas ]] || root=build/cuda
  for file in "${toolkit_files[@]}"; do
    [[ -f $root/$file ]] || return 1
  done
  # The compiler caches nothing that a script assembles.
  [[ $(head -c 4 "$root/bin/ptxas") == $'\177ELF' ]] || return 1
  [[ $("$root/bin/ptxas" --version) == *", V$ptxas_version"* ]]
}

has_disassembler() {
  [[ -x build/cuda/bin/nvdisasm || -x $system_cuda/bin/nvdisasm ]]
}

has_header() {
  grep -qs '^#define CUDA_VERSION 13' build/cuda/include/cuda.h "$system_cuda/include/cuda.h"
}

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Debian 12 ships LLVM 22 in its security suite, which a minimal root does not list.
add_security_suite() {
  local list=/etc/apt/sources.list.d/bookworm-security.list mirror
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Codename: bookworm' 'Label: Debian' | sed -n 1p)
  [[ -n $mirror && ! -e $list ]] || return 0
  echo "apt knows no LLVM 22, so Warpsmith will add Debian's security suite in $list."
  echo "deb ${mirror%/}-security bookworm-security main" | as_root tee "$list"
  as_root apt-get update
}

install_debian_packages() {
  as_root apt-get update
  [[ -n $(apt-cache madison clang-22) ]] || add_security_suite
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends "$@"
}

pip_install() {
  "$venv/bin/python" -m pip --version &>/dev/null || python3 -m venv --clear "$venv"
  "$venv/bin/python" -m pip install --quiet --disable-pip-version-check "$@"
}

install_cuda_packages() {
  local wheels=build/cuda-wheels
  rm -rf "$wheels"
  pip_install --no-deps --target "$wheels" "$@"
  for file in "${toolkit_files[@]}" bin/nvdisasm include/cuda.h; do
    [[ ! -e $wheels/nvidia/cu13/$file ]] || install -D "$wheels/nvidia/cu13/$file" "build/cuda/$file"
  done
  rm -rf "$wheels"
}

announce() {
  echo "  $1:"
  echo "${*:2}" | fold -s -w 92 | sed 's/^/    /'
}

mapfile -t debian < <(missing_debian_packages)
mapfile -t python < <(missing_python_packages)
cuda=()
has_toolkit || cuda+=("${toolkit_packages[@]}")
has_disassembler || cuda+=("$disassembler_package")
has_header || cuda+=("$header_package")
((${#debian[@]} + ${#python[@]} + ${#cuda[@]})) || exit 0

command -v dpkg-query >/dev/null ||
  announce "This system has no apt; install the equivalents of these yourself" "${debian_packages[@]}"
echo "Warpsmith will now install what it lacks."
((${#debian[@]} == 0)) || announce "With apt-get, as root" "${debian[@]}"
((${#python[@]} == 0)) || announce "From PyPI into $venv" "${python[@]}"
((${#cuda[@]} == 0)) || announce "Parts of the CUDA toolkit, from PyPI into build/cuda" "${cuda[@]}"

((${#debian[@]} == 0)) || install_debian_packages "${debian[@]}"
((${#python[@]} == 0)) || pip_install "${python[@]}"
((${#cuda[@]} == 0)) || install_cuda_packages "${cuda[@]}"
