"""Keeps a checkpoint's bundles on disk, under a hash of everything that they depend on."""

import hashlib
import os
import shutil
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
import transformers as hf

from .._compile import compile, target_of
from .._dims import Dims
from .._errors import Error
from .._locate import compiler_environment, compiler_path
from .._model import Model
from .checkpoint import Checkpoint
from .parts import Parts


@dataclass(frozen=True)
class Settings:
    dtype: str
    precision: str | None
    quantize: str | None
    dims: Dims


def _hash(*facts: Any) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:24]


def _hardware(device: str) -> Any:
    if device.startswith("sim"):
        return target_of(device)
    if not (device.isdecimal() and int(device) < torch.cuda.device_count()):
        raise Error(f"PyTorch sees no card {device}; the device 'sim' runs without one")
    return torch.cuda.get_device_capability(int(device))


def _tools() -> list[Any]:
    """Changes whenever the compiler, this package or an exporter does."""
    files = [Path(compiler_path()), *sorted(Path(__file__).parents[1].rglob("*.py"))]
    return [
        [(file.stat().st_size, file.stat().st_mtime_ns) for file in files],
        [version(name) for name in ("torch", "transformers", "onnxscript")],
        [compiler_environment().get(name) for name in ("WARPSMITH_PTXAS", "WARPSMITH_TARGET")],
    ]


def _root(cleanup: ExitStack) -> Path:
    """The compile cache's variables hold for these bundles too."""
    if os.environ.get("WARPSMITH_NO_CACHE", "") not in ("", "0"):
        return Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
    if named := os.environ.get("WARPSMITH_CACHE_DIR"):
        return Path(named, "models")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "warpsmith", "models")


def _build(parts: Parts, bundles: dict[str, Path], settings: Settings, target: str) -> None:
    with hf.utils.logging.tqdm(total=2 * len(bundles), unit="step") as progress:
        for name, bundle in bundles.items():
            with tempfile.TemporaryDirectory() as folder:
                progress.set_description(f"Exporting the {name}")
                dims = parts.export(name, path := Path(folder, f"{name}.onnx"))
                progress.update()
                progress.set_description(f"Compiling the {name}")
                precision, quantize = settings.precision, settings.quantize
                compile(path, target, bundle, dims=dims, precision=precision, quantize=quantize)
                progress.update()


def load_bundles(checkpoint: Checkpoint, settings: Settings, device: str) -> dict[str, Model]:
    """By the names of their parts. The compiler writes a bundle whole or not at all."""
    source = str(checkpoint.folder) if checkpoint.is_local else checkpoint.name
    key = _hash(source, checkpoint.is_trusted, settings, _hardware(device))
    state = checkpoint.version()
    stamp = _hash(state, _tools())
    with ExitStack() as cleanup:
        folder = _root(cleanup) / key
        bundles = {name: folder / f"{stamp}.{name}.ws" for name in checkpoint.part_names}
        if missing := {name: bundle for name, bundle in bundles.items() if not bundle.exists()}:
            parts = Parts(checkpoint, settings.dtype, settings.dims)
            # The bundles hold the weights, which may be private.
            folder.mkdir(0o700, parents=True, exist_ok=True)
            _build(parts, missing, settings, target_of(device))
            if checkpoint.version() != state:
                raise Error(f"{checkpoint.name} changed while it was being compiled")
            for outdated in set(folder.glob("*.ws")).difference(bundles.values()):
                shutil.rmtree(outdated, ignore_errors=True)
        return {name: Model(bundle, device) for name, bundle in bundles.items()}
