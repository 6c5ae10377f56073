"""Bundles and checks as HTML for a notebook.

There is no script, and plots are images, so that a saved notebook shows them in any viewer.
"""

from __future__ import annotations

import base64
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from html import escape
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._bundle import Bundle
    from ._results import CheckResult, Layer

_MOST_ROWS = 12
_SLOWEST = 5
_WIDTH, _HEIGHT = 720, 190
_LEFT, _RIGHT, _TOP, _BOTTOM = 64, _WIDTH - 8, 28, _HEIGHT - 22
_BLUE, _PURPLE, _GREEN, _RED, _GREY = "#3b6fe0", "#9661d9", "#17874f", "#d3383e", "#7d8898"


def show_bundle(bundle: Bundle) -> str:
    manifest, placement = bundle.manifest, bundle.placement
    counts = Counter(node.device for node in placement)
    memory = sum(buffer["bytes"] for buffer in manifest["buffers"].values())
    tensors = [
        (info["name"], role, info["type"], str(info["shape"]))
        for role in ("input", "output")
        for info in manifest[f"{role}s"]
    ]
    on_cpu = [(node.name, node.op, node.reason) for node in placement if node.device == "cpu"]
    parts = [
        f"<h4>{escape(manifest.get('name', ''))}, compiled for XDNA2</h4>",
        _paragraph(
            f"Nodes: {counts['npu']} on the NPU, {counts['cpu']} on the CPU, {counts['folded']} "
            f"folded. Device memory: {memory / 2**20:.2f} MiB."
        ),
        _table(("tensor", "", "type", "shape"), tensors),
        _table(("node on the CPU", "op", "because"), on_cpu),
        *_show_times(manifest["variants"][0]),
        _paragraph(bundle.precision_choice or ""),
        _paragraph(f"The whole report is {bundle.report}"),
    ]
    return f"<div>{''.join(parts)}</div>"


def _show_times(variant: dict[str, Any]) -> list[str]:
    streams = [stream for step in variant["steps"] for stream in step.get("streams", [])]
    layers = [(one["name"], one["estimate_us"]) for each in streams for one in each["layers"]]
    times = [time for _, time in layers]
    if not any(times):
        return []
    sizes = "".join(f", {name} = {size}" for name, size in variant.get("dims", {}).items())
    ticks = [(share, f"{share * max(times):.3g} µs") for share in (0, 0.5, 1)]
    title = f"Estimated time of each layer: {sum(times) / 1000:.3g} ms in all{sizes}"
    slowest = sorted(layers, key=lambda layer: -layer[1])[:_SLOWEST]
    rows = [(name, f"{time:.1f}", f"{time / sum(times):.1%}") for name, time in slowest]
    return [
        _plot(title, ticks, len(times), _bars([time / max(times) for time in times])),
        _table(("slowest layers", "estimated µs", "share"), rows),
    ]


def show_check(result: CheckResult) -> str:
    verdict, colour = ("passed", _GREEN) if result.passed else ("failed", _RED)
    outputs = [(run, output) for run in result.runs for output in run.outputs.values()]
    rows = [
        (
            output.name,
            run.inputs,
            _percent(output.relative_l2),
            f"{output.max_error:.3g}",
            f"{output.cosine:.6f}",
            output.failure or "passed",
        )
        for run, output in sorted(outputs, key=lambda pair: pair[1].passed)
    ]
    parts = [
        f'<h4>The check <span style="color: {colour}">{verdict}</span> '
        f"on {escape(result.device)}</h4>",
        _table(("output", "on", "relative L2", "largest error", "cosine", ""), rows),
    ]
    if not all(run.is_informative for run in result.runs):
        parts.append(_paragraph("An output of the reference has NaN or is all zeros: give inputs."))
    if result.layers:
        parts += [_plot_errors(result.layers, result.tolerance), _worst_layers(result.layers)]
    if layer := result.first_failing_layer:
        parts.append(_paragraph(f"The first layer that breaks the tolerance is {layer.name}."))
    if not result.layers_are_exact:
        parts.append(_paragraph("The layers' errors are near the bundle's, and not exact."))
    return f"<div>{''.join(parts)}</div>"


