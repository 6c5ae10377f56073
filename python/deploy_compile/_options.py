"""A caller's arguments, checked and put in the one form that _compiler and the cache take."""

from __future__ import annotations

import contextlib
import math
import numbers
import operator
import os
import re
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._device import Device, open_device, to_tensors
from ._errors import InputError


class ModelProto(Protocol):
    """What is needed of onnx.ModelProto, so that this package does not depend on onnx."""

    def SerializeToString(self) -> bytes: ...


PathLike = str | os.PathLike[str]
Model = PathLike | bytes | ModelProto
Inputs = Mapping[str, ArrayLike] | PathLike | Sequence[PathLike]
Dims = Mapping[Any, int | Sequence[int] | Sequence[Sequence[int]] | str]
Pins = Mapping[str, ArrayLike]
Shapes = Mapping[str, Sequence[int]]
Nodes = str | Iterable[str]
Samples = dict[str, _native.Tensor] | tuple[Path, ...]


@dataclass(frozen=True)
class Source:
    path: Path
    """With `content` it need not exist, but gives the name and the folder of external data."""
    content: bytes | None = None


@dataclass(frozen=True)
class Options:
    dims: dict[str, list[int]]
    shapes: dict[str, list[int]]
    freeze: tuple[Path, ...]
    precision: str
    precise: list[str]
    cpu: list[str]
    state: dict[str, str]
    npu_only: bool
    longest_dispatch_us: float | None
    costs: str
    conservative: bool
    timing: bool
    samples: tuple[Path, ...] = ()
    context: int | None = None
    ranges: dict[str, tuple[int, int]] = field(default_factory=dict)
    pins: dict[str, list[float]] = field(default_factory=dict)


@dataclass(frozen=True)
class Trial:
    """Where and on what a bundle is checked. A limit that is None keeps its default."""

    device: _native.Device
    files: tuple[Path, ...]
    tensors: dict[str, _native.Tensor] | None
    seed: int
    tolerance: float | None
    channel_tolerance: float | None
    integer_tolerance: float | None
    max_error: float | None


def to_source(model: Model) -> Source:
    if isinstance(model, str | os.PathLike):
        return Source(Path(model))
    if isinstance(model, bytes):
        return Source(Path("model.onnx"), model)
    if not hasattr(model, "SerializeToString"):
        raise TypeError(
            f"the model must be a path, an onnx.ModelProto or its bytes, not {type(model).__name__}"
        )
    return Source(Path("model.onnx"), model.SerializeToString())


def to_samples(inputs: Inputs | None) -> Samples:
    if isinstance(inputs, Mapping):
        return to_tensors(inputs)
    if isinstance(inputs, np.ndarray):
        raise TypeError("give arrays by name, as in {'input': array}")
    files = [inputs] if isinstance(inputs, str | os.PathLike) else inputs or ()
    return tuple(Path(file).absolute() for file in files)


@contextlib.contextmanager
def as_files(samples: Samples) -> Iterator[tuple[Path, ...]]:
    """The same arrays always give a file of the same bytes."""
    if isinstance(samples, tuple):
        yield samples
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "arrays.npz")
        with zipfile.ZipFile(path, "w") as archive:
            for name, tensor in sorted(samples.items()):
                array = tensor.numpy()
                if array.dtype.name == "bfloat16":
                    array = array.astype(np.float32)
                with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as file:
                    np.save(file, array)
        yield (path,)


