# RUN: %pytest %s
"""Moving zero points and scales behind a product changes no bit."""

import re

import int8
import numpy as np
import oracle
import pytest
from onnx_text import save


@pytest.mark.parametrize("draw", [int8.draw_product, int8.draw_convolution])
@pytest.mark.parametrize("seed", range(12))
def test_fused_integers_give_the_sums_of_the_definition(tmp_path, seed, draw):
    graph, model = draw(seed, "any", integers=True)
    path, inputs = save(model, tmp_path), graph.inputs.values()
    (expected,) = oracle.evaluate(path, inputs, tmp_path)
    passes = "--graph-simplify", "--graph-tidy-convolutions", "--graph-multiply-integers"
    (actual,) = oracle.evaluate(path, inputs, tmp_path, *passes, "--graph-fuse")
    assert not re.search(r"graph.dot .* x i16> ->", oracle.opt(path, *passes))
    np.testing.assert_array_equal(actual, expected, "; ".join(graph.story))
