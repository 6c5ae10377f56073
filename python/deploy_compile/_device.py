"""Devices, and the tensors that pass to and from them."""

from __future__ import annotations

import builtins
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _native
from ._errors import EmulatorWarning, InputError, warn


class Device:
    """An open NPU or the emulator, which sessions and threads can share.

    `name` is "auto", "npu", "npu:N" or "emulator"; the default is $DEPLOY_DEVICE, else "auto".
    That takes the emulator only on a machine with no NPU, and then gives an EmulatorWarning.
    With the seed `jitter`, the emulator delays transfers at random. `costs` sets its clock:
    "typical", "slow", or a file from deploy-run --self-test. Raises DeviceError.
    """

    def __init__(
        self,
        name: str | None = None,
        *,
        jitter: int | None = None,
        costs: str | os.PathLike[str] = "typical",
    ) -> None:
        name = name or os.environ.get("DEPLOY_DEVICE") or "auto"
        if not isinstance(name, str):
            raise TypeError(f"a device is a Device or a name such as 'npu:0', not {name!r}")
        self._device = _native.Device(name, jitter, os.fspath(costs))
        if name == "auto" and self.is_emulator:
            warn(
                "this machine has no NPU, so the emulator is used and times are estimates; "
                "ask for the device 'emulator' to silence this",
                EmulatorWarning,
            )

    @staticmethod
    def list() -> builtins.list[str]:
        """The names of this machine's devices: "npu:0" and so on, then "emulator"."""
        return _native.Device.list()

    @property
    def name(self) -> str:
        """Either "npu:N" or "emulator"."""
        return self._device.name()

    @property
    def is_emulator(self) -> bool:
        """Whether this is the NPU in software, whose times are estimates."""
        return self._device.is_emulator()

    def upload(self, array: ArrayLike) -> DeviceTensor:
        """Copies an array into this device's memory."""
        return DeviceTensor(self._device.upload(to_tensor(array)), self)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"Device({self.name!r})"


class DeviceTensor:
    """A tensor in a device's memory, from `Device.upload` or a run with `outputs_on_device`.

    Sessions take it as they take an array.
    """

    def __init__(self, tensor: _native.Tensor, device: Device) -> None:
        self._tensor = tensor
        self.device = device

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each dimension."""
        return tuple(self._tensor.shape())

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the elements."""
        return self._tensor.dtype()

    def numpy(self) -> NDArray[Any]:
        """A copy in host memory."""
        return self._tensor.numpy()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a DeviceTensor cannot become an array without a copy")
        return np.asarray(self.numpy(), dtype)

    def __repr__(self) -> str:
        return f"<DeviceTensor {self.dtype}{list(self.shape)} on {self.device}>"


def open_device(device: Device | str | None) -> Device:
    return device if isinstance(device, Device) else Device(device)


def to_tensor(value: ArrayLike) -> _native.Tensor:
    if isinstance(value, DeviceTensor):
        return value._tensor
    array = np.asarray(value)
    native = array.dtype if array.dtype.isnative else array.dtype.newbyteorder()
    return _native.Tensor(np.asarray(array, native, order="C"))


def to_tensors(inputs: Mapping[str, ArrayLike]) -> dict[str, _native.Tensor]:
    if not isinstance(inputs, Mapping) or not all(isinstance(name, str) for name in inputs):
        raise TypeError("the inputs must be a mapping from names to arrays")
    tensors = {}
    for name, value in inputs.items():
        try:
            tensors[name] = to_tensor(value)
        except ValueError as error:
            raise InputError(f"the input {name!r}: {error}") from None
    return tensors
