# RUN: %pytest %s
"""`diff` of models and of the bundles that they compile to."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx_text

RELEASED = Path(__file__).parents[2] / "runtime/Inputs"
LAYER = "g (float16[256,64] x) => (float16[256,64] y) { y = MatMul(x, w) }"


def layer(name, last):
    weight = np.arange(64 * 64, dtype=np.float16).reshape(64, 64)
    weight[-1, -1] = last
    return onnx_text.save(onnx_text.parse(LAYER, weights={"w": weight}), Path(), name)


def report(warpsmith, *words):
    return json.loads(warpsmith("diff", *words, "--json", "--exit-code", status=1).stdout)


def test_one_changed_value_of_a_weight(warpsmith):
    old, new, target = layer("old.onnx", 1), layer("new.onnx", 2), "--target=sm_86"
    warpsmith("compile", old, "--target=sm_86,sm_90a", "-o", "old.ws")
    warpsmith("diff", "old.ws", old, target, "--exit-code")
    for before in (old, "old.ws"):
        found = report(warpsmith, before, new, target)
        assert found["changed"] == found["plans"] == found["interface"] == []
        assert [list(weight["fields"]) for weight in found["weights"]] == [["checksum"]]
    assert warpsmith("diff", old, new, target, "--changed-only").stdout.startswith("matmul")


def test_inputs_that_change_places(warpsmith):
    for name, operands in [("old.onnx", "a, b"), ("new.onnx", "b, a")]:
        text = f"g (float[8] a, float[8] b) => (float[8] y) {{ y = Sub({operands}) }}"
        onnx_text.save(onnx_text.parse(text), Path(), name)
    (operation,) = report(warpsmith, "old.onnx", "new.onnx", "--target=sm_86")["plans"]
    assert {"old": "input a", "new": "input b"} in operation["fields"].values()


def test_a_tensor_map_of_a_released_bundle(warpsmith):
    old = RELEASED / "format-1-compiled.ws"
    manifest = shutil.copytree(old, Path("new.ws")) / "manifest.json"
    warpsmith("diff", old, "new.ws", "--exit-code")
    manifest.write_text(manifest.read_text().replace('"swizzle": 128', '"swizzle": 0'))
    (operation,) = report(warpsmith, old, "new.ws")["plans"]
    assert all("swizzle 0" in field["new"] for field in operation["fields"].values())


def test_a_weight_of_a_released_bundle(warpsmith):
    old = RELEASED / "format-1.ws"
    weights = shutil.copytree(old, Path("new.ws")) / "weights.safetensors"
    data = weights.read_bytes()
    weights.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
    assert len(report(warpsmith, old, "new.ws")["weights"]) == 1
