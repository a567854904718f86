"""Compiles a model and runs it on the simulator, through the command line."""

import ml_dtypes
import numpy as np
from commands import run
from onnx_text import parse, save

TARGETS = ["sm_86", "sm_90a", "sm_120a"]
# ONNX's name and number for each type.
FLOATS = {
    np.float16: ("float16", 10),
    ml_dtypes.bfloat16: ("bfloat16", 16),
    np.float32: ("float", 1),
}


class Simulated:
    """`model` is a ModelProto, or a graph in ONNX's text syntax."""

    def __init__(self, folder, model, *options, target="sm_90a", weights=None):
        if isinstance(model, str):
            model = parse(f"model {model}", opset=24, weights=weights)
        folder.mkdir(exist_ok=True)
        self.folder, self.path, self.bundle = folder, save(model, folder), folder / "model.ws"
        self.options = ("--target", target, *options)
        self.notes = run("warpsmith", "compile", self.path, *self.options, "-o", self.bundle).stderr

    def emit(self, stage):
        return run("warpsmith", "compile", self.path, *self.options, "--emit", stage).stdout

    def _run(self, inputs, status):
        given = self.folder / "inputs"
        given.mkdir(exist_ok=True)
        for name, value in inputs.items():
            value = np.asarray(value)
            is_bf16 = value.dtype == ml_dtypes.bfloat16
            np.save(given / f"{name}.npy", value.astype(np.float32) if is_bf16 else value)
        folders = "--inputs", given, "--outputs", self.folder / "outputs"
        return run("warpsmith", "run", self.bundle, "--device", "sim", *folders, status=status)

    def __call__(self, **inputs):
        """The outputs, by name."""
        self._run(inputs, status=0)
        return {path.stem: np.load(path) for path in (self.folder / "outputs").iterdir()}

    def fault(self, **inputs):
        """The message of a run that must fail."""
        return self._run(inputs, status=1).stderr
