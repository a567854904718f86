"""transformers' key/value caches, as the named tensors of a bundle."""

from typing import Any

import transformers as hf
from transformers.modeling_outputs import BaseModelOutput

from .._export import Tensors

# A tensor's name is one of these, its layer and its half: "present.0.key".
PAST, PRESENT, CROSS = "past_key_values", "present", "cross_key_values"


def tensors_of(cache: Any, prefix: str) -> Tensors:
    return {
        f"{prefix}.{number}.{half}": tensor
        for number, layer in enumerate(cache.layers)
        for half, tensor in (("key", layer.keys), ("value", layer.values))
    }


def fill(cache: Any, prefix: str, tensors: Tensors) -> Any:
    """Makes `cache` hold the tensors that have this prefix, themselves: `update` would copy."""
    cache.layers = []
    while (name := f"{prefix}.{len(cache.layers)}") + ".key" in tensors:
        cache.layers.append(layer := hf.DynamicLayer())
        layer.keys, layer.values = tensors[f"{name}.key"], tensors[f"{name}.value"]
        layer.dtype, layer.device, layer.is_initialized = layer.keys.dtype, layer.keys.device, True
    return cache


def forward_with_cache(network: Any, inputs: Tensors, **options: Any) -> Tensors:
    """One step of a decoder. Gives the logits, the longer cache, and a cross cache that is new."""
    arguments = {name: tensor for name, tensor in inputs.items() if "." not in name}
    own, cross = (fill(hf.DynamicCache(), prefix, inputs) for prefix in (PAST, CROSS))
    cache = own
    if (states := arguments.pop("encoder_hidden_states", None)) is not None:
        arguments["encoder_outputs"] = BaseModelOutput(last_hidden_state=states)
        cache = hf.EncoderDecoderCache(own, cross)
    logits = network(**arguments, **options, past_key_values=cache, use_cache=True).logits
    made = {name: each for name, each in tensors_of(cross, CROSS).items() if name not in inputs}
    return {"logits": logits} | tensors_of(own, PRESENT) | made
