"""A workload as something to call: one pass, or one step of a greedy generation."""

from collections.abc import Callable
from typing import Any

import torch
import transformers as hf

import warpsmith
from warpsmith._export import Tensors

from .export import cache_shape, cache_slots
from .networks import draw_inputs, draw_pass, drop_idle_masks, forward
from .workloads import Workload

# Takes a function to its compiled form.
Compiler = Callable[[Any], Any]


def _relative_error(actual: Any, expected: Any) -> float:
    return float((actual.float() - expected).norm() / expected.norm())


def _widen(given: Any) -> Any:
    return given.float() if torch.is_tensor(given) and given.is_floating_point() else given


class Runner:
    """`step` queues the work, and gives the tensors that will hold its outputs."""

    step: Callable[[], Tensors]

    def rewind(self) -> None:
        """Goes back to before the first step."""

    def warm_up(self) -> "Runner":
        self.rewind()
        self.step()
        torch.cuda.synchronize()
        return self

    def error(self, outputs: Tensors, exact: Any) -> float:
        """Of the last step's outputs, against the network in f32."""
        raise NotImplementedError


class Pass(Runner):
    def __init__(self, inputs: Tensors, call: Callable[[Tensors], Tensors]) -> None:
        self.inputs = inputs
        self.step = lambda: call(inputs)

    def error(self, outputs: Tensors, exact: Any) -> float:
        inputs = {name: _widen(given) for name, given in self.inputs.items()}
        errors = [_relative_error(outputs[n], t) for n, t in forward(exact, inputs).items()]
        return float(torch.tensor(errors).max())


class Generation(Runner):
    """All its state is on the device, so one captured step can be replayed for every token."""

    def __init__(self, network: Any, workload: Workload) -> None:
        self.start = workload.length
        self.text = draw_inputs(network, workload.batch, workload.capacity + 1)["input_ids"]
        self.prompt = self.text[:, : self.start].contiguous()
        self.token = self.text[:, :1].clone()
        self.position = torch.zeros_like(self.token)
        # Whatever else counts the cached positions.
        self.counters: list[Any] = []

    def rewind(self) -> None:
        self.token.copy_(self.text[:, self.start, None])
        for counter in (self.position, *self.counters):
            counter.fill_(self.start)

    def advance(self, logits: Any) -> Tensors:
        torch.argmax(logits, -1, out=self.token)
        self.position += 1
        self.text.scatter_(1, self.position, self.token)
        return {"logits": logits}

    def error(self, outputs: Tensors, exact: Any) -> float:
        """One pass over the generated text needs no cache, and so checks every step's append."""
        expected = exact(self.text[:, :-1], use_cache=False, logits_to_keep=1).logits
        return _relative_error(outputs["logits"], expected)


def torch_runner(network: Any, workload: Workload, compile: Compiler) -> Runner:
    if not workload.steps:
        inputs = draw_pass(network, workload)
        drop_idle_masks(network, workload, inputs)
        if workload.is_convolutional:
            network.to(memory_format=torch.channels_last)
            for name in (name for name, tensor in inputs.items() if tensor.ndim == 4):
                inputs[name] = inputs[name].contiguous(memory_format=torch.channels_last)
        return Pass(inputs, compile(lambda given: forward(network, given)))

    run = Generation(network, workload)
    cache = hf.StaticCache(network.config, workload.capacity)
    network(run.prompt, past_key_values=cache, logits_to_keep=1)
    run.counters = [layer.cumulative_length for layer in cache.layers]

    def step() -> Tensors:
        output = network(run.token, position_ids=run.position, past_key_values=cache)
        return run.advance(output.logits)

    run.step = compile(step)
    return run


def warpsmith_runner(network: Any, workload: Workload, model: warpsmith.Model) -> Runner:
    if not workload.steps:
        return Pass(draw_pass(network, workload), model)

    run = Generation(network, workload)
    shape = cache_shape(network, workload.batch, workload.capacity)
    # Positions that were never written must not reach the result.
    caches = {
        s: run.text.new_full(shape, torch.nan, dtype=torch.half) for s in cache_slots(network)
    }
    present = {f"present.{slot}": cache for slot, cache in caches.items()}
    state = {f"past_key_values.{slot}": cache for slot, cache in caches.items()}
    state["attention_mask"] = run.text.new_ones(workload.batch, workload.capacity)
    state["past_length"] = run.position[0]

    def extend(ids: Any, positions: Any) -> Any:
        return model(state | {"input_ids": ids, "position_ids": positions}, present)["logits"]

    extend(run.prompt, torch.ones_like(run.prompt).cumsum(1) - 1)
    run.step = lambda: run.advance(extend(run.token, run.position))
    return run
