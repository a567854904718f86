# RUN: %pytest %s
"""Changes to the example that probing would miss. Each is recovered exactly, or is refused.

All are planted in one kernel, behind tests of a scalar. A trace follows only the one that it names.
"""

import re
from pathlib import Path

import pytest
from kernels import (
    ATTENTION,
    BUNDLE,
    EXAMPLE,
    described,
    distance,
    draw,
    formula_in,
    nvcc,
    refusal,
    retarget,
    run_bundle,
    run_example,
)

# A twist follows one of these lines of the example.
START = "int diagonal = p.keys - p.queries;"
BOUND = "firstQuery + blockQueries + diagonal);"
COPIED = "copyTile<blockKeys>(v, p.v + keyStart, keyStride, p.keys - firstKey);"
LOADED = "loadMatrices<false>(a, q + warp * 16 * pitch + depth);"
SCALED = "score *= p.scale * log2e;"
MASKED = "key < p.keys ? score : -INFINITY;"
TOP = "newTop = fmaxf(newTop, fromLane(newTop, 2));"
RESCALE = "float rescale = exp2f(top[r] - shift);"
WEIGHT = "weight = exp2f(weight - shift);"
TOTAL = "total[r] += fromLane(total[r], 2);"
ROW = "Half *row = p.out + queryBase + size_t(query) * queryStride;"
END = "__log2f(total[r])) * ln2;"

LSE = "p.lse[(batch * p.heads + head) * p.queries + query]"
ONE_PLACE = "query == 77 && head == 1 && lane % 4 == 0"
SMALL = {"queries": 96}
# The window is longer than other tests' keys.
LONG = {"queries": 64, "keys": 1152, "heads": 1}

