import builtins
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

version: str

def program_folder() -> Path: ...

class InputError(ValueError): ...
class DeviceError(RuntimeError): ...

class Tensor:
    def __init__(self, array: NDArray[Any]) -> None: ...
    def numpy(self) -> NDArray[Any]: ...

class TensorInfo:
    name: str
    shape: list[int]
    dtype: str

class RunStatistics:
    dispatches: int
    time_us: float
    time_is_estimate: bool
    wall_us: float

class RunResult:
    outputs: dict[str, Tensor]
    statistics: RunStatistics

class Device:
    name: str
    is_emulator: bool
    def __init__(self, name: str = "", *, jitter: int | None = None) -> None: ...
    @staticmethod
    def list() -> builtins.list[str]: ...

class Session:
    def __init__(self, bundle: Path, device: Device) -> None: ...
    def inputs(self) -> list[TensorInfo]: ...
    def outputs(self) -> list[TensorInfo]: ...
    def run(self, inputs: dict[str, Tensor]) -> RunResult: ...
    def reset_state(self) -> None: ...
