# RUN: %pytest %s
"""A candidate that cannot be built gives way to the next, unless builds are strict, as they are in
every other test."""

from pathlib import Path

import pytest
from commands import run

PRODUCT = Path(__file__).parents[1] / "pipeline" / "Inputs" / "product.mlir"
SIZES = "--dim", "m=512", "--dim", "n=512", "--dim", "k=512", "--target", "sm_90a"


@pytest.fixture(autouse=True)
def lenient(monkeypatch):
    monkeypatch.delenv("WARPSMITH_STRICT_BUILDS", raising=False)
    monkeypatch.setenv("WARPSMITH_NO_CACHE", "1")


@pytest.fixture
def compile_unless(tmp_path):
    """Uses a stand-in for ptxas, which fails if a shell condition holds. $4 is the PTX."""

    def compile(condition, *options, status=0):
        for folder in ("bin", "nvvm/libdevice"):
            (tmp_path / folder).mkdir(parents=True)
        (tmp_path / "nvvm/libdevice/libdevice.10.bc").touch()
        (tmp_path / "bin/ptxas").write_text(rf"""#!/bin/sh
            [ "$1" = --version ] && exec echo release 13.2, V13.2.86
            if {condition}; then echo "ptxas fatal : out of luck"; exit 1; fi
            for name in $(sed -n 's/.*\.entry \([A-Za-z_0-9]*\).*/\1/p' "$4"); do
              echo "ptxas info    : Compiling entry function '$name' for '$3'"
              echo "ptxas info    : Function properties for $name"
              echo "    0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads"
              echo "ptxas info    : Used 32 registers"
            done
            head -c 64 /dev/zero > "$6"
            """)
        (tmp_path / "bin/ptxas").chmod(0o755)
        words = PRODUCT, *SIZES, "--emit", "tile", "--ptxas", tmp_path, *options
        return run("warpsmith", "compile", *words, status=status)

    return compile


FIRST = 'mkdir "$0.tried" 2>/dev/null'
ANY_KERNEL = 'grep -q "[.]entry" "$4"'


def test_the_next_candidate_is_taken(compile_unless):
    done = compile_unless(FIRST)
    _, name, _, _, best, *_ = run(
        "warpsmith", "compile", PRODUCT, *SIZES, "--emit", "tile"
    ).stdout.split()
    assert done.stderr == (
        f"warning: {name} for sm_90a takes its next best candidate, because {best} could not be "
        "built\n"
    )
    assert done.stdout.split()[4] not in (best, "generic")


def test_a_schedule_that_always_fails_is_given_up(compile_unless):
    done = compile_unless('grep -q wgmma "$4"')
    assert "and 15 more could not be built" in done.stderr
    assert "wgmma" not in done.stdout


def test_strict_builds_end_at_the_first_failure(compile_unless, monkeypatch):
    monkeypatch.setenv("WARPSMITH_STRICT_BUILDS", "1")
    assert "out of luck" in compile_unless(FIRST, status=1).stderr


def test_no_candidate_is_left(compile_unless):
    message = compile_unless(ANY_KERNEL, status=1).stderr
    assert "no kernel could be built for this matmul on sm_90a" in message


def test_no_forced_candidate_is_left(compile_unless):
    message = compile_unless(ANY_KERNEL, "--force", "generic", status=1).stderr
    assert "--force generic leaves no legal candidate" in message
    assert "could not be built" in message


def test_a_broken_toolkit_is_not_blamed_on_candidates(compile_unless):
    message = compile_unless("true", status=1).stderr
    assert "out of luck" in message
    assert "could not be built" not in message


def test_a_kernel_that_outgrows_shared_memory(tmp_path):
    """Each reduction across 32 warps takes 256 bytes, and sm_86 has room for 396 of those."""
    sums = "\n".join(
        f"%x{i + 1} = graph.row_reduce sum %y{i} : f32 "
        f"%y{i + 1} = arith.subf %y{i}, %x{i + 1} : f32"
        for i in range(400)
    )
    (tmp_path / "model.mlir").write_text(f"""!row = !graph.tensor<[1024] x f32>
        func.func @model(%x: !row) -> !row {{
          %y = graph.rows(%x) over [1024] : (!row) -> !row {{
            %y0 = graph.load 0[i0] : f32
            {sums}
            graph.store %y400 to 0[i0] : f32
          }}
          return %y : !row
        }}""")
    words = "--target", "sm_86", "--force", "rows-resident-1024threads", "-o", tmp_path / "model.ws"
    message = run("warpsmith", "compile", tmp_path / "model.mlir", *words, status=1).stderr
    assert "could not be built" in message
    assert "tile." not in message
