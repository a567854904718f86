# RUN: %pytest %s
"""Bounds, limits and refusals."""

import ctypes

import numpy as np
import pytest
from simulated_card import Card, Fault, TensorMap, kernel, run


@pytest.mark.parametrize(
    ("body", "report"),
    [
        (
            "st.global.u32 [%out_t+16], 0;",
            r"ILLEGAL_ADDRESS: kernel test: PTX line 9 `st.global.u32 \[%out_t\+16\], 0`, "
            r"block \(0, 0, 0\), warp 1, lane 31: 4-byte global write at 0x\w+ is out of bounds: "
            r"offset 1024 of allocation \d+ \(1024 bytes",
        ),
        ("ld.u8 %r0, [%out+-1];", "1-byte global read .* offset -1 of allocation"),
        ("ld.u32 %r0, [%d0+1];", "at 0x0 is in no allocation"),
        ("ld.v2.u32 {%r0, %r1}, [%out+4];", "MISALIGNED_ADDRESS.* not aligned to 8 bytes"),
        ("ld.shared.u32 %r0, [smem+64];", "out of bounds: offset 64 of the block's 64 bytes"),
        (".local .b32 a[2]; st.local.u32 [a+8], 0;", "out of bounds of 8 bytes of local memory"),
        ("ld.param.u64 %d0, [out+8];", "out of bounds of 8 bytes of parameter memory"),
        ("shfl.sync.idx.b32 %r0, %t, 0, 31, 1;", "lane 1: the lane is not in its own member mask"),
        ("trap;", "LAUNCH_FAILED.*the kernel trapped"),
        ("forever: bra forever;", "LAUNCH_TIMEOUT.*endless loop"),
        (
            "frob.b32 %r0, 1;",
            "INVALID_PTX: kernel test: PTX line 9 .*does not know the instruction frob.b32",
        ),
        ("add.odd.s32 %r0, 1, 2;", "does not know the modifier .odd of add.odd.s32"),
        ("add.s32 %r0, %r999, 2;", "%r999 is not declared"),
        ("add.s64 %d0, %r0, 2;", "%r0 has the wrong size"),
        ("mad.lo.s32 %r0, 1, 2;", "too few operands"),
        ("bra nowhere;", "the label is not defined"),
        ("ld.u32 %r0, [%out;", "PTX line 9: expected ']', found ';'"),
    ],
)
def test_fault(body, report):
    with pytest.raises(Fault, match=report):
        run(kernel(body), np.zeros(256, "i"), block=64, shared=64)


@pytest.mark.parametrize(
    ("body", "target", "card", "report"),
    [
        ("wgmma.fence.sync.aligned;", "sm_120a", "sm_120a", "wgmma does not exist on sm_120a"),
        ("wgmma.fence.sync.aligned;", "sm_90", "sm_90a", "wgmma on sm_90 needs sm_90a"),
        ("griddepcontrol.wait;", "sm_86", "sm_86", "griddepcontrol does not exist on sm_86"),
        ("", "sm_90a", "sm_120a", "NO_BINARY_FOR_GPU: PTX for sm_90a does not run on .* 12.0"),
    ],
)
def test_what_the_target_lacks(body, target, card, report):
    with pytest.raises(Fault, match=report):
        Card(card).load(kernel(body, target=target))


def test_truncated_ptx_is_refused():
    ptx, card = kernel("{ ld.v2.u32 {%r0, _}, [%out+4]; }").rstrip(), Card()
    for length in range(len(ptx)):
        with pytest.raises(Fault, match=r"INVALID_PTX|NOT_FOUND"):
            card.load(ptx[:length])


@pytest.mark.parametrize(
    ("bounds", "launch", "report"),
    [
        ("", {"grid": 0}, "a grid cannot have 0x1x1 blocks"),
        ("", {"grid": (1, 65536)}, "a grid cannot have 1x65536x1 blocks"),
        ("", {"block": (64, 32)}, "a block cannot have 64x32x1 threads"),
        (".reqntid 64", {}, "breaks .reqntid 64x1x1"),
        (".maxntid 16", {}, "breaks .maxntid 16x1x1"),
        ("", {"shared": 49153}, "exceed the kernel's attribute of 49152"),
        ("", {"shared": 232449}, "exceed the 232448 that sm_90a gives a block"),
        ("", {"grid": 3, "cluster": 2}, "a cluster of 2x1x1 does not divide a grid of 3x1x1"),
        ("", {"grid": 9, "cluster": 9}, "is not 1 to 8 blocks"),
        (".reqnctapercluster 2", {"grid": 4, "cluster": 4}, "breaks .reqnctapercluster 2x1x1"),
    ],
)
def test_launch_limit(bounds, launch, report):
    card = Card()
    with pytest.raises(Fault, match=report):
        card.launch(card.load(kernel("", "", bounds=bounds)), [], **launch)


@pytest.mark.parametrize(
    ("shape", "box", "swizzle", "report"),
    [
        ((4, 6), (4, 4), 0, "stride 24 of dimension 1 is not a multiple of 16"),
        ((4, 8), (257, 4), 0, "box extent 257 of dimension 1"),
        ((4, 8), (4, 2), 0, "a box row of 8 bytes is not a multiple of 16"),
        ((4, 64), (4, 64), 128, "a box row of 256 bytes exceeds the swizzle's 128"),
        ((4,) * 6, (4,) * 6, 0, "rank 6 is not 1 to 5"),
    ],
)
def test_tensor_map_limit(shape, box, swizzle, report):
    with pytest.raises(Fault, match=report):
        Card().encode(TensorMap(np.zeros(shape, "i"), box, swizzle))


def test_memory_is_poison_when_fresh_and_a_fault_when_freed():
    card, address, data = Card(), ctypes.c_uint64(), ctypes.c_float()
    card.call("memAlloc", ctypes.byref(address), ctypes.c_size_t(4))
    card.call("memcpyDtoH", ctypes.byref(data), address, ctypes.c_size_t(4))
    assert np.isnan(data.value)
    card.call("memFree", address)
    with pytest.raises(Fault, match="which was freed"):
        card.call("memcpyDtoH", ctypes.byref(data), address, ctypes.c_size_t(4))


def chain(first, second):
    """Two launches, of which the second may start early. Both may read `weight`."""
    card, weight, value = Card(), np.full(1, 5, "i"), np.zeros(1, "i")
    for body in first, second:
        function = card.load(kernel("ld.u32 %r0, [%weight];" + body, "weight value"))
        card.launch(function, [weight, value], block=1, dependent=True)
    card.download()
    return value[0]


def test_dependent_launch():
    write, read = "st.u32 [%value], %r0;", "ld.u32 %r1, [%value];"
    assert chain(write, f"griddepcontrol.wait; {read} add.u32 %r0, %r0, %r1; {write}") == 10
    with pytest.raises(
        Fault, match=r"read of .* before griddepcontrol.wait, .* may still write it"
    ):
        chain(write, read)
    with pytest.raises(
        Fault, match=r"write of .* before griddepcontrol.wait, .* may still read it"
    ):
        chain(read, write)


def test_sm_count(monkeypatch):
    ptx, out = kernel("mov.u32 %r0, %nsmid; st.u32 [%out], %r0;"), np.zeros(1, "i")
    monkeypatch.setenv("WARPSMITH_SIM_SMS", "7")
    run(ptx, out)
    assert out[0] == 7
    monkeypatch.setenv("WARPSMITH_SIM_SMS", "many")
    with pytest.raises(
        Fault, match="WARPSMITH_SIM_SMS must be a number from 1 to 1024, not 'many'"
    ):
        run(ptx, out)