def _worst_layers(layers: Sequence[Layer]) -> str:
    worst = sorted(layers, key=lambda layer: -_nan_as_worst(layer.alone.relative_l2))[:_SLOWEST]
    rows = [
        (
            layer.name,
            ", ".join(layer.ops[-_SLOWEST:]),
            _percent(layer.alone.relative_l2),
            _percent(layer.accumulated.relative_l2),
        )
        for layer in worst
    ]
    return _table(("least accurate layers", "last ops", "alone", "accumulated"), rows)


def _plot_errors(layers: Sequence[Layer], tolerance: float) -> str:
    alone = [_nan_as_worst(layer.alone.relative_l2) for layer in layers]
    accumulated = [_nan_as_worst(layer.accumulated.relative_l2) for layer in layers]
    powers = [math.log10(min(max(error, 1e-5), 10)) for error in [*alone, *accumulated, tolerance]]
    high = math.floor(max(powers)) + 1
    low = min(math.floor(min(powers)), high - 2)

    def level(error: float) -> float:
        return min(1, max(0, (math.log10(max(error, 1e-30)) - low) / (high - low)))

    points = " ".join(
        f"{_x(index + 0.5, len(layers)):.1f},{_y(level(error)):.1f}"
        for index, error in enumerate(accumulated)
    )
    marks = (
        f"{_bars([level(error) for error in alone])}"
        f'<polyline points="{points}" fill="none" stroke="{_PURPLE}" stroke-width="2"/>'
        f'<path d="M{_LEFT} {_y(level(tolerance))}H{_RIGHT}" stroke="{_RED}" stroke-dasharray="4"/>'
    )
    ticks = [(level(10.0**power), _percent(10.0**power)) for power in range(low, high + 1)]
    title = "Error of each layer: alone (bars), accumulated (line), and the tolerance (dashed)"
    return _plot(title, ticks, len(layers), marks)


def _nan_as_worst(error: float) -> float:
    return math.inf if math.isnan(error) else error


def _percent(share: float) -> str:
    return f"{float(f'{100 * share:.3g}'):g}%"


def _paragraph(text: str) -> str:
    return f'<p style="white-space: pre-line">{escape(text)}</p>' if text else ""


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    def row(tag: str, cells: Iterable[str]) -> str:
        opening = f'<{tag} style="text-align: left">'
        return f"<tr>{''.join(f'{opening}{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    if not rows:
        return ""
    body = "".join(row("td", cells) for cells in rows[:_MOST_ROWS])
    if len(rows) > _MOST_ROWS:
        body += row("td", [f"and {len(rows) - _MOST_ROWS} more"])
    return f"<table><thead>{row('th', headings)}</thead><tbody>{body}</tbody></table>"


def _x(index: float, count: int) -> float:
    return _LEFT + index / count * (_RIGHT - _LEFT)


def _y(level: float) -> float:
    return _BOTTOM - level * (_BOTTOM - _TOP)


def _bars(levels: Sequence[float]) -> str:
    width = min(28, 0.8 * (_RIGHT - _LEFT) / len(levels))
    path = "".join(
        f"M{_x(index + 0.5, len(levels)):.1f} {_BOTTOM}V{_y(level):.1f}"
        for index, level in enumerate(levels)
    )
    return f'<path d="{path}" stroke="{_BLUE}" stroke-opacity="0.7" stroke-width="{width:.2f}"/>'


def _plot(title: str, ticks: Iterable[tuple[float, str]], count: int, marks: str) -> str:
    """`ticks` label levels from 0 to 1. The layers lie from left to right."""
    grid = "".join(
        f'<path d="M{_LEFT} {_y(level)}H{_RIGHT}" stroke="{_GREY}" stroke-opacity="0.25"/>'
        f'<text x="{_LEFT - 6}" y="{_y(level) + 4}" text-anchor="end">{text}</text>'
        for level, text in ticks
    )
    # XML has no way to write a control character.
    title = escape("".join(filter(str.isprintable, title)))
    image = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{_HEIGHT}" '
        f'font-family="sans-serif" font-size="11" fill="{_GREY}">'
        f'<text x="{_LEFT}" y="14" font-size="12" font-weight="bold">{title}</text>{grid}{marks}'
        f'<text x="{_LEFT}" y="{_HEIGHT - 6}">layer 1</text>'
        f'<text x="{_RIGHT}" y="{_HEIGHT - 6}" text-anchor="end">{count}</text></svg>'
    )
    encoded = base64.b64encode(image.encode()).decode()
    return f'<img alt="{title}" src="data:image/svg+xml;base64,{encoded}">'
