"""The images, which Buildah builds and runs in a chroot: `./dev container`."""

import json
import os
import shutil
from pathlib import Path

import pytest

from support import BUILD, ROOT, SURVIVE_A_FAULT, run

# The images are kept apart from the machine's own.
STORAGE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "deploy-compile/images"
ENVIRONMENT = os.environ | {
    "BUILDAH_FORMAT": "docker",
    "BUILDAH_ISOLATION": "chroot",
    "CONTAINERS_STORAGE_CONF": str(STORAGE / "storage.conf"),
}
MODEL = "smoke-test.onnxtxt"
STAND_IN = {
    "LD_PRELOAD": "/work/libdeploy-standin.so",
    "DEPLOY_STANDIN_ROOT": "/work/machine",
    "Debug.force_driver_sync": "true",
}


def buildah(*arguments, status=0):
    return run("buildah", *arguments, status=status, env=ENVIRONMENT)


def build_images(*targets):
    STORAGE.mkdir(parents=True, exist_ok=True)
    (STORAGE / "storage.conf").write_text(f"""[storage]
        driver = "overlay"
        graphroot = "{STORAGE}/layers"
        runroot = "{STORAGE}/run"
        """)
    run(ROOT / "scripts/debootstrap-images.sh", *targets, env=ENVIRONMENT)


def start(image, folder, *command, status=0, settings=None, flags=()):
    """As `docker run -v FOLDER:/work -w /work IMAGE COMMAND`."""
    config = json.loads(buildah("inspect", "--type", "image", image))["OCIv1"]["config"]
    command = [*config.get("Entrypoint", []), *(command or config["Cmd"])]
    flags = [*flags, *(f"--env={name}={value}" for name, value in (settings or {}).items())]
    if folder:
        flags += [f"--volume={folder}:/work", "--workingdir=/work"]
    container = buildah("from", "--pull-never", image).strip()
    try:
        return buildah("run", *flags, container, "--", *command, status=status)
    finally:
        buildah("rm", container)


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    """A folder with a model, the full image's bundle of it, and the stand-in NPU."""
    build_images("runtime", "full", "application")
    folder = tmp_path_factory.mktemp("work")
    folder.chmod(0o777)  # The images do not run as root.
    shutil.copy(ROOT / "container" / MODEL, folder)
    shutil.copy(BUILD / "bin/libdeploy-standin.so", folder)
    shutil.copytree(BUILD / "runtime/xrt/standin/root", folder / "machine", symlinks=True)
    for node in folder.glob("machine/dev/accel/*"):
        node.chmod(0o666)
    start("deploy-compile", folder, "deploy-compile", MODEL, "-o", "model.npu")
    return folder


def test_the_full_image_uses_the_emulator_and_says_so(work):
    printed = start("deploy-compile", work, "deploy-compile", MODEL, "--check")
    assert "uses the emulator" in printed and "PASS" in printed


def test_the_full_image_has_python(work):
    script = f"import deploy_compile as dc; print(dc.check(dc.compile('{MODEL}')).passed)"
    assert "True" in start("deploy-compile", work, "python", "-c", script)
    printed = start("deploy-compile", work, "python", "-c", SURVIVE_A_FAULT, settings=STAND_IN)
    assert "it was raised" in printed


@pytest.mark.parametrize("case", ["BF16/Add/Regular", "FP32/Add/Regular"])
def test_the_full_image_takes_deeploys_add_through_xrt(work, case):
    if not os.environ.get("DEEPLOY_CASES"):
        pytest.skip("DEEPLOY_CASES is not set")
    shutil.copytree(Path(os.environ["DEEPLOY_CASES"], "Kernels", case), work / case)
    command = ["deploy-run", "-t", case, "--npu-only"]
    printed = start("deploy-compile", work, *command, settings=STAND_IN | {"DEPLOY_DEVICE": "npu"})
    assert "PASS" in printed and "npu:0" in printed


def test_the_runtime_image_names_the_missing_flag(work):
    printed = start("deploy-compile-runtime", work, "deploy-run", "model.npu", status=3)
    assert "--device /dev/accel/accel0 --ulimit memlock=-1" in printed


def test_the_runtime_image_names_it_when_sysfs_shows_the_hosts_npu(work):
    shutil.copytree(work / "machine/sys", work / "no-device/sys", symlinks=True)
    settings = STAND_IN | {"DEPLOY_STANDIN_ROOT": "/work/no-device"}
    command = ["deploy-run", "model.npu"]
    printed = start("deploy-compile-runtime", work, *command, status=3, settings=settings)
    assert "has no device node" in printed and "--device /dev/accel/accel0" in printed


@pytest.mark.parametrize("image", ["deploy-compile-runtime", "deploy-compile-application"])
def test_a_bundle_runs_through_xrt(work, image):
    command = ["/opt/deploy-compile/bin/deploy-run", "model.npu", "--against", "emulator"]
    assert "npu:0" in start(image, work, *command, settings=STAND_IN)
    faulty = STAND_IN | {"DEPLOY_STANDIN_FAULT": "error"}
    assert "failed" in start(image, work, *command, settings=faulty, status=3)


def test_the_runtime_image_has_the_self_test(work):
    printed = start("deploy-compile-runtime", work, "deploy-run", "--self-test", settings=STAND_IN)
    assert "PASSED" in printed and "npu:0" in printed


def test_a_mounted_xrt_is_preferred(work):
    libraries = ROOT / ".cache/xrt/usr/lib/x86_64-linux-gnu"
    if not libraries.exists():
        pytest.skip("this machine has an XRT of its own")
    (work / "xilinx/xrt/lib/x86_64-linux-gnu").mkdir(parents=True)
    for library in libraries.glob("libxrt_*"):
        shutil.copy(library, work / "xilinx/xrt/lib/x86_64-linux-gnu", follow_symlinks=False)
    printed = start(
        "deploy-compile-runtime",
        work,
        *("deploy-run", "model.npu"),
        settings=STAND_IN | {"XILINX_XRT": "/opt/xilinx/xrt", "LD_DEBUG": "libs"},
        flags=[f"--volume={work}/xilinx:/opt/xilinx:ro"],
    )
    loaded = [line for line in printed.splitlines() if "calling init" in line and "libxrt_" in line]
    assert len(loaded) >= 2 and all("/opt/xilinx/xrt/" in line for line in loaded), loaded


def test_the_image_for_hardware_ci_runs_a_suite():
    build_images("tests")
    toolchain = [f"--volume={(ROOT / '.conda').resolve()}:{ROOT}/.conda:O"]
    printed = start("deploy-compile-tests", None, "test", "-R", "^session-tests", flags=toolchain)
    assert "100% tests passed" in printed and "session-tests-xrt" in printed
    assert "Skipped" not in printed
