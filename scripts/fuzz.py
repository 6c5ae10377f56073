"""Builds the libFuzzer targets, and runs each for a given time. Use it as ./dev fuzz."""

import argparse
import os
import re
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx

BUILD = Path(__file__).resolve().parents[1] / "build-sanitize"
# Each target, and the size in bytes up to which its files may grow.
TARGETS = {
    "xclbin": 16384,
    "pdi": 4096,
    "cdo": 4096,
    "stream": 4096,
    "core-code": 512,
    "npz": 2048,
    "manifest": 8192,
}
# By the clock, which runs on while a busy machine lets the fuzzer wait.
HANG_SECONDS = 120


def write_tensor_seeds(corpus: Path) -> None:
    """Tensor files in the forms that our own writer does not make."""
    array = np.arange(6, dtype=np.float32).reshape(2, 3)
    np.savez(corpus / "stored.npz", array, array.astype(np.float16))
    np.savez_compressed(corpus / "compressed.npz", x=array)
    np.save(corpus / "fortran.npy", np.asfortranarray(array.astype(">f8")))
    onnx.save_tensor(onnx.numpy_helper.from_array(array, "x"), corpus / "raw.pb")
    fields = onnx.helper.make_tensor("x", onnx.TensorProto.INT16, [2], [1, -1])
    onnx.save_tensor(fields, corpus / "fields.pb")


def processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def fuzz(name: str, seconds: int) -> bool:
    """Returns whether the target found nothing. Its corpus is kept for the next run."""
    folder = BUILD / "runs" / name
    corpus, log = folder / "corpus", folder / "log.txt"
    corpus.mkdir(parents=True, exist_ok=True)
    if name == "npz":
        write_tensor_seeds(corpus)
    command = [f"{BUILD}/bin/fuzz-{name}", f"--write-seeds={corpus}", str(corpus)]
    command += [f"-max_len={TARGETS[name]}", f"-timeout={HANG_SECONDS}", "-print_final_stats=1"]
    command += [f"-artifact_prefix={folder}/", "-report_slow_units=1000"]
    command += [f"-max_total_time={seconds}"]

    start, used = time.monotonic(), processor_seconds()
    with log.open("wb") as output:
        status = subprocess.call(command, stderr=output)
    took = f"{time.monotonic() - start:.0f} s ({processor_seconds() - used:.0f} s of processor)"

    text = log.read_text(errors="replace")
    if status != 0:
        print(f"{name}: FAILED after {took}; see {log}")
        print(*re.findall(r"^(?:SUMMARY|.*runtime error|.*Test unit).*", text, re.M), sep="\n")
        return False
    runs = int(re.findall(r"number_of_executed_units: (\d+)", text)[-1])
    edges = int(["0", *re.findall(r" cov: (\d+)", text)][-1])
    print(f"{name}: {runs:,} files in {took} reached {edges:,} edges, and found nothing")
    return True


def main() -> int:
    parser = argparse.ArgumentParser("./dev fuzz", description="Fuzzes under ASan and UBSan.")
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(TARGETS))
    parser.add_argument("--seconds", type=int, default=600, help="for each target")
    arguments = parser.parse_args()
    names = arguments.targets or list(TARGETS)
    if unknown := set(names) - set(TARGETS):
        parser.error(f"there is no target {min(unknown)}; the targets are {', '.join(TARGETS)}")

    jobs = f"-j{len(os.sched_getaffinity(0))}"
    if subprocess.call(["ninja", "-C", BUILD, jobs, *(f"fuzz-{name}" for name in names)]) != 0:
        return 2
    passed = [fuzz(name, arguments.seconds) for name in names]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
