"""The benchmarks of whole models."""

import argparse
import statistics
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime
import zoo
from zoo.catalog import BENCHMARKED

from .measure import estimate_with, measure
from .tables import row, table
from .work import count_work

QUANTISED = "minilm-quantized"
NAMES = [BENCHMARKED[0], QUANTISED, *BENCHMARKED[1:]]
# Networks of the same kinds in other sizes. A number is a batch.
OTHERS = [
    ("minilm", 8),
    ("distilbert-sst2", 1),
    ("bert-base", 4),
    ("vit-b16", 4),
    ("dinov2-small", 1),
    ("resnet18", 1),
    ("resnet18", 4),
    ("resnet50", 8),
    ("mobilenetv2-trained", 4),
    ("yolo-320", 1),
    ("unet", 1),
    ("ocr-detector", 1),
]


@dataclass(frozen=True)
class Network:
    path: Path
    flags: list[str]
    inputs: zoo.Tensors


def minilm(file: str, batch: int) -> Network:
    """As published, so it needs no exporter."""
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    repository = "Xenova/all-MiniLM-L6-v2"
    tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
    tokenizer.enable_padding(length=128)
    text = tokenizer.encode("A compiler turns a model into instructions for an array of cores.")
    inputs = {
        "input_ids": np.array([text.ids] * batch),
        "attention_mask": np.array([text.attention_mask] * batch),
        "token_type_ids": np.array([text.type_ids] * batch),
    }
    flags = [f"--dim=batch_size={batch}", "--dim=sequence_length=128"]
    return Network(Path(hf_hub_download(repository, f"onnx/{file}.onnx")), flags, inputs)


def network(name: str, folder: Path, batch: int = 1) -> Network:
    if name in ("minilm", QUANTISED):
        return minilm("model_quantized" if name == QUANTISED else "model", batch)
    model = zoo.Zoo(folder).get(name)
    return Network(model.path, model.flags(batch), model.inputs(batch))


def time_onnx_runtime(model: Network) -> tuple[float, float]:
    """The seconds that it takes on one thread to load the model, and at best to run it."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    start = time.perf_counter()
    session = onnxruntime.InferenceSession(model.path, options)
    load, runs = time.perf_counter() - start, []
    for _ in range(5):
        start = time.perf_counter()
        session.run(None, model.inputs)
        runs.append(time.perf_counter() - start)
    return load, min(runs)


def models(arguments: argparse.Namespace) -> None:
    measured = []
    times = ("estimate, ms", "with slow costs", "floor, ms", "the compiler's estimate, ms")
    table("model", *times, "DRAM, MiB", "stream operations", "`--check`")
    for name in arguments.models:
        model = network(name, arguments.model_folder)
        with tempfile.TemporaryDirectory() as folder:
            result = measure(model.path, Path(folder), model.flags, model.inputs)
        floor = count_work(model.path, model.inputs).floor_us
        microseconds = (result.estimate_us, result.slow_us, floor, result.planned_us)
        counts = (f"{result.dram_bytes / 2**20:.0f}", f"{result.operations:,}")
        row(
            name,
            *(f"{us / 1000:.2f}" for us in microseconds),
            *counts,
            "passes" if result.passes else "**fails**",
        )
        measured.append((name, model.path, result, *time_onnx_runtime(model)))

    table(
        "on this machine",
        "file, MB",
        "compile, s",
        "peak memory, MB",
        "ONNX Runtime loads, s",
        "emulate, s",
        "host work, ms",
        "ONNX Runtime runs, ms",
    )
    for name, path, result, load_s, run_s in measured:
        row(
            name,
            f"{path.stat().st_size / 2**20:.0f}",
            f"{result.compile_s:.1f}",
            f"{result.compile_mb:.0f}",
            f"{load_s:.1f}",
            f"{result.report['wall_us'] / 1e6:.1f}",
            f"{result.report['host_us'] / 1000:.2f}",
            f"{1000 * run_s:.0f}",
        )


def against_baseline(arguments: argparse.Namespace) -> None:
    if not arguments.baseline:
        print("\nThe comparison with another release is skipped: --baseline is not given.")
        return
    table("model", "baseline, ms", "ours, ms", "times as fast", "compile time", "compile memory")
    gains = []
    for name, batch in [*((name, 1) for name in arguments.models), *OTHERS]:
        model = network(name, arguments.model_folder, batch)
        with tempfile.TemporaryDirectory() as folder:
            old, new = (
                estimate_with(compiler, model.path, Path(folder), model.flags)
                for compiler in (arguments.baseline, "deploy-compile")
            )
        gains.append(old[0] / new[0])
        row(
            name if batch == 1 else f"{name}, a batch of {batch}",
            *(f"{value:.2f}" for value in (old[0] / 1000, new[0] / 1000, gains[-1])),
            *(f"{new[index] / old[index]:.2f}" for index in (1, 2)),
        )
    row("the geometric mean", "", "", f"{statistics.geometric_mean(gains):.2f}", "", "")
