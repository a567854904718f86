"""The networks: their libraries' classes at published sizes, with seeded random f16 weights."""

from typing import Any

import torch
import transformers as hf
from transformers.initialization import no_init_weights
from transformers.integrations.sdpa_attention import sdpa_attention_forward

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
FAMILIES: dict[str, tuple[Any, dict[str, Any]]] = {
    "bert": (hf.BertModel, {}),
    "gpt2": (hf.GPT2LMHeadModel, {}),
    "vit": (hf.ViTForImageClassification, {"num_labels": 1000}),
    "llama": (hf.LlamaForCausalLM, _LLAMA_3_2_1B),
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
        ids = torch.randint(config.vocab_size, (batch, length))
        inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
        if config.model_type == "bert":
            inputs["token_type_ids"] = torch.randint(2, (batch, length))
        return inputs


def forward(network: Any, inputs: dict[str, Any]) -> dict[str, Any]:
    """One pass without a cache."""
    if isinstance(network, ConvNet):
        return dict(zip(network.outputs, network(**inputs), strict=True))
    if network.config.model_type == "bert":
        return dict(network(**inputs))
    if network.config.model_type == "vit":
        states = network.vit(**inputs).last_hidden_state
        return {"logits": network.classifier(states[:, 0]), "last_hidden_state": states}
    return {"logits": network(**inputs, use_cache=False).logits}
