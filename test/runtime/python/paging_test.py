# RUN: %pytest %s
"""`--paged`. Free room holds NaN, so reading or writing it shows."""

from pathlib import Path

import numpy as np
import pytest
from onnx_text import parse, save

import warpsmith

LLAMA = Path(__file__).parents[2] / "models/Inputs/llama_decode_ts17_sdpa_f16/model.onnx"
PAGE, PAGES, WIDTH = 16, 40, 10
STEP = """
step (float16[b,6,seq,32] q, float16[b,2,seq,32] k, float16[b,2,seq,32] v,
      float16[b,2,past,32] keys, float16[b,2,past,32] values)
    => (float16[b,6,seq,32] y, float16[b,2,all,32] more_keys, float16[b,2,all,32] more_values) {
    y, more_keys, more_values = Attention<is_causal=1>(q, k, v, , keys, values)
}"""


def load(path, folder, *flags, target="sm_90a"):
    flags = ["--paged", str(PAGE), *flags]
    return warpsmith.load(warpsmith.compile(path, target, folder / "paged.ws", flags=flags), "sim")


class Server:
    """Each sequence has its own pages, in no order. Entries that it has no need of are -1."""

    def __init__(self, model, count):
        self.model, self.lengths = model, np.zeros(count, np.int32)
        self.table = np.random.default_rng(0).permutation(PAGES).reshape(-1, WIDTH)[:count]
        shapes = {info.name: (PAGES, *info.shape[1:]) for info in model.outputs}
        self.pools = {name: np.full(shapes[name], np.nan, "e") for name in model.caches}

    def run(self, counts, tokens, **changed):
        lengths = self.lengths + counts
        table = np.where(np.arange(WIDTH) * PAGE < lengths[:, None], self.table, -1)
        given = {"past_lengths": self.lengths, "new_lengths": counts, "page_table": table} | changed
        inputs = {name: np.array(value, np.int32) for name, value in given.items()}
        inputs |= {self.model.caches[name]: pool for name, pool in self.pools.items()}
        outputs = self.model(inputs | tokens, self.pools)
        self.lengths = lengths
        return outputs

    def cache(self, name, sequence):
        """As `[heads, positions, size]`."""
        pages = self.pools[name][self.table[sequence]]
        return np.concatenate(pages, 1)[:, : self.lengths[sequence]]

    def count_written(self, name):
        return (~np.isnan(self.pools[name][:, 0, :, 0])).sum()


def draw(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float16)


def draw_tokens(count):
    k, v = draw(2, count, 2, 1, 32)
    return {"q": draw(count, 6, 1, 32), "k": k, "v": v}


@pytest.mark.parametrize(
    ("target", "force", "window"),
    [
        ("sm_86", "flash-64x48-4x1warps-whole", None),
        ("sm_86", "flash-16x64-split", 20),
        ("sm_90a", "flash-16x64-cluster4", None),
        ("sm_90a", "flash-16x64-phased-4resident", None),
    ],
)
def test_attention_reads_each_sequences_pages(tmp_path, monkeypatch, target, force, window):
    monkeypatch.setenv("WARPSMITH_SIM_SMS", "16")
    graph, opset = STEP, 23
    if window:
        graph, opset = (
            STEP.replace("is_causal=1", f"is_causal=1, left_window_size={window - 1}"),
            25,
        )
    model = load(save(parse(graph, opset), tmp_path), tmp_path, "--force", force, target=target)
    server = Server(model, 4)
    for counts, spare in [([140, 0, 16, 1], 0), ([1, 5, 1, 0], 3), ([1, 1, 1, 1], 0)]:
        tokens = draw_tokens(sum(counts) + spare)
        y = server.run(counts, tokens)["y"]
        for sequence in np.flatnonzero(counts):
            end = sum(counts[: sequence + 1])
            k, v = (server.cache(name, sequence) for name in ("more_keys", "more_values"))
            new = tokens["k"][end - counts[sequence] : end, :, 0].swapaxes(0, 1)
            np.testing.assert_array_equal(k[:, -counts[sequence] :], new)
            k, v = (x[:, -(window or len(x[0])) :].astype(float).repeat(3, 0) for x in (k, v))
            weights = np.exp(tokens["q"][end - 1] @ k.mT / 32**0.5)
            expected = weights / weights.sum(-1, keepdims=True) @ v
            np.testing.assert_allclose(y[sequence], expected, atol=3e-3)
        assert server.count_written("more_values") == server.lengths.sum()