def to_options(
    freeze: tuple[Path, ...] = (),
    *,
    dims: Dims | None = None,
    shapes: Shapes | None = None,
    pin: Pins | None = None,
    precision: str = "default",
    precise: Nodes = (),
    cpu: Nodes = (),
    state: Mapping[str, str] | None = None,
    npu_only: bool = False,
    longest_dispatch_us: float | None = None,
    costs: PathLike = "typical",
    conservative: bool = False,
    timing: bool = False,
    context: int | None = None,
) -> Options:
    if precision not in ("fast", "default", "high", "auto"):
        raise InputError(f"precision is 'fast', 'default', 'high' or 'auto', not {precision!r}")
    if _limit("longest_dispatch_us", longest_dispatch_us) == 0:
        raise InputError("longest_dispatch_us must be above 0")
    sizes, ranges = _split_dims(dims)
    return Options(
        dims=sizes,
        ranges=ranges,
        pins={name: _values(name, value) for name, value in _items("pin", pin)},
        shapes={name: _sizes("shapes", name, value) for name, value in _items("shapes", shapes)},
        freeze=freeze,
        precision="default" if precision == "auto" else precision,
        precise=_names("precise", precise),
        cpu=_names("cpu", cpu),
        state={name: _name("state", output) for name, output in _items("state", state)},
        npu_only=bool(npu_only),
        longest_dispatch_us=_limit("longest_dispatch_us", longest_dispatch_us),
        costs=os.fspath(costs),
        conservative=bool(conservative),
        timing=bool(timing),
        context=None if context is None else whole_number("context", context),
    )


def to_trial(
    samples: Samples, device: Device | str | None, seed: int, **limits: float | None
) -> Trial:
    if not isinstance(seed, numbers.Integral) or not 0 <= int(seed) < 2**64:
        raise InputError(f"seed must be a whole number from 0 to 2**64 - 1, not {seed!r}")
    checked = {name: _limit(name, value) for name, value in limits.items()}
    files, tensors = (samples, None) if isinstance(samples, tuple) else ((), samples)
    return Trial(open_device(device)._device, files, tensors, int(seed), **checked)


def whole_number(option: str, given: Any) -> int:
    """One that C++ can take. That says whether it is in range."""
    with contextlib.suppress(TypeError):
        if abs(number := operator.index(given)) < 2**63:
            return number
    raise InputError(f"{option} must be a whole number of up to 63 bits, not {given!r}")


def _items(option: str, mapping: Mapping[str, Any] | None) -> list[tuple[str, Any]]:
    if not isinstance(mapping, Mapping | None):
        raise TypeError(f"{option} must be a mapping by name, not {mapping!r}")
    return [(_name(option, name), value) for name, value in (mapping or {}).items()]


def _name(option: str, name: object) -> str:
    if not isinstance(name, str):
        raise TypeError(f"{option} takes names, and {name!r} is not a string")
    return name


def _names(option: str, names: Nodes) -> list[str]:
    return [_name(option, name) for name in ([names] if isinstance(names, str) else names)]


def _sizes(option: str, name: str, given: Any) -> list[int]:
    with contextlib.suppress(TypeError):
        sizes = [operator.index(size) for size in (given if np.iterable(given) else [given])]
        if all(0 <= size < 2**63 for size in sizes):
            return sizes
    raise InputError(f"{option}[{name!r}] must be whole numbers of 0 or more, not {given!r}")


def _split_dims(dims: Dims | None) -> tuple[dict[str, list[int]], dict[str, tuple[int, int]]]:
    """Sizes that go together get one name, with commas in it, and their values in turn."""
    if not isinstance(dims, Mapping | None):
        raise TypeError(f"dims must be a mapping by name, not {dims!r}")
    sizes, ranges = {}, {}
    for key, value in (dims or {}).items():
        if isinstance(key, tuple):
            name = ",".join(_name("dims", part) for part in key)
            sizes[name] = _sizes("dims", name, np.ravel(np.array(value, object)))
        elif isinstance(value, str) and (ends := re.fullmatch(r"(\d{1,18})\.\.(\d{1,18})", value)):
            ranges[_name("dims", key)] = int(ends[1]), int(ends[2])
        else:
            sizes[key] = _sizes("dims", _name("dims", key), value)
    return sizes, ranges


def _values(name: str, given: ArrayLike) -> list[float]:
    try:
        return [float(value) for value in np.ravel(given)]
    except (TypeError, ValueError):
        raise InputError(f"pin[{name!r}] must be numbers, not {given!r}") from None


def _limit(option: str, value: Any) -> float | None:
    if value is None:
        return None
    if not isinstance(value, numbers.Real) or math.isnan(value) or value < 0:
        raise InputError(f"{option} must be a number of 0 or more, not {value!r}")
    return float(value)