# Each has its place, its code, a part of its formula, and the deviation of inputs that trigger it.
RECOVERED = {
    "clamp above": (SCALED, "score = fminf(score, 1000);", "min(", 30),
    "clamp below": (SCALED, "score = fmaxf(score, -100);", "max(", 30),
    "cap of 50": (SCALED, "score = 50 * __tanhf(score * 0.02f);", "tanh(", 5),
    "cap of 1e4": (SCALED, "score = 1e4f * __tanhf(score * 1e-4f);", "tanh(", 40),
    "rounding by a cast": (SCALED, "score = roundedToBf16(score);", "bf16(", 5),
    "negated scores": (SCALED, "score = -score;", "s = -0.125 * ", 1),
    "window": (MASKED, "if (key < query - 40) score = -INFINITY;", "i1 - 40 <= j <= i1:", 1),
    "diagonal off by one": (START, "diagonal += 1;", "j <= i1 + 1:", 1),
    "not causal": (START, "diagonal = p.keys;", "sum(j: softmax", 1),
    "base 2": (END, f"if (lane % 4 == 0) {LSE} = top[r] + __log2f(total[r]);", "* 1.442695", 1),
}
AT_LONG = {
    "long window": (
        MASKED,
        "if (key < query + diagonal - 1000) score = -INFINITY;",
        "i1 + 88 <=",
        1,
    ),
    "other corner": (START, "diagonal = 0;", "sum(j <= i1: softmax", 1),
}
# Each has its place, its code, and a pattern for the reason.
REFUSED = {
    "clamp of the bits": (
        SCALED,
        "score = __int_as_float(min(__float_as_int(score), 0x447a0000));",
        r"`min\.s32 .*` has no rule for a tensor's data",
    ),
    # Such a score can overflow, so the test for a maximum of -inf cannot be decided.
    "rounding to f16": (
        SCALED,
        "score = roundedToF16(score);",
        "`selp.* changes a running maximum",
    ),
    "alibi": (SCALED, "score -= 1e-6f * (query - key);", "computed in different ways"),
    "scale for each head": (SCALED, "score *= 1 + 1e-5f * head;", "must have one formula"),
    "overflow that cancels": (
        SCALED,
        "score = __fmul_rn(__fmul_rn(score, 0x1p120f), 0x1p-120f);",
        "cannot account for",
    ),
    "sinks": (
        MASKED,
        "if (key >= 4 && key < query - 40) score = -INFINITY;",
        "the keys of a row are not one range",
    ),
    "finite fill": (MASKED, "if (key > query) score = -1e6f;", "a mask must use -inf"),
    "added fill": (SCALED, "if (key < query - 40) score -= 1e6f;", "computed in different ways"),
    "dropped last block": (BOUND, "endKey -= blockKeys;", "lie in no one band"),
    "row with no key": (START, "diagonal -= 1;", r"cannot account for out\[0, 0, 0, 0\]"),
    "epsilon": (TOTAL, "total[r] += 1e-6f;", "also has the constant 1e-06"),
    "one in the denominator": (TOTAL, "total[r] += exp2f(-top[r]);", "not a score less a maximum"),
    "missed rescale": (RESCALE, "if (firstKey == 64) rescale = 1;", "lacks a rescale"),
    "min in the maximum": (
        TOP,
        "if (firstKey) newTop = fminf(newTop, top[r]);",
        r"`min\.f32 .*` changes a running maximum",
    ),
    "clamp in the maximum": (TOP, "newTop = fminf(newTop, 500);", "changes a running maximum"),
    "floor in the maximum": (TOP, "newTop = fmaxf(newTop, -500);", "the constant -500 in place"),
    "stale maximum": (TOP, "if (firstKey) newTop = top[r];", "leaves out some of its own"),
    "threshold on weights": (
        WEIGHT,
        "weight = weight < 1e-7f ? 0 : weight;",
        "whole sum|no weight",
    ),
    "one element": (
        ROW,
        f"if ({ONE_PLACE}) sums[3][2 * r] = fminf(sums[3][2 * r], 1000);",
        r"out\[0, 77, 1, 24\].*changes a sum of weighted values",
    ),
    "one head": (SCALED, "if (head == 1) score = fminf(score, 1000);", "must have one formula"),
    "one block": (SCALED, "if (blockIdx.x) score = fminf(score, 1000);", "must have one formula"),
    "values a row off": (
        START,
        "if (firstQuery == 0) p.v += keyStride;",
        "multiplies key 0 of one factor by key 1",
    ),
    "permuted heads": (
        START,
        "keyBase ^= headSize;",
        "none of its own coordinates|breaks the rule",
    ),
    "a term short": (LOADED, "if (depth == 48 && lane % 4 == 3) a[2] &= 0xffff;", "lacks term 63"),
    "unwritten": (ROW, f"if ({ONE_PLACE}) continue;", r"out\[0, 77, 1, 0\] is never written"),
    "written twice": (
        END,
        f"if (query == 5 && lane % 4 == 1) {LSE} = (top[r] + __log2f(total[r])) * ln2;",
        r"lse\[0, 0, 5\] is written twice",
    ),
    "write to an input": (END, "*(Half *)p.k = 0;", "it writes to 'k', which is an input"),
    "reading the output": (ROW, "inverse += row[0];", "it reads 'out', which is no input"),
    "branch on data": (
        ROW,
        "if (top[r] > 1000) continue;",
        "bra .*depends on the data in a tensor",
    ),
    "address from data": (ROW, "row += 2 * (top[r] > 1000);", "its address"),
    "atomic": (END, "atomicAdd(p.lse, 0.f);", r"`(atom|red)\..*is not traced"),
    "variable of the module": (
        SCALED,
        "score *= *(volatile float *)&hidden;",
        "none of the description's tensors",
    ),
    "race between warps": (COPIED, "q[threadIdx.x] = 0;", "races with"),
    "race between lanes": (
        START,
        "if (warp == 0) v[headSize] = lane;",
        "two lanes write different",
    ),
}
# These change only the last of many blocks, which would otherwise be a twin of the first.
MANY = {"queries": 64, "heads": 4}
LAST = "if (head == 3)"
IN_A_TWIN = {
    "last scale": (START, "p.scale *= 1 + 1e-5f * (head / 3);", "must have one formula"),
    "last diagonal": (START, "diagonal += head / 3;", "lie in no one band"),
    "last keys": (START, f"{LAST} p.k -= headSize;", r"it reads k\[0, 0, 2, 0\]"),
    "last row's pitch": (ROW, f"{LAST} row -= 8;", "breaks the rule|none of its own|written twice"),
    "last values": (START, f"{LAST} p.v += 8;", "reaches outside 'v'"),
    "last place": (START, f"{LAST} p.lse -= p.queries;", r"account for lse\[0, 2, 0\]"),
    "last spill": (
        SCALED,
        "volatile float x[2] = {1, 1}; x[lane & 1] = 1 + head / 3; score *= x[lane & 1];",
        "must have one formula",
    ),
    "last shuffle": (SCALED, "score *= fromLane(1.f + head / 3, 1);", "must have one formula"),
}
OTHERS = {
    "long sinks": (MASKED, "if (key >= 4 && key < query + diagonal - 1000) score = -INFINITY;"),
    "rounding by a sum": (SCALED, "score = __fadd_rn(__fadd_rn(score, 0x1.8p23f), -0x1.8p23f);"),
}
TWISTS = RECOVERED | AT_LONG | REFUSED | IN_A_TWIN | OTHERS
NUMBERS = {name: number for number, name in enumerate(TWISTS, 1)}

