"""A transformers checkpoint, on a hub or in a folder. Only `load` reads its weights."""

import json
import os
from pathlib import Path
from typing import Any

import transformers as hf
from transformers.dynamic_module_utils import get_class_from_dynamic_module

from .._errors import Error


class Checkpoint:
    def __init__(
        self, name: str | os.PathLike[str], revision: str | None = None, is_trusted: bool = False
    ) -> None:
        self.name, self.is_trusted = os.fspath(name), bool(is_trusted)
        self.is_local = os.path.isdir(name)
        try:
            file = hf.utils.cached_file(self.name, "config.json", revision=revision)
            if file is None:
                raise Error(f"{self.name} is no checkpoint, as it has no config.json")
            self.folder = Path(file).parent.resolve()
            # A hub's files are kept in a folder named for their commit. All must come from it.
            self.revision = None if self.is_local else self.folder.name
            self.config = self.read(hf.AutoConfig)
        except (OSError, ValueError) as failure:
            raise Error(f"cannot open the checkpoint {self.name}: {failure}") from failure
        self.architecture = self._find_architecture()

    @property
    def part_names(self) -> tuple[str, ...]:
        """Each part is a bundle. "cross" makes the keys and values of cross-attention."""
        if not self.architecture.can_generate():
            return ("model",)
        return ("encoder", "cross", "decoder") if self.config.is_encoder_decoder else ("decoder",)

    def version(self) -> list[Any]:
        """Changes whenever the checkpoint does."""
        if not self.is_local:
            return [self.revision]
        files = {file.name: file.stat() for file in sorted(self.folder.iterdir()) if file.is_file()}
        return [(name, f.st_size, f.st_mtime_ns, f.st_ctime_ns) for name, f in files.items()]

    def read(self, kind: Any, **options: Any) -> Any:
        """`kind.from_pretrained`, which is never left to ask whether it may run code."""
        return kind.from_pretrained(
            self.name, revision=self.revision, trust_remote_code=self.is_trusted, **options
        )

    def settings(self, file: str) -> dict[str, Any] | None:
        """The contents of one of the checkpoint's JSON files, if it has that one."""
        path = hf.utils.cached_file(
            self.name, file, revision=self.revision, _raise_exceptions_for_missing_entries=False
        )
        return json.loads(Path(path).read_bytes()) if path else None

    def load(self, dtype: str) -> Any:
        # A checkpoint may ask for kernels that cannot be exported, or that are fetched from a hub.
        attention = "sdpa" if self.architecture._supports_sdpa else "eager"
        try:
            network, report = self.read(
                self.architecture,
                dtype=dtype,
                attn_implementation=attention,
                output_loading_info=True,
            )
        except (OSError, ValueError, AttributeError) as failure:
            raise Error(f"cannot load the weights of {self.name}: {failure}") from failure
        if missing := report["missing_keys"]:
            raise Error(f"{self.name} has no weight {min(missing)!r}, which would be left random")
        return network

    def _find_architecture(self) -> Any:
        name = next(iter(self.config.architectures or ()), None)
        if name is None:
            raise Error(f"the config.json of {self.name} does not name its architecture")
        own = getattr(self.config, "auto_map", {}).values()
        reference = next((each for each in own if str(each).endswith(f".{name}")), None)
        if reference and self.is_trusted:
            return get_class_from_dynamic_module(reference, self.name, revision=self.revision)
        found = getattr(hf, name, None)
        if isinstance(found, type) and issubclass(found, hf.PreTrainedModel):
            return found
        remedy = "; its code is in the repository, and needs trust_remote_code" if reference else ""
        raise Error(f"transformers has no model called {name!r}{remedy}")
