# RUN: %pytest %s
"""A fused attention equals its primitives, on the simulator, on inputs that are drawn to be hard.

NumPy computes the primitives. Every score is exact in f32, so ties are real and the order of a sum
does not matter. ATTENTION_SEED and ATTENTION_DRAWS draw other or more inputs, and
ATTENTION_TARGET runs all kernels on the first GPU, which is of that target.
"""

import itertools
import os

import numpy as np
import pytest
from onnx_text import parse, save

import warpsmith

SEED, DRAWS = int(os.getenv("ATTENTION_SEED", "0")), int(os.getenv("ATTENTION_DRAWS", "7"))
HEADS, KEYS, DEPTH = 2, 400, 16

# The name in ONNX, the largest value that tensor cores see whole, and the tolerance.
TYPES = {
    "f16": ("float16", 65504.0, 2e-3),
    "bf16": ("bfloat16", 0xFF * 2.0**120, 1.6e-2),
    "f32": ("float", float(np.finfo(np.float32).max), 1e-5),
    "tf32": ("float", 0x7FF * 2.0**117, 2e-3),
}


PRODUCT = """kt = Transpose<perm=[0,1,3,2]>(k)  s = MatMul(q, kt)"""
ADDED = f"{PRODUCT}  t = Add(s, mask)  p = Softmax(t)"
SPELLINGS = {
    "plain": "y = Attention<scale=1.0>(q, k, v)",
    "causal": "y = Attention<scale=0.125, is_causal=1>(q, k, v)",
    "operator": "y = Attention<scale=1.0>(q, k, v, mask)",
    "added": f"{ADDED}  y = MatMul(p, v)",
    "guarded": f"""{ADDED}  bad = IsNaN(p)  none = Constant<value_float=0.0>()
        zero = CastLike(none, p)  w = Where(bad, zero, p)  y = MatMul(w, v)""",
}

# Between them: each type, schedule, kind of softmax and way to merge split keys, on each target.
KERNELS = [
    ("sm_86", "f16", "flash-64x64-4x1warps-whole-lazy"),
    ("sm_86", "bf16", "flash-64x32-4x1warps-whole-exact"),
    ("sm_86", "f32", "flash-32x32-2x2warps-whole"),
    ("sm_86", "f16", "flash-16x64-split-4resident"),
    ("sm_90a", "f16", "flashwgmma-128x64-lazy"),
    ("sm_90a", "bf16", "flashwgmma-64x64-lazy"),
    ("sm_90a", "f16", "flashwgmma-192x64-ss"),
    ("sm_90a", "bf16", "flash-16x64-phased-4resident"),
    ("sm_100a", "f16", "flashtcgen05-256x64-lazy"),
    ("sm_103a", "bf16", "flashtcgen05-128x32-lazy"),
    ("sm_110a", "f16", "flashtcgen05-256x64-exact"),
    ("sm_120a", "bf16", "flashtma-64x64-lazy"),
    ("sm_120a", "f16", "flashtma-64x32-exact"),
    ("sm_120a", "tf32", "flash-64x32-4x1warps-whole"),
    ("sm_120a", "f32", "flash-16x64-cluster4"),
]


def representable(x, type):
    if type == "f16":
        return x.astype(np.float16)
    bits = np.array(x, np.float32).view(np.uint32)
    return (bits & {"bf16": 0xFFFF0000, "tf32": 0xFFFFE000, "f32": 0xFFFFFFFF}[type]).view("f")


class Draw:
    """Small multiples of 1/4 under a band of fill, which each hardship then changes."""

    def __init__(self, random, type, queries, hardships):
        self.random, self.type, self.limit = random, type, TYPES[type][1]
        self.q, self.k, self.v = (
            random.integers(-4, 5, (1, HEADS, rows, DEPTH)) / 4 for rows in (queries, KEYS, KEYS)
        )
        self.q[..., 0] = self.k[..., 0] = 0
        fill = random.choice([-10000, -50000, -65504, -self.limit, -self.limit, -np.inf])
        self.fill = float(representable(np.array(fill), type))
        query, key = np.ogrid[:queries, :KEYS]
        first = random.choice([0, 140])
        self.live = (first <= key) & (key <= query + random.choice([0, 150, 150]))
        self.mask = np.where(self.live, 0, self.fill)
        for hardship in hardships:
            getattr(self, hardship)()

    def _alone_in_column_0(self, value):
        """Makes some queries' scores `value` times column 0 of K."""
        rows = self.random.random(self.q.shape[:-1]) < self.random.choice([0.05, 1])
        self.q[rows] = 0
        self.q[rows, 0] = value

    def huge_scores(self):
        """With many ties, and in some draws only negative."""
        size = 2.0 ** self.random.choice([7, 10, 15] if self.type == "f16" else [8, 12, 17, 40, 62])
        self._alone_in_column_0(size * 1.25)
        self.k[..., 0] = size * self.random.integers(-4, self.random.choice([-1, 2]), KEYS) * 0.375

    def scores_at_the_limit(self):
        self._alone_in_column_0(self.limit)
        self.k[..., 0] = self.random.choice(
            [-1, -0.5, 0, 0.5, 1][: self.random.choice([1, 5])], KEYS
        )

    def outweighed_fill(self):
        """Either a key under the fill rises, or all the others fall."""
        size = 2.0 ** np.ceil(np.log2(min(-self.fill, self.limit) / 2))
        rises = self.random.random() < 0.5
        self._alone_in_column_0(2 if size < 1e30 else 1)
        self.k[..., 0] = 0 if size < 1e30 else (-size if rises else size)
        self.k[0, -1, slice(-3, -2) if rises else slice(0, -60), 0] = size if rises else -size

    def values_at_the_limit(self):
        self.v[..., 1] = self.limit / 2
        self.v[..., 2] *= self.limit / 2

    def _spoil(self, x):
        place = tuple(self.random.integers(0, x.shape))
        x[place] = self.random.choice([np.nan, np.inf, -np.inf])

    def odd_query(self):
        self._spoil(self.q)

    def odd_key(self):
        self._spoil(self.k)

    def odd_value(self):
        self._spoil(self.v)

    def odd_mask(self):
        for _ in range(4):
            self._spoil(self.mask)

    def nan_token(self):
        self.q[0, 0, 0] = self.k[0, 0, 145] = self.v[0, 0, 145] = np.nan


