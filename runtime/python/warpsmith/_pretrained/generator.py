"""transformers' own `generate` drives the bundles, so its options keep their meaning."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import torch
import transformers as hf

from .._errors import Error
from .._model import Model
from .checkpoint import Checkpoint
from .decoder import Decoder
from .encoder import Encoder, device_of, dtype_of
from .sampler import Sampler


def _is_one_prompt(prompts: Any) -> bool:
    """Text, the messages of one chat, or the samples of one recording."""
    return isinstance(prompts, str) or isinstance(prompts[0], Mapping | float | np.floating)


def _is_chat(prompt: Any) -> bool:
    return isinstance(prompt, list | tuple) and all(isinstance(each, Mapping) for each in prompt)


class Generator:
    """A decoder or an encoder-decoder."""

    def __init__(self, checkpoint: Checkpoint, bundles: Mapping[str, Model]) -> None:
        self._checkpoint, self.config, self.bundles = checkpoint, checkpoint.config, bundles
        self.device = device_of(bundles["decoder"])
        # The model without its weights, whose work is done by the bundles.
        with torch.device("meta"):
            network = checkpoint.architecture._from_config(self.config, attn_implementation="eager")
        self._network = network.eval()
        # A model's device and type are those of its first parameter.
        anchor = torch.empty(0, dtype=dtype_of(bundles["decoder"].outputs[0]), device=self.device)
        network.anchor = torch.nn.Parameter(anchor, requires_grad=False)
        encoder = None
        if "encoder" in bundles:
            encoder = Encoder(self.config, bundles["encoder"], unused=("attention_mask",))
            network.get_encoder = lambda: encoder
        network.forward = Decoder(network.forward, bundles, encoder)
        self._sampler = sampler = Sampler(bundles["decoder"].device)
        list_processors = network._get_logits_processor
        network._get_logits_processor = lambda generation_config, **options: sampler.take_over(
            list_processors(generation_config, **options), generation_config
        )

        if settings := checkpoint.settings(hf.utils.GENERATION_CONFIG_NAME):
            network.generation_config = hf.GenerationConfig.from_dict(settings)
        self.generation_config = network.generation_config
        self.generation_config.cache_implementation = None

    @cached_property
    def tokenizer(self) -> Any:
        side = "right" if self.config.is_encoder_decoder else "left"
        tokenizer = self._checkpoint.read(hf.AutoTokenizer, padding_side=side)
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        return tokenizer

    @cached_property
    def feature_extractor(self) -> Any:
        return self._checkpoint.read(hf.AutoFeatureExtractor)

    def generate(self, prompts: Any = None, **options: Any) -> Any:
        """Gives the new text for one prompt, or a list for a list of prompts of any lengths.

        A prompt is text, a chat's messages, or for a speech model a recording's samples. `options`
        are those of transformers, such as `max_new_tokens`, `do_sample` and `streamer`. With a
        tensor for `prompts`, or with none, the arguments and the result are transformers' own.
        """
        if prompts is None or torch.is_tensor(prompts):
            return self._generate(*([] if prompts is None else [prompts]), **options)
        if len(prompts) == 0:
            raise Error("there is no prompt, or it is empty")
        is_one = _is_one_prompt(prompts)
        inputs = self._prepare([prompts] if is_one else list(prompts))
        tokens = self._generate(**inputs | options)
        tokens = tokens["sequences"] if isinstance(tokens, Mapping) else tokens
        if not self.config.is_encoder_decoder:
            tokens = tokens[:, inputs["input_ids"].shape[1] :]
        texts = self.tokenizer.batch_decode(tokens, skip_special_tokens=True)
        return texts[0] if is_one and len(texts) == 1 else texts

    def close(self) -> None:
        self._sampler.close()
        for bundle in self.bundles.values():
            bundle.close()

    def _generate(self, *inputs: Any, **options: Any) -> Any:
        def place(value: Any) -> Any:
            return value.to(self.device) if torch.is_tensor(value) else value

        options = {name: place(value) for name, value in options.items()}
        result = self._network.generate(*map(place, inputs), **options)
        # The last step's fault, such as a position past the table, has not been raised yet.
        self.bundles["decoder"].synchronize()
        self._sampler.synchronize()
        return result

    def _prepare(self, prompts: list[Any]) -> dict[str, Any]:
        if self._network.main_input_name != "input_ids":
            return self._prepare_audio(prompts)
        if all(isinstance(prompt, str) for prompt in prompts):
            batch = self.tokenizer(prompts, padding=True, return_tensors="pt")
        elif all(map(_is_chat, prompts)):
            batch = self.tokenizer.apply_chat_template(
                prompts, add_generation_prompt=True, padding=True, return_tensors="pt"
            )
        else:
            raise Error("the prompts must be all texts or all chats; pass tokens as a tensor")
        if not batch["attention_mask"].any(1).all():
            raise Error("a prompt is empty")
        inputs = {name: batch[name] for name in ("input_ids", "attention_mask")}
        if self.generation_config.pad_token_id is None:
            inputs["pad_token_id"] = self.tokenizer.pad_token_id
        return inputs

    def _prepare_audio(self, recordings: list[Any]) -> dict[str, Any]:
        if self._network.main_input_name != "input_features":
            raise Error(f"pass this model its {self._network.main_input_name}, as a tensor")
        extractor, samples = self.feature_extractor, [np.asarray(each) for each in recordings]
        if not all(each.ndim == 1 and each.dtype.kind == "f" for each in samples):
            raise Error(f"a recording must be one row of floats, at {extractor.sampling_rate} Hz")
        # By default, the extractor would cut a long recording short.
        longest = max(extractor.n_samples, *map(len, samples))
        features = extractor(
            samples,
            sampling_rate=extractor.sampling_rate,
            max_length=longest,
            return_attention_mask=True,
            return_tensors="pt",
        )
        return {
            **features,
            **({"return_timestamps": True} if longest > extractor.n_samples else {}),
        }
