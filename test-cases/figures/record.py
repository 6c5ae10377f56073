"""The file of recorded figures, and how new figures are judged against it."""

import json
from pathlib import Path

PATH = Path(__file__).with_name("recorded.json")
# For every figure, less is better.
LIMIT_PERCENT = 3


def load():
    return json.loads(PATH.read_text())


def save(figures_by_case):
    PATH.write_text(json.dumps(figures_by_case, indent=2) + "\n")


def is_worse(old, new):
    """A figure that only one side has counts too, since nothing holds it."""
    return old is None or new is None or 100 * new >= (100 + LIMIT_PERCENT) * old


def describe(figure, old, new):
    if old is None or new is None:
        return f"{figure}: {new:,} (new)" if old is None else f"{figure}: {old:,} (gone)"
    mark = "  WORSE" if is_worse(old, new) else ""
    return f"{figure}: {old:,} -> {new:,} ({new / old - 1:+.1%}){mark}"


def changes(recorded, measured, matters=lambda old, new: old != new):
    """A line for each figure of one case whose change matters."""
    return [
        describe(figure, recorded.get(figure), measured.get(figure))
        for figure in recorded | measured
        if matters(recorded.get(figure), measured.get(figure))
    ]


def regressions(recorded, measured):
    return changes(recorded, measured, is_worse)
