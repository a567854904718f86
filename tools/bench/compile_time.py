"""Times `warpsmith compile` with an empty cache and with a warm one, and gives its peak memory.

Other options, such as --dim, go to the compiler.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from .checkout import WARPSMITH


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float
    peak_bytes: int


def measure(command: list[str], cache: Path) -> Cost:
    environment = os.environ | {"WARPSMITH_CACHE_DIR": str(cache), "WARPSMITH_NO_CACHE": "0"}
    start = time.perf_counter()
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as compiler:
        assert compiler.stderr
        messages = compiler.stderr.read()
        _, status, usage = os.wait4(compiler.pid, 0)
    if status:
        sys.exit(f"{messages}failed: {' '.join(command)}")
    return Cost(
        time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("model")
    parser.add_argument("--target", default="sm_90a")
    options, flags = parser.parse_known_args()

    with tempfile.TemporaryDirectory() as scratch:
        bundle = Path(scratch, "model.ws")
        command = [str(WARPSMITH), "compile", options.model, "--target", options.target, *flags]
        cold, warm = (
            measure([*command, "-o", str(bundle)], Path(scratch, "cache")) for _ in range(2)
        )
        weights = sum(file.stat().st_size for file in bundle.glob("*.safetensors"))
        plans = json.loads((bundle / "manifest.json").read_bytes())["targets"]

    print(
        f"{sum(len(plan['kernels']) for plan in plans)} kernels, {weights / 1e6:.0f} MB of weights"
    )
    print(f"cold: {cold.seconds:.1f} s, and {cold.cpu_seconds:.1f} s of CPU")
    print(f"warm: {warm.seconds:.1f} s")
    print(f"peak: {max(cold.peak_bytes, warm.peak_bytes) / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
