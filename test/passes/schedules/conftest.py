import subprocess

import numpy as np
import onnx.numpy_helper
import onnx.parser
import pytest


class Model:
    """A graph in ONNX's text syntax, which runs on the simulator."""

    def __init__(self, folder, graph, **weights):
        self.folder, self.path = folder, folder / "model.onnx"
        model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 23]> model {graph}')
        model.graph.initializer.extend(
            onnx.numpy_helper.from_array(value, name) for name, value in weights.items()
        )
        self.path.write_bytes(model.SerializeToString())

    def _run(self, command, *options):
        words = ["warpsmith", command, self.path, *options]
        done = subprocess.run(words, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def fuses_to(self, *kinds, options=()):
        """Makes sure that a test reaches the kernel that it means to."""
        words = self._run("compile", "--emit", "fused", *options).replace("(", " ").split()
        known = {"graph.matmul", "graph.fused_region", "graph.gated", "graph.attention"}
        known |= {"graph.rows", "prologue"}
        assert tuple(word.removeprefix("graph.") for word in words if word in known) == kinds
        return self

    def compile(self, force):
        bundle = self.folder / "model.ws"
        self._run("compile", "--target", "sm_90a", "--force", force, "-o", bundle)
        return bundle

    def check(self, force, *options, target="sm_90a", **inputs):
        """Compares with the reference evaluator, on drawn inputs unless some are given."""
        if inputs:
            for name, value in inputs.items():
                np.save(self.folder / f"{name}.npy", value)
            options = (*options, "--inputs", self.folder)
        assert "PASS" in self._run("check", "--device", f"sim:{target}", "--force", force, *options)


@pytest.fixture
def model(tmp_path):
    return lambda graph, **weights: Model(tmp_path, graph, **weights)
