# RUN: %pytest %s
"""The conditioning of a diffusion transformer's layers, as one batch of products."""

import numpy as np
import pytest

LAYERS = range(4)


@pytest.mark.parametrize(
    ("force", "target"), [("wgmma", "sm_90a"), ("multistage", "sm_80"), ("tcgen05", "sm_100a")]
)
def test_each_layer_gets_its_own_weights_and_table(model, force, target):
    random = np.random.default_rng(0)
    shapes = {"first": (32, 72), "bias": 72, "table": (10, 72), "second": (72, 136)}
    weights = {
        f"{name}{n}": (random.normal(size=shape) / 4).astype(np.float16)
        for name, shape in shapes.items()
        for n in LAYERS
    }
    steps = "".join(
        f"""p{n} = MatMul(time, first{n}) b{n} = Add(p{n}, bias{n}) e{n} = Gather(table{n}, labels)
        s{n} = Add(b{n}, e{n}) h{n} = Tanh(s{n}) y{n} = MatMul(h{n}, second{n}) """
        for n in LAYERS
    )
    outputs = ", ".join(f"float16[] y{n}" for n in LAYERS)
    graph = f"(float16[3,32] time, int64[3] labels) => ({outputs}) {{ {steps} }}"
    inputs = {"time": random.normal(size=(3, 32)).astype(np.float16), "labels": np.int64([9, 0, 4])}
    model(graph, **weights).fuses_to("fused_region", "matmul").check(force, target=target, **inputs)
