"""Measures the tuning records that ship, for the products of some common transformers.

A record serves every product that has the same N, K, types and epilogue. So one layer stands for
each model, and spells its arithmetic as torch.onnx.export does.
"""

import argparse
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .checkout import ROOT, WARPSMITH
from .models import NUMPY_TYPES, external_weight, onnx_type, save_graph
from .outputs import spare_inputs


@dataclass(frozen=True)
class Family:
    name: str
    dtype: str
    width: int
    inner_width: int
    heads: int
    key_heads: int
    # RMS norms ahead of each block, a gated MLP and no biases.
    is_like_llama: bool = False


FAMILIES = (
    Family("bert-base", "f16", 768, 3072, 12, 12),
    Family("bert-large", "f16", 1024, 4096, 16, 16),
    Family("llama-3.2-1b", "f16", 2048, 8192, 32, 8, is_like_llama=True),
)


class Layer:
    """Builds a graph. Its weights go to a file as they are made; without `filled`, mostly holes."""

    def __init__(self, family: Family, data: Path, filled: bool) -> None:
        self.family, self.data, self.filled = family, data, filled
        self.dtype = NUMPY_TYPES[family.dtype]
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        data.write_bytes(b"")

    def add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def scalar(self, value: float) -> str:
        name = f"scalar_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.array(value, self.dtype), name))
        return name

    def weight(self, *shape: int) -> str:
        # With a prime period, no two rows or columns agree.
        values = np.random.default_rng(len(self.constants)).standard_normal(65521) / shape[0] ** 0.5
        period = values.astype(self.dtype).tobytes()
        start, length = self.data.stat().st_size, int(np.prod(shape)) * self.dtype.itemsize
        with self.data.open("ab") as file:
            for _ in range(0, length if self.filled else 1, len(period)):
                file.write(period)
            file.truncate(start + length)
        name = f"weight_{len(self.constants)}"
        self.constants.append(
            external_weight(name, self.family.dtype, shape, self.data.name, start)
        )
        return name

    def linear(self, x: str, inputs: int, outputs: int) -> str:
        y = self.add("MatMul", x, self.weight(inputs, outputs))
        return y if self.family.is_like_llama else self.add("Add", y, self.weight(outputs))

    def norm(self, x: str) -> str:
        width = self.family.width
        if self.family.is_like_llama:
            return self.add("RMSNormalization", x, self.weight(width))
        return self.add("LayerNormalization", x, self.weight(width), self.weight(width))

    def attention(self, x: str) -> str:
        width, heads, key_heads = self.family.width, self.family.heads, self.family.key_heads
        parts = [self.linear(x, width, width // heads * n) for n in (heads, key_heads, key_heads)]
        mixed = self.add("Attention", *parts, q_num_heads=heads, kv_num_heads=key_heads)
        return self.linear(mixed, width, width)

    def mlp(self, x: str) -> str:
        width, inner = self.family.width, self.family.inner_width
        wide = self.linear(x, width, inner)
        if self.family.is_like_llama:
            silu = self.add("Mul", wide, self.add("Sigmoid", wide))
            return self.linear(self.add("Mul", silu, self.linear(x, width, inner)), inner, width)
        erf = self.add("Erf", self.add("Div", wide, self.scalar(2**0.5)))
        share = self.add("Mul", self.scalar(0.5), self.add("Add", erf, self.scalar(1)))
        return self.linear(self.add("Mul", wide, share), inner, width)

    def graph(self) -> onnx.GraphProto:
        """Its norms are outputs, so that they do not fold into the products."""
        x, norms = "x", []
        for block in (self.attention, self.mlp):
            norms.append(self.norm(x))
            y = block(norms[-1])
            x = self.add("Add", *((x, y) if self.family.is_like_llama else (y, norms[-1])))
        element, shape = onnx_type(self.family.dtype), (1, "tokens", self.family.width)
        names = "x", *norms, self.norm(x)
        ends = [helper.make_tensor_value_info(name, element, shape) for name in names]
        return helper.make_graph(self.nodes, self.family.name, ends[:1], ends[1:], self.constants)


def write_layers(folder: Path, filled: bool = True) -> list[Path]:
    layers = (Layer(family, folder / f"{family.name}.data", filled) for family in FAMILIES)
    return [save_graph(layer.graph(), layer.data.with_suffix(".onnx")) for layer in layers]


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other options go to `warpsmith tune`."
    )
    parser.add_argument("--warpsmith", default=str(WARPSMITH))
    parser.add_argument("-o", "--output", type=Path, default=ROOT / "arch-tables/tuning/h100.jsonl")
    options, others = parser.parse_known_args()
    spare_inputs(options.output, [options.warpsmith, *others])
    with tempfile.TemporaryDirectory() as scratch:
        records = Path(scratch) / "records.jsonl"
        layers = write_layers(Path(scratch))
        nodes = [n for path in layers for n in onnx.load(path, load_external_data=False).graph.node]
        products = {f"--only={node.name}" for node in nodes if node.op_type == "MatMul"}
        tune = [options.warpsmith, "tune", *map(str, layers), *sorted(products)]
        tune += [f"--output={records}", "--card=h100", "--breadth=20"]
        if status := subprocess.run([*tune, *others], check=False).returncode:
            return status
        options.output.write_bytes(records.read_bytes())
    return 0


if __name__ == "__main__":
    sys.exit(main())
