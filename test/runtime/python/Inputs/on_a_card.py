"""What only a card can show. Each scenario takes a process of its own: `on_a_card.py NAME`."""

import gc
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx_text
import torch

import warpsmith

FOLDER = tempfile.TemporaryDirectory()
TABLE = np.random.default_rng(0).normal(size=(1000, 64)).astype(np.float32)
LOOKUP = "g (int64[n] ids) => (float[n, 64] y) { y = Gather(table, ids) }"


def build(graph, *flags, **weights):
    folder = Path(tempfile.mkdtemp(dir=FOLDER.name))
    path = onnx_text.save(onnx_text.parse(graph, weights=weights), folder)
    return warpsmith.compile(path, flags=flags)


def ids(value):
    return {"ids": torch.full([8], value, device="cuda")}


def assert_row(y, row):
    np.testing.assert_array_equal(y.cpu().numpy(), TABLE[[row] * 8])


def keep_the_stream_busy():
    torch.cuda._sleep(500_000_000)


@contextmanager
def raises(kind, words):
    try:
        yield
    except kind as error:
        assert words in str(error), error
    else:
        raise AssertionError(f"no {kind.__name__} with {words!r}")


def fault_of_a_queued_run():
    model, good, bad = warpsmith.load(build(LOOKUP, table=TABLE)), ids(3), ids(4321)
    model(good)
    keep_the_stream_busy()
    model(bad)
    model.check()
    assert not torch.cuda.current_stream().query()
    with raises(warpsmith.FaultError, "4321"):
        model.synchronize()
    for ask in (model.check, lambda: model(good)):
        model(bad)
        torch.cuda.synchronize()
        with raises(warpsmith.FaultError, "4321"):
            ask()
    assert_row(model(good)["y"], 3)
    model.synchronize()


def fault_of_a_graph():
    model, inputs = warpsmith.load(build(LOOKUP, table=TABLE)), ids(4321)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = model(inputs)["y"]
    with torch.cuda.stream(torch.cuda.Stream()):
        graph.replay()
        with raises(warpsmith.FaultError, "4321"):
            model.synchronize()
    inputs["ids"].fill_(5)
    graph.replay()
    model.synchronize()
    assert_row(y, 5)


def faults_of_two_threads():
    model = warpsmith.load(build(LOOKUP, table=TABLE))

    def count_faults(value):
        faults = 0
        with torch.cuda.stream(torch.cuda.Stream()):
            for _ in range(300):
                model(ids(value))
                try:
                    model.synchronize()
                except warpsmith.FaultError:
                    faults += 1
        return faults

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(count_faults, [3, 4321])) == [0, 300]


def end_with_runs_queued():
    bundle, inputs = build(LOOKUP, table=TABLE), ids(3)
    for closes in (True, False):
        with torch.cuda.stream(stream := torch.cuda.Stream()):
            model = warpsmith.load(bundle)
            keep_the_stream_busy()
            y = model(inputs)["y"]
            assert not stream.query()
            if closes:
                model.close()
            del model
            assert stream.query()
            assert_row(y, 3)

    model = warpsmith.load(bundle)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = model(inputs)["y"]
    del model
    gc.collect()
    other = warpsmith.load(build(LOOKUP, table=-TABLE))
    graph.replay()
    assert_row(y, 3)
    keep_the_stream_busy()
    other(inputs)


def end_during_a_capture():
    bundle, x = build(LOOKUP, table=TABLE), torch.ones(4, device="cuda")

    def in_a_thread(end):
        thread = threading.Thread(target=end)
        thread.start()
        thread.join()

    for call in (lambda end: end(), in_a_thread):
        models = [warpsmith.load(bundle) for _ in range(2)]
        for index in range(2):
            models[index](ids(3))
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            y = x + 1
            call(models[0].close)
            call(models.clear)
            y = y * 2
        graph.replay()
        assert y.tolist() == [4] * 4


