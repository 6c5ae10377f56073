"""Compiles and runs a model, and compares its outputs with ONNX Runtime's."""

import time
from collections.abc import Iterable
from dataclasses import dataclass

import deploy_compile as dc
import numpy as np
import onnxruntime

from . import Model, Tensors
from .detections import count_matches, detections

MAX_ERROR = 0.045
MIN_COSINE = 0.999


@dataclass(frozen=True)
class Measurement:
    nodes: int
    cpu_ops: list[str]
    """The op type of each node on the CPU."""
    dispatches: int
    error: float | None
    """The largest relative L2 error of an output. None if the outputs are lists of any length."""
    cosine: float | None
    time_ms: float
    time_is_estimate: bool
    compile_s: float
    answers: str
    """How the classes, detections or tokens agree with the reference's."""
    answers_differ: bool = False

    @property
    def is_within_bound(self) -> bool:
        if self.error is None or self.cosine is None:
            return True
        return self.error <= MAX_ERROR and self.cosine >= MIN_COSINE


def measure(model: Model, batch: int, precision: str) -> Measurement:
    # Unlike wall time, processor time does not depend on what else the machine is doing.
    started = time.process_time()
    bundle = dc.compile(
        model.path, dims=model.dims(batch), precision=precision, state=model.state, cache=False
    )
    compile_s = time.process_time() - started

    session = dc.Session(bundle, dc.Device())
    names = [output.name for output in session.get_outputs()]
    feeds = _feeds(model, batch)
    actual = [dict(zip(names, session.run(None, feed), strict=True)) for feed in feeds]
    expected = _reference(model, feeds)
    assert session.statistics is not None

    errors, cosines = [], []
    if model.entry.recipe != "yolo-nms":
        for name in names:
            a, b = (_joined(runs, name) for runs in (actual, expected))
            errors.append(np.linalg.norm(a - b) / np.linalg.norm(b))
            cosines.append(a @ b / np.linalg.norm(a) / np.linalg.norm(b))
    answers, differ = _compare_answers(model, actual, expected) if batch == 1 else ("", False)
    placement = [node for node in bundle.manifest["placement"] if node["device"] != "folded"]
    return Measurement(
        nodes=len(placement),
        cpu_ops=[node["op"] for node in placement if node["device"] == "cpu"],
        dispatches=session.statistics.dispatches,
        error=float(np.max(errors)) if errors else None,
        cosine=float(np.min(cosines)) if cosines else None,
        time_ms=session.statistics.time_us / 1000,
        time_is_estimate=session.statistics.time_is_estimate,
        compile_s=compile_s,
        answers=answers,
        answers_differ=differ,
    )


def _feeds(model: Model, batch: int) -> list[Tensors]:
    """Every sample where there are answers to compare, else the first batch."""
    runs = model.sample_count if batch == 1 and model.entry.answers else 1
    return [model.inputs(batch, first) for first in range(runs)]


def _reference(model: Model, feeds: list[Tensors]) -> list[Tensors]:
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


def _joined(runs: Iterable[Tensors], name: str) -> np.typing.NDArray[np.float64]:
    return np.concatenate([run[name].ravel() for run in runs], dtype=np.float64)


def _compare_answers(
    model: Model, actual: list[Tensors], expected: list[Tensors]
) -> tuple[str, bool]:
    """Returns a summary, and whether any answer differs."""
    pairs = list(zip(actual, expected, strict=True))
    if model.entry.answers == "detections":
        lists = [(detections(a), detections(b)) for a, b in pairs]
        matches = sum(count_matches(*pair) for pair in lists)
        counts = [len(wanted) for _, wanted in lists]
        others = sum(len(found) for found, _ in lists) - matches
        spread = f"{min(counts)} to {max(counts)} an image"
        summary = f"{matches} of {sum(counts)} detections ({spread}), and {others} more"
        return summary, matches < sum(counts) or others > 0
    if model.entry.answers:
        same = sum(a["logits"].argmax() == b["logits"].argmax() for a, b in pairs)
        return f"{same} of {len(pairs)} {model.entry.answers}", bool(same < len(pairs))
    return "", False
