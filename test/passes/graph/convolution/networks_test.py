# RUN: %pytest %s
"""Drawn layers between two convolutions keep their values, and get their channels last."""

import re

import numpy as np
import onnx
import pytest
from commands import warpsmith
from onnx_text import parse, save
from oracle import assert_close, evaluate, opt
from simulated import TARGETS, Simulated
from single_node import Fed, assert_agrees, build, normal, run_onnxruntime, run_simulated

CHANNELS = 12
NEAREST = 'coordinate_transformation_mode="asymmetric", nearest_mode="floor"'
PASSES = "--graph-simplify", "--graph-tidy-convolutions", "--graph-arrange-filters"

# Each takes `x` to `y`, and keeps the number of channels. Names that end in $ are its own.
LAYERS = {
    "batch norm": "n$ = BatchNormalization(x, gain, shift, mean, variance) y = Relu(n$)",
    "frozen norm": "a$ = Sub(x, planes) b$ = Div(a$, deviations) y = Add(b$, planes)",
    "group norm": """s$ = Shape(x) g$ = Reshape(x, groups)
        n$ = InstanceNormalization(g$, three, three) r$ = Reshape(n$, s$) y = Mul(r$, planes)""",
    "fused group norm": "y = GroupNormalization<num_groups=4>(x, gain, shift)",
    "instance norm": "y = InstanceNormalization(x, gain, shift)",
    "layer norm": """t$ = Transpose<perm=[0, 2, 3, 1]>(x) n$ = LayerNormalization(t$, gain)
        y = Transpose<perm=[0, 3, 1, 2]>(n$)""",
    "softmax": "y = Softmax<axis=1>(x)",
    "excitation": "p$ = GlobalAveragePool(x) s$ = Sigmoid(p$) y = Mul(x, s$)",
    "strips": "m$ = ReduceMean(x, last) y = Mul(m$, x)",
    "max pool": "y = MaxPool<kernel_shape=[3, 3], pads=[1, 1, 1, 1]>(x)",
    "average pool": "y = AveragePool<kernel_shape=[2, 2], strides=[2, 2], pads=[0, 0, 1, 1]>(x)",
    "local response": "y = LRN<size=3>(x)",
    "nearest": f"y = Resize<{NEAREST}>(x, , twice)",
    "uneven nearest": f"y = Resize<{NEAREST}>(x, , uneven)",
    "bilinear": 'y = Resize<mode="linear">(x, , twice)',
    "zero pad": "y = Pad(x, pads)",
    "reflection": 'p$ = Pad(x, pads) y = Pad<mode="reflect">(p$, pads)',
    "swapped halves": """a$, b$ = Split<axis=1, num_outputs=2>(x) t$ = Tanh(a$)
        y = Concat<axis=1>(b$, t$)""",
    "shuffle": """s$ = Shape(x) g$ = Reshape(x, shuffled) t$ = Transpose<perm=[0, 2, 1, 3]>(g$)
        r$ = Reshape(t$, s$) y = Add(r$, x)""",
    "pixel shuffle": """c$ = Concat<axis=1>(x, x, x, x)
        d$ = DepthToSpace<blocksize=2, mode="CRD">(c$) y = Tanh(d$)""",
    "tokens": """s$ = Shape(x) f$ = Reshape(x, flat) t$ = Transpose<perm=[0, 2, 1]>(f$)
        p$ = MatMul(t$, square) b$ = Transpose<perm=[0, 2, 1]>(p$)
        r$ = Reshape(b$, s$) y = Add(r$, x)""",
    "grouped": "c$ = Conv<group=3, pads=[1, 1, 1, 1]>(x, narrow, shift) y = Add(c$, x)",
    "dilated": "y = Conv<group=3, pads=[2, 0, 4, 2], dilations=[2, 1]>(x, narrow)",
    "transposed": "y = ConvTranspose<group=3, strides=[2, 1], pads=[1, 1, 0, 1]>(x, narrow)",
}


def save_network(names, dynamic, folder):
    nodes = ["v0 = Conv<pads=[1, 1, 1, 1]>(image, first, shift)"]
    for i, name in enumerate(names):
        text = re.sub(r"\by\b", f"v{i + 1}", re.sub(r"\bx\b", f"v{i}", LAYERS[name]))
        nodes.append(text.replace("$", f"_{i}"))
    nodes.append(f"result = Conv<pads=[1, 1, 1, 1]>(v{len(names)}, second)")
    floats = {name: normal(CHANNELS) for name in ["gain", "shift", "mean"]} | {
        "first": normal(CHANNELS, 8, 3, 3) / 8,
        "second": normal(8, CHANNELS, 3, 3) / 8,
        "narrow": normal(CHANNELS, 4, 3, 3) / 4,
        "square": normal(CHANNELS, CHANNELS) / 4,
        "variance": abs(normal(CHANNELS)) + 1,
        "deviations": abs(normal(CHANNELS, 1, 1)) + 1,
        "planes": normal(CHANNELS, 1, 1),
        "three": normal(3),
        "twice": np.float32([1, 1, 2, 2]),
        "uneven": np.float32([1, 1, 1, 3]),
    }
    integers = {"groups": [0, 3, -1], "shuffled": [0, 3, 4, -1], "flat": [0, CHANNELS, -1]}
    integers |= {"pads": [0, 0, 1, 0, 0, 0, 2, 1], "last": [-1]}
    shape = "n, 8, h, w" if dynamic else "2, 8, 5, 7"
    model = parse(
        f"g (float[{shape}] image) => (float[] result) {{ {' '.join(nodes)} }}",
        opset=21,
        weights=floats | {name: np.int64(value) for name, value in integers.items()},
    )
    return save(model, folder)


