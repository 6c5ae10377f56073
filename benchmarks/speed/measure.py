"""Compiles and runs one model with the real commands."""

import json
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .work import LAUNCH_US


@dataclass(frozen=True)
class Result:
    estimate_us: float
    """The emulator's estimate of the device's time, launch included."""
    slow_us: float
    """The same with the slow costs."""
    planned_us: float
    """The compiler's own estimate of the same."""
    passes: bool
    """Whether --check does."""
    dram_bytes: int
    operations: int
    """Of the instruction streams."""
    compile_s: float
    compile_mb: float
    report: dict[str, Any]
    """What deploy-run --json wrote."""
    manifest: dict[str, Any]


# A process starts with its parent's peak memory, so a small one stands between us and the command.
_MEASURER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:])
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
sys.exit(status)
"""


def time_command(command: Sequence[str | Path]) -> tuple[float, float]:
    """Returns the command's wall time in seconds, and its peak memory in MB."""
    process = subprocess.run(
        [sys.executable, "-c", _MEASURER, *command], stdout=subprocess.PIPE, text=True, check=False
    )
    if process.returncode != 0:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{process.stdout}")
    seconds, megabytes = process.stdout.split()[-2:]
    return float(seconds), float(megabytes)


def _contents(path: Path) -> dict[str, bytes]:
    with np.load(path) as arrays:
        return {name: array.tobytes() for name, array in arrays.items()}


def measure(
    model: Path,
    folder: Path,
    flags: Sequence[str] = (),
    inputs: dict[str, Any] | None = None,
) -> Result:
    """A result that differs under jitter stops the benchmarks."""
    bundle, report = folder / "model.npu", folder / "report.json"
    command: list[str | Path] = ["deploy-compile", model, "-o", bundle, "--quiet", *flags]
    running: list[str | Path] = ["--device", "emulator"]
    if inputs is not None:
        np.savez(folder / "inputs.npz", **inputs)
        running += ["--inputs", folder / "inputs.npz"]
    check = subprocess.run([*command, "--check", *running], capture_output=True, check=False)
    # The check's inputs steer the precision, so the bundle that is timed is made without them.
    compile_s, compile_mb = time_command(command)
    steady, jittery = folder / "steady.npz", folder / "jittery.npz"
    time_command(["deploy-run", bundle, *running, "--json", report, "--outputs", steady])
    time_command(["deploy-run", bundle, *running, "--jitter=1", "--outputs", jittery])
    if _contents(steady) != _contents(jittery):
        raise SystemExit(f"{model} gives other bits under jitter")

    time_command(["deploy-run", bundle, *running, "--costs=slow", "--json", folder / "slow.json"])
    slow = json.loads((folder / "slow.json").read_text())["time_us"]
    time_command(["deploy-run", bundle, *running, "--profile", "--trace", folder / "trace.json"])
    events = json.loads((folder / "trace.json").read_text())["traceEvents"]
    dram_bytes = sum(int(event["args"]["dram_bytes"]) for event in events if event["ph"] == "X")

    manifest = json.loads((bundle / "manifest.json").read_text())
    streams = [s for step in manifest["variants"][0]["steps"] for s in step.get("streams", [])]
    planned = sum(LAUNCH_US + sum(layer["estimate_us"] for layer in s["layers"]) for s in streams)
    figures = json.loads(report.read_text())
    return Result(
        figures["time_us"],
        slow,
        planned,
        check.returncode == 0,
        dram_bytes,
        sum(layer["operation_count"] for stream in streams for layer in stream["layers"]),
        compile_s,
        compile_mb,
        figures,
        manifest,
    )


def estimate_with(
    compiler: str | Path, model: Path, folder: Path, flags: Sequence[str]
) -> tuple[float, float, float]:
    """This emulator's estimate for any release's bundle, and the compile's seconds and MB."""
    bundle, report = folder / "other.npu", folder / "other.json"
    seconds, megabytes = time_command([compiler, model, "-o", bundle, "--quiet", *flags])
    time_command(["deploy-run", bundle, "--device", "emulator", "--json", report])
    return json.loads(report.read_text())["time_us"], seconds, megabytes
