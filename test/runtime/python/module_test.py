# REQUIRES: torch, onnxscript
# RUN: %pytest %s
"""PyTorch modules, through `warpsmith.compile` and through `torch.compile`."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import warpsmith


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(8, 8), nn.Dropout(), nn.GELU())

    def forward(self, x, others, scale=1):
        y = self.layers(x) * scale - others[0]
        return {"y": y, "mean": y.mean(-1), "nothing": None}


@pytest.fixture
def load(tmp_path):
    def compile_and_load(module, *example, **options):
        out = tmp_path / "module.ws"
        bundle = warpsmith.compile(module, "sm_90a", out, example_inputs=example, **options)
        return warpsmith.load(bundle, "sim")

    return compile_and_load


@pytest.fixture
def optimize():
    torch.compiler.reset()
    return lambda f: torch.compile(f, backend=warpsmith.torch_backend, options={"device": "sim"})


def test_a_module_keeps_its_names(load):
    module, x = Scaled(), torch.randn(1, 8)
    axes = {"x": {0: "rows"}, "others.0": {-2: "rows"}}
    model = load(module, x, [x], 3, dynamic_axes=axes, dims={"rows": (1, 9)})
    assert module.layers[1].training
    assert model.inputs == tuple(warpsmith.TensorInfo(name, "f32", ("rows", 8)) for name in axes)
    x, other = torch.randn(2, 5, 8)
    expected = module.eval()(x, [other], 3)
    del expected["nothing"]
    assert_close(model({"x": x, "others.0": other}), expected)


def test_a_transformer_layer_of_pytorch(load):
    layer, x = nn.TransformerEncoderLayer(16, 2, 16, batch_first=True).eval(), torch.randn(2, 3, 16)
    assert_close(load(layer, x)({"src": x})["output"], layer(x))
    assert torch.backends.mha.get_fastpath_enabled()


@pytest.mark.parametrize(
    ("function", "safe"),
    [
        (lambda x: x * 2 if len(x.shape) and x.shape[0] > 2 else -x, (3, 50)),
        (lambda x: x * 2 if x.shape[0] % 2 else -x, 3),
        # The reshape has already made the tracer assume that the extent is not 1.
        (lambda x: x.T.reshape(-1) * (2 if x.shape[0] == 1 else 3), (2, 50)),
    ],
)
def test_a_branch_on_a_size_must_hold_for_all_sizes(load, function, safe):
    x, axes = torch.randn(3, 4), {"x": {0: "n"}}
    with pytest.raises(warpsmith.CompileError, match=r"module_test.py:\d+ branches on a dynamic"):
        load(Function(function), x, dynamic_axes=axes, dims={"n": (1, 50)})
    model = load(Function(function), x, dynamic_axes=axes, dims={"n": safe})
    assert_close(model({"x": x})["output"], function(x))


@pytest.mark.parametrize(
    ("function", "axes", "message"),
    [
        (lambda x: x.add_(1) * 2, {}, "writes to 'x'"),
        (lambda x: x if x.sum() > 0 else -x, {}, "cannot export the module: .*data-dependent"),
        (lambda x: x * len(x), {"x": {0: "n"}}, "cannot export the module: .*static shape of 3"),
        (lambda x: (-x, "text"), {}, "'output.1' is a str"),
        (lambda x: -x, {"y": {0: "n"}}, r"names 'y', but the inputs are \['x'\]"),
        (lambda x: -x, {"x": {2: "n"}}, "the 2 axes of 'x'"),
    ],
)
def test_what_cannot_be_compiled_is_named(load, function, axes, message):
    with pytest.raises(warpsmith.Error, match=f"(?s){message}"):
        load(Function(function), torch.ones(3, 4), dynamic_axes=axes)


def test_the_backend_follows_shapes_numbers_and_weights(optimize):
    module = Scaled().eval()
    compiled = optimize(module)
    for rows, scale in [(2, 2), (3, 2), (5, 2), (5, 3), (5, 4)]:
        x = torch.randn(rows, 8)
        module.layers[0].weight.data.normal_()
        assert_close(compiled(x, [x * x], scale), module(x, [x * x], scale))


def test_the_backend_refuses_what_would_be_wrong(optimize):
    x = torch.randn(3, 4)
    with pytest.raises(warpsmith.Error, match="computes no gradients"):
        optimize(nn.Linear(4, 4))(x).sum().backward()
    with pytest.raises(warpsmith.CompileError, match="writes to"):
        optimize(Function(nn.BatchNorm1d(4)))(x)
    with pytest.raises(Exception, match="returns a view of"):
        optimize(lambda x: x[1:])(x)
    with pytest.raises(warpsmith.CompileError, match="Det"):
        optimize(lambda x: torch.linalg.det(x @ x.T))(x)
    with pytest.raises(warpsmith.FaultError, match="7"):
        optimize(lambda x, i: x[i])(x, torch.tensor([7]))
