# RUN: %pytest %s
"""Every container gives the figures of the code in it, and a damaged one is a named error."""

import json
import os
import random
import shutil
import zipfile
from pathlib import Path

import commands
import kernels
import pytest
from cuda import WIDE, figures, frames, inspected, kernel, nvcc

CAP = "-maxrregcount=32"
PACKED = (CAP, "-Xfatbin=-compress-all")
CONTAINERS = [
    *("k.cubin", "plain.fatbin", "zstd.fatbin", "lz4.fatbin", "k.o", "k.a", "thin.a", "k.so"),
    *("program", "k-1.0-py3-none-any.whl", "stored.whl", "carried.o"),
]


def carrying(file, output, section=".rodata"):
    flags = ["-I", "binary", "-O", "elf64-little", f"--rename-section=.data={section}"]
    commands.run("objcopy", *flags, file, output)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A folder with one kernel in each container, and that kernel's figures."""
    folder = tmp_path_factory.mktemp("built")
    os.chdir(folder)
    expected = frames(nvcc("k.cubin", WIDE, CAP), "wide")
    nvcc("plain.fatbin", WIDE, CAP, "--no-compress")
    nvcc("zstd.fatbin", WIDE, *PACKED)
    nvcc("lz4.fatbin", WIDE, *PACKED, "--compress-mode=speed")
    nvcc("k.o", WIDE, CAP, "-Xcompiler=-fPIC")
    Path("main.c").write_text("int main() {}")
    commands.run("gcc", "-c", "main.c")
    commands.run("ar", "rcs", "k.a", "main.o", "k.o")
    commands.run("ar", "rcsT", "thin.a", "main.o", "k.o")
    commands.run("nvcc", "-shared", "k.o", "-o", "k.so")
    commands.run("nvcc", "main.o", "k.o", "-o", "program")
    carrying("zstd.fatbin", "carried.o")
    with zipfile.ZipFile("k-1.0-py3-none-any.whl", "w", zipfile.ZIP_DEFLATED) as wheel:
        wheel.writestr("k/__init__.py", "")
        wheel.writestr("k/_k.so", Path("k.so").read_bytes() + bytes(1 << 20))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", 0)
        with zipfile.ZipFile("stored.whl", "w") as wheel:
            wheel.writestr("README", "text")
            wheel.write("k.a")
    return folder, expected


@pytest.mark.parametrize("name", [*CONTAINERS, "."])
def test_container(warpsmith, built, name):
    folder, expected = built
    found = inspected(warpsmith, folder / name)
    assert {name: figures(each) for name, each in found.items()} == {"wide": expected}


@pytest.mark.parametrize("name", sorted(set(CONTAINERS) - {"thin.a"}))
def test_cut_file_is_a_named_error(warpsmith, built, name):
    data = (built[0] / name).read_bytes()
    for size in 0, 3, 30, len(data) // 2, len(data) - 20:
        Path(name).write_bytes(data[:size])
        assert f"'{name}'" in warpsmith("inspect", name, status=1).stderr


@pytest.mark.parametrize("name", ["k.cubin", "zstd.fatbin", "lz4.fatbin", "k.a", "stored.whl"])
def test_damage_never_crashes(warpsmith, built, name):
    draw = random.Random(name)
    for _ in range(10):
        data = bytearray((built[0] / name).read_bytes())
        for _ in range(12):
            data[draw.randrange(len(data))] = draw.randrange(256)
        Path(name).write_bytes(data)
        result = warpsmith("spills", "why", name, status=None)
        assert result.returncode == 0 or (result.returncode == 1 and "error: " in result.stderr)


def test_unwinding_table_with_an_odd_size_of_address(warpsmith):
    callee = (
        "__device__ __noinline__ void f(float *p, int n) { float t[9]; t[n] = *p; *p = t[n / 2]; }"
    )
    nvcc("k.cubin", callee + kernel("k", "f(p, n);"))
    common = b"\xff" * 8
    data = Path("k.cubin").read_bytes().replace(common + b"\3\0\4\x7c", common + b"\4\0\xc8\0")
    Path("k.cubin").write_bytes(data)
    assert "unwinding table is damaged" in warpsmith("inspect", "k.cubin", status=1).stderr


