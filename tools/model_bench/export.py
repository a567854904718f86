"""Exports a network as a user would: `torch.onnx.export`, and no edits."""

import logging
from collections.abc import Callable
from typing import Any

import torch
import transformers as hf

from .networks import draw_inputs, forward
from .workloads import Workload

Tensors = dict[str, Any]


def cache_slots(network: Any) -> list[str]:
    layers = range(network.config.num_hidden_layers)
    return [f"{layer}.{half}" for layer in layers for half in ("key", "value")]


def cache_shape(network: Any, batch: int, positions: int) -> tuple[int, ...]:
    return (batch, network.config.num_key_value_heads, positions, network.config.head_dim)


def _forward_with_cache(network: Any, inputs: Tensors) -> Tensors:
    inputs, cache = dict(inputs), hf.DynamicCache()
    slots = cache_slots(network)
    past = [inputs.pop(f"past_key_values.{slot}") for slot in slots]
    for number, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
        # The update makes the layer, but leaves it tensors that the exporter cannot trace.
        cache.update(keys, values, number)
        cache.layers[number].keys, cache.layers[number].values = keys, values
    logits = network(**inputs, past_key_values=cache, use_cache=True).logits
    present = [half for layer in cache.layers for half in (layer.keys, layer.values)]
    return {"logits": logits} | {f"present.{s}": t for s, t in zip(slots, present, strict=True)}


class _ByPosition(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, network: Any, call: Callable[[Any, Tensors], Tensors], names: list[str]):
        super().__init__()
        self.network, self.call, self.names = network, call, names

    def forward(self, *tensors: Any) -> tuple[Any, ...]:
        inputs = dict(zip(self.names, tensors, strict=True))
        return tuple(self.call(self.network, inputs).values())


def _export_convnet(network: Any, workload: Workload) -> Any:
    """With fixed shapes. The exporter's optimiser sees the weights as inputs, so that it derives no
    constants from them: the graph then fits any weights, and BatchNorm is ours to fold."""
    inputs = draw_inputs(network, workload.batch, workload.length)
    program = torch.onnx.export(
        network,
        tuple(inputs.values()),
        input_names=list(inputs),
        output_names=list(network.outputs),
        opset_version=18,
        optimize=False,
        verbose=False,
    )
    graph, weights = program.model.graph, network.state_dict()
    graph.inputs.extend(value for name, value in graph.initializers.items() if name in weights)
    # It would warn of each of those inputs.
    logging.getLogger("onnx_ir").setLevel(logging.ERROR)
    program.optimize()
    while len(graph.inputs) > len(inputs):
        graph.inputs.pop()
    return program.model


def export(network: Any, workload: Workload) -> Any:
    """`network` is on the CPU. The traced sizes only have to differ from 1 and from each other."""
    if workload.is_convolutional:
        return _export_convnet(network, workload)
    batch, length, past = 2, 3, 5
    inputs = draw_inputs(network, batch, length)
    axes = {name: {0: "batch"} | ({1: "seq"} if workload.length else {}) for name in inputs}
    call = _forward_with_cache if workload.steps else forward
    if workload.steps:
        inputs["attention_mask"] = torch.ones(batch, past + length, dtype=torch.int64)
        inputs["position_ids"] = torch.arange(past, past + length).repeat(batch, 1)
        axes |= {"attention_mask": {0: "batch", 1: "total"}, "position_ids": axes["input_ids"]}
        for name in (f"past_key_values.{slot}" for slot in cache_slots(network)):
            inputs[name] = torch.randn(cache_shape(network, batch, past)).half()
            axes[name] = {0: "batch", 2: "past"}
    program = torch.onnx.export(
        _ByPosition(network, call, list(inputs)).eval(),
        tuple(inputs.values()),
        input_names=list(inputs),
        output_names=list(call(network, inputs)),
        dynamic_shapes=(tuple(axes[name] for name in inputs),),
        opset_version=18,
        verbose=False,
    )
    return program.model
