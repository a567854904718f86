# RUN: %pytest %s
"""A wrong launch description is an error that names what is wrong."""

import functools
import operator
import re
from pathlib import Path

import pytest
from kernels import ATTENTION, described, formula_in, refusal, retarget

FIELDS = "parameters/0/fields"


def with_value(place, value):
    """The example's description, with `value` at a place such as "tensors/0/type"."""
    *way, last = (int(step) if step.isdigit() else step for step in place.split("/"))

    def change(description):
        functools.reduce(operator.getitem, way, description)[last] = value

    return described(ATTENTION, change)


@pytest.mark.parametrize(
    ("place", "value", "cause"),
    [
        ("shared", 16, "has the unknown key 'shared'"),
        ("grid", [], "grid must have 1 to 3 elements"),
        ("grid/0", "queries / 48", "but must be a whole number from 1"),
        ("grid/0", "queries / 0", "grid[0] is inf"),
        ("grid/0", "ceildiv(queries, 64", "grid[0] lacks a ')'"),
        ("grid/0", "ceildiv(queries)", "gives 1 arguments to ceildiv, which takes 2"),
        ("grid/0", "cdiv(queries, 64)", "calls 'cdiv', but the functions are"),
        ("grid/0", "4 4", "has an unexpected '4'"),
        ("grid/0", "4 *", "needs a number or a name at its end"),
        ("grid/0", "(" * 300, "is longer than 256 characters"),
        ("grid/0", "tiles", "needs the dimension 'tiles': give --dim tiles=N"),
        ("grid/0", None, "must be a number or a string"),
        ("dims/queries", "keys", "is defined in terms of itself"),
        ("tensors/1/name", "q", "tensors[1].name is 'q', like that of an earlier tensor"),
        ("tensors/1/name", "k 2", "must be letters, digits and underscores"),
        ("tensors/0/role", "inout", "must be input, output or scratch"),
        ("tensors/0/type", "half", "is 'half', which is no type"),
        ("tensors/0/shape", [65536, 65536], "tensor 'q' has more than"),
        ("tensors/0/strides", [1], "must be as many as the axes"),
        ("tensors/3/strides", [0, 64, 64, 1], "the axes of tensor 'out' overlap"),
        (f"{FIELDS}/0/value", "query", "is 'query', which is none of the tensors"),
        (f"{FIELDS}/1/offset", 4, "must be a multiple of 8"),
        (f"{FIELDS}/1/offset", 0, "overlaps an earlier field"),
        (f"{FIELDS}/9/offset", 64, "ends at byte 68, but the kernel's parameter has 64 bytes"),
        (f"{FIELDS}/5/value", 0.5, "is 0.5, which the type i32 cannot hold"),
        (f"{FIELDS}/9/value", "sqrt(-1)", "which the type f32 cannot hold"),
        ("parameters", [], "it has 0 parameters, but the kernel takes 1"),
    ],
)
def test_malformed(attention_ptx, place, value, cause):
    said = refusal(attention_ptx, with_value(place, value))
    assert said.startswith("error: launch.json: ")
    assert cause in said


@pytest.mark.parametrize(
    ("place", "value", "cause"),
    [
        ("entry", "flash", '"entry" must name one of its 1 kernel: attention'),
        ("grid/0", 1, r"out\[0, 64, 0, 0\] is never written"),
        ("grid/1", 3, r"it reaches outside '\w+': \d+ bytes at offset"),
        ("grid/2", 65535, "the grid has 262140 blocks"),
        ("block/0", 64, "not accounted for|nothing has written"),
        ("block/0", 256, "breaks .maxntid"),
        ("shared_bytes", 1 << 20, "bytes of shared memory exceed"),
        ("tensors/0/type", "bf16", "reads bf16 data as f16"),
        ("tensors/3/type", "bf16", "reads f16 data as bf16"),
        ("tensors/4/type", "i32", "only f16, bf16 and f32 are traced"),
        ("tensors/1/shape/1", 64, "there are 64 keys, but 128 values|it reaches outside 'k'"),
        (
            "tensors/1/strides",
            [0, 256, 64, 1],
            "reads between the elements of 'k'|cannot account for out",
        ),
        ("tensors/0/strides", [0, 256, 128, 2], "reads between the elements of 'q'"),
        ("tensors/0/shape", [1, 2, 128, 64], r"it reads q\["),
        ("tensors/2/role", "output", "it reads 'v', which is no input"),
        (f"{FIELDS}/2/value", None, "is in none of the description's tensors"),
        (f"{FIELDS}/2/value", "k", "no output depends on the input 'v'"),
        (f"{FIELDS}/3/value", "q", "it writes to 'q', which is an input"),
        (f"{FIELDS}/4/value", "out", "reads parts of f32|reads f32 data as f16|written twice"),
        (f"{FIELDS}/9/offset", 60, "cannot account for out"),
    ],
)
def test_untrue(attention_ptx, place, value, cause):
    assert re.search(cause, refusal(attention_ptx, with_value(place, value), queries=128))


def test_a_misspelt_dimension(attention_ptx):
    said = refusal(attention_ptx, ATTENTION, query=64)
    assert "does not use the dimension 'query', which --dim sets" in said


def test_not_json(attention_ptx):
    Path("launch.json").write_text('{"grid": [1,')
    assert refusal(attention_ptx, "launch.json").startswith("error: launch.json: ")
    assert "absent.json" in refusal(attention_ptx, "absent.json")


def test_arithmetic(attention_ptx):
    scale = "-(2 - 3 * floordiv(7, 2)) / max(14, min(1, 2)) * log2e / log2e"
    done = retarget(attention_ptx, with_value(f"{FIELDS}/9/value", scale), queries=64)
    assert "where s = 0.5 * sum" in formula_in(done)
