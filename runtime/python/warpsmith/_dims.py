"""The sizes of dynamic dimensions, in the forms that `dims` takes."""

from collections.abc import Mapping

from ._errors import Error

Extent = int | str | tuple[int, int]
Dims = Mapping[str, Extent]

# The compiler's, for a dimension that is given none.
DEFAULT_RANGE = (0, 2**20)


def spell(name: str, extent: Extent) -> str:
    """As `--dim` takes it."""
    bounds = extent if isinstance(extent, tuple | list) else [extent]
    return f"{name}={'..'.join(map(str, bounds))}"


def range_of(name: str, extent: Extent) -> tuple[int, int]:
    """Both ends are included."""
    ends = spell("", extent).removeprefix("=").split("..")
    if len(ends) > 2 or not all(end.isdecimal() for end in ends) or int(ends[0]) > int(ends[-1]):
        raise Error(f"{spell(name, extent)} is neither a size nor a range of sizes")
    return int(ends[0]), int(ends[-1])