def test_host_code_alone_is_refused(warpsmith, built):
    assert (
        "main.o' holds no device code" in warpsmith("inspect", built[0] / "main.o", status=1).stderr
    )
    warpsmith("spills", "compare", built[0] / "main.o", built[0] / "k.o")
    nvcc("lto.o", WIDE, "-rdc=true", "-gencode=arch=compute_80,code=lto_80", arch=None)
    assert "link-time optimisation" in warpsmith("inspect", "lto.o", status=1).stderr


def test_build_folder_has_each_kernel_once(warpsmith):
    shared = "template <int N> __global__ void fill(int *p) { *p = N; }\n"
    shared += "template __global__ void fill<1>(int *);\n"
    for stem, value in ("a", 1), ("b", 2):
        own = f"static __global__ void own(int *p) {{ *p = {value}; }}\n"
        nvcc(f"build/{stem}.o", f"{shared}{own}void {stem}() {{ own<<<1, 1>>>(0); }}")
    commands.run("ar", "rcs", "build/lib.a", "build/a.o", "build/b.o")
    nvcc("build/CMakeFiles/3.25.1/CompilerIdCUDA/a.cubin", kernel("probe"))
    found = {name: each["copies"] for name, each in inspected(warpsmith, "build").items()}
    assert found == {"a/own": 2, "b/own": 2, "fill<1>": 4}


def test_machine_code_goes_before_the_ptx_beside_it(warpsmith, built):
    shutil.copy(built[0] / "k.cubin", ".")
    nvcc("k.ptx", WIDE)
    assert figures(inspected(warpsmith, ".")["wide"]) == built[1]
    assert figures(inspected(warpsmith, ".", "--from-ptx")["wide"]) == (0, 0, 0)
    assert "add --from-ptx" in warpsmith("inspect", ".", "--ptxas-flags=-O1").stderr
    assert "1 changed" in warpsmith("diff", "k.ptx", "k.cubin").stdout
    nvcc("k.ptx", WIDE + kernel("newer"))
    assert "lacks newer, which the PTX beside it has" in warpsmith("inspect", ".", status=1).stderr


@pytest.mark.parametrize("section", [".rodata", ".my_kernels"])
def test_ptx_in_any_section(warpsmith, section):
    kernels.write("a.ptx", kernels.kernel("first", 48))
    kernels.write("b.ptx", kernels.kernel("second"))
    parts = [b"\1.version is a word", Path("a.ptx").read_bytes(), Path("b.ptx").read_bytes()]
    Path("data").write_bytes(b"\0".join(parts))
    carrying("data", "k.o", section)
    found = inspected(warpsmith, "k.o")
    assert list(found) == ["first", "second"]
    assert figures(found["first"]) == figures(inspected(warpsmith, "a.ptx")["first"])


def test_carried_cubins_beside_registered_code_are_read_on_request(warpsmith, built):
    nvcc("extra.cubin", kernel("extra"))
    commands.run("objcopy", "--add-section", ".extra=extra.cubin", built[0] / "k.o", "k.o")
    assert "--all-sections" in warpsmith("inspect", "k.o").stderr
    assert list(inspected(warpsmith, "k.o", "--all-sections")) == ["extra", "wide"]


def test_files_of_several_modules(warpsmith, built):
    model = Path(__file__).parents[3] / "examples/linear_relu.mlir"
    compiling = ("compile", model, "--dim", "tokens=4", "--target", "sm_80,sm_86")
    Path("all.ptx").write_text(warpsmith(*compiling, "--emit", "ptx").stdout)
    warpsmith(*compiling, "-o", "m.ws")
    for target in 0, 1:
        emitted, bundled = (
            inspected(warpsmith, each, target=target) for each in ("all.ptx", "m.ws")
        )
        assert [each["digest"] for each in emitted.values()] == [
            each["digest"] for each in bundled.values()
        ]

    Path("dump.ptx").write_text(commands.run("cuobjdump", "-ptx", built[0] / "k.o").stdout)
    assert list(inspected(warpsmith, "dump.ptx")) == ["wide"]


