"""The rows of a workloads file, and the tensors and arithmetic that each stands for."""

import difflib
import math
import random
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import zip_longest
from pathlib import Path
from typing import Protocol, TypeVar

from .tsv import TableError, read_lines

ELEMENT_BYTES = {"f32": 4, "f16": 2, "bf16": 2, "e4m3": 1, "i8": 1, "i32": 4}
# The types that only a bare product takes, and the type of its result.
CODE_RESULTS = {"e4m3": "bf16", "i8": "i32"}
# For each 4-bit format of weights: the name that --quantize has for it, its values, peak first, and
# the bits of a weight, with its share of the scales.
_FP4_VALUES = tuple(sign * size for size in (6, 4, 3, 2, 1.5, 1, 0.5, 0) for sign in (-1, 1))
NARROW_WEIGHTS: dict[str, tuple[str, Sequence[float], float]] = {
    "int4": ("int4-g128", range(-8, 8), 4.125),
    "int4-g32": ("int4-g32", range(-8, 8), 4.5),
    "mxfp4": ("mxfp4-weights", _FP4_VALUES, 4.25),
    "nvfp4": ("nvfp4-weights", _FP4_VALUES, 4.5),
}
PRODUCT_KINDS = ("matmul", "bias_gelu", "residual", "swiglu")
ROW_KINDS = ("rmsnorm", "layernorm", "softmax")
EPSILON = 1e-5
# For each cache that a paged row gives, the one that it takes.
CACHES = {"more_keys": "keys", "more_values": "values"}
# The scores' standard deviation, and by how much they rise or fall from the first key to the last.
_SCORE_SHAPES = ("spread", "rise", "fall")
# The sizes that each kind must have, and those that it may have.
_SIZES: dict[str, tuple[Sequence[str], Sequence[str]]] = {
    **dict.fromkeys(PRODUCT_KINDS, (("m", "n", "k"), ("kn",))),
    **dict.fromkeys(ROW_KINDS, (("m", "n"), ())),
    "attention": (("b", "h", "sq", "sk", "d"), ("hk", "causal", *_SCORE_SHAPES)),
    "experts": (("m", "n", "k", "e", "top"), ()),
    "paged": (("b", "h", "hk", "sk", "d", "page"), ("shortest",)),
}
# The router's logits are that many distinct numbers, which bf16 must hold exactly.
_MOST_EXPERTS = 256
_COLUMNS = ("name", "group", "kind", "dtype", "shape")
_OPTIONAL_COLUMNS = ("variants", "weights")


class WorkloadError(TableError):
    """Columns, a row or a selection that make no sense."""


class Measured(Protocol):
    """What sampling and reports need to know of a row, of this benchmark or of the sweep."""

    @property
    def name(self) -> str: ...
    @property
    def group(self) -> str: ...
    def flops(self) -> float: ...
    def bytes_read(self) -> int: ...
    def bytes_moved(self) -> int: ...


_Row = TypeVar("_Row", bound=Measured)


@dataclass(frozen=True)
class Operand:
    name: str
    shape: tuple[int, ...]
    is_weight: bool = False
    dynamic_axis: int | None = None  # where the dynamic bundle has its one symbol
    scale: float = 1.0  # the standard deviation of its values

    @property
    def file_name(self) -> str:
        return f"{self.name}.bin"


