# RUN: %pytest %s
"""`warpsmith check` on the simulator. test/unit/compiler/CheckTest.cpp plants bugs in kernels."""

import re
from pathlib import Path

import numpy as np
import pytest
from commands import warpsmith
from onnx_text import parse, save

TWO_LAYERS = Path(__file__).parent / "Inputs" / "two-layers.mlir"


def check(model, *options, device="sim", status=0):
    return warpsmith("check", model, "--device", device, *options, status=status)


def write(folder, graph, **weights):
    return save(parse(f"model {graph}", weights=weights), folder)


def test_reports_each_target_and_output():
    report = check(TWO_LAYERS, "--target", "sm_86,sm_90a").splitlines()
    assert report[0].startswith("sm_86 on ")
    assert report[0].endswith("with seq=37; the budget for f16 is 5e-03")
    assert report[1].startswith("  PASS y f16 [37, 32]: error ")
    assert report[2].startswith("sm_90a on ")


def test_the_device_gives_the_target_and_the_range_the_size():
    report = check(TWO_LAYERS, "--dim", "seq=65..512", device="sim:sm_80")
    assert report.startswith("sm_80 on ")
    assert "[65, 32]" in report


def test_the_seed_decides_the_inputs():
    first, again, other = (check(TWO_LAYERS, "--dim", "seq=1", "--seed", s) for s in "112")
    assert first == again != other


def test_the_budget_follows_the_precision(tmp_path):
    model = write(tmp_path, "(float[8,32] a, float[32,8] b) => (float[8,8] y) { y = MatMul(a, b) }")
    assert "the budget for f32 is 1e-04" in check(model)
    assert "the budget for tf32 is 5e-03" in check(model, "--precision", "tf32")
    assert "the budget for bf16 is 3e-02" in check(model, "--precision", "bf16")


def test_sizes_are_drawn_to_suit_the_model(tmp_path):
    model = write(tmp_path, "(float[m,k] a, float[j,4] b) => (float[m,4] y) { y = MatMul(a, b) }")
    assert "PASS y" in check(model)


def test_overflow_between_kernels_is_not_blamed_on_one(tmp_path):
    np.save(tmp_path / "x.npy", np.full((2, 32), 60000, np.float16))
    # The first layer doubles a column, which the second then drops.
    w = np.zeros((32, 32), np.float16)
    w[0, 1] = 2
    np.save(tmp_path / "w.npy", w)
    report = check(TWO_LAYERS, "--inputs", tmp_path, status=1)
    assert "FAIL y" in report
    assert "element [0, 0] is nan, not 0" in report
    assert "no kernel diverges on its own operands" in report


def test_inputs_of_the_wrong_shape_are_refused(tmp_path):
    np.save(tmp_path / "x.npy", np.zeros((2, 31), np.float16))
    np.save(tmp_path / "w.npy", np.zeros((32, 32), np.float16))
    assert "input 'x' has extent 31 on axis 1" in check(TWO_LAYERS, "--inputs", tmp_path, status=1)


def error_in(report):
    return float(re.search(r"PASS y .*?: error ([-+.e\d]+)", report)[1])


def after(folder, steps):
    """A product of what `steps` make of x."""
    header = "(float[8,64] x, float[64,8] w) => (float[8,8] y)"
    return write(folder, f"{header} {{ {steps} y = MatMul(h, w) }}")


@pytest.mark.parametrize(
    "steps", ["h = Log(x)", "h = Acosh(x)", "h = Asin(x)", "n = Neg(x) h = Sqrt(n)"]
)
def test_draws_inputs_that_give_numbers(tmp_path, steps):
    assert 0 < error_in(check(after(tmp_path, steps))) < 1e-4


def test_fails_if_no_input_gives_numbers(tmp_path):
    report = check(after(tmp_path, "a = Abs(x) n = Neg(a) h = Log(n)"), status=1)
    assert "FAIL y f32 [8, 8]: no finite element to compare" in report
    assert "all NaN or infinite on all the inputs that were drawn" in report


