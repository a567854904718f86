# RUN: %pytest %s
"""ptxas's warnings on machine code, which does not record them."""

import random
from pathlib import Path

import commands
import pytest
from cuda import inspected, kernel, nvcc

PRAGMA = 'asm volatile(".pragma \\"no_such\\";");'
WARNED = "Pragma 'no_such' unsupported"
# ptxas ignores this bound, and names the kernel.
TOO_WIDE = kernel("warned", bounds="__maxnreg__(300)")
REAL = "-gencode=arch=compute_80,code=sm_80"


def remarks(warpsmith, *words, target=0):
    found = inspected(warpsmith, *words, target=target)
    assert [each["why_warnings_unknown"] for each in found.values()] == [None] * len(found)
    return {name: " ".join(each["remarks"]) for name, each in found.items()}


def record(warpsmith, name, source, *flags, status=0):
    Path(f"{name}.cu").write_text(source)
    words = ["nvcc", *flags, "-c", f"{name}.cu", "-o", f"{name}.o"]
    return warpsmith("spills", "record", "--", *words, status=status)


@pytest.mark.parametrize(
    ("output", "flags"),
    [
        ("k.o", ["-arch=sm_80", "-lineinfo"]),
        ("k.o", ["-arch=sm_90a", "-G"]),
        ("k.fatbin", ["-gencode=arch=compute_80,code=[sm_86,compute_80]"]),
        ("k.so", ["-arch=sm_80", "-rdc=true"]),
    ],
)
def test_ptx_beside_the_code_tells_them(warpsmith, output, flags):
    assert "ptxas warning" in nvcc(output, TOO_WIDE + kernel("fine"), *flags, arch=None)
    found = remarks(warpsmith, output, target=-1)
    assert found["warned"].startswith("warning-")
    assert found["fine"] == ""


def test_loose_cubin_is_assembled_with_its_own_flags(warpsmith):
    nvcc("built/k.ptx", kernel("k"))
    commands.run("ptxas", "-arch=sm_80", "-maxrregcount=16", "built/k.ptx", "-o", "built/k.cubin")
    assert "register count of 16" in remarks(warpsmith, "built")["k"]
    nvcc("built/k.ptx", kernel("k", "*p = 1;"))
    assert "does not assemble to that code" in warpsmith("inspect", "built").stderr


def test_ignored_setmaxnreg_fails_the_gate(warpsmith):
    def gate(*words, status=0):
        return warpsmith("spills", *words, "k.o", "--tables", "pins", status=status).stdout

    source = kernel("k", 'asm volatile("setmaxnreg.inc.sync.aligned.u32 232;"); *p = 1;', "BOUNDS")
    flags = ["-gencode=arch=compute_90a,code=[sm_90a,compute_90a]"]
    nvcc("k.o", source, "-DBOUNDS=__maxnreg__(64)", *flags, arch=None)
    gate("pin")
    nvcc("k.o", source, "-DBOUNDS=", *flags, arch=None)
    assert "remarks=C7508 pinned=none ABOVE" in gate("check", status=1)


def test_warnings_that_repeat_a_figure_are_left_out(warpsmith):
    flags = ["-maxrregcount=32", "-Xptxas=-warn-spills,-warn-lmem-usage"]
    assert "ptxas warning" in nvcc("k.o", kernel("k", "rotate<48>(p, n);"), *flags)
    assert remarks(warpsmith, "k.o") == {"k": ""}


def test_every_report_says_when_they_are_not_known(warpsmith):
    nvcc("old.o", TOO_WIDE)
    warpsmith("spills", "pin", "old.o", "--tables", "pins", "--reason", "known")
    nvcc("k.o", TOO_WIDE, REAL, arch=None)
    line = "are not known for 1 kernel: the machine code has no PTX beside it"
    for words in (["inspect"], ["spills", "why"], ["spills", "compare"], ["diff", "old.o"]):
        assert line in warpsmith(*words, "k.o").stderr
    for form in ("markdown", "html"):
        assert line in warpsmith("spills", "compare", "k.o", "--format", form).stdout
    assert line in warpsmith("diff", "old.o", "k.o", "--markdown", "--exit-code").stdout
    # The pinned warning is neither reported as gone nor dropped.
    verdict = warpsmith("spills", "check", "k.o", "--tables", "pins").stdout
    assert "warnings not known for 1 kernel" in verdict
    assert "0 rows changed" in warpsmith("spills", "pin", "k.o", "--tables", "pins").stdout


def test_another_ptxas_is_not_asked(warpsmith):
    nvcc("built/k.ptx", TOO_WIDE)
    nvcc("built/k.cubin", TOO_WIDE)
    version = inspected(warpsmith, "built")["warned"]["ptxas"]
    other = "".join("9" if character.isdigit() else character for character in version)
    cubin = Path("built/k.cubin")
    cubin.write_bytes(cubin.read_bytes().replace(f"V{version}".encode(), f"V{other}".encode()))
    assert f"ptxas {other} are not known for 1 kernel" in warpsmith("inspect", "built").stderr


