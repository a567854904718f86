"""`warpsmith compile` as a function."""

import os
import shlex
import subprocess
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

from ._errors import CompileError
from ._locate import compiler_environment, compiler_path


def compile(
    path: str | os.PathLike[str],
    target: str | Sequence[str] = "native",
    out: str | os.PathLike[str] | None = None,
    *,
    dims: Mapping[str, int | str | tuple[int, int]] | None = None,
    precision: str | None = None,
    flags: Sequence[str] = (),
) -> Path:
    """Compiles the model at `path`, and returns the bundle: `out`, or `path` with the suffix .ws.

    `dims` fixes dynamic dimensions or gives their inclusive ranges; text reads as it does after
    `--dim`. `flags` are further words for the command line.
    """
    bundle = Path(path).with_suffix(".ws") if out is None else Path(out)
    targets = target if isinstance(target, str) else ",".join(target)
    command = [compiler_path(), "compile", os.path.abspath(path), "--target", targets]
    command += ["-o", os.path.abspath(bundle)]
    for name, extent in (dims or {}).items():
        bounds = extent if isinstance(extent, tuple | list) else [extent]
        command += ["--dim", f"{name}={'..'.join(map(str, bounds))}"]
    if precision:
        command += ["--precision", precision]
    command += shlex.split(flags) if isinstance(flags, str) else flags

    done = subprocess.run(
        command, capture_output=True, errors="replace", env=compiler_environment()
    )
    if done.returncode:
        message = done.stderr.strip() or f"the compiler ended with status {done.returncode}"
        raise CompileError(message, done.returncode)
    for line in done.stderr.splitlines():
        if line.startswith("warning: "):
            warnings.warn(line.removeprefix("warning: "), stacklevel=2)
    return bundle
