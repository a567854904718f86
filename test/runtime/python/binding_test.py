# RUN: %pytest %s
import sys
from types import SimpleNamespace

import commands
import ml_dtypes
import numpy as np
import onnx_text
import pytest

import warpsmith

AFFINE = """
affine (float[rows, 4] x, float[4] bias) => (float[rows, 4] y, int64[rows, 4] whole) {
    y = Add(x, bias)
    whole = Cast<to = 7>(y)
}"""
DOUBLE = "twice (bfloat16[n] x) => (bfloat16[n] y) { y = Add(x, x) }"
X = np.arange(12, dtype=np.float32).reshape(3, 4)
BIAS = np.float32([10, 20, 30, 40])


def save(graph, folder):
    return onnx_text.save(onnx_text.parse(graph), folder, "a model.onnx")


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    path = save(AFFINE, tmp_path_factory.mktemp("affine"))
    return warpsmith.compile(path, ["sm_90a", "sm_86"], dims={"rows": (0, 100)})


@pytest.fixture
def model(bundle):
    with warpsmith.load(bundle, "sim:sm_86") as loaded:
        yield loaded


def test_a_folder_needs_a_name_for_its_bundle(tmp_path):
    with pytest.raises(warpsmith.Error, match="is a folder: give `out`"):
        warpsmith.compile(tmp_path, "sm_90a")


def test_a_model_describes_itself(bundle, model):
    assert bundle.name == "a model.ws"
    assert model.target == "sm_86"
    assert model.inputs[0] == warpsmith.TensorInfo("x", "f32", ("rows", 4))
    assert [(info.name, info.type) for info in model.outputs] == [("y", "f32"), ("whole", "i64")]


@pytest.mark.parametrize(
    "x",
    [X, X[:0], X[::-1], np.asfortranarray(X), X.astype(">f4"), np.broadcast_to(X[0], (9, 4))],
    ids=["dense", "empty", "reversed", "fortran", "big-endian", "broadcast"],
)
def test_arrays_may_have_any_layout(model, x):
    outputs = model({"bias": BIAS, "x": x})
    np.testing.assert_array_equal(outputs["y"], x + BIAS, strict=True)
    np.testing.assert_array_equal(outputs["whole"], (x + BIAS).astype(np.int64), strict=True)


def test_a_given_output_is_written_in_place(model):
    y = np.zeros_like(X)
    assert model({"x": X, "bias": BIAS}, {"y": y})["y"] is y
    np.testing.assert_array_equal(y, X + BIAS)


@pytest.mark.parametrize(
    ("inputs", "outputs", "message"),
    [
        ({"x": X}, None, r"missing: \['bias'\]"),
        ({"x": X, "bias": BIAS, "z": X}, None, "no input 'z'"),
        ({"x": X, "bias": BIAS}, {"z": X}, "no output 'z'"),
        ([X, BIAS], None, "as a dict"),
        ({"x": X.astype(np.float64), "bias": BIAS}, None, "'x' must be float32, not float64"),
        ({"x": X, "bias": BIAS[:3]}, None, "bias"),
        ({"x": X[0], "bias": BIAS}, None, "'x'"),
        ({"x": np.zeros((101, 4), np.float32), "bias": BIAS}, None, "101"),
        ({"x": X, "bias": BIAS}, {"y": np.zeros((2, 4), np.float32)}, "'y'"),
        ({"x": X, "bias": BIAS}, {"y": np.asfortranarray(X)}, "'y' must be contiguous"),
    ],
)
def test_a_bad_call_names_its_cause(model, inputs, outputs, message):
    with pytest.raises(warpsmith.Error, match=message):
        model(inputs, outputs)


def test_a_closed_model_refuses_calls(model):
    model.close()
    with pytest.raises(warpsmith.Error, match="closed"):
        model({"x": X, "bias": BIAS})


def test_a_close_during_a_call_frees_the_model_when_the_call_ends(bundle, monkeypatch):
    api, events = warpsmith._native.library(), []
    unload, run = api.ws_unload, api.ws_run

    def close_and_run(*arguments):
        model.close()
        run(*arguments)
        events.append("ran")

    monkeypatch.setattr(api, "ws_unload", lambda handle: events.append("freed") or unload(handle))
    model = warpsmith.load(bundle, "sim")
    with pytest.raises(warpsmith.Error) as kept:
        model({"x": X[0], "bias": BIAS})
    monkeypatch.setattr(api, "ws_run", close_and_run)
    np.testing.assert_array_equal(model({"x": X, "bias": BIAS})["y"], X + BIAS)
    assert events == ["ran", "freed"]
    assert kept.traceback


