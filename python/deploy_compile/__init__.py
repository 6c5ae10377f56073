"""Compiles ONNX models for AMD's XDNA2 NPU, and runs them there or on the emulator.

bundle = deploy_compile.compile("model.onnx", dims={"batch": 1})
outputs = deploy_compile.Session(bundle).run(None, {"input": x})
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import tempfile
import warnings
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._native import Device, DeviceError, InputError, RunStatistics, TensorInfo

if TYPE_CHECKING:
    import onnx

__all__ = [
    "Bundle",
    "Device",
    "DeviceError",
    "InputError",
    "RunStatistics",
    "Session",
    "TensorInfo",
    "compile",
]
__version__ = _native.version


class Bundle:
    """A compiled model: a folder that can be moved, and runs without the compiler."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def manifest(self) -> dict[str, Any]:
        """The contents of manifest.json."""
        return dict(json.loads((self.path / "manifest.json").read_bytes()))


def compile(
    model: str | os.PathLike[str] | onnx.ModelProto,
    *,
    output: str | os.PathLike[str] | None = None,
    dims: Mapping[str, int | Sequence[int]] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    precision: str = "default",
    npu_only: bool = False,
    state: Mapping[str, str] | None = None,
    longest_dispatch_us: float | None = None,
) -> Bundle:
    """Compiles a model, as the command deploy-compile does. Raises InputError.

    `dims` fixes symbolic sizes by name, with several values for several shapes, and `shapes` fixes
    whole inputs. `state` maps an input to the output that feeds it in the next run; both stay on
    the device. Without `output` the bundle is temporary, and lasts as long as the result.
    """
    flags = [f"--precision={precision}", *(["--npu-only"] if npu_only else [])]
    for name, sizes in (dims or {}).items():
        flags.append(f"--dim={name}={','.join(map(str, np.atleast_1d(sizes)))}")
    for name, shape in (shapes or {}).items():
        flags.append(f"--shape={name}={'x'.join(map(str, shape))}")
    flags += [f"--state={source}={target}" for source, target in (state or {}).items()]
    if longest_dispatch_us is not None:
        flags.append(f"--longest-dispatch-us={longest_dispatch_us}")

    bundle = Bundle(tempfile.mkdtemp(suffix=".npu") if output is None else output)
    if output is None:
        weakref.finalize(bundle, shutil.rmtree, bundle.path, ignore_errors=True)
    with tempfile.TemporaryDirectory() as folder:
        if not isinstance(model, str | os.PathLike):
            Path(folder, "model.onnx").write_bytes(model.SerializeToString())
            model = Path(folder, "model.onnx")
        _run_compiler([*flags, "-o", str(bundle.path), "--", os.fspath(model)])
    return bundle


def _run_compiler(arguments: list[str]) -> None:
    program = shutil.which("deploy-compile", path=_native.program_folder()) or "deploy-compile"
    result = subprocess.run(
        [program, "--quiet", *arguments], capture_output=True, text=True, errors="replace"
    )
    if result.returncode == 2:
        raise InputError(result.stderr.strip())
    if result.returncode != 0:
        raise RuntimeError(f"deploy-compile ended with {result.returncode}: {result.stderr}")


class Session:
    """A bundle that is loaded on a device. Threads may share it.

    `device` is a Device or the name of one; the default is $DEPLOY_DEVICE, else "auto".
    """

    def __init__(self, bundle: str | os.PathLike[str], device: Device | str | None = None) -> None:
        opened = device if isinstance(device, Device) else _open_device(device)
        self._session = _native.Session(Path(bundle), opened)
        self.device: str = opened.name
        """The name of the device in use: "npu:N" or "emulator"."""
        self.statistics: RunStatistics | None = None
        """Of the latest run."""

    def get_inputs(self) -> list[TensorInfo]:
        return self._session.inputs()

    def get_outputs(self) -> list[TensorInfo]:
        return self._session.outputs()

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, ArrayLike]
    ) -> list[NDArray[Any]]:
        """Returns the named outputs, or all of them, as onnxruntime's `run` does."""
        known = [output.name for output in self.get_outputs()]
        for name in output_names or []:
            if name not in known:
                raise InputError(f"the model has no output {name!r}; its outputs are {known}")
        result = self._session.run({name: _tensor(value) for name, value in input_feed.items()})
        self.statistics = result.statistics
        outputs = result.outputs
        return [outputs[name].numpy() for name in output_names or known]

    def reset_state(self) -> None:
        """Puts the state that the model keeps between runs back to its initial value."""
        self._session.reset_state()


def _open_device(name: str | None) -> Device:
    name = name or os.environ.get("DEPLOY_DEVICE") or "auto"
    device = Device(name)
    if name == "auto" and device.is_emulator:
        warnings.warn("this machine has no NPU, so the emulator is used", stacklevel=3)
    return device


def _tensor(value: ArrayLike) -> _native.Tensor:
    array = np.asarray(value)
    native = array.dtype if array.dtype.isnative else array.dtype.newbyteorder()
    return _native.Tensor(np.asarray(array, native, order="C"))
