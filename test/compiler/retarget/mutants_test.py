# RUN: %pytest -s %s
"""Random one-instruction mutants of the example. One that is accepted must keep its numbers.

WARPSMITH_MUTANTS sets how many of each form are tried.
"""

import os
import random
import re
from collections import Counter
from pathlib import Path

import commands
import pytest
from kernels import ATTENTION, BUNDLE, distance, draw, formula_in, retarget, run_bundle, run_example

COUNT = int(os.environ.get("WARPSMITH_MUTANTS", "20"))
# The last head can be a twin of the others.
SIZES = {"queries": 40, "keys": 75, "heads": 3}
# The largest gives scores of thousands, where a wrong maximum overflows.
PROBES = [draw(deviation, **SIZES) for deviation in (1, 5, 30)]
# The translation of a cubin takes its shared memory as dynamic.
SHARED_BYTES = 18432

OPPOSITES = [
    ("add.", "sub."),
    ("mul.f32", "add.f32"),
    ("max.", "min."),
    ("shl.", "shr."),
    ("and.", "or."),
    ("ex2.", "lg2."),
    (".lt.", ".le."),
    (".gt.", ".ge."),
    (".eq.", ".ne."),
    ("@%", "@!%"),
    (".trans.shared", ".shared"),
]
FLOATS = ["0f00000000", "0f3F800000", "0fFF800000", "0f7F800000", "0f358637BD", "0fC9742400"]
REGISTER = re.compile(r"(%[a-z]+)(\d+)")
NUMBER = re.compile(r"(?<=[ +])(0f[0-9A-F]{8}|-?\d+)\b")


def mutate_line(line, rng):
    """May leave it as it is."""
    match rng.randrange(5):
        case 0:
            return ""
        case 1 | 2:
            pairs = [(a, b) for pair in OPPOSITES for a, b in (pair, pair[::-1]) if a in line]
            return line.replace(*rng.choice(pairs), 1) if pairs else line
        case 3 if found := list(REGISTER.finditer(line)):
            old = rng.choice(found)
            new = f"{old[1]}{max(int(old[2]) + rng.choice([-4, -2, -1, 1, 2]), 1)}"
        case 4 if found := list(NUMBER.finditer(line)):
            old = rng.choice(found)
            is_float = old[0].startswith("0f")
            new = rng.choice(FLOATS) if is_float else str(int(old[0]) + rng.choice([-1, 1, 16]))
        case _:
            return line
    return line[: old.start()] + new + line[old.end() :]


def ptx_mutants(ptx, rng):
    lines = ptx.read_text().splitlines()
    places = [at for at, line in enumerate(lines) if re.match(r"\s+[@a-z].*;", line)]
    while True:
        at = rng.choice(places)
        if (new := mutate_line(lines[at], rng)) != lines[at]:
            yield f"{lines[at]} -> {new}", "\n".join([*lines[:at], new, *lines[at + 1 :]]).encode()


def cubin_mutants(cubin, rng):
    """Flips one bit of an instruction's guard, operands or modifiers."""
    headers = commands.run("llvm-readelf", "--sections", cubin).stdout
    found = re.search(r" \.text\.attention +PROGBITS +\w+ (\w+) (\w+)", headers)
    start, size = (int(number, 16) for number in found.groups())
    bits = [12, 15, 16, 17, 24, 25, 26, 32, 33, 34, 36, 62, 63, 64, 65, *range(72, 79), 87, 90]
    while True:
        mutant = bytearray(cubin.read_bytes())
        address, bit = rng.randrange(0, size, 16), rng.choice(bits)
        mutant[start + address + bit // 8] ^= 1 << bit % 8
        yield f"bit {bit} at {address:#x}", mutant


def results_of(kernel):
    ptx = retarget(kernel, ATTENTION, "--emit", "translation").stdout
    return [run_example(ptx, inputs, shared=SHARED_BYTES) for inputs in PROBES]


@pytest.mark.parametrize(
    ("form", "mutants"), [("attention_ptx", ptx_mutants), ("attention_cubin", cubin_mutants)]
)
def test_an_accepted_mutant_keeps_its_numbers(request, form, mutants):
    source = request.getfixturevalue(form)
    formula, results = formula_in(retarget(source, ATTENTION, **SIZES)), results_of(source)
    ends = Counter()
    for _, (change, mutant) in zip(range(COUNT), mutants(source, random.Random(1)), strict=False):
        Path("mutant").write_bytes(mutant)
        done = retarget("mutant", ATTENTION, status=None, **SIZES)
        if done.returncode != 0:
            assert (done.returncode, done.stderr[:7]) == (1, "error: "), change
            ends["refused"] += 1
            continue
        claimed, end = results, "same formula"
        if formula_in(done) != formula:
            retarget("mutant", ATTENTION, *BUNDLE, **SIZES)
            claimed, end = map(run_bundle, PROBES), "other formula"
        for got, wanted in zip(claimed, results_of("mutant"), strict=True):
            assert distance(got, wanted) < 5e-3, change
        ends[end] += 1
    print(form, dict(ends))
    assert ends["refused"]
    assert ends["same formula"]
