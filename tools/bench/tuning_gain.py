"""Measures how near the cost model comes to the tuner, on seeded random shapes.

Each shape is tuned. Where that changes the kernel, tools/bench times both bundles side by side, so
that the tuner does not judge its own choice. Needs what tools/bench needs.
"""

import argparse
import math
import os
import random
import re
import shlex
import shutil
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .checkout import ROOT, WARPSMITH
from .models import write_model, write_weights
from .outputs import claim_folder
from .tsv import format_line, read_lines
from .workloads import PRODUCT_KINDS, Workload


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
    lines = ["name\tgroup\tkind\tdtype\tshape\n"]
    for each in workloads:
        shape = " ".join(f"{name}={value}" for name, value in each.sizes.items())
        lines.append(format_line((each.name, each.group, each.kind, each.dtype, shape)))
    path.write_text("".join(lines))


def write_models(workloads: list[Workload], folder: Path) -> list[Path]:
    def write(workload: Workload) -> Path:
        (folder / workload.name).mkdir(parents=True, exist_ok=True)
        write_weights(workload, folder / workload.name)
        return write_model(workload, folder / workload.name, dynamic=False)

    with ThreadPoolExecutor() as writers:
        return list(writers.map(write, workloads))


def choices(warpsmith: str, models: list[Path], tuning: str) -> list[str]:
    def choice(model: Path) -> str:
        words = ["compile", str(model), "--target=native", "--explain", "--tuning", tuning]
        said = subprocess.check_output([warpsmith, *words], text=True)
        return " ".join(re.findall(r"won: (\S+)", said))

    with ThreadPoolExecutor() as compilers:
        return list(compilers.map(choice, models))


def report(workloads: list[Workload], results: Path) -> str:
    """A shape for which the tuner kept the cost model's choice has a ratio of 1."""
    rows = [cells for _, cells in read_lines(results)]
    entries = [dict(zip(rows[0], cells, strict=True)) for cells in rows[1:]]
    lines, ratios = [], []
    for workload in workloads:
        ratio, text = 1.0, "the same kernel"
        if pair := [entry for entry in entries if entry["name"] == workload.name]:
            ratio = float(pair[0]["us"]) / float(pair[1]["us"])
            text = " -> ".join(f"{entry['us']} us {entry['detail']}" for entry in pair)
        ratios.append(ratio)
        lines.append(f"{workload.name:<36} {ratio:.3f}  {text}")
    mean, low, high = statistics.geometric_mean(ratios), min(ratios), max(ratios)
    return "\n".join([*lines, f"untuned over tuned: mean {mean:.3f}, from {low:.3f} to {high:.3f}"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=9)
    parser.add_argument("--count", type=int, default=30)
    parser.add_argument("--breadth", type=int, default=24, help="candidates for each shape")
    parser.add_argument("--warpsmith", default=str(WARPSMITH))
    parser.add_argument("-o", "--output", type=Path, default=Path("build/bench-tuning"))
    options = parser.parse_args()

    folder: Path = options.output
    claim_folder(folder, "bench_tuning")
    records, shapes, results = folder / "tuning.jsonl", folder / "shapes.tsv", folder / "times.tsv"
    workloads = draw_workloads(options.seed, options.count)
    models = write_models(workloads, folder / "models")
    records.write_text("")

    started = time.monotonic()
    tune = [options.warpsmith, "tune", *models, "-o", records, f"--breadth={options.breadth}"]
    subprocess.run(tune, check=True)
    print(f"Tuned in {time.monotonic() - started:.0f} s.", flush=True)

    untuned, tuned = (choices(options.warpsmith, models, each) for each in ("none", str(records)))
    write_workloads(
        [w for w, a, b in zip(workloads, untuned, tuned, strict=True) if a != b], shapes
    )
    results.write_text("")
    bench = [sys.executable, str(ROOT / "tools/bench"), str(shapes), "--peers=none", "--no-dynamic"]
    bench += [f"--output={results}", f"--variant=--tuning {shlex.quote(str(records))}"]
    same_compiler = os.environ | {"WARPSMITH_BINARY": shutil.which(options.warpsmith) or ""}
    if untuned != tuned:
        subprocess.run(bench, check=True, stdout=subprocess.DEVNULL, env=same_compiler)
    print(report(workloads, results))
    return 0


if __name__ == "__main__":
    sys.exit(main())