@dataclass(frozen=True)
class Workload:
    name: str
    group: str
    kind: str
    dtype: str
    sizes: Mapping[str, int]
    variants: tuple[str, ...] = ()
    weights: str = ""  # the format to which ours quantises its matrices; peers keep `dtype`

    @property
    def output_dtype(self) -> str:
        return CODE_RESULTS.get(self.dtype, self.dtype)

    @property
    def weights_are_kn(self) -> bool:
        return bool(self.sizes.get("kn"))

    @property
    def is_causal(self) -> bool:
        return bool(self.sizes.get("causal"))

    def check(self) -> None:
        """Refuses a row that the benchmark cannot build."""
        if self.kind not in _SIZES:
            raise WorkloadError(f"unknown kind '{self.kind}'")
        if self.dtype not in (
            "f32",
            "f16",
            "bf16",
            *(CODE_RESULTS if self.kind == "matmul" else ()),
        ):
            raise WorkloadError(f"no {self.kind} in '{self.dtype}'")
        if self.weights and (self.weights not in NARROW_WEIGHTS or self.weights_are_kn):
            raise WorkloadError(f"weights must be [n,k], and in one of {', '.join(NARROW_WEIGHTS)}")
        if self.weights and self.kind not in PRODUCT_KINDS:
            raise WorkloadError(f"{self.kind} has no weights that could be {self.weights}")
        required, optional = _SIZES[self.kind]
        if missing := [size for size in required if self.sizes.get(size, 0) <= 0]:
            raise WorkloadError(f"the shape needs a positive {', '.join(missing)}")
        if unknown := [size for size in self.sizes if size not in (*required, *optional)]:
            raise WorkloadError(f"{self.kind} has no size {', '.join(unknown)}")
        sizes = self.sizes
        if "e" in sizes and not sizes["top"] <= sizes["e"] <= min(sizes["k"], _MOST_EXPERTS):
            raise WorkloadError(f"e must be at least top, and at most k and {_MOST_EXPERTS}")
        if "shortest" in sizes and not 0 < sizes["shortest"] <= sizes["sk"]:
            raise WorkloadError("shortest must be from 1 to sk")

    def lengths(self) -> list[int]:
        """Of a paged row's sequences, with their new token: evenly spread, in a random order."""
        count, longest = self.sizes["b"], self.sizes["sk"]
        spread = longest - self.sizes.get("shortest", longest)
        lengths = [longest - spread * index // max(count - 1, 1) for index in range(count)]
        return random.Random(0).sample(lengths, count)

    def operands(self) -> list[Operand]:
        """In the order in which the peers take them."""
        if self.kind == "attention":
            b, h, sq, sk, d = (self.sizes[size] for size in ("b", "h", "sq", "sk", "d"))
            keys = (b, self.sizes.get("hk", h), sk, d)
            query = Operand("q", (b, h, sq, d), dynamic_axis=2 if sq == sk else None)
            return [query, Operand("k", keys, dynamic_axis=2), Operand("v", keys, dynamic_axis=2)]

        if self.kind == "paged":
            b, h, hk, sk, d, page = (self.sizes[size] for size in _SIZES["paged"][0])
            pool = (b * math.ceil(sk / page), hk, page, d)
            heads = {"q": h, "k": hk, "v": hk}
            tokens = [Operand(name, (b, n, 1, d), dynamic_axis=0) for name, n in heads.items()]
            return [*tokens, Operand("keys", pool), Operand("values", pool)]

        m, n = self.sizes["m"], self.sizes["n"]
        if self.kind == "experts":
            # The experts are inputs, which saves writing and loading gigabytes for each bundle.
            k, e = self.sizes["k"], self.sizes["e"]
            return [
                Operand("a", (m, k), dynamic_axis=0),
                Operand("router", (e, k), is_weight=True),
                Operand("gate_up", (e, 2 * n, k), scale=k**-0.5),
                Operand("down", (e, k, n), scale=n**-0.5),
            ]

        bias = Operand("bias", (n,), is_weight=True)
        if self.kind in ROW_KINDS:
            gain = Operand("gain", (n,), is_weight=True)
            weights = {"softmax": [], "rmsnorm": [gain], "layernorm": [gain, bias]}[self.kind]
            return [Operand("x", (m, n), dynamic_axis=0), *weights]

        k = self.sizes["k"]
        shape = (k, n) if self.weights_are_kn else (n, k)
        scale = {"e4m3": 1.0, "i8": 24.0}.get(self.dtype, k**-0.5)
        rest = {
            "matmul": [],
            "bias_gelu": [bias],
            "residual": [bias, Operand("residual", (m, n), dynamic_axis=0)],
            "swiglu": [Operand("up", shape, is_weight=True, scale=scale)],
        }[self.kind]
        weight = Operand("w", shape, is_weight=True, scale=scale)
        return [Operand("a", (m, k), dynamic_axis=0), weight, *rest]

    def output_shape(self) -> tuple[int, ...]:
        if self.kind in ("attention", "experts", "paged"):
            return self.operands()[0].shape
        return (self.sizes["m"], self.sizes["n"])

    def flops(self) -> float:
        """Of the matrix products; a causal mask halves them."""
        outputs = math.prod(self.output_shape())
        if self.kind == "attention":
            return (2 if self.is_causal else 4) * outputs * self.sizes["sk"]
        if self.kind == "paged":
            return 4 * self.sizes["h"] * self.sizes["d"] * sum(self.lengths())
        if self.kind == "experts":
            return outputs * (6 * self.sizes["top"] * self.sizes["n"] + 2 * self.sizes["e"])
        return (4 if self.kind == "swiglu" else 2) * outputs * self.sizes.get("k", 0)

    def bytes_read(self) -> int:
        """By the entry that reads least."""
        full = sum(math.prod(o.shape) * self._share_read(o) for o in self.operands())
        return round(full * ELEMENT_BYTES[self.dtype])

    def _share_read(self, operand: Operand) -> float:
        sizes = self.sizes
        if self.is_narrow(operand):
            return NARROW_WEIGHTS[self.weights][2] / 8 / ELEMENT_BYTES[self.dtype]
        if operand.name in ("gate_up", "down"):
            return 1 - (1 - sizes["top"] / sizes["e"]) ** sizes["m"]
        if operand.name in CACHES.values():
            return sum(self.lengths()) / (operand.shape[0] * sizes["page"])
        return 1

    def is_narrow(self, operand: Operand) -> bool:
        return bool(self.weights) and operand.is_weight and len(operand.shape) == 2

    def bytes_moved(self) -> int:
        return self.bytes_read() + ELEMENT_BYTES[self.output_dtype] * math.prod(self.output_shape())


def _parse_row(columns: Sequence[str], cells: Sequence[str]) -> Workload:
    row = dict(zip(columns, cells, strict=False))
    if missing := [column for column in _COLUMNS if not row.get(column)]:
        raise WorkloadError(f"the row '{row.get('name', '')}' has no {', '.join(missing)}")
    name, group, kind, dtype, shape = (row[column] for column in _COLUMNS)
    for cell, column in zip_longest(cells, columns):
        if cell and column is None and not cell.startswith("#"):
            raise WorkloadError(f"the row '{name}' has '{cell}' beyond the header's last column")
    sizes = {}
    for word in shape.split():
        size, _, value = word.partition("=")
        if not value.isdecimal():
            raise WorkloadError(f"the row '{name}' has '{word}' where NAME=NUMBER belongs")
        if size in sizes:
            raise WorkloadError(f"the row '{name}' gives {size} twice")
        sizes[size] = int(value)
    variants = tuple(filter(None, map(str.strip, row.get("variants", "").split(";"))))
    weights = row.get("weights", "").lower()
    return Workload(name, group, kind.lower(), dtype.lower(), sizes, variants, weights)


def _check_header(columns: Sequence[str], path: Path) -> None:
    if missing := [column for column in _COLUMNS if column not in columns]:
        raise WorkloadError(f"the tab-separated header of {path} lacks {', '.join(missing)}")
    absent = [column for column in _OPTIONAL_COLUMNS if column not in columns]
    for column in filter(None, columns):
        if column in _COLUMNS + _OPTIONAL_COLUMNS:
            if columns.count(column) > 1:
                raise WorkloadError(f"{path} has the column '{column}' twice")
        elif meant := difflib.get_close_matches(column, absent, cutoff=0.7):
            raise WorkloadError(f"{path} has the column '{column}'; did you mean '{meant[0]}'?")
        else:
            print(f"note: the column '{column}' of {path} is ignored", file=sys.stderr)


def read_workloads(path: Path) -> list[Workload]:
    lines = read_lines(path)
    columns = [column.lower() for column in next(lines, (0, []))[1]]
    _check_header(columns, path)
    workloads = []
    for number, cells in lines:
        try:
            workloads.append(_parse_row(columns, cells))
        except WorkloadError as error:
            raise WorkloadError(f"{path}:{number}: {error}") from None
    return workloads


def select(workloads: Sequence[_Row], patterns: Sequence[str]) -> list[_Row]:
    """The rows whose name or group matches one of the shell patterns, or all if there is none."""

    def matches(workload: Measured, pattern: str) -> bool:
        return fnmatchcase(workload.name, pattern) or fnmatchcase(workload.group, pattern)

    for pattern in patterns:
        if not any(matches(workload, pattern) for workload in workloads):
            raise WorkloadError(f"no row or group matches '{pattern}'")
    return [w for w in workloads if not patterns or any(matches(w, p) for p in patterns)]
