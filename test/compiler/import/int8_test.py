# RUN: %pytest %s
"""The three forms of 8-bit models: QDQ, QOperator and dynamic."""

import json
import re

import numpy as np
import pytest
from commands import warpsmith
from onnx_text import parse, save
from oracle import opt
from single_node import (
    Fed,
    assert_agrees,
    build,
    integers,
    normal,
    run_fused,
    run_onnxruntime,
    run_simulated,
)

MS = "com.microsoft."


def codes(*shape):
    return integers(0, 256, *shape, dtype=np.uint8)


def scales(*shape):
    return np.float32(integers(100, 200, *shape) / 7919)


def quantized(*shape, dims="n"):
    return [Fed(codes(*shape), dims), scales(), np.uint8(121)]


OUT = [np.float32(0.713), np.uint8(131)]
FINE = [np.float32(0.0213), np.uint8(101)]
COLUMNS = [codes(40, 24), scales(24), codes(24)]
BIAS = integers(-9999, 9999, 24, dtype=np.int32)
IMAGE = quantized(2, 4, 6, 6)
POOL = {"kernel_shape": [3, 3], "pads": [1, 1, 1, 1], "strides": [2, 2]}


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("QLinearMatMul", [*quantized(2, 5, 40), *COLUMNS, *OUT], {}),
        (
            "QLinearConv",
            [*IMAGE, codes(24, 2, 3, 3), scales(24), np.full(24, 99, np.uint8), *OUT, BIAS],
            {"group": 2, "pads": [1, 1, 1, 1], "strides": [2, 1]},
        ),
        (
            MS + "QGemm",
            [*quantized(5, 40), COLUMNS[0].T, *COLUMNS[1:], BIAS, *OUT],
            {"transB": 1, "alpha": 0.5},
        ),
        ("MaxPool", IMAGE[:1], POOL),
        ("MaxPool", [Fed(integers(-128, -99, 2, 4, 6, 6, dtype=np.int8), "n")], POOL),
        (MS + "QLinearAdd", [*quantized(5, 40), *quantized(40, dims=""), *FINE], {}),
        (MS + "QLinearMul", [*quantized(5, 40), *quantized(5, 40), *FINE], {}),
        (MS + "QLinearSigmoid", [*IMAGE, *FINE], {}),
        (MS + "QLinearLeakyRelu", [*IMAGE, *FINE], {"alpha": 0.2}),
        (MS + "QLinearAveragePool", [*IMAGE, *FINE], {"kernel_shape": [3, 3], "channels_last": 1}),
        (MS + "QLinearGlobalAveragePool", [*IMAGE, *FINE], {"channels_last": 0}),
        (MS + "QLinearSoftmax", [*IMAGE, np.float32(1 / 256), np.uint8(0)], {"opset_": 13}),
        (MS + "QLinearConcat", [*FINE, *IMAGE, *quantized(2, 1, 6, 6)], {"axis": 1}),
        (MS + "QLinearWhere", [normal(6) > 0, *IMAGE, *quantized(2, 1, 6, 6), *FINE], {}),
    ],
)
def test_codes_are_those_of_onnxruntime(op, inputs, attributes, tmp_path):
    model, feeds = build(op, *inputs, **attributes)
    for attribute in model.graph.node[0].attribute:
        attribute.name = attribute.name.removesuffix("_")
    (actual,), (expected,) = run_fused(model, feeds, tmp_path), run_onnxruntime(model, feeds)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    # A value within a rounding error of halfway between two codes may take either.
    assert np.abs(actual.astype(int) - expected).max() <= 1
    assert np.mean(actual != expected) < 0.01


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_qlinear_add_breaks_ties_as_onnxruntime_does(dtype, tmp_path):
    """These are the parameters of `1 + erf`, whose every sum is halfway between two codes."""
    every = (np.arange(256) + np.iinfo(dtype).min).astype(dtype)
    step = np.float32(2 / 255)
    erf, one = [Fed(every), step, every[128]], [every[255], step / 2, every[0]]
    assert_agrees(build(MS + "QLinearAdd", *erf, *one, step, every[0]), tmp_path, run=run_simulated)


