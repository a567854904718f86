"""Times `warpsmith spills check` on unchanged entries, one PTX file each.

With --library, times the commands on that binary instead, beside `cuobjdump -res-usage`.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from .checkout import WARPSMITH


def module(name: str, instructions: int) -> str:
    chain = "".join(f"\tfma.rn.f32 \t%f{i + 1}, %f{i}, %f{i}, %f0;\n" for i in range(instructions))
    return f""".version 8.0
.target sm_90a
.address_size 64
.visible .entry {name}(.param .u64 data) .maxntid 128 {{
\t.reg .f32 %f<{instructions + 1}>;
\t.reg .b64 %rd<1>;
\tld.param.u64 %rd0, [data];
\tld.global.f32 %f0, [%rd0];
{chain}\tst.global.f32 [%rd0], %f{instructions};
\tret;
}}
"""


def seconds(verb: str, folder: Path) -> float:
    command = [str(WARPSMITH), "spills", verb, "ptx", "--tables", "pins", "--device", "none"]
    environment = os.environ | {"WARPSMITH_CACHE_DIR": "cache", "WARPSMITH_NO_CACHE": "0"}
    start = time.perf_counter()
    subprocess.run(command, cwd=folder, env=environment, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def usage(command: list[str], folder: str) -> tuple[float, float, float]:
    """Seconds on the clock and of CPU time, and the peak of resident memory in MB."""
    start = time.perf_counter()
    quiet = subprocess.DEVNULL
    child = subprocess.Popen(command, cwd=folder, stdout=quiet, stderr=quiet)
    _, status, used = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(command)} failed")
    return time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e6


def time_library(library: Path) -> None:
    """The commands take turns, so that a busy machine slows them alike."""
    pins = "--tables pins"
    commands = {"cuobjdump -res-usage": ["cuobjdump", "-res-usage"]} | {
        words: [str(WARPSMITH), *words.split()]
        for words in (
            "inspect",
            "inspect --json",
            f"spills pin {pins} --reason shipped",
            f"spills check {pins}",
            "spills compare -o page.html",
        )
    }
    with tempfile.TemporaryDirectory() as scratch:
        rounds = [
            [usage([*command, str(library.absolute())], scratch) for command in commands.values()]
            for _ in range(5)
        ]
    for name, runs in zip(commands, zip(*rounds, strict=True), strict=True):
        wall, cpu, memory = map(statistics.median, zip(*runs, strict=True))
        print(f"{name}: {wall:.2f} s, {cpu:.2f} s of CPU, {memory:.0f} MB")
    print(f"load average: {os.getloadavg()[0]:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=int, default=500)
    parser.add_argument("--instructions", type=int, default=1000, help="per entry")
    parser.add_argument("--library", type=Path)
    arguments = parser.parse_args()
    if arguments.library:
        time_library(arguments.library)
        return

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "ptx").mkdir()
        size = sum(
            (folder / f"ptx/k{i}.ptx").write_text(module(f"k{i}", arguments.instructions))
            for i in range(arguments.entries)
        )
        print(f"{arguments.entries} entries, {size / 1e6:.1f} MB of PTX, {os.cpu_count()} cores")
        print(f"pin, empty cache: {seconds('pin', folder):.2f} s")
        times = [seconds("check", folder) for _ in range(5)]
        print(f"check, unchanged: {statistics.median(times):.2f} s (slowest {max(times):.2f} s)")
        print(f"load average: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
