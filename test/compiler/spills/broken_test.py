# RUN: %pytest %s
"""What fails the gate though no byte is spilled, and what is gated only on request."""

import json
from pathlib import Path

import kernels
import pytest
from cuda import inspected, kernel, nvcc


@pytest.fixture
def gate(warpsmith):
    return lambda verb, *words, **options: warpsmith(
        "spills", verb, "--tables", "pins", *words, **options
    )


def fails_until_pinned(gate, *words, remark):
    assert remark in gate("check", *words, status=1).stdout
    assert remark in gate("pin", *words, status=1).stderr
    gate("pin", *words, "--reason", "known")
    gate("check", *words)


def test_too_many_registers_for_the_block(gate):
    nvcc("k.cubin", kernel("k", "rotate<70>(p, n);"))
    gate("pin", "k.cubin", "--threads", 512)
    fails_until_pinned(gate, "k.cubin", "--threads", 1024, remark="1024 threads can have 64 each")


def test_too_much_shared_memory(gate):
    kernels.write("k.ptx", kernels.kernel("k"), target="sm_86")
    gate("pin", "k.ptx")
    Path("k.json").write_text(json.dumps({"num_warps": 8, "shared": 120000}))
    fails_until_pinned(gate, "k.ptx", remark="no-launch: it needs 120000 bytes of shared memory")


@pytest.mark.parametrize(
    ("output", "remark"), [("k.ptx", ".minnctapersm will be ignored"), ("k.o", "ignored-bounds")]
)
def test_ignored_launch_bound(gate, warpsmith, output, remark):
    def build(blocks):
        source = kernel("k", bounds=f"__launch_bounds__(512, {blocks})") + kernel("other")
        nvcc(output, source, arch="sm_86")

    build(3)
    gate("pin", output)
    build(4)
    assert remark in warpsmith("inspect", output).stdout
    assert inspected(warpsmith, output)["other"]["remarks"] == []
    fails_until_pinned(gate, output, remark=remark)


def test_body_compiled_out(gate):
    body = (
        '\n#if __CUDA_ARCH__ >= LEAST\nrotate<4>(p, n);\n#else\nprintf("no"); __trap();\n#endif\n'
    )
    source = "#include <cstdio>\n" + kernel("k", body)
    nvcc("k.o", source, "-DLEAST=800")
    gate("pin", "k.o")
    nvcc("k.o", source, "-DLEAST=900")
    fails_until_pinned(gate, "k.o", remark="empty: it touches no memory")


@pytest.mark.parametrize("arch", ["sm_80", "sm_120"])
def test_body_compiled_out_of_a_debug_build(warpsmith, arch):
    source = kernel("gone", "") + kernel("store", "*p = n;") + kernel("fence", "__threadfence();")
    nvcc("k.cubin", source, "-G", arch=arch)
    found = inspected(warpsmith, "k.cubin")
    assert found["gone"]["remarks"][0].startswith("empty: ")
    assert found["store"]["remarks"] == found["fence"]["remarks"] == []


@pytest.mark.parametrize(
    ("output", "flags"), [("k.cubin", []), ("k.ptx", []), ("k.so", ["-rdc=true"])]
)
def test_debug_build_that_touches_only_its_stack(warpsmith, output, flags):
    """Under -G, arguments and structs lie on the stack, behind generic addresses."""
    source = """#include <cassert>
#include <cstdio>
struct Args { float *p; int n; };
struct Box { int x; __device__ Box(int x) : x(x) {} __device__ int &at() { return x; } };
__device__ void put(int *to) { *to = 1; }
__device__ void keep(Args a) { Args b = a; b.n++; }
__device__ int total;
"""
    empty = {
        "message": 'printf("no %d %p", a.n, a.p); __trap();',
        "parameter": "",
        "assertion": "assert(a.n < 0);",
        "objects": "Box box(a.n); box.at() = 2; keep(a); int v[4]; put(v + a.n);",
        "dead_load": "float x = a.p[threadIdx.x];",
    }
    working = {
        "through_struct": "*a.p = 1;",
        "through_callee": "int x; put(&x); put((int *)a.p);",
        "either": "float x; *(a.n ? &x : a.p) = 1;",
        "variable": "total = 1;",
        "atomic": "atomicAdd(a.p, 1);",
        "prints_data": 'printf("%f", *a.p);',
    }
    for name, body in (empty | working).items():
        source += f'extern "C" __global__ void {name}(Args a) {{ {body} }}\n'
    nvcc(output, source, "-G", *flags)
    found = inspected(warpsmith, output)
    assert {name for name in found if "empty: " in str(found[name]["remarks"])} == set(empty)


def test_lost_suffix(gate):
    nvcc("k.o", kernel("k"), arch="sm_90a")
    gate("pin", "k.o")
    nvcc("k.o", kernel("k"), arch="sm_90")
    gate("pin", "k.o")
    assert "built for sm_90, without the `a`: FAIL" in gate("check", "k.o", status=1).stdout
    fails_until_pinned(gate, "k.o", "--target", "sm_90a", remark="not-sm_90a")