def test_python_may_exit_during_calls(bundle):
    program = """if True:
        import sys, threading, numpy as np, warpsmith
        model, started = warpsmith.load(sys.argv[1], "sim"), threading.Barrier(4)
        inputs = {"x": np.ones((100, 4), np.float32), "bias": np.ones(4, np.float32)}
        def serve():
            started.wait()
            while True:
                model(inputs)
        for _ in range(3):
            threading.Thread(target=serve, daemon=True).start()
        started.wait()
        model(inputs)"""
    assert commands.run(sys.executable, "-c", program, bundle).stderr == ""


@pytest.mark.parametrize(("extent", "rows"), [("16", [16]), ("2..3", [2, 3]), ([2, 3], [2, 3])])
def test_an_extent_may_be_text(tmp_path, extent, rows):
    bundle = warpsmith.compile(save(AFFINE, tmp_path), "sm_80", dims={"rows": extent})
    model = warpsmith.load(bundle, "sim")
    for count in rows:
        assert len(model({"x": np.ones((count, 4), np.float32), "bias": BIAS})["y"]) == count
    with pytest.raises(warpsmith.Error, match="'x' has extent 1 "):
        model({"x": X[:1], "bias": BIAS})


@pytest.mark.parametrize(
    ("device", "card"), [(None, "3"), ("cuda", "3"), ("cuda:1", "1"), (0, "0"), ("sim", "sim")]
)
def test_the_default_card_is_the_current_one_of_pytorch(monkeypatch, device, card):
    cuda = SimpleNamespace(is_available=lambda: True, current_device=lambda: 3)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda))
    assert warpsmith._arrays.device_name(device) == card


def test_a_write_raises_the_version_of_a_tensor(model):
    torch = pytest.importorskip("torch")
    inputs, y = {"x": torch.tensor(X), "bias": torch.tensor(BIAS)}, torch.zeros(3, 4)
    loss = (torch.ones(3, 4, requires_grad=True) * y).sum()
    model(inputs, {"y": y})
    assert inputs["x"]._version == 0
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with torch.inference_mode():
        assert model(inputs, {"y": torch.zeros(3, 4)})["y"].equal(y)


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
def test_bf16_travels_as_float32(tmp_path, dtype):
    model = warpsmith.load(warpsmith.compile(save(DOUBLE, tmp_path), "sm_90a"), "sim")
    x = np.float32([1.00390625, 1.01171875, -3.3, np.inf, np.nan])
    expected = 2 * x.astype(ml_dtypes.bfloat16).astype(np.float32)
    np.testing.assert_array_equal(model({"x": x.astype(dtype)})["y"], expected, strict=True)


def test_a_refusal_carries_the_message_of_the_compiler(tmp_path):
    with pytest.raises(warpsmith.CompileError, match="sm_1") as refusal:
        warpsmith.compile(save(AFFINE, tmp_path), "sm_1")
    assert refusal.value.status == 1


def test_a_missing_bundle_is_named(tmp_path):
    with pytest.raises(warpsmith.Error, match="absent.ws"):
        warpsmith.load(tmp_path / "absent.ws", "sim")


def test_the_environment_names_the_compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("WARPSMITH_BINARY", str(tmp_path / "elsewhere"))
    with pytest.raises(warpsmith.Error, match="WARPSMITH_BINARY is .*elsewhere"):
        warpsmith.compile("model.onnx", "sm_90a")


def test_the_warnings_of_the_compiler_are_passed_on(tmp_path):
    table = "g (float[n] x) => (float[n] y) <float[2] t = {1, 2}, int64[1] z = {0}> {"
    table += "end = Shape(x)  rows = Slice(t, z, end)  y = Add(x, rows) }"
    with pytest.warns(UserWarning, match="n"):
        warpsmith.compile(save(table, tmp_path), "sm_80", dims={"n": (1, 100)})
