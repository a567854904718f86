"""Finds the compiler and the runtime library, in an installed wheel or in a built checkout."""

import os
import shutil
import sys
from pathlib import Path

from ._errors import Error

_PACKAGE = Path(__file__).resolve().parent
_IS_WHEEL = (_PACKAGE / "lib").is_dir()
_PREFIX = _PACKAGE if _IS_WHEEL else (_PACKAGE / "../../../build").resolve()


def _locate(variable: str, built: str, installed: str | None) -> str:
    if named := os.environ.get(variable):
        if not os.path.isfile(named):
            raise Error(f"{variable} is {named}, which is not a file")
        return os.path.abspath(named)
    path = _PREFIX / built
    if path.is_file():
        return str(path)
    if installed:
        return installed
    remedy = "reinstall the package" if _IS_WHEEL else "run `make`"
    raise Error(f"{path} does not exist: {remedy}, or set {variable} to the file")


def compiler_path() -> str:
    # A wheel's own command on PATH would only come back here.
    on_path = None if _IS_WHEEL else shutil.which("warpsmith")
    return _locate("WARPSMITH_BINARY", "bin/warpsmith", on_path)


def library_path() -> str:
    return _locate("WARPSMITH_LIBRARY", "lib/libwarpsmith.so.0", None)


def compiler_environment() -> dict[str, str]:
    """A wheel uses the ptxas that pip installed with it, unless WARPSMITH_PTXAS names another.

    This Python is the one that exports a checkpoint.
    """
    environment = {"WARPSMITH_PYTHON": sys.executable, **os.environ}
    if _IS_WHEEL and not environment.get("WARPSMITH_PTXAS"):
        programs = (Path(folder, "nvidia/cu13/bin/ptxas") for folder in sys.path if folder)
        if ptxas := next(filter(Path.is_file, programs), None):
            environment["WARPSMITH_PTXAS"] = str(ptxas)
    return environment
