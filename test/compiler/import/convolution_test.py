# RUN: %pytest %s
"""Conv and ConvTranspose with drawn attributes, against onnxruntime."""

import numpy as np
import pytest
from onnx_text import save
from oracle import Refused, evaluate, opt
from single_node import Fed, assert_agrees, build, normal


def run_arranged(model, feeds, folder):
    passes = "--graph-simplify", "--graph-arrange-filters", "--graph-fuse"
    return evaluate(save(model, folder), list(feeds.values()), folder, *passes)


def draw(seed, op):
    random = np.random.default_rng(seed)
    rank = seed % 3 + 1

    def per_axis(least, most, count=rank):
        return random.integers(least, most + 1, count).tolist()

    groups, channels, filters = per_axis(1, 3, 3)
    kernel, strides = per_axis(1, 5 - rank), per_axis(1, 5 - rank)
    attributes = {"group": groups, "strides": strides}
    if seed % 4 == 3:
        attributes["auto_pad"] = str(random.choice(["SAME_UPPER", "SAME_LOWER", "VALID"]))
        # onnxruntime departs from the standard where windows leave gaps.
        kernel = np.maximum(kernel, strides).tolist()
    else:
        attributes |= {"pads": per_axis(0, 2, 2 * rank), "dilations": per_axis(1, 3 - rank // 2)}
        if op == "ConvTranspose":
            attributes["output_padding"] = random.integers(0, strides).tolist()
    x = normal(2, groups * channels, *per_axis(*{1: (10, 13), 2: (5, 7), 3: (5, 5)}[rank]))
    leading = (groups * filters, channels) if op == "Conv" else (groups * channels, filters)
    w, b = normal(*leading, *kernel), normal(groups * filters)
    dims = "n _ h w d"[: 3 + 2 * rank] if random.random() < 0.5 else ""
    return build(op, Fed(x, dims), Fed(w) if random.random() < 0.3 else w, b, **attributes)


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
@pytest.mark.parametrize("seed", range(24))
def test_drawn(op, seed, tmp_path):
    assert_agrees(draw(seed, op), tmp_path, run=run_arranged)


@pytest.mark.parametrize("size", [[9, 8], [10, 11], [11, 12]])
@pytest.mark.parametrize("auto_pad", ["NOTSET", "SAME_UPPER"])
def test_output_shape(size, auto_pad, tmp_path):
    attributes = {"strides": [2, 3], "output_shape": size, "auto_pad": auto_pad}
    built = build("ConvTranspose", Fed(normal(1, 2, 5, 4)), normal(2, 3, 3, 3), **attributes)
    assert_agrees(built, tmp_path, run=run_arranged)


def test_transposed_convolution_is_one_product_without_inserted_zeros(tmp_path):
    x, w = Fed(normal(1, 8, 5, 5), "n _ h w"), normal(8, 16, 4, 4)
    model, _ = build("ConvTranspose", x, w, strides=[2, 2], pads=[1] * 4)
    text = opt(save(model, tmp_path), "--graph-simplify", "--graph-arrange-filters")
    assert text.count("graph.dot") == 1 and "graph.gather" not in text
    assert "<[2, 2, h*n*w, 32] x f32>, <[2, 2, 32, 16] x f32>" in text


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"output_shape": [9]}, "'output_shape' must have 2 values"),
        ({"output_shape": [6, 6]}, "'output_shape' needs a fixed input size, not h"),
        ({"pads": [0, 3, 0, 3]}, "the padding must leave some output"),
        ({"group": 3}, "the groups must divide the channels"),
        ({"strides": [1000, 1000]}, "the product of the strides must be at most 65536"),
    ],
)
def test_refusals(attributes, message, tmp_path):
    x = Fed(normal(1, 2, 4, 4), "_ _ h")
    model, _ = build("ConvTranspose", x, normal(2, 3, 3, 3), **attributes)
    with pytest.raises(Refused, match=message):
        opt(save(model, tmp_path))
