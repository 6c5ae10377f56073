"""Compiles and runs a model, and compares its outputs with ONNX Runtime's."""

import itertools
import time
from dataclasses import dataclass
from typing import Any

import deploy_compile as dc
import numpy as np
import onnxruntime
from numpy.typing import NDArray

from . import Model, Tensors
from .detections import count_matches, detections

MAX_ERROR = 0.015
FEW_ELEMENTS = 64


@dataclass(frozen=True)
class Measurement:
    nodes: int
    cpu_ops: list[str]
    """The op type of each node on the CPU."""
    dispatches: int
    error: float | None
    """The largest relative L2 error of an output in a run. None for lists of any length."""
    time_ms: float
    time_is_estimate: bool
    compile_s: float
    answers: str
    """How the classes, detections or tokens agree with the reference's."""

    @property
    def is_within_bound(self) -> bool:
        return self.error is None or self.error <= MAX_ERROR


def measure(model: Model, batch: int, precision: str) -> Measurement:
    # Unlike wall time, processor time does not depend on what else the machine is doing.
    started = time.process_time()
    bundle = dc.compile(
        model.path,
        dims=model.dims(batch),
        shapes=model.shapes(),
        precision=precision,
        state=model.state,
        cache=False,
    )
    compile_s = time.process_time() - started

    session = dc.Session(bundle, dc.Device())
    names = [output.name for output in session.get_outputs()]
    feeds = _feeds(model, batch)
    actual = [dict(zip(names, session.run(None, feed), strict=True)) for feed in feeds]
    expected = reference(model, feeds)
    assert session.statistics is not None

    errors = [] if model.entry.recipe == "yolo-nms" else _errors(actual, expected, names)
    answers = _compare_answers(model, actual, expected) if batch == 1 else ""
    placement = [node for node in bundle.manifest["placement"] if node["device"] != "folded"]
    return Measurement(
        nodes=len(placement),
        cpu_ops=[node["op"] for node in placement if node["device"] == "cpu"],
        dispatches=session.statistics.dispatches,
        error=float(np.max(errors)) if errors else None,
        time_ms=session.statistics.time_us / 1000,
        time_is_estimate=session.statistics.time_is_estimate,
        compile_s=compile_s,
        answers=answers,
    )


def _feeds(model: Model, batch: int) -> list[Tensors]:
    """Every sample where there are answers to compare or runs are quick, else the first batch."""
    takes_all = model.entry.answers or model.entry.recipe == "published"
    runs = model.sample_count if batch == 1 and takes_all else 1
    return [model.inputs(batch, first) for first in range(runs)]


def reference(model: Model, feeds: list[Tensors]) -> list[Tensors]:
    options = onnxruntime.SessionOptions()
    # The graph as written: fused int8 kernels saturate on some processors.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    in_float32 = model.entry.source if model.entry.recipe == "f16" else model.path.stem
    session = onnxruntime.InferenceSession(model.path.with_stem(in_float32), options)
    names = [output.name for output in session.get_outputs()]
    shapes = {value.name: value.shape for value in session.get_inputs()}
    state: Tensors = {past: np.zeros(shapes[past], np.float32) for past in model.state}
    results = []
    for feed in feeds:
        outputs = dict(zip(names, session.run(None, feed | state), strict=True))
        state = {past: outputs.pop(present) for past, present in model.state.items()}
        results.append(outputs)
    return results


def _errors(actual: list[Tensors], expected: list[Tensors], names: list[str]) -> list[float]:
    """A few numbers may all be near zero by chance, so their runs are judged together."""
    errors: list[float] = []
    for name in names:
        found, wanted = ([run[name] for run in runs] for runs in (actual, expected))
        if wanted[0].size < FEW_ELEMENTS:
            found, wanted = [np.stack(found)], [np.stack(wanted)]
        errors += map(_relative_l2, found, wanted)
    return errors


def _relative_l2(found: NDArray[Any], wanted: NDArray[Any]) -> float:
    if found.shape != wanted.shape:
        return np.inf
    exact = wanted.astype(np.float64)
    return float(np.linalg.norm(found - exact) / np.linalg.norm(exact))


def _scores(outputs: Tensors) -> NDArray[Any]:
    """A row for each class, token or character that is to be chosen."""
    scores = outputs.get("logits", next(iter(outputs.values())))
    return scores.reshape(-1, scores.shape[-1]).astype(np.float64)


def _text(outputs: Tensors) -> list[int]:
    """By CTC's rule: repeats are merged, and then the blanks, which are 0, are dropped."""
    return [sign for sign, _ in itertools.groupby(_scores(outputs).argmax(1)) if sign]


def _mean_divergence(found: NDArray[Any], wanted: NDArray[Any]) -> float:
    """Kullback and Leibler's, between rows of logits."""
    ours, theirs = (rows - np.logaddexp.reduce(rows, 1, keepdims=True) for rows in (found, wanted))
    return float((np.exp(theirs) * (theirs - ours)).sum(1).mean())


def _compare_answers(model: Model, actual: list[Tensors], expected: list[Tensors]) -> str:
    pairs = list(zip(actual, expected, strict=True))
    if model.entry.answers == "detections":
        lists = [(detections(a), detections(b)) for a, b in pairs]
        matches = sum(count_matches(*pair) for pair in lists)
        counts = [len(wanted) for _, wanted in lists]
        others = sum(len(found) for found, _ in lists) - matches
        spread = f"{min(counts)} to {max(counts)} an image"
        return f"{matches} of {sum(counts)} detections ({spread}), and {others} more"
    if model.entry.answers == "texts":
        same = sum(_text(a) == _text(b) for a, b in pairs)
        return f"{same} of {len(pairs)} texts"
    if model.entry.answers:
        found, wanted = (np.concatenate(list(map(_scores, runs))) for runs in (actual, expected))
        same = int((found.argmax(1) == wanted.argmax(1)).sum())
        summary = f"{same} of {len(wanted)} {model.entry.answers}"
        if model.entry.answers == "next tokens":
            summary += f", mean KL {_mean_divergence(found, wanted):.5f}"
        return summary
    return ""
