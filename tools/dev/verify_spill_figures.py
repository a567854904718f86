"""Holds the figures that Warpsmith reads from machine code against NVIDIA's own tools.

`kernels` builds generated kernels with nvcc and compares with `ptxas -v`. `library` compares a
binary's registers and stacks with `cuobjdump -res-usage`. Both exit with 1 on a difference that the
manual does not explain.
"""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

WARPSMITH = Path(__file__).parents[2] / "build/bin/warpsmith"
TARGETS = ["80", "86", "89", "90", "90a", "100a", "103f", "120", "121a"]
FLAGS = [
    "",
    "-maxrregcount=32",
    "-maxrregcount=48 -lineinfo",
    "-maxrregcount=40 -Xptxas -O1",
    "-maxrregcount=56 -use_fast_math -Xfatbin -compress-all",
    "-maxrregcount=40 -rdc=true",
    "-G",
    "-maxrregcount=64 -Xptxas --register-usage-level=10 --compress-mode=speed",
]
PRELUDE = r"""
#include <cstdio>
template <int N, class T, bool Divides> __device__ __forceinline__ void mix(T *data, int rounds) {
  T live[N];
  _Pragma("unroll") for (int i = 0; i < N; ++i) live[i] = data[i * 512 + threadIdx.x];
  _Pragma("unroll 1") while (rounds--) {
    _Pragma("unroll") for (int i = 0; i < N; ++i)
      live[i] = Divides && i % 8 == 0 ? live[i] / live[N - 1 - i]
                                      : live[i] * live[N - 1 - i] + data[rounds];
  }
  _Pragma("unroll") for (int i = 0; i < N; ++i) data[i * 512 + threadIdx.x] = live[i];
}
"""
# For each kind of kernel: its callee's body, if it has one, and its own. MIX keeps values live.
KINDS = {
    "plain": ("", "MIX;"),
    "array": ("", "T t[24]; for (int i = 0; i < 24; ++i) t[i] = p[i * n]; MIX; *p = t[n % 24];"),
    "shared": ("", "__shared__ T s[77]; s[threadIdx.x] = *p; MIX; __syncthreads(); *p = s[n];"),
    "printing": ("", 'MIX; if (n == 7) printf("%d\\n", n);'),
    "calling": ("MIX;", "CALLEE(p, n); MIX; CALLEE(p + 9, n);"),
    "recursive": (
        "if (n < 2) return; CALLEE(p, n - 1); MIX; CALLEE(p + 1, n / 2);",
        "CALLEE(p, n);",
    ),
    "pointer": ("MIX;", "void (*volatile f)(T *, int) = CALLEE; f(p, n);"),
    "growing": (
        "",
        "auto t = (volatile T *)alloca(n * sizeof(T)); t[n / 2] = *p; MIX; *p = t[n / 3];",
    ),
}


