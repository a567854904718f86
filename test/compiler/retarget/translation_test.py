# RUN: %pytest %s
"""SASS has no specification, so a translation is compared with the PTX of its cubin."""

import json
from pathlib import Path

import numpy as np
from kernels import nvcc, retarget
from simulated_card import run

# Over the words a, b and c; i and j are signed, u and w are 64 bits, and x, y and z are floats.
EXPRESSIONS = (
    """
    a + b + c; a - b - c; a * b + c; (a << 5) + b; (a >> 7) + b; (i >> 3) + j; __umulhi(a, b)
    __mulhi(i, j); a / (b | 1); a % (b >> 20 | 1); i / (j >> 9 | 2); abs(i); min(i, j); max(a, b)
    a << (b & 31); a >> (b & 31); i >> (b & 31); __funnelshift_l(a, b, c); __funnelshift_rc(a, b, c)
    (a & b) ^ ~c; __byte_perm(a, b, c); short(a); i << 11 >> 11; a & 4 ? b : c; i < j ? a : c
    (a < b) + 2 * (i <= j); (a == b) != (i > 5); a < b && b < c || c == 1 ? a : 7
    u + w; u - w; -u; u * w; u + 8ull * c; u + 4ll * i; (long long)i * j
    (unsigned long long)a * b + u; u < w; u == w
    u << (c & 63); u >> (c & 63); (long long)u >> (c & 63); (long long)u >= (long long)w
    bits(x + y); bits(-x * y); bits(fmaf(x, -y, fabsf(z))); bits(fminf(x, y)); bits(fmaxf(-x, 2))
    bits(__fadd_rz(x, y)); bits(__fmul_ru(x, y)); bits(__saturatef(x * y)); bits(x <= y ? z : -1.5f)
    !(x > y); x != y || y < z; x != x; bits(i); bits(a); int(x); unsigned(y)
    bits(exp2f(x)); bits(__log2f(fabsf(x))); bits(rsqrtf(fabsf(y))); bits(__tanhf(z))
    table[a % 5]; shared[b % 64]; __shfl_up_sync(~0u, a, 3); __shfl_down_sync(~0u, a, 2, 8)
    __shfl_sync(~0u, a, b); __shfl_xor_sync(~0u, a, 5); blockDim.x * gridDim.x + blockIdx.x
""".strip()
    .replace("\n", ";")
    .split(";")
)
EDGES = np.array([0, 1, 32, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF, 0x7F800000], np.uint32)
THREADS = 1024

STORES = "\n".join(f"out[{n} * {THREADS} + t] = {text};" for n, text in enumerate(EXPRESSIONS))
SOURCE = f"""
__device__ unsigned bits(float x) {{ return x != x ? 1 : __float_as_uint(x); }}
extern "C" __global__ void test(const unsigned *in, unsigned long long *out) {{
  __shared__ unsigned shared[64];
  int t = blockIdx.x * 64 + threadIdx.x;
  unsigned a = in[3 * t], b = in[3 * t + 1], c = in[3 * t + 2], table[5] = {{a, b, c, 5, a ^ b}};
  int i = a, j = b;
  unsigned long long u = (unsigned long long)a << 32 | b, w = (unsigned long long)c << 32 | a;
  float x = __uint_as_float(a), y = __uint_as_float(b), z = __uint_as_float(c);
  shared[threadIdx.x] = c;
  __syncthreads();
  {STORES}
}}"""
LAUNCH = {
    "grid": [1],
    "block": [64],
    "tensors": [{"name": "unused", "role": "input", "type": "f32", "shape": [1]}],
    "parameters": [{"type": "pointer", "value": None}] * 2,
}


def test_gives_the_same_bits():
    Path("test.cu").write_text(SOURCE)
    Path("launch.json").write_text(json.dumps(LAUNCH))
    ptx, cubin = (nvcc("test.cu", Path(f"test.{x}"), "--use_fast_math") for x in ("ptx", "cubin"))
    translation = retarget(cubin, "launch.json", "--emit", "translation").stdout

    random = np.random.default_rng(0)
    words = random.integers(0, 1 << 32, (THREADS, 3), np.uint32)
    words[:400] = random.choice(EDGES, (400, 3))
    words[400:700] = random.normal(0, 4, (300, 3)).astype("f").view(np.uint32)
    wanted, got = (np.zeros((len(EXPRESSIONS), THREADS), np.uint64) for _ in range(2))
    for text, results in [(ptx.read_text(), wanted), (translation, got)]:
        run(text, words, results, target="sm_80", grid=THREADS // 64, block=64, shared=256)
    assert wanted.any(axis=1).all()
    assert [text for text, a, b in zip(EXPRESSIONS, got, wanted, strict=True) if any(a != b)] == []
