"""Compiles ONNX models to GPU kernels, and runs them on PyTorch tensors or NumPy arrays."""

from ._compile import compile
from ._errors import CompileError, Error, FaultError
from ._model import Model, TensorInfo, load

__all__ = ["CompileError", "Error", "FaultError", "Model", "TensorInfo", "compile", "load"]
