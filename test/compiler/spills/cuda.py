"""Builds small CUDA sources with nvcc, in the current folder."""

import json
import re
from pathlib import Path

import commands

# Line 5 is the body of the loop. With N values it needs about N registers.
ROTATE = """template <int N, class T> __device__ __forceinline__ void rotate(T *p, int turns) {
  T v[N];
  _Pragma("unroll") for (int i = 0; i < N; ++i) v[i] = p[threadIdx.x + 256 * i];
  _Pragma("unroll 1") while (turns--)
    _Pragma("unroll") for (int i = 0; i < N; ++i) v[i] += v[(i + 3) % N] * p[turns];
  _Pragma("unroll") for (int i = 0; i < N; ++i) p[threadIdx.x + 256 * i] = v[i];
}
"""


def kernel(name, body="rotate<4>(p, n);", bounds=""):
    return f'extern "C" __global__ void {bounds} {name}(float *p, int n) {{ {body} }}\n'


WIDE = kernel("wide", "rotate<48>(p, n);")


def nvcc(output, source, *flags, arch="sm_80"):
    """Builds what the extension of `output` says, and returns ptxas's report."""
    path = Path(output)
    path.parent.mkdir(parents=True, exist_ok=True)
    Path(f"{path.stem}.cu").write_text(ROTATE + source)
    mode = {".o": ["-c"], ".so": ["-shared", "-Xcompiler=-fPIC"], "": []}
    words = [*mode.get(path.suffix, ["-" + path.suffix[1:]]), *flags, f"{path.stem}.cu", "-o", path]
    return commands.run("nvcc", *([f"-arch={arch}"] if arch else []), "-Xptxas=-v", *words).stderr


def frames(report, function):
    """The frame, spill stores and spill loads that ptxas reported."""
    figures = r"\s+(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+)"
    return tuple(
        map(int, re.search(f"properties for \\S*{function}\\S*{figures}", report).groups())
    )


def inspected(warpsmith, *words, target=0):
    """One target's kernels, by name."""
    report = json.loads(warpsmith("inspect", *words, "--json").stdout)
    return {each["name"]: each for each in report["targets"][target]["kernels"]}


def figures(each):
    return each["stack"], each["spill_stores"], each["spill_loads"]
