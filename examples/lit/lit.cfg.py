"""Copy this folder anywhere, name your own model in model.test, and run `lit -v FOLDER`.

It needs no GPU, and finds `warpsmith` and FileCheck itself. WARPSMITH_BINARY and FILECHECK may name
them.
"""

import glob
import os
import shlex
import shutil
import sysconfig
import tempfile
import zlib

import lit.formats

config.name = "Kernels"
config.test_format = lit.formats.ShTest()
config.suffixes = [".test"]
config.test_source_root = os.path.dirname(os.path.abspath(__file__))
scratch = f"kernel-tests-{os.getuid()}-{zlib.crc32(os.fsencode(config.test_source_root)):08x}"
config.test_exec_root = os.path.join(tempfile.gettempdir(), scratch)
config.environment.update(os.environ)

# The second is where pip puts programs, even if its environment is not active.
path = os.pathsep.join([os.environ.get("PATH", ""), sysconfig.get_path("scripts")])


def use(word, variable, candidates, remedy):
    """In RUN lines, `word` stands for the first of the candidates that exists."""
    if named := os.environ.get(variable):
        candidates, remedy = [named], f"{variable} is {named}, which is not a program"
    found = next(filter(None, (shutil.which(each, path=path) for each in candidates)), None)
    if not found:
        lit_config.fatal(f"cannot find {word}: {remedy}")
    program = shlex.quote(os.path.abspath(found))
    config.substitutions.append((rf"(?<![^\s|(;&]){word}(?=\s)", program))


# Debian keeps LLVM's FileCheck off PATH. The last is the Python package that imitates it.
of_llvm = sorted(glob.glob("/usr/lib/llvm-*/bin/FileCheck"), reverse=True)
use("FileCheck", "FILECHECK", ["FileCheck", *of_llvm, "filecheck"], "pip install filecheck")
use("warpsmith", "WARPSMITH_BINARY", ["warpsmith"], "put it on PATH")
