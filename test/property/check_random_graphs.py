"""Checks seeded random graphs, through every schedule and target, against the reference evaluator.

A target runs on card 0 if that can run it, and otherwise on the simulator. A failure prints the
command that repeats it, and its files are kept.
"""

import argparse
import itertools
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import zlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import convolutions
import graphs
import int8
import numpy as np
import onnx

TARGETS = ["sm_80", "sm_86", "sm_90a", "sm_120a"]
# "any" leaves the choice to the arbiter.
SCHEDULES = ["any", "generic", "multistage", "rows", "tma", "wgmma"]
VARIATIONS = [
    "multistage-split2",
    "rows-looped",
    "tma-pingpong",
    "tma-split2",
    "wgmma-cluster1x2",
    "wgmma-cluster2x1",
    "wgmma-coop2",
    "wgmma-pingpong",
    "wgmma-solo",
    "wgmma-split2",
    "wgmma-swap",
]
# A forced schedule is illegal for some graphs, and on some targets for all.
MOST_ILLEGAL_IN_A_ROW = 12
TIMEOUT_SECONDS = 600


class Illegal(Exception):
    pass


class Failure(Exception):
    pass


def call(*words: str | Path) -> None:
    command = shlex.join(map(str, words))
    try:
        done = subprocess.run(words, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        raise Failure(f"{command}\ndid not finish") from None
    if done.returncode == 1 and "leaves no legal candidate" in done.stderr:
        raise Illegal
    if done.returncode:
        raise Failure(f"{command}\nended with {done.returncode}: {done.stderr.strip()}")


def compare_bits(options: argparse.Namespace, folder: Path, target: str, choice: list[str]) -> None:
    bundle = folder / "model.ws"
    call(options.warpsmith, "compile", folder / "model.onnx", *choice, "-o", bundle)
    device, simulated = folder / "device", folder / "simulated"
    for name, outputs in ((options.device, device), (f"sim:{target}", simulated)):
        folders = ["--inputs", folder / "inputs", "--outputs", outputs]
        call(options.warpsmith, "run", bundle, "--device", name, *folders)
    for file in device.iterdir():
        if file.read_bytes() != (simulated / file.name).read_bytes():
            raise Failure(f"{file} differs from {simulated / file.name}")


def try_graph(options: argparse.Namespace, folder: Path, target: str, force: str, n: int) -> None:
    seed = zlib.crc32(f"{options.seed} {target} {force} {n}".encode())
    draw = convolutions.draw if options.convolutions else graphs.draw
    if options.int8:
        draw = int8.draw_convolution if options.convolutions else int8.draw_product
    graph, model = draw(seed, force, integers=options.bit_exact)
    (folder / "inputs").mkdir()
    onnx.save(model, folder / "model.onnx")
    for name, array in graph.inputs.items():
        np.save(folder / "inputs" / f"{name}.npy", array)

    choice = ["--target", target, *graph.flags, *([] if force == "any" else ["--force", force])]
    run = ["--inputs", folder / "inputs", *(["--device", options.device] if options.device else [])]
    try:
        call(options.warpsmith, "check", folder / "model.onnx", *choice, *run)
        if options.bit_exact:
            compare_bits(options, folder, target, choice)
    except Failure as failure:
        raise Failure(f"{', '.join(graph.story)}\n{failure}") from None


def try_schedule(options: argparse.Namespace, target: str, force: str) -> Counter[str]:
    tally: Counter[str] = Counter()
    illegal = 0
    for n in itertools.count():
        if tally.total() == options.count or illegal == MOST_ILLEGAL_IN_A_ROW:
            break
        folder = Path(tempfile.mkdtemp(prefix=f"{target}-{force}-{n}-"))
        try:
            try_graph(options, folder, target, force, n)
            tally["passed"] += 1
            illegal = 0
        except Illegal:
            illegal += 1
        except Failure as failure:
            print(f"FAIL {target} {force}: {failure}\n", flush=True)
            tally["failed"] += 1
            continue
        shutil.rmtree(folder)
    return tally


def parse_arguments() -> argparse.Namespace:
    def words(text: str) -> list[str]:
        return text.split(",")

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("warpsmith", help="the binary")
    parser.add_argument("--target", type=words, default=TARGETS, help="comma-separated")
    parser.add_argument("--force", type=words, help="comma-separated; any is the arbiter's choice")
    parser.add_argument("--device", help="as for `warpsmith check`")
    parser.add_argument("--count", type=int, help="graphs for each target and schedule")
    parser.add_argument("--long", action="store_true", help="more graphs, and more variations")
    parser.add_argument("--convolutions", action="store_true", help="draw these, not products")
    parser.add_argument("--int8", action="store_true", help="draw the 8-bit forms of either")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument(
        "--bit-exact",
        action="store_true",
        help="draw small integers, and also want the same bits from --device and the simulator",
    )
    options = parser.parse_args()
    if options.bit_exact and not options.device:
        parser.error("--bit-exact needs the --device to compare the simulator with")
    options.count = options.count or (20 if options.long else 2)
    options.force = options.force or SCHEDULES + (VARIATIONS if options.long else [])
    return options


def main() -> int:
    options = parse_arguments()
    pairs = list(itertools.product(options.target, options.force))
    with ThreadPoolExecutor(options.jobs) as pool:
        tallies = list(pool.map(lambda pair: try_schedule(options, *pair), pairs))
    for (target, force), tally in zip(pairs, tallies, strict=True):
        if tally:
            print(f"{target:8} {force:18} {tally['passed']} of {tally.total()}")

    tried = {force for (_, force), tally in zip(pairs, tallies, strict=True) if tally}
    if untried := [force for force in options.force if force not in tried]:
        print(f"never legal: {', '.join(untried)}")
    total = sum(tallies, Counter[str]())
    print(f"{total['passed']} passed, {total['failed']} failed")
    return 1 if total["failed"] or not total else 0


if __name__ == "__main__":
    sys.exit(main())
