"""Exports a network as a user would: `torch.onnx.export`, and no edits."""

import logging
from typing import Any

import torch

from warpsmith import _export
from warpsmith._pretrained.caches import forward_with_cache

from .networks import draw_inputs, forward
from .workloads import Workload


def cache_slots(network: Any) -> list[str]:
    layers = range(network.config.num_hidden_layers)
    return [f"{layer}.{half}" for layer in layers for half in ("key", "value")]


def cache_shape(network: Any, batch: int, positions: int) -> tuple[int, ...]:
    return (batch, network.config.num_key_value_heads, positions, network.config.head_dim)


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
    call = forward_with_cache if workload.steps else forward
    if workload.steps:
        inputs["attention_mask"] = torch.ones(batch, past + length, dtype=torch.int64)
        inputs["position_ids"] = torch.arange(past, past + length).repeat(batch, 1)
        axes |= {"attention_mask": {0: "batch", 1: "past + seq"}, "position_ids": axes["input_ids"]}
        for name in (f"past_key_values.{slot}" for slot in cache_slots(network)):
            inputs[name] = torch.randn(cache_shape(network, batch, past)).half()
            axes[name] = {0: "batch", 2: "past"}
    return _export.export(network, call, inputs, axes, {}).model
