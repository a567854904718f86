"""A bundle that is called as a model of transformers is."""

from collections.abc import Container, Mapping
from typing import Any

import torch
from transformers.utils import ModelOutput

from .._arrays import dtype_name
from .._errors import Error
from .._export import Tensors
from .._model import Model, TensorInfo


def device_of(bundle: Model) -> Any:
    """Where PyTorch keeps the bundle's tensors."""
    return torch.device(f"cuda:{bundle.device}" if bundle.device.isdecimal() else "cpu")


def dtype_of(info: TensorInfo) -> Any:
    return getattr(torch, dtype_name(info.name, info.type))


def take_inputs(bundle: Model, arguments: Mapping[str, Any], unused: Container[str]) -> Tensors:
    """Moves arguments to the bundle's device and types. Refuses one that it would ignore."""
    device, infos, inputs = device_of(bundle), {info.name: info for info in bundle.inputs}, {}
    for name, value in arguments.items():
        if name in infos and value is not None:
            tensor, dtype = torch.as_tensor(value), dtype_of(infos[name])
            if tensor.is_floating_point() != dtype.is_floating_point:
                raise Error(f"{name!r} must be {dtype}, not {tensor.dtype}")
            inputs[name] = tensor.to(device, dtype)
        elif not (value is None or value is False or name in unused):
            raise Error(f"the model was compiled without {name!r}")
    return inputs


class Encoder:
    """An encoder or a vision model. `unused` are arguments that its original ignores too."""

    def __init__(self, config: Any, bundle: Model, unused: tuple[str, ...] = ()) -> None:
        self.config, self.bundle, self.device = config, bundle, device_of(bundle)
        self._unused = ("return_dict", *unused)

    # `generate` passes an encoder its mask only if this parameter is called `kwargs`.
    def __call__(self, first: Any = None, /, **kwargs: Any) -> Any:
        """Waits for the result, so that it can raise a fault such as a token out of range."""
        main = self.bundle.inputs[0].name
        inputs = take_inputs(self.bundle, {main: first} | kwargs, self._unused)
        if main not in inputs:
            raise Error(f"the input {main!r} is missing")
        for info in self.bundle.inputs:
            if info.name not in inputs:
                inputs[info.name] = torch.full_like(inputs[main], info.name == "attention_mask")
        outputs = ModelOutput(**self.bundle(inputs))
        self.bundle.synchronize()
        return outputs.to_tuple() if kwargs.get("return_dict") is False else outputs

    forward = __call__

    def close(self) -> None:
        self.bundle.close()
