"""What the tests of the packages share. They use the project only through its commands."""

import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
STAND_IN = [BUILD / "bin/with-xrt", "--stand-in"]
# A user's environment: nothing in it leads to the checkout or to conda.
BARE = {"PATH": "/usr/bin:/bin", "DEPLOY_DEVICE": "emulator"}
# XRT has the system's C++ library and a wheel has its own, and exceptions cross between them.
SURVIVE_A_FAULT = """
import os, onnxruntime, numpy as np, deploy_compile as dc
session = dc.Session("model.npu", device="npu")
inputs = {"x": np.ones((1, 30), np.float32)}
os.environ["DEPLOY_STANDIN_FAULT"] = "error"
try:
    session.run(None, inputs)
except dc.DeviceError:
    print("it was raised")
del os.environ["DEPLOY_STANDIN_FAULT"]
np.testing.assert_allclose(session.run(None, inputs)[0], np.tanh([range(1, 31)]), atol=0.01)
"""

needs_stand_in = pytest.mark.skipif(
    not (BUILD / "bin/libdeploy-standin.so").exists(), reason="this build has no XRT"
)


def run(*command, status=0, **options):
    """Returns all that the command printed."""
    result = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )
    assert result.returncode == status, result.stdout
    return result.stdout


def save_model(path):
    """A model with a step on the CPU and one on the NPU. Returns inputs for it."""
    text = (ROOT / "container/smoke-test.onnxtxt").read_text()
    onnx.save(onnx.parser.parse_model(text), path)
    return {"x": np.random.default_rng(0).normal(size=(1, 30)).astype(np.float32)}


def install(prefix, *components):
    """Installs those components, or all, and then moves them to `prefix`."""
    first = prefix.with_name("before the move")
    for flags in [["--component", name] for name in components] or [[]]:
        run("cmake", "--install", BUILD, "--prefix", first, "--strip", *flags)
    return first.rename(prefix)


def binaries_in(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return [path for path in files if path.read_bytes()[:4] == b"\x7fELF"]


def assert_stands_alone(folder):
    """Each binary finds its libraries in the folder, but for glibc's, libgcc and XRT's."""
    system = ("libc.", "libm.", "libdl.", "librt.", "libpthread.", "libgcc_s.", "libxrt_")
    binaries = binaries_in(folder)
    assert binaries
    for line in run("ldd", *binaries, env=BARE).splitlines():
        name, arrow, place = line.strip().partition(" => ")
        if arrow and name.startswith("libdeploy-"):
            assert place.startswith(str(folder)), line
        elif arrow:
            # XRT's own libraries show only where it is installed.
            assert name.startswith((*system, "libuuid.", "libstdc++.")), line
            assert place.startswith(("/lib", "/usr/lib")) or name.startswith("libxrt_"), line
    assert "[libstdc++" not in run("readelf", "--dynamic", *binaries)


def build_application(prefix, folder):
    """Builds an outside project against an installation, and installs it there."""
    settings = [f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_CXX_COMPILER=clang++", "-GNinja"]
    run("cmake", "-S", Path(__file__).with_name("application"), "-B", folder, *settings)
    run("cmake", "--build", folder)
    run("cmake", "--install", folder, "--prefix", prefix)
    return prefix / "bin/application"


def application_error(command, model, inputs, folder, device="emulator"):
    """Runs the application, and returns the relative L2 error of the model's first output."""
    for name, value in inputs.items():
        value.tofile(folder / f"{name}.bin")
    assert f"device: {device}" in run(*command, cwd=folder, env=BARE | {"DEPLOY_DEVICE": device})
    reference = onnxruntime.InferenceSession(os.fspath(model))
    expected = reference.run(None, inputs)[0].ravel()
    actual = np.fromfile(folder / f"{reference.get_outputs()[0].name}.bin", expected.dtype)
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)
