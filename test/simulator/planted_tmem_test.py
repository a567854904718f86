# RUN: %pytest %s
"""Mistakes planted in the kernels whose warps store to tensor memory: attention, and a product
with scales. Each must be a fault, or change what the untouched kernel gives."""

import re
import sys

import numpy as np
import pytest
from commands import run
from onnx_text import parse, save
from planted_test import outcome
from simulated_card import ROOT, mutate

ATTENTION, SCALED = "flashtcgen05-256x64-lazy", "tcgen05-128x64x256"


def write_attention(folder):
    """The keys in the middle are larger, so that the output is rescaled."""
    sizes = "float16[1,1,256,64]"
    graph = f"attend ({sizes} q, {sizes} k, {sizes} v) => (y) {{ y = Attention(q, k, v) }}"
    save(parse(graph), folder)
    q, k, v = np.random.default_rng(0).standard_normal((3, 1, 1, 256, 64))
    (folder / "inputs").mkdir()
    k[..., 64:192, :] *= 8
    for name, values in {"q": q, "k": k, "v": v}.items():
        np.save(folder / "inputs" / name, values.astype(np.float16))
    return folder


def write_scaled(folder):
    run(sys.executable, ROOT / "test/quantized/write_cases.py", folder)
    return folder / "tiles-nvfp4"


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    found = {}
    for kernel, write in {ATTENTION: write_attention, SCALED: write_scaled}.items():
        found[kernel] = folder = write(tmp_path_factory.mktemp("model"))
        for command in (
            f"compile model.onnx --target sm_100a --force {kernel} -o {kernel}.ws",
            f"run {kernel}.ws --device sim --inputs inputs --outputs untouched",
        ):
            run("warpsmith", *command.split(), cwd=folder)
        [output] = (folder / "untouched").iterdir()
        assert np.isfinite(np.load(output)).all()
        output.rename(folder / "expected.npy")
    return found


EARLY = r"tcgen05.commit\S+\s+", "mbarrier.arrive.shared.b64 _, "
MISTAKES = {
    "no wait for the probabilities": (ATTENTION, r"tcgen05.wait::st.*", "", "races with the store"),
    "arrival before the products end": (ATTENTION, *EARLY, "races with"),
    "no fence after stores": (ATTENTION, r"tcgen05.fence::before.*", "", "no tcgen05.fence::bef"),
    "output not rescaled": (ATTENTION, r"tcgen05.st\S+16x256b.*", "", "^wrong"),
    "probabilities in another shape": (ATTENTION, r"16x128b.x8", "16x64b.x16", "^wrong"),
    "no wait for the scales": (SCALED, r"tcgen05.wait::st.*", "", "races with the store"),
    "scales keep their signs": (SCALED, str(0x7F7F7F7F), "-1", "has no sign"),
    "signs not moved to the codes": (SCALED, r"st.shared.b64.*", "", "^wrong"),
    "moved signs not fenced": (SCALED, r"fence.proxy.async.*", "", "no fence.proxy.async"),
    "blocks of the wrong size": (SCALED, r"block16", "block32", "scales of a type"),
    "scales of A and B swapped": (
        SCALED,
        r"(tcgen05.mma.*, )(\[\S+\]), (\[\S+\])",
        r"\1\3, \2",
        "^wrong|differ between lanes",
    ),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_caught(folders, tmp_path, mistake):
    kernel, old, new, report = MISTAKES[mistake]
    result = outcome(folders[kernel], tmp_path, kernel, lambda ptx: mutate(ptx, old, new))
    assert re.search(report, result), result
