"""Real models as their exporters write them, with inputs to run them on.

model = zoo.Zoo().get("resnet50")
print(model.path, model.flags(), model.inputs())
"""

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from .catalog import CATALOG, Entry

Tensors = dict[str, NDArray[Any]]

_HERE = Path(__file__).resolve().parent
_CACHE = _HERE.parents[1] / ".cache"


class Model:
    """An exported model and its samples, which lie along the first axis of each input."""

    def __init__(self, entry: Entry, path: Path) -> None:
        self.entry = entry
        self.path = path
        self._inputs = onnx.load(path, load_external_data=False).graph.input
        self._samples: Tensors = dict(np.load(path.with_suffix(".npz")))

    @property
    def sample_count(self) -> int:
        return len(next(iter(self._samples.values())))

    def inputs(self, batch: int = 1, first: int = 0) -> Tensors:
        """A batch of consecutive samples, by input name."""
        if self.entry.recipe == "published":
            return {name: np.asarray(array[first]) for name, array in self._samples.items()}
        rows = np.arange(first, first + batch) % self.sample_count
        names = {value.name for value in self._inputs}
        return {name: array[rows] for name, array in self._samples.items() if name in names}

    def shapes(self) -> dict[str, list[int]]:
        """Those of a published file's inputs, whose symbolic sizes may share a name by accident."""
        inputs = self.inputs() if self.entry.recipe == "published" else {}
        return {name: list(array.shape) for name, array in inputs.items() if array.ndim}

    def dims(self, batch: int = 1) -> dict[str, int]:
        """The values that the samples give to the symbolic sizes."""
        inputs = {} if self.shapes() else self.inputs(batch)
        return {
            dim.dim_param: size
            for value in self._inputs
            if value.name in inputs
            for dim, size in zip(
                value.type.tensor_type.shape.dim, inputs[value.name].shape, strict=True
            )
            if dim.dim_param
        }

    @property
    def state(self) -> dict[str, str]:
        """For each input of a key-value cache, the output that is its next value."""
        names = [value.name for value in self._inputs if value.name.startswith("past.")]
        return {name: name.replace("past.", "present.") for name in names}

    def flags(self, batch: int = 1) -> list[str]:
        """What deploy-compile needs beside the path."""
        dims = [f"--dim={name}={size}" for name, size in self.dims(batch).items()]
        dims += [f"--shape={name}={'x'.join(map(str, s))}" for name, s in self.shapes().items()]
        return dims + [f"--state={past}={present}" for past, present in self.state.items()]


@dataclass(frozen=True)
class Zoo:
    """A folder of exported models, and the place of the environment that exports them."""

    folder: Path = _CACHE / "models"
    environment: Path = _CACHE / "models-env"

    def get(self, name: str) -> Model:
        """Returns a model of the catalog, which is exported first if the folder lacks it."""
        self.export([name])
        return Model(CATALOG[name], self._path(name))

    def export(self, names: list[str]) -> None:
        """Exports those that the folder lacks, in one process, because PyTorch is slow to load."""
        needed = {*names, *(CATALOG[name].source for name in names)}
        missing = [name for name in CATALOG if name in needed and not self._path(name).exists()]
        if missing:
            self._run("zoo.export", missing)

    def language_model(self, name: str) -> Path:
        """Returns the file of one of LANGUAGE_MODELS, which is built first if it is not there."""
        if not (self.folder / name).exists():
            self._run("zoo.language", [name])
        return self.folder / name / "model.onnx"

    def _run(self, module: str, names: list[str]) -> None:
        self._install()
        self.folder.mkdir(parents=True, exist_ok=True)
        python = self.environment.resolve() / "bin" / "python"
        command: list[str | Path] = [python, "-m", module, self.folder.resolve()]
        subprocess.run([*command, *names], check=True, cwd=_HERE.parent)

    def _path(self, name: str) -> Path:
        return self.folder / f"{name}.onnx"

    def _install(self) -> None:
        wanted = _HERE / "environment.yml"
        installed = self.environment / ".installed.yml"
        if installed.exists() and installed.read_bytes() == wanted.read_bytes():
            return
        conda = next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)
        if conda is None:
            raise SystemExit("Exporting a model needs micromamba, mamba or conda on PATH.")
        verb = "update" if (self.environment / "conda-meta").is_dir() else "create"
        subprocess.run(
            [conda, "env", verb, "--prefix", self.environment.resolve(), "--file", wanted],
            env=os.environ | {"CONDA_ALWAYS_YES": "true", "MAMBA_ALWAYS_YES": "true"},
            check=True,
        )
        shutil.copyfile(wanted, installed)
