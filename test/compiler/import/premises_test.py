# RUN: %pytest %s
"""What the importer and the simplifier rely on is proved, checked at launch, or not used."""

import itertools

import numpy as np
import onnx
import pytest
from commands import warpsmith
from onnx_text import parse, save
from oracle import Refused, assert_close, evaluate, opt

END = 2**63 - 1
SIMPLIFIED = ["--graph-simplify", "--graph-fuse"]


@pytest.fixture
def compute(tmp_path):
    def compute(inputs, body, *values, **weights):
        weights = {name: np.asarray(value) for name, value in weights.items()}
        model = parse(f"g ({inputs}) => (y) {{ {body} }}", weights=weights)
        return evaluate(save(model, tmp_path), values, tmp_path, *SIMPLIFIED)[0]

    return compute


def floats(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


@pytest.mark.parametrize("extent", ["8", "n"])
@pytest.mark.parametrize(
    ("type", "factor"),
    [("int8", 49), ("int16", 7007), ("int32", 1103515245), ("uint32", 7**11), ("int64", 7**22)],
)
def test_a_hashed_index_wraps(compute, extent, type, factor):
    to = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(type))
    body = f"""n = Size(x) r = Range(zero, n, one) i = Cast<to={to}>(r) h = Mul(i, factor)
        m = Mod(h, seven) at = Cast<to=7>(m) y = Gather(x, at)"""
    factor, seven = np.array(factor, type), np.array(7, type)
    y = compute(f"float[{extent}] x", body, floats(8), zero=0, one=1, factor=factor, seven=seven)
    assert y.tolist() == (np.arange(8, dtype=type) * factor % seven).tolist()


@pytest.mark.parametrize(
    "wrapping",
    [
        "i = Cast<to=6>(n) w = Mul(i, large)",
        "c = Cast<to=7>(large) p = Mul(n, c) w = Cast<to=6>(p)",
        "i = Cast<to=6>(n) both = Concat<axis=0>(i, large) w = ReduceProd(both)",
    ],
)
def test_an_extent_that_is_data_wraps(compute, wrapping):
    body = f"n = Shape(x) {wrapping} y = Cast<to=7>(w)"
    assert compute("float[n] x", body, floats(3), large=np.int32([2**30])) == [-(2**30)]


@pytest.mark.parametrize(
    ("detour", "expected"),
    [
        ("q = Div(f, c) r = Mul(q, c)", 0),
        ("s = Add(f, large) r = Sub(s, large)", 0),
        ("s = Mul(f, c) r = Div(s, c)", 1),
    ],
)
def test_an_extent_that_is_a_float_rounds(compute, detour, expected):
    body = f"n = Shape(x) f = Cast<to=1>(n) {detour} y = Cast<to=7>(r)"
    weights = {"c": np.float32(41), "large": np.float32(2**25)}
    assert compute("float[n] x", body, floats(1), **weights) == [expected]


@pytest.mark.parametrize(
    ("arithmetic", "good", "bad", "cause"),
    [
        ("i = Cast<to=6>(n) p = Mul(i, large) k = Div(p, large)", 1, 2, "must not overflow"),
        ("f = Cast<to=1>(n) p = Mul(f, odd) k = Div(p, odd)", 1, 9, "must be exact"),
        ("f = Cast<to=1>(n) k = Div(f, f)", 3, 0, "must not be zero"),
    ],
)
def test_a_shape_is_checked_where_it_could_go_wrong(compute, arithmetic, good, bad, cause):
    body = f"n = Shape(x) {arithmetic} s = Cast<to=7>(k) y = ConstantOfShape(s)"
    weights = {"large": np.int32(2**30), "odd": np.float32(2**21 + 1)}
    assert compute("float[n] x", body, floats(good), **weights).shape == (1,)
    with pytest.raises(Refused, match=f"ConstantOfShape.*{cause}"):
        compute("float[n] x", body, floats(bad), **weights)


@pytest.mark.parametrize(
    "body",
    [
        "q = Div(f, c) r = Mul(q, c) s = Cast<to=7>(r) y = ConstantOfShape(s)",
        "scale = Div(c, f) y = Resize(x, , scale)",
        "step = Div(c, f) zero = Sub(c, c) y = Range(zero, c, step)",
    ],
)
def test_a_shape_that_rounding_decides_is_refused(compute, body):
    with pytest.raises(Refused, match="--dim"):
        compute("float[n] x", f"n = Shape(x) f = Cast<to=1>(n) {body}", c=np.float32([41]))


@pytest.mark.parametrize("target", ["b, a", "a, b", "ab, one", "ab, last", "b, last", "last, a"])
def test_a_dynamic_zero_in_a_reshape_copies_or_is_refused(compute, target):
    body = f"""a = Shape<end=1>(x) b = Shape<start=1>(x) ab = Mul(a, b)
        shape = Concat<axis=0>({target}) y = Reshape(x, shape)"""
    for a, b in [(2, 3), (0, 3), (2, 0), (0, 0)]:
        sizes = {"a": a, "b": b, "ab": a * b, "one": 1, "last": -1}
        shape = [sizes[name] or old for name, old in zip(target.split(", "), (a, b), strict=True)]
        try:
            expected = floats(a, b).reshape(shape)
        except ValueError:
            continue
        try:
            y = compute("float[a, b] x", body, floats(a, b), one=[1], last=[-1])
            assert_close([y], [expected])
        except Refused as refusal:
            assert "without allowzero" in str(refusal)
            assert shape != [sizes[name] for name in target.split(", ")]