def test_only_the_gate_waits_for_much_ptx(warpsmith):
    nvcc("built/k.ptx", TOO_WIDE)
    nvcc("built/k.cubin", TOO_WIDE)
    with open("built/k.ptx", "a") as file:
        file.write("// padding\n" * 200_000)
    assert "pass --warnings" in warpsmith("inspect", "built").stderr
    assert remarks(warpsmith, "built", "--warnings")["warned"]
    assert "warning-" in warpsmith("spills", "pin", "built", "--tables", "pins", status=1).stderr


def test_record_tells_each_target_its_own(warpsmith):
    source = "namespace { __global__ void __launch_bounds__(512, 4) k(int *p) { *p = 1; } }\n"
    source += "void launch() { k<<<1, 1>>>(0); }\n__global__ void fine(int *p) { *p = 2; }\n"
    flags = [REAL, "-gencode=arch=compute_86,code=sm_86", "--threads=2"]
    assert record(warpsmith, "k", source, *flags).stderr.count("ptxas warning") == 1
    assert set(remarks(warpsmith, "k.o", target=0).values()) == {""}
    found = remarks(warpsmith, "k.o", target=1)
    assert found.pop("fine") == ""
    assert ".minnctapersm will be ignored" in found.popitem()[1]
    # The record is of that object only.
    commands.run("nvcc", *flags, "-c", "k.cu", "-lineinfo")
    assert "not known for 4 kernels" in warpsmith("inspect", "k.o").stderr


def test_record_follows_calls_between_objects(warpsmith):
    flags = [REAL, "-rdc=true", "-Xcompiler=-fPIC"]
    callee = f"__device__ void far(float *p) {{ {PRAGMA} *p /= 3; }}"
    callers = "__device__ void far(float *);" + kernel("caller", "far(p);") + kernel("k", "*p = 1;")
    record(warpsmith, "a", callers, *flags)
    assert WARNED in record(warpsmith, "b", callee, *flags).stderr
    commands.run("nvcc", *flags, "-shared", "a.o", "b.o", "-o", "k.so")
    found = remarks(warpsmith, "k.so", "--object", "a.o", "--object", "b.o")
    assert (WARNED in found["caller"], found["k"]) == (True, "")
    assert "not known for 1 kernel" in warpsmith("inspect", "k.so", "--object", "a.o").stderr


def test_record_passes_on_a_failure_and_keeps_nothing_of_a_link(warpsmith):
    assert "error" in record(warpsmith, "bad", "nonsense", status=2).stderr
    nvcc("k.o", TOO_WIDE, REAL, "-Xcompiler=-fPIC", arch=None)
    warpsmith("spills", "record", "--", "nvcc", "-shared", "k.o", "-o", "k.so")
    assert not list(Path().glob("*.ptxas-warnings"))


@pytest.mark.parametrize("flags", [["-w"], ["-Xptxas=--disable-warnings,-Werror"]])
def test_a_build_that_hides_them_is_not_taken_for_a_clean_one(warpsmith, flags):
    source = kernel("warned", "*p = 1;", "__maxnreg__(300)")
    assert "turns them off" in record(warpsmith, "k", source, REAL, *flags).stderr
    assert "not known for 1 kernel" in warpsmith("inspect", "k.o").stderr
    record(warpsmith, "k", source, "-arch=sm_80", *flags)
    assert remarks(warpsmith, "k.o")["warned"].startswith("warning-")


def test_record_says_that_it_needs_the_objects_name(warpsmith):
    Path("k.cu").write_text(kernel("k", "*p = 1;"))
    assert "no `-o FILE`" in warpsmith("spills", "record", "--", "nvcc", "-c", "k.cu").stderr


def test_damaged_record_counts_as_none(warpsmith):
    record(warpsmith, "k", kernel("warned", "*p = 1;", "__maxnreg__(300)"), REAL)
    assert remarks(warpsmith, "k.o")["warned"]
    path = Path("k.o.ptxas-warnings")
    whole = path.read_bytes()
    # Without its last cell, a row would say that there was no warning.
    damaged = [whole[: whole.index(b"warning-")], whole.replace(b"warning-", b"warn\ring-")]
    generator = random.Random(0)
    for start in generator.sample(range(len(whole)), 12):
        piece = generator.choice([b"", b"\t\t", b"\n\n", b"\0", b"\xff"])
        damaged.append(whole[:start] + piece + whole[start + 1 :])
    for text in damaged:
        path.write_bytes(text)
        assert "not known for 1 kernel" in warpsmith("inspect", "k.o").stderr
