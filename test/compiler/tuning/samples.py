"""Models, hand-written kernels and tuning files for the tests of this folder."""

import hashlib
import json
import re
from pathlib import Path

INPUTS = Path(__file__).parent / "Inputs"
EXAMPLES = Path(__file__).parents[3] / "examples" / "candidates"
PRODUCT = Path(__file__).parents[1] / "pipeline" / "Inputs" / "product.mlir"
TILE, PTX = EXAMPLES / "warp_matmul.mlir", EXAMPLES / "thread_matmul.ptx"
HEADER = '{"format":"warpsmith-tuning","version":1}\n'


def dims(m, n, k):
    return ["--dim", f"m={m}", "--dim", f"n={n}", "--dim", f"k={k}"]


def edited(source, name, old, new):
    text = source.read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))
    return name


def lazy_kernel():
    """Stores zeros, which takes no time."""
    return edited(PTX, "lazy.ptx", "@%done bra store;", "bra store;")


def winners(explanation):
    """The candidate of each kernel, by its bucket."""
    return dict(re.findall(r"kernel \S+, for (.*)\n +won: (\S+)", explanation))


def read_records(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()[1:]]


def write_records(path, records):
    """Follows docs/reference/tuning-file.md."""
    lines = []
    for record in records:
        members = {name: value for name, value in record.items() if name != "check"}
        text = json.dumps(members, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
        lines.append(
            json.dumps(members | {"check": hashlib.sha256(text.encode()).hexdigest()[:16]})
        )
    Path(path).write_text(HEADER + "".join(line + "\n" for line in lines))
    return path


def result_of(record, candidate):
    return next(result for result in record["results"] if result["candidate"] == candidate)