TOKENS = Fed(integers(0, 2, 2, 5, dtype=np.int32), "b s")
TABLES = [codes(9, 16), codes(7, 16), codes(2, 16), codes(16), codes(16)]


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("DynamicQuantizeMatMul", [Fed(normal(2, 5, 40), "b s"), *COLUMNS, normal(24)], {}),
        (
            "MatMulIntegerToFloat",
            [Fed(codes(5, 40), "n"), COLUMNS[0], scales(), COLUMNS[1], np.uint8(7), COLUMNS[2]],
            {},
        ),
        (
            "QAttention",
            [Fed(codes(2, 5, 40)), COLUMNS[0], normal(24), scales() / 9, scales(), None, *codes(2)],
            {"num_heads": 2},
        ),
        (
            "QEmbedLayerNormalization",
            [TOKENS, TOKENS, *TABLES, TOKENS, *scales(5), *codes(5)],
            {"outputs": 2},
        ),
    ],
)
def test_operators_with_float_results(op, inputs, attributes, tmp_path):
    assert_agrees(build(MS + op, *inputs, **attributes), tmp_path)


@pytest.mark.parametrize("depth", [258, 2001])
def test_integer_sums_are_exact(depth, tmp_path):
    a, b = (integers(253, 256, *shape, dtype=np.uint8) for shape in [(3, depth), (depth, 16)])
    zeros = np.uint8([0, 1, 2])
    expected = (a - zeros[:, None]).astype(np.int32) @ b
    assert_agrees(build("MatMulInteger", Fed(a), b, zeros), tmp_path, [expected], run_simulated)
    built = build("ConvInteger", Fed(a[..., None]), b.T[..., None])
    assert_agrees(built, tmp_path, [(a.astype(np.int32) @ b)[..., None]], run_simulated)


def test_sums_wrap_only_where_they_are_integers(tmp_path):
    a, b = np.full((2, 33040), 255, np.uint8), integers(254, 256, 33040, 2, dtype=np.uint8)
    b[1:] = 255
    exact = a.astype(np.int64) @ b
    assert exact.min() > 2**31
    assert_agrees(build("MatMulInteger", Fed(a), b), tmp_path, [exact.astype(np.int32)])
    built = build(MS + "MatMulIntegerToFloat", Fed(a), b, np.float32(1), np.float32(1))
    assert_agrees(built, tmp_path, [exact.astype(np.float32)])


def test_zero_points_that_vary_along_the_depth_are_exact(tmp_path):
    a, b, zeros = codes(3, 40), codes(40, 16), codes(40, 16)
    built = build("MatMulInteger", Fed(a), b, None, zeros)
    assert_agrees(built, tmp_path, [a @ (b.astype(np.int32) - zeros)], run_simulated)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((5, 1), (1, 7)),
        ((33,), (33, 9)),
        ((4, 33), (33,)),
        ((2, 3, 5, 17), (3, 17, 9)),
        ((5000, 2, 3), (5000, 3, 2)),
        ((5, 0), (0, 8)),
    ],
)
def test_products_of_odd_shapes_are_exact(left, right, tmp_path):
    a, b = codes(*left), codes(*right)
    built = build("MatMulInteger", Fed(a), b, np.uint8(117), np.uint8(3))
    assert_agrees(built, tmp_path, [(a.astype(np.int32) - 117) @ (b.astype(np.int32) - 3)])


def test_quantize_says_that_it_leaves_integers(tmp_path):
    model, _ = build("MatMulInteger", Fed(codes(5, 64)), codes(64, 32))
    words = "--quantize", "int4", "--emit", "graph"
    assert "leaves the products of 8-bit integers" in warpsmith(
        "compile", save(model, tmp_path), *words
    )


LAYERS = {
    "qdq": """q# = QuantizeLinear(x#, a#, z#)  d# = DequantizeLinear(q#, a#, z#)
        m# = DequantizeLinear(w#, b#, o#)  p# = MatMul(d#, m#)""",
    "qoperator": """q# = QuantizeLinear(x#, a#, z#)
        r# = QLinearMatMul(q#, a#, z#, w#, b#, o#, c#, z#)  p# = DequantizeLinear(r#, c#, z#)""",
    "dynamic": """q#, s#, t# = DynamicQuantizeLinear(x#)  i# = MatMulInteger(q#, w#, t#, o#)
        f# = Cast<to=1>(i#)  u# = Mul(s#, b#)  p# = Mul(f#, u#)""",
}


