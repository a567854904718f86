"""Copy this folder, name your own model in model.test, and run `lit -v FOLDER`.

It needs `warpsmith` and LLVM's `FileCheck` on PATH, and no GPU.
"""

import os
import tempfile

import lit.formats

config.name = "Kernels"
config.test_format = lit.formats.ShTest()
config.suffixes = [".test"]
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = os.path.join(tempfile.gettempdir(), f"kernel-tests-{os.getuid()}")
config.environment.update(os.environ)
