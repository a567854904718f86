# RUN: %pytest %s
"""Every part of `graph.attention` through each schedule, on the simulator, against NumPy.

The ops are written by hand, so a test reaches exactly the attributes that it names. The simulated
card has four SMs, so persistent blocks loop.
"""

import numpy as np
import pytest
from commands import warpsmith

FAMILIES = [
    "flash-64x32-4x1warps-whole",
    "flashwgmma-128x64",
    "flashtma-64x32",
    "flashtcgen05-256x32",
]
SPLITS = [
    "flash-16x64-1x4warps-split-exact-4resident",
    "flash-16x64-cluster4",
    "flash-16x64-phased-4resident",
]
LIMITS = {"f16": 1e-3, "bf16": 8e-3, "f32": 2e-6}
ELEMENTS = {"float16": "f16", "float32": "f32", "int8": "i8", "int32": "i32", "int64": "i64"}

ADD_BIAS = """score {
^bb0(%score: f32):
  %bias = graph.load 3[keys*i2 + i3] : f32
  %sum = arith.addf %score, %bias : f32
  graph.yield %sum : f32
} then"""


class Attention:
    """Two key heads, each shared by `group` query heads. Rows are padded with NaN to 16 bytes."""

    def __init__(self, folder, queries, keys, depth=64, values=None, group=1, type="f16"):
        self.folder, self.type, self.group = folder, type, group
        self.depth, self.values = depth, values or depth
        self.fewest_keys = 1
        self.query, self.key = np.ogrid[:queries, :keys]
        self.q = self._draw(1, (2, group, queries), self.depth)
        self.k = self._draw(2, (2, 1, keys), self.depth)
        self.v = self._draw(3, (2, 1, keys), self.values)

    def _draw(self, seed, shape, size):
        """Multiples of 1/32, which every type holds exactly, unless the type is f32."""
        x = np.random.default_rng(seed).standard_normal((*shape, -(-size // 8) * 8))
        x = x if self.type == "f32" else np.round(x * 32) / 32
        x[..., size:] = np.nan
        return x.astype(np.float16 if self.type == "f16" else np.float32)

    def expected(self, bias=0, live=True):
        q, k = (x[..., : self.depth].astype(float) for x in (self.q, self.k))
        scores = np.where(live, q @ k.swapaxes(-1, -2) * 0.125 + bias, -np.inf)
        with np.errstate(invalid="ignore"):
            weights = np.exp(scores - scores.max(-1, keepdims=True))
        return weights / weights.sum(-1, keepdims=True) @ self.v[..., : self.values].astype(float)

    def _text(self, clauses, score, extras):
        def tensor(*shape, element=self.type):
            return f"!graph.tensor<[{', '.join(map(str, shape))}] x {element}>"

        group, width, pitch = self.group, self.q.shape[-1], self.v.shape[-1]
        types = [tensor(2, group, "queries", width), tensor(2, 1, "keys", width)]
        types += [tensor(2, 1, "keys", pitch)]
        types += [tensor(*x.shape, element=ELEMENTS[x.dtype.name]) for x in extras]
        names = [f"%x{index}" for index in range(len(types))]
        result = tensor(2, group, "queries", self.values)
        return f"""
        func.func @model({", ".join(f"{n}: {t}" for n, t in zip(names, types, strict=True))})
            -> {result} {{
          %y = graph.attention({", ".join(names)}) over [2, {group}, queries, {self.values}]
              keys keys depth {self.depth} q <0[{width}*queries*({group}*i0 + i1)] by [{width}, 1]>
              k <1[{width}*keys*i0] by [{width}, 1]> v <2[{pitch}*keys*i0] by [{pitch}, 1]>
              scale 0.125 {clauses} : ({", ".join(types)}) -> {result} {score} {{
          ^bb0(%y: f32):
            graph.store %y to 0[{self.values}*(queries*({group}*i0 + i1) + i2) + i3] : f32
          }}
          return %y : {result}
        }}"""

    def check(self, force, expected, clauses="", score="", extras=(), target="sm_90a"):
        model, bundle = self.folder / "model.mlir", self.folder / "model.ws"
        inputs, outputs = self.folder / "inputs", self.folder / "outputs"
        target = "sm_100a" if "tcgen05" in force else target
        model.write_text(self._text(clauses, score, extras))
        inputs.mkdir()
        for index, array in enumerate([self.q, self.k, self.v, *extras]):
            np.save(inputs / f"input{index}.npy", array)
        dims = ["--dim", f"queries={self.query.size}", "--dim", f"keys={self.fewest_keys}..4096"]
        warpsmith("compile", model, "--target", target, "--force", force, *dims, "-o", bundle)
        warpsmith("run", bundle, "--device", "sim", "--inputs", inputs, "--outputs", outputs)

        (actual,) = (np.load(file) for file in outputs.iterdir())
        assert np.array_equal(np.isnan(actual), np.isnan(expected))
        error = np.linalg.norm(np.nan_to_num(actual - expected))
        assert error <= LIMITS[self.type] * np.linalg.norm(np.nan_to_num(expected))


@pytest.fixture
def attention(tmp_path):
    return lambda *sizes, **options: Attention(tmp_path, *sizes, **options)


@pytest.mark.parametrize(
    ("force", "size"),
    [
        ("flash-128x64-4x1warps", 128),
        ("flash-32x64-2x2warps-whole", 64),
        ("flashwgmma-64x64-2resident", 64),
        ("flashwgmma-128x176-exact", 128),
        ("flashwgmma-192x128-lazy", 64),
        ("flashwgmma-128x80", 256),
        ("flashwgmma-192x192-ss", 64),
        ("flashtma-128x64-8x1warps", 128),
        ("flashtcgen05-256x128-lazy", 64),
        ("flashtcgen05-256x64-exact", 128),
        ("flashtcgen05-128x64", 256),
    ],
)
def test_tiles(attention, force, size):
    op = attention(200, 390, size, group=2, type="bf16")
    op.check(force, op.expected())


@pytest.mark.parametrize("force", FAMILIES)
@pytest.mark.parametrize(("depth", "values"), [(72, 72), (5, 131)])
def test_head_sizes(attention, force, depth, values):
    op = attention(37, 70, depth, values)
    op.check(force, op.expected())


@pytest.mark.parametrize("force", FAMILIES)
def test_causal_with_dead_rows(attention, force):
    """The diagonal ends at the bottom right, so the first queries have no keys."""
    op = attention(400, 250, 32, group=3)
    op.check(force, op.expected(live=op.key <= op.query - 150), "where [keys - queries + i2 - i3]")


@pytest.mark.parametrize("force", FAMILIES)
def test_sliding_window(attention, force):
    op = attention(300, 300, 32)
    live = (op.key <= op.query + 3) & (op.key >= op.query - 200)
    op.check(force, op.expected(live=live), "where [i2 - i3 + 3, i3 - i2 + 200]")


@pytest.mark.parametrize("force", FAMILIES)
@pytest.mark.parametrize("rise", [0.5, 2, 60])
def test_scores_that_outgrow_a_lazy_maximum(attention, force, rise):
    """Some queries meet ever larger scores: within f16, beyond it, and beyond f32."""
    op = attention(130, 330, 32)
    op.q[..., 0] = 0
    op.q[:, :, 3::40, 0] = 8
    op.k[..., 0] = op.key // 20 * rise
    op.check(f"{force}-lazy", op.expected(live=op.key <= op.query + 200), "where [i2 - i3 + 200]")


@pytest.mark.parametrize("force", FAMILIES)
@pytest.mark.parametrize("keys", [330, 520])
def test_unmasked_scores_that_rise_and_fall(attention, force, keys):
    """With few keys a kernel cannot turn wary, and starts over."""
    op = attention(70, keys, 32)
    op.q[..., 0] = 8
    op.k[..., 0] = 30 - abs(op.key - 160) // 5
    op.check(f"{force}-lazy", op.expected())


@pytest.mark.parametrize("force", FAMILIES)
@pytest.mark.parametrize("type", ["f16", "bf16"])
def test_a_wary_warp_follows_scores_up_and_down(attention, force, type):
    """Some warps turn wary without failing and some by failing, for one step or for all."""
    op = attention(130, 520, 32, type=type)
    op.q[..., 0] = op.query[:, 0] // 16 % 4 * 4
    op.k[..., 0] = np.array([0, 6, 6, 11, 40, 11, 6, 6, 0])[op.key // 64]
    op.check(f"{force}-lazy", op.expected(live=op.key <= op.query + 400), "where [i2 - i3 + 400]")


@pytest.mark.parametrize("force", [*FAMILIES, *SPLITS])
@pytest.mark.parametrize("valid", [(-3, 75), (1000, 128)])
def test_nothing_beyond_the_valid_count_is_seen(attention, force, valid):
    op = attention(5, 150, 32, group=2)
    valid = np.array(valid)
    live = op.key < valid.reshape(2, 1, 1, 1)
    bias = np.random.default_rng(4).standard_normal((5, 150), np.float32)
    expected = np.nan_to_num(op.expected(bias, live))
    op.k[~live[:, :, 0]] = op.v[~live[:, :, 0]] = np.nan
    op.check(force, expected, "valid <4[i0]> zero_dead_rows", ADD_BIAS, [bias, valid])


@pytest.mark.parametrize("force", [*FAMILIES, *SPLITS])
def test_fills(attention, force):
    """A row of -inf is NaN, and a row of the lowest float is an average."""
    op = attention(6, 150, 32)
    bias = np.zeros((6, 150), np.float32)
    bias[0], bias[1, :140] = -np.inf, -np.inf
    bias[2], bias[3, :140], bias[4, 10:] = [np.finfo(np.float32).min] * 3
    op.check(force, op.expected(bias), "", ADD_BIAS, [bias])


@pytest.mark.parametrize("force", FAMILIES)
def test_spans_skip_the_region_and_the_keys(attention, force):
    """The bias is NaN in whole blocks that the spans say need no look."""
    op = attention(100, 448, 32, group=3)
    bias = np.where((op.key < 70 + op.query // 2) | (op.key > 270 + op.query), -np.inf, 0)
    expected = op.expected(bias)
    bias[:, :64] = bias[:, 128:256] = bias[:, 384:] = np.nan
    spans = np.array([[70, 101, 271, 334], [102, 119, 335, 370]], np.int32)
    op.check(force, expected, "spans <4[4*floordiv(i2, 64)]>", ADD_BIAS, [bias.astype("f"), spans])


@pytest.mark.parametrize("force", [*FAMILIES, *SPLITS])
def test_far_keys_are_skipped_only_where_all_flags_are_set(attention, force):
    """The hint lies, so the result shows which keys each head took."""
    op = attention(6, 448, 32, group=3)
    flags = np.ones((2, 16), np.int8)
    flags[1, 11] = 0
    live = (op.key >= 128) & (op.key < 256) | np.array([False, True]).reshape(2, 1, 1, 1)
    extras = [np.zeros((6, 448), "f"), np.array([0, 0, 0, 448, 128, 256], np.int32), flags]
    op.check(force, op.expected(live=live), "spans <4[0]> moderate <5[16*i0]>", ADD_BIAS, extras)


@pytest.mark.parametrize("force", ["flash-16x64-split-4resident", "flash-64x32-4x1warps-split"])
def test_decoding(attention, force):
    op = attention(1, 1000, 80, group=7)
    op.check(force, op.expected(), target="sm_80")


@pytest.mark.parametrize("force", ["flash-16x128-cluster8", "flash-32x64-cluster2"])
def test_decoding_in_a_cluster(attention, force):
    op = attention(3, 700, 80, group=7)
    op.check(force, op.expected())


@pytest.mark.parametrize(
    ("force", "size", "type"),
    [("flash-16x64", 80, "bf16"), ("flash-32x32", 72, "f16"), ("flash-16x32-1x2warps", 32, "f32")],
)
def test_decoding_in_two_phases(attention, monkeypatch, force, size, type):
    """The last tile is partly filled, and on a large card some parts get no keys."""
    monkeypatch.setenv("WARPSMITH_SIM_SMS", "132")
    op = attention(3, 900, size, group=7, type=type)
    op.check(f"{force}-phased", op.expected(live=op.key >= 300 + op.query), "where [i3 - i2 - 300]")


@pytest.mark.parametrize("force", [*FAMILIES, *SPLITS])
@pytest.mark.parametrize("keys", [0, 70])
def test_keys_may_be_none(attention, force, keys):
    op = attention(3, keys)
    op.fewest_keys = 0
    op.check(force, op.expected() if keys else np.zeros((2, 1, 3, 64)))


@pytest.mark.parametrize("size", [64, 256])
def test_f32_keeps_its_accuracy(attention, size):
    op = attention(40, 100, size, type="f32")
    op.check("flash", op.expected(live=op.key <= op.query), "where [i2 - i3]", target="sm_86")
