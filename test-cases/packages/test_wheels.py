"""The wheels, in virtual environments of the system's Python outside the checkout."""

import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from support import (
    BARE,
    ROOT,
    STAND_IN,
    SURVIVE_A_FAULT,
    assert_stands_alone,
    binaries_in,
    needs_stand_in,
    run,
    save_model,
)

SYSTEM_PYTHON = "/usr/bin/python3"

RUN_BOTH = """
import numpy as np
inputs = {"x": np.linspace(-1, 1, 30, dtype=np.float32)[None]}
expected = onnxruntime.InferenceSession("model.onnx").run(None, inputs)[0]
actual = dc.Session("model.npu").run(None, inputs)[0]
np.testing.assert_allclose(actual, expected, atol=0.02)
np.testing.assert_equal(onnxruntime.InferenceSession("model.onnx").run(None, inputs)[0], expected)
"""
COMPILE = """
bundle = dc.compile(onnx.load("model.onnx"), cache=False)
assert dc.check(bundle).passed
onnx.checker.check_model("model.onnx", full_check=True)
"""
SHOW_LIBRARIES = 'print(open("/proc/self/maps").read())'


@dataclass
class User:
    """A folder with a model and a virtual environment."""

    folder: Path

    @classmethod
    def after_installing(cls, folder, python, *requirements):
        save_model(folder / "model.onnx")
        run(python, "-m", "venv", "--without-pip", folder / "venv")
        settings = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        pip = [sys.executable, "-m", "pip", "--python", folder / "venv/bin/python"]
        run(*pip, "install", "--no-compile", *requirements, cwd=folder, env=settings)
        return cls(folder)

    @property
    def package(self):
        return next(self.folder.glob("venv/lib/*/site-packages/deploy_compile"))

    def run(self, *command, status=0, **settings):
        path = f"{self.folder}/venv/bin:{BARE['PATH']}"
        settings = BARE | {"PATH": path, "HOME": str(self.folder)} | settings
        return run(*command, status=status, cwd=self.folder, env=settings)

    def python(self, *scripts, status=0):
        return self.run("python", "-c", "\n".join(scripts), status=status)


@pytest.fixture(scope="module")
def wheels():
    version = run(SYSTEM_PYTHON, "-c", "import sys; print('%d.%d' % sys.version_info[:2])").strip()
    run(ROOT / "dev", "wheels", version)
    tags = [f"cp{version.replace('.', '')}", "py3"]
    files = [path for tag in tags for path in (ROOT / "dist").glob(f"*-{tag}-*.whl")]
    return {path.name.split("-")[0]: path for path in files}


@pytest.fixture(scope="module")
def full(wheels, tmp_path_factory):
    requirements = [wheels["deploy_compile"], "onnx", "onnxruntime"]
    user = User.after_installing(tmp_path_factory.mktemp("full"), SYSTEM_PYTHON, *requirements)
    user.run("deploy-compile", "model.onnx")
    return user


@pytest.fixture(scope="module")
def runtime(wheels, full, tmp_path_factory):
    requirements = [wheels["deploy_compile_runtime"], "onnxruntime"]
    user = User.after_installing(tmp_path_factory.mktemp("runtime"), SYSTEM_PYTHON, *requirements)
    full.run("deploy-compile", "model.onnx", "-o", user.folder / "model.npu")
    return user


@pytest.fixture(params=["full", "runtime"])
def either(request):
    return request.getfixturevalue(request.param)


def test_the_commands_check_a_model(full):
    assert "PASS" in full.run("deploy-compile", "model.onnx", "--check")
    assert "emulator" in full.run("deploy-run", "model.npu")
    assert "missing.onnx" in full.run("deploy-compile", "missing.onnx", status=2)


