"""Compares a bundle with ONNX Runtime."""

from __future__ import annotations

from pathlib import Path

from ._bundle import Bundle
from ._device import Device
from ._errors import InputError
from ._options import (
    Inputs,
    Model,
    PathLike,
    Source,
    Trial,
    as_files,
    to_samples,
    to_source,
    to_trial,
)
from ._progress import Progress, showing
from ._results import CheckResult, parse_result
from ._toolchain import using_compiler


def check(
    bundle: Bundle | PathLike,
    model: Model | None = None,
    *,
    inputs: Inputs | None = None,
    layers: bool = True,
    seed: int = 0,
    device: Device | str | None = None,
    tolerance: float | None = None,
    channel_tolerance: float | None = None,
    integer_tolerance: float | None = None,
    max_error: float | None = None,
    freeze: Inputs | None = None,
    progress: Progress = None,
) -> CheckResult:
    """Runs a bundle and ONNX Runtime, and returns the errors by output and by layer.

    They also go into the bundle's report.html. A check that fails raises nothing: see `passed`.

    Args:
        bundle: A Bundle or its folder.
        model: What it was compiled from. A Bundle that `compile` returned remembers that.
        inputs: Arrays by name, or .npz, .npy or .pb files. Without them, inputs are generated.
        layers: Whether to check each layer too, which compiles the model once more.
        seed: Of generated inputs.
        device: As for Session.
        tolerance: The limit on an output's relative L2 error.
        channel_tolerance: The limit on a channel's error, at its own scale.
        integer_tolerance: The share of an output's integers that may differ.
        max_error: The limit on one float's error, in the output's own unit.
        freeze: What `compile` was given as `freeze`. Its Bundle remembers that too.
        progress: As for `compile`.

    Raises:
        InputError, DeviceError, and ImportError if only the runtime is installed.
    """
    with using_compiler():
        bundle = bundle if isinstance(bundle, Bundle) else Bundle(bundle)
        source = bundle._source if model is None else to_source(model)
        if source is None:
            raise InputError("a bundle from disk needs its model: check(bundle, 'model.onnx')")
        frozen = bundle._freeze if freeze is None else to_samples(freeze)
        with as_files(frozen) as files:
            trial = to_trial(
                files if inputs is None else to_samples(inputs),
                device,
                seed,
                tolerance=tolerance,
                channel_tolerance=channel_tolerance,
                integer_tolerance=integer_tolerance,
                max_error=max_error,
            )
            return run_check(bundle, source, files, trial, layers, progress)


def run_check(
    bundle: Bundle,
    source: Source,
    freeze: tuple[Path, ...],
    trial: Trial,
    layers: bool,
    progress: Progress,
) -> CheckResult:
    from . import _compiler

    with as_files(bundle._samples) as samples, showing(progress) as show:
        found = _compiler.check(source, bundle.path, freeze, samples, trial, bool(layers), show)
    bundle.check_result = parse_result(*found)
    return bundle.check_result