def devices_and_versions():
    bundle = build(LOOKUP, table=TABLE)
    torch.cuda.set_device(card := torch.cuda.device_count() - 1)
    for device in (None, "cuda", f"cuda:{card}", torch.device("cuda", card)):
        model = warpsmith.load(bundle, device)
        assert model.device == str(card)
        y = torch.zeros(8, 64, device="cuda")
        model(ids(3), {"y": y})
        assert y._version == 1
        assert_row(y, 3)


def green_contexts():
    """Yields a small partition's SM count, context and stream, with and without co-scheduling."""
    from cuda.bindings import driver

    def call(function, *arguments):
        status, *results = function(*arguments)
        assert not status, (function, status)
        return results[0] if len(results) == 1 else results

    card = call(driver.cuDeviceGet, 0)
    sms = driver.CUdevResourceType.CU_DEV_RESOURCE_TYPE_SM
    whole = call(driver.cuDeviceGetDevResource, card, sms)
    for count, ignores_coscheduling in ((8, 0), (2, 1), (16, 1)):
        groups = call(driver.cuDevSmResourceSplitByCount, 1, whole, ignores_coscheduling, count)[0]
        description = call(driver.cuDevResourceGenerateDesc, groups[:1], 1)
        green = call(driver.cuGreenCtxCreate, description, card, 1)
        stream = call(driver.cuGreenCtxStreamCreate, green, 1, 0)
        context = call(driver.cuCtxFromGreenCtx, green)
        yield count, context, torch.cuda.ExternalStream(int(stream))


def check_in_green_contexts(graph, force, **shapes):
    """A model is loaded in each context, and one from outside is run on each one's stream."""
    from cuda.bindings import driver

    bundle = build(graph, "--force", force)
    inputs = {name: torch.randn(shape, device="cuda").half() / 4 for name, shape in shapes.items()}
    outside = warpsmith.load(bundle)
    expected = outside(inputs)["y"].cpu()
    for count, context, stream in green_contexts():
        for is_inside in (True, False):
            try:
                if is_inside:
                    driver.cuCtxPushCurrent(context)
                    try:
                        model = warpsmith.load(bundle)
                    finally:
                        driver.cuCtxPopCurrent()
                with torch.cuda.stream(stream):
                    y = (model if is_inside else outside)(inputs)["y"]
                stream.synchronize()
                torch.testing.assert_close(y.cpu(), expected, atol=1e-2, rtol=1e-2)
                print(count, is_inside, "ran")
            except warpsmith.Error as error:
                print(count, is_inside, error)
                assert "cluster8" in force or "split8" in force
                assert "clusters of 8 blocks" in str(error)


def check_product(force, m, n, k):
    graph = (
        f"g (float16[{m},{k}] a, float16[{k},{n}] b) => (float16[{m},{n}] y) {{y = MatMul(a, b)}}"
    )
    check_in_green_contexts(graph, force, a=(m, k), b=(k, n))


def check_attention(force, queries):
    q, kv = f"float16[1,8,{queries},64]", "float16[1,8,2048,64]"
    graph = f"g ({q} q, {kv} k, {kv} v) => ({q} y) {{ y = Attention(q, k, v) }}"
    keys = (1, 8, 2048, 64)
    check_in_green_contexts(graph, force, q=(1, 8, queries, 64), k=keys, v=keys)


SCENARIOS = {
    "fault-queued": fault_of_a_queued_run,
    "fault-graph": fault_of_a_graph,
    "fault-threads": faults_of_two_threads,
    "end-queued": end_with_runs_queued,
    "end-capture": end_during_a_capture,
    "devices": devices_and_versions,
    "green-persistent": lambda: check_product("wgmma-pingpong", 2048, 2048, 256),
    "green-multicast": lambda: check_product("wgmma-cluster2x1", 2048, 2048, 256),
    "green-split": lambda: check_product("wgmma-split8", 64, 256, 4096),
    "green-attention": lambda: check_attention("flashwgmma", 2048),
    "green-decode": lambda: check_attention("flash-cluster8", 1),
}

if __name__ == "__main__":
    with FOLDER:
        SCENARIOS[sys.argv[1]]()