def test_machine_code_that_vanished(gate):
    def build(*codes):
        nvcc(
            "k.o",
            kernel("k"),
            *(f"-gencode=arch=compute_80,code={code}" for code in codes),
            arch=None,
        )

    build("sm_80", "sm_86")
    gate("pin", "k.o")
    build("sm_80")
    assert "for sm_86, and the inputs are not built for it" in gate("check", "k.o", status=1).stdout
    gate("check", "k.o", "--target", "sm_80")
    verdict = gate("check", "k.o", "--target", "sm_86", status=1).stdout
    assert verdict.startswith("k remarks=from-sm_80 pinned=none ABOVE")


def test_input_left_out_for_a_target(gate):
    kernels.write("src/any.ptx", kernels.kernel("any"))
    gate("pin", "src", "--target", "sm_80")
    kernels.write("src/hopper.ptx", kernels.kernel("hopper"), target="sm_90a")
    remark = "left-out: 'src/hopper.ptx' has no code that serves sm_80"
    fails_until_pinned(gate, "src", "--target", "sm_80", remark=remark)


@pytest.mark.parametrize(("between", "remarks"), [("", []), ("WAIT", ["serial-wgmma"])])
def test_serial_wgmma_shows_in_machine_code(warpsmith, between, remarks):
    product = """asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16"
" {%0,%1,%2,%3}, %4, %4, 1, 1, 1, 0, 0;" : "+f"(a), "+f"(b), "+f"(c), "+f"(d) : "l"((long)n));"""
    fence = 'asm volatile("wgmma.fence.sync.aligned;");'
    wait = 'asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;");'
    body = f"float a = 0, b = 0, c = 0, d = 0; {fence} {product} {between} {product} {wait}"
    nvcc(
        "k.cubin",
        kernel("k", body.replace("WAIT", wait + fence) + "*p = a + b + c + d;"),
        arch="sm_90a",
    )
    found = inspected(warpsmith, "k.cubin")["k"]
    assert ([remark.split(":")[0] for remark in found["remarks"]], found["mma"]) == (
        remarks,
        "wgmma",
    )


def test_registers_and_shared_memory_on_request(gate):
    kernels.write("k.ptx", kernels.kernel("k", 4))
    gate("pin", "k.ptx")
    kernels.write("k.ptx", kernels.kernel("k", 20))
    gate("check", "k.ptx")
    assert "k shared=0 unpinned" in gate("check", "k.ptx", "--gate", "shared", status=1).stdout
    gate("pin", "k.ptx", "--gate", "registers,shared")
    kernels.write("k.ptx", kernels.kernel("k", 4))
    assert gate("check", "k.ptx", status=1).stdout.startswith("k registers=")
    gate("check", "k.ptx", "--gate", "occupancy", status=2)


def test_filter_leaves_other_rows_alone(gate):
    kernels.write(
        "k.ptx", kernels.kernel("gemm_a"), kernels.kernel("gemm_b"), kernels.kernel("sum")
    )
    gate("pin", "k.ptx")
    kernels.write("k.ptx", kernels.kernel("gemm_a"), kernels.kernel("sum", 64))
    gate("check", "k.ptx", "--kernel", "g*_a")
    assert gate("check", "k.ptx", "--kernel", "gemm", status=1).stdout.startswith(
        "gemm_b pinned=0 stale\nsm"
    )
    assert "no kernel matches 'typo'" in gate("check", "k.ptx", "--kernel", "typo", status=1).stderr


def test_table_of_format_1_keeps_working(gate):
    """It has neither the newer remarks nor the newer names."""
    symbol = "_ZN3cub17CUB_200302_SM_8004scanEv"
    kernels.write(
        "k.ptx", kernels.kernel(symbol), kernels.local_array("lookup", 64), ".entry idle() { ret; }"
    )
    gate("pin", "k.ptx", "--target", "sm_86", "--reason", "new")
    (table,) = Path("pins").iterdir()
    table.write_text(
        "# warpsmith spill table, format 1\n"
        "entry\tspill\tspill_loads\tstack\tremarks\tcomment\n"
        "cub::CUB_200302_SM_800::scan\t0\t0\t0\tnone\n"
        "idle\t0\t0\t0\tnone\n"
        "lookup\t0\t0\t64\tnone\t# PIN(2026-01-01): old\n"
    )
    gate("check", "k.ptx", "--target", "sm_86")
    gate("pin", "k.ptx", "--target", "sm_86", "--partial")
    assert "format 1" in table.read_text()
    gate("pin", "k.ptx", "--target", "sm_86", "--reason", "new")
    marker, _, scan, idle, lookup = table.read_text().splitlines()
    assert marker.endswith("format 2")
    assert scan == "cub::scan\t0\t0\t0\tfrom-compute_80"
    assert "\tempty,from-compute_80\t" in idle
    assert lookup.endswith("PIN(2026-01-01): old")
    gate("check", "k.ptx", "--target", "sm_86")
