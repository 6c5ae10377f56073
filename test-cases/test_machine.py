"""Choosing a device, --doctor and --against, on machines that the stand-in NPU pretends to be."""

import os
import shutil
from pathlib import Path

import deploy_compile as dc
import pytest
from harness import model_from, needs_stand_in, run

pytestmark = needs_stand_in


@pytest.fixture(scope="module")
def bundle():
    return dc.compile(model_from("(float[4,6] x) => (float[4,6] y) { y = Neg(x) }"))


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A copy of the stand-in's sysfs and /dev, for the programs that a test starts."""
    root = shutil.copytree(os.environ["DEPLOY_STANDIN_ROOT"], tmp_path / "root", symlinks=True)
    monkeypatch.setenv("DEPLOY_STANDIN_ROOT", str(root))
    return Path(root)


def remove_all(root, pattern):
    for path in root.glob(pattern):
        path.unlink()


def test_devices_are_chosen_by_name(bundle):
    for name, used in [("auto", "npu:0"), ("npu:1", "npu:1"), ("emulator", "emulator")]:
        assert f"device: {used}" in run("deploy-run", bundle.path, "--device", name)
    assert "no npu:2" in run("deploy-run", bundle.path, "--device", "npu:2", status=3)


def test_the_doctor_finds_nothing_wrong():
    # The memlock limit is this machine's own, and no stand-in can raise it.
    printed = run("deploy-run", "--doctor", status=None)
    findings = [line for line in printed.splitlines() if "memlock" not in line]
    assert not [line for line in findings if line.startswith("PROBLEM")]
    for subject in ("chip", "driver", "firmware", "device node", "render group", "XRT"):
        assert f"ok      {subject}" in printed


def test_auto_takes_the_emulator_only_without_an_npu(bundle, machine):
    remove_all(machine, "sys/bus/pci/drivers/amdxdna/*")
    assert "driver" in run("deploy-run", bundle.path, "--device", "auto", status=3)
    assert "modprobe amdxdna" in run("deploy-run", "--doctor", status=3)
    remove_all(machine, "sys/bus/pci/devices/*")
    assert "device: emulator" in run("deploy-run", bundle.path, "--device", "auto")
    assert "no NPU" in run("deploy-run", bundle.path, "--device", "npu", status=3)


def test_xdna1_is_refused_by_name(bundle, machine):
    for path in machine.glob("sys/devices/standin/*/device"):
        path.write_text("0x1502\n")
    assert "XDNA1" in run("deploy-run", bundle.path, status=3)
    assert "XDNA1" in run("deploy-run", "--doctor", status=3)


def test_a_missing_device_node(bundle, machine):
    remove_all(machine, "dev/accel/*")
    message = run("deploy-run", bundle.path, status=3)
    assert "--doctor" in message and "--device /dev/accel/accel0" in message
    assert "--device /dev/accel/accel0" in run("deploy-run", "--doctor", status=3)


def test_a_missing_plugin(bundle):
    env = {"DEPLOY_XRT_PLUGIN": "/absent/plugin.so"}
    message = run("deploy-run", bundle.path, env=env, status=3)
    assert "/absent/plugin.so" in message and "Install XRT" in message
    run("deploy-run", bundle.path, "--device", "emulator", env=env)


def test_a_failed_dispatch_is_a_device_fault(bundle):
    env = {"DEPLOY_STANDIN_FAULT": "timeout"}
    assert "timed out" in run("deploy-run", bundle.path, env=env, status=3)


def test_against_the_emulator(bundle):
    command = ["deploy-run", bundle.path, "--against", "emulator"]
    assert "same bits" in run(*command)
    printed = run(*command, env={"DEPLOY_STANDIN_FAULT": "corrupt"}, status=1)
    assert '"y": 1 of 24 elements differ' in printed and "[0, 0]" in printed
