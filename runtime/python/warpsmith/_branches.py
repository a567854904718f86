"""A trace follows one side of each `if`. This finds those that test a dynamic size, and refuses a
module that would take the other side at some size that the bundle is to accept."""

import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import sympy
import torch
from torch.utils._sympy.value_ranges import ValueRanges, bound_sympy

from ._dims import DEFAULT_RANGE, Dims, range_of
from ._errors import CompileError

# PyTorch's tracer keeps global state too, so it can trace only one module at a time.
_tracing = threading.RLock()


class Branch(NamedTuple):
    """`condition` is what held for the example."""

    condition: Any
    package: str
    place: str


@contextmanager
def record_branches() -> Iterator[list[Branch]]:
    """PyTorch's own list of guards will not do: it omits a test that an earlier one settled."""
    branches: list[Branch] = []

    def record(self: Any) -> bool:
        frame = sys._getframe(1)
        while frame.f_back and frame.f_globals is vars(torch):
            frame = frame.f_back
        condition, outcome = self.node.expr, bool(decide(self))
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        # PyTorch's tests choose between strides, or check arguments as the compiler also does.
        if package != "torch":
            place = f"{frame.f_code.co_filename}:{frame.f_lineno}"
            branches.append(Branch(condition if outcome else sympy.Not(condition), package, place))
        return outcome

    with _tracing:
        decide, torch.SymBool.__bool__ = torch.SymBool.__bool__, record
        try:
            yield branches
        finally:
            torch.SymBool.__bool__ = decide


def check_branches(
    branches: Sequence[Branch], program: Any, shapes: Sequence[Mapping[int, str]], dims: Dims
) -> None:
    """`shapes` names the dynamic axes of each of the program's inputs. A name may be a sum."""
    examples = {node.name: node.meta["val"] for node in program.graph.find_nodes(op="placeholder")}
    names, environment = {}, None
    for node, shape in zip(program.graph_signature.user_inputs, shapes, strict=True):
        for axis, name in shape.items():
            size = examples[node].shape[axis].node
            terms = (sympy.Symbol(term, integer=True) for term in name.split(" + "))
            names[size.expr], environment = sympy.Add(*terms), size.shape_env
    if environment is None:
        return
    for branch in dict.fromkeys(branches):
        condition = environment.replace(branch.condition).xreplace(names)
        # transformers takes short cuts for one token, or an empty cache, with the same results.
        least = 2 if branch.package == "transformers" else 0
        ranges = {}
        for symbol in condition.free_symbols:
            ends = range_of(symbol.name, dims.get(symbol.name, DEFAULT_RANGE))
            ranges[symbol] = ValueRanges(*(max(end, least) for end in ends))
        if bound_sympy(condition, ranges).lower is not sympy.true:
            raise CompileError(
                f"{branch.place} branches on a dynamic size, and the example took the side where"
                f" {condition}; give `dims` within which that always holds"
            )
