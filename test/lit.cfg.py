"""The lit suite: FileCheck tests, shell tests and pytest files. unit/ is a suite of its own."""

import importlib.util
import os
import shutil
import sys
import sysconfig

import lit.formats

config.name = "Warpsmith"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test", "_test.py"]
config.excludes = ["Inputs"]
config.test_source_root = os.path.join(config.source_root, "test")
config.test_exec_root = os.path.join(config.build_root, "test")

for name, value in os.environ.items():
    if name in ("CI", "HOME", "XDG_CACHE_HOME") or name.startswith(("WARPSMITH_", "CUDA_")):
        config.environment[name] = value
for name in ("WARPSMITH_TARGET", "WARPSMITH_NO_CACHE", "WARPSMITH_REASON"):
    config.environment.pop(name, None)
config.environment["WARPSMITH_CACHE_DIR"] = os.path.join(config.build_root, "cache")
# For a user, the next candidate takes the place of one that cannot be built.
config.environment["WARPSMITH_STRICT_BUILDS"] = "1"
config.environment["WARPSMITH_PYTHON"] = sys.executable
config.environment["MOCK_DRIVER"] = os.path.join(config.test_exec_root, "mock-driver")

nvidia_tools = os.path.join(sysconfig.get_path("purelib"), "nvidia", "cu13", "bin")
path = os.pathsep.join(
    [os.path.join(config.build_root, "bin"), config.llvm_tools, nvidia_tools, os.environ["PATH"]]
)
config.environment["PATH"] = path
config.environment["PYTHONPATH"] = os.path.join(config.source_root, "runtime", "python")
if shutil.which("cuobjdump", path=path) and shutil.which("nvdisasm", path=path):
    config.available_features.add("cuobjdump")
# The Python package's extras.
for package in ("onnxscript", "torch", "transformers"):
    if importlib.util.find_spec(package):
        config.available_features.add(package)

config.substitutions += [
    ("%run-cases", "%python %root/tools/dev/run_cases.py --warpsmith warpsmith"),
    ("%bench", "env PYTHONPATH=%root %python -m tools.bench"),
    ("%onnx-from-text", "%python %root/test/helpers/onnx_text.py"),
    ("%mock-driver", config.environment["MOCK_DRIVER"]),
    ("%pytest", "%python -m pytest -q"),
    ("%python", sys.executable),
    ("%build", config.build_root),
    ("%cc", config.c_compiler),
    ("%lib", os.path.join(config.build_root, "lib")),
    ("%root", config.source_root),
]
