# RUN: %pytest %s
"""Corners of operators that ONNX's own cases leave out, with the values that its text calls for."""

import numpy as np
import pytest
from onnx_text import parse, save
from oracle import Refused, evaluate

TOP = 2**63


@pytest.fixture
def compute(tmp_path):
    """Gives `y`, which must be the same as imported and after simplification."""

    def compute(inputs, body, *values, **weights):
        weights = {name: np.asarray(value) for name, value in weights.items()}
        model = parse(f"g ({inputs}) => (y) {{ {body} }}", weights=weights)
        path = save(model, tmp_path)
        (plain,), (simplified,) = (
            evaluate(path, values, tmp_path, *passes) for passes in ([], ["--graph-simplify"])
        )
        assert plain.tolist() == simplified.tolist()
        return plain.tolist()

    return compute


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y = ReduceMax(x)", [TOP + 4]),
        ("y = ReduceMin(x)", [2]),
        ("y = ArgMax(x)", [0]),
        ("y = ArgMin(x)", [1]),
        ("y = ReduceMean(x)", [TOP // 3 + 4]),
        ("y = ReduceLogSum(x)", [43]),
        ('y = ScatterElements<reduction="max">(x, at, updates)', [TOP + 4, 2, TOP + 1]),
        ('y = ScatterElements<reduction="min">(x, at, updates)', [TOP + 4, 1, 6]),
    ],
)
def test_uint64_has_no_sign(body, expected, compute):
    x, updates = np.array([TOP + 4, 2, 6], np.uint64), np.array([1, TOP + 1], np.uint64)
    assert compute("uint64[n] x", body, x, at=[1, 2], updates=updates) == expected


@pytest.mark.parametrize("outside", [[0, 3], [1, -3], [-3, 1], [2**62, 1], [-(2**63), 0]])
def test_a_scatter_out_of_range_is_a_fault(outside, compute):
    values = np.zeros((2, 2), np.int64), np.array([outside, [-1, 0]])
    body = 'y = ScatterND<reduction="add">(x, at, updates)'
    with pytest.raises(Refused, match=f"input 'at' holds {max(outside, key=abs)}"):
        compute("int64[2, 2] x, int64[2, 2] at", body, *values, updates=[5, 7])


@pytest.mark.parametrize("step", [TOP - 1, TOP - 2, TOP // 2])
def test_a_step_past_any_extent_takes_one_element(step, compute):
    x, given = np.array([5, 6, 7]), "int64[n] x"
    body = "y = Slice(x, start, end, , step)"
    assert compute(given, body, x, start=[1], end=[TOP - 1], step=[step]) == [6]
    assert compute(given, body, x, start=[-1], end=[-TOP], step=[-step]) == [7]
    assert compute(given, "n = Size(x) y = Range(start, n, step)", x, start=0, step=step) == [0]


@pytest.mark.parametrize(
    ("base", "exponent", "odd"),
    [
        ("float", "int32", 2**24 + 1),
        ("float", "int64", -(2**40) - 1),
        ("float", "uint64", 2 * TOP - 1),
        ("float", "double", 2**30 + 1),
        ("double", "int64", TOP - 1),
    ],
)
def test_a_huge_odd_power_keeps_its_sign(base, exponent, odd, compute):
    x = np.array([-1, -1, 1, -1], np.float32 if base == "float" else np.float64)
    power = np.array([odd, odd - 1, odd, 3], exponent)
    assert compute(f"{base}[n] x, {exponent}[n] p", "y = Pow(x, p)", x, power) == [-1, 1, 1, -1]


@pytest.mark.parametrize(("to", "expected"), [(22, [0, 1, 2, 2, 4]), (3, [0, 0, 1, 2, 3])])
def test_floats_round_only_to_4_bit_integers(to, expected, compute):
    x = np.array([0.5, 0.75, 1.5, 2.5, 3.75], np.float32)
    assert compute("float[5] x", f"q = Cast<to={to}>(x) y = Cast<to=7>(q)", x) == expected


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ('kernel_shape=[2], auto_pad="VALID", pads=[1, 1]', [1, 2, 3]),
        ('kernel_shape=[3], strides=[2], auto_pad="VALID", ceil_mode=1', [2, 3]),
        ("kernel_shape=[5], strides=[2], ceil_mode=1", [3]),
    ],
)
def test_pool_windows(attributes, expected, compute):
    x = np.arange(4, dtype=np.float32).reshape(1, 1, 4)
    assert compute("float[1, 1, n] x", f"y = MaxPool<{attributes}>(x)", x) == [[expected]]


@pytest.mark.parametrize(("mode", "expected"), [("floor", [0, 3]), ("ceil", [0, 4])])
def test_a_resize_by_size_sees_a_tie(mode, expected, compute):
    how = f'coordinate_transformation_mode="asymmetric", nearest_mode="round_prefer_{mode}"'
    body = f"y = Resize<{how}>(x, , , sizes)"
    assert compute("int64[n] x", body, np.arange(7), sizes=[2]) == expected


def test_a_part_of_a_split_counts_without_a_name(tmp_path):
    model = parse("g (int64[4] x) => (int64[] y) { y = Split(x) }", opset=13)
    model.graph.node[0].output.append("")
    assert evaluate(save(model, tmp_path), [np.arange(4)], tmp_path)[0].tolist() == [0, 1]
