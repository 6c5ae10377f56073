"""Compiles models, in this process."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from ._bundle import Bundle, temporary_bundle
from ._cache import Entry
from ._check import run_check
from ._device import Device
from ._errors import CheckError, InputError, warn
from ._options import (
    Dims,
    Inputs,
    Model,
    Nodes,
    Options,
    PathLike,
    Pins,
    Shapes,
    Source,
    Trial,
    as_files,
    to_options,
    to_samples,
    to_source,
    to_trial,
)
from ._progress import Progress, showing
from ._toolchain import using_compiler


def compile(
    model: Model,
    *,
    output: PathLike | None = None,
    dims: Dims | None = None,
    shapes: Shapes | None = None,
    pin: Pins | None = None,
    freeze: Inputs | None = None,
    precision: str = "default",
    precise: Nodes = (),
    cpu: Nodes = (),
    state: Mapping[str, str] | None = None,
    context: int | None = None,
    npu_only: bool = False,
    longest_dispatch_us: float | None = None,
    costs: PathLike = "typical",
    conservative: bool = False,
    check: bool = False,
    layers: bool = False,
    inputs: Inputs | None = None,
    seed: int = 0,
    device: Device | str | None = None,
    tolerance: float | None = None,
    channel_tolerance: float | None = None,
    integer_tolerance: float | None = None,
    max_error: float | None = None,
    timing: bool = False,
    cache: bool = True,
    progress: Progress = None,
) -> Bundle:
    """Compiles a model, as the command deploy-compile does. Ctrl-C stops it.

    Args:
        model: A path, an onnx.ModelProto or its bytes. The external data of the last two is looked
            for in the working folder.
        output: The bundle's folder. Without it the bundle lasts as long as the result.
        dims: Symbolic sizes by name. Several values for a name build several shapes, and
            "1..512" takes any size in that range. Sizes that go together share a key:
            {("height", "width"): [(224, 224), (480, 640)]}.
        shapes: Whole shapes, by the name of the input.
        pin: Inputs that become constants: all their elements, or one for all.
        freeze: Arrays by name, or tensor files. They fix sizes, and the inputs that decide shapes.
        precision: "default" spends bits where the outputs need them. "fast" keeps 8 bits
            everywhere, and "high" about twice that. "auto" raises layers from the default until
            the check passes, and implies `check`.
        precise: Nodes or op types that get high precision in any case.
        cpu: Nodes or op types to run on the CPU.
        state: For an input, the output that feeds it in the next run. Both stay on the device.
        context: For a decoder whose key-value cache grows, the most tokens that it is to hold.
            The bundle is then one for a Generator. Implies no cache.
        npu_only: Refuses the model instead of using the CPU.
        longest_dispatch_us: Splits work that is estimated to take longer. The default is 0.4 s.
        costs: What to plan for: "typical", "slow", or a file from deploy-run --self-test.
        conservative: Gives up speed for the best-attested ways to use the NPU.
        check: Compares the bundle with ONNX Runtime, and leaves that in its `check_result`.
        layers: Checks each layer too, and implies `check`.
        inputs: Real inputs, for the default precision and the check: arrays by name, tensor files,
            or a folder of them. Without them, inputs are generated.
        seed, device, tolerance, channel_tolerance, integer_tolerance, max_error: As for the
            function `check`.
        timing: Prints the time of each pass to the process's standard error. Implies no cache.
        cache: Whether to look in `cache_folder()` first, and to keep a copy there.
        progress: By default a bar shows on a terminal and in a notebook. False shows nothing, True
            also prints to a file, and a function is called with the stage and the fraction done.

    Raises:
        InputError: The model or an option is wrong. `output` is as it was.
        CheckError: The check failed.
        DeviceError: The device failed during the check.
        ImportError: Only the runtime is installed.
    """
    limits = {
        "tolerance": tolerance,
        "channel_tolerance": channel_tolerance,
        "integer_tolerance": integer_tolerance,
        "max_error": max_error,
    }
    check = check or layers or precision == "auto"
    for name, value in {"seed": seed or None, "device": device, **limits}.items():
        if value is not None and not check:
            raise InputError(f"{name} needs check=True or precision='auto'")

    frozen, given = to_samples(freeze), to_samples(inputs)
    with using_compiler(), as_files(frozen) as files, as_files(given) as given_files:
        from . import _compiler

        source = to_source(model)
        options = to_options(
            files,
            dims=dims,
            shapes=shapes,
            pin=pin,
            precision=precision,
            precise=precise,
            cpu=cpu,
            state=state,
            npu_only=npu_only,
            longest_dispatch_us=longest_dispatch_us,
            costs=costs,
            conservative=conservative,
            timing=timing,
            context=context,
        )
        options = dataclasses.replace(options, samples=given_files)
        samples = files if inputs is None else given
        trial = to_trial(samples, device, seed, **limits) if check else None
        # A decoder's bundle also depends on the files beside it.
        cache = cache and not timing and context is None
        bundle = temporary_bundle() if output is None else Bundle(output)
        _compiler.check_replaceable(bundle.path)
        if trial and precision == "auto":
            nodes, bundle.precision_choice = _choose(source, options, trial, cache, progress)
            options = dataclasses.replace(options, precise=options.precise + nodes)
        bundle.from_cache = _build(source, options, bundle.path, cache, progress)
        bundle._source = dataclasses.replace(source, path=source.path.absolute())
        bundle._freeze, bundle._samples = frozen, given
        _repeat_warnings(bundle)
        if trial and not (result := run_check(bundle, source, files, trial, layers, progress)):
            error = CheckError(f"the bundle's outputs differ from ONNX Runtime's\n{result}")
            error.bundle, error.result = bundle, result
            raise error
    return bundle


def _repeat_warnings(bundle: Bundle) -> None:
    # When Python exits, it removes a temporary bundle even under a thread that is still here.
    with contextlib.suppress(InputError):
        for warning in bundle.manifest["options"].get("warnings", ()):
            warn(warning, RuntimeWarning)


def _choose(
    source: Source, options: Options, trial: Trial, cache: bool, progress: Progress
) -> tuple[list[str], str]:
    from . import _compiler

    entry = Entry(source, options, trial) if cache else None
    if entry and (choice := entry.load_choice()):
        return choice
    with showing(progress) as show:
        choice = _compiler.choose_precision(source, options, trial, show)
    if entry:
        entry.store_choice(choice)
    return choice


def _build(source: Source, options: Options, output: Path, cache: bool, progress: Progress) -> bool:
    """Returns whether the bundle came from the cache."""
    from . import _compiler

    entry = Entry(source, options) if cache else None
    if entry and entry.load_bundle(output):
        return True
    with showing(progress) as show:
        _compiler.compile(source, output, options, show)
    if entry:
        entry.store_bundle(output)
    return False


def emit(
    model: Model,
    stage: str,
    *,
    dims: Dims | None = None,
    shapes: Shapes | None = None,
    pin: Pins | None = None,
    freeze: Inputs | None = None,
    precision: Literal["fast", "default", "high"] = "default",
    precise: Nodes = (),
    cpu: Nodes = (),
    state: Mapping[str, str] | None = None,
    context: int | None = None,
    npu_only: bool = False,
    longest_dispatch_us: float | None = None,
    costs: PathLike = "typical",
    conservative: bool = False,
    timing: bool = False,
    progress: Progress = None,
) -> str:
    """Compiles as far as a stage, such as "nn", "tiles" or "asm", and returns its IR or assembly.

    The other arguments are those of `compile`.
    """
    if precision not in ("fast", "default", "high"):
        raise InputError(f"emit takes the precision 'fast', 'default' or 'high', not {precision!r}")
    with using_compiler(), as_files(to_samples(freeze)) as files, showing(progress) as show:
        from . import _compiler

        options = to_options(
            files,
            dims=dims,
            shapes=shapes,
            pin=pin,
            precision=precision,
            precise=precise,
            cpu=cpu,
            state=state,
            npu_only=npu_only,
            longest_dispatch_us=longest_dispatch_us,
            costs=costs,
            conservative=conservative,
            timing=timing,
            context=context,
        )
        return _compiler.emit(to_source(model), stage, options, show)


def audit(bundle: Bundle | PathLike) -> str:
    """What a bundle asks of the hardware, and the evidence for each use, as Markdown."""
    with using_compiler():
        from . import _compiler

        return _compiler.audit(Path(bundle))


def describe_operators() -> str:
    """Which ops run on the NPU, as Markdown."""
    with using_compiler():
        from . import _compiler

        return _compiler.describe_operators()
