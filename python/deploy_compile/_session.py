"""Runs bundles and models."""

from __future__ import annotations

import difflib
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self, overload

from numpy.typing import ArrayLike, NDArray

from . import _native
from ._any_size import AnySize
from ._device import Device, DeviceTensor, open_device, to_tensors
from ._errors import InputError
from ._options import Model

Names = Sequence[str] | None
Feed = Mapping[str, ArrayLike]

PROVIDER = "DeployExecutionProvider"


@dataclass(frozen=True)
class TensorInfo:
    """An input or output of a model."""

    name: str
    shape: list[int]
    """A size that is open, or depends on the data, is -1."""
    dtype: str
    """NumPy's name for the element type, such as "float32"."""

    @property
    def type(self) -> str:
        """As onnxruntime spells it, such as "tensor(float)"."""
        return f"tensor({ {'float32': 'float', 'float64': 'double'}.get(self.dtype, self.dtype) })"


@dataclass(frozen=True)
class RunStatistics:
    """What a run cost. Times are in microseconds."""

    dispatches: int
    time_us: float
    """On the device, with the launches."""
    time_is_estimate: bool
    """Whether `time_us` comes from the emulator's clock."""
    cpu_us: float
    """In the nodes that run on the CPU."""
    host_us: float
    """Converting and laying out the dispatches' tensors."""
    wall_us: float


@dataclass(frozen=True)
class ModelMetadata:
    """What a model's file says about itself, as onnxruntime gives it."""

    custom_metadata_map: dict[str, str]
    version: int
    producer_name: str = ""
    graph_name: str = ""
    domain: str = ""
    description: str = ""
    graph_description: str = ""


class Session:
    """A bundle or a model that is loaded on a device. Threads may share it; its runs take turns.

    `bundle` is a bundle's folder, or else a model as `compile` takes one. A model takes inputs of
    any size, and each new shape is compiled when it comes. `options` are then those of `compile`
    that fix no size, and `kept_shapes`: how many shapes stay on the device.

    `device` is a Device or the name of one; the default is $DEPLOY_DEVICE, else "auto".
    Raises InputError or DeviceError. After either from a run, the session can run again.
    """

    def __init__(self, bundle: Model, device: Device | str | None = None, **options: Any) -> None:
        self._device = open_device(device)
        session: _native.Session | AnySize
        if not isinstance(bundle, str | os.PathLike) or _is_model_file(Path(bundle)):
            session = AnySize(bundle, self._device._device, **options)
        elif options:
            raise InputError(f"{', '.join(options)}: a bundle is compiled, and takes no options")
        else:
            session = _native.Session(Path(bundle), self._device._device)
        self._session: _native.Session | AnySize | None = session
        self._inputs, self._outputs = session.inputs(), session.outputs()
        self._queues: dict[int, ThreadPoolExecutor] = {}
        self.device: str = self._device.name
        """The name of the device in use: "npu:N" or "emulator"."""
        self.statistics: RunStatistics | None = None
        """Of the latest run."""

    def get_inputs(self) -> list[TensorInfo]:
        """In the graph's order. If the bundle has several shapes, these are the first."""
        return [TensorInfo(name, list(shape), dtype) for name, shape, dtype in self._inputs]

    def get_outputs(self) -> list[TensorInfo]:
        """In the graph's order. If the bundle has several shapes, these are the first."""
        return [TensorInfo(name, list(shape), dtype) for name, shape, dtype in self._outputs]

    def get_providers(self) -> list[str]:
        """As onnxruntime names them: the NPU's, and the CPU's for what that cannot run."""
        return [PROVIDER, "CPUExecutionProvider"]

    def get_modelmeta(self) -> ModelMetadata:
        """A bundle of the first release has none, and gives empty fields."""
        fields, custom = self._open_session().metadata()
        return ModelMetadata(custom, int(fields.pop("version", 0)), **fields)

    @overload
    def run(
        self,
        output_names: Names,
        input_feed: Feed,
        run_options: object = None,
        *,
        outputs_on_device: Literal[False] = False,
    ) -> list[NDArray[Any]]: ...
    @overload
    def run(
        self,
        output_names: Names,
        input_feed: Feed,
        run_options: object = None,
        *,
        outputs_on_device: Literal[True],
    ) -> list[DeviceTensor]: ...
    def run(
        self,
        output_names: Names,
        input_feed: Feed,
        run_options: object = None,
        *,
        outputs_on_device: bool = False,
    ) -> list[Any]:
        """Returns the named outputs, or with None all of them, as onnxruntime's `run` does.

        An input is an array or a DeviceTensor, and is converted if it has another type than the
        model's. With `outputs_on_device` the outputs are DeviceTensors. `run_options` is for
        callers that were written for onnxruntime, and has no effect.
        """
        return self._prepare(output_names, input_feed, outputs_on_device)()

    @overload
    def submit(
        self, output_names: Names, input_feed: Feed, *, outputs_on_device: Literal[False] = False
    ) -> Future[list[NDArray[Any]]]: ...
    @overload
    def submit(
        self, output_names: Names, input_feed: Feed, *, outputs_on_device: Literal[True]
    ) -> Future[list[DeviceTensor]]: ...
    def submit(
        self, output_names: Names, input_feed: Feed, *, outputs_on_device: bool = False
    ) -> Future[list[Any]]:
        """Copies the inputs, queues a run and returns at once. Queued runs keep their order.

        In a coroutine, write `await asyncio.wrap_future(session.submit(...))`.
        """
        return self._queue.submit(self._prepare(output_names, input_feed, outputs_on_device))

    def reset_state(self) -> None:
        """Puts the state that the model keeps between runs back to its initial value."""
        self._open_session().reset_state()

    def close(self) -> None:
        """Waits for the queued runs, and frees the device's memory and context."""
        self._session = None
        self._queue.shutdown()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if kind is not None:
            self._queue.shutdown(wait=False, cancel_futures=True)
        self.close()

    @property
    def _queue(self) -> ThreadPoolExecutor:
        """Each process has its own, since a forked child lacks its parent's thread."""
        new = ThreadPoolExecutor(1, thread_name_prefix="deploy_compile")
        return self._queues.setdefault(os.getpid(), new)

    def _open_session(self) -> _native.Session | AnySize:
        session = self._session
        if session is None:
            raise InputError("the session is closed")
        return session

    def _prepare(self, wanted: Names, feed: Feed, on_device: bool) -> Callable[[], list[Any]]:
        session, names, inputs = self._open_session(), self._select(wanted), to_tensors(feed)

        def run() -> list[Any]:
            outputs, statistics = session.run(inputs, on_device)
            self.statistics = RunStatistics(**statistics)
            # A decoder's steps of several tokens have no output.
            given = [outputs[name] for name in names] if outputs else []
            if on_device:
                return [DeviceTensor(output, self._device) for output in given]
            return [output.numpy() for output in given]

        return run

    def _select(self, wanted: Names) -> list[str]:
        if isinstance(wanted, str):
            raise TypeError(f"output_names is None or a list of names, such as [{wanted!r}]")
        known = [name for name, _, _ in self._outputs]
        names = list(wanted or known)
        for name in set(names).difference(known):
            near = difflib.get_close_matches(str(name), known, 1)
            hint = f"; did you mean {near[0]!r}?" if near else ""
            raise InputError(f"the model has no output {name!r}; its outputs are {known}{hint}")
        return names


def _is_model_file(path: Path) -> bool:
    return not path.is_dir() and (
        path.suffix in (".onnx", ".onnxtxt") or (path.is_file() and path.suffix != ".json")
    )