HARDSHIPS = [
    ["huge_scores", "odd_query"],
    ["outweighed_fill"],
    ["scores_at_the_limit", "values_at_the_limit"],
    ["odd_mask", "odd_value"],
    ["odd_key", "values_at_the_limit"],
    ["outweighed_fill", "odd_mask"],
    ["nan_token"],
]


def primitives(spelling, q, k, v, mask, drops_dead_keys):
    """The results, with and without the values of keys under a mask of -inf."""
    scores = np.einsum("bhqd,bhkd->bhqk", q, k).astype("f")
    if spelling == "causal":
        mask = np.where(np.tri(*mask.shape), 0, -np.inf)
        scores = np.where(mask == 0, scores / 8, -np.inf)
    elif spelling == "plain":
        mask = np.zeros_like(mask)
    scores = (scores + mask.astype("f")).astype("d")
    if drops_dead_keys:
        scores = np.where(mask == -np.inf, -np.inf, scores)
    top = scores.max(-1, keepdims=True)
    weights = np.exp(scores - top)
    weights /= weights.sum(-1, keepdims=True)
    if spelling != "added":
        weights = np.where(
            np.isnan(weights) if spelling == "guarded" else top == -np.inf, 0, weights
        )
    terms = weights[..., None] * v[:, :, None]
    is_skippable = (mask == -np.inf) & ~(weights > 0)
    kept = np.where(is_skippable[..., None], 0 * weights[..., None], terms)
    return terms.sum(-2), kept.sum(-2)


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize(("target", "type", "force"), KERNELS)
def test_fused_equals_primitives(tmp_path, request, target, type, force, spelling):
    element, _, tolerance = TYPES[type]
    # With over 256 queries, keys under a finite fill are skipped where a check allows it.
    queries = 5 if "16x64" in force else 260 if spelling in ("operator", "guarded") else 70
    inputs = {"q": [1, HEADS, queries, DEPTH], "k": [1, HEADS, KEYS, DEPTH]}
    inputs |= {"v": inputs["k"], "mask": [queries, KEYS]}
    declared = ", ".join(f"{element}{shape} {name}" for name, shape in inputs.items())
    model = save(parse(f"g ({declared}) => ({element}[] y) {{ {SPELLINGS[spelling]} }}"), tmp_path)
    card = os.getenv("ATTENTION_TARGET")
    precision = "tf32" if type == "tf32" else None
    bundle = warpsmith.compile(model, card or target, precision=precision, flags=["--force", force])
    fused = warpsmith.load(bundle, 0 if card else "sim")

    random = np.random.default_rng([SEED, *request.node.name.encode()])
    for hardships in itertools.islice(itertools.cycle(HARDSHIPS), DRAWS):
        draw = Draw(random, type, queries, hardships)
        arrays = [representable(getattr(draw, name), type) for name in inputs]
        actual = fused(dict(zip(inputs, arrays, strict=True)))["y"].astype("d")

        arrays = [array.astype("d") for array in arrays]
        slack = tolerance * np.nan_to_num(abs(arrays[2]), posinf=0).max(-2, keepdims=True)
        is_right = np.zeros(actual.shape, bool)
        with np.errstate(all="ignore"):
            for drops_dead_keys in (False, True):
                for expected in primitives(spelling, *arrays, drops_dead_keys):
                    is_right |= np.isclose(actual, expected, 0, slack, equal_nan=True)
        wrong = tuple(np.argwhere(~is_right).T)
        assert is_right.all(), (hardships, draw.fill, wrong, actual[wrong], expected[wrong])
