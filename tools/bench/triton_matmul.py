# mypy: disable-error-code="no-untyped-def, untyped-decorator"
"""An autotuned Triton matmul held to mma.sync: the peer of an sm_80 build on a later card."""

import functools
import os

import torch
import triton
import triton.language as tl

from .peers import Tensor

os.environ["DISABLE_MMA_V3"] = "1"

# Tile M, N and K, then stages and warps.
_CONFIGS = [
    (128, 256, 64, 3, 8),
    (256, 128, 64, 3, 8),
    (128, 256, 32, 4, 8),
    (128, 128, 64, 3, 4),
    (128, 128, 64, 4, 8),
    (128, 128, 32, 4, 4),
    (64, 256, 32, 4, 4),
    (64, 128, 64, 4, 4),
    (64, 64, 64, 4, 4),
    (16, 64, 128, 5, 4),
]


@triton.autotune(
    [
        triton.Config({"TILE_M": m, "TILE_N": n, "TILE_K": k}, num_stages=stages, num_warps=warps)
        for m, n, k, stages, warps in _CONFIGS
    ],
    key=["m", "n", "K", "W_IS_KN"],
    do_bench=functools.partial(triton.testing.do_bench, warmup=3, rep=12),
)
@triton.jit
def _kernel(
    a,
    w,
    out,
    m,
    n,
    K: tl.constexpr,
    W_IS_KN: tl.constexpr,
    TILE_M: tl.constexpr,
    TILE_N: tl.constexpr,
    TILE_K: tl.constexpr,
):
    # Bands of eight tile rows keep their operands in the L2.
    band_tiles = 8 * tl.cdiv(n, TILE_N)
    band_start = tl.program_id(0) // band_tiles * 8
    band_height = tl.minimum(tl.cdiv(m, TILE_M) - band_start, 8)
    place = tl.program_id(0) % band_tiles
    rows = (band_start + place % band_height) * TILE_M + tl.arange(0, TILE_M)
    columns = place // band_height * TILE_N + tl.arange(0, TILE_N)
    depth = tl.arange(0, TILE_K)

    # Edge tiles wrap around, so that only the store needs a mask.
    a += (rows % m)[:, None] * K + depth[None, :]
    if W_IS_KN:
        w += depth[:, None] * n + (columns % n)[None, :]
    else:
        w += depth[:, None] + (columns % n)[None, :] * K

    total = tl.zeros((TILE_M, TILE_N), tl.float32)
    for start in range(0, K, TILE_K):
        if K % TILE_K == 0:
            left, right = tl.load(a), tl.load(w)
        else:
            live = depth < K - start
            left, right = tl.load(a, live[None, :], 0.0), tl.load(w, live[:, None], 0.0)
        total = tl.dot(left, right, total)
        a += TILE_K
        w += TILE_K * n if W_IS_KN else TILE_K

    inside = (rows < m)[:, None] & (columns < n)[None, :]
    tl.store(out + rows[:, None] * n + columns[None, :], total.to(out.dtype.element_ty), inside)


def matmul(a: Tensor, w: Tensor) -> Tensor:
    """`a` times the transpose of `w`, which is [n,k] or a view of a [k,n] tensor."""
    (m, k), n = a.shape, w.shape[0]
    out = torch.empty(m, n, dtype=a.dtype, device=a.device)

    def grid(config: dict[str, int]) -> tuple[int]:
        return (triton.cdiv(m, config["TILE_M"]) * triton.cdiv(n, config["TILE_N"]),)

    _kernel[grid](a, w, out, m, n, k, not w.is_contiguous())
    return out
