# RUN: %pytest %s
"""PagedAttention, which onnxruntime runs only on a GPU, against its GroupQueryAttention on each
sequence alone."""

import numpy as np
import pytest
from oracle import Refused
from single_node import (
    Fed,
    assert_agrees,
    build,
    normal,
    run_fused,
    run_onnxruntime,
    run_simulated,
)

PAGED = "com.microsoft.PagedAttention"
HEADS, KEY_HEADS, SIZE, PAGE = 4, 2, 16, 4
COUNTS = {"num_heads": HEADS, "kv_num_heads": KEY_HEADS}
# A prompt, a sequence without new tokens, and two that add one.
PASTS, STARTS = np.int32([0, 3, 9, 4]), np.int32([0, 6, 6, 7, 8])
TABLE = np.int32([[7, 2, -1], [8, -1, -1], [0, 5, 3], [1, 6, 99]])


def slots_of(sequence, first, end):
    positions = np.arange(first, end)
    return TABLE[sequence, positions // PAGE], positions % PAGE


def draw():
    """Queries, keys, values, and caches that hold NaN wherever they hold no token."""
    fresh = [normal(STARTS[-1], heads * SIZE) for heads in (HEADS, KEY_HEADS, KEY_HEADS)]
    caches = np.full((2, 9, PAGE, KEY_HEADS, SIZE), np.nan, np.float32)
    for sequence, past in enumerate(PASTS):
        caches[:, *slots_of(sequence, 0, past)] = normal(2, past, KEY_HEADS, SIZE)
    return fresh, caches


def attend_separately(fresh, caches, tables, sinks, attributes):
    outputs, caches = [], caches.copy()
    for sequence, past in enumerate(PASTS):
        own = [Fed(x[None, STARTS[sequence] : STARTS[sequence + 1]]) for x in fresh]
        total = past + own[0].value.shape[1]
        if total == past:
            continue
        pasts = [Fed(x[slots_of(sequence, 0, past)].swapaxes(0, 1)[None]) for x in caches]
        inputs = *own, *pasts, np.int32([total - 1]), np.int32(total), *tables, None, None, sinks
        built = build("com.microsoft.GroupQueryAttention", *inputs, outputs=3, **attributes)
        y, *presents = run_onnxruntime(*built)
        outputs.append(y[0])
        for cache, present in zip(caches, presents, strict=True):
            cache[slots_of(sequence, 0, total)] = present[0].swapaxes(0, 1)
    return [np.concatenate(outputs), *caches]


@pytest.mark.parametrize(
    ("attributes", "has_sinks", "run"),
    [
        ({}, False, run_fused),
        ({"local_window_size": 3, "softcap": 2.0, "scale": 0.5}, False, run_fused),
        ({"do_rotary": 1, "rotary_interleaved": 1}, True, run_fused),
        ({"do_rotary": 1}, False, run_simulated),
    ],
)
def test_each_sequence_attends_to_its_own_pages(attributes, has_sinks, run, tmp_path):
    fresh, caches = draw()
    angles = normal(12, SIZE // 2)
    tables = (np.cos(angles), np.sin(angles)) if "do_rotary" in attributes else (None, None)
    sinks = normal(HEADS) if has_sinks else None
    expected = attend_separately(fresh, caches, tables, sinks, COUNTS | attributes)
    tokens, sequences = ("t", "b") if run is run_fused else ("", "")
    inputs = [Fed(x, tokens) for x in fresh] + [*map(Fed, caches)]
    inputs += Fed(STARTS, sequences and "ends"), Fed(PASTS, sequences), Fed(TABLE, sequences)
    built = build(PAGED, *inputs, *tables, None, sinks, outputs=3, **COUNTS, **attributes)
    assert_agrees(built, tmp_path, expected, run)


def test_slots_may_be_given_or_skipped(tmp_path):
    fresh, caches = draw()
    caches, slots = np.nan_to_num(caches), np.int32([35, -1, 0, -1, 17, 2, 3, 9])
    inputs = Fed(np.concatenate(fresh, 1)), None, None, *map(Fed, (*caches, STARTS, PASTS, TABLE))
    built = build(PAGED, *inputs, None, None, Fed(slots), outputs=3, **COUNTS)
    for cache, new, got in zip(caches, fresh[1:], run_fused(*built, tmp_path)[1:], strict=True):
        rows = cache.reshape(-1, KEY_HEADS * SIZE).copy()
        rows[slots[slots >= 0]] = new[slots >= 0]
        np.testing.assert_array_equal(got.reshape(rows.shape), rows)


@pytest.mark.parametrize(
    ("pasts", "outputs", "cause"),
    [
        (PASTS, 1, "both new caches must be used"),
        (PASTS + 3, 3, "but the table maps 12 positions"),
        (np.int32([0, 3, 9, 8]), 3, "from the table, but the caches have 9 pages"),
    ],
)
def test_refusals(pasts, outputs, cause, tmp_path):
    fresh, caches = draw()
    inputs = map(Fed, (*fresh, *caches, STARTS, pasts, TABLE))
    with pytest.raises(Refused, match=cause):
        run_fused(*build(PAGED, *inputs, outputs=outputs, **COUNTS), tmp_path)
