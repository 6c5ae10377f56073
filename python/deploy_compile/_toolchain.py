"""The way into _compiler, which the runtime's wheel lacks and which is loaded on first use."""

import contextlib
import importlib.util
import re
from collections.abc import Iterator

from ._errors import InputError

# The compiler's messages name the command's flags.
_ARGUMENTS = {
    "--dim": "dims={NAME: SIZE}",
    "--shape": "shapes={INPUT: (SIZE, ...)}",
    "--pin": "pin={INPUT: VALUE}",
    "--freeze": "freeze={INPUT: ARRAY}",
    "--cpu": "cpu=[NODE]",
    "--state": "state={INPUT: OUTPUT}",
    "--npu-only": "npu_only=True",
    "--precision": "precision= or precise=[NODE]",
    "--inputs": "inputs={INPUT: ARRAY}",
    "-o": "output=",
}


@contextlib.contextmanager
def using_compiler() -> Iterator[None]:
    """Raises ImportError if there is no compiler. Tells how to follow its advice from Python."""
    module = f"{__package__}._compiler"
    if importlib.util.find_spec(module) is None:
        raise ImportError(
            "this installation of deploy_compile has only the runtime: it runs bundles, and cannot "
            "compile or check them. Install the wheel deploy-compile in place of "
            "deploy-compile-runtime, or compile on another machine and copy the bundle here",
            name=module,
        )
    try:
        yield
    except InputError as error:
        for flag, argument in _ARGUMENTS.items():
            if re.search(rf"(?<![\w-]){flag}(?![\w-])", str(error)):
                error.add_note(f"In Python, {flag} is {argument}")
        raise
