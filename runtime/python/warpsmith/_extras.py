"""The optional packages. Modules that import them are themselves imported only after `require`."""

import importlib.util

from ._errors import Error

_PACKAGES = {
    "torch": ("torch", "onnxscript"),
    "transformers": ("torch", "onnxscript", "transformers"),
}


def require(extra: str) -> None:
    if missing := [name for name in _PACKAGES[extra] if not importlib.util.find_spec(name)]:
        raise Error(
            f"this needs Warpsmith's `{extra}` extra, or else: pip install {' '.join(missing)}"
        )
