# RUN: %pytest %s
"""Shapes that depend on data."""

import json

import numpy as np
import pytest
from agreement import assert_runs_agree
from commands import run
from onnx_text import parse, save
from simulated import Simulated
from single_node import Fed, assert_agrees, build, integers, normal, run_simulated


def count_reads(compiled):
    return compiled.emit("fused").count("graph.read")


def test_a_model_computes_on_from_nonzero(tmp_path):
    compiled = assert_runs_agree(
        tmp_path,
        """(float[n, 8] x, bool[n] keep) => (float[?, 16] y, float[16] total, int64[1, ?] again) {
            found = NonZero(keep)
            rows = Transpose(found)
            kept = GatherND(x, rows)
            y = MatMul(kept, w)
            total = ReduceSum<keepdims = 0>(y, zero)
            again = NonZero(keep)
        }""",
        *(
            {"x": normal(n, 8), "keep": normal(n) > bar}
            for n, bar in [(37, 0), (5, -9), (5, 9), (300, 1)]
        ),
        weights={"w": normal(8, 16), "zero": np.array([0])},
    )
    assert count_reads(compiled) == 1
    assert "cannot be captured" in run("warpsmith", "inspect", compiled.bundle).stdout
    assert json.loads(run("warpsmith", "inspect", compiled.bundle, "--json").stdout)["reads_back"]
    run("warpsmith", "check", compiled.path, "--target", "sm_90a")
    run("warpsmith", "bench", compiled.bundle, "--device", "sim")


def test_work_that_needs_a_size_does_not_join_the_kernel_that_finds_it(tmp_path):
    assert_runs_agree(
        tmp_path,
        """(float[4, 6] x) => (float[4, 1] y, float[?, ?] z) {
            sums = ReduceSum(x, one)
            found = NonZero(sums)
            count = Size(found)
            scale = Cast<to = 1>(count)
            y = Mul(sums, scale)
            rows = Shape<start = 1>(found)
            shape = Concat<axis = 0>(rows, rest)
            z = Reshape(sums, shape)
        }""",
        {"x": normal(4, 6)},
        {"x": normal(4, 6) * np.float32([[1], [0], [1], [0]])},
        weights={"one": np.array([1]), "rest": np.array([-1])},
    )


def test_nothing_need_be_found(tmp_path):
    assert_runs_agree(
        tmp_path,
        """(float[n] x) => (int64[1, ?] first, float[?] y) {
            found = NonZero(x)
            first = Slice(found, zero, one, one)
            at = Squeeze(first, zero)
            y = Gather(x, at)
        }""",
        *({"x": np.float32(x)} for x in ([0, 2, 3], [0, 0], [])),
        weights={"zero": np.array([0]), "one": np.array([1])},
    )


MASKED = """(float[n, 3] x, bool[n] mask, float[4, 3] table, int64[n] at) => (float[n, 3] y) {{
    found = NonZero(mask)
    rows = Transpose(found)
    kept = GatherND(x, rows)
    {work}
    y = ScatterND(x, rows, new)
}}"""


@pytest.mark.parametrize(
    ("work", "reads"),
    [
        ("new = Softmax(kept)", 0),
        ("new = Softmax<axis = 0>(kept)", 1),
        ("count = Size(kept) scale = Cast<to = 1>(count) new = Mul(kept, scale)", 0),
        ("count = Shape<end = 1>(rows) [first] new = Slice(table, zero, count)", 0),
        ("own = GatherND(at, rows) new = Gather(table, own)", 0),
        ("own = GatherND(at, rows) new = Gather(kept, own)", 0),
    ],
)
def test_rows_that_are_scattered_back_need_only_a_bound(work, reads, tmp_path):
    # The first index is out of range, but its row is not selected.
    feeds = {"x": normal(6, 3), "table": normal(4, 3), "at": [77, -1, 5, 0, 1, 9]}
    masks = np.array([[0, 1, 0, 1, 1, 0], [0, 1, 0, 0, 0, 0]], bool)
    compiled = assert_runs_agree(
        tmp_path,
        MASKED.format(work=work),
        *(feeds | {"mask": mask} for mask in masks),
        weights={"zero": np.array([0])},
    )
    assert count_reads(compiled) == reads
    assert (compiled(**feeds, mask=np.zeros(6, bool))["y"] == feeds["x"]).all()
    if "Slice" in work:
        assert "there are 6" in compiled.fault(**feeds, mask=np.ones(6, bool))
    if "own" in work:
        assert "holds 77" in compiled.fault(**feeds, mask=np.arange(6) == 0)


@pytest.mark.parametrize(
    ("mask_shape", "work", "is_pointwise"),
    [
        ("n", "scaled = Mul(kept, row) new = Exp(scaled)", True),
        ("n, 2", "other = GatherND(z, rows) new = Sub(other, kept)", True),
        ("n, 2, 3", "new = Neg(kept)", True),
        ("n", "new = Softmax(kept)", False),
        ("n", "next = Sub(rows, one) new = GatherND(x, next)", False),
    ],
)
def test_a_masked_update_of_each_element_is_one_kernel(mask_shape, work, is_pointwise, tmp_path):
    text = f"""(float[n, 2, 3] x, float[n, 2, 3] z, bool[{mask_shape}] mask) => (y) {{
        found = NonZero(mask)  rows = Transpose(found)  kept = GatherND(x, rows)
        {work}
        y = ScatterND(z, rows, new) }}"""
    mask = np.arange(30).reshape(5, 2, 3) % 4 != 2
    mask = mask[(slice(None),) * (mask_shape.count(",") + 1) + (0,) * (2 - mask_shape.count(","))]
    feeds = {"x": normal(5, 2, 3), "z": normal(5, 2, 3), "mask": mask}
    weights = {"row": normal(3), "one": np.array([1])}
    compiled = assert_runs_agree(tmp_path, text, feeds, weights=weights)
    fused = run("warpsmith", "compile", compiled.path, "--emit", "fused").stdout
    assert (fused.count("graph.rows") == 1 and "graph.read" not in fused) == is_pointwise


