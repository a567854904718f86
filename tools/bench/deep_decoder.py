"""Writes a narrow Llama-like decoder of any depth, to show how compiling scales with layers.

It has a key/value cache, every size is dynamic, and its norms, rotary embedding and attention are
spelled out in small operators, as exporters leave them.
"""

import argparse
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

HEADS, HEAD = 2, 64
WIDTH, WIDE = HEADS * HEAD, 512

# A name that ends in @ gets its layer's number.
NORM = """
    {0}_float@ = Cast<to = 1>({1})
    {0}_square@ = Mul({0}_float@, {0}_float@)
    {0}_mean@ = ReduceMean({0}_square@, last)
    {0}_safe@ = Add({0}_mean@, epsilon)
    {0}_root@ = Sqrt({0}_safe@)
    {0}_unit@ = Div({0}_float@, {0}_root@)
    {0}_half@ = Cast<to = 10>({0}_unit@)
    {0}@ = Mul({0}_half@, {0}_gain@)"""
PROJECTION = """
    {0}_flat@ = MatMul(first@, {0}_weight@)
    {0}_split@ = Reshape({0}_flat@, by_head)
    {0}@ = Transpose<perm = [0, 2, 1, 3]>({0}_split@)"""
ROTARY = """
    {0}_low@, {0}_high@ = Split<axis = -1, num_outputs = 2>({0}@)
    {0}_minus@ = Neg({0}_high@)
    {0}_turned@ = Concat<axis = -1>({0}_minus@, {0}_low@)
    {0}_cos@ = Mul({0}@, cos)
    {0}_sin@ = Mul({0}_turned@, sin)
    {0}_rotated@ = Add({0}_cos@, {0}_sin@)"""
LAYER = f"""
    {NORM.format("first", "x@")}
    {"".join(PROJECTION.format(name) for name in "qkv")}
    {"".join(ROTARY.format(name) for name in "qk")}
    keys@ = Concat<axis = 2>(past_keys@, k_rotated@)
    values@ = Concat<axis = 2>(past_values@, v@)
    columns@ = Transpose<perm = [0, 1, 3, 2]>(keys@)
    dots@ = MatMul(q_rotated@, columns@)
    scores@ = Mul(dots@, scale)
    masked@ = Add(scores@, mask)
    shares@ = Softmax(masked@)
    mixed@ = MatMul(shares@, values@)
    by_token@ = Transpose<perm = [0, 2, 1, 3]>(mixed@)
    joined@ = Reshape(by_token@, flat)
    attended@ = MatMul(joined@, o_weight@)
    middle@ = Add(x@, attended@)
    {NORM.format("second", "middle@")}
    gate@ = MatMul(second@, gate_weight@)
    up@ = MatMul(second@, up_weight@)
    sigmoid@ = Sigmoid(gate@)
    silu@ = Mul(gate@, sigmoid@)
    gated@ = Mul(silu@, up@)
    down@ = MatMul(gated@, down_weight@)
    NEXT = Add(middle@, down@)"""
WEIGHT_SHAPES: dict[str, tuple[int, ...]] = {
    **{f"{name}_gain": (WIDTH,) for name in ("first", "second")},
    **{f"{name}_weight": (WIDTH, WIDTH) for name in "qkvo"},
    **{f"{name}_weight": (WIDTH, WIDE) for name in ("gate", "up")},
    "down_weight": (WIDE, WIDTH),
}
CONSTANTS = {
    "last": np.array([-1]),
    "by_head": np.array([0, 0, HEADS, HEAD]),
    "flat": np.array([0, 0, WIDTH]),
    "epsilon": np.array(1e-5, np.float32),
    "scale": np.array(HEAD**-0.5, np.float16),
}


def graph_text(layers: int) -> str:
    caches = [f"{half}{layer}" for layer in range(layers) for half in ("keys", "values")]
    inputs = [
        f"float16[batch, seq, {WIDTH}] x0",
        "float16[batch, 1, seq, total] mask",
        *(f"float16[batch, 1, seq, {HEAD}] {name}" for name in ("cos", "sin")),
        *(f"float16[batch, {HEADS}, past, {HEAD}] past_{name}" for name in caches),
    ]
    outputs = [
        f"float16[batch, seq, {WIDTH}] x{layers}",
        *(f"float16[batch, {HEADS}, total, {HEAD}] {name}" for name in caches),
    ]
    body = "".join(LAYER.replace("@", str(i)).replace("NEXT", f"x{i + 1}") for i in range(layers))
    return f"""<ir_version: 10, opset_import: ["": 18]>
        decoder ({", ".join(inputs)}) => ({", ".join(outputs)}) {{ {body} }}"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("layers", type=int)
    parser.add_argument("output", type=Path)
    options = parser.parse_args()
    if options.layers < 1:
        parser.error("there must be at least one layer")
    data = options.output.with_suffix(".data")
    if data == options.output or (data.exists() and not options.output.exists()):
        parser.exit(1, f"error: the weights would replace {data}; choose another name\n")

    model = onnx.parser.parse_model(graph_text(options.layers))
    random = np.random.default_rng(0)
    weights = {
        f"{name}{layer}": random.normal(scale=shape[0] ** -0.5, size=shape).astype(np.float16)
        for layer in range(options.layers)
        for name, shape in WEIGHT_SHAPES.items()
    }
    for name, values in (CONSTANTS | weights).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    options.output.parent.mkdir(parents=True, exist_ok=True)
    # onnx appends to a file that is already there.
    if data.exists():
        mode = data.stat().st_mode
        data.unlink()
        data.touch(mode)
    onnx.save(model, options.output, save_as_external_data=True, location=data.name)


if __name__ == "__main__":
    main()
