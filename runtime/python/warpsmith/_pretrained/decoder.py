"""A decoder's bundles, in place of its `forward`. The cache grows where it is."""

import inspect
from collections.abc import Mapping
from typing import Any

import torch
import transformers as hf
from transformers.modeling_outputs import Seq2SeqLMOutput

from .._errors import Error
from .._export import Tensors
from .._model import Model
from .caches import CROSS, PAST, PRESENT, fill, tensors_of
from .encoder import Encoder, device_of, dtype_of, take_inputs

_LEAST_CAPACITY = 256


class Decoder:
    """Takes the arguments that transformers' `generate` passes. Its state is all in their cache."""

    def __init__(
        self, original: Any, bundles: Mapping[str, Model], encoder: Encoder | None
    ) -> None:
        # `generate` passes only what it finds in the signature.
        self.__signature__ = inspect.signature(original)
        self.step, self.cross, self.encoder = bundles["decoder"], bundles.get("cross"), encoder
        self.device, self.prefix = device_of(self.step), "decoder_" if encoder else ""
        self.presents = [info for info in self.step.outputs if info.name.startswith(PRESENT)]
        if len(self.step.caches) != len(self.presents):
            raise Error("the model does more to its key/value cache than append to it")

    def __call__(
        self,
        first: Any = None,
        /,
        *,
        past_key_values: Any = None,
        use_cache: bool | None = None,
        logits_to_keep: int = 1,
        **arguments: Any,
    ) -> Any:
        if logits_to_keep != 1:
            raise Error("the model was compiled to give only the last position's logits")
        if first is not None:
            arguments[(self.encoder.bundle if self.encoder else self.step).inputs[0].name] = first
        cache = past_key_values
        if cache is None:
            cache = hf.DynamicCache()
            cache = hf.EncoderDecoderCache(cache, hf.DynamicCache()) if self.encoder else cache
        own = cache.self_attention_cache if self.encoder else cache
        if not isinstance(own, hf.DynamicCache) or own.offloading:
            raise Error("the model takes only the default kind of cache")

        inputs = self._encode(arguments, cache.cross_attention_cache) if self.encoder else {}
        unused = ("return_dict", "attention_mask")
        inputs |= take_inputs(self.step, arguments, unused)
        batch, count = inputs[f"{self.prefix}input_ids"].shape
        past = own.get_seq_length()
        self._add_defaults(inputs, batch, past, count)

        rooms = self._make_room(own, batch, past, past + count)
        inputs |= {self.step.caches[name]: room.narrow(2, 0, past) for name, room in rooms.items()}
        longer = {name: room.narrow(2, 0, past + count) for name, room in rooms.items()}
        logits = self.step(inputs, longer)["logits"]
        fill(own, PRESENT, longer)
        return Seq2SeqLMOutput(logits=logits, past_key_values=None if use_cache is False else cache)

    def _encode(self, arguments: dict[str, Any], cross: Any) -> Tensors:
        """Takes the encoder's arguments out of `arguments`, and runs what has not run yet."""
        assert self.encoder and self.cross
        source = arguments.pop(self.encoder.bundle.inputs[0].name, None)
        if (outputs := arguments.pop("encoder_outputs", None)) is None:
            outputs = self.encoder(source, attention_mask=arguments.get("attention_mask"))
        states = take_inputs(self.cross, {"encoder_hidden_states": outputs[0]}, ())
        if not cross.get_seq_length():
            fill(cross, CROSS, self.cross(states))
        return states | tensors_of(cross, CROSS)

    def _add_defaults(self, inputs: Tensors, batch: int, past: int, count: int) -> None:
        """No position is masked, and positions count up from the cache's length."""
        for name in (info.name for info in self.step.inputs if info.name not in inputs):
            if name.endswith("position_ids"):
                positions = torch.arange(past, past + count, device=self.device)
                inputs[name] = positions.expand(batch, count)
            elif name.endswith("attention_mask"):
                is_own = name == f"{self.prefix}attention_mask"
                length = past + count if is_own else inputs["encoder_hidden_states"].shape[1]
                inputs[name] = torch.ones(batch, length, dtype=torch.int64, device=self.device)

    def _make_room(self, cache: Any, batch: int, past: int, total: int) -> Tensors:
        """The buffers that start with the cache's tensors, by the names of the step's outputs.

        They are replaced when they are full, or when a beam search has reordered the cache.
        """
        capacity = max(_LEAST_CAPACITY, 1 << (total - 1).bit_length())
        rooms: Tensors = vars(cache).setdefault("rooms", {})
        held = tensors_of(cache, PAST)
        for info in self.presents:
            room, tensor = rooms.get(info.name), held.get(self.step.caches[info.name])
            shape = (batch, info.shape[1], capacity, info.shape[3])
            if past and room is not None and room.shape == shape and _starts(room, tensor):
                continue
            rooms[info.name] = torch.empty(shape, dtype=dtype_of(info), device=self.device)
            if past:
                rooms[info.name].narrow(2, 0, past).copy_(tensor)
        return rooms


def _starts(room: Any, tensor: Any) -> bool:
    return bool(room.data_ptr() == tensor.data_ptr() and room.stride() == tensor.stride())
