"""Greedy text generation with a published language model, checked against PyTorch.

One bundle reads the prompt and makes every token. Its cache grows in place, and the cache's length
is on the device, so on a GPU one captured CUDA graph is replayed for all tokens.

Needs torch, transformers 5 and onnxscript.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

import warpsmith


class Step(torch.nn.Module):  # type: ignore[misc]
    """Takes new tokens and the cache, and gives the next token and the longer cache."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, tokens: Any, *past: Any) -> tuple[Any, ...]:
        cache = DynamicCache()
        for index in range(len(past) // 2):
            pair = past[2 * index : 2 * index + 2]
            cache.update(*pair, index)
            # The exporter cannot trace how an empty layer is first filled.
            cache.layers[index].keys, cache.layers[index].values = pair
        logits = self.network(tokens, past_key_values=cache, logits_to_keep=1).logits
        return logits.argmax(-1), *(t for layer in cache.layers for t in (layer.keys, layer.values))


def export(network: Any, path: Path) -> None:
    step = Step(network).eval()
    _, *past = step(torch.arange(5)[None])
    torch.onnx.export(
        step,
        (torch.arange(3)[None], *(tensor.contiguous() for tensor in past)),
        path,
        input_names=["tokens", *(f"past.{i}" for i in range(len(past)))],
        output_names=["next", *(f"present.{i}" for i in range(len(past)))],
        dynamic_shapes=({1: "seq"}, tuple({2: "past"} for _ in past)),
        verbose=False,
    )


def generate(model: warpsmith.Model, prompt: Any, count: int, dtype: Any) -> list[int]:
    capacity = prompt.shape[1] + count
    token, length = prompt.new_zeros(1, 1), prompt.new_zeros(1)
    inputs, outputs = {"past_length": length}, {"next": token.clone()}
    for info in (info for info in model.outputs if info.name in model.caches):
        shape = [capacity if extent == "capacity" else extent for extent in info.shape]
        inputs[model.caches[info.name]] = outputs[info.name] = prompt.new_empty(shape, dtype=dtype)

    def extend(tokens: Any) -> None:
        token.copy_(model(inputs | {"tokens": tokens}, outputs)["next"])
        length.add_(tokens.shape[1])

    extend(prompt)
    graph = torch.cuda.CUDAGraph() if prompt.is_cuda else None
    if graph:
        with torch.cuda.graph(graph):
            extend(token)
    made = [token.clone()]
    while len(made) < count:
        graph.replay() if graph else extend(token)
        made.append(token.clone())
    return [int(each) for each in made]


def generate_with_torch(network: Any, tokens: Any, count: int) -> list[int]:
    for _ in range(count):
        tokens = torch.cat([tokens, network(tokens).logits[:, -1:].argmax(-1)], dim=1)
    return [int(each) for each in tokens[0, -count:]]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="The capital of France is")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name, or a folder")
    parser.add_argument("--tokens", type=int, default=20, help="how many to generate")
    parser.add_argument("--dtype", choices=["float32", "float16"], default="float32")
    parser.add_argument("--device", default="0", help="a GPU's number, or sim:TARGET")
    options = parser.parse_args()

    torch.set_grad_enabled(False)
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    prompt = tokenizer(options.prompt, return_tensors="pt").input_ids
    if options.tokens < 1 or prompt.numel() == 0:
        parser.error("give a prompt, and at least one token to generate")
    network = AutoModelForCausalLM.from_pretrained(options.model, dtype=options.dtype)

    simulated = options.device.startswith("sim")
    target = (options.device.partition(":")[2] or "sm_90a") if simulated else "native"
    where = "cpu" if simulated else f"cuda:{options.device}"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "step.onnx")
        export(network, path)
        dims = {"seq": (1, max(prompt.shape[1], 2))}
        bundle = warpsmith.compile(path, target, dims=dims, flags=["--device-length"])
        with warpsmith.load(bundle, options.device) as model:
            ours = generate(model, prompt.to(where), options.tokens, network.dtype)

    print(options.prompt + tokenizer.decode(ours))
    theirs = generate_with_torch(network.float(), prompt, options.tokens)
    print("PyTorch gives", "the same tokens" if ours == theirs else repr(tokenizer.decode(theirs)))
    return int(ours != theirs)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except warpsmith.Error as refusal:
        sys.exit(str(refusal))
