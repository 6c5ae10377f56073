"""Language models in 4 bits: their speed, what the host adds, and their logits over a text."""

import argparse
import itertools
import math
import statistics
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import deploy_compile as dc
import numpy as np
import onnx
import onnxruntime
import zoo
from numpy.typing import NDArray
from tokenizers import Tokenizer
from zoo.catalog import LANGUAGE_MODELS

from .measure import time_command
from .tables import row, table
from .work import Work

NAMES = list(LANGUAGE_MODELS)
_LENGTHS = (1024, 4096)
_PIECE = 256


@dataclass(frozen=True)
class _Decoder:
    """What a token costs at the least. A weight has half a byte, and its share of a bf16 scale."""

    weights: int
    weight_bytes: float
    cache_bytes: int
    """For each token of the context, as bf16."""

    @staticmethod
    def of(path: Path) -> "_Decoder":
        graph = onnx.load(path, load_external_data=False).graph
        products = [
            {attribute.name: attribute.i for attribute in node.attribute}
            for node in graph.node
            if node.op_type == "MatMulNBits"
        ]
        caches = [value.type.tensor_type.shape.dim for value in graph.input if "past" in value.name]
        return _Decoder(
            sum(p["K"] * p["N"] for p in products),
            sum(p["K"] * p["N"] * (p["bits"] / 8 + 2 / p["block_size"]) for p in products),
            sum(2 * dims[1].dim_value * dims[3].dim_value for dims in caches),
        )

    def floor_us(self, context: int) -> float:
        return Work(self.weights, self.weight_bytes + context * self.cache_bytes).floor_us


def _open(path: Path, *, in_float32: bool = False) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    if not in_float32:
        return onnxruntime.InferenceSession(path, options)
    # The builder lets ONNX Runtime round the activations to int8.
    model = onnx.load(path)
    for attribute in (attribute for node in model.graph.node for attribute in node.attribute):
        if attribute.name == "accuracy_level":
            attribute.i = 0
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def _inputs(session: onnxruntime.InferenceSession, tokens: list[int], past: int) -> dict[str, Any]:
    known = {
        "input_ids": np.array([tokens]),
        "attention_mask": np.ones((1, past + len(tokens)), np.int64),
        "position_ids": past + np.arange(len(tokens))[None],
    }
    return {
        value.name: known[value.name]
        if value.name in known
        else np.zeros((1, value.shape[1], past, value.shape[3]), np.float32)
        for value in session.get_inputs()
    }


def _time_on_cpu(path: Path) -> tuple[float, float]:
    """The seconds in which ONNX Runtime loads the file, and the microseconds of a token."""
    start = time.perf_counter()
    session = _open(path)
    loading, inputs, times = time.perf_counter() - start, _inputs(session, [1], _LENGTHS[0] - 1), []
    for _ in range(5):
        start = time.perf_counter()
        session.run(["logits"], inputs)
        times.append(time.perf_counter() - start)
    return loading, 1e6 * statistics.median(times)


def _step(session: dc.Session, tokens: int, past: int) -> dc.RunStatistics:
    session.run(None, {"input_ids": np.arange(tokens)[None], "past_length": np.array(past)})
    assert session.statistics
    return session.statistics


def speed(arguments: argparse.Namespace) -> None:
    """A step's time is linear in its position, so the one in a prompt's middle stands for all."""
    costs = []
    table("model", "context", "decoding, tokens/s", "its floor", "a prompt that long, tokens/s")
    for name in arguments.language_models:
        path, title = (
            zoo.Zoo(arguments.model_folder).language_model(name),
            LANGUAGE_MODELS[name].title,
        )
        with tempfile.TemporaryDirectory() as folder:
            bundle = Path(folder, "model.npu")
            seconds, peak = time_command(
                ["deploy-compile", path, "-o", bundle, "--quiet", f"--context={_LENGTHS[-1]}"]
            )
            session, hosts = dc.Session(bundle, "emulator"), []
            _step(session, 1, 0)
            for length in _LENGTHS:
                token = _step(session, 1, length - 1)
                hosts.append(f"{token.cpu_us + token.host_us:,.0f}")
                piece = _step(session, _PIECE, (length - _PIECE) // 2)
                prompt_us = length // _PIECE * piece.time_us + token.time_us
                rates = (
                    1e6 / token.time_us,
                    1e6 / _Decoder.of(path).floor_us(length),
                    1e6 * length / prompt_us,
                )
                row(title, f"{length:,}", *(f"{rate:,.{int(rate < 100)}f}" for rate in rates))
        size = sum(file.stat().st_size for file in path.parent.glob("model.onnx*")) / 2**20
        loading, token_us = _time_on_cpu(path)
        numbers = f"{size:,.0f}", f"{seconds:.0f}", f"{peak:,.0f}", f"{loading:.1f}"
        costs.append((title, *numbers, " and ".join(hosts), f"{token_us:,.0f}"))
    table(
        *("model", "file, MB", "compile, s", "its memory, MB", "ONNX Runtime loads it, s"),
        *("the host's µs for a token, at both lengths", "ONNX Runtime's µs on one thread"),
    )
    for cells in costs:
        row(*cells)


def _compare(logits: list[NDArray[np.float32]], expected: NDArray[Any]) -> list[str]:
    ours, theirs = np.array(logits, np.float64), expected.astype(np.float64)
    our_logs, their_logs = (
        x - np.logaddexp.reduce(x, axis=1, keepdims=True) for x in (ours, theirs)
    )
    divergence = (np.exp(their_logs) * (their_logs - our_logs)).sum(axis=1).mean()
    error = math.sqrt(np.square(ours - theirs).sum() / np.square(theirs).sum())
    same = (ours.argmax(axis=1) == theirs.argmax(axis=1)).sum()
    return [f"{error:.2%}", f"{divergence:.5f}", f"{same} of {len(ours)}"]


def accuracy(arguments: argparse.Namespace) -> None:
    """Over 300 tokens of Python's reference, against ONNX Runtime in float32."""
    text = " ".join(topics["naming"].partition("Resolution of names")[2].strip("=\n").split())
    table("model", "fed", "relative L2", "mean KL", "same next token")
    for name in arguments.language_models:
        if LANGUAGE_MODELS[name].shape:
            continue
        path = zoo.Zoo(arguments.model_folder).language_model(name)
        tokens = Tokenizer.from_file(str(path.with_name("tokenizer.json"))).encode(text).ids[:300]
        reference = _open(path, in_float32=True)
        expected = reference.run(["logits"], _inputs(reference, tokens, 0))[0][0]
        with tempfile.TemporaryDirectory() as folder:
            generator = dc.Generator(
                dc.compile(path, context=512, output=Path(folder, "model.npu")), "emulator"
            )
            for how, ends in [
                ("token by token", range(1, 301)),
                ("in pieces of 30", range(30, 301, 30)),
                ("290 at once, then singly", range(290, 301)),
            ]:
                generator.reset()
                logits = [generator.feed(tokens[a:b]) for a, b in itertools.pairwise([0, *ends])]
                row(
                    LANGUAGE_MODELS[name].title,
                    how,
                    *_compare(logits, expected[np.array(ends) - 1]),
                )
