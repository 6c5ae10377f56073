"""What the end-to-end tests share: making models, running the commands and judging results."""

import os
import re
import subprocess
from pathlib import Path

import deploy_compile as dc
import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest

ROOT = Path(__file__).parents[1]
BUILD = Path(dc.__file__).parents[2]
WITH_XRT = BUILD / "bin/with-xrt"
UNPACKED_XRT = ROOT / ".cache/xrt/usr"
ON_STAND_IN = "DEPLOY_STANDIN_ROOT" in os.environ
LAUNCHER = [WITH_XRT, *["--stand-in"] * ON_STAND_IN] if WITH_XRT.exists() else []

needs_stand_in = pytest.mark.skipif(not ON_STAND_IN, reason="runs under the ctest label xrt")
# For tests in which the device plays no part.
once = pytest.mark.skipif(ON_STAND_IN, reason="runs without the ctest label xrt")


def model_from(text, opset=20, **weights):
    """A model from a graph in ONNX's text syntax, without the graph's name."""
    imports = f'"" : {opset}' + ', "com.microsoft" : 1' * ("com.microsoft." in text)
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> test {text}")
    for name, value in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return model


def normal(*shape, seed=0, scale=1.0):
    return (np.random.default_rng([seed, *shape]).normal(0, scale, shape)).astype(np.float32)


def random_inputs(model):
    random = np.random.default_rng(1)
    inputs = {}
    for value in model.graph.input:
        tensor = value.type.tensor_type
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        shape = [dim.dim_value for dim in tensor.shape.dim]
        if dtype.kind in "iu":
            low, high = max(np.iinfo(dtype).min, -1000), min(np.iinfo(dtype).max, 1000)
            values = random.integers(low, high, shape, endpoint=True)
        else:
            values = (
                random.normal(size=shape) > 0 if dtype.kind == "b" else random.normal(size=shape)
            )
        inputs[value.name] = np.asarray(values).astype(dtype)
    return inputs


def reference(model, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    options.intra_op_num_threads = 1
    source = model if isinstance(model, str | Path) else model.SerializeToString()
    return onnxruntime.InferenceSession(source, options).run(None, inputs)


def relative_l2(actual, expected):
    actual, expected = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    assert actual.shape == expected.shape
    return np.linalg.norm(actual - expected) / max(np.linalg.norm(expected), 1e-300)


def ops_on(bundle, device):
    return {node["op"] for node in bundle.manifest["placement"] if node["device"] == device}


def run(program, *arguments, status=0, env=None, cwd=None, text=None):
    """Runs a program, on the stand-in NPU if these tests are. Returns all that it printed."""
    result = subprocess.run(
        [*LAUNCHER, BUILD / "bin" / program, *map(str, arguments)],
        env=os.environ | (env or {}),
        cwd=cwd,
        input=text,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )
    assert status in (result.returncode, None), result.stdout
    return result.stdout


def xrt_tool(name):
    folders = [UNPACKED_XRT, Path(os.environ.get("XILINX_XRT", "/opt/xilinx/xrt")), Path("/usr")]
    return next(folder / "bin" / name for folder in folders if (folder / "bin" / name).exists())


def check_with_xrt_tools(bundle):
    """XRT's own tools read the xclbin and, operation for operation, each stream."""
    xclbin = bundle.path / "network.xclbin"
    assert "AIE_PARTITION" in run(xrt_tool("xclbinutil"), "--info", "--input", xclbin)
    for stream in bundle.path.glob("stream*.bin"):
        listing = run(xrt_tool("aiebu-dump"), "-d", "-m", "aie2txn", stream)
        count_in_header = int.from_bytes(stream.read_bytes()[8:12], "little")
        assert len(re.findall(r"^XAIE_IO_\w+\s", listing, re.MULTILINE)) == count_in_header


def folder_from_environment(variable):
    if not os.environ.get(variable):
        pytest.skip(f"{variable} does not name a folder")
    return Path(os.environ[variable])


def build_host_code(bundle):
    """Returns the path of the program."""
    source = bundle.path / "host"
    settings = [f"-DCMAKE_PREFIX_PATH={BUILD};{UNPACKED_XRT}", "-DCMAKE_CXX_COMPILER=clang++"]
    settings += ["-DCMAKE_CXX_FLAGS=-Wall -Wextra -Werror", "-GNinja"]
    subprocess.run(["cmake", "-S", source, "-B", source / "build", *settings], check=True)
    subprocess.run(["cmake", "--build", source / "build"], check=True)
    return source / "build/main"
