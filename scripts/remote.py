"""Tests on a borrowed machine, which needs XRT, bash and a login by key, and nothing of ours.

The programs are built and the examples' models compiled here. The host is reserved only while it
receives and runs them. Ends with 0 if all passed, 1 if not, 2 for bad input, 75 if the host is
reserved, and 130 after Ctrl-C.
"""

import argparse
import contextlib
import getpass
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
from pathlib import Path
from typing import IO

import numpy as np
import onnxruntime

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "benchmarks"))
import zoo  # noqa: E402

# The models of examples/classify_image.py, segment_image.py and rank_sentences.py.
EXAMPLES = {"classification": "resnet50", "segmentation": "unet", "text": "minilm"}
BUSY, TIMED_OUT, INTERRUPTED, NO_CONNECTION = 75, 124, 130, 255

RUN_STEP = """\
export DEPLOY_DEVICE=npu
ulimit -l "$(ulimit -Hl)"
status=0
step() {
  local name=$1 verdict=PASS code=0
  shift
  "$@" >"results/$name.log" 2>&1 || code=$? verdict=FAIL status=1
  echo "$verdict  $name" | tee -a results/summary.txt
  # A hang may wedge the firmware, so nothing runs after a self-test that met one.
  [ "$name $code" != "self-test 3" ] || exit 1
}
"""

Steps = dict[str, list[str]]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev remote", description=__doc__)
    add = parser.add_argument
    add("host", metavar="HOST", help="[USER@]NAME, as for ssh")
    add("--results", type=Path, metavar="FOLDER", help="a new folder (remote-results/TIME)")
    add("--lease", type=int, default=1800, metavar="SECONDS", help="when the lock expires (1800)")
    add("--wait", type=int, default=0, metavar="SECONDS", help="for another's lock to end (0)")
    add("--lock", default="/tmp/deploy-compile.lock", metavar="PATH", help="(%(default)s)")
    add("--ssh-config", type=Path, metavar="FILE", help="in place of ~/.ssh/config")
    add("--launcher", default="", metavar="COMMAND", help="starts each program on the host")
    add("--models", type=Path, default=zoo.Zoo.folder, metavar="FOLDER", help="(.cache/models)")
    options = parser.parse_args()
    if options.lease <= 0 or options.wait < 0:
        parser.error("--lease must be positive, and --wait must not be negative")
    options.results = options.results or ROOT / "remote-results" / time.strftime("%Y%m%d-%H%M%S")
    if options.results.exists():
        parser.error(f"{options.results} exists; --results needs a new folder")
    return options


def add_programs(folder: Path) -> Steps:
    """Installs deploy-run and the GoogleTest suites of the runtime."""
    for component in ("runtime", "tests"):
        command = ["cmake", "--install", str(ROOT / "build"), "--prefix", str(folder), "--strip"]
        subprocess.run([*command, "--component", component], check=True, stdout=subprocess.DEVNULL)
    if not (folder / "lib/libdeploy-xrt.so").exists():
        raise FileNotFoundError("this build has no XRT plugin; run ./dev xrt")
    return {
        suite.name: [f"bin/{suite.name}", f"--gtest_output=xml:results/{suite.name}.xml"]
        for suite in sorted(folder.glob("bin/*-tests"))
    }


def add_example(folder: Path, name: str, model: zoo.Model) -> list[str]:
    """Compiles a model, and saves a sample with ONNX Runtime's outputs for it."""
    print(f"Compiling the {name} example", flush=True)
    command = ["deploy-compile", "--quiet", str(model.path), *model.flags()]
    subprocess.run([*command, "-o", folder / f"{name}.npu"], check=True)
    inputs = model.inputs()
    reference = onnxruntime.InferenceSession(model.path)
    names = [output.name for output in reference.get_outputs()]
    expected = dict(zip(names, reference.run(names, inputs), strict=True))
    np.savez(folder / f"{name}-inputs.npz", allow_pickle=False, **inputs)
    np.savez(folder / f"{name}-expected.npz", allow_pickle=False, **expected)
    return [
        *("bin/deploy-run", f"{name}.npu"),
        *("--inputs", f"{name}-inputs.npz", "--expect", f"{name}-expected.npz"),
        *("--outputs", f"results/{name}.npz", "--json", f"results/{name}.json"),
    ]


