"""Compiles ONNX models for AMD's XDNA2 NPU, and runs them there or on the emulator.

bundle = deploy_compile.compile("model.onnx", dims={"batch": 1})
print(deploy_compile.check(bundle))
outputs = deploy_compile.Session(bundle).run(None, {"input": x})
"""

from . import _native
from ._bundle import Bundle, Placement
from ._cache import cache_folder, clear_cache
from ._check import check
from ._compile import audit, compile, describe_operators, emit
from ._device import Device, DeviceTensor
from ._errors import CheckError, DeviceError, EmulatorWarning, InputError, InternalError
from ._generator import Generator
from ._provider import InferenceSession
from ._results import CheckResult, CheckRun, Comparison, Layer
from ._session import ModelMetadata, RunStatistics, Session, TensorInfo

__all__ = [
    "Bundle",
    "CheckError",
    "CheckResult",
    "CheckRun",
    "Comparison",
    "Device",
    "DeviceError",
    "DeviceTensor",
    "EmulatorWarning",
    "Generator",
    "InferenceSession",
    "InputError",
    "InternalError",
    "Layer",
    "ModelMetadata",
    "Placement",
    "RunStatistics",
    "Session",
    "TensorInfo",
    "audit",
    "cache_folder",
    "check",
    "clear_cache",
    "compile",
    "describe_operators",
    "emit",
]
__version__ = _native.version
