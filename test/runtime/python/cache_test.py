# RUN: %pytest %s
"""Caches grow in place. Unused room holds NaN, so reading or writing it shows."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx_text import parse, save

import warpsmith

STEP = """
step (float16[b,4,seq,64] q, float16[b,2,seq,64] k, float16[b,2,seq,64] v,
      float16[b,2,past,64] keys, float16[b,2,past,64] values)
    => (float16[b,4,seq,64] y, float16[b,2,all,64] more_keys, float16[b,2,all,64] more_values) {
    y, more_keys, more_values = Attention(q, k, v, , keys, values)
}"""
LLAMA = Path(__file__).parents[2] / "models/Inputs/llama_decode_ts17_sdpa_f16"
CAPACITY = 300


def load(folder, graph, *flags, target="sm_90a"):
    return warpsmith.load(warpsmith.compile(save(parse(graph), folder), target, flags=flags), "sim")


def draw(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float16)


def attend(q, k, v):
    q, k, v = q.astype(float), k.repeat(2, 1).astype(float), v.repeat(2, 1).astype(float)
    weights = np.exp(q @ k.mT / 8)
    return weights / weights.sum(-1, keepdims=True) @ v


def with_room(cache):
    buffer = np.full((*cache.shape[:2], CAPACITY, 64), np.nan, cache.dtype)
    buffer[:, :, : cache.shape[2]] = cache
    return buffer


def check_step(model, batch, past, seq, in_place=True, dtype=np.float16):
    total = past + seq
    q = draw(batch, 4, seq, 64).astype(dtype)
    keys, values = draw(2, batch, 2, total, 64).astype(dtype)
    inputs = {"q": q, "k": keys[:, :, past:], "v": values[:, :, past:]}
    sources = {"keys": with_room(keys[:, :, :past]), "values": with_room(values[:, :, :past])}
    targets = sources if in_place else {name: with_room(keys[:, :, :0]) for name in sources}
    if model.inputs[-1].name == "past_length":
        inputs["past_length"] = np.int64([past])
        past = total = CAPACITY
    inputs |= {name: buffer[:, :, :past] for name, buffer in sources.items()}
    outputs = model(inputs, {f"more_{name}": t[:, :, :total] for name, t in targets.items()})

    np.testing.assert_allclose(outputs["y"], attend(q, keys, values), atol=4e-3)
    np.testing.assert_array_equal(targets["keys"], with_room(keys))
    np.testing.assert_array_equal(targets["values"], with_room(values))


@pytest.mark.parametrize("length", [(), ("--device-length",)])
@pytest.mark.parametrize(
    ("target", "force"),
    [
        ("sm_90a", "flashwgmma-64x64"),
        ("sm_86", "flash-16x64-split"),
        ("sm_90a", "flash-16x64-phased-4resident"),
    ],
)
def test_a_cache_grows(tmp_path, target, force, length):
    model = load(tmp_path, STEP, "--force", force, "--dim", "seq=1..80", *length, target=target)
    assert model.caches == {"more_keys": "keys", "more_values": "values"}
    for batch, past, seq in [(1, 0, 70), (2, 1, 1), (1, 130, 3), (1, CAPACITY - 1, 1)]:
        check_step(model, batch, past, seq)
    check_step(model, 2, 9, 2, in_place=False)


@pytest.mark.parametrize("length", [(), ("--device-length",)])
@pytest.mark.parametrize(
    ("dtype", "precision"), [(np.float16, ()), (np.float32, ("--precision", "f16"))]
)
def test_a_step_in_place_does_not_grow_with_the_cache(
    tmp_path, monkeypatch, capfd, length, dtype, precision
):
    monkeypatch.setenv("WARPSMITH_LOG", "1")
    graph = STEP.replace("float16", "float") if precision else STEP
    model = load(tmp_path, graph, "--dim", "seq=1", *length, *precision)

    def blocks_that_append(past, in_place):
        check_step(model, 1, past, 1, in_place, dtype)
        (line,) = [line for line in capfd.readouterr().err.splitlines() if "rows-" in line]
        return int(line.split("grid ")[1].split("x")[0])

    assert blocks_that_append(290, True) == blocks_that_append(1, True)
    assert blocks_that_append(290, True) < blocks_that_append(290, False)


@pytest.mark.parametrize(("size", "kernel"), [(64, "attention"), (320, "matmul")])
def test_a_narrowed_model_attends_to_its_cache_in_tf32(tmp_path, size, kernel):
    path = save(parse(STEP.replace("float16", "float").replace("64", str(size))), tmp_path)

    def code(precision):
        out = tmp_path / f"{precision}.ws"
        warpsmith.compile(path, "sm_86", out, dims={"b": 1, "seq": 16}, precision=precision)
        return [file.read_text() for file in sorted(out.glob(f"*/{kernel}*.ptx"))]

    assert code("bf16") == code("tf32") != code(None)


def test_weights_that_are_rounded_to_16_bits_still_fuse_over_an_f32_cache(tmp_path):
    graph = """
    g (float[seq,64] q, float[seq,64] new, float[past,64] keys) => (float[] y, float[] more) {
        more = Concat<axis=0>(keys, new)
        turned = Transpose(more)
        scores = MatMul(q, turned)
        weights = Softmax(scores)
        rounded = Cast<to=10>(weights)
        widened = Cast<to=1>(rounded)
        y = MatMul(widened, more)
    }"""
    bundle = warpsmith.compile(save(parse(graph), tmp_path), "sm_86", precision="f16")
    assert list(bundle.glob("*/attention*.ptx"))
    q, keys = draw(3, 64).astype(np.float32) / 8, draw(20, 64).astype(np.float32)
    y = warpsmith.load(bundle, "sim")({"q": q, "new": keys[17:], "keys": keys[:17]})["y"]
    weights = np.exp(q @ keys.T)
    np.testing.assert_allclose(y, weights / weights.sum(-1, keepdims=True) @ keys, atol=4e-3)


def test_an_exported_decoder_generates_from_one_bundle(tmp_path):
    """The prompt is the case's past, and tokens follow one by one."""
    given = {path.stem: np.load(path) for path in (LLAMA / "alt/inputs").glob("*.npy")}
    bundle = warpsmith.compile(
        LLAMA / "model.onnx", "sm_90a", tmp_path / "llama.ws", dims={"seq": (1, 4), "batch": 3},
        flags=["--device-length"],
    )  # fmt: skip
    model = warpsmith.load(bundle, "sim")
    caches = {name: with_room(given[source]) for name, source in model.caches.items()}
    inputs = {model.caches[name]: cache for name, cache in caches.items()}
    past, mask = given["past_key_values.0.key"].shape[2], given["attention_mask"]
    inputs["attention_mask"] = np.pad(mask, [(0, 0), (0, CAPACITY - mask.shape[1])])

    expected = np.load(LLAMA / "alt/expected/logits.npy")
    for new in (slice(0, 2), slice(2, 3), slice(3, 4)):
        inputs |= {name: given[name][:, new] for name in ("input_ids", "position_ids")}
        logits = model(inputs | {"past_length": np.int64([past + new.start])}, caches)["logits"]
        assert np.linalg.norm(logits - expected[:, new]) < 5e-3 * np.linalg.norm(expected[:, new])