PRELUDE = """
__device__ float hidden = 1;
__device__ float roundedToBf16(float x) {
  asm("{.reg .b16 h; cvt.rn.bf16.f32 h, %0; mov.b32 %0, {0, h};}" : "+f"(x));
  return x;
}
__device__ float roundedToF16(float x) {
  asm("{.reg .b16 h; cvt.rn.f16.f32 h, %0; cvt.f32.f16 %0, h;}" : "+f"(x));
  return x;
}
"""


@pytest.fixture(scope="module")
def twisted(built):
    source = EXAMPLE.read_text().replace("  float scale;", "  float scale;\n  int twist;")
    source = source.replace(
        "if (lane % 4 == 0)", f"if (lane % 4 == 0 && p.twist != {NUMBERS['base 2']})"
    )
    for name, (place, code, *_) in TWISTS.items():
        assert EXAMPLE.read_text().count(place) == 1, place
        source = source.replace(place, f"{place}\nif (p.twist == {NUMBERS[name]}) {{ {code} }}", 1)
    (built / "twisted.cu").write_text(PRELUDE + source)
    return nvcc(built / "twisted.cu", built / "twisted.ptx")


def launch_of(name):
    field = {"offset": 60, "type": "i32", "value": NUMBERS.get(name, 0)}
    return described(ATTENTION, lambda d: d["parameters"][0]["fields"].append(field))


def check_recovery(twisted, name, part, inputs, sizes):
    assert part in formula_in(retarget(twisted, launch_of(name), *BUNDLE, **sizes))
    plain, wanted = (run_example(twisted.read_text(), inputs, n) for n in (0, NUMBERS[name]))
    assert distance(plain, wanted) > 0.05, "the inputs do not trigger it"
    assert distance(run_bundle(inputs), wanted) < 0.01


@pytest.mark.parametrize("name", [*RECOVERED, *AT_LONG])
def test_recovered(twisted, name):
    *_, part, deviation = TWISTS[name]
    sizes = LONG if name in AT_LONG else SMALL
    check_recovery(twisted, name, part, draw(deviation, **sizes), sizes)


@pytest.mark.parametrize("name", REFUSED)
def test_refused(twisted, name):
    assert re.search(TWISTS[name][2], refusal(twisted, launch_of(name), **SMALL))


@pytest.mark.parametrize("name", IN_A_TWIN)
def test_a_block_that_differs_is_no_twin(twisted, name):
    assert re.search(TWISTS[name][2], refusal(twisted, launch_of(name), **MANY))


def test_twins_give_the_formula_of_their_own_coordinates(twisted):
    sizes = {"batch": 3, "queries": 96, "heads": 6, "key_heads": 2}
    done = retarget(twisted, launch_of("none"), *BUNDLE, **sizes)
    assert "traced 2 of 36 blocks" in done.stderr
    assert "k[i0, j, i2 / 3, d]" in formula_in(done)
    inputs = draw(**sizes)
    assert distance(run_bundle(inputs), run_example(twisted.read_text(), inputs)) < 0.01


def test_rounding_by_a_sum_does_not_cancel(twisted):
    check_recovery(twisted, "rounding by a sum", "12582912", draw(**SMALL), SMALL)


def test_a_trace_holds_only_at_its_own_sizes(twisted):
    plain = formula_in(retarget(twisted, launch_of("none"), **SMALL))
    assert formula_in(retarget(twisted, launch_of("long sinks"), **SMALL)) == plain
    said = retarget(twisted, launch_of("long sinks"), *BUNDLE, status=1, **LONG).stderr
    assert "the keys of a row are not one range" in said
    assert not Path("new.ws").exists()
