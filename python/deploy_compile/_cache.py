"""The keys under which `compile` keeps its results: digests of everything that decides them."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import _native
from ._errors import InputError, warn
from ._options import Options, Source, Trial


def cache_folder() -> Path:
    """Where compiled models are kept: under $DEPLOY_CACHE_DIR, else ~/.cache/deploy-compile."""
    return _native.cache_folder()


def clear_cache() -> None:
    """Empties the cache. Bundles that came from it are copies, and stay."""
    _native.clear_cache()


class Entry:
    """The place of one result, which may not be there yet."""

    def __init__(self, source: Source, options: Options, trial: Trial | None = None) -> None:
        self._stamps: dict[Path, tuple[int, ...]] = {}
        self._key: str | None = None
        # An input that cannot be read is the compiler's to report.
        with contextlib.suppress(OSError, RuntimeError, ValueError):
            key = {
                "compiler": _compiler_identity(),
                "model": self._describe_model(source),
                "options": _fields(options) | {"freeze": None, "samples": None},
                "files": [
                    self._describe_files(files) for files in (options.freeze, options.samples)
                ],
                "costs": options.costs in ("typical", "slow")
                or self._describe_files((Path(options.costs),)),
                "trial": trial and self._describe_trial(trial),
            }
            self._key = hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()

    def load_bundle(self, output: Path) -> bool:
        """False if the entry is absent or damaged."""
        return self._key is not None and _native.load_cached_bundle(self._key, output)

    def store_bundle(self, bundle: Path) -> None:
        # When Python exits, it removes a temporary bundle even under a thread that is still here.
        with contextlib.suppress(InputError):
            self._store(lambda key: _native.cache_bundle(key, bundle))

    def load_choice(self) -> tuple[list[str], str] | None:
        if self._key is not None:
            with contextlib.suppress(TypeError, ValueError):
                nodes, text = json.loads(_native.load_cached_note(self._key))
                return list(map(str, nodes)), str(text)
        return None

    def store_choice(self, choice: tuple[list[str], str]) -> None:
        self._store(lambda key: _native.cache_note(key, json.dumps(choice)))

    def _store(self, store: Callable[[str], str]) -> None:
        """Nothing if a file changed since the key was taken, as the result may not match it."""
        if self._key is None or any(_stamp(file) != old for file, old in self._stamps.items()):
            return
        if warning := store(self._key):
            warn(warning, RuntimeWarning)

    def _watch(self, file: Path) -> Path:
        if not file.is_file():
            raise ValueError("a pipe or a device cannot be read twice")
        self._stamps[file] = _stamp(file)
        return file

    def _digest(self, file: Path) -> str:
        with self._watch(file).open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()

    def _describe_files(self, files: tuple[Path, ...]) -> list[list[tuple[str, str]]]:
        # A folder has a file for each sample, and a file's name can say which input it holds.
        folders = [sorted(path.iterdir()) if path.is_dir() else [path] for path in files]
        return [[(file.name, self._digest(file)) for file in folder] for folder in folders]

    def _describe_model(self, source: Source) -> list[str]:
        from . import _compiler

        content = source.content
        if content is None:
            if source.path.stat().st_size >= 2**31:
                raise ValueError("this is too large for a model")
            content = self._watch(source.path).read_bytes()
        names = _compiler.external_files(content)
        if names is None:
            raise ValueError("this is not a binary model")
        files = [source.path.parent / os.fsdecode(name) for name in names]
        folders = [source.path.parent.resolve(), source.path.resolve().parent]
        if not all(any(map(file.resolve().is_relative_to, folders)) for file in files):
            raise ValueError("its data lies outside its folder")
        return [source.path.stem, hashlib.sha256(content).hexdigest(), *map(self._digest, files)]

    def _describe_trial(self, trial: Trial) -> dict[str, Any]:
        arrays = {name: tensor.numpy() for name, tensor in (trial.tensors or {}).items()}
        tensors = {
            name: (array.dtype.name, array.shape, hashlib.sha256(array.tobytes()).hexdigest())
            for name, array in arrays.items()
        }
        files = self._describe_files(trial.files)
        return _fields(trial) | {"device": trial.device.name(), "files": files, "tensors": tensors}


def _fields(instance: Options | Trial) -> dict[str, Any]:
    return {field.name: getattr(instance, field.name) for field in dataclasses.fields(instance)}


@functools.cache
def _compiler_identity() -> list[object]:
    """Two builds of one version may compile differently, so the libraries' files count too."""
    from . import _compiler

    files = [Path(_compiler.__file__), *sorted(_native.library_folder().glob("libdeploy-runtime*"))]
    return [_native.version, *map(_stamp, files)]


def _stamp(file: Path) -> tuple[int, ...]:
    try:
        status = file.stat()
    except OSError:
        return ()
    return status.st_size, status.st_mtime_ns
