"""The networks: their libraries' classes at published sizes, with seeded random f16 weights."""

from typing import Any

import torch
import transformers as hf
from transformers.initialization import no_init_weights
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.models.whisper.modeling_whisper import WhisperEncoder

from . import convnets
from .convnets import ConvNet
from .workloads import Workload

# With `sdpa`, transformers builds a mask whenever it is traced or captured, even one that hides
# nothing, and a mask rules out the fastest kernels. It builds none for an unknown name.
UNMASKED = "sdpa_unmasked"
hf.AttentionInterface.register(UNMASKED, sdpa_attention_forward)

_LLAMA_3_2_1B = {
    "vocab_size": 128256,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 64,
    "rms_norm_eps": 1e-5,
    "tie_word_embeddings": True,
    "max_position_embeddings": 131072,
    "rope_parameters": {
        "rope_type": "llama3",
        "rope_theta": 500000.0,
        "factor": 32.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 8192,
    },
}
_QWEN3_0_6B = {
    "hidden_size": 1024,
    "intermediate_size": 3072,
    "num_hidden_layers": 28,
    "num_attention_heads": 16,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "tie_word_embeddings": True,
    "max_position_embeddings": 40960,
    "rope_parameters": {"rope_type": "default", "rope_theta": 1000000.0},
}
_WHISPER_LARGE_V3 = {
    "num_mel_bins": 128,
    "d_model": 1280,
    "encoder_layers": 32,
    "encoder_attention_heads": 20,
    "encoder_ffn_dim": 5120,
}


class SentenceEncoder(hf.BertModel):  # type: ignore[misc]
    """BERT-base with the mean of each sentence's own tokens, as embedding servers run it."""

    def embed(self, inputs: dict[str, Any]) -> Any:
        weights = inputs["attention_mask"][..., None].float()
        states = self(**inputs).last_hidden_state
        return ((states * weights).sum(1) / weights.sum(1)).to(states.dtype)


FAMILIES: dict[str, tuple[Any, dict[str, Any]]] = {
    "bert": (hf.BertModel, {}),
    "gpt2": (hf.GPT2LMHeadModel, {}),
    "vit": (hf.ViTForImageClassification, {"num_labels": 1000}),
    "llama": (hf.LlamaForCausalLM, _LLAMA_3_2_1B),
    "modernbert": (hf.ModernBertModel, {}),
    "qwen3": (hf.Qwen3ForCausalLM, _QWEN3_0_6B),
    "whisper-encoder": (WhisperEncoder, _WHISPER_LARGE_V3),
    "sentences": (SentenceEncoder, {}),
}


def _draw_weights(network: Any) -> None:
    """Keeps activations near unit size, so that attention is not uniform and every layer shows."""
    for layer in network.modules():
        kind = type(layer).__name__
        for name, weight in layer.named_parameters(recurse=False):
            is_table = weight.ndim == 1 or "Embedding" in kind
            inputs = len(weight) if kind == "Conv1D" else weight.numel() // len(weight)
            mean = float("Norm" in kind and name == "weight")
            weight.normal_(mean, 0.2 if is_table else 1.2 / inputs**0.5)


def _build_convnet(workload: Workload, device: str) -> Any:
    with torch.device(device):
        network = convnets.create(workload)
        torch.manual_seed(0)
        _draw_weights(network)
        convnets.draw_statistics(network)
    return network.half()


def build(workload: Workload, attention: str = "sdpa", device: str = "cuda") -> Any:
    """The same weights in every process."""
    if workload.is_convolutional:
        return _build_convnet(workload, device)
    kind, settings = FAMILIES[workload.family]
    with torch.device(device), no_init_weights():
        network = kind._from_config(kind.config_class(**settings), dtype=torch.float16)
    network.tie_weights()
    network.config._attn_implementation = attention
    torch.manual_seed(0)
    _draw_weights(network)
    return network.eval()


def draw_inputs(network: Any, batch: int, length: int) -> dict[str, Any]:
    """No sequence is padded."""
    torch.manual_seed(1)
    with torch.device(network.device):
        if isinstance(network, ConvNet):
            return network.draw_inputs(batch)
        config = network.config
        if config.model_type == "vit":
            side = config.image_size
            return {"pixel_values": torch.randn(batch, 3, side, side).half()}
        if config.model_type == "whisper":
            frames = 2 * config.max_source_positions
            return {"input_features": torch.randn(batch, config.num_mel_bins, frames).half()}
        ids = torch.randint(config.vocab_size, (batch, length))
        inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
        if config.model_type == "bert":
            inputs["token_type_ids"] = torch.randint(2, (batch, length))
        return inputs


def draw_pass(network: Any, workload: Workload) -> dict[str, Any]:
    """The inputs of one pass. Padded lengths are evenly spread, in a random order."""
    inputs = draw_inputs(network, workload.batch, workload.length)
    if workload.is_padded:
        with torch.device(network.device):
            lengths = torch.linspace(workload.length / 8, workload.length, workload.batch)
            lengths = lengths[torch.randperm(workload.batch), None]
            inputs["attention_mask"] = (torch.arange(workload.length) < lengths).long()
    return inputs


def needs_masks(workload: Workload) -> bool:
    """Whether PyTorch's masks hide anything, beside later positions."""
    return bool(workload.steps) or workload.is_padded or workload.family == "modernbert"


def drop_idle_masks(network: Any, workload: Workload, inputs: dict[str, Any]) -> None:
    """ModernBERT's local layers keep their band, which is built once and not in each pass."""
    if workload.family == "modernbert":
        places = torch.arange(workload.length, device=network.device)
        band = (places[:, None] - places).abs() <= network.config.sliding_window
        inputs["attention_mask"] = {"full_attention": None, "sliding_attention": band[None, None]}
    elif not workload.is_padded:
        inputs.pop("attention_mask", None)


def forward(network: Any, inputs: dict[str, Any]) -> dict[str, Any]:
    """One pass without a cache."""
    if isinstance(network, ConvNet):
        return dict(zip(network.outputs, network(**inputs), strict=True))
    if isinstance(network, SentenceEncoder):
        return {"embeddings": network.embed(inputs)}
    if network.config.model_type in ("bert", "modernbert", "whisper"):
        return dict(network(**inputs))
    if network.config.model_type == "vit":
        states = network.vit(**inputs).last_hidden_state
        return {"logits": network.classifier(states[:, 0]), "last_hidden_state": states}
    return {"logits": network(**inputs, use_cache=False).logits}