def prepare(options: argparse.Namespace, folder: Path) -> Steps:
    steps = {"self-test": ["bin/deploy-run", "--self-test", "--json", "results/self-test.json"]}
    steps |= add_programs(folder)
    models = zoo.Zoo(options.models)
    models.export(list(EXAMPLES.values()))
    for name, model in EXAMPLES.items():
        steps[name] = add_example(folder, name, models.get(model))
    return steps


def pack(options: argparse.Namespace, archive: IO[bytes]) -> None:
    """Writes all that the host needs, with a run.sh that runs it."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        steps = prepare(options, folder)
        launcher = options.launcher
        lines = [RUN_STEP, f"{launcher} bin/deploy-run --doctor >results/doctor.log 2>&1"]
        lines += [f"step {name} {launcher} {shlex.join(step)}" for name, step in steps.items()]
        (folder / "run.sh").write_text("\n".join([*lines, "exit $status\n"]))
        with tarfile.open(fileobj=archive, mode="w:gz", compresslevel=1) as tar:
            for path in folder.iterdir():
                tar.add(path, path.name)


def ssh_command(options: argparse.Namespace, upload_bytes: int) -> list[str]:
    script = Path(__file__).with_name("remote-host.sh")
    holder = f"{getpass.getuser()}@{socket.gethostname()}"
    arguments = map(str, [options.lock, holder, options.wait, options.lease, upload_bytes])
    command = ["ssh", "-T", "-oBatchMode=yes", "-oConnectTimeout=30", "-oServerAliveInterval=15"]
    command += ["-F", str(options.ssh_config)] if options.ssh_config else []
    there = ["bash", "-c", script.read_text(), script.name, *arguments]
    return [*command, "--", options.host, shlex.join(there)]


def run_on_host(options: argparse.Namespace, upload: IO[bytes], results: IO[bytes]) -> int:
    command = ssh_command(options, upload.tell())
    upload.seek(0)
    # In a session of its own, ssh outlives Ctrl-C and brings back the results so far.
    ssh = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=results, start_new_session=True)
    assert ssh.stdin
    try:
        with contextlib.suppress(BrokenPipeError):  # The host refused, and has said why.
            shutil.copyfileobj(upload, ssh.stdin)
            ssh.stdin.flush()
        return ssh.wait()
    except KeyboardInterrupt:
        return INTERRUPTED
    finally:
        # This ends the work on the host. One that is still waiting for the lock does not listen.
        patience = threading.Timer(20, ssh.kill)
        patience.start()
        try:
            with contextlib.suppress(BrokenPipeError):
                ssh.stdin.close()
            ssh.wait()
        finally:
            patience.cancel()
            ssh.kill()


def unpack(results: IO[bytes], folder: Path) -> bool:
    results.seek(0)
    try:
        with tarfile.open(fileobj=results) as tar:
            tar.extractall(folder, filter="data")
    except (tarfile.TarError, EOFError):
        return False
    print(f"The results are in {folder}")
    return True


def main() -> int:
    options = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryFile() as upload, tempfile.TemporaryFile() as results:
        pack(options, upload)
        status = run_on_host(options, upload, results)
        has_results = unpack(results, options.results)
    if status == TIMED_OUT:
        print(f"The lease of {options.lease} s ran out; --lease extends it.", file=sys.stderr)
    elif status == NO_CONNECTION:
        print(f"ssh could not log in to {options.host} by key, or lost it.", file=sys.stderr)
    if status in (BUSY, INTERRUPTED):
        return status
    return 0 if status == 0 and has_results else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except (OSError, subprocess.CalledProcessError) as error:
        print(f"./dev remote: {error}", file=sys.stderr)
        sys.exit(2)
