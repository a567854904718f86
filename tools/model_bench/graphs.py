"""Exported graphs, kept without their weights. Exporting takes minutes; drawing weights does not.

Each external initializer's `doc_string` names its parameter, with `.T` if it is transposed.
"""

import copy
import shutil
from pathlib import Path
from typing import Any

import onnx
import onnx_ir
import torch
import transformers as hf

from .export import export
from .log import phase
from .networks import build
from .turns import Turns
from .workloads import Workload

_WEIGHTS = "weights.bin"
_ALIGNMENT = 4096


def _matrices(network: Any) -> dict[str, Any]:
    parameters = {n: p.detach() for n, p in network.named_parameters(remove_duplicate=False)}
    parameters |= {n: b for n, b in network.named_buffers() if ".running_" in n}
    return parameters | {f"{name}.T": p.T for name, p in parameters.items() if p.ndim == 2}


def _fingerprint(array: Any) -> tuple[Any, ...]:
    """The weights are random, so a few tell a parameter from every other."""
    return array.shape, array.flat[:16].tobytes()


def _save_without_weights(model: Any, network: Any, path: Path) -> None:
    sources = {_fingerprint(matrix.numpy()): name for name, matrix in _matrices(network).items()}
    offset = 0
    for value in model.graph.initializers.values():
        tensor = value.const_value
        if source := sources.get(_fingerprint(tensor.numpy())):
            value.const_value = onnx_ir.ExternalTensor(
                _WEIGHTS,
                offset,
                tensor.nbytes,
                tensor.dtype,
                shape=tensor.shape,
                name=value.name,
                doc_string=source,
            )
            offset += tensor.nbytes + -tensor.nbytes % _ALIGNMENT
    unfinished = path.with_suffix(".part")
    unfinished.write_bytes(onnx_ir.to_proto(model).SerializeToString())
    unfinished.rename(path)


def find_graph(network: Any, workload: Workload, cache: Path) -> Path:
    """Exports it if need be. Transformers of one family share theirs, as its shapes are dynamic."""
    folder = cache / "graphs" / f"torch-{torch.__version__}-transformers-{hf.__version__}"
    folder.mkdir(parents=True, exist_ok=True)
    name = workload.name if workload.is_convolutional else workload.family
    path = folder / f"{name}{'-with-cache' if workload.steps else ''}.onnx"
    with Turns(path.with_suffix(".lock")).alone():
        if not path.exists():
            on_host = copy.deepcopy(network).cpu()
            _save_without_weights(export(on_host, workload), on_host, path)
    return path


def write_model(graph: Path, network: Any, folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    matrices = _matrices(network)
    with (folder / _WEIGHTS).open("wb") as file:
        for tensor in onnx.load(graph, load_external_data=False).graph.initializer:
            if place := {entry.key: entry.value for entry in tensor.external_data}:
                file.seek(int(place["offset"]))
                file.write(matrices[tensor.doc_string].contiguous().cpu().numpy().data)
    return Path(shutil.copyfile(graph, folder / "model.onnx"))


def write_models(workloads: list[Workload], cache: Path, folder: Path) -> None:
    """One after another, without a GPU."""
    torch.set_grad_enabled(False)
    for workload in workloads:
        with phase(f"{workload.name}, export"):
            network = build(workload, device="cpu")
            write_model(find_graph(network, workload, cache), network, folder / workload.name)
