"""The graphs that a checkpoint is exported as, with their inputs and dynamic dimensions."""

import inspect
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
import transformers as hf

from .._dims import Dims, Extent, range_of
from .._errors import CompileError, Error
from .._export import Call, Tensors, export, name_outputs
from .caches import CROSS, PAST, PRESENT, forward_with_cache
from .checkpoint import Checkpoint

_MOST_ROWS, _MOST_TOKENS = 64, 8192
# The traced sizes only have to differ from 1 and from each other.
_EXAMPLE_SIZES = {"batch": 2, "seq": 3, "past": 5, "source": 7, "past + seq": 8}

# Each input's type, and its extents, of which the dynamic ones are names.
Signature = dict[str, tuple[Any, tuple[int | str, ...]]]


def _examples(signature: Signature) -> Tensors:
    return {
        name: torch.ones([_EXAMPLE_SIZES.get(str(size), size) for size in shape], dtype=dtype)
        for name, (dtype, shape) in signature.items()
    }


def _like(tensor: Any, axis: int, length: str | None) -> tuple[Any, tuple[int | str, ...]]:
    shape = ["batch", *tensor.shape[1:]]
    shape[axis] = length or shape[axis]
    return tensor.dtype, tuple(shape)


def _forward(network: Any, inputs: Tensors) -> Tensors:
    outputs = network(**inputs, return_dict=True)
    return name_outputs({name: each for name, each in outputs.items() if name != PAST})


def _encode(network: Any, inputs: Tensors) -> Tensors:
    return {"last_hidden_state": _forward(network.get_encoder(), inputs)["last_hidden_state"]}


def _make_cross_cache(network: Any, inputs: Tensors) -> Tensors:
    """Runs the whole decoder, of which the exporter keeps only what these outputs need."""
    start = torch.zeros(inputs["encoder_hidden_states"].shape[0], 1, dtype=torch.int64)
    outputs = forward_with_cache(network, inputs | {"decoder_input_ids": start})
    return {name: tensor for name, tensor in outputs.items() if name.startswith(CROSS)}