def test_a_flattened_mask_must_reach_its_last_index(compute):
    body = """rows = Shape<end=1>(mask) width = Shape<start=1>(mask) p = Size(past) s = Size(new)
        n = Add(p, s) r = Range(zero, rows, one) column = Unsqueeze(r, axes)
        start = Mul(column, width)
        j = Range(zero, n, one) at = Add(start, j) flat = Reshape(mask, all) y = Gather(flat, at)"""
    given = "int64[batch, total] mask, float[past] past, float[seq] new"
    weights = {"zero": 0, "one": 1, "axes": [1], "all": [-1]}
    mask = np.arange(8).reshape(2, 4)
    assert compute(given, body, mask, floats(3), floats(1), **weights).tolist() == mask.tolist()
    with pytest.raises(Refused):
        compute(given, body, mask, floats(3), floats(2), **weights)


@pytest.mark.parametrize("step", [1, 2, -1, -2])
def test_slices_of_slices_clamp(compute, step):
    body = "t = Slice(x, start, end, , step) y = Slice(t, start, end, , step)"
    for start, end in itertools.product([2, -3], [4, -2, END if step > 0 else -END]):
        for n in (1, 3, 4, 9):
            x = floats(n)
            expected = x
            for _ in range(2):
                # ONNX clamps the start of a backward slice to the first element.
                first = max(start, -len(expected)) if start < 0 else start
                expected = expected[first:end:step]
            try:
                y = compute("float[n] x", body, x, start=[start], end=[end], step=[step])
                assert y.tolist() == expected.tolist()
            except Refused:
                assert step < 0 and expected.size == 0


def test_the_largest_int32_ends_only_a_shorter_axis(tmp_path):
    text = """g (float[a, b] x) => (y) <int64[1] zero = {0}, int64[1] all = {-1},
        int64[1] end = {2147483647}> { flat = Reshape(x, all) y = Slice(flat, zero, end) }"""
    assert "a*b at_most 2147483647" in opt(save(parse(text), tmp_path))


@pytest.mark.parametrize("versions", [(11, 13), (13, 11)])
def test_the_highest_of_two_opsets_holds(tmp_path, versions):
    model = parse("g (float[1, 2, 2] x) => (y) { y = Softmax(x) }", opset=versions[0])
    model.opset_import.append(onnx.helper.make_opsetid("ai.onnx", versions[1]))
    (y,) = evaluate(save(model, tmp_path), [np.zeros((1, 2, 2), np.float32)], tmp_path)
    assert y.tolist() == [[[0.5, 0.5], [0.5, 0.5]]]


def test_an_attribute_that_is_given_twice_is_refused(compute):
    with pytest.raises(Refused, match="more than one attribute 'axis'"):
        compute("float[2, 2] x", "y = Softmax<axis=0, axis=1>(x)")


@pytest.mark.parametrize("counts_pads", [0, 1])
def test_what_ceil_mode_adds_is_no_padding(compute, counts_pads):
    """There are no pads to count. ONNX's own case expects 3 here, and onnxruntime gives 6."""
    how = f"kernel_shape=[2], strides=[3], dilations=[2], count_include_pad={counts_pads}"
    y = compute("float[1, 1, 8] x", f"y = AveragePool<{how}, ceil_mode=1>(x)", floats(1, 1, 8))
    assert y.tolist() == [[[1, 4, 6]]]


@pytest.mark.parametrize(("attribute", "expected"), [("", 3), ("<precision=10>", 2)])
def test_a_quantisation_divides_in_its_stated_precision(compute, attribute, expected):
    body = f"y = QuantizeLinear{attribute}(x, scale)"
    assert compute("float[1] x", body, np.float32([2.5001]), scale=np.float32(1)) == [expected]


@pytest.mark.parametrize(("stated", "warns"), [("2, 3", 0), ("a, b", 0), ("2, 4", 1), ("6", 1)])
def test_a_stated_shape_that_disagrees_gives_a_warning(tmp_path, stated, warns):
    path = save(parse(f"g (float[2, 3] x) => (float[{stated}] y) {{ y = Relu(x) }}"), tmp_path)
    said = warpsmith("compile", path, "--emit", "graph")
    assert said.count(f"output 'y' is stated to have the shape [{stated}]") == warns


def test_the_range_of_a_misspelt_symbol_is_refused(tmp_path):
    (tmp_path / "model.mlir").write_text("""!x = !graph.tensor<[tokens] x f32>
        func.func @main(%x: !x) -> !x attributes {graph.ranges = {token = array<i64: 1, 8>}} {
          return %x : !x
        }""")
    with pytest.raises(Refused, match=r"names 'token', which is no dimension .* has tokens"):
        opt(tmp_path / "model.mlir")
