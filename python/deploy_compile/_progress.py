"""Shows how far a compile or a check is: on a terminal's last line, or in a notebook's cell."""

from __future__ import annotations

import contextlib
import html
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

Callback = Callable[[str, float], object]
Progress = bool | Callback | None

_ERASE_LINE = "\r\x1b[K"
_BAR_WIDTH = 20
# A notebook gets a message for each change, and none at all for work that is over sooner.
_NOTEBOOK_INTERVAL_SECONDS = 0.2


@contextlib.contextmanager
def showing(progress: Progress) -> Iterator[Callback | None]:
    """Gives the function to call with each stage and fraction, if there is one."""
    if callable(progress):
        yield progress
    elif progress is False:
        yield None
    elif _in_notebook():
        yield from _in_cell()
    elif sys.stderr and sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
        yield from _on_terminal()
    else:
        yield _line_by_line() if progress else None


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def _in_cell() -> Iterator[Callback]:
    display = sys.modules["IPython.display"].display
    handle: Any = None
    due = time.monotonic() + _NOTEBOOK_INTERVAL_SECONDS

    def show(stage: str, fraction: float) -> None:
        nonlocal handle, due
        if time.monotonic() < due:
            return
        due = time.monotonic() + _NOTEBOOK_INTERVAL_SECONDS
        bar = {"text/html": f'<progress value="{fraction:.3f}"></progress> {html.escape(stage)}'}
        if handle is None:
            handle = display(bar, raw=True, display_id=True)
        else:
            handle.update(bar, raw=True)

    try:
        yield show
    finally:
        if handle is not None:
            handle.update({"text/plain": ""}, raw=True)


def _on_terminal() -> Iterator[Callback]:
    shown = ""

    def show(stage: str, fraction: float) -> None:
        nonlocal shown
        line = f"[{'#' * int(fraction * _BAR_WIDTH):{_BAR_WIDTH}}] {fraction:4.0%} {stage}"
        if line != shown:
            shown = line
            # A line that wraps could not be erased.
            width = shutil.get_terminal_size().columns - 1
            print(_ERASE_LINE + line[:width], end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if shown:
            print(_ERASE_LINE, end="", file=sys.stderr, flush=True)


def _line_by_line() -> Callback:
    shown = ""

    def show(stage: str, fraction: float) -> None:
        nonlocal shown
        if stage != shown:
            shown = stage
            print(f"{fraction:4.0%} {stage}", file=sys.stderr, flush=True)

    return show
