"""Models in ONNX's text syntax. As a script, turns each *.txt of a folder into an *.onnx."""

import sys
from pathlib import Path

import onnx


def parse(text, opset=23, weights=None):
    """`text` may leave out the header. `weights` are NumPy arrays by name."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>'
    model = onnx.parser.parse_model(text if text.lstrip().startswith("<") else f"{header} {text}")
    for name, value in (weights or {}).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(value, name))
    return model


def save(model, folder, name="model.onnx"):
    path = folder / name
    path.write_bytes(model.SerializeToString())
    return path


if __name__ == "__main__":
    for source in Path(sys.argv[1]).glob("*.txt"):
        save(parse(source.read_text()), source.parent, f"{source.stem}.onnx")
