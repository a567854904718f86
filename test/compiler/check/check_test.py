# RUN: %pytest %s
"""`warpsmith check` on the simulator. test/unit/compiler/CheckTest.cpp plants bugs in kernels."""

from pathlib import Path

import numpy as np
from commands import warpsmith
from onnx_text import parse, save

TWO_LAYERS = Path(__file__).parent / "Inputs" / "two-layers.mlir"


def check(model, *options, device="sim", status=0):
    return warpsmith("check", model, "--device", device, *options, status=status)


def write(folder, graph):
    return save(parse(f"model {graph}"), folder)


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
