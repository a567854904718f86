"""Writes a transformer's feed-forward block, with random weights, as an ONNX file."""

import argparse
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

# Warpsmith makes two kernels of this: each product, with what follows it as its epilogue.
BLOCK = """
<ir_version: 10, opset_import: ["": 20]>
feed_forward (float16[batch, seq, 768] x) => (float16[batch, seq, 768] y) {
    [up] wide = MatMul(x, up_weight)
    [add_up_bias] biased = Add(wide, up_bias)
    [gelu] hidden = Gelu<approximate = "tanh">(biased)
    [down] narrow = MatMul(hidden, down_weight)
    [add_down_bias] update = Add(narrow, down_bias)
    [residual] y = Add(x, update)
}
"""
WEIGHT_SHAPES = {
    "up_weight": (768, 3072),
    "up_bias": (3072,),
    "down_weight": (3072, 768),
    "down_bias": (768,),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    output = parser.parse_args().output

    model = onnx.parser.parse_model(BLOCK)
    random = np.random.default_rng(0)
    for name, shape in WEIGHT_SHAPES.items():
        values = random.normal(scale=0.02, size=shape).astype(np.float16)
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    output.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, output)


if __name__ == "__main__":
    main()
