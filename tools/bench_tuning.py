"""Measures how near the cost model comes to the tuner, on seeded random shapes.

Each shape is tuned, and then tools/bench times its untuned and its tuned bundle side by side, so
that the tuner does not judge its own choice. Needs what tools/bench needs.
"""

import argparse
import csv
import math
import random
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.models import write_model, write_weights
from bench.workloads import PRODUCT_KINDS, Workload

TOOLS = Path(__file__).parent


def draw_workloads(seed: int, count: int) -> list[Workload]:
    """Half are bare products. Extents are log-uniform; N and K are multiples of 8."""
    generator = random.Random(seed)

    def extent(least: int, most: int, multiple: int) -> int:
        value = math.exp(generator.uniform(math.log(least), math.log(most)))
        return round(value / multiple) * multiple

    workloads = []
    for _ in range(count):
        m, n, k = extent(1, 8192, 1), extent(256, 8192, 8), extent(256, 8192, 8)
        kind = generator.choices(PRODUCT_KINDS, weights=(3, 1, 1, 1))[0]
        dtype, kn = generator.choice(("f16", "bf16")), generator.randrange(2)
        name = f"{kind}-{dtype}-{m}x{n}x{k}" + "-kn" * kn
        workloads.append(Workload(name, "random", kind, dtype, {"m": m, "n": n, "k": k, "kn": kn}))
    return workloads


def write_workloads(workloads: list[Workload], path: Path) -> None:
    lines = ["name\tgroup\tkind\tdtype\tshape"]
    for each in workloads:
        shape = " ".join(f"{name}={value}" for name, value in each.sizes.items())
        lines.append("\t".join((each.name, each.group, each.kind, each.dtype, shape)))
    path.write_text("\n".join(lines) + "\n")


def write_models(workloads: list[Workload], folder: Path) -> list[Path]:
    def write(workload: Workload) -> Path:
        (folder / workload.name).mkdir(parents=True, exist_ok=True)
        write_weights(workload, folder / workload.name)
        return write_model(workload, folder / workload.name, dynamic=False)

    with ThreadPoolExecutor() as writers:
        return list(writers.map(write, workloads))


def report(results: Path) -> str:
    with results.open() as file:
        entries = list(csv.DictReader(file, delimiter="\t"))
    lines, ratios = [], []
    for untuned, tuned in zip(entries[::2], entries[1::2], strict=True):
        ratios.append(float(untuned["us"]) / float(tuned["us"]))
        choice = "the same" if untuned["detail"] == tuned["detail"] else tuned["detail"]
        times = f"{untuned['us']:>8} {tuned['us']:>8} us {ratios[-1]:6.3f}"
        lines.append(f"{tuned['name']:<36} {times}  {untuned['detail']} -> {choice}")
    mean = statistics.geometric_mean(ratios)
    lines.append(
        f"untuned over tuned: mean {mean:.3f}, from {min(ratios):.3f} to {max(ratios):.3f}"
    )
    return "\n".join(lines)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=9)
    parser.add_argument("--count", type=int, default=30)
    parser.add_argument("--breadth", type=int, default=32, help="candidates for each shape")
    parser.add_argument("--warpsmith", default=TOOLS.parent / "build" / "bin" / "warpsmith")
    parser.add_argument("-o", "--output", type=Path, default=Path("build/bench-tuning"))
    options = parser.parse_args()

    folder: Path = options.output
    records, shapes, results = folder / "tuning.jsonl", folder / "shapes.tsv", folder / "times.tsv"
    workloads = draw_workloads(options.seed, options.count)
    models = write_models(workloads, folder / "models")
    write_workloads(workloads, shapes)
    records.unlink(missing_ok=True)

    started = time.monotonic()
    tune = [options.warpsmith, "tune", *models, "-o", records, f"--breadth={options.breadth}"]
    subprocess.run(tune, check=True)
    print(f"Tuned in {time.monotonic() - started:.0f} s.", flush=True)

    bench = [sys.executable, TOOLS / "bench", shapes, "--peers=none", "--no-dynamic", "-o", results]
    subprocess.run(
        [*bench, f"--variant=--tuning '{records}'"], check=True, stdout=subprocess.DEVNULL
    )
    print(report(results))
    return 0


if __name__ == "__main__":
    sys.exit(main())
