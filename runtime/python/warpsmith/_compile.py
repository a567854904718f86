"""`warpsmith compile` as a function, for a file or a PyTorch module."""

import os
import shlex
import subprocess
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ._dims import Dims, spell
from ._errors import CompileError, Error
from ._extras import require
from ._locate import compiler_environment, compiler_path


def compile(
    path: str | os.PathLike[str] | Any,
    target: str | Sequence[str] = "native",
    out: str | os.PathLike[str] | None = None,
    *,
    example_inputs: Sequence[Any] | Mapping[str, Any] | None = None,
    dynamic_axes: Mapping[str, Mapping[int, str]] | None = None,
    dims: Dims | None = None,
    precision: str | None = None,
    quantize: str | None = None,
    flags: Sequence[str] = (),
) -> Path:
    """Compiles a model, and returns the bundle: `out`, or `path` with the suffix .ws.

    `path` may be a PyTorch module, which needs `out` and `example_inputs`: the arguments of its
    `forward`, by position or by name. `dynamic_axes` names the axes that may vary, as in
    `{"x": {0: "batch"}}`.

    `dims` fixes dynamic dimensions or gives their inclusive ranges; text reads as it does after
    `--dim`. `flags` are further words for the command line.
    """
    options = ["--target", target if isinstance(target, str) else ",".join(target)]
    for name, extent in (dims or {}).items():
        options += ["--dim", spell(name, extent)]
    if precision:
        options += ["--precision", precision]
    if quantize:
        options += ["--quantize", quantize]
    options += shlex.split(flags) if isinstance(flags, str) else flags

    with ExitStack() as cleanup:
        if not isinstance(path, str | os.PathLike):
            if example_inputs is None or out is None:
                raise Error("give the path of a model, or a module with example_inputs and out")
            require("torch")
            from ._export import export_module

            program = export_module(path, example_inputs, dynamic_axes or {}, dims or {})
            path = Path(cleanup.enter_context(tempfile.TemporaryDirectory()), "module.onnx")
            program.save(path, external_data=True)
        elif example_inputs is not None or dynamic_axes is not None:
            raise Error("example_inputs and dynamic_axes are for a module, not for a file")
        elif os.path.isdir(path) and out is None:
            raise Error(f"{path} is a folder: give `out`, or load it with from_pretrained")
        bundle = Path(path).with_suffix(".ws") if out is None else Path(out)
        _run_compiler([os.path.abspath(path), "-o", os.path.abspath(bundle), *options])
    return bundle


def torch_backend(graph: Any, _: Sequence[Any], options: Mapping[str, Any] | None = None) -> Any:
    """The backend that `torch.compile` knows as "warpsmith"."""
    require("torch")
    from ._backend import Graph

    return Graph(graph, options or {}).__call__


def target_of(device: str) -> str:
    """What to compile for, to run on `device`, which is spelt as the C API spells it."""
    if device.startswith("sim"):
        return device.partition(":")[2] or "sm_90a"
    return "native"


def _run_compiler(arguments: Sequence[str]) -> None:
    command = [compiler_path(), "compile", *arguments]
    done = subprocess.run(
        command, capture_output=True, errors="replace", env=compiler_environment()
    )
    if done.returncode:
        message = done.stderr.strip() or f"the compiler ended with status {done.returncode}"
        raise CompileError(message, done.returncode)
    for line in done.stderr.splitlines():
        if line.startswith("warning: "):
            warnings.warn(line.removeprefix("warning: "), stacklevel=3)
