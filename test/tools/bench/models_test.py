# RUN: %pytest %s
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest

import warpsmith
from bench.bundles import build_entries
from bench.models import write_model, write_weights
from bench.workloads import EPSILON, Workload

PRODUCT = {"m": 5, "n": 12, "k": 8}
ROW = {"m": 5, "n": 12}
HEADS = {"b": 2, "h": 4, "hk": 2, "sq": 5, "sk": 5, "d": 8}


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def gelu(x):
    return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


def unit_rows(x):
    return x / np.sqrt((x**2).mean(-1, keepdims=True) + EPSILON)


def attention(q, k, v, mask=0):
    return softmax(q @ k.repeat(2, 1).mT / np.sqrt(8) + mask) @ v.repeat(2, 1)


def mixture(a, router, gate_up, down):
    odds = softmax(a @ router.T)
    odds[odds < np.sort(odds)[:, -2:-1]] = 0
    gate, up = np.split(a @ gate_up.mT, 2, -1)
    each = (gate / (1 + np.exp(-gate)) * up) @ down.mT
    return np.einsum("te,etk->tk", odds / odds.sum(-1, keepdims=True), each)


CAUSAL = np.where(np.tri(5), 0, -np.inf)
FORMULAS = [
    ("matmul", PRODUCT, lambda a, w: a @ w.T),
    ("matmul", PRODUCT | {"kn": 1}, lambda a, w: a @ w),
    ("bias_gelu", PRODUCT, lambda a, w, bias: gelu(a @ w.T + bias)),
    ("residual", PRODUCT, lambda a, w, bias, residual: a @ w.T + bias + residual),
    ("swiglu", PRODUCT, lambda a, w, up: a @ w.T / (1 + np.exp(-a @ w.T)) * (a @ up.T)),
    ("rmsnorm", ROW, lambda x, gain: unit_rows(x) * gain),
    ("layernorm", ROW, lambda x, gain, bias: unit_rows(x - x.mean(-1)[:, None]) * gain + bias),
    ("softmax", ROW, softmax),
    ("attention", HEADS | {"sq": 1}, attention),
    ("attention", HEADS | {"causal": 1}, lambda q, k, v: attention(q, k, v, CAUSAL)),
    ("experts", PRODUCT | {"e": 4, "top": 2}, mixture),
]


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(("kind", "sizes", "formula"), FORMULAS)
def test_the_model_computes_its_formula(tmp_path, kind, sizes, formula, dynamic):
    workload = Workload("row", "group", kind, "f32", sizes)
    write_weights(workload, tmp_path)
    session = onnxruntime.InferenceSession(write_model(workload, tmp_path, dynamic))
    random = np.random.default_rng(0)
    values = {
        operand.name: np.fromfile(tmp_path / operand.file_name, np.float32).reshape(operand.shape)
        if operand.is_weight
        else random.standard_normal(operand.shape, np.float32) * operand.scale
        for operand in workload.operands()
    }
    (result,) = session.run(None, {i.name: values[i.name] for i in session.get_inputs()})
    np.testing.assert_allclose(result, formula(**values), atol=1e-5)
    assert any("length" in i.shape for i in session.get_inputs()) == dynamic


@pytest.mark.parametrize("dtype", ["f16", "bf16", "e4m3", "i8"])
def test_narrow_models_are_valid_and_have_distinct_rows(tmp_path, dtype):
    workload = Workload("row", "group", "matmul", dtype, {"m": 2, "n": 1500, "k": 1024})
    write_weights(workload, tmp_path)
    path = write_model(workload, tmp_path, dynamic=False)
    onnx.checker.check_model(path, full_check=True)
    weight = onnx.numpy_helper.to_array(onnx.load(path).graph.initializer[0])
    assert len({row.tobytes() for row in weight}) == 1500


def test_a_paged_row_compiles_to_a_bundle_that_takes_its_operands(tmp_path):
    sizes = {"b": 3, "h": 4, "hk": 2, "sk": 40, "d": 32, "page": 16}
    workload = Workload("row", "group", "paged", "f16", sizes)
    with ThreadPoolExecutor(1) as compilers:
        (entry,) = build_entries(workload, tmp_path, "sm_80", False, [], compilers)
    shapes = {i.name: tuple(i.shape) for i in warpsmith.load(entry.bundle, "sim").inputs}
    for operand in workload.operands():
        assert shapes[operand.name][1:] == operand.shape[1:]
