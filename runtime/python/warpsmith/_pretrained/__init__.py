"""From the name or folder of a transformers checkpoint to a model that can be called."""

import os
from typing import Any

from .._arrays import device_name
from .._dims import Dims
from .._extras import require


def from_pretrained(
    name: str | os.PathLike[str],
    *,
    device: Any = None,
    precision: str | None = None,
    quantize: str | None = None,
    dtype: Any = None,
    dims: Dims | None = None,
    revision: str | None = None,
    trust_remote_code: bool = False,
) -> Any:
    """Exports and compiles a checkpoint, or finds its bundles in the cache, and loads them.

    A decoder or an encoder-decoder has `generate`. Any other model is called as in transformers.
    `dtype` is the type to load the weights in: by default the checkpoint's, or with a `precision`
    float32. `dims` replaces the default ranges of `batch`, `seq` and so on. The repository's own
    Python code is run only with `trust_remote_code`.
    """
    require("transformers")
    from .checkpoint import Checkpoint
    from .encoder import Encoder
    from .generator import Generator
    from .store import Settings, load_bundles

    checkpoint = Checkpoint(name, revision, trust_remote_code)
    dtype = str(dtype or ("float32" if precision else "auto")).removeprefix("torch.")
    settings = Settings(dtype, precision, quantize, dict(dims or {}))
    bundles = load_bundles(checkpoint, settings, device_name(device))
    if "decoder" in bundles:
        return Generator(checkpoint, bundles)
    return Encoder(checkpoint.config, bundles["model"])
