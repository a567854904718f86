"""PyTorch's ONNX exporter, with settings that suit the compiler.

The exporter drops writes to inputs and buffers, and assumptions about sizes, without a word. Here
they are refused.
"""

import inspect
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import astuple
from typing import Any

import torch
from torch.utils import _pytree as pytree

from ._branches import check_branches, record_branches
from ._dims import Dims
from ._errors import CompileError, Error

Tensors = dict[str, Any]
# The names of each input's dynamic axes.
Axes = Mapping[str, Mapping[int, str]]
# Runs a module on inputs by name, and gives its outputs by name.
Call = Callable[[Any, Tensors], Tensors]


class _ByPosition(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, network: Any, call: Callable[[Sequence[Any]], Tensors]) -> None:
        super().__init__()
        self.network, self.call = network, call

    def forward(self, *tensors: Any) -> tuple[Any, ...]:
        return tuple(self.call(tensors).values())


@contextmanager
def _evaluating(module: Any) -> Iterator[None]:
    modes = [(layer, layer.training) for layer in module.modules()]
    for layer, _ in modes:
        layer.training = False
    # The fused forms of PyTorch's own transformer layers cannot be exported.
    fuses = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with torch.no_grad():
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(fuses)
        for layer, mode in modes:
            layer.training = mode


def _dynamic_shapes(inputs: Tensors, axes: Axes) -> list[dict[int, str]]:
    if unknown := axes.keys() - inputs.keys():
        raise Error(f"dynamic_axes names {min(unknown)!r}, but the inputs are {list(inputs)}")
    shapes = []
    for name, tensor in inputs.items():
        named, rank = axes.get(name, {}), tensor.ndim
        if not isinstance(named, Mapping) or not all(
            axis in range(-rank, rank) and isinstance(label, str) for axis, label in named.items()
        ):
            raise Error(f"dynamic_axes must give names to some of the {rank} axes of {name!r}")
        shapes.append({axis % rank: label for axis, label in named.items()})
    return shapes


def _check_writes(program: Any, names: Sequence[str]) -> None:
    signature = program.graph_signature
    inputs = dict(zip(signature.user_inputs, names, strict=True))
    for output in signature.output_specs:
        if output.kind.name.endswith("MUTATION"):
            written = inputs.get(output.target) or output.target.removeprefix("network.")
            raise CompileError(f"the module writes to {written!r}, but a bundle keeps no state")


def export(network: Any, call: Call, inputs: Tensors, axes: Axes, dims: Dims) -> Any:
    """Gives a `torch.onnx.ONNXProgram` that holds for all the sizes in `dims`."""
    names, outputs = list(inputs), list[str]()
    shapes = _dynamic_shapes(inputs, axes)

    def call_by_position(tensors: Sequence[Any]) -> Tensors:
        results = call(network, dict(zip(names, tensors, strict=True)))
        outputs[:] = results
        return results

    module = _ByPosition(network, call_by_position)
    # The tracer would take one tensor that is passed twice for one input.
    examples = tuple(tensor.detach().contiguous() for tensor in inputs.values())
    hints = tuple(dict.fromkeys(shape, torch.export.Dim.DYNAMIC) for shape in shapes)
    # An example's extent of 1 must not become the axis's only size.
    any_size = torch.fx.experimental._config.patch(backed_size_oblivious=True)
    try:
        with record_branches() as branches, _evaluating(module), any_size:
            traced = torch.export.export(
                module,
                examples,
                dynamic_shapes=(hints,),
                strict=False,
                prefer_deferred_runtime_asserts_over_guards=True,
            )
        check_branches(branches, traced, shapes, dims)
        if clashes := set(names) & set(outputs):
            raise Error(f"the module has both an input and an output called {min(clashes)!r}")
        # With gradients, attention would take another path than in the trace, with other strides.
        with torch.no_grad(), warnings.catch_warnings():
            # It would warn of each axis that shares its name with another.
            warnings.filterwarnings("ignore", "# The axis name")
            # This one is about PyTorch's own code.
            warnings.filterwarnings("ignore", ".*LeafSpec", FutureWarning)
            program = torch.onnx.export(
                traced,
                input_names=names,
                output_names=outputs,
                dynamic_shapes=(tuple(shapes),),
                opset_version=18,
                verbose=False,
            )
    except Error:
        raise
    except Exception as failure:
        raise CompileError(f"PyTorch cannot export the module: {_cause_of(failure)}") from failure
    _check_writes(program.exported_program, names)
    return program


def _cause_of(failure: BaseException) -> str:
    """The ONNX exporter wraps its errors in pages of advice."""
    while isinstance(failure, torch.onnx.OnnxExporterError) and failure.__cause__:
        failure = failure.__cause__
    return f"{type(failure).__name__}: {failure}"


def _name_of(path: Sequence[Any]) -> str:
    """A leaf's keys, attributes and indices, joined by dots."""
    return ".".join(str(astuple(step)[0]) for step in path)


def name_outputs(result: Any) -> Tensors:
    """The tensors in what a module returned, named by their keys, or else "output.0" and so on."""
    if isinstance(result, Mapping):
        result = dict(result)
    elif not hasattr(result, "_fields"):
        result = {"output": result}
    leaves = {_name_of(path): leaf for path, leaf in pytree.tree_leaves_with_path(result)}
    for name, leaf in leaves.items():
        if not (leaf is None or isinstance(leaf, torch.Tensor)):
            raise Error(f"the output {name!r} is a {type(leaf).__name__}, not a tensor")
    return {name: leaf for name, leaf in leaves.items() if leaf is not None}


def export_module(
    module: Any, example: Sequence[Any] | Mapping[str, Any], axes: Axes, dims: Dims
) -> Any:
    """Each tensor in `example` is an input, named for its parameter. The rest are constants."""
    if not isinstance(module, torch.nn.Module):
        raise Error(f"the model must be a path or a PyTorch module, not a {type(module).__name__}")
    if not isinstance(example, tuple | list | Mapping):
        raise Error("example_inputs must be a tuple or a dict, such as (x,)")
    signature = inspect.signature(module.forward)
    try:
        is_named = isinstance(example, Mapping)
        bound = signature.bind(**example) if is_named else signature.bind(*example)  # type: ignore[arg-type]
    except TypeError as failure:
        raise Error(f"example_inputs do not fit the module's forward: {failure}") from None

    leaves, structure = pytree.tree_flatten_with_path(dict(bound.arguments))
    # What `**kwargs` collects goes by its own name.
    rest = {name for name, each in signature.parameters.items() if each.kind is each.VAR_KEYWORD}
    values = {_name_of(path[path[0].key in rest :]): leaf for path, leaf in leaves}

    def call(network: Any, inputs: Tensors) -> Tensors:
        bound.arguments = pytree.tree_unflatten((values | inputs).values(), structure)
        return name_outputs(network(*bound.args, **bound.kwargs))

    tensors = {name: leaf for name, leaf in values.items() if isinstance(leaf, torch.Tensor)}
    return export(module, call, tensors, axes, dims)
