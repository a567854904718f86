"""Builds, describes, retargets and runs the kernels of this folder's tests."""

import json
import os
import struct
from pathlib import Path

import commands
import numpy as np
from simulated_card import Card

import warpsmith

INPUTS = Path(__file__).parent / "Inputs"
EXAMPLE = Path(__file__).parents[3] / "examples" / "retarget" / "attention.cu"
ATTENTION, PRODUCT = EXAMPLE.with_suffix(".json"), INPUTS / "product.json"
BUNDLE = ("--target", "sm_90a", "--device", "sim", "-o", "new.ws")


def nvcc(source, output, *flags, arch="sm_80"):
    commands.run("nvcc", f"-arch={arch}", f"-{output.suffix[1:]}", *flags, source, "-o", output)
    return output


def described(original, change):
    """A copy of a description, which `change` has edited in place."""
    description = json.loads(original.read_text())
    change(description)
    Path("launch.json").write_text(json.dumps(description))
    return Path("launch.json")


def retarget(kernel, launch, *words, status=0, **dims):
    """Stops at the formula unless `words` say otherwise. On one core, every twin is found."""
    words = [*(words or ["--emit", "formula"]), *[f"--dim={d}={n}" for d, n in dims.items()]]
    core = list(os.sched_getaffinity(0))[os.getpid() % len(os.sched_getaffinity(0))]
    command = ["taskset", "-c", core, "warpsmith", "retarget", kernel, "--launch", launch]
    return commands.run(*command, *words, status=status)


def refusal(kernel, launch, **dims):
    return retarget(kernel, launch, status=1, **dims).stderr


def formula_in(done):
    return done.stdout.split("\n\n")[0]


def run_bundle(inputs):
    with warpsmith.load("new.ws", "sim") as model:
        return model(inputs)


def draw(deviation=1, batch=1, queries=256, keys=None, heads=2, key_heads=None):
    """Inputs for the example."""
    random = np.random.default_rng(1)
    own, shared = (batch, queries, heads, 64), (batch, keys or queries, key_heads or heads, 64)
    shapes = {"q": own, "k": shared, "v": shared}
    return {x: random.normal(0, deviation, shape).astype(np.float16) for x, shape in shapes.items()}


def run_example(ptx, inputs, twist=0, shared=0):
    """Runs the example, or a kernel made from it, with no help from `retarget`."""
    batch, queries, heads, _ = inputs["q"].shape
    _, keys, key_heads, _ = inputs["k"].shape
    outputs = {
        "out": np.full_like(inputs["q"], np.nan),
        "lse": np.full((batch, heads, queries), np.nan, np.float32),
    }
    card = Card("sm_80")
    pointers = [card.address(array).value for array in (*inputs.values(), *outputs.values())]
    problem = struct.pack("5Q4ifi", *pointers, queries, keys, heads, key_heads, 0.125, twist)
    grid = (-(-queries // 64), heads, batch)
    card.launch(card.load(ptx, "attention"), [problem], grid, block=128, shared=shared)
    card.download()
    return outputs


def distance(got, wanted):
    """The greatest difference in any output, relative to the element and the output's own scale."""

    def between(a, b):
        a, b = a.astype("d"), b.astype("d")
        scale = np.abs(b) + np.sqrt(np.mean(b**2))
        return np.nan_to_num(np.abs(a - b) / scale, nan=np.inf).max()

    return max(between(got[name], wanted[name]) for name in wanted)