def test_a_long_prompt_gives_what_it_does_without_a_capacity(tmp_path):
    """Its mask has spans, and TMA could read past its last key."""
    seq, past = 150, 130
    dims = {"batch": 1, "seq": seq}
    plain, roomy = (
        warpsmith.load(
            warpsmith.compile(
                LLAMA / "model.onnx", "sm_90a", tmp_path / name, dims=dims, flags=flags
            ),
            "sim",
        )
        for name, flags in [
            ("plain.ws", []),
            ("roomy.ws", ["--device-length", "--force", "flashwgmma"]),
        ]
    )
    positions = np.arange(past, past + seq)[None]
    mask = (np.arange(CAPACITY)[None] > 2).astype(np.int64)
    inputs = {"input_ids": positions, "position_ids": positions}
    pasts = dict(zip(plain.caches.values(), draw(4, 1, 2, past, 64), strict=True))
    expected = plain(inputs | pasts | {"attention_mask": mask[:, : past + seq]})["logits"]

    inputs |= {name: with_room(cache) for name, cache in pasts.items()}
    inputs |= {"attention_mask": mask, "past_length": np.int64([past])}
    logits = roomy(inputs, {name: inputs[source] for name, source in roomy.caches.items()})[
        "logits"
    ]
    np.testing.assert_allclose(logits, expected, atol=3e-2)


def test_buffers_that_do_not_suit_are_refused(tmp_path):
    model = load(tmp_path, STEP, "--dim", "seq=1", "--dim", "b=1")
    inputs = {"q": draw(1, 4, 1, 64), "k": draw(1, 2, 1, 64), "v": draw(1, 2, 1, 64)}

    def step(keys, values):
        past = {"keys": keys[:, :, :3], "values": values[:, :, :3]}
        model(inputs | past, {"more_keys": keys[:, :, :4], "more_values": values[:, :, :4]})

    with pytest.raises(
        warpsmith.Error, match="'values' has stride 576 on axis 1, but it must be 512"
    ):
        step(draw(1, 2, 8, 64), draw(1, 2, 9, 64))
    both = draw(1, 2, 2, 8, 64)
    with pytest.raises(warpsmith.Error, match="interleaved"):
        step(both[:, :, 0], both[:, :, 1])


