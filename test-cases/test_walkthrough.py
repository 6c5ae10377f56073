"""docs/walkthrough.md shows what the compiler prints today. DEPLOY_UPDATE=1 rewrites its listings.

A listing follows a comment that names a graph of the page, a stage, a pattern for its first line,
and either a pattern for its last line or a number of lines.
"""

import os
import re
import textwrap

import deploy_compile as dc
from harness import ROOT, model_from, normal, once

PAGE = ROOT / "docs/walkthrough.md"
GRAPH = re.compile(r"<!-- graph (\w+) -->\n```\n(.*?)```", re.DOTALL)
LISTING = re.compile(r"(<!-- (\w+) (\w+) /(.+?)/ (?:/(.+?)/|(\d+)) -->\n```\w*\n)(?s:.*?)```")
LONGEST_LINE = 160


def with_weights(text):
    """The inputs w and b are weights."""
    model = model_from(text)
    weights = {
        value.name: normal(*(dim.dim_value for dim in value.type.tensor_type.shape.dim))
        for value in model.graph.input
        if value.name in ("w", "b")
    }
    return model_from(re.sub(r", float\[[\d,]+\] [wb]\b", "", text), **weights)


def excerpt(text, first, last, count):
    lines = text.splitlines()
    start = next(index for index, line in enumerate(lines) if re.search(first, line))
    lines = lines[start:]
    count = count or next(n for n, line in enumerate(lines, 1) if re.search(last, line))
    lines = textwrap.dedent("\n".join(lines[: int(count)])).splitlines()
    return "".join(
        (line if len(line) <= LONGEST_LINE else line[: LONGEST_LINE - 4] + " ...") + "\n"
        for line in lines
    )


@once
def test_the_walkthrough_is_current():
    page = PAGE.read_text()
    models = {name: with_weights(text) for name, text in GRAPH.findall(page)}

    def renew(match):
        opening, name, stage, first, last, count = match.groups()
        return opening + excerpt(dc.emit(models[name], stage), first, last, count) + "```"

    current, listings = LISTING.subn(renew, page)
    assert listings == page.count("<!-- ") - len(models) > 0
    if os.environ.get("DEPLOY_UPDATE"):
        PAGE.write_text(current)
    else:
        assert page == current, "renew it with DEPLOY_UPDATE=1, and reread its text"
