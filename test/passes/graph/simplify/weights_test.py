# RUN: %pytest %s
"""Weights that are too large to write into a test, and that are rewritten a piece at a time."""

import re

import numpy as np
import pytest
from onnx_text import parse, save
from oracle import evaluate, opt

TABLE = np.random.default_rng(0).standard_normal((301, 67), np.float32)
IDS = np.array([300, 0, 17])


def language_model(folder, head):
    graph = "g (int64[n] ids) => (float[] y) { rows = Gather(table, ids)  y = MatMul(rows, head) }"
    return save(parse(graph, weights={"table": TABLE, "head": head}), folder)


def stored(path, *passes):
    return re.findall(r'graph.constant "(\w+)".*x(\w+)>', opt(path, "--graph-simplify", *passes))


def test_a_head_that_differs_in_one_element_is_not_tied(tmp_path):
    head = TABLE.T.copy()
    head[66, 299] += 1
    assert stored(language_model(tmp_path, head)) == [("table", "f32"), ("head", "f32")]


@pytest.mark.parametrize(("precision", "kept_bits"), [("f16", 11), ("bf16", 8)])
def test_a_tied_head_is_narrowed_once(precision, kept_bits, tmp_path):
    path = language_model(tmp_path, TABLE.T.copy())
    narrow = f"--graph-set-precision=precision={precision}"
    assert stored(path, narrow) == [("table", precision)]

    fraction, exponent = np.frexp(TABLE.astype(float))
    rounded = np.ldexp(np.rint(fraction * 2**kept_bits), exponent - kept_bits)
    (y,) = evaluate(path, [IDS], tmp_path, "--graph-simplify", narrow)
    np.testing.assert_allclose(y, rounded[IDS] @ rounded.T, atol=1e-6)


def test_a_scaled_weight_folds(tmp_path):
    model = parse(
        "g () => (float[] y) <float two = {2}> { y = Mul(table, two) }", weights={"table": TABLE}
    )
    path = save(model, tmp_path)
    assert "graph.map" not in opt(path, "--graph-simplify")
    np.testing.assert_array_equal(evaluate(path, [], tmp_path, "--graph-simplify")[0], TABLE * 2)
