"""Compiles ONNX models, PyTorch modules and checkpoints to GPU kernels, and runs them."""

from ._compile import compile, torch_backend
from ._errors import CompileError, Error, FaultError
from ._model import Model, TensorInfo, load
from ._pretrained import from_pretrained

__all__ = [
    "CompileError",
    "Error",
    "FaultError",
    "Model",
    "TensorInfo",
    "compile",
    "from_pretrained",
    "load",
    "torch_backend",
]
