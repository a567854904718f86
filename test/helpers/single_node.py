"""Builds a model of one node from NumPy arrays, and compares it with onnxruntime."""

from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime
from commands import warpsmith
from onnx import helper
from onnx_text import save
from oracle import assert_close, evaluate

generator = np.random.default_rng(0)


@dataclass
class Fed:
    """An input of the model. `dims` names its leading axes, with `_` for one that is fixed."""

    value: np.ndarray
    dims: str = ""

    def declare(self, name):
        shape = list(self.value.shape)
        for axis, dim in enumerate(self.dims.split()):
            shape[axis] = shape[axis] if dim == "_" else dim
        element = helper.np_dtype_to_tensor_dtype(self.value.dtype)
        return helper.make_tensor_value_info(name, element, shape)


def reseed():
    """Makes a test's draws independent of the tests before it."""
    generator.bit_generator.state = np.random.PCG64(0).state


def normal(*shape, dtype=np.float32):
    return generator.standard_normal(shape).astype(dtype)


def integers(low, high, *shape, dtype=np.int64):
    return generator.integers(low, high, shape, dtype)


def build(op, *inputs, outputs=1, opset=21, **attributes):
    """The model and its feeds. An input is Fed, an initializer's value, or None if left out.
    `outputs` is a count, or the places of those that are not left out."""
    domain, _, op = op.rpartition(".")
    names = ["" if value is None else f"x{i}" for i, value in enumerate(inputs)]
    places = range(outputs) if isinstance(outputs, int) else outputs
    results = [f"y{i}" if i in places else "" for i in range(max(places) + 1)]
    given = {name: value for name, value in zip(names, inputs, strict=True) if name}
    fed = {name: value for name, value in given.items() if isinstance(value, Fed)}
    graph = helper.make_graph(
        [helper.make_node(op, names, results, domain=domain, **attributes)],
        "g",
        [value.declare(name) for name, value in fed.items()],
        [onnx.ValueInfoProto(name=name) for name in results if name],
        [onnx.numpy_helper.from_array(np.asarray(given[n]), n) for n in given if n not in fed],
    )
    imports = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=imports, ir_version=10)
    return model, {name: value.value for name, value in fed.items()}


def run_onnxruntime(model, feeds):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def run_fused(model, feeds, folder):
    """Evaluates the op-kinds, which also checks the bounds of every access."""
    values = [feeds[declared.name] for declared in model.graph.input]
    passes = "--graph-simplify", "--graph-multiply-integers", "--graph-form-recurrences"
    passes += ("--graph-fuse",)
    return evaluate(save(model, folder), values, folder, *passes)


def run_simulated(model, feeds, folder, *options, target="sm_90a"):
    bundle, inputs, outputs = folder / "model.ws", folder / "fed", folder / "results"
    inputs.mkdir(exist_ok=True)
    for name, value in feeds.items():
        np.save(inputs / f"{name}.npy", value)
    warpsmith("compile", save(model, folder), "--target", target, "-o", bundle, *options)
    warpsmith("run", bundle, "--device", f"sim:{target}", "--inputs", inputs, "--outputs", outputs)
    return [np.load(outputs / f"{output.name}.npy") for output in model.graph.output]


def assert_agrees(built, folder, expected=None, run=run_fused, tolerance=1e-4):
    """With `expected`, or else with onnxruntime."""
    expected = run_onnxruntime(*built) if expected is None else expected
    actual = run(*built, folder)
    assert [a.dtype.kind == "f" for a in actual] == [e.dtype.kind == "f" for e in expected]
    assert_close(actual, expected, tolerance)
