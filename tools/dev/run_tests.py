"""Runs the test suite through lit and closes with one line of totals.

Arguments are paths under test/, or options for lit.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PASSED = {"PASS", "XFAIL"}
SKIPPED = {"UNSUPPORTED", "SKIPPED"}


def main(arguments: list[str]) -> int:
    if not any(word.startswith("test") for word in arguments):
        arguments.append("test")
    words = [f"build/{word}" if word.startswith("test") else word for word in arguments]
    lit = Path(sys.executable).with_name("lit")
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "report.json")
        status = subprocess.call([str(lit), "-sv", "-o", str(report), *words], cwd=ROOT)
        if not report.exists():
            return status or 1
        codes = [test["code"] for test in json.loads(report.read_text())["tests"]]

    passed = sum(code in PASSED for code in codes)
    skipped = sum(code in SKIPPED for code in codes)
    failed = len(codes) - passed - skipped
    print(f"{passed} passed, {failed} failed" + (f", {skipped} skipped" if skipped else ""))
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
