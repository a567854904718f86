# RUN: %pytest %s
import json
import re
from pathlib import Path

import pytest
from cuda import WIDE, frames, kernel, nvcc


def why(warpsmith, *words):
    (found,) = json.loads(warpsmith("spills", "why", *words, "--json").stdout)["kernels"]
    return found


def lines_of(place):
    return [(Path(line["file"]).name, line["line"]) for line in place["source"]]


@pytest.mark.parametrize("arch", ["sm_80", "sm_90", "sm_120"])
def test_source_lines_and_loops(warpsmith, arch):
    report = nvcc("k.o", WIDE + kernel("calm"), "-maxrregcount=32", "-lineinfo", arch=arch)
    places = why(warpsmith, "k.o")["places"]
    assert (lines_of(places[0]), places[0]["in_loop"]) == ([("k.cu", 5), ("k.cu", 8)], True)
    assert not [each for each in places if each["in_loop"] and lines_of(each)[0] == ("k.cu", 6)]
    assert not places[-1]["in_loop"]
    sums = tuple(sum(place[way] for place in places) for way in ("stores", "loads"))
    assert sums == frames(report, "wide")[1:]
    assert re.search(
        r"spill +\d+ +\d+ +yes +k.cu:5, inlined at k.cu:8\n",
        warpsmith("spills", "why", "k.o").stdout,
    )


def test_ptx_lines_count_from_the_start_of_the_file(warpsmith):
    nvcc("a.ptx", kernel("calm"))
    nvcc("b.ptx", WIDE)
    Path("both.ptx").write_text(Path("a.ptx").read_text() + Path("b.ptx").read_text())
    text = warpsmith("spills", "why", "both.ptx", "--ptxas-flags=-maxrregcount=32").stdout
    lines = Path("both.ptx").read_text().splitlines()
    places = re.findall(r"PTX line (\d+): (.*)", text)
    assert places
    assert all(lines[int(number) - 1].split() == code.split() for number, code in places)


@pytest.mark.parametrize("flags", [[], ["-rdc=true"]])
def test_without_lines_a_callee_in_a_loop_goes_by_offset(warpsmith, flags):
    callee = """__device__ __noinline__ void NAME(float *p, int n) {
  float t[9]; t[n] = *p; *p = t[n / 2]; }"""
    source = callee.replace("NAME", "once") + callee.replace("NAME", "often")
    body = 'once(p, n); _Pragma("unroll 1") while (n--) often(p, n);'
    nvcc("k.cubin", source + kernel("k", body), *flags)
    places = why(warpsmith, "k.cubin", "k")["places"]
    arrays = {
        (each["function"], each["in_loop"]) for each in places if each["kind"] == "local array"
    }
    assert arrays == {("often", True), ("once", False)}
    text = warpsmith("spills", "why", "k.cubin").stdout
    assert re.search(r"yes +often\+0x\w+\.\.0x\w+\n", text)
    assert "build with -lineinfo" in text


def test_where_the_cap_came_from(warpsmith):
    origins = {
        "": (40, "-maxrregcount=40"),
        "__launch_bounds__(1024)": (64, "its launch bound of 1024 threads"),
        "__launch_bounds__(384, 3)": (56, "its launch bounds of 384 threads and 3 blocks per SM"),
        "__maxnreg__(48)": (48, "its .maxnreg (__maxnreg__)"),
    }
    sources = [kernel(f"k{i}", "rotate<70>(p, n);", bounds) for i, bounds in enumerate(origins)]
    nvcc("k.o", "".join(sources) + kernel("k1_too"), "-maxrregcount=40")
    for i, expected in enumerate(origins.values()):
        found = why(warpsmith, "k.o", f"k{i}")
        assert (found["register_cap"], found["register_cap_origin"]) == expected


def test_own_kernel_names_its_node(warpsmith):
    bundle = Path(__file__).parents[2] / "runtime/Inputs/format-1-compiled.ws"
    manifest = json.loads((bundle / "manifest.json").read_text())
    operation = manifest["targets"][0]["operations"][0]
    text = warpsmith("spills", "why", bundle, "matmul_product").stdout
    assert f"computes: {', '.join(operation['source_nodes'] or [operation['name']])}\n" in text


def test_nothing_to_explain(warpsmith):
    nvcc("k.cubin", kernel("calm"))
    assert warpsmith("spills", "why", "k.cubin").stdout.startswith("no kernel spills")
    assert "no spills, and no stack" in warpsmith("spills", "why", "k.cubin", "calm").stdout
    assert (
        "no kernel matches 'wild'" in warpsmith("spills", "why", "k.cubin", "wild", status=1).stderr
    )


def test_own_kernel_that_spills_has_its_node_and_ptx_lines(warpsmith):
    model = Path(__file__).parents[2] / "cases/Inputs/matmul-gemm-attributes/model.onnx"
    flags = "--ptxas-flags=-maxrregcount=32 --override-directive-values"
    found = why(warpsmith, model, "--target", "sm_86", flags)
    assert (found["nodes"], found["register_cap_origin"]) == (["Gemm_y"], "-maxrregcount=32")
    assert found["places"][0]["ptx_line"] > 0
