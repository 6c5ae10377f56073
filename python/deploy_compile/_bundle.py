"""A compiled model on disk."""

from __future__ import annotations

import json
import os
import shutil
import tempfile
import weakref
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _display
from ._errors import InputError

if TYPE_CHECKING:
    from ._options import Samples, Source
    from ._results import CheckResult


@dataclass(frozen=True)
class Placement:
    """Where one node of the ONNX graph runs."""

    name: str
    op: str
    device: str
    """One of "npu", "cpu" and "folded"."""
    reason: str = ""
    """Why it is on the CPU."""


class Bundle:
    """A compiled model: a folder that can be moved, and runs without the compiler.

    In a notebook it shows what runs where, and the estimated time of each layer.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.from_cache = False
        """Whether `compile` copied this from its cache."""
        self.check_result: CheckResult | None = None
        """Of the latest check of this object, by `compile` or by `check`."""
        self.precision_choice: str | None = None
        """With precision="auto": which layers were raised, and what that costs."""
        # What `compile` was given, so that `check` need not be given it again.
        self._source: Source | None = None
        self._freeze: Samples = ()
        self._samples: Samples = ()

    @property
    def manifest(self) -> dict[str, Any]:
        """The contents of manifest.json."""
        try:
            return dict(json.loads((self.path / "manifest.json").read_bytes()))
        except (OSError, TypeError, ValueError) as error:
            raise InputError(f"{self.path} is not a bundle: {error}") from None

    @property
    def placement(self) -> list[Placement]:
        """For each node of the ONNX graph, where it runs and why."""
        return [
            Placement(node["name"], node["op"], node["device"], node.get("reason", ""))
            for node in self.manifest["placement"]
        ]

    @property
    def report(self) -> Path:
        """The page report.html, for a browser."""
        return self.path / "report.html"

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Bundle({str(self.path)!r})"

    def _repr_html_(self) -> str:
        return _display.show_bundle(self)


def temporary_bundle() -> Bundle:
    """An empty folder that lasts as long as the result."""
    bundle = Bundle(tempfile.mkdtemp(suffix=".npu"))
    weakref.finalize(bundle, _remove, bundle.path, os.getpid())
    return bundle


def _remove(folder: Path, owner: int) -> None:
    # A forked process has a copy of the object, but the folder is its parent's.
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)