def test_given_inputs_must_give_some_numbers(tmp_path):
    graph = "(float[4] x) => (float[4] y, float[4] z) { y = Log(x) z = Neg(x) }"
    np.save(tmp_path / "x.npy", np.full(4, -1, np.float32))
    report = check(write(tmp_path, graph), "--inputs", tmp_path)
    assert "VOID y" in report
    assert "PASS z" in report
    np.save(tmp_path / "x.npy", np.full(4, np.nan, np.float32))
    report = check(write(tmp_path, graph), "--inputs", tmp_path, status=1)
    assert "all NaN or infinite on these inputs" in report


def test_a_shape_does_not_stand_in_for_the_floats(tmp_path):
    graph = "(float[4] x) => (float[4] y, int64[1] shape) { y = Log(x) shape = Shape(x) }"
    np.save(tmp_path / "x.npy", np.full(4, -1, np.float32))
    report = check(write(tmp_path, graph), "--inputs", tmp_path, status=1)
    assert "all NaN or infinite on these inputs" in report


def test_draws_sizes_that_give_elements(tmp_path):
    graph = "(float[n] x) => (float[?] y) { s = Slice(x, first, end) y = Exp(s) }"
    model = write(tmp_path, graph, first=np.array([100]), end=np.array([1 << 40]))
    assert "PASS y f32 [156]" in check(model)
    assert "it is empty" in check(model, "--dim", "n=1..100", status=1)


@pytest.mark.parametrize(
    "steps",
    [
        "i = Add(x, four)",
        "i = Sub(x, hundred)",
        "i = Mul(x, four)",
        "c = Cast<to=6>(x) d = Cast<to=7>(c) i = Sub(hundred, d)",
        "i = Add(x, x)",
        "i = Mul(x, x)",
        "f = Cast<to=1>(x) g = Add(f, f) i = Cast<to=7>(g)",
        "d = Sub(x, four) q = Div(four, d) i = Abs(q)",
    ],
)
def test_drawn_integers_cause_no_fault(tmp_path, steps):
    graph = f"(int64[200] x) => (float[200] y) {{ {steps} y = Gather(table, i) }}"
    table = np.arange(9, dtype=np.float32)
    model = write(tmp_path, graph, table=table, four=np.array(4), hundred=np.array(100))
    assert "PASS y" in check(model)


def layers(folder, count, gain, tail="y = Identity"):
    """Each layer multiplies an error in its input by about `gain`."""
    steps = "".join(f"p{i} = MatMul(h{i}, w) h{i + 1} = Sin(p{i}) " for i in range(count))
    w = np.random.default_rng(0).normal(0, gain / 8 * 2**0.5, (64, 64)).astype(np.float16)
    result = "int64[256,1]" if "Arg" in tail else "float16[256,64]"
    return write(
        folder, f"(float16[256,64] h0) => ({result} y) {{ {steps} {tail}(h{count}) }}", w=w
    )


def test_a_model_that_amplifies_rounding_gets_a_wider_budget(tmp_path):
    report = check(layers(tmp_path, 7, 2))
    assert 5e-3 < error_in(report) < 5e-2
    assert "the model amplifies rounding, so its budget is" in report


def test_the_wider_budget_has_a_cap(tmp_path):
    assert "no kernel diverges" in check(layers(tmp_path, 12, 2), status=1)


def test_near_ties_may_fall_the_other_way(tmp_path):
    report = check(layers(tmp_path, 4, 1.5, "y = ArgMin<axis=1>"))
    assert 0 < error_in(report) <= 0.1
    assert "the model has near ties" in report


def test_fails_an_output_that_quantising_destroys(tmp_path):
    # The large activations meet weights of zero, and leave no code for those that count.
    x, w = np.ones((8, 64), np.float16), np.ones((64, 8), np.float16)
    x[:, ::16], w[::16] = 1000, 0
    np.save(tmp_path / "x.npy", x)
    model = write(tmp_path, "(float16[8,64] x) => (float16[8,8] y) { y = MatMul(x, w) }", w=w)
    report = check(model, "--quantize", "nvfp4", "--inputs", tmp_path, status=1)
    assert "does not survive --quantize nvfp4, which moves it by 1.0e+00" in report
    assert "the budget for rounding to FP4 is 2e-01" in report
