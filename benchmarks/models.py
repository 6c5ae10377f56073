"""Exports real models, compiles and runs them, and writes the tables in docs/models.md.

Each result is saved beside its model, so naming a few models renews only their rows.
"""

import argparse
import dataclasses
import json
import re
import sys
from collections import Counter
from pathlib import Path

import deploy_compile as dc
from zoo import Model, Zoo
from zoo.catalog import BENCHMARKED, CATALOG, UNLISTED
from zoo.measure import Measurement, measure

PAGE = Path(__file__).resolve().parents[1] / "docs" / "models.md"
LISTED = [name for name in CATALOG if name not in UNLISTED]

# By precision. A string is the error that stopped the model.
Results = dict[str, Measurement | str]


def run(model: Model, batch: int) -> Results:
    results: Results = {}
    for precision in ("default", "fast"):
        try:
            results[precision] = measure(model, batch, precision)
        except (dc.InputError, RuntimeError) as error:
            results[precision] = str(error).replace(f"{model.path.parent}/", "").splitlines()[0]
    return results


def results_path(zoo: Zoo, name: str, batch: int) -> Path:
    return zoo.folder / f"{name}.batch-{batch}.json"


def load(path: Path) -> Results:
    saved = json.loads(path.read_text()) if path.exists() else {}
    return {key: row if isinstance(row, str) else Measurement(**row) for key, row in saved.items()}


def row(name: str, batch: int, results: Results) -> str:
    result, fast = results["default"], results.get("fast")
    if isinstance(result, str):
        return f"| {CATALOG[name].title} | **fails**: {result} |"
    time = f"{result.time_ms:.2f}" + ("" if result.time_is_estimate else " (measured)")
    cells = [
        CATALOG[name].title,
        f"{len(result.cpu_ops)} of {result.nodes}",
        str(result.dispatches),
        error_of(result),
        "[†](performance.md#models)" if name in BENCHMARKED and batch == 1 else time,
        f"{result.compile_s:.1f}",
    ]
    if isinstance(fast, Measurement):
        cells += [error_of(fast), f"{result.time_ms / fast.time_ms:.2f}", result.answers]
    return f"| {' | '.join(cells)} |"


def error_of(result: Measurement) -> str:
    mark = "" if result.is_within_bound else "**"
    return "" if result.error is None else f"{mark}{result.error:.2%}{mark}"


def rows_on_page(table: str, name: str) -> list[str]:
    """What the page says of a model that has not been measured on this machine."""
    lines = PAGE.read_text().partition(f"<!-- table: {table} -->\n")[2].split("\n\n")[0]
    return re.findall(rf"^\| {re.escape(CATALOG[name].title)} \|.*", lines, re.MULTILINE)


def results_table(zoo: Zoo) -> list[str]:
    lines = [
        "| model | nodes on the CPU | dispatches | error | estimated time, ms | compile time, s "
        "| error with `fast` | estimated time against `fast` | same as the reference |",
        "|---|--:|--:|--:|--:|--:|--:|--:|---|",
    ]
    for name in LISTED:
        results = load(results_path(zoo, name, 1))
        lines += [row(name, 1, results)] if results else rows_on_page("results", name)
    return lines


def cpu_table(zoo: Zoo) -> list[str]:
    lines = ["| model | nodes on the CPU |", "|---|---|"]
    for name in LISTED:
        entry = CATALOG[name]
        result = load(results_path(zoo, name, 1)).get("default")
        if isinstance(result, Measurement) and result.cpu_ops:
            counts = (f"{count} {op}" for op, count in Counter(result.cpu_ops).items())
            lines.append(f"| {entry.title} | {', '.join(counts)} |")
        elif result is None:
            lines += rows_on_page("cpu", name)
    return lines


def write_page(zoo: Zoo) -> None:
    """Replaces the table that follows each marker."""
    text = PAGE.read_text()
    for name, lines in {"results": results_table(zoo), "cpu": cpu_table(zoo)}.items():
        before, marker, after = text.partition(f"<!-- table: {name} -->\n")
        text = before + marker + "\n".join(lines) + "\n" + re.sub(r"\A(\|.*\n)*", "", after)
    PAGE.write_text(text)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(CATALOG)}")
    parser.add_argument("--batch", type=int, choices=(1, 4), default=1, help="the page has 1")
    parser.add_argument("--export-only", action="store_true", help="stop after exporting")
    parser.add_argument("--folder", type=Path, default=Zoo.folder, help="where models are kept")
    parser.add_argument(
        "--environment", type=Path, default=Zoo.environment, help="where PyTorch is installed"
    )
    options = parser.parse_args()
    names = options.names or LISTED
    if unknown := set(names) - set(CATALOG):
        parser.error(f"no model is called {min(unknown)}; there are {', '.join(CATALOG)}")

    zoo = Zoo(options.folder, options.environment)
    zoo.export(names)
    if options.export_only:
        return 0
    status = 0
    batch = options.batch
    for name in names:
        model = zoo.get(name)
        if batch > 1 and not model.entry.has_batches:
            continue
        results = run(model, batch)
        print(row(name, batch, results), flush=True)
        saved = json.dumps(results, default=dataclasses.asdict)
        results_path(zoo, name, batch).write_text(saved)
        result = results["default"]
        status |= isinstance(result, str) or not result.is_within_bound
    write_page(zoo)
    return status


if __name__ == "__main__":
    sys.exit(main())