def stack(form, count):
    body, weights = "", {}
    for i in range(count):
        body += LAYERS[form].replace("#", str(i)) + f" x{i + 1} = Softmax(p{i}) "
        weights |= {f"w{i}": codes(512, 512), f"o{i}": np.uint8(120 + i), f"z{i}": np.uint8(9 + i)}
        weights |= {f"{name}{i}": scales() / by for name, by in [("a", 99), ("b", 1), ("c", 2)]}
    weights = {name: np.asarray(value) for name, value in weights.items()}
    return parse(f"g (float[n, 512] x0) => (float[] x{count}) {{ {body} }}", weights=weights)


@pytest.mark.parametrize("flags", [[], ["--precision", "f16"]])
@pytest.mark.parametrize("form", LAYERS)
def test_layers_share_their_kernels(form, flags, tmp_path):
    def count_kernels(layers):
        bundle, path = tmp_path / "model.ws", save(stack(form, layers), tmp_path)
        warpsmith("compile", path, "--target", "sm_86", "--dim", "n=8", "-o", bundle, *flags)
        return len(json.loads((bundle / "manifest.json").read_text())["targets"][0]["kernels"])

    assert count_kernels(5) == count_kernels(3)


PROJECTIONS = {
    "dynamic": """sums{0} = MatMulInteger(codes, w{0}, zero, z{0})  wide{0} = Cast<to=1>(sums{0})
        both{0} = Mul(scale, s{0})  scaled{0} = Mul(wide{0}, both{0})
        y{0} = Add(b{0}, scaled{0})""",
    "QDQ": """x{0} = DequantizeLinear(codes, scale, zero)  m{0} = DequantizeLinear(w{0}, s{0}, z{0})
        sums{0} = MatMul(x{0}, m{0})  turned{0} = Transpose(sums{0})
        q{0} = QuantizeLinear(turned{0}, t{0}, u{0})  d{0} = DequantizeLinear(q{0}, t{0}, u{0})
        y{0} = Transpose(d{0})""",
}


@pytest.mark.parametrize("form", PROJECTIONS)
@pytest.mark.parametrize("by_column", [False, True])
def test_projections_of_one_tensor_are_one_product(form, by_column, tmp_path):
    weights, nodes = {}, ["codes, scale, zero = DynamicQuantizeLinear(x)"]
    for i, width in enumerate([32, 16, 16]):
        each = [width] * by_column
        weights |= {
            f"w{i}": integers(-128, 128, 48, width, dtype=np.int8),
            f"z{i}": np.full(each, i + 1, np.int8),
            f"s{i}": np.float32(1 + abs(normal(*each))) / 128,
            f"b{i}": normal(width),
            f"t{i}": np.float32(i + 1),
            f"u{i}": np.uint8(100 + i),
        }
        nodes.append(PROJECTIONS[form].format(i))
    nodes.append("keys = Transpose(y2)  scores = MatMul(y1, keys)  out = MatMul(scores, y0)")
    text = f"model (float[3, 48] x) => (out) {{ {' '.join(nodes)} }}"
    model = parse(text, opset=21, weights=weights)
    assert warpsmith("compile", save(model, tmp_path), "--emit", "fused").count(" depth 48") == 1
    assert_agrees((model, {"x": normal(3, 48)}), tmp_path, run=run_simulated)


def rounded(name, source, number):
    """The nodes that round `source` to codes, with the scale and the zero point of this number."""
    by = f"s{number}, z{number}"
    return f"{name}c = QuantizeLinear({source}, {by})  {name} = DequantizeLinear({name}c, {by})"


def roundings(zeros, dtype):
    weights = {f"s{i}": np.array(0.0317 + i / 173, "f") for i in range(len(zeros))}
    return weights | {f"z{i}": np.array(zero, dtype) for i, zero in enumerate(zeros)}


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_an_activation_between_codes_is_a_table_in_the_epilogue(dtype, tmp_path):
    middle = np.iinfo(dtype).max - 127
    weights = roundings([middle + 5, middle, middle - 90], dtype) | {"w": np.eye(32, dtype="f")}
    text = f"""g (float[16, 32] x) => (y) {{ p = MatMul(x, w)  {rounded("a", "p", 0)}
        e = Erf(a)  {rounded("b", "e", 1)}  m = Mul(a, b)  {rounded("y", "m", 2)} }}"""
    model = parse(text, weights=weights)
    fused = warpsmith("compile", save(model, tmp_path), "--emit", "fused")
    assert "math.erf" not in fused and "graph.rows" not in fused
    every_code = np.float32(np.arange(-256, 256).reshape(16, 32) * 0.0317)
    assert_agrees((model, {"x": every_code}), tmp_path, run=run_simulated, tolerance=0)


