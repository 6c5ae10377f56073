"""The package's exceptions and warnings. The extension modules raise these too."""

from __future__ import annotations

import sys
import warnings
from types import FrameType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._bundle import Bundle
    from ._results import CheckResult


class InputError(ValueError):
    """A file, an option or an argument is wrong. Nothing was changed."""

    __module__ = "deploy_compile"


class DeviceError(RuntimeError):
    """The NPU or the emulator could not be opened, or failed while it ran."""

    __module__ = "deploy_compile"


class InternalError(RuntimeError):
    """The fault is this package's, and not the caller's. The message says how to report it."""

    __module__ = "deploy_compile"


class CheckError(RuntimeError):
    """The check that `compile` made failed. `bundle` was written, and `result` has the errors."""

    __module__ = "deploy_compile"
    bundle: Bundle
    result: CheckResult


class EmulatorWarning(UserWarning):
    """The device "auto" found no NPU and took the emulator."""

    __module__ = "deploy_compile"


def warn(message: str, category: type[Warning]) -> None:
    """Blames the first caller outside this package."""
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)
