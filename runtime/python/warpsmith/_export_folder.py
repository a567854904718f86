"""The first half of `warpsmith compile FOLDER`, which runs this as a program.

Arguments: the checkpoint, a folder for the result, the weights' type, and each `--dim`.
"""

import sys
from pathlib import Path

from ._dims import spell
from ._errors import Error
from ._extras import require


def main(source: str, folder: str, dtype: str, *dims: str) -> None:
    require("transformers")
    from ._pretrained.checkpoint import Checkpoint
    from ._pretrained.parts import Parts

    given = {name: extent for name, _, extent in (dim.partition("=") for dim in dims)}
    parts, lines = Parts(Checkpoint(source), dtype, given), []
    for name in parts.checkpoint.part_names:
        ranges = parts.export(name, Path(folder, f"{name}.onnx"))
        lines.append(" ".join([name, *(spell(*dim) for dim in ranges.items())]))
    Path(folder, "parts.txt").write_text("\n".join(lines))


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except Error as refusal:
        sys.exit(f"\nerror: {refusal}")
