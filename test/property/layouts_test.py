# RUN: %pytest %s
"""Random moves, windows, reductions and scans give the oracle's values, in a random candidate of
each form of the rows schedule. WARPSMITH_LAYOUT_SEEDS=FIRST..END tries other seeds."""

import os
import random
import re

import numpy as np
import pytest
from commands import run
from onnx_text import parse, save
from simulated import TARGETS

EXTENTS = (1, 2, 3, 4, 5, 7, 8, 9, 16, 24, 31, 33, 40, 64, 67, 130, 256, 1025, 4100)
TYPES = {"float16": "f2", "float": "f4", "int32": "i4", "int8": "i1", "double": "f8"}
FORMS = ("patch", "wrapped", "shifted", "staged")
FORMS += ("resident", "looped", "ragged", "down", "cluster", "phased", "aligned")


class Chain:
    def __init__(self, seed):
        self.random, self.nodes, self.weights = random.Random(seed), [], {}
        self.type = self.random.choice(["float16", "float16", "float", *TYPES])
        self.shape = [1 << 20]
        while np.prod(self.shape) > 40_000:
            self.shape = self.random.choices(EXTENTS, k=self.random.randint(1, 4))
        self.given = list(self.shape)
        share = self.random.choice([0, 0, 0.25, 1])
        self.dims = [
            f"d{i}" if self.random.random() < share else n for i, n in enumerate(self.shape)
        ]

    def add(self, op, *others):
        """Applies `op` to the latest tensor. Other inputs are names, or constant integers."""
        names = [f"t{len(self.nodes)}"]
        for other in others:
            names.append(other if isinstance(other, str) else f"w{len(self.weights)}")
            if not isinstance(other, str):
                self.weights[names[-1]] = np.int64(other)
        self.nodes.append(f"t{len(self.nodes) + 1} = {op}({', '.join(names)})")

    def axis(self):
        return self.random.randrange(len(self.shape))

    def transpose(self):
        order = self.random.sample(range(len(self.shape)), len(self.shape))
        self.add(f"Transpose<perm={order}>")
        self.shape = [self.shape[axis] for axis in order]

    def slice(self):
        axis, step = self.axis(), self.random.choice([1, 1, 2, 3])
        start = self.random.randrange(min(self.shape[axis], 9))
        self.add("Slice", [start], [1 << 30], [axis], [step])
        self.shape[axis] = len(range(start, self.shape[axis], step))

    def pad(self):
        axis, ends = self.axis(), self.random.choices([0, 1, 3, 8], k=2)
        self.add(
            f'Pad<mode="{self.random.choice(["constant", "edge", "wrap"])}">', ends, "", [axis]
        )
        self.shape[axis] += sum(ends)

    def join(self):
        axis = self.axis()
        self.add(f"Concat<axis={axis}>", f"t{len(self.nodes)}")
        self.shape[axis] *= 2

    def pool(self):
        if (rank := len(self.shape) - 2) > 0 and "int" not in self.type:
            strides = [self.random.randint(1, 2)] * rank
            self.add(f"MaxPool<kernel_shape={[3] * rank}, pads={[1, 1] * rank}, strides={strides}>")

    def reduce(self):
        axes = {self.axis(), self.axis()}
        self.add("ReduceMax" if self.type == "int8" else "ReduceSum", sorted(axes))

    def normalize(self):
        if "int" not in self.type:
            self.add(f"Softmax<axis={self.axis()}>")

    def scan(self):
        if self.type != "int8":
            self.add(f"CumSum<reverse={self.random.randint(0, 1)}>", self.axis())

    def model(self):
        moves = [self.transpose, self.transpose, self.slice, self.pad, self.join]
        for step in self.random.choices(moves, k=self.random.randint(0, 2)):
            step()
        self.random.choice(
            [self.transpose, self.pool, self.reduce, self.reduce, self.normalize, self.scan]
        )()
        self.add("Neg")
        dims = ",".join(map(str, self.dims))
        text = f"g ({self.type}[{dims}] t0) => (t{len(self.nodes)}) {{ {' '.join(self.nodes)} }}"
        return parse(text.replace(", ,", ', "",'), weights=self.weights)


def pick_forces(path, target, chooser):
    """For each form that every kernel has, its word or, for a lone fixed kernel, one full name."""
    fused = run("warpsmith", "compile", path, "--emit", "fused").stdout
    ranking = f"--graph-schedule=target={target} rank"
    quiet = "--mlir-print-op-on-diagnostic=false"
    lists = run("warpsmith-opt", ranking, quiet, input=fused).stderr.split("candidates:")[1:]
    if len(lists) != 1 or re.search(r"\bd\d", fused):
        looped = all("-looped-" in names for names in lists)
        phased = all("-phased" in names for names in lists)
        return ["rows", *["rows-looped"] * looped, *["rows-phased"] * phased]
    names = re.findall(r"us (rows\S+)", lists[0])
    return {chooser.choice(some) for form in FORMS if (some := [n for n in names if form in n])}


@pytest.mark.parametrize(
    "seed", range(*map(int, os.environ.get("WARPSMITH_LAYOUT_SEEDS", "0..45").split("..")))
)
def test_a_random_chain(tmp_path, seed):
    chain, target = Chain(seed), TARGETS[seed % len(TARGETS)]
    path = save(chain.model(), tmp_path)
    values = np.random.default_rng(seed).normal(0.2, 3, chain.given)
    np.save(tmp_path / "t0.npy", values.astype(TYPES[chain.type]))
    for force in pick_forces(path, target, chain.random):
        options = "--device", f"sim:{target}", "--force", force, "--inputs", tmp_path
        assert "PASS" in run("warpsmith", "check", path, *options).stdout
