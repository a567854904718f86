# RUN: %pytest %s
"""Each op of a formula becomes graph IR that gives the kernel's own results."""

import json
from pathlib import Path

import numpy as np
from kernels import BUNDLE, formula_in, nvcc, retarget, run_bundle
from simulated_card import run

# Over an element x of a matrix, and the element y of a vector that is repeated along its rows.
EXPRESSIONS = [
    "x",
    "y",
    "x / y - fabsf(x)",
    "sqrtf(fabsf(x)) + rsqrtf(1 + y * y)",
    "__log2f(1 + exp2f(-x))",
    "__saturatef(x * y)",
    "fmaxf(x, 0.1f * x)",
    "x == y ? 3 : 4",
    "x < y && !(x > 1) ? x : -y",
    "(x <= 0) != (y < 0) || x * y > 2 ? x : 0.5f",
]
NAMES = [f"out{n}" for n in range(len(EXPRESSIONS))]
SOURCE = f"""
extern "C" __global__ void test(float *matrix, float *vector, float *{", float *".join(NAMES)}) {{
  int at = blockIdx.x * 32 + threadIdx.x;
  float x = matrix[at], y = vector[threadIdx.x];
  {" ".join(f"{name}[at] = {text};" for name, text in zip(NAMES, EXPRESSIONS, strict=True))}
}}"""


def test_every_op():
    tensors = [("matrix", "input", [4, 32]), ("vector", "input", [32])]
    tensors += [(name, "output", [4, 32]) for name in NAMES]
    launch = {
        "grid": [4],
        "block": [32],
        "tensors": [{"name": x, "role": r, "type": "f32", "shape": s} for x, r, s in tensors],
        "parameters": [{"type": "pointer", "value": name} for name, *_ in tensors],
    }
    Path("launch.json").write_text(json.dumps(launch))
    Path("test.cu").write_text(SOURCE)
    ptx = nvcc("test.cu", Path("test.ptx"), "--use_fast_math")
    assert "out1[i0, i1] = vector[i1]" in formula_in(retarget(ptx, "launch.json", *BUNDLE))

    random = np.random.default_rng(0)
    matrix, vector = (random.integers(-6, 6, s).astype("f") / 2 + 0.25 for s in ([4, 32], [32]))
    wanted = [np.zeros_like(matrix) for _ in NAMES]
    run(ptx.read_text(), matrix, vector, *wanted, target="sm_80", grid=4)
    got = run_bundle({"matrix": matrix, "vector": vector})
    for name, text, results in zip(NAMES, EXPRESSIONS, wanted, strict=True):
        np.testing.assert_allclose(got[name], results, 1e-5, 1e-6, err_msg=text)
