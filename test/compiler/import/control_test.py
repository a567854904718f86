# RUN: %pytest %s
"""If, Loop and Scan, and the recurrent layers."""

import numpy as np
import pytest
from agreement import assert_runs_agree
from commands import run
from onnx_text import parse, save
from oracle import Refused, opt
from simulated import Simulated
from single_node import Fed, assert_agrees, build, integers, normal, run_onnxruntime, run_simulated


def test_only_the_branch_that_is_taken_runs(tmp_path):
    compiled = assert_runs_agree(
        tmp_path,
        """(bool c, float[n, 8] x, float[m, 8] old, int64 i) => (float[?, ?] y, float[8] z) {
            y, z = If(c) <
                then_branch = first() => (float[?, ?] a, float[8] b) {
                    a = MatMul(x, w)
                    b = Gather(x, i)
                },
                else_branch = later() => (float[?, ?] a, float[8] b) {
                    a = Add(x, old)
                    b = Identity(v)
                }>
        }""",
        {"c": True, "x": normal(3, 8), "old": normal(5, 8), "i": 2},
        {"c": False, "x": normal(3, 8), "old": normal(3, 8), "i": 99},
        weights={"w": normal(8, 5), "v": normal(8)},
    )
    assert "holds 99" in compiled.fault(c=True, x=normal(3, 8), old=normal(3, 8), i=99)
    assert "must broadcast" in compiled.fault(c=False, x=normal(3, 8), old=normal(5, 8), i=0)


MERGED = """(bool c, float[n, 32] x, float[past, 32] old) => (float[n, 32] y, float[?, 32] keys) {
    keys = If(c) <
        then_branch = later() => (float[?, 32] a) { k = MatMul(x, w) a = Concat<axis = 0>(old, k) },
        else_branch = first() => (float[?, 32] a) { a = MatMul(x, w) }>
    t = Transpose(keys)
    scores = MatMul(x, t)
    p = Softmax(scores)
    y = MatMul(p, keys)
}"""


def test_a_model_attends_to_what_either_branch_gives(tmp_path):
    compiled = assert_runs_agree(
        tmp_path,
        MERGED,
        *({"c": c, "x": normal(3, 32), "old": normal(9, 32)} for c in (True, False)),
        weights={"w": normal(32, 32) / 8},
    )
    for options in (["--precision", "f16"], ["--quantize", "int8"]):
        inputs = "--inputs", tmp_path / "inputs"
        run("warpsmith", "check", compiled.path, "--target", "sm_86", *inputs, *options)


def test_branches_store_a_quantised_weight_once(tmp_path):
    text = """(bool c, float[2, 256] x) => (float[2, 256] y) {
        y = If(c) <
            then_branch = plain() => (float[2, 256] a) { a = MatMul(x, w) },
            else_branch = rectified() => (float[2, 256] b) { r = Relu(x) b = MatMul(r, w) }>
    }"""
    x, w = normal(2, 256), normal(256, 256) / 16
    compiled = Simulated(tmp_path, text, "--quantize", "int8", weights={"w": w})
    assert (compiled.bundle / "weights.safetensors").stat().st_size < 1.2 * w.size
    assert "products keep f32 accuracy" in compiled.notes
    for c, factor in [(True, x), (False, np.maximum(x, 0))]:
        np.testing.assert_allclose(compiled(c=c, x=x)["y"], factor @ w, atol=0.05)


def test_a_branch_finds_the_size_of_its_result(tmp_path):
    assert_runs_agree(
        tmp_path,
        """(bool c, float[n] x) => (int64[1, ?] y) {
            found = If(c) <
                then_branch = some() => (int64[1, ?] a) { a = NonZero(x) },
                else_branch = none() => (int64[1, ?] a) { a = Identity(two) }>
            y = Neg(found)
        }""",
        *({"c": c, "x": np.float32([0, 1, 0, 2, 3])} for c in (True, False)),
        weights={"two": np.array([[7, 8]])},
    )


def test_a_condition_on_shapes_is_not_read_back(tmp_path):
    compiled = assert_runs_agree(
        tmp_path,
        """(float[n] x) => (float[n] y) {
            size = Size(x)
            c = Less(size, four)
            y = If(c) <then_branch = few() => (float[n] a) { a = Neg(x) },
                       else_branch = many() => (float[n] a) { a = Exp(x) }>
        }""",
        *({"x": normal(n)} for n in (3, 4)),
        weights={"four": np.array(4)},
    )
    assert "graph.read" not in compiled.emit("fused")


