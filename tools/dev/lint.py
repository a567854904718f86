"""Checks the given files, or every file: clang-format and clang-tidy on C++, ruff on Python, and
mypy on Python outside test/. clang-tidy needs an up-to-date build."""

import argparse
import functools
import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "warpsmith", "clang-tidy")
CLANG_FORMAT = "clang-format-22"
CLANG_TIDY = ["clang-tidy-22", "--quiet", "-p", str(BUILD)]
SCOPE_PLUG_IN = ROOT / "tools/dev/TidyScope.cpp"
RUFF = [sys.executable, "-m", "ruff"]


def output_of(*command: str) -> str:
    return subprocess.check_output(command, cwd=ROOT, text=True)


def passes(command: list[str], files: list[Path]) -> bool:
    return not files or subprocess.call([*command, *map(str, files)], cwd=ROOT) == 0


def project_files() -> list[Path]:
    names = output_of("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    return [ROOT / name for name in names.split("\0") if (ROOT / name).is_file()]


@functools.cache
def digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest() if file.exists() else ""


@dataclass(frozen=True)
class TranslationUnit:
    source: Path
    command: str
    # The source and the project's headers, generated ones too. Empty if it was never built.
    inputs: frozenset[Path]

    def verdict_file(self, tidy_version: str) -> Path:
        """Exists once this very content has passed, in any checkout."""
        settings = {ROOT / ".clang-tidy", ROOT / "cmake/Precompiled.h", SCOPE_PLUG_IN}
        inputs = sorted(self.inputs | settings)
        facts = [tidy_version, self.command, *(f"{file} {digest(file)}" for file in inputs)]
        return CACHE / hashlib.sha256("\n".join(facts).replace(str(ROOT), "").encode()).hexdigest()


def inputs_by_object() -> dict[str, set[Path]]:
    """The files inside the checkout that the compiler read for each object, from Ninja's log."""
    inputs: dict[str, set[Path]] = {}
    for record in output_of("ninja", "-C", str(BUILD), "-t", "deps").strip().split("\n\n"):
        heading, *lines = record.split("\n")
        names = (line.strip() for line in lines)
        files = {BUILD / name for name in names if name.startswith(str(ROOT)) or name[0] != "/"}
        inputs[heading.split(": ")[0]] = {file for file in files if "cmake_pch" not in file.name}
    return inputs


def translation_units() -> list[TranslationUnit]:
    inputs = inputs_by_object()
    units = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        source, command = Path(entry["file"]), entry["command"]
        if not source.is_relative_to(BUILD):
            object_file = command.rpartition(" -o ")[2].partition(" -c ")[0]
            units[source] = TranslationUnit(source, command, frozenset(inputs.get(object_file, ())))
    return list(units.values())


def build_scope_plug_in(tidy_version: str) -> Path:
    key = hashlib.sha256((tidy_version + digest(SCOPE_PLUG_IN)).encode()).hexdigest()
    library = CACHE / f"{key}.so"
    if not library.exists():
        partial = library.with_suffix(f".{os.getpid()}")
        headers = output_of("llvm-config-22", "--includedir").strip()
        flags = ["-std=c++20", "-shared", "-fPIC", "-isystem", headers]
        output_of("clang++-22", *flags, str(SCOPE_PLUG_IN), "-o", str(partial))
        partial.rename(library)
    return library


def tidy_unit(command: list[str], unit: TranslationUnit, verdict: Path) -> bool:
    done = subprocess.run([*command, str(unit.source)], capture_output=True, text=True)
    if done.returncode:
        print(done.stdout + done.stderr, end="", flush=True)
    elif unit.inputs:
        verdict.touch()
    return done.returncode == 0


def tidy(files: list[Path], jobs: int) -> bool:
    """Checks each built source that is one of the files or includes one."""
    if not files:
        return True
    version = output_of(CLANG_TIDY[0], "--version").splitlines()[0]
    units = [u for u in translation_units() if u.source in files or not u.inputs.isdisjoint(files)]
    verdicts = {unit: unit.verdict_file(version) for unit in units}
    pending = {unit: verdict for unit, verdict in verdicts.items() if not verdict.exists()}
    print(f"clang-tidy: {len(pending)} to check, {len(units) - len(pending)} cached", flush=True)
    CACHE.mkdir(parents=True, exist_ok=True)
    check = functools.partial(tidy_unit, [*CLANG_TIDY, f"--load={build_scope_plug_in(version)}"])
    with ThreadPoolExecutor(jobs) as pool:
        results = list(pool.map(check, pending, pending.values()))
    return all(results)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--format", action="store_true", help="reformat in place, check nothing")
    parser.add_argument("-j", "--jobs", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()

    files = [file.resolve() for file in options.files] or project_files()
    cpp = [file for file in files if file.suffix in (".c", ".cpp", ".h")]
    python = [file for file in files if file.suffix == ".py"]
    tests = [file for file in python if file.is_relative_to(ROOT / "test")]
    typed = [file for file in python if file not in tests and file.name != "lit.cfg.py"]

    if options.format:
        results = {
            "clang-format": passes([CLANG_FORMAT, "-i"], cpp),
            "ruff format": passes([*RUFF, "format", "--quiet"], python),
        }
    else:
        results = {
            "clang-format": passes([CLANG_FORMAT, "--dry-run", "--Werror"], cpp),
            "ruff format": passes([*RUFF, "format", "--quiet", "--diff"], python),
            "ruff check": passes([*RUFF, "check", "--quiet"], python),
            "mypy": passes([sys.executable, "-m", "mypy", "--no-error-summary"], typed),
            "clang-tidy": tidy(cpp, options.jobs),
        }
    for tool, passed in results.items():
        print(f"{tool}: {'ok' if passed else 'FAILED'}")
    return 0 if all(results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