@pytest.mark.parametrize("step", [1, 2, -1, -3])
def test_slice(step, tmp_path):
    bounds = [(0, 3), (2, 100), (-4, -1), (5, 2), (-100, 4), (2**63 - 1, -(2**63))]
    assert_runs_agree(
        tmp_path,
        "(float[n, 3] x, int64[1] a, int64[1] b) => (float[?, 3] y) { y = Slice(x, a, b, z, s) }",
        *({"x": normal(7, 3), "a": [a], "b": [b]} for a, b in bounds),
        {"x": normal(0, 3), "a": [0], "b": [-5]},
        weights={"z": np.array([0]), "s": np.array([step])},
    )


def test_reshape_and_expand(tmp_path):
    assert_runs_agree(
        tmp_path,
        """(float[n, 6] x, int64[3] a, int64[3] b) => (float[?, ?, ?] y, float[?, ?, ?] z) {
            y = Reshape(x, a)
            z = Expand(x, b)
        }""",
        {"x": normal(4, 6), "a": [0, -1, 2], "b": [3, 1, 6]},
        {"x": normal(4, 6), "a": [2, 4, 3], "b": [0, 4, 1]},
    )


@pytest.mark.parametrize(("name", "dtype"), [("int32", np.int32), ("float", np.float32)])
def test_range(name, dtype, tmp_path):
    cases = [(0, 5, 1), (10, 3, -3), (4, 4, 2), (7, 1, 1), (1, 8, 2.5)]
    compiled = assert_runs_agree(
        tmp_path,
        f"({name} a, {name} b, {name} c) => ({name}[?] y) {{ [steps] y = Range(a, b, c) }}",
        *(dict(zip("abc", np.array(case).astype(dtype), strict=True)) for case in cases),
    )
    assert "cannot be zero" in compiled.fault(a=dtype(0), b=dtype(5), c=dtype(0))
    assert "--dim steps=" in compiled.fault(a=dtype(0), b=dtype(2e6), c=dtype(1))


def test_sizes_that_cannot_hold_are_faults(tmp_path):
    text = """(float[n] x, int64[1] size) => (float[?] y) {
        [zeros] zeros = ConstantOfShape(size)
        [sum] y = Add(x, zeros)
    }"""
    compiled = assert_runs_agree(tmp_path, text, {"x": normal(5), "size": [5]})
    assert "node 'sum' (Add)" in compiled.fault(x=normal(5), size=[4])
    text = "(int64[1] size) => (float[?] y) { [zeros] y = ConstantOfShape(size) }"
    narrow = Simulated(tmp_path / "narrow", text, "--dim", "zeros=0..8")
    assert narrow(size=[8])["y"].shape == (8,)
    for size in (-1, 9):
        assert "outside 0..8" in narrow.fault(size=[size])


def test_check_draws_small_sizes_when_the_first_ones_fault(tmp_path):
    text = """(int64[3] sizes) => (float[?, ?, ?] y) {
        shape = Sub(sizes, eight)
        y = ConstantOfShape(shape)
    }"""
    path = save(parse(f"model {text}", weights={"eight": np.array(8)}), tmp_path)
    assert "PASS y" in run("warpsmith", "check", path, "--target", "sm_90a").stdout


def test_top_k(tmp_path):
    assert_runs_agree(
        tmp_path,
        "(float[2, 50] x, int64[1] k) => (float[2, ?] y, int64[2, ?] i) { y, i = TopK(x, k) }",
        *({"x": normal(2, 50), "k": [k]} for k in (0, 7, 50)),
    )


@pytest.mark.parametrize("is_sorted", [0, 1])
@pytest.mark.parametrize("axis", [{}, {"axis": 0}, {"axis": -1}])
def test_unique(is_sorted, axis, tmp_path):
    x = Fed(integers(0, 3, 20, 2).astype(np.float32))
    assert_agrees(build("Unique", x, outputs=4, sorted=is_sorted, **axis), tmp_path)


@pytest.mark.parametrize("axis", [{}, {"axis": 1}])
def test_compress(axis, tmp_path):
    built = build("Compress", Fed(normal(3, 9), "_ n"), Fed(normal(7) > 0, "m"), **axis)
    assert_agrees(built, tmp_path, run=run_simulated)


@pytest.mark.parametrize(("centred", "most", "bar"), [(0, 100, None), (1, 4, -0.5), (0, 9, 9)])
def test_non_max_suppression(centred, most, bar, tmp_path):
    boxes, scores = Fed(abs(normal(2, 40, 4)), "_ n"), Fed(normal(2, 3, 40), "_ _ n")
    limits = np.array([most]), np.float32([0.2]), None if bar is None else np.float32([bar])
    built = build("NonMaxSuppression", boxes, scores, *limits, center_point_box=centred)
    assert_agrees(built, tmp_path, run=run_simulated)