def test_a_loop_ends_on_its_count_or_its_condition(tmp_path):
    compiled = assert_runs_agree(
        tmp_path,
        """(int64 most, bool starts, float[3] x) => (float[3] y, float[?, 3] all) {
            y, all = Loop(most, starts, x) <body = step(int64 i, bool c, float[3] h)
                                                   => (bool on, float[3] next, float[3] row) {
                next = Add(h, x)
                top = ReduceMax<keepdims = 0>(next)
                on = Less(top, limit)
                at = Cast<to = 1>(i)
                row = Mul(h, at)
            }>
        }""",
        *(
            {"most": most, "starts": starts, "x": np.float32([1, 2, 0.5])}
            for most, starts in [(4, True), (2**63 - 1, True), (5, False), (0, True)]
        ),
        weights={"limit": np.float32(100)},
    )
    run("warpsmith", "check", compiled.path, "--target", "sm_90a")


def test_a_body_ends_a_loop_that_has_no_condition_of_its_own(tmp_path):
    assert_runs_agree(
        tmp_path,
        """(int64 most, float[3] x) => (float[?] y) {
            y = Loop(most, "") <body = step(int64 i, bool c) => (bool on, float at) {
                at = Gather(x, i)
                on = Cast<to = 9>(at)
            }>
        }""",
        {"most": 3, "x": np.float32([4, 0, 6])},
    )


def test_loops_nest_and_rounds_have_sizes_of_their_own(tmp_path):
    assert_runs_agree(
        tmp_path,
        """(float[n, 4] x) => (float[n, 1, 4] y) {
            rows = Shape<end = 1>(x)
            y = Loop(rows, "") <body = outer(int64 i, bool c) => (bool on, float[1, 4] last) {
                on = Identity(c)
                end = Add(i, one)
                head = Slice(x, zero, end)
                sum = ReduceSum(head, zero)
                last = Loop(i, "", sum) <body = inner(int64 j, bool d, float[1, 4] h)
                                                => (bool more, float[1, 4] next) {
                    more = Identity(d)
                    next = MatMul(h, w)
                }>
            }>
        }""",
        {"x": normal(5, 4)},
        weights={"zero": np.array([0]), "one": np.array([1]), "w": normal(4, 4) / 2},
    )


def test_a_body_takes_the_rows_before_its_round(tmp_path):
    assert_runs_agree(
        tmp_path,
        """(float[n, 3] x) => (float[n, 3] y) {
            rows = Shape<end = 1>(x)
            y = Loop(rows, "") <body = step(int64 i, bool c) => (bool on, float[3] sum) {
                on = Identity(c)
                end = Unsqueeze(i, zero)
                head = Slice(x, zero, end)
                last = Slice(head, back, far)
                sum = ReduceSum<keepdims = 0>(last, zero)
            }>
        }""",
        {"x": normal(4, 3)},
        weights={"zero": np.array([0]), "back": np.array([-1]), "far": np.array([99])},
    )


GROWING = """({inputs}) => (float[?] y) {{
    y = Loop(rounds, "", x) <body = step(int64 i, bool c, float[?] h) => (bool on, float[?] g) {{
        on = Identity(c)
        g = Concat<axis = 0>(h, x)
    }}>
}}"""


def test_a_carried_shape_may_change_only_over_a_constant_number_of_rounds(tmp_path):
    text = GROWING.format(inputs="float[2] x")
    assert_runs_agree(tmp_path, text, {"x": normal(2)}, weights={"rounds": np.array(3)})
    model = parse("model " + GROWING.format(inputs="float[2] x, int64 rounds"))
    with pytest.raises(Refused, match="a carried value must keep its shape"):
        opt(save(model, tmp_path))


def test_scan(tmp_path):
    assert_runs_agree(
        tmp_path,
        """(float[3] h0, float[3, n] a, float[n, 3] b) => (float[3] h, float[3, n] y) {
            h, y = Scan(h0, a, b) <num_scan_inputs = 2, scan_input_axes = [1, 0],
                    scan_input_directions = [0, 1], scan_output_axes = [-1],
                    scan_output_directions = [1],
                    body = step(float[3] s, float[3] p, float[3] q) => (float[3] t, float[3] u) {
                u = Mul(s, p)
                t = Add(u, q)
            }>
        }""",
        *({"h0": normal(3), "a": normal(3, n), "b": normal(n, 3)} for n in (1, 6)),
    )


