import numpy as np
import pytest
from commands import run
from onnx_text import parse, save


class Model:
    """A graph in ONNX's text syntax, which runs on the simulator."""

    def __init__(self, folder, graph, **weights):
        self.folder = folder
        self.path = save(parse(f"model {graph}", weights=weights), folder)

    def _run(self, command, *options):
        return run("warpsmith", command, self.path, *options).stdout

    def fuses_to(self, *kinds, options=()):
        """Makes sure that a test reaches the kernel that it means to."""
        words = self._run("compile", "--emit", "fused", *options).replace("(", " ").split()
        known = {"graph.matmul", "graph.fused_region", "graph.gated", "graph.attention"}
        known |= {"graph.rows", "prologue"}
        assert tuple(word.removeprefix("graph.") for word in words if word in known) == kinds
        return self

    def compile(self, force, *options):
        bundle = self.folder / "model.ws"
        self._run("compile", "--target", "sm_90a", "--force", force, *options, "-o", bundle)
        return bundle

    def _given(self, inputs):
        for name, value in inputs.items():
            np.save(self.folder / f"{name}.npy", value)
        return "--inputs", self.folder

    def run(self, force, *options, **inputs):
        """The outputs, by name."""
        out = self.folder / "out"
        folders = *self._given(inputs), "--outputs", out
        run("warpsmith", "run", self.compile(force, *options), "--device", "sim", *folders)
        return {path.stem: np.load(path) for path in out.iterdir()}

    def check(self, force, *options, target="sm_90a", **inputs):
        """Compares with the reference evaluator, on drawn inputs unless some are given."""
        if inputs:
            options = (*options, *self._given(inputs))
        assert "PASS" in self._run("check", "--device", f"sim:{target}", "--force", force, *options)


@pytest.fixture
def model(tmp_path):
    return lambda graph, **weights: Model(tmp_path, graph, **weights)
