"""The wheels' commands. They stand outside deploy_compile, so that starting one imports nothing."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def _become(name: str) -> NoReturn:
    # Python ignores these signals, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(Path(__file__).with_name("deploy_compile") / "bin" / name, [name, *sys.argv[1:]])


def deploy_compile() -> NoReturn:
    _become("deploy-compile")


def deploy_run() -> NoReturn:
    _become("deploy-run")
