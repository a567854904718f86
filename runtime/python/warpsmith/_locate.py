"""Finds the compiler and the runtime library."""

import os
import shutil
from pathlib import Path

from ._errors import Error

_CHECKOUT_BUILD = Path(__file__, "../../../../build").resolve()


def _locate(variable: str, built: str, installed: str | None) -> str:
    if named := os.environ.get(variable):
        if not os.path.isfile(named):
            raise Error(f"{variable} is {named}, which is not a file")
        return os.path.abspath(named)
    path = _CHECKOUT_BUILD / built
    if path.is_file():
        return str(path)
    if installed:
        return installed
    raise Error(f"{path} does not exist: run `make`, or set {variable} to the file")


def compiler_path() -> str:
    return _locate("WARPSMITH_BINARY", "bin/warpsmith", shutil.which("warpsmith"))


def library_path() -> str:
    return _locate("WARPSMITH_LIBRARY", "lib/libwarpsmith.so", None)
