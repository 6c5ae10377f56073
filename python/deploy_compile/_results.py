"""What a check finds. docs/accuracy.md says how to read it."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any

from . import _display


@dataclass(frozen=True)
class Comparison:
    """The error of one tensor against ONNX Runtime's."""

    name: str
    relative_l2: float
    max_error: float
    """The largest error of one element, in the tensor's own unit."""
    cosine: float
    failure: str
    """Which limit it breaks, or empty."""

    @property
    def passed(self) -> bool:
        """Whether it keeps every limit."""
        return not self.failure


@dataclass(frozen=True)
class CheckRun:
    """The outputs' errors on the given inputs, or on those generated for one set of shapes."""

    inputs: str
    """In words, such as "generated inputs with batch=2"."""
    outputs: dict[str, Comparison]
    is_informative: bool
    """False if on generated inputs an output of the reference has NaN or is all zeros."""
    time_us: float
    time_is_estimate: bool
    token_agreement: float | None = None
    """For a decoder: the share of positions at which the likeliest token is the reference's."""
    mean_kl: float | None = None
    """For a decoder: the mean Kullback-Leibler divergence from the reference's probabilities."""


@dataclass(frozen=True)
class Layer:
    """The error of the value that a layer leaves in memory."""

    name: str
    """The node that gives the value, which is the last of `nodes`."""
    nodes: list[str]
    ops: list[str]
    device: str
    alone: Comparison
    """When the layer is fed the reference's values."""
    accumulated: Comparison
    """When it is fed the results of the layers before it."""


@dataclass(frozen=True)
class CheckResult:
    """A bundle's errors by output and by layer. It is true if it passed.

    Printed, it is what `deploy-compile --check` prints. In a notebook it shows tables and a plot.
    """

    device: str
    passed: bool
    """By the outputs alone."""
    tolerance: float
    """The limit on an output's relative L2 error."""
    runs: list[CheckRun]
    layers: list[Layer] = field(repr=False)
    """In the order in which they run. Empty if layers were not checked."""
    layers_are_exact: bool
    """False if the build that was traced did not give the bundle's outputs bit for bit."""
    _text: str = field(repr=False)

    @property
    def outputs(self) -> dict[str, Comparison]:
        """For each output, its worst result over the runs."""
        return {
            name: max(
                (run.outputs[name] for run in self.runs),
                key=lambda output: (not output.passed, output.relative_l2),
            )
            for name in self.runs[0].outputs
        }

    @property
    def first_failing_layer(self) -> Layer | None:
        """The first layer whose accumulated error breaks the tolerance."""
        return next((layer for layer in self.layers if not layer.accumulated.passed), None)

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return self._text.rstrip("\n")

    def _repr_html_(self) -> str:
        return _display.show_check(self)


def parse_result(encoded: str, text: str) -> CheckResult:
    found = json.loads(encoded)
    trace = found.get("trace", {"layers": [], "matches_bundle": True})
    runs = [
        CheckRun(**run | {"outputs": {out["name"]: _comparison(out) for out in run["outputs"]}})
        for run in found["runs"]
    ]
    layers = [
        Layer(**layer | {kind: _comparison(layer[kind]) for kind in ("alone", "accumulated")})
        for layer in trace["layers"]
    ]
    return CheckResult(
        device=found["device"],
        passed=found["passed"],
        tolerance=float(found["tolerance"]),
        runs=runs,
        layers=layers,
        layers_are_exact=trace["matches_bundle"],
        _text=text,
    )


def _comparison(found: dict[str, Any]) -> Comparison:
    # NaN and infinity come as strings.
    numbers = {key: float(found[key]) for key in ("relative_l2", "max_error", "cosine")}
    return Comparison(name=found["name"], failure=found["failure"], **numbers)
