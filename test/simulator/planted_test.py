# RUN: %pytest %s
"""Mistakes that a schedule could make, planted in the compiler's own PTX. Each must be caught."""

import hashlib
import re
import shutil

import numpy as np
import pytest
from commands import run
from onnx_text import parse, save
from simulated_card import mutate

M, N, K = 192, 256, 1024
MULTISTAGE, WGMMA = "multistage-128x128x32-4stages-2x2warps", "wgmma-128x256x64-4stages-coop2"
TCGEN05 = "tcgen05-64x32x64-12stages"
PAIR = "tcgen05-128x64x64-9stages-pair"
KERNELS = {MULTISTAGE: "sm_80", WGMMA: "sm_90a", TCGEN05: "sm_100a", PAIR: "sm_100a"}


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    """A folder with integer-valued inputs, their exact product, and a bundle for each kernel."""
    folder = tmp_path_factory.mktemp("product")
    signature = f"(float16[{M}, {K}] a, float16[{K}, {N}] b) => (float16[{M}, {N}] y)"
    save(parse(f"product {signature} {{ y = MatMul(a, b) }}"), folder)
    random = np.random.default_rng(0)
    a, b = (random.integers(-1, 2, shape).astype("f") for shape in [(M, K), (K, N)])
    (folder / "inputs").mkdir()
    for name, values in {"inputs/a": a, "inputs/b": b, "expected": a @ b}.items():
        np.save(folder / name, values.astype(np.float16))
    for kernel, target in KERNELS.items():
        command = f"warpsmith compile model.onnx --target {target} --force {kernel} -o {kernel}.ws"
        run(*command.split(), cwd=folder)
    return folder


def outcome(compiled, scratch, kernel, edit):
    """The simulator's report, or else whether the numbers are right."""
    bundle = shutil.copytree(compiled / f"{kernel}.ws", scratch / "edited.ws")
    [ptx], manifest = bundle.glob("*/*.ptx"), bundle / "manifest.json"
    before = hashlib.sha256(ptx.read_bytes()).hexdigest()
    ptx.write_text(edit(ptx.read_text()))
    after = hashlib.sha256(ptx.read_bytes()).hexdigest()
    manifest.write_text(manifest.read_text().replace(before, after))

    folders = ["--inputs", compiled / "inputs", "--outputs", scratch]
    done = run("warpsmith", "run", bundle, "--device", "sim", *folders, status=None)
    if done.returncode != 0:
        return done.stderr
    [output] = scratch.glob("*.npy")
    return (
        "right" if np.array_equal(np.load(output), np.load(compiled / "expected.npy")) else "wrong"
    )


@pytest.mark.parametrize("kernel", KERNELS)
def test_untouched(compiled, tmp_path, kernel):
    assert outcome(compiled, tmp_path, kernel, lambda ptx: ptx) == "right"


def one_more(match):
    return f"{match[1]}{int(match[2]) + 1}"


def swap_descriptor_offsets(match):
    descriptor = int(match[2])
    difference = (descriptor >> 16 ^ descriptor >> 32) & 0x3FFF
    return f"{match[1]}{descriptor ^ difference << 16 ^ difference << 32}"


MISTAKES = {
    "no cp.async wait": (MULTISTAGE, r"cp.async.wait_group.*", "", "races with the copy"),
    "short cp.async wait": (
        MULTISTAGE,
        r"(cp.async.wait_group\s+)(\d+)",
        one_more,
        "races with the copy",
    ),
    "no block barrier": (MULTISTAGE, r"bar.sync.*", "", "races with the copy|^wrong"),
    "store out of bounds": (
        MULTISTAGE,
        r"(st.global\S+\s+\[%\w+)(\+0)?\]",
        rf"\1+{2 * M * N}]",
        "global write .* out of bounds",
    ),
    "no mbarrier wait": (
        WGMMA,
        r"mbarrier.try_wait\S+ (%p\d+).*",
        r"mov.pred \1, 1;",
        "races with|too many arrivals",
    ),
    "no wgmma wait": (WGMMA, r"wgmma.wait_group.*", "", "races with the asynchronous read"),
    "early release": (
        WGMMA,
        r"(wgmma.wait_group\S+\s+)(1)",
        one_more,
        "races with the asynchronous read",
    ),
    "wrong barrier count": (
        WGMMA,
        r"(mbarrier.init.*, )%r\d+",
        r"\g<1>99",
        "(?s)deadlock.* of 99 arrivals",
    ),
    "swapped descriptor offsets": (
        WGMMA,
        r"(\s)(46116\d{14})",
        swap_descriptor_offsets,
        "^wrong|read .* (races|out of bounds)",
    ),
    "no proxy fence": (WGMMA, r"fence.proxy.async.*", "", "no fence.proxy.async"),
    "arrival before the products end": (
        TCGEN05,
        r"tcgen05.commit\S+\s+",
        "mbarrier.arrive.shared.b64 _, ",
        "races with the (asynchronous read|product)",
    ),
    "no wait for loads": (TCGEN05, r"tcgen05.wait::ld.*", "", "races with the load"),
    "no fence before a barrier": (TCGEN05, r"tcgen05.fence::before.*", "", "no tcgen05.fence::bef"),
    "no fence after a barrier": (TCGEN05, r"tcgen05.fence::after.*", "", "no tcgen05.fence::after"),
    "tensor memory leaked": (TCGEN05, r"tcgen05.dealloc.*", "", "exits without freeing"),
    "commit for one block of a pair": (
        PAIR,
        r"(tcgen05.commit.*, )%rs\d+;",
        r"\g<1>1;",
        "deadlock",
    ),
    "no waits in a pair's second block": (
        PAIR,
        r"mbarrier.try_wait\S+ (%p\d+).*",
        r"{ .reg .b32 rank; .reg .pred odd; mov.u32 rank, %cluster_ctarank; "
        r"setp.eq.u32 odd, rank, 1; mov.pred \1, odd; @!odd \g<0> }",
        "races with|too many arrivals",
    ),
    "sums never restarted": (TCGEN05, r"(tcgen05.mma.*, )%p\d+;", r"\g<1>1;", "^wrong"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_caught(compiled, tmp_path, mistake):
    kernel, old, new, report = MISTAKES[mistake]
    result = outcome(compiled, tmp_path, kernel, lambda ptx: mutate(ptx, old, new))
    assert re.search(report, result), result