@pytest.mark.parametrize("length", [1, -5, -(2**63), 9, 2**40])
def test_a_length_out_of_range_is_a_fault(tmp_path, length):
    graph = "g (float[past,4] x, float[1,4] new) => (float[n,4] y) { y = Concat<axis=0>(x, new) }"
    model = load(tmp_path, graph, "--device-length", "--dim", "past=2..20")
    memory = np.zeros((3, 9, 4), np.float32)
    inputs = {"x": memory[1], "new": np.ones((1, 4), np.float32)}
    with pytest.raises(warpsmith.FaultError, match=f"'past_length' holds {length}"):
        model(inputs | {"past_length": np.int64([length])}, {"y": memory[1]})
    assert not memory.any()


@pytest.mark.parametrize("outer", ["1,", ""])
def test_the_capacity_is_read_from_a_cache_that_shows_it(tmp_path, outer):
    graph = f"""
    g (float16[{outer}past,8] a, float16[2,past,8] b, float16[{outer}1,8] u, float16[2,1,8] v)
        => (float16[{outer}n,8] more_a, float16[2,n,8] more_b) {{
        more_a = Concat<axis=-2>(a, u)
        more_b = Concat<axis=-2>(b, v)
    }}"""
    a, b = draw(1, 9, 8) if outer else draw(9, 8), draw(2, 9, 8)
    new, expected = {"u": a[..., :1, :].copy(), "v": b[:, :1].copy()}, (a.copy(), b.copy())
    for cache in expected:
        cache[..., 3, :] = cache[..., 0, :]
    outputs = {"more_a": a[..., :4, :], "more_b": b[:, :4]}
    load(tmp_path, graph)(new | {"a": a[..., :3, :], "b": b[:, :3]}, outputs)
    np.testing.assert_array_equal(a, expected[0])
    np.testing.assert_array_equal(b, expected[1])


def test_a_cache_whose_length_has_another_name_is_reported(tmp_path):
    model = onnx.load(LLAMA / "model.onnx")
    del model.graph.value_info[:]
    for tensor in model.graph.input:
        if tensor.name.startswith("past_key_values.1"):
            tensor.type.tensor_type.shape.dim[2].dim_param = "other"
    path, dims = save(model, tmp_path), {"batch": 1, "seq": 1}
    cause = "'past_key_values.1.key' cannot grow in place, as its length is other and the first"
    with pytest.warns(UserWarning, match=cause):
        warpsmith.compile(path, "sm_86", dims=dims)
    with pytest.raises(warpsmith.CompileError, match=cause):
        warpsmith.compile(path, "sm_86", dims=dims, flags=["--device-length"])


def test_a_capacity_without_room_is_refused(tmp_path):
    model = load(tmp_path, STEP, "--device-length", "--dim", "seq=3", "--dim", "past=0..20")
    new, cache = draw(1, 2, 3, 64), draw(1, 2, 2, 64)
    inputs = {"q": draw(1, 4, 3, 64), "k": new, "v": new, "past_length": np.int64([0])}
    with pytest.raises(
        warpsmith.Error, match=r"capacity = 2, but the bundle was compiled for 3\.\.23"
    ):
        model(inputs | {"keys": cache, "values": cache})


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        ("(float[n,4] x) => (float[n,4] y) { y = Relu(x) }", "no output appends rows"),
        (
            "(float[n,4] x, float[1,4] z) => (float[m,4] y, float[n,4] r)"
            "{ y = Concat<axis=0>(x, z) r = Relu(x) }",
            "output 'r' is no cache, and has the extent n",
        ),
    ],
)
def test_a_length_that_the_host_needs_stays_there(tmp_path, graph, cause):
    with pytest.raises(warpsmith.CompileError, match=cause):
        load(tmp_path, "model " + graph, "--device-length")


STATIC = """
step (float16[1,2,40,8] cache, float16[1,2,1,8] new, int64[1,1] at)
    => (float16[1,2,40,8] next, float16[1,2,1,8] y) {{
    old = Transpose<perm=[2,0,1,3]>(cache)  row = Transpose<perm=[2,0,1,3]>(new)
    written = ScatterND(old, at, row)  next = Transpose<perm=[1,2,0,3]>(written)
    axes = Constant<value_ints=[2]>()  y = ReduceMax({read}, axes)
}}"""


@pytest.mark.parametrize("in_place", [True, False])
def test_a_static_cache_is_updated(tmp_path, in_place):
    model = load(tmp_path, STATIC.format(read="next"))
    assert model.caches == {"next": "cache"}
    cache, new = draw(1, 2, 40, 8), draw(1, 2, 1, 8) + 9
    expected = np.concatenate([cache[:, :, :7], new, cache[:, :, 8:]], 2)
    inputs = {"cache": cache, "new": new, "at": np.int64([[7]])}
    outputs = model(inputs, {"next": cache} if in_place else {})
    np.testing.assert_array_equal(outputs["next"], expected)
    np.testing.assert_array_equal(outputs["y"], new)
    assert np.array_equal(cache, expected) == in_place


def test_an_input_whose_old_values_are_read_is_no_cache(tmp_path):
    assert load(tmp_path, STATIC.format(read="cache")).caches == {}
