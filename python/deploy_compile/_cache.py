"""Keeps what was compiled, under a digest of everything that decides it."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import hashlib
import json
import os
import re
import shutil
import tempfile
import time
from pathlib import Path
from typing import Any

from . import _native
from ._errors import InputError, warn
from ._options import Options, Source, Trial

_DEFAULT_LIMIT_MB = 4096
# Nothing else is ever removed from the folder.
_ENTRY = re.compile(r"[0-9a-f]{64}\.(npu|json)")
_UNFINISHED = re.compile(r"\.deploy-\w+")
_ABANDONED_AFTER_SECONDS = 24 * 3600
# A manifest holds the digests of a bundle's other files. In an entry, this file holds its own.
_SEAL = "manifest.sha256"


def cache_folder() -> Path:
    """Where `compile` keeps bundles: under $DEPLOY_CACHE_DIR, else ~/.cache/deploy-compile."""
    caches = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("DEPLOY_CACHE_DIR") or Path(caches, "deploy-compile"), "bundles")


def clear_cache() -> None:
    """Empties the cache. Bundles that came from it are copies, and stay."""
    _shrink(0)


class Entry:
    """The place of one result, which may not be there yet."""

    def __init__(self, source: Source, options: Options, trial: Trial | None = None) -> None:
        self._stamps: dict[Path, tuple[int, ...]] = {}
        self._path: Path | None = None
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
            digest = hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()
            self._path = cache_folder() / f"{digest}.{'json' if trial else 'npu'}"

    def load_bundle(self, output: Path) -> bool:
        """False if the entry is absent or damaged."""
        from . import _compiler

        if self._path is None:
            return False
        try:
            if (self._path / _SEAL).read_bytes() != _seal_of(self._path):
                return False
            _compiler.copy_bundle(self._path, output)
        except (InputError, OSError):
            return False
        with contextlib.suppress(OSError):
            os.utime(self._path)
        return True

    def store_bundle(self, bundle: Path) -> None:
        from . import _compiler

        if path := self._make_room():
            try:
                _compiler.copy_bundle(bundle, path)
            except InputError as error:
                _warn_unusable(error)
            # Another process may be replacing the entry, and then seals it itself.
            with contextlib.suppress(OSError):
                (path / _SEAL).write_bytes(_seal_of(bundle))
            _shrink(_limit_bytes())

    def load_choice(self) -> tuple[list[str], str] | None:
        if self._path is not None:
            with contextlib.suppress(OSError, TypeError, ValueError):
                nodes, text = json.loads(self._path.read_bytes())
                return list(map(str, nodes)), str(text)
        return None

    def store_choice(self, choice: tuple[list[str], str]) -> None:
        if path := self._make_room():
            try:
                with tempfile.TemporaryDirectory(prefix=".deploy-", dir=path.parent) as folder:
                    Path(folder, "choice").write_text(json.dumps(choice))
                    Path(folder, "choice").replace(path)
            except OSError as error:
                _warn_unusable(error)

    def _make_room(self) -> Path | None:
        """Nothing if a file changed since the key was taken, as the result may not match it."""
        if self._path is None or any(_stamp(file) != old for file, old in self._stamps.items()):
            return None
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            _warn_unusable(error)
            return None
        _remove(self._path)
        return self._path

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


def _seal_of(bundle: Path) -> bytes:
    return hashlib.sha256((bundle / "manifest.json").read_bytes()).hexdigest().encode()


def _stamp(file: Path) -> tuple[int, ...]:
    try:
        status = file.stat()
    except OSError:
        return ()
    return status.st_size, status.st_mtime_ns


def _warn_unusable(error: Exception) -> None:
    advice = "set DEPLOY_CACHE_DIR to another folder, or pass cache=False"
    warn(f"the cache cannot be written ({error}); {advice}", RuntimeWarning)


def _limit_bytes() -> int:
    text = os.environ.get("DEPLOY_CACHE_MB") or str(_DEFAULT_LIMIT_MB)
    if not text.isdecimal():
        warn(f"DEPLOY_CACHE_MB is {text!r}, not a whole number, and is ignored", RuntimeWarning)
        return _DEFAULT_LIMIT_MB << 20
    return int(text) << 20


def _remove(path: Path) -> None:
    with contextlib.suppress(OSError):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def _shrink(limit_bytes: int) -> None:
    """Removes the entries that were used longest ago. Other processes may be doing the same."""
    entries = []
    for path in cache_folder().glob("*"):
        with contextlib.suppress(OSError):
            used = path.stat().st_mtime
            if _ENTRY.fullmatch(path.name):
                size = sum(file.stat().st_size for file in [path, *path.rglob("*")])
                entries.append((used, size, path))
            elif _UNFINISHED.fullmatch(path.name) and time.time() - used > _ABANDONED_AFTER_SECONDS:
                _remove(path)
    total = 0
    for _, size, path in sorted(entries, reverse=True):
        if total + size > limit_bytes:
            _remove(path)
        else:
            total += size
