"""Compiles and runs one model with the real commands, and works out the floor of its time."""

import json
import math
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

# The emulator's own figures, from xdna/array/Costs.h.
LAUNCH_US, DRAM_BYTES_PER_US, PEAK_MACS_PER_US = map(
    float, subprocess.check_output(["kernel-rates", "--limits"]).split()
)
# A bfp16 block is 72 bytes for 64 values.
BFP16_BYTES = 9 / 8


@dataclass(frozen=True)
class Work:
    """What no schedule can avoid."""

    macs: float
    dram_bytes: float

    @property
    def floor_us(self) -> float:
        return LAUNCH_US + max(self.macs / PEAK_MACS_PER_US, self.dram_bytes / DRAM_BYTES_PER_US)


@dataclass(frozen=True)
class Result:
    estimate_us: float
    """The emulator's estimate of the device's time, launch included."""
    slow_us: float
    """The same with the slow costs."""
    planned_us: float
    """The compiler's own estimate of the same."""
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
    """A result that differs from ONNX Runtime's, or under jitter, stops the benchmarks."""
    bundle, report = folder / "model.npu", folder / "report.json"
    command: list[str | Path] = ["deploy-compile", model, "-o", bundle, "--quiet", *flags]
    running: list[str | Path] = ["--device", "emulator"]
    if inputs is not None:
        np.savez(folder / "inputs.npz", **inputs)
        running += ["--inputs", folder / "inputs.npz"]
    time_command([*command, "--check", *running])
    # The check's inputs steer the precision, so the bundle that is timed is made without them.
    compile_s, compile_mb = time_command(command)
    steady, jittery = folder / "steady.npz", folder / "jittery.npz"
    time_command(["deploy-run", bundle, *running, "--json", report, "--outputs", steady])
    time_command(["deploy-run", bundle, *running, "--jitter=1", "--outputs", jittery])
    if _contents(steady) != _contents(jittery):
        raise SystemExit(f"{model} gives other bits under jitter")

    time_command(["deploy-run", bundle, *running, "--costs=slow", "--json", folder / "slow.json"])
    slow = json.loads((folder / "slow.json").read_text())["time_us"]

    manifest = json.loads((bundle / "manifest.json").read_text())
    streams = [s for step in manifest["variants"][0]["steps"] for s in step.get("streams", [])]
    planned = sum(LAUNCH_US + sum(layer["estimate_us"] for layer in s["layers"]) for s in streams)
    figures = json.loads(report.read_text())
    return Result(figures["time_us"], slow, planned, compile_s, compile_mb, figures, manifest)


def count_work(model: Path, shapes: dict[str, Sequence[int]]) -> Work:
    """Counts the products' MACs, and the bytes of their weights as the NPU stores them."""
    proto = onnx.load(model)
    for value in proto.graph.input:
        for dim, size in zip(value.type.tensor_type.shape.dim, shapes[value.name], strict=True):
            dim.dim_value = size
    products = [node for node in proto.graph.node if node.op_type in ("Conv", "Gemm", "MatMul")]
    sizes = _shapes_of(
        proto, shapes, [name for n in products for name in (n.input[0], n.output[0])]
    )
    constants = {tensor.name: tensor for tensor in proto.graph.initializer}
    quantised = {
        node.output[0]: node.input[0]
        for node in proto.graph.node
        if node.op_type == "DequantizeLinear"
    }

    macs = weight_bytes = 0.0
    for node in products:
        weights = constants.get(quantised.get(node.input[1], node.input[1]))
        is_conv = node.op_type == "Conv" and weights is not None
        depth = math.prod(weights.dims[1:]) if weights and is_conv else sizes[node.input[0]][-1]
        macs += math.prod(sizes[node.output[0]]) * depth
        if weights is not None:
            is_float = weights.data_type == onnx.TensorProto.FLOAT
            weight_bytes += math.prod(weights.dims) * (BFP16_BYTES if is_float else 1)
    return Work(macs, weight_bytes)


def _shapes_of(
    proto: onnx.ModelProto, shapes: dict[str, Sequence[int]], names: list[str]
) -> dict[str, Sequence[int]]:
    """Runs the model on ones: exporters compute shapes in ways that inference cannot follow."""
    wanted = sorted(set(names) - set(shapes))
    del proto.graph.output[:]
    proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in wanted)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    ones = {
        value.name: np.ones(
            shapes[value.name],
            onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type),
        )
        for value in proto.graph.input
    }
    arrays = onnxruntime.InferenceSession(proto.SerializeToString(), options).run(wanted, ones)
    return {**shapes, **{name: array.shape for name, array in zip(wanted, arrays, strict=True)}}
