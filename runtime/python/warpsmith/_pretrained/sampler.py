"""Draws tokens with a small bundle, in place of transformers' filters and their sorting."""

import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers as hf

from .._compile import compile, target_of
from .._model import Model

_LOGITS = """
!row = !graph.tensor<[batch, {size}] x f32>
func.func @model(%scores: !row {{graph.name = "scores"}}) -> (!row {{graph.name = "logits"}}) {{
  return %scores : !row
}}"""

# In the order in which transformers applies them: each one's input, its type and its neutral value.
_FILTERS = {
    hf.TemperatureLogitsWarper: ("temperature", torch.float32, 1.0),
    hf.TopKLogitsWarper: ("top_k", torch.int32, 0),
    hf.TopPLogitsWarper: ("top_p", torch.float32, 1.0),
}


def _is_plain(processor: Any) -> bool:
    keeps = getattr(processor, "min_tokens_to_keep", 1)
    return keeps == 1 and getattr(processor, "filter_value", -torch.inf) == -torch.inf


class Sampler:
    """Its bundles are compiled when they are first needed."""

    def __init__(self, device: str) -> None:
        self._device = device
        self._bundles: dict[tuple[str, int], Model] = {}

    def take_over(self, processors: Any, config: Any) -> Any:
        """Ends `processors` with the draw, if `config` asks for one and keeps no scores."""
        if not config.do_sample or config.output_scores or config.get_generation_mode() != "sample":
            return processors
        others, settings = list(processors), {}
        for kind, (name, _, _) in reversed(_FILTERS.items()):
            if others and type(others[-1]) is kind and _is_plain(others[-1]):
                settings[name] = getattr(others.pop(), name)
        # Only the drawn token is left a chance, so the loop may as well take the largest score.
        config.do_sample = False
        return hf.LogitsProcessorList([*others, _Draw(self, settings)])

    def bundle(self, method: str, size: int) -> Model:
        if (method, size) not in self._bundles:
            with tempfile.TemporaryDirectory() as folder:
                (path := Path(folder, "sampler.mlir")).write_text(_LOGITS.format(size=size))
                compiled = compile(path, target_of(self._device), flags=["--sample", method])
                self._bundles[method, size] = Model(compiled, self._device)
        return self._bundles[method, size]

    def synchronize(self) -> None:
        for bundle in self._bundles.values():
            bundle.synchronize()

    def close(self) -> None:
        for bundle in self._bundles.values():
            bundle.close()


class _Draw:
    """A logits processor for one call of `generate`. Its seeds come from PyTorch's generator."""

    def __init__(self, sampler: Sampler, settings: dict[str, Any]) -> None:
        self._sampler, self._settings = sampler, settings
        self._method = next(
            (each for each in ("top_p", "top_k") if each in settings), "temperature"
        )
        self._inputs: dict[str, Any] = {}

    def __call__(self, _: Any, scores: Any) -> Any:
        rows, size = scores.shape
        bundle = self._sampler.bundle(self._method.replace("_", "-"), size)
        if not self._inputs:
            taken = {info.name for info in bundle.inputs}
            for name, dtype, neutral in _FILTERS.values():
                value = min(
                    self._settings.get(name, neutral), size if name == "top_k" else torch.inf
                )
                if name in taken:
                    self._inputs[name] = scores.new_full([rows], value, dtype=dtype)
        seeds = torch.randint(2**63 - 1, [rows], device=scores.device)
        tokens = bundle(self._inputs | {"scores": scores, "seeds": seeds})["tokens"]
        return torch.full_like(scores, -torch.inf).scatter_(1, tokens[:, None], 0.0)
