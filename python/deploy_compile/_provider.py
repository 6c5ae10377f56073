"""Opens sessions of ONNX Runtime on the provider."""

from __future__ import annotations

import importlib
import os
import threading
import weakref
from collections.abc import Mapping
from typing import Any

from . import _native
from ._device import Device
from ._errors import DeviceError, InputError, warn
from ._options import Model, Options, to_options, to_source
from ._session import PROVIDER

_lock = threading.Lock()
_registered: set[str] = set()
# ONNX Runtime lets a provider be added to a SessionOptions only once.
_added: weakref.WeakKeyDictionary[Any, dict[str, str]] = weakref.WeakKeyDictionary()


def InferenceSession(
    path_or_bytes: Model,
    sess_options: Any = None,
    providers: object = None,
    provider_options: object = None,
    *,
    device: Device | str | None = None,
    cache: bool = True,
    kept_shapes: int | None = None,
    **options: Any,
) -> Any:
    """An onnxruntime.InferenceSession that runs on the NPU what it can, and the rest on the CPU.

    The first arguments are onnxruntime's, of which `providers` and `provider_options` have no
    effect. `options` are those of `compile`, but for the check's, `state` and `context`. Without
    `dims` and `shapes`, each new shape is compiled when it comes.

    The emulator is used only if `device` or $DEPLOY_DEVICE names it. With no NPU the session
    otherwise runs on the CPU, with a warning.

    Raises ImportError if onnxruntime or the provider is not installed, InputError, DeviceError, or
    onnxruntime's own errors.
    """
    onnxruntime = importlib.import_module("onnxruntime")
    name = str(device or os.environ.get("DEPLOY_DEVICE") or "auto")
    files = {key: options.pop(key) for key in ("freeze", "inputs") if key in options}
    entries = _to_entries(to_options(**options)) | {"device": name, "cache": str(int(cache))}
    if options.get("precision") == "auto":
        entries["precision"] = "auto"
    if kept_shapes is not None:
        entries["kept_shapes"] = str(kept_shapes)
    for key, given in files.items():
        if isinstance(given, Mapping):
            raise InputError(f"the provider takes {key} as files, not as arrays")
        entries[key] = ";".join(
            map(os.fspath, [given] if isinstance(given, str | os.PathLike) else given)
        )

    settings = sess_options or onnxruntime.SessionOptions()
    with _lock:
        offered = _offered_devices(onnxruntime, name)
        if offered and settings not in _added:
            settings.add_provider_for_devices(offered[:1], entries)
            _added[settings] = entries
        if _added.get(settings, entries) != entries:
            raise InputError("sess_options has been used with other options; make a new one")
    if not offered:
        if name != "auto":
            Device(name)  # It says what is wrong.
            raise DeviceError(f"the provider does not offer {name}")
        warn(
            "no NPU can be used, so this runs on the CPU; deploy-run --doctor says why",
            RuntimeWarning,
        )
    source = to_source(path_or_bytes)
    # After an error onnxruntime would try again on the CPU alone.
    return onnxruntime.InferenceSession(
        os.fspath(source.path) if source.content is None else source.content,
        settings,
        None if offered else ["CPUExecutionProvider"],
        enable_fallback=0,
    )


def _library_path() -> str:
    own = _native.library_folder() / "libonnxruntime_ep_deploy.so"
    if own.exists():
        return str(own)
    try:
        return str(importlib.import_module("onnxruntime_ep_deploy").get_library_path())
    except ImportError:
        message = "InferenceSession needs the wheel onnxruntime-ep-deploy, or deploy-compile"
        raise ImportError(message, name="onnxruntime_ep_deploy") from None


def _offered_devices(onnxruntime: Any, name: str) -> list[Any]:
    def find() -> list[Any]:
        return [
            device
            for device in onnxruntime.get_ep_devices()
            if device.ep_name == PROVIDER
            and (device.ep_metadata["device"] == "emulator") == (name == "emulator")
        ]

    if not hasattr(onnxruntime, "get_ep_devices"):
        raise ImportError("InferenceSession needs onnxruntime 1.24 or later", name="onnxruntime")
    registration = "deploy_compile.emulator" if name == "emulator" else "deploy_compile"
    if not find() and registration not in _registered:
        onnxruntime.register_execution_provider_library(registration, _library_path())
        _registered.add(registration)
    return find()


def _to_entries(options: Options) -> dict[str, str]:
    if options.state or options.context is not None:
        raise InputError("state and context are for bundles; ONNX Runtime passes all inputs itself")

    def arguments(lists: Mapping[str, list[Any]]) -> list[str]:
        return [f"{name}={','.join(map(str, values))}" for name, values in lists.items()]

    ranges = [f"{name}={least}..{most}" for name, (least, most) in options.ranges.items()]
    limit = options.longest_dispatch_us
    entries = {
        "dim": arguments(options.dims) + ranges,
        "shape": arguments(options.shapes),
        "pin": arguments(options.pins),
        "precision": [options.precision, *(f"{node}=high" for node in options.precise)],
        "cpu": options.cpu,
        "npu_only": [str(int(options.npu_only))],
        "conservative": [str(int(options.conservative))],
        "costs": [options.costs],
        "longest_dispatch_us": [] if limit is None else [f"{limit:.0f}"],
    }
    return {key: ";".join(values) for key, values in entries.items() if values}
