"""Runs the speed benchmarks, and prints the tables of docs/performance.md and language-models.md.

Every device time here is the emulator's estimate. Each result is also checked for its values.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import calibration
import onnx
import zoo
from speed import language, layers, networks
from speed.measure import Result, measure, time_command
from speed.tables import row, table
from speed.work import DRAM_BYTES_PER_US, LAUNCH_US


def run_layer(layer: layers.Layer) -> Result:
    with tempfile.TemporaryDirectory() as name:
        model = Path(name) / "model.onnx"
        onnx.save(layer.model(), model)
        result = measure(model, Path(name), ["--npu-only"])
    if not result.passes:
        raise SystemExit(f"{layer.name} fails --check")
    return result


def check_buffers(result: Result, storage: list[str]) -> None:
    """A comparison is fair only if the host hands over the same bytes."""
    step = result.manifest["variants"][0]["steps"][0]
    for binding, wanted in zip(step["inputs"] + step["outputs"], storage, strict=True):
        if binding["storage"] != wanted or binding["strides"] != [binding["shape"][1], 1]:
            raise SystemExit(f"{binding['name']} is not row-major {wanted}: {binding}")


def kernels(_: argparse.Namespace) -> None:
    print(flush=True)
    subprocess.run(["kernel-rates"], check=True)


def public_designs(_: argparse.Namespace) -> None:
    binaries = os.environ.get("XDNA_BINARIES")
    cases = {case.name: case for case in calibration.CASES}
    table("product", "ours, µs", "floor, µs", "public design, µs", "times as fast")
    for name, layer, storage in [
        (
            "i8gemm_32core_128x2048x1024",
            layers.int8_product(128, 2048, 1024),
            ["int8", "int8", "int32"],
        ),
        (
            "bfp16gemm_peano_512x8192x512",
            layers.bf16_product(512, 8192, 512),
            ["bfloat16", "bfloat16", "float32"],
        ),
    ]:
        ours = run_layer(layer)
        check_buffers(ours, storage)
        comparison = ["skipped: XDNA_BINARIES is not set", ""]
        if binaries:
            theirs = calibration.estimate_us(cases[name], Path(binaries))
            comparison = [f"{theirs:,.0f}", f"{theirs / ours.estimate_us:.1f}"]
        row(layer.name, f"{ours.estimate_us:,.0f}", f"{layer.work.floor_us:,.0f}", *comparison)


def large_layers(_: argparse.Namespace) -> None:
    times = ("estimate, µs", "floor, µs", "the compiler's estimate, µs")
    table("layer", *times, "DRAM, MiB", "stream operations", "rate")
    for layer in [
        layers.int8_linear(4096, 4096, 4096),
        layers.bf16_linear(4096, 4096, 2048),
        layers.bf16_linear(1, 4096, 4096),
        layers.bf16_add(1 << 24),
        layers.int8_convolution(512, 64, 256),
        layers.attention(12, 1024, 64, is_causal=False),
        layers.attention(12, 1024, 64, is_causal=True),
        layers.bf16_convolution(56, 128, 128, 3, 1),
        layers.bf16_convolution(56, 128, 128, 3, 1, groups=32),
    ]:
        result = run_layer(layer)
        us, work = result.estimate_us, layer.work
        share = work.dram_bytes / DRAM_BYTES_PER_US / (us - LAUNCH_US)
        is_compute_bound = work.floor_us > LAUNCH_US + work.dram_bytes / DRAM_BYTES_PER_US
        rate = f"{2e-6 * work.macs / us:.1f} TOPS" if is_compute_bound else f"{share:.0%} of DRAM's"
        numbers = (us, work.floor_us, result.planned_us, result.dram_bytes / 2**20)
        row(layer.name, *(f"{number:,.0f}" for number in (*numbers, result.operations)), rate)


def many_tiles(_: argparse.Namespace) -> None:
    """These take too long to emulate, so they are only compiled."""
    table("layer", "bundle, MB", "compile, s", "peak memory, MB")
    for layer in [layers.bf16_product(16384, 32768, 16384), layers.blur(2160, 3840, 31)]:
        with tempfile.TemporaryDirectory() as name:
            model = Path(name) / "model.onnx"
            onnx.save(layer.model(), model)
            seconds, peak = time_command(["deploy-compile", model, "--quiet", "--npu-only"])
            size = sum(file.stat().st_size for file in model.with_suffix(".npu").iterdir())
        row(layer.name, f"{size / 2**20:.0f}", f"{seconds:.1f}", f"{peak:.0f}")


def random_shapes(_: argparse.Namespace) -> None:
    results = [(run_layer(layer), layer) for layer in layers.random_layers(30)]
    timed = [(result.estimate_us, layer) for result, layer in results]
    timed.sort(key=lambda entry: entry[0] / entry[1].work.floor_us, reverse=True)
    table("the worst of 30 random layers", "estimate, µs", "floor, µs", "ratio")
    for us, layer in timed[:4]:
        row(
            layer.name,
            f"{us:,.0f}",
            f"{layer.work.floor_us:,.0f}",
            f"{us / layer.work.floor_us:.2f}",
        )
    median = statistics.median(us / layer.work.floor_us for us, layer in timed)
    row("the median of all 30", "", "", f"{median:.2f}")
    worst = max(abs(result.planned_us / result.estimate_us - 1) for result, _ in results)
    print(f"\nThe compiler's own estimates of these are at most {worst:.0%} off.")


SECTIONS: dict[str, Callable[[argparse.Namespace], None]] = {
    "kernels": kernels,
    "public": public_designs,
    "large": large_layers,
    "random": random_shapes,
    "models": networks.models,
    "baseline": networks.against_baseline,
    "tiles": many_tiles,
    "language": language.speed,
    "language-accuracy": language.accuracy,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, help="run these sections alone")
    parser.add_argument(
        "--models",
        nargs="+",
        default=networks.NAMES,
        choices=networks.NAMES,
        help="all but the two of minilm are exported with PyTorch, which is installed for that",
    )
    parser.add_argument(
        "--language-models", nargs="+", default=language.NAMES, choices=language.NAMES
    )
    parser.add_argument("--baseline", type=Path, help="another release's deploy-compile")
    parser.add_argument("--model-folder", type=Path, default=zoo.Zoo().folder)
    arguments = parser.parse_args()
    print("Device times are the emulator's estimates, launch included. Nothing ran on an NPU.")
    chosen: Iterable[str] = arguments.only or SECTIONS
    for name in chosen:
        SECTIONS[name](arguments)


if __name__ == "__main__":
    main()