def test_sinks_over_pages(tmp_path):
    """With scores of 0 and a sink of 0, a token's result is the sum of its values over one more."""
    graph = """
    g (float16[b,2,1,32] q, float16[b,2,1,32] v, float16[b,2,past,32] values)
        => (float16[b,2,1,32] y, float16[b,2,all,32] more) {
        more = Concat<axis=2>(values, v)  k = Transpose<perm=[0,1,3,2]>(more)  s = MatMul(q, k)
        zero = Constant<value_ints=[0]>()  last = Constant<value_ints=[-1]>()
        sink = ReduceMax(q, last)  all = Concat<axis=3>(s, sink)  p = Softmax(all)
        kept = Slice(p, zero, last, last)  y = MatMul(kept, more)
    }"""
    server = Server(load(save(parse(graph), tmp_path), tmp_path, "--dim", "b=1..23"), 2)
    v = draw(23, 2, 1, 32)
    y = server.run([19, 3], {"q": 0 * v, "v": v})["y"]
    np.testing.assert_allclose(
        y, [v[:19].sum(0, float) / 20, v[19:22].sum(0, float) / 4], atol=2e-3
    )


def test_a_decoder_serves_prompts_and_tokens_together(tmp_path):
    """The reference reads each sequence whole, by itself."""
    server = Server(load(LLAMA, tmp_path, "--dim", "batch=1..48"), 3)
    dims = {"batch": 1, "seq": (1, 48), "past": 0}
    plain = warpsmith.load(
        warpsmith.compile(LLAMA, "sm_90a", tmp_path / "plain.ws", dims=dims), "sim"
    )
    texts = np.random.default_rng(1).integers(512, size=(3, 40))
    for counts in [[21, 3, 0], [1, 18, 7]]:
        news = [
            text[past:][:new] for text, past, new in zip(texts, server.lengths, counts, strict=True)
        ]
        logits = server.run(counts, {"input_ids": np.concatenate([*news, [0, 0]])[:, None]})[
            "logits"
        ]
    for sequence, length in enumerate(server.lengths):
        inputs = {name: np.zeros((1, 2, 0, 64), "e") for name in server.model.caches.values()}
        inputs["input_ids"], inputs["position_ids"] = (
            texts[[sequence], :length],
            np.arange(length)[None],
        )
        expected = plain(inputs | {"attention_mask": np.ones((1, length), np.int64)})
        np.testing.assert_allclose(logits[sequence, 0], expected["logits"][0, -1], atol=1e-2)
        for name in server.pools:
            np.testing.assert_allclose(server.cache(name, sequence), expected[name][0], atol=1e-2)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    return load(save(parse(STEP), folder), folder, "--dim", "b=1..8")


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"page_table": [[0], [PAGES]]}, f"'page_table' holds {PAGES}, which is not a page"),
        ({"page_table": [[0], [-1]]}, "'page_table' holds -1"),
        ({"page_table": [[0], [1]], "past_lengths": [0, 14]}, "would have 17 positions"),
        ({"past_lengths": [0, 2**31 - 1]}, "would have 2147483650 positions"),
        ({"past_lengths": [-1, 0]}, "'past_lengths' holds -1"),
        ({"new_lengths": [2, -3]}, "'new_lengths' holds -3"),
        ({"new_lengths": [2, 4]}, "'new_lengths' adds up to 6"),
    ],
)
def test_faults(small, changed, message):
    server = Server(small, 2)
    with pytest.raises(warpsmith.FaultError, match=message):
        server.run([2, 3], draw_tokens(5), **changed)
    server.run([2, 3], draw_tokens(5))


def test_pools_that_are_not_given_as_outputs_are_copied(small):
    pool, tokens = draw(3, 2, PAGE, 32), draw_tokens(1)
    tables = {"past_lengths": [5], "new_lengths": [1], "page_table": [[2]]}
    inputs = {name: np.int32(value) for name, value in tables.items()}
    keys = small(inputs | tokens | {"keys": pool, "values": pool})["more_keys"]
    pool[2, :, 5] = tokens["k"][0, :, 0]
    np.testing.assert_array_equal(keys, pool)


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        ("g (float[b,4] x) => (float[b,4] y) { y = Neg(x) }", "no output appends rows"),
        (STEP.replace("[b,", "[1,"), "must have a dynamic batch"),
        (STEP.replace("seq", "2"), "must be able to add one position"),
        (STEP.replace("step (", "step (int64[1,seq] position_ids, "), "one position for each"),
        (
            STEP.replace("step (", "step (float[b,4] state, ")
            .replace("=> (", "=> (float[b,4] next, ")
            .replace("y, more_keys,", "next = Neg(state)  y, more_keys,"),
            "input 'state' and an output hold a state",
        ),
        (STEP.replace(",32]", ",20]"), "multiples of 16 bytes"),
        (
            """g (float[b,s,8] x, float[b,p,8] past) => (float[b,1,8] y, float[b,t,8] all) {
                all = Concat<axis=1>(past, x)  axes = Constant<value_ints=[1]>()
                y = ReduceSum(all, axes) }""",
            "cannot be paged: the kernel of node",
        ),
        (
            STEP.replace(
                "y, more",
                "n = Shape<start=2, end=3>(keys)  p = CastLike(n, q)  r = Add(q, p)  y, more",
            ).replace(">(q, k", ">(r, k"),
            "export the model with an input 'position_ids'",
        ),
    ],
)
def test_refusals(tmp_path, graph, message):
    with pytest.raises(warpsmith.CompileError, match=message):
        load(save(parse(graph), tmp_path), tmp_path)