@pytest.mark.parametrize(("start", "end"), [(b"\xef\xbb\xbf", b""), (b"", b"\0")])
def test_joined_files_as_editors_and_nvrtc_save_them(warpsmith, start, end):
    for name in "ab":
        kernels.write(name, kernels.kernel(name))
    Path("all.ptx").write_bytes(b"".join(start + Path(name).read_bytes() + end for name in "ab"))
    assert list(inspected(warpsmith, "all.ptx")) == ["a", "b"]


def test_object_that_a_failed_build_left_empty(warpsmith, built):
    shutil.copy(built[0] / "k.o", ".")
    Path("lost.o").touch()
    assert "lost.o' is empty" in warpsmith("inspect", ".", status=1).stderr


def test_diff_of_binaries(warpsmith, built):
    nvcc("new.o", WIDE + kernel("fresh"), "-maxrregcount=40")
    report = json.loads(warpsmith("diff", built[0] / "k.so", "new.o", "--json").stdout)
    assert report["changed"][0]["figures"]["registers"] == {"old": 32, "new": 40}
    assert report["added"] == [{"target": "sm_80", "name": "fresh"}]
    comment = warpsmith("diff", built[0] / "k.so", "new.o", "--markdown").stdout
    assert comment.splitlines()[2].startswith("| wide | sm_80 | changed | **code, registers 32")
    warpsmith("diff", built[0] / "k.so", built[0] / "lz4.fatbin", "--exit-code")


def test_link_time_optimisation(warpsmith, monkeypatch):
    """The device linker writes the machine code, with the callee built in."""
    # nvlink loads nvvm/lib64/libnvvm.so, which NVIDIA's wheels keep elsewhere.
    real, toolkit = Path(shutil.which("nvcc")).parents[1], Path("toolkit").absolute()
    shutil.copytree(real, toolkit, copy_function=os.symlink, ignore=lambda *_: ["include"])
    (toolkit / "include").symlink_to(real / "include")
    (toolkit / "nvvm/lib64").mkdir()
    (toolkit / "nvvm/lib64/libnvvm.so").symlink_to(next(real.glob("lib/libnvvm.so*")))
    monkeypatch.setenv("PATH", str(toolkit / "bin"), prepend=os.pathsep)
    flags = ["-dlto", "-rdc=true", "-maxrregcount=32", "-Xcompiler=-fPIC"]
    nvcc("built/a.o", "__device__ void far(float *, int);" + kernel("k", "far(p, n);"), *flags)
    nvcc("built/b.o", "__device__ void far(float *p, int n) { rotate<48>(p, n); }", *flags)
    assert "only in what it is linked into" in warpsmith("inspect", "built/a.o").stderr
    link = ["-Xnvlink=-Xptxas=-v", "built/a.o", "built/b.o", "-o", "built/k.so"]
    report = commands.run("nvcc", "-arch=sm_80", "-shared", *flags, *link).stderr
    for path in ("built/k.so", "built"):
        (found,) = inspected(warpsmith, path).values()
        assert figures(found) == frames(report, "k") != (0, 0, 0)
        assert found["registers"] == 32
        assert "no PTX" in found["why_warnings_unknown"]
    assert "set by -maxrregcount=32" in warpsmith("spills", "why", "built/k.so").stdout

    link = ["-dlink", "-dlto", "-maxrregcount=16", "built/a.o", "built/b.o", "-o", "linked.o"]
    warpsmith("spills", "record", "--", "nvcc", "-arch=sm_80", *link)
    assert "register count of 16" in inspected(warpsmith, "linked.o")["k"]["remarks"][0]
