"""The `torch.compile` backend, for inference.

Parameters reach a backend as inputs, and stay inputs of the bundle. As constants they would go
stale, since nothing tells a backend of every write to them.
"""

import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch

from ._arrays import device_name
from ._compile import compile, target_of
from ._errors import CompileError, Error
from ._export import Tensors, export
from ._model import Model

_OPTIONS = ("device", "precision", "flags")


class _WithoutGradient(torch.autograd.Function):  # type: ignore[misc]
    """A backward pass must fail here. It would otherwise go on, with gradients that lack a term."""

    @staticmethod
    def forward(_: Any, run: Callable[..., Any], *arguments: Any) -> Any:
        return run(*arguments)

    @staticmethod
    def backward(*_: Any) -> None:
        raise Error("the backend 'warpsmith' is for inference, and computes no gradients")


def _example_of(node: Any) -> Any:
    return node.meta["example_value"] if isinstance(node, torch.fx.Node) else node


class Graph:
    """A graph from Dynamo. It is compiled when first called, as PyTorch cannot trace it sooner."""

    def __init__(self, graph: Any, options: Mapping[str, Any]) -> None:
        if unknown := set(options).difference(_OPTIONS):
            raise Error(f"the backend has no option {min(unknown)!r}; its options are {_OPTIONS}")
        self.graph, self.options = graph, dict(options)
        self.device = self.options.pop("device", None)
        nodes = graph.graph.find_nodes(op="placeholder")
        self.names = [node.name for node in nodes]
        self.results = [_example_of(node) for node in graph.graph.output_node().args[0]]
        examples = {node.name: _example_of(node) for node in nodes}
        tensors = {name: each for name, each in examples.items() if torch.is_tensor(each)}
        self._refuse_views(tensors)

        self.axes = {
            name: {
                axis: str(size) for axis, size in enumerate(each.shape) if not str(size).isdigit()
            }
            for name, each in tensors.items()
        }
        # An integer argument that is some tensor's extent varies with it. Each value of any other
        # gets a bundle of its own.
        places = {size: (name, axis) for name in tensors for axis, size in self.axes[name].items()}
        numbers = {name: str(each) for name, each in examples.items() if name not in tensors}
        self.extents = {name: places[size] for name, size in numbers.items() if size in places}
        self.constants = [name for name in numbers if name not in self.extents]
        self.models: dict[tuple[Any, ...], Model] = {}

    def _refuse_views(self, tensors: Tensors) -> None:
        """A later write to the one would not reach the other."""
        storages = {each.untyped_storage()._cdata: name for name, each in tensors.items()}
        for result in filter(torch.is_tensor, self.results):
            if name := storages.get(result.untyped_storage()._cdata):
                raise CompileError(f"the graph returns a view of {name!r}, which a bundle cannot")

    def __call__(self, *arguments: Any) -> Any:
        return _WithoutGradient.apply(self._run, *arguments)

    def _run(self, *arguments: Any) -> tuple[Any, ...]:
        values = dict(zip(self.names, arguments, strict=True))
        inputs = {name: values[name] for name in self.axes}
        # PyTorch lets a scalar on the CPU join tensors on a GPU.
        place = next((each.device for each in inputs.values() if each.is_cuda), torch.device("cpu"))
        key = tuple(values[name] for name in self.constants)
        if key not in self.models:
            card = place if self.device is None and place.type == "cuda" else self.device
            self.models[key] = self._compile(values, device_name(card))
        model = self.models[key]
        outputs = model({name: each.to(place) for name, each in inputs.items()}).values()
        # No caller would know to ask for a fault, such as an index that is out of range.
        if place.type == "cuda" and not torch.cuda.is_current_stream_capturing():
            model.synchronize()
        return tuple(
            output.to(like.device, like.dtype) if torch.is_tensor(like) else output.item()
            for output, like in zip(outputs, self.results, strict=True)
        )

    def _compile(self, values: Mapping[str, Any], device: str) -> Model:
        def call(graph: Any, inputs: Tensors) -> Tensors:
            sizes = {name: inputs[of].shape[axis] for name, (of, axis) in self.extents.items()}
            results = graph(*({**values} | inputs | sizes).values())
            return {
                f"output.{index}": each if torch.is_tensor(each) else torch.full((), each)
                for index, each in enumerate(results)
            }

        program = export(
            self.graph, call, {name: values[name] for name in self.axes}, self.axes, {}
        )
        with tempfile.TemporaryDirectory() as folder:
            program.save(path := Path(folder, "graph.onnx"), external_data=True)
            return Model(compile(path, target_of(device), **self.options), device)
