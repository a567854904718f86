# RUN: %pytest %s
"""The figures are those of the build, with every callee, or else unknown."""

import struct
from pathlib import Path

import commands
import pytest
from cuda import WIDE, figures, frames, inspected, kernel, nvcc

PIN = ("spills", "pin", "--tables", "pins")


@pytest.mark.parametrize("arch", ["sm_75", "sm_80", "sm_90a", "sm_100f", "sm_121"])
def test_the_builds_flags_count(warpsmith, arch):
    report = nvcc("k.o", WIDE, "-maxrregcount=32", arch=arch)
    (wide,) = inspected(warpsmith, "k.o", "--target", arch).values()
    assert figures(wide) == frames(report, "wide") > (0, 0, 0)
    assert (wide["registers"], wide["read_from"], wide["built_for"]) == (32, "cubin", arch)


def test_ptx_in_a_fatbin_is_assembled_with_the_builds_flags(warpsmith):
    nvcc("k.o", WIDE, "-maxrregcount=32", arch="compute_80")
    wide = inspected(warpsmith, "k.o")["wide"]
    assert (wide["registers"], wide["read_from"]) == (32, "ptx")
    assert wide["spill_stores"] > 0


def test_flags_and_a_wrapper_do_not_leak_through_the_cache(warpsmith):
    nvcc("k.ptx", WIDE)
    Path("capped").write_text('#!/bin/sh\nexec ptxas "$@" --maxrregcount=40\n')
    Path("capped").chmod(0o755)
    runs = [("--ptxas", "./capped"), (), ("--ptxas-flags", "-O2 -maxrregcount=32"), ()]
    capped, plain, flagged, again = (
        inspected(warpsmith, "k.ptx", *words)["wide"] for words in runs
    )
    assert (capped["registers"], flagged["registers"]) == (40, 32)
    assert plain == again
    assert figures(plain) == (0, 0, 0)


def test_separate_compilation_counts_the_callee(warpsmith):
    callee = "__device__ void far(float *p, int n) { rotate<48>(p, n); }"
    caller = "__device__ void far(float *, int);\n" + kernel("near", "far(p, n);") + kernel("lone")
    flags = ("-rdc=true", "-maxrregcount=32", "-Xcompiler=-fPIC")
    report = nvcc("build/callee.o", callee, *flags)
    nvcc("build/caller.o", caller, *flags)
    nvcc("caller.ptx", caller, *flags)
    for unlinked in "build", "caller.ptx":
        kernels = inspected(warpsmith, unlinked)
        assert figures(kernels["near"]) == (None, None, None)
        assert "has not been linked" in kernels["near"]["why_unknown"][0]
        assert figures(kernels["lone"]) == (0, 0, 0)

    commands.run("nvcc", "-arch=sm_80", "-shared", *Path("build").glob("*.o"), "-o", "build/lib.so")
    for linked in "build/lib.so", "build":
        kernels = inspected(warpsmith, linked)
        assert list(kernels) == ["lone", "near"]
        assert figures(kernels["near"]) == frames(report, "far") > (0, 0, 0)


def test_each_architecture_shows_its_own_code(warpsmith):
    source = kernel("k", "rotate<SIZE>(p, n);", "__launch_bounds__(1024, 2)")
    source = f"#if __CUDA_ARCH__ < 900\n#define SIZE 4\n#else\n#define SIZE 48\n#endif\n{source}"
    both = [f"-gencode=arch=compute_{n},code=sm_{n}" for n in (80, 90)]
    nvcc("k.fatbin", source, *both, arch=None)
    assert [inspected(warpsmith, "k.fatbin", target=i)["k"]["stack"] > 0 for i in (0, 1)] == [0, 1]

    nvcc("k.ptx", source)
    result = warpsmith("spills", "compare", "k.ptx", "--target", "sm_80,sm_90")
    assert "sm_80 from PTX; sm_90 from PTX for sm_80" in result.stdout
    assert "'k.ptx' has PTX for sm_80, assembled here for sm_90" in result.stderr


RECURSIVE = """__device__ __noinline__ float fold(float *p, int n) {
  return n < 2 ? *p : fold(p, n / 2) * p[n] - fold(p + n / 2, n - n / 2); }
""" + kernel("k", "*p = fold(p, n);")
GROWING = kernel("k", "auto t = (volatile float *)alloca(n); t[n / 8] = *p; *p = t[n / 9];")


