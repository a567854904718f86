"""Networks over images from timm and diffusers, at their published sizes. Each library is
imported only by the processes that need it."""

from collections.abc import Callable
from typing import Any

import torch

from .workloads import Workload

# Stable Diffusion 1.5, where it differs from the classes' defaults.
_UNET = {"cross_attention_dim": 768}
_VAE = {
    "block_out_channels": (128, 256, 512, 512),
    "down_block_types": ("DownEncoderBlock2D",) * 4,
    "up_block_types": ("UpDecoderBlock2D",) * 4,
    "layers_per_block": 2,
}
_PROMPT_TOKENS, _TIMESTEPS = 77, 1000


class ConvNet(torch.nn.Module):  # type: ignore[misc]
    """It takes its inputs by name, and gives a tensor for each of `outputs`."""

    outputs: tuple[str, ...]

    def __init__(self, body: Any, side: int) -> None:
        super().__init__()
        self.body, self.side = body, side

    @property
    def device(self) -> Any:
        return next(self.parameters()).device

    def draw_inputs(self, batch: int) -> dict[str, Any]:
        raise NotImplementedError


class _Classifier(ConvNet):
    outputs: tuple[str, ...] = ("logits",)

    def __init__(self, workload: Workload, **options: Any) -> None:
        import timm

        super().__init__(timm.create_model(workload.family, **options), workload.side)

    def draw_inputs(self, batch: int) -> dict[str, Any]:
        return {"images": torch.randn(batch, 3, self.side, self.side).half()}

    def forward(self, images: Any) -> list[Any]:
        return [self.body(images)]


class _Backbone(_Classifier):
    """It gives the three feature maps that a detector's neck takes."""

    outputs = ("stride8", "stride16", "stride32")

    def __init__(self, workload: Workload) -> None:
        super().__init__(workload, features_only=True, out_indices=(3, 4, 5))

    def forward(self, images: Any) -> list[Any]:
        return list(self.body(images))


class _Decoder(ConvNet):
    outputs = ("images",)

    def __init__(self, workload: Workload) -> None:
        from diffusers import AutoencoderKL

        whole = AutoencoderKL(**_VAE)
        super().__init__(torch.nn.Sequential(whole.post_quant_conv, whole.decoder), workload.side)

    def draw_inputs(self, batch: int) -> dict[str, Any]:
        return {"latents": torch.randn(batch, 4, self.side, self.side).half()}

    def forward(self, latents: Any) -> list[Any]:
        return [self.body(latents)]


class _Denoiser(ConvNet):
    outputs = ("noise",)

    def __init__(self, workload: Workload) -> None:
        from diffusers import UNet2DConditionModel

        super().__init__(UNet2DConditionModel(**_UNET), workload.side)

    def draw_inputs(self, batch: int) -> dict[str, Any]:
        return {
            "latents": torch.randn(batch, 4, self.side, self.side).half(),
            "timestep": torch.randint(_TIMESTEPS, (batch,)),
            "prompt": torch.randn(batch, _PROMPT_TOKENS, _UNET["cross_attention_dim"]).half(),
        }

    def forward(self, latents: Any, timestep: Any, prompt: Any) -> list[Any]:
        return list(self.body(latents, timestep, prompt, return_dict=False))


class _DiffusionTransformer(ConvNet):
    """DiT-XL/2, which is the class's default but for the variances that it also predicts."""

    outputs = ("noise",)

    def __init__(self, workload: Workload) -> None:
        from diffusers import DiTTransformer2DModel

        body = DiTTransformer2DModel(out_channels=8, sample_size=workload.side)
        super().__init__(body, workload.side)

    def draw_inputs(self, batch: int) -> dict[str, Any]:
        return {
            "latents": torch.randn(batch, 4, self.side, self.side).half(),
            "timestep": torch.randint(_TIMESTEPS, (batch,)),
            "labels": torch.randint(self.body.config.num_embeds_ada_norm, (batch,)),
        }

    def forward(self, latents: Any, timestep: Any, labels: Any) -> list[Any]:
        return list(self.body(latents, timestep, labels, return_dict=False))


_KINDS: dict[str, Callable[[Workload], ConvNet]] = {
    "dit-xl": _DiffusionTransformer,
    "cspdarknet53": _Backbone,
    "sd15-unet": _Denoiser,
    "sd15-vae": _Decoder,
}


def import_library(workload: Workload) -> None:
    """On a busy host this takes long enough to pass for a hang of the card."""
    if workload.family.startswith(("sd15", "dit")):
        from diffusers import (  # noqa: F401
            AutoencoderKL,
            DiTTransformer2DModel,
            UNet2DConditionModel,
        )
    elif workload.is_convolutional:
        import timm  # noqa: F401


def create(workload: Workload) -> ConvNet:
    """In f32. Any other family is the name of a classifier in timm."""
    network: ConvNet = _KINDS.get(workload.family, _Classifier)(workload).eval()
    return network


def draw_statistics(network: ConvNet) -> None:
    """Draws each BatchNorm's means and variances around the size of what reaches it, so that the
    signal neither fades nor overflows. Its true means would make a random network chaotic."""

    def draw(norm: Any, inputs: tuple[Any, ...]) -> None:
        power = inputs[0].square().mean()
        norm.running_mean.normal_(0, 0.2).mul_(power.sqrt())
        norm.running_var.uniform_(0.5, 1.5).mul_(power)

    norms = [layer for layer in network.modules() if isinstance(layer, torch.nn.BatchNorm2d)]
    hooks = [norm.register_forward_pre_hook(draw) for norm in norms]
    if hooks:
        # cuDNN would take longer to start than this pass does without it.
        with torch.backends.cudnn.flags(enabled=False):
            network(network.draw_inputs(1)["images"].float())
    for hook in hooks:
        hook.remove()
