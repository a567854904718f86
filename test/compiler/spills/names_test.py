# RUN: %pytest %s
"""Names hold across architectures and edits."""

import hashlib
import json
from pathlib import Path

import commands
import kernels
import pytest
from cuda import inspected, nvcc


@pytest.mark.parametrize("kind", ["o", "ptx"])
def test_library_namespaces_line_up_across_architectures(warpsmith, kind):
    source = "namespace cub { inline namespace NAME { __global__ void scan(int *p) { *p = 1; } } }"
    files = [f"ampere.{kind}", f"hopper.{kind}"]
    nvcc(files[0], source, "-DNAME=CUB_300001_SM_800")
    nvcc(files[1], source, "-DNAME=CUB_300100_SM_900", arch="sm_90")
    for targets in (), ("--target", "sm_80,sm_90"):
        report = warpsmith("spills", "compare", *files, *targets, "--json").stdout
        (row,) = json.loads(report)["kernels"]
        assert (row["name"], [cell["input"] for cell in row["cells"]]) == ("cub::scan", files)


def test_lambda_keeps_its_pin_when_another_comes_before_it(warpsmith):
    def build(output, parameters, *bodies):
        launches = "".join(
            f"each<<<1, 1>>>([=] __device__(int i) {{ {body} }});" for body in bodies
        )
        source = "template <class F> __global__ void each(F f) { f(threadIdx.x); }\n"
        nvcc(output, source + f"void step({parameters}) {{ {launches} }}", "--extended-lambda")

    lookup = "float t[16]; t[i] = *p; *p = t[i / 2];"
    build("old.o", "float *p", lookup)
    build("new.o", "float *p, int unused", "p[i] = 0;", lookup)
    warpsmith("spills", "pin", "old.o", "--tables", "pins", "--reason", "lookup")
    verdict = warpsmith("spills", "check", "new.o", "--tables", "pins", status=1).stdout
    assert verdict.startswith("each<step::lambda(int)> spill=0 unpinned\nsm_80")
    warpsmith("spills", "pin", "new.o", "--tables", "pins")
    warpsmith("spills", "check", "new.o", "--tables", "pins")
    assert (
        "1 added, 0 removed, 0 changed, 1 unchanged" in warpsmith("diff", "old.o", "new.o").stdout
    )


def write_triton(cache, edit, target, tile, warps):
    """A cache entry as Triton lays it out. Only its cubin spills."""
    folder = Path(cache, hashlib.sha256(repr((edit, target, tile, warps)).encode()).hexdigest())
    source = kernels.kernel("mm", 48).replace("+0]", f"+{4 * edit}]")
    kernels.write(folder / "mm.ptx", source, target=target)
    commands.run("ptxas", f"-arch={target}", folder / "mm.ptx", "-o", folder / "mm.cubin")
    kernels.write(folder / "mm.ptx", source.replace(".maxnreg 32", ""), target=target)
    metadata = {"name": "mm", "shared": 4096, "num_warps": warps, "num_stages": 3, "maxnreg": None}
    (folder / "mm.json").write_text(json.dumps(metadata))
    (folder / "mm.ttir").write_text(
        "tt.func public @mm(%a: !tt.ptr<f16>, %c: !tt.ptr<f32>) {\n  %0 = tt.dot %x, %y, %z : "
        f"tensor<{tile}x32xf16> * tensor<32x64xf16> -> tensor<{tile}x64xf32>\n}}"
    )


def test_triton_configurations_hold_across_edits(warpsmith):
    for cache, edit in ("a", 1), ("b", 2):
        for target in "sm_80", "sm_90a":
            for tile, warps in (64, 4), (64, 8), (128, 8):
                write_triton(cache, edit, target, tile, warps)
    found = inspected(warpsmith, "a", "--target", "sm_90a")
    assert list(found) == [
        f"mm[f16,f32,{each},s3]" for each in ("128x64x32,w8", "64x64x32,w4", "64x64x32,w8")
    ]
    assert all(each["spill_stores"] and each["dynamic_shared"] == 4096 for each in found.values())
    warpsmith("spills", "pin", "a", "--tables", "pins", "--reason", "tile")
    warpsmith("spills", "check", "b", "--tables", "pins")
    warpsmith("spills", "check", "b", "--tables", "pins", "--target", "sm_80,sm_90a")
    assert "0 added, 0 removed, 6 changed" in warpsmith("diff", "a", "b").stdout
