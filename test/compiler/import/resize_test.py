# RUN: %pytest %s
"""Resize, Pad and AveragePool on fixed and dynamic extents, against ONNX's reference."""

import itertools

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from onnx_text import parse, save
from oracle import assert_close, evaluate

TRANSFORMATIONS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "asymmetric"]
ROUNDINGS = ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]
FILTERS = [f'nearest_mode="{rounding}"' for rounding in ROUNDINGS]
FILTERS += ['mode="linear"', 'mode="cubic", exclude_outside=1', 'mode="cubic", antialias=1']


@pytest.fixture(params=["fixed", "dynamic"])
def compare(request, tmp_path):
    def compare(shape, body, reference=None, **weights):
        extents = [str(n) if request.param == "fixed" else f"n{i}" for i, n in enumerate(shape)]
        model = parse(f"g (float[{', '.join(extents)}] x) => (y) {{ {body} }}", weights=weights)
        x = np.random.default_rng(0).standard_normal(shape, np.float32)
        actual = evaluate(save(model, tmp_path), [x], tmp_path, "--graph-simplify")
        expected = [reference(x)] if reference else ReferenceEvaluator(model).run(None, {"x": x})
        assert_close(actual, expected, 1e-4)

    return compare


@pytest.mark.parametrize(("where", "how"), list(itertools.product(TRANSFORMATIONS, FILTERS)))
def test_whole_factors(where, how, compare):
    body = f'y = Resize<coordinate_transformation_mode="{where}", {how}>(x, , scales)'
    compare([2, 3, 9, 3], body, scales=np.float32([3, 2, 0.25, 4]))


@pytest.mark.parametrize("policy", ["stretch", "not_larger", "not_smaller"])
def test_antialiased_sizes(policy, compare):
    how = f'mode="linear", antialias=1, keep_aspect_ratio_policy="{policy}"'
    compare([12, 17], f"y = Resize<{how}>(x, , , sizes)", sizes=np.int64([4, 9]))


@pytest.mark.parametrize("scale", [0.6, 0.7, 1 / 3, 1.1])
def test_an_extent_is_scaled_in_f32(scale, tmp_path):
    weights = {"scales": np.float32([scale])}
    model = parse("g (float[n] x) => (y) { y = Resize(x, , scales) }", weights=weights)
    for n in (9, 10, 30, 4001):
        (y,) = evaluate(save(model, tmp_path), [np.zeros(n, np.float32)], tmp_path)
        assert len(y) == int(np.float32(n) * np.float32(scale))


@pytest.mark.parametrize("mode", ["reflect", "wrap"])
def test_pads_shorter_and_longer_than_the_axis(mode, compare):
    pads = np.int64([[3, 2], [7, 8], [2, 1]])
    body = f'y = Pad<mode="{mode}">(x, pads)'
    compare([4, 3, 1], body, lambda x: np.pad(x, pads, mode), pads=pads.T.flatten())


@pytest.mark.parametrize("padding", [0, 1])
def test_average_counts(padding, compare):
    how = "kernel_shape=[3, 2], pads=[2, 0, 1, 1], strides=[2, 1], dilations=[2, 1]"
    compare([1, 2, 8, 5], f"y = AveragePool<{how}, count_include_pad={padding}>(x)")


def test_global_norm(tmp_path):
    model = parse("g (float[1, 1, n] x) => (y) { y = GlobalLpPool<p=3>(x) }")
    actual = evaluate(save(model, tmp_path), [np.float32([[[3, -4, 5]]])], tmp_path)
    assert_close(actual, [np.float32([[[6]]])], 1e-6)
