# RUN: %pytest %s
"""An attention with `sequences`, by hand: the kernels and the evaluator against NumPy."""

import numpy as np
import pytest
from oracle import evaluate

import warpsmith

MODEL = """
!q = !graph.tensor<[3, 150, 16] x f16>
!rows = !graph.tensor<[{rows}, 16] x f16>
!starts = !graph.tensor<[5] x i32>
!owners = !graph.tensor<[150] x i32>
!table = !graph.tensor<[4, 5] x i32>
!lengths = !graph.tensor<[4] x i32>
func.func @model(%q: !q, %k: !rows, %v: !rows, %starts: !starts, %owners: !owners, %table: !table,
                 %lengths: !lengths) -> !q {{
  %y = graph.attention(%q, %k, %v, %starts, %owners, %table, %lengths) over [3, 150, 16]
      keys {keys} depth 16 q <0[2400*i0] by [16, 1]> k <1[0] by [16, 1]> v <2[0] by [16, 1]>
      scale 0.25 where [i1 - i2, i2 - i1 + 49] sequences <starts 3 owners 4 {pages}>
      : (!q, !rows, !rows, !starts, !owners, !table, !lengths) -> !q {{
  ^bb0(%y: f32):
    graph.store %y to 0[2400*i0 + 16*i1 + i2] : f32
  }}
  return %y : !q
}}"""
COUNTS, LENGTHS = np.int32([43, 0, 1, 106]), np.int32([100, 0, 160, 106])


@pytest.mark.parametrize("force", ["flash-64x32-4x1warps-whole", "flash-16x64-split", None])
@pytest.mark.parametrize("is_paged", [False, True])
def test_queries_see_a_window_of_their_own_sequence(tmp_path, force, is_paged):
    """Without `force`, the evaluator runs. Rows that belong to no sequence hold NaN."""
    generator = np.random.default_rng(0)
    starts, table = (
        np.int32([0, *COUNTS.cumsum()]),
        np.int32(generator.permutation(20).reshape(4, 5)),
    )
    owned = np.split(np.arange(150), starts[1:-1])
    if is_paged:
        rows = (32 * table[..., None] + np.arange(32)).reshape(4, -1)
        owned = [each[:length] for each, length in zip(rows, LENGTHS, strict=True)]
    q = generator.normal(size=(3, 150, 16)).astype("e")
    k, v = both = np.full((2, 640 if is_paged else 150, 16), np.nan, "e")
    expected = []
    for first, count, rows in zip(starts, COUNTS, owned, strict=False):
        both[:, rows] = generator.normal(size=(2, len(rows), 16))
        age = np.arange(len(rows) - count, len(rows))[:, None] - np.arange(len(rows))
        scores = q[:, first : first + count].astype(float) @ k[rows].T / 4
        weights = np.exp(scores) * (age >= 0) * (age < 50)
        expected.append(weights / weights.sum(-1, keepdims=True) @ v[rows])

    pages = "pages <32 by [512, 512] table 5 lengths 6>" * is_paged
    path = tmp_path / "model.mlir"
    path.write_text(MODEL.format(rows=len(k), keys=160 if is_paged else 150, pages=pages))
    inputs = [q, k, v, starts, np.int32(np.arange(4).repeat(COUNTS)), table, LENGTHS]
    if force:
        model = warpsmith.load(warpsmith.compile(path, "sm_86", flags=["--force", force]), "sim")
        (actual,) = model({f"input{index}": x for index, x in enumerate(inputs)}).values()
    else:
        (actual,) = evaluate(path, inputs, tmp_path)
    np.testing.assert_allclose(actual, np.concatenate(expected, 1), atol=3e-3)
