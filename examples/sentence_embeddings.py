"""Embeds sentences with the published all-MiniLM-L6-v2, and checks the result against onnxruntime.

Needs numpy, onnxruntime and tokenizers<1, and huggingface_hub unless --model names a folder.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

import warpsmith

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
MODEL_FILE = "onnx/model.onnx"
TOKENIZER_FILE = "tokenizer.json"
SENTENCES = ["A cat sleeps on the sofa.", "The kitten is napping.", "Interest rates rose."]
ERROR_LIMITS = {None: 1e-4, "tf32": 5e-3, "f16": 5e-3, "bf16": 3e-2}


def download() -> Path:
    from huggingface_hub import hf_hub_download

    hf_hub_download(REPOSITORY, MODEL_FILE)
    return Path(hf_hub_download(REPOSITORY, TOKENIZER_FILE)).parent


def tokenize(folder: Path, sentences: list[str]) -> dict[str, Any]:
    tokenizer = Tokenizer.from_file(str(folder / TOKENIZER_FILE))
    tokenizer.enable_padding()
    encodings = tokenizer.encode_batch(sentences)
    return {
        "input_ids": np.array([e.ids for e in encodings], np.int64),
        "attention_mask": np.array([e.attention_mask for e in encodings], np.int64),
        "token_type_ids": np.array([e.type_ids for e in encodings], np.int64),
    }


def pool(states: Any, mask: Any) -> Any:
    """The mean over each sentence's own tokens, scaled to unit length."""
    sums = (states * mask[..., None]).sum(axis=1)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", nargs="*", default=SENTENCES)
    parser.add_argument("--device", default="0", help="a GPU's number, or sim:TARGET")
    parser.add_argument("--model", type=Path, help=f"a folder with {MODEL_FILE}, {TOKENIZER_FILE}")
    parser.add_argument("--precision", choices=["tf32", "f16", "bf16"])
    options = parser.parse_args()

    folder = options.model or download()
    inputs = tokenize(folder, options.sentences)
    on_simulator = options.device.startswith("sim")
    target = (options.device.removeprefix("sim")[1:] or "sm_90a") if on_simulator else "native"
    with tempfile.TemporaryDirectory() as scratch:
        bundle = Path(scratch, "minilm.ws")
        warpsmith.compile(folder / MODEL_FILE, target, bundle, precision=options.precision)
        with warpsmith.load(bundle, options.device) as model:
            states = model(inputs)["last_hidden_state"]

    embeddings = pool(states, inputs["attention_mask"])
    print("Cosine similarity to the first sentence:")
    for sentence, embedding in zip(options.sentences, embeddings, strict=True):
        print(f"  {embedding @ embeddings[0]:6.3f}  {sentence}")

    (expected,) = onnxruntime.InferenceSession(folder / MODEL_FILE).run(None, inputs)
    error = np.linalg.norm(states - expected) / np.linalg.norm(expected)
    print(f"Relative difference from onnxruntime: {error:.1e}")
    return 0 if error <= ERROR_LIMITS[options.precision] else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except warpsmith.Error as refusal:
        sys.exit(str(refusal))
