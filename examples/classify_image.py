"""Classifies an image with a published ResNet from timm, and checks the result against PyTorch.

Needs torch, timm, onnxscript and Pillow. The weights are downloaded unless --weights names them.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import Any

import timm
import timm.data
import torch
from PIL import Image, ImageOps

import warpsmith

ERROR_LIMITS = {"f32": 1e-4, "tf32": 5e-3, "f16": 5e-3, "bf16": 3e-2}


def load_network(name: str, weights: Path | None) -> Any:
    source = {"file": str(weights)} if weights else None
    return timm.create_model(name, pretrained=True, pretrained_cfg_overlay=source).eval()


def read_image(path: Path, network: Any) -> Any:
    """A batch of one, cropped and normalised as the network was trained."""
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    with Image.open(path) as image:
        return prepare(ImageOps.exif_transpose(image).convert("RGB"))[None].contiguous()


def run(network: Any, images: Any, device: str, precision: str) -> Any:
    on_simulator = device.startswith("sim")
    target = (device.removeprefix("sim")[1:] or "sm_90a") if on_simulator else "native"
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "classifier.onnx")
        names = {"input_names": ["images"], "output_names": ["logits"]}
        torch.onnx.export(network, (images,), path, **names, verbose=False)
        bundle = warpsmith.compile(
            path, target, precision=None if precision == "f32" else precision
        )
        with warpsmith.load(bundle, device) as model:
            return torch.from_numpy(model({"images": images.numpy()})["logits"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", type=Path)
    parser.add_argument("--device", default="0", help="a GPU's number, or sim:TARGET")
    parser.add_argument("--model", default="resnet18.a1_in1k", help="an ImageNet classifier's name")
    parser.add_argument("--weights", type=Path, help="a local copy of its model.safetensors")
    parser.add_argument("--precision", choices=ERROR_LIMITS, default="f16")
    options = parser.parse_args()

    torch.set_grad_enabled(False)
    network = load_network(options.model, options.weights)
    images = read_image(options.image, network)
    logits, expected = run(network, images, options.device, options.precision), network(images)

    classes = timm.data.ImageNetInfo(timm.data.infer_imagenet_subset(network))
    ours, theirs = logits[0].softmax(0), expected[0].softmax(0)
    print("Warpsmith  PyTorch")
    for index in ours.topk(5).indices.tolist():
        print(f"{ours[index]:9.2%}{theirs[index]:9.2%}  {classes.index_to_description(index)}")
    error = float((logits - expected).norm() / expected.norm())
    print(f"Relative difference from PyTorch: {error:.1e}")
    return 0 if error <= ERROR_LIMITS[options.precision] else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (warpsmith.Error, OSError) as refusal:
        sys.exit(str(refusal))
