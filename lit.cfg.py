"""Finds every test/*.mlir and test/*.onnxtxt in the tree. Run one: ./dev shell lit -v FILE"""

import os
from pathlib import Path

import lit.formats

config = globals()["config"]
lit_config = globals()["lit_config"]

root = Path(__file__).parent
build = Path(lit_config.params.get("build", root / "build"))

config.name = "deploy-compile"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".onnxtxt"]
config.excludes = ["container", "test-cases", *(path.name for path in root.glob("build*"))]
config.test_source_root = str(root)
config.test_exec_root = str(build / "lit")
config.environment["PATH"] = os.pathsep.join([str(build / "bin"), os.environ["PATH"]])
