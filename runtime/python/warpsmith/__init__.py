"""Compiles ONNX models to GPU kernels, and runs them on PyTorch tensors or NumPy arrays."""

from ._compile import compile
from ._errors import CompileError, Error
from ._model import Model, TensorInfo, load

__all__ = ["CompileError", "Error", "Model", "TensorInfo", "compile", "load"]
