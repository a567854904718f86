# RUN: %pytest %s
"""The example's attention, from PTX and from a cubin, becomes one kernel with the same results."""

import json
import re
from pathlib import Path

import commands
import numpy as np
import pytest
from kernels import (
    ATTENTION,
    BUNDLE,
    EXAMPLE,
    described,
    distance,
    draw,
    formula_in,
    nvcc,
    refusal,
    retarget,
    run_bundle,
)

FORMULA = """\
out[0, i1, i2, i3] = sum(j <= i1: softmax(s) * v[0, j, i2, i3])
  where s = 0.125 * sum(d: q[0, i1, i2, d] * k[0, j, i2, d])
lse[0, i1, i2] = log(sum(j <= i2: exp(s)))
  where s = 0.125 * sum(d: q[0, i2, i1, d] * k[0, j, i1, d])"""
RAGGED = {"batch": 2, "queries": 70, "keys": 101, "heads": 4, "key_heads": 2}

each_form = pytest.mark.parametrize("form", ["attention_ptx", "attention_cubin"])


def reference(inputs):
    q, k, v = (x.astype("d").swapaxes(1, 2) for x in inputs.values())
    k, v = (x.repeat(q.shape[1] // x.shape[1], 1) for x in (k, v))
    queries, keys = q.shape[2], k.shape[2]
    is_live = np.tri(queries, keys, keys - queries, bool)
    scores = np.where(is_live, q @ k.swapaxes(2, 3) / 8, -np.inf)
    lse = np.logaddexp.reduce(scores, -1)
    return {"out": (np.exp(scores - lse[..., None]) @ v).swapaxes(1, 2), "lse": lse}


def kernels_of(bundle):
    manifest = json.loads(Path(bundle, "manifest.json").read_text())
    return {plan["target"]: len(plan["kernels"]) for plan in manifest["targets"]}


@each_form
def test_becomes_one_hopper_kernel(request, form):
    done = retarget(request.getfixturevalue(form), ATTENTION, *BUNDLE, "--force", "flashwgmma")
    assert formula_in(done) == FORMULA
    assert "for finite inputs" in done.stdout
    assert "q: f16 [1, 256, 2, 64]" in done.stdout
    assert "queries=256, keys=256, heads=2, key_heads=2, scale=0.125" in done.stdout
    assert len(re.findall("PASS (out|lse) on (ordinary|large) inputs", done.stderr)) == 4
    assert kernels_of("new.ws") == {"sm_90a": 1}
    inputs = draw()
    assert distance(run_bundle(inputs), reference(inputs)) < 5e-3


@each_form
def test_ragged_ends_and_grouped_heads(request, form):
    words = "--target", "sm_86,sm_120a", "--device", "sim", "-o", "new.ws"
    done = retarget(request.getfixturevalue(form), ATTENTION, *words, **RAGGED)
    assert "sum(j <= i1 + 31: softmax(s) * v[i0, j, i2 / 2, i3])" in done.stdout
    assert kernels_of("new.ws") == {"sm_86": 1, "sm_120a": 1}
    inputs = draw(3, **RAGGED)
    assert distance(run_bundle(inputs), reference(inputs)) < 5e-3


@pytest.mark.parametrize("sizes", [{"queries": 1, "keys": 70}, {"queries": 64, "key_heads": 1}])
def test_axes_of_one(attention_ptx, sizes):
    retarget(attention_ptx, ATTENTION, *BUNDLE, **sizes)
    inputs = draw(**sizes)
    assert distance(run_bundle(inputs), reference(inputs)) < 5e-3


def test_bf16():
    Path("bf16.cu").write_text(re.sub(r"\.f16", ".bf16", EXAMPLE.read_text()))
    Path("bf16.json").write_text(ATTENTION.read_text().replace("f16", "bf16"))
    cubin = nvcc("bf16.cu", Path("bf16.cubin"), "--use_fast_math")
    done = retarget(cubin, "bf16.json", *BUNDLE, queries=64)
    assert formula_in(done) == FORMULA
    assert "the budget for bf16" in done.stderr


def test_the_graph_is_a_model(attention_ptx):
    done = retarget(attention_ptx, ATTENTION, "--emit", "graph", queries=64)
    assert FORMULA in done.stderr
    Path("model.mlir").write_text(done.stdout)
    fused = commands.warpsmith("compile", "model.mlir", "--target", "sm_90a", "--emit", "fused")
    assert re.findall(r"= graph\.(\w+)\(", fused) == ["attention"]


def test_scratch_is_dropped(attention_ptx):
    launch = described(ATTENTION, lambda d: d["tensors"][4].update(role="scratch"))
    said = retarget(attention_ptx, launch, *BUNDLE, queries=64).stdout
    assert "lse: f32 [1, 2, 64], which is scratch and is dropped" in said
    assert list(run_bundle(draw(queries=64))) == ["out"]


def test_strides_may_order_the_axes_differently(attention_ptx):
    def put_heads_first(description):
        description["tensors"][0].update(shape=[1, 2, 64, 64], strides=[0, 64, 128, 1])

    said = retarget(
        attention_ptx, described(ATTENTION, put_heads_first), *BUNDLE, queries=64
    ).stdout
    assert "but dense in the new kernel" in said
    inputs = draw(queries=64)
    got = run_bundle(inputs | {"q": inputs["q"].swapaxes(1, 2)})
    assert distance(got, reference(inputs)) < 5e-3


def test_the_translation_assembles(attention_cubin):
    ptx = retarget(attention_cubin, ATTENTION, "--emit", "translation").stdout
    assert "mma.sync.aligned.m16n8k16" in ptx
    Path("translated.ptx").write_text(ptx)
    commands.run("ptxas", "-arch=sm_90a", "translated.ptx", "-o", "translated.cubin")


def test_a_refusal_quotes_the_machine_instruction(attention_cubin):
    launch = described(ATTENTION, lambda d: d["tensors"][3].update(role="input"))
    said = refusal(attention_cubin, launch)
    assert re.search(r"SASS 0x\w+ `[^`]*STG\.E [^`]*`.*it writes to 'out', which is an input", said)


@pytest.mark.parametrize(
    ("arch", "cause"),
    [
        ("sm_80", r"SASS 0x\w+ `[^`]+` has a form that is not known"),
        ("sm_86", "it is a cubin for sm_86, but only those for sm_80 are read"),
    ],
)
def test_cubins_that_cannot_be_read(arch, cause):
    # Without fast math, ptxas makes a subroutine of the division.
    assert re.search(cause, refusal(nvcc(EXAMPLE, Path("exact.cubin"), arch=arch), ATTENTION))


def test_damaged_kernels(attention_ptx, attention_cubin):
    for whole in (attention_ptx, attention_cubin):
        for share in (0, 0.01, 0.5):
            Path("cut").write_bytes(whole.read_bytes()[: int(whole.stat().st_size * share)])
            assert refusal("cut", ATTENTION).startswith("error: cut: ")


def test_usage(attention_ptx):
    assert "give either -o" in retarget(attention_ptx, ATTENTION, "--target=sm_80", status=2).stderr
    assert "holds only at its own sizes" in refusal(attention_ptx, ATTENTION, queries="1..64")
    words = "--target", "sm_90a", "--device", "sim:sm_86", "-o", "new.ws"
    assert (
        "cannot run kernels for sm_90a"
        in retarget(attention_ptx, ATTENTION, *words, status=1).stderr
    )
    said = retarget(attention_ptx, ATTENTION, *BUNDLE, "--force=none", status=1, queries=64).stderr
    assert said.count("error:") == 1
    assert not Path("new.ws").exists()
