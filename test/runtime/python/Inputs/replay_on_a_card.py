"""A card's driver replays graphs with the bits of separate launches: `replay_on_a_card.py NAME`."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import torch
from on_a_card import FOLDER, build, keep_the_stream_busy, raises
from torch.testing import assert_close

import warpsmith

RANDOM = np.random.default_rng(0)
FOUND = ", int64[1, ?] z", "z = NonZero(ids)"


def load_pair(*flags, rows="1..4096", width=128, depth=20, more=("", "")):
    """A model that replays and logs, and one that does neither. Each launch depends on the last."""
    layers = " ".join(
        f"a{i} = MatMul(x{i}, w)  x{i + 1} = LayerNormalization(a{i}, gain)" for i in range(depth)
    )
    graph = f"""g (int64[n] ids) => (float16[n, {width}] x{depth} {more[0]}) {{
        x0 = Gather(table, ids) {layers} {more[1]}
    }}"""
    shapes = {"table": (64, width), "w": (width, width)}
    weights = {name: RANDOM.normal(size=shape).astype(np.float16) for name, shape in shapes.items()}
    bundle = build(graph, "--dim", f"n={rows}", *flags, gain=np.ones(width, np.float16), **weights)
    os.environ.update(WARPSMITH_LOG="1", WARPSMITH_NO_REPLAY="0")
    replayed = warpsmith.load(bundle)
    os.environ.update(WARPSMITH_LOG="0", WARPSMITH_NO_REPLAY="1")
    return replayed, warpsmith.load(bundle)


def draw(rows, below=64):
    return {"ids": torch.from_numpy(RANDOM.integers(0, below, rows)).cuda()}


def assert_same(ours, expected):
    assert_close(ours, expected, atol=0, rtol=0)


def compare(models, calls):
    """The card is busy meanwhile, so graphs are updated while their earlier launches wait."""
    replayed, plain = models
    keep_the_stream_busy()
    results = [replayed(inputs) for inputs in calls]
    replayed.close()
    assert_same(results, [plain(inputs) for inputs in calls])


def sizes_that_depend_on_data():
    replayed, plain = load_pair(more=FOUND)
    for stream in (torch.cuda.current_stream(), torch.cuda.Stream()):
        with torch.cuda.stream(stream):
            for inputs in [*(draw(50, 3) for _ in range(8)), draw(9, 1), draw(100)]:
                ours = replayed(inputs)
                assert_same(ours["z"], inputs["ids"].nonzero().T)
                assert_same(ours, plain(inputs))


def inside_a_capture():
    (replayed, plain), inputs = load_pair(), draw(7)
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        for _ in range(4):
            replayed(inputs)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
        results = [replayed(inputs) for _ in range(4)]
    for _ in range(3):
        inputs["ids"].copy_(draw(7)["ids"])
        graph.replay()
        assert_same([*results, replayed(inputs)], [plain(inputs)] * 5)


def more_streams_than_are_kept():
    (replayed, plain), calls, results = load_pair(), [draw(7) for _ in range(4)], []
    streams = [torch.cuda.Stream() for _ in range(20)]
    for stream in streams + streams[:2]:
        with torch.cuda.stream(stream):
            keep_the_stream_busy()
            results.append([replayed(inputs) for inputs in calls])
    torch.cuda.synchronize()
    assert_same(results, [[plain(inputs) for inputs in calls]] * len(results))


def threads_beside_a_capture():
    (replayed, plain), calls = load_pair(), [draw(7) for _ in range(14)]
    streams = [torch.cuda.Stream() for _ in range(2)]

    def run(stream, model=replayed):
        with torch.cuda.stream(stream):
            return [model(inputs) for inputs in calls]

    # While these live, PyTorch has memory for each stream. Asking for more would end the capture.
    expected = [run(stream, plain) for stream in streams]
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()), ThreadPoolExecutor(2) as pool:
        captured, results = replayed(calls[0]), list(pool.map(run, streams))
    graph.replay()
    torch.cuda.synchronize()
    assert_same([captured, results], [expected[0][0], expected])


def a_fault_in_a_graph():
    (replayed, plain), good = load_pair(), draw(3)
    for _ in range(4):
        replayed(good)
    replayed({"ids": good["ids"] * 0 + 77})
    with raises(warpsmith.FaultError, "77"):
        replayed.synchronize()
    assert_same(replayed(good), plain(good))


def as_foreign(tensor):
    """Hides that it is PyTorch's, so that only DLPack can read it."""

    def empty(shape, dtype):
        return as_foreign(tensor.new_empty(shape, dtype=getattr(torch, dtype)))

    return SimpleNamespace(
        tensor=tensor,
        __dlpack__=tensor.__dlpack__,
        __dlpack_device__=tensor.__dlpack_device__,
        __array_namespace__=lambda: SimpleNamespace(empty=empty),
    )


def dlpack_tensors_that_are_still_being_written():
    for replayed, plain in (load_pair(), load_pair(more=FOUND)):
        for _ in range(5):
            ids, inputs = draw(9)["ids"], draw(9, 3)
            with torch.cuda.stream(torch.cuda.Stream()):
                keep_the_stream_busy()
                ours = replayed({"ids": as_foreign(ids.copy_(inputs["ids"]))})
            assert_same({name: each.tensor for name, each in ours.items()}, plain(inputs))


def compare_forced(force, width, least, most):
    models = load_pair("--force", force, rows=f"{least}..{most}", width=width, depth=3)
    compare(models, [draw(rows) for rows in RANDOM.integers(least, most, 40)])


SCENARIOS = {
    "addresses": lambda: compare(load_pair(), [draw(7) for _ in range(30)]),
    "shapes": lambda: compare(load_pair(), [draw(int(2**n)) for n in RANDOM.uniform(0, 12, 80)]),
    "clusters": lambda: compare_forced("wgmma-cluster2x1", 256, 256, 2048),
    "split": lambda: compare_forced("wgmma-split4", 1024, 1, 64),
    "found": sizes_that_depend_on_data,
    "capture": inside_a_capture,
    "streams": more_streams_than_are_kept,
    "threads": threads_beside_a_capture,
    "faults": a_fault_in_a_graph,
    "dlpack": dlpack_tensors_that_are_still_being_written,
}

if __name__ == "__main__":
    with FOLDER:
        SCENARIOS[sys.argv[1]]()