def check_values(path, folder):
    image = normal(2, 8, 5, 7)
    expected = run_onnxruntime(onnx.load(path), {"image": image})
    assert_close(evaluate(path, [image], folder, *PASSES, "--graph-fuse"), expected, 5e-4)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", LAYERS)
def test_layer(name, dynamic, tmp_path):
    path = save_network([name], dynamic, tmp_path)
    check_values(path, tmp_path)
    if dynamic and "group norm" not in name:
        # No image is computed with a spatial axis last.
        text = opt(path, *PASSES)
        last = re.findall(r"graph\.(?:map|concat|gather).*-> <\[n, .*, (.*)\] x f32>", text)
        assert last and all(extent.isdigit() for extent in last)


@pytest.mark.parametrize("name", ["group norm", "fused group norm"])
def test_group_norm_is_one_op_that_stores_channels_last(name, tmp_path):
    text = opt(save_network([name], True, tmp_path), *PASSES, "--graph-form-kernels")
    (norm,) = [op for op in re.split(r"\n    %", text) if "row_reduce" in op]
    assert re.search(rf"-> !graph.tensor<\[n, h, w, {CHANNELS}\] x f32>", norm)


@pytest.mark.parametrize("seed", range(20))
def test_drawn_layers(seed, tmp_path):
    names = np.random.default_rng(seed).choice(list(LAYERS), 4, replace=False)
    check_values(save_network(names, seed % 2, tmp_path), tmp_path)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("name", "depth"), [("nearest", 4), ("uneven nearest", 6), ("zero pad", 9)]
)
def test_folded_into_windows(name, depth, dynamic, tmp_path):
    text = opt(save_network([name], dynamic, tmp_path), *PASSES)
    assert not re.search(r"graph\.(gather|concat)", text)
    assert re.search(rf"graph\.dot.*[\[ ]{depth * CHANNELS}, 8\] x f32> ->", text)


def test_weights_follow_a_flattened_image(tmp_path):
    model = parse(
        """g (float[n, 8, 5, 7] image) => (float[] result) {
          c = Conv(image, w) r = Relu(c) f = Flatten(r) result = Gemm<transB=1>(f, dense) }""",
        opset=21,
        weights={"w": normal(16, 8, 3, 3) / 8, "dense": normal(10, 16 * 3 * 5) / 16},
    )
    path = save(model, tmp_path)
    check_values(path, tmp_path)
    stores = re.findall(r"graph\.store .* to 0\[(.*)\]", opt(path, *PASSES, "--graph-fuse"))
    assert stores[-2:] == ["16*i0 + i1", "10*i0 + i1"]


@pytest.mark.parametrize("target", TARGETS)
def test_phases_on_the_simulator(target, tmp_path):
    path = save_network(["nearest", "transposed", "batch norm"], True, tmp_path)
    image = normal(2, 8, 3, 5)
    (expected,) = run_onnxruntime(onnx.load(path), {"image": image})
    options = "--dim=n=2", "--dim=h=1..8", "--dim=w=5"
    model = Simulated(tmp_path / "sim", onnx.load(path), *options, target=target)
    assert_close([model(image=image)["result"]], [expected], 5e-4)


def test_precision_rescales_each_image(tmp_path):
    model = parse(
        """g (float[2, 8, 5, 7] image) => (float[] result) {
          result = Conv<pads=[1, 1, 1, 1]>(image, w) }""",
        opset=21,
        weights={"w": normal(8, 8, 3, 3) / 8},
    )
    scales = np.float32([1e-12, 1e9]).reshape(2, 1, 1, 1)
    image = normal(2, 8, 5, 7) * scales
    (expected,) = run_onnxruntime(model, {"image": image})
    narrow = Simulated(tmp_path, model, "--precision", "f16")
    assert "window" in narrow.emit("fused")
    assert_close([narrow(image=image)["result"] / scales], [expected / scales], 5e-3)


@pytest.mark.parametrize("format", ["fp8", "mxfp8"])
def test_quantize_stores_no_windows(format, tmp_path):
    graph = """(float16[1, 32, 5, 7] image) => (float16[] result) {
      c = Conv<pads=[1, 1, 1, 1]>(image, w) r = Relu(c) result = Conv(r, v) }"""
    weights = {"w": normal(64, 32, 3, 3, dtype="f2") / 16, "v": normal(8, 64, 1, 1, dtype="f2")}
    model = Simulated(tmp_path, graph, "--quantize", format, weights=weights)
    assert "the activations stay wide where a filter has several taps: w\n" in model.notes
    assert "window" in model.emit("fused")
    image = normal(1, 32, 5, 7, dtype="f2")
    (expected,) = run_onnxruntime(onnx.load(model.path), {"image": image})
    error = model(image=image)["result"] - expected.astype("f4")
    assert np.linalg.norm(error) < 0.1 * np.linalg.norm(expected.astype("f4"))


def test_explain_names_both_products_of_a_chain(tmp_path):
    graph = """(float16[16, 64, 34, 34] image) => (float16[] result) {
      c = Conv(image, w) r = Relu(c) result = Conv(r, v) }"""
    weights = {"w": normal(16, 64, 3, 3, dtype="f2"), "v": normal(8, 16, 1, 1, dtype="f2")}
    model = Simulated(tmp_path, graph, weights=weights)
    told = "[16384, 8] of depth 16, chained to one of depth 576, on windows of 9 taps; prologue"
    assert told in warpsmith("inspect", model.bundle)


def test_a_stems_workspace_does_not_grow_with_its_stride(tmp_path):
    built = build("Conv", Fed(normal(1, 3, 8, 8)), normal(16, 3, 3, 3), strides=[1, 2**30])
    assert_agrees(built, tmp_path, run=run_simulated)