def run(*words: object) -> str:
    done = subprocess.run([*map(str, words)], capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return done.stdout if words[0] == WARPSMITH else done.stdout + done.stderr


def source(draw: random.Random) -> str:
    text = PRELUDE
    for kind in KINDS:
        element = draw.choice(["float", "double", "short", "long long", "unsigned char"])
        divides = int(draw.random() < 0.3)
        bounds = draw.choice(["", "__launch_bounds__(512, 2)", "__launch_bounds__(1024)"])
        callee, body = KINDS[kind]
        define = 'extern "C" {} void {}(T *p, int n) {{ {} }}\n'.format
        code = define("__device__ __noinline__", "CALLEE", callee) if callee else ""
        code += define(f"__global__ {'' if callee else bounds}", kind, body)
        code = code.replace("MIX", f"mix<{draw.randrange(8, 72)}, T, {divides}>(p, n)")
        text += re.sub(r"\bT\b", element, code.replace("CALLEE", f"{kind}_callee"))
    return text


def reported(log: str, kernel: str) -> dict[str, int]:
    """ptxas's figures for a kernel and its callee. With -G and -rdc it lists the callee apart."""
    frames = (
        r"Function properties for (\S+)\s+(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+)"
    )
    block = log.split(f"Compiling entry function '{kernel}'")[1].split("Compiling entry")[0]
    found = {name: list(map(int, rest)) for name, *rest in re.findall(frames, log + block)}
    own = found[kernel]
    callee = next(
        (found[name] for name in sorted(found)[::-1] if name.startswith(kernel + "_")), [0] * 3
    )

    def figure(pattern: str) -> int:
        return int(re.findall(pattern, block + pattern.replace(r"(\d+)", "0"))[0])

    # With -rdc, it is the linker that raises a kernel's registers to those of its callees.
    linked = re.search(rf"for '{kernel}':\s.* used (\d+) registers", log)
    return {
        "registers": int(linked[1]) if linked else figure(r"Used (\d+) registers"),
        "stack": figure(r"(\d+) bytes cumulative stack") or own[0] + callee[0],
        "spill_stores": own[1] + callee[1],
        "spill_loads": own[2] + callee[2],
        "static_shared": figure(r"(\d+) bytes smem"),
    }


def verdict(kernel: dict[str, Any], expected: dict[str, int]) -> str:
    different = {figure for figure, value in expected.items() if kernel[figure] != value}
    causes = []
    helpers = [place for place in kernel["places"] if place["function"].startswith("__")]
    if helpers and all(
        kernel[f"spill_{way}"] - sum(place[way] for place in helpers) == expected[f"spill_{way}"]
        for way in ("stores", "loads")
    ):
        different -= {"spill_stores", "spill_loads"}
        causes.append("ptxas's helpers spill")
    if kernel["name"] in ("recursive", "growing") and kernel["stack"] is None:
        different.discard("stack")
        causes.append("the stack is unknown")
    elif kernel["name"] in ("recursive", "growing"):
        different.add("stack")
    if different:
        return "DIFFERENT: " + ", ".join(
            f"{x} {kernel[x]} for {expected[x]}" for x in sorted(different)
        )
    return " and ".join(causes) or "equal"


def build(folder: Path, target: str, flags: list[str], ptxas: str | None) -> tuple[Path, str]:
    nvcc = ["nvcc", f"-arch=sm_{target}", *flags, folder / "k.cu", "-o"]
    if not ptxas:
        return folder / "k.o", run(*nvcc, folder / "k.o", "-c", "-Xptxas", "-v")
    # Another toolkit's ptxas gets this nvcc's PTX, under a version that it reads.
    run(*nvcc, folder / "k.ptx", "-ptx")
    ptx = folder / "k.ptx"
    ptx.write_text(re.sub(r"\.version \S+", ".version 8.7", ptx.read_text()))
    spelt = {"-G": "-g", "-rdc=true": "-c", "-O1": "-O1", "-lineinfo": "-lineinfo"}
    own = [spelt.get(flag, flag) for flag in flags if flag in spelt or "reg" in flag]
    return folder / "k.cubin", run(
        ptxas, "-v", f"-arch=sm_{target}", *own, ptx, "-o", folder / "k.cubin"
    )


def check_kernels(other_ptxas: str | None, builds: int) -> Counter[str]:
    verdicts: Counter[str] = Counter()
    targets = [name for name in TARGETS if not other_ptxas or name not in ("103f", "121a")]
    for seed in range(builds):
        target, flags = targets[seed % len(targets)], FLAGS[seed % len(FLAGS)].split()
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "k.cu").write_text(source(random.Random(seed)))
            binary, log = build(Path(scratch), target, flags, other_ptxas)
            if "-rdc=true" in flags:
                linked = Path(scratch, "linked.cubin")
                log += run("nvlink", "-v", f"-arch=sm_{target}", binary, "-o", linked)
                binary = linked
            found = json.loads(run(WARPSMITH, "spills", "why", binary, "*", "--json"))["kernels"]
        assert sorted(kernel["name"] for kernel in found) == sorted(KINDS)
        for kernel in found:
            result = verdict(kernel, reported(log, kernel["name"]))
            if result.startswith("DIFFERENT"):
                print(f"build {seed}, sm_{target} {' '.join(flags)}, {kernel['name']}: {result}")
            verdicts[result.split(":")[0]] += 1
            verdicts["(of all these, spilling)"] += bool(kernel["spill_stores"])
    return verdicts


def check_library(path: str) -> Counter[str]:
    theirs: Counter[tuple[object, ...]] = Counter()
    # Of the functions that it lists, the kernels are those with parameters in constant bank 0.
    listing = r"arch = sm_(\d+)|Function (\S+):\s+REG:(\d+) STACK:(\d+).* CONSTANT\[0\]"
    architecture = ""
    for heading, symbol, registers, stack in re.findall(
        listing, run("cuobjdump", "-res-usage", path)
    ):
        architecture = heading or architecture
        if symbol:
            theirs[architecture, symbol, int(registers), int(stack)] += 1
    ours: Counter[tuple[object, ...]] = Counter()
    for target in json.loads(run(WARPSMITH, "inspect", path, "--json"))["targets"]:
        for kernel in target["kernels"]:
            figures = kernel["symbol"], kernel["registers"], kernel["stack"]
            ours[target["target"].strip("sm_af"), *figures] += kernel["copies"]
    for side, only in ("cuobjdump", theirs - ours), ("warpsmith", ours - theirs):
        for row in list(only)[:10]:
            print("only from", side, *row)
    return Counter(
        equal=(ours & theirs).total(), DIFFERENT=((ours - theirs) + (theirs - ours)).total()
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    modes = parser.add_subparsers(dest="mode", required=True)
    kernels = modes.add_parser("kernels")
    kernels.add_argument("--ptxas", help="one of 12.8 or later, in place of nvcc's own")
    kernels.add_argument("--builds", type=int, default=32, help="each has eight kernels")
    modes.add_parser("library").add_argument("path")
    arguments = parser.parse_args()
    if arguments.mode == "kernels":
        verdicts = check_kernels(arguments.ptxas, arguments.builds)
    else:
        verdicts = check_library(arguments.path)
    for result, count in verdicts.most_common():
        print(f"{count:6} {result}")
    sys.exit(verdicts["DIFFERENT"] > 0)


if __name__ == "__main__":
    main()