@pytest.mark.parametrize("zeros", [[3, -7, 9, 20, 1, -128], [3, 0, 9, 0, 0, -128]])
def test_an_attention_of_codes(zeros, tmp_path):
    weights = roundings([*zeros, 4], np.int8) | {"by": np.array(1 / 512, "f")}
    nodes = [rounded("a", "x", 0)]
    for i, name in enumerate("qkv", 1):
        weights[f"w{i}"] = integers(-128, 128, 32, 16, dtype=np.int8)
        nodes.append(f"m{i} = DequantizeLinear(w{i}, by)  p{i} = MatMul(a, m{i})")
        nodes.append(rounded(name, f"p{i}", i))
    text = f"""g (float[24, 32] x) => (y) {{ {" ".join(nodes)}
        turned = Transpose(k)  {rounded("keys", "turned", 2)}  all = MatMul(q, keys)
        {rounded("scores", "all", 4)}  soft = Softmax(scores)  {rounded("shares", "soft", 5)}
        out = MatMul(shares, v)  {rounded("y", "out", 6)} }}"""
    model = parse(text, weights=weights)
    fused = warpsmith("compile", save(model, tmp_path), "--emit", "fused")
    assert re.findall(r" depth (\d+) ", fused) == ["32", "16", "24"]
    assert "[24, 48] x f16>" in fused and "[24, 24] x f16>" in fused
    assert_agrees((model, {"x": normal(24, 32)}), tmp_path, run=run_simulated)


def test_rounded_scores_stay_in_their_attention(tmp_path):
    text = f"""g (float[1, 24, 16] x, float[1, 16, 24] t) => (y) {{
        {rounded("q", "x", 0)}  {rounded("k", "t", 0)}  all = MatMul(q, k)  {rounded("a", "all", 1)}
        capped = Tanh(a)  {rounded("b", "capped", 2)}  soft = Softmax(b)  y = MatMul(soft, q) }}"""
    model = parse(text, weights=roundings([3, 4, 5], np.int8))
    assert "graph.attention" in warpsmith("compile", save(model, tmp_path), "--emit", "fused")
    assert_agrees((model, {"x": normal(1, 24, 16), "t": normal(1, 16, 24)}), tmp_path)


@pytest.mark.parametrize("form", LAYERS)
def test_products_run_on_integer_tensor_cores(form, tmp_path):
    model = stack(form, 1)
    words = "--target", "sm_86", "--dim", "n=8", "--emit", "ptx"
    assert "row.col.s32.u8.u8.s32" in warpsmith("compile", save(model, tmp_path), *words)
    assert_agrees((model, {"x0": normal(3, 512) / 99}), tmp_path, run=run_simulated)


def test_codes_are_stored_in_place_of_their_values(tmp_path):
    text = """g (float[64, 32] x) => (y) { p = MatMul(x, w)  q = QuantizeLinear(p, s)
        d = DequantizeLinear(q, s)  y = ReduceMax(d, axes) }"""
    weights = {"s": np.array(0.1, "f"), "w": normal(32, 48), "axes": np.array([0])}
    fused = opt(save(parse(text, weights=weights), tmp_path), "--graph-simplify", "--graph-fuse")
    assert "[64, 48] x ui8>" in fused
    assert "[64, 48] x f32>" not in fused


def test_precision_narrows_a_convolution_of_dequantised_activations(tmp_path):
    text = """g (float[1, 8, 6, 6] x) => (y) {
        q = QuantizeLinear(x, s)  d = DequantizeLinear(q, s)  y = Conv<pads=[1, 1, 1, 1]>(d, w) }"""
    path = save(parse(text, weights={"s": np.array(0.1, "f"), "w": normal(8, 8, 3, 3)}), tmp_path)
    graph = warpsmith(
        "compile", path, "--target", "sm_86", "--precision", "bf16", "--emit", "graph"
    )
    assert re.search(r"graph.dot .* x bf16>, ", graph)