ON_THE_PROVIDER = """
import os, onnxruntime, onnxruntime_ep_deploy as ep
os.environ["DEPLOY_DEVICE"] = "emulator"
onnxruntime.register_execution_provider_library(ep.get_ep_name(), ep.get_library_path())
options = onnxruntime.SessionOptions()
devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == ep.get_ep_name()]
options.add_provider_for_devices(devices, {"npu_only": "1"})
session = onnxruntime.InferenceSession("model.onnx", options, enable_fallback=0)
"""
RUN_SESSION = """
import numpy, onnxruntime
inputs = {value.name: numpy.ones(value.shape, numpy.float32) for value in session.get_inputs()}
expected = onnxruntime.InferenceSession("model.onnx").run(None, inputs)[0]
assert abs(session.run(None, inputs)[0] - expected).max() <= 0.03 * abs(expected).max()
print(session.get_providers())
"""


def test_the_providers_wheel_needs_only_onnxruntime(wheels, tmp_path):
    requirements = [wheels["onnxruntime_ep_deploy"], "onnxruntime"]
    user = User.after_installing(tmp_path, SYSTEM_PYTHON, *requirements)
    output = user.python(ON_THE_PROVIDER, RUN_SESSION, SHOW_LIBRARIES)
    assert "DeployExecutionProvider" in output and "libdeploy-onnxruntime" not in output
    assert str(ROOT) not in output and "conda" not in output


def test_the_full_wheel_has_the_provider(full):
    opening = "session = dc.InferenceSession('model.onnx', device='emulator')"
    assert "DeployExecutionProvider" in full.python(
        "import deploy_compile as dc", opening, RUN_SESSION
    )


def test_the_chat_has_what_it_imports(either):
    assert "no decoder's bundle" in either.run("deploy-chat", "model.npu", status=2)


def test_the_small_wheel_only_runs(runtime, wheels):
    assert "emulator" in runtime.run("deploy-run", "model.npu")
    script = "import deploy_compile as dc; dc.compile('model.onnx')"
    assert "only the runtime" in runtime.python(script, status=1)
    assert not [path for path in binaries_in(runtime.package) if b"mlir::" in path.read_bytes()]
    sizes = {name: path.stat().st_size for name, path in wheels.items()}
    assert sizes["deploy_compile_runtime"] < sizes["deploy_compile"]


@pytest.mark.parametrize("order", [1, -1], ids=["ours first", "theirs first"])
def test_beside_pypis_onnxruntime(either, full, order):
    theirs = "import onnx, onnxruntime" if either is full else "import onnxruntime"
    imports = ["import deploy_compile as dc", theirs][::order]
    libraries = either.python(*imports, COMPILE if either is full else "", RUN_BOTH, SHOW_LIBRARIES)
    assert "libdeploy-onnxruntime" in libraries and "onnxruntime_pybind11_state" in libraries
    assert str(ROOT) not in libraries and "conda" not in libraries


def test_the_floors_are_true(either):
    assert_stands_alone(either.package)
    (metadata,) = either.package.parent.glob("deploy_compile*.dist-info")
    assert "Requires-Python: >=3.11" in (metadata / "METADATA").read_text()
    stated = re.search(r"manylinux_2_(\d+)_x86_64", (metadata / "WHEEL").read_text())
    versions = run("readelf", "--version-info", *binaries_in(either.package))
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", versions))) <= int(stated[1])


@needs_stand_in
def test_python_reaches_xrt_and_survives_a_fault(either):
    command = [*STAND_IN, "python", "-c", SURVIVE_A_FAULT]
    assert "it was raised" in either.run(*command, DEPLOY_DEVICE="npu")


@needs_stand_in
def test_the_small_wheel_has_the_self_test(runtime):
    program = runtime.package / "bin/deploy-run"
    assert "PASSED" in runtime.run(*STAND_IN, program, "--self-test", DEPLOY_DEVICE="npu")


def test_pip_installs_from_git(tmp_path):
    """This builds the last commit in a folder of pip's, where ccache does not help."""
    user = User.after_installing(tmp_path, sys.executable, f"git+file://{ROOT}")
    assert_stands_alone(user.package)
    assert (user.package / "lib/libdeploy-xrt.so").exists()
    assert "PASS" in user.run("deploy-compile", "model.onnx", "--check")
    user.python("import deploy_compile as dc", "assert dc.check(dc.compile('model.onnx')).passed")
