"""Compiles a graph, runs it and judges its outputs."""

from dataclasses import dataclass

import deploy_compile
import numpy as np

from .reference import Reference


@dataclass(frozen=True)
class Settings:
    precision: str = "default"
    jitter: int | None = None
    longest_dispatch_us: float | None = None

    @staticmethod
    def for_seed(seed):
        return Settings(
            precision="high" if seed % 7 == 1 else "default",
            jitter=seed if seed % 4 else None,
            longest_dispatch_us=10 if seed % 9 == 2 else None,
        )


@dataclass(frozen=True)
class Failure:
    stage: str
    message: str

    def __str__(self):
        return f"{self.stage}: {self.message}"


def find_difference(name, found, expected, bound):
    if (found.dtype, found.shape) != (expected.dtype, expected.shape):
        return f"{name} is {found.dtype}{found.shape}, not {expected.dtype}{expected.shape}"
    wrong = ~(np.abs(found.astype(np.float64) - expected) <= bound)
    if not wrong.any():
        return None
    at = tuple(np.argwhere(wrong)[0].tolist())
    return (
        f"{name}{list(at)} is {found[at]}, not {expected[at]} within {bound[at]:.3g}; "
        f"{wrong.sum()} of {wrong.size} elements are wrong"
    )


def find_failure(graph, settings):
    """None if the graph passes. Raises UnfitError if it has no right answer."""
    reference = Reference(graph)
    bounds = reference.bounds(graph.outputs, settings.precision)
    model = graph.to_model(reference.values)
    try:
        bundle = deploy_compile.compile(
            model,
            precision=settings.precision,
            longest_dispatch_us=settings.longest_dispatch_us,
            cache=False,
        )
    except (deploy_compile.InputError, RuntimeError) as error:
        return Failure("compile", str(error))
    try:
        device = deploy_compile.Device("emulator", jitter=settings.jitter)
        session = deploy_compile.Session(bundle, device)
        # The second run finds the locks, the descriptors and the borders as the first left them.
        runs = [session.run(graph.outputs, graph.inputs) for _ in range(2)]
    except (deploy_compile.InputError, deploy_compile.DeviceError) as error:
        return Failure("run", str(error))
    for outputs in runs:
        for name, found in zip(graph.outputs, outputs, strict=True):
            if message := find_difference(name, found, reference.values[name], bounds[name]):
                return Failure("compare", message)
    return None
