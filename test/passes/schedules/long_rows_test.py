# RUN: %pytest %s
"""Reductions of a few long rows, which blocks share, against the reference evaluator."""

import numpy as np
import pytest


def test_the_padding_never_wins(model):
    x = np.random.default_rng(0).integers(-128, -100, 140001, "i1")
    model("(int8[140001] x) => (int8[1] y) { y = ReduceMax(x) }").fuses_to("rows").check(
        "rows-phased", x=x
    )


def test_results_that_are_spread_along_the_row_again(model):
    model("(float16[131080,2] x) => (float16[131080,2] y) { y = LogSoftmax<axis = 0>(x) }").check(
        "rows-phased"
    )


@pytest.mark.parametrize("shape", [(0, 3), (5, 7), (64, 64), (91, 97)])
def test_a_dynamic_length(model, shape):
    x = np.random.default_rng(0).random(shape, "f4")
    summed = model("(float[m,n] x) => (float[1,1] y) { y = ReduceSum(x) }")
    summed.fuses_to("rows").check("rows-phased", x=x)