@pytest.mark.parametrize(("source", "cause"), [(RECURSIVE, "recursive"), (GROWING, "alloca")])
@pytest.mark.parametrize(
    ("output", "flags", "arch"),
    [("k.ptx", ["-G"], "sm_80"), ("k.cubin", [], "sm_90"), ("k.cubin", [], "sm_120")],
)
def test_unbounded_stack_is_unknown_and_needs_a_reason(
    warpsmith, source, cause, output, flags, arch
):
    nvcc(output, source, *flags, arch=arch)
    assert inspected(warpsmith, output)["k"]["stack"] is None
    refusal = warpsmith(*PIN, output, status=1).stderr
    assert "stack=unknown" in refusal
    assert cause in refusal
    warpsmith(*PIN, output, "--reason", "shallow")
    warpsmith("spills", "check", "--tables", "pins", output)


def test_virtual_functions_count_only_for_their_caller(warpsmith):
    source = """struct Step { __device__ virtual void run(float *, int) {} };
struct Long : Step { __device__ void run(float *p, int n) override { rotate<48>(p, n); } };
"""
    source += kernel("builds", "*(Step **)p = new Long;") + kernel(
        "runs", "(*(Step **)p)->run(p, n);"
    )
    report = nvcc("k.cubin", source, "-maxrregcount=32")
    kernels = inspected(warpsmith, "k.cubin")
    assert figures(kernels["builds"]) == (0, 0, 0)
    assert figures(kernels["runs"]) == frames(report, "Long3run") > (0, 0, 0)


def test_spills_into_shared_memory_are_gated(warpsmith):
    bounds = "__launch_bounds__(128, 16)"
    nvcc("k.cubin", kernel("k", bounds=bounds), arch="sm_90")
    warpsmith(*PIN, "k.cubin")
    body = r'asm volatile(".pragma \"enable_smem_spilling\";"); rotate<30>(p, n);'
    report = nvcc("k.cubin", kernel("k", body, bounds), arch="sm_90")
    assert frames(report, "k") == (0, 0, 0)
    stores = inspected(warpsmith, "k.cubin")["k"]["shared_spill_stores"]
    verdict = warpsmith("spills", "check", "--tables", "pins", "k.cubin", status=1).stdout
    assert f"k shared_spill={stores} pinned=0 ABOVE" in verdict
    warpsmith(*PIN, "k.cubin", "--reason", "cheap")
    warpsmith("spills", "check", "--tables", "pins", "k.cubin")


def test_the_routines_that_ptxas_adds_count(warpsmith):
    body = """double v[24], *d = (double *)p;
_Pragma("unroll") for (int i = 0; i < 24; ++i) v[i] = d[threadIdx.x + 64 * i];
while (n--) _Pragma("unroll") for (int i = 0; i < 24; ++i) v[i] /= v[23 - i] + 1;
_Pragma("unroll") for (int i = 0; i < 24; ++i) d[threadIdx.x + 64 * i] = v[i];"""
    report = nvcc("k.cubin", kernel("k", body), "-maxrregcount=32")
    listing = commands.run("cuobjdump", "-sass", "k.cubin").stdout
    stored = 4 * listing.count(" STL ") + 8 * listing.count(" STL.64 ")
    assert inspected(warpsmith, "k.cubin")["k"]["spill_stores"] == stored > frames(report, "k")[1]


def patch(old, new):
    data = Path("k.cubin").read_bytes()
    assert old in data
    Path("k.cubin").write_bytes(data.replace(old, new))


def test_spills_of_an_old_ptxas_are_unknown(warpsmith):
    """Such a cubin has local accesses, no marks, and an earlier release in attribute 0x37."""
    nvcc("k.cubin", kernel("k", "float t[9]; t[n] = *p; *p = t[n / 2];") + kernel("calm"))
    data = Path("k.cubin").read_bytes()
    at = data.index(b"\4\x37\4\0")
    patch(data[at : at + 8], b"\4\x37\4\0" + struct.pack("<I", 124))
    kernels = inspected(warpsmith, "k.cubin")
    assert figures(kernels["k"])[1:] == (None, None)
    assert figures(kernels["calm"]) == (0, 0, 0)


def test_spills_in_an_unknown_encoding_are_unknown(warpsmith):
    nvcc("k.cubin", WIDE, "-maxrregcount=32")
    patch(b"\x87\x73\0\1", b"\x7e\x73\0\1")
    wide = inspected(warpsmith, "k.cubin")["wide"]
    assert wide["spill_stores"] is None
    assert wide["why_unknown"] == ["its instructions have an unknown encoding"]


@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
def test_shared_memory_is_as_ptxas_counts_it(warpsmith, arch):
    swap = "s[threadIdx.x] = *p; __syncthreads(); *p = s[n];"
    nvcc("a.cubin", kernel("shared", f"__shared__ float s[25]; {swap}"), arch=arch)
    nvcc("b.cubin", kernel("dynamic", f"extern __shared__ float s[]; {swap}"), arch=arch)
    kernels = inspected(warpsmith, ".")
    sizes = {
        name: (each["static_shared"], each["dynamic_shared"]) for name, each in kernels.items()
    }
    assert sizes == {"shared": (100, 0), "dynamic": (0, None)}