class Parts:
    def __init__(self, checkpoint: Checkpoint, dtype: str, dims: Dims) -> None:
        self.checkpoint, self.dtype, self.config = checkpoint, dtype, checkpoint.config
        self.parameters = inspect.signature(checkpoint.architecture.forward).parameters
        self.main_input = checkpoint.architecture.main_input_name
        defaults = self._default_dims()
        if unknown := dims.keys() - defaults.keys():
            raise Error(f"there is no dimension {min(unknown)!r}; the model has {list(defaults)}")
        self.dims = {name: range_of(name, each) for name, each in (defaults | {**dims}).items()}

    @cached_property
    def network(self) -> Any:
        return self.checkpoint.load(self.dtype)

    def export(self, name: str, path: Path) -> Dims:
        """Writes a part as an ONNX file, and gives the ranges to compile it for."""
        signature, call = self._describe(name)
        axes = {
            name: {axis: size for axis, size in enumerate(shape) if isinstance(size, str)}
            for name, (_, shape) in signature.items()
        }
        used = {size for named in axes.values() for size in named.values()}
        dims = {name: ends for name, ends in self.dims.items() if name in used}
        export(self.network, call, _examples(signature), axes, dims).save(path, external_data=True)
        return dims

    def _default_dims(self) -> dict[str, Extent]:
        limits = ("max_position_embeddings", "max_target_positions")
        most = min(
            _MOST_TOKENS, *(getattr(self.config, name, 0) or _MOST_TOKENS for name in limits)
        )
        parts, is_text = self.checkpoint.part_names, self.main_input == "input_ids"
        dims: dict[str, Extent] = {"batch": (1, _MOST_ROWS)}
        if is_text or "decoder" in parts:
            dims["seq"] = (1, most)
        if "decoder" in parts:
            dims["past"] = (0, most - 1)
        if is_text and "encoder" in parts:
            dims["source"] = (1, most)
        if self.main_input == "pixel_values":
            dims["height"], dims["width"] = self._image_size()
        return dims

    def _image_size(self) -> tuple[int, int]:
        """That of the checkpoint's image processor, which can differ from the model's own."""
        settings = self.checkpoint.settings(hf.utils.IMAGE_PROCESSOR_NAME) or {}
        crop = settings.get("do_center_crop", True) and settings.get("crop_size")
        size: Any = crop or settings.get("size") or getattr(self.config, "image_size", 224)
        if isinstance(size, dict):
            side = size.get("shortest_edge", 224)
            size = size.get("height", side), size.get("width", side)
        return (size, size) if isinstance(size, int) else (size[0], size[1])

    def _describe(self, name: str) -> tuple[Signature, Call]:
        if name == "model":
            return self._first_inputs("seq"), _forward
        if name == "encoder":
            return self._first_inputs("source"), _encode
        if name == "cross":
            return self._encoder_states, _make_cross_cache
        if "logits_to_keep" in self.parameters:
            return self._decoder_inputs(), partial(forward_with_cache, logits_to_keep=1)
        return self._decoder_inputs(), forward_with_cache

    def _first_inputs(self, length: str) -> Signature:
        config, dtype = self.config, self.network.dtype
        if self.main_input == "input_ids":
            names = ["input_ids", "attention_mask", "token_type_ids"]
            taken = [name for name in names if name in self.parameters]
            return dict.fromkeys(taken, (torch.int64, ("batch", length)))
        if self.main_input == "pixel_values":
            (height, tallest), (width, widest) = self.dims["height"], self.dims["width"]
            if (height, width) != (tallest, widest):
                raise Error("height and width must each be one size, not a range")
            channels = getattr(config, "num_channels", 3)
            return {"pixel_values": (dtype, ("batch", channels, height, width))}
        if config.model_type == "whisper":
            frames = 2 * config.max_source_positions
            return {"input_features": (dtype, ("batch", config.num_mel_bins, frames))}
        raise CompileError(
            f"the shape of this model's {self.main_input} is not known; give the module to"
            " warpsmith.compile, with example_inputs"
        )

    @property
    def _source(self) -> str | None:
        """The length of an encoder's output, unless it is fixed."""
        return "source" if "source" in self.dims else None

    @cached_property
    def _encoder_states(self) -> Signature:
        (states,) = self._probe(_encode, self._first_inputs("source")).values()
        return {"encoder_hidden_states": _like(states, 1, self._source)}

    def _decoder_inputs(self) -> Signature:
        prefix = "decoder_" if self.config.is_encoder_decoder else ""
        tokens = (torch.int64, ("batch", "seq"))
        signature: Signature = {f"{prefix}input_ids": tokens}
        if prefix:
            signature |= self._encoder_states
            if self._source:
                signature["attention_mask"] = (torch.int64, ("batch", "source"))
        caches = self._probe(forward_with_cache, signature)
        if f"{PRESENT}.0.key" not in caches:
            raise CompileError("the model keeps no key/value cache, so it cannot generate")

        signature[f"{prefix}attention_mask"] = (torch.int64, ("batch", "past + seq"))
        if f"{prefix}position_ids" in self.parameters:
            signature[f"{prefix}position_ids"] = tokens
        for name, tensor in caches.items():
            if name.startswith(PRESENT):
                signature[name.replace(PRESENT, PAST)] = _like(tensor, 2, "past")
            elif name.startswith(CROSS):
                signature[name] = _like(tensor, 2, self._source)
        return signature

    def _probe(self, call: Call, signature: Signature) -> Tensors:
        """Runs the network, to learn shapes that each family of models spells in its own way."""
        try:
            with torch.no_grad():
                return call(self.network, _examples(signature))
        except Exception as failure:
            raise CompileError(
                f"the model does not run on {list(signature)} and a plain key/value cache:"
                f" {type(failure).__name__}: {failure}"
            ) from failure
