import os
from pathlib import Path

import lit.formats

build = Path(__file__).resolve().parents[2] / os.environ.get("SARTOR_BUILD", "build")

config.name = "sartor"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.test_exec_root = str(build / "lit")
config.environment["PATH"] = os.pathsep.join(
    [str(build / "bin"), "/usr/lib/llvm-22/bin", os.environ["PATH"]]
)