def recurrent(op, direction, *, lengths=None, dtype=np.float32, **attributes):
    gates, states = {"RNN": (1, 1), "GRU": (3, 1), "LSTM": (4, 2)}[op]
    sides, hidden = 1 + (direction == "bidirectional"), 6

    def draw(*shape):
        return normal(*shape, dtype=dtype) / 2

    inputs = [Fed(draw(5, 3, 4), "steps batch")]
    inputs += [draw(sides, gates * hidden, 4), draw(sides, gates * hidden, hidden)]
    inputs += [draw(sides, 2 * gates * hidden), lengths and Fed(np.int32(lengths), "batch")]
    inputs += [Fed(draw(sides, 3, hidden), "_ batch") for _ in range(states)]
    inputs += [draw(sides, 3 * hidden)] * (op == "LSTM")
    return build(
        op, *inputs, outputs=1 + states, direction=direction, hidden_size=hidden, **attributes
    )


@pytest.mark.parametrize("op", ["RNN", "GRU", "LSTM"])
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("lengths", [None, [5, 0, 2]])
def test_directions_and_lengths(op, direction, lengths, tmp_path):
    assert_agrees(recurrent(op, direction, lengths=lengths), tmp_path)


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("LSTM", {"clip": 0.3}),
        ("LSTM", {"input_forget": 1}),
        ("GRU", {"linear_before_reset": 1, "clip": 0.5}),
        (
            "GRU",
            {
                "activations": ["HardSigmoid", "ScaledTanh", "Sigmoid", "LeakyRelu"],
                "activation_alpha": [0.3, 0.9, 0.1],
                "activation_beta": [0.4, 1.2],
            },
        ),
        ("RNN", {"activations": ["Relu", "Softsign"]}),
    ],
)
def test_attributes(op, attributes, tmp_path):
    assert_agrees(recurrent(op, "bidirectional", **attributes), tmp_path)


@pytest.mark.parametrize("op", ["RNN", "LSTM", "GRU"])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_step_of_a_small_batch_is_fused(op, dtype, tmp_path):
    model, feeds = recurrent(op, "bidirectional", lengths=[5, 1, 3], dtype=dtype)
    compiled = Simulated(tmp_path, model, "--dim", "batch=1..4")
    summary = run("warpsmith", "inspect", compiled.bundle).stdout
    # This GRU's second product needs the result of its first.
    assert ("repeat the next 2 operations" if op == "GRU" else "recurrence_") in summary
    actual = compiled(**feeds)
    for index, expected in enumerate(run_onnxruntime(model, feeds)):
        np.testing.assert_allclose(actual[f"y{index}"], expected, atol=20 * np.finfo(dtype).eps)


@pytest.mark.parametrize("each", [(2,), (2, 32)])
def test_an_lstm_with_quantised_weights(each, tmp_path):
    codes = [integers(-60, 60, 2, depth, 32, dtype=np.int8) for depth in (4, 8)]
    scaling = [(1 + abs(normal(*each))) / 300, np.zeros(each, np.int8)]
    inputs = Fed(normal(5, 3, 4)), *codes, normal(2, 64), *[None] * 4, *scaling, *scaling
    op = "com.microsoft.DynamicQuantizeLSTM"
    built = build(op, *inputs, outputs=3, direction="bidirectional", hidden_size=8)
    assert_agrees(built, tmp_path, tolerance=5e-3)


@pytest.mark.parametrize(
    ("op", "target", "options"),
    [("LSTM", "sm_90a", ()), ("GRU", "sm_86", ()), ("LSTM", "sm_90a", ("--precision", "f16"))],
)
def test_on_the_simulator(op, target, options, tmp_path):
    built = recurrent(op, "bidirectional", lengths=[5, 1, 3])
    actual = run_simulated(*built, tmp_path, *options, target=target)
    for got, expected in zip(actual, run_onnxruntime(*built), strict=True):
        np.testing.assert_allclose(got, expected, atol=5e-3 if options else 1e-5)
    summary = run("warpsmith", "inspect", tmp_path / "model.ws").stdout
    assert ("below steps" in summary) == (op == "GRU")
    assert "reads values back" not in summary and "ws_run_allocating" not in summary
