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
from zoo.catalog import BENCHMARKED, CATALOG
from zoo.measure import Measurement, measure

PAGE = Path(__file__).resolve().parents[1] / "docs" / "models.md"

# By precision. A string is the error that stopped the model.
Results = dict[str, Measurement | str]


def run(model: Model, batch: int) -> Results:
    """Measures the default precision, and the high one too if the default falls short."""
    results: Results = {}
    for precision in ("default", "high"):
        try:
            result = results[precision] = measure(model, batch, precision)
        except (dc.InputError, RuntimeError) as error:
            results[precision] = str(error).replace(f"{model.path.parent}/", "").splitlines()[0]
            break
        if result.is_within_bound and not result.answers_differ:
            break
    return results


def results_path(zoo: Zoo, name: str, batch: int) -> Path:
    return zoo.folder / f"{name}.batch{batch}.json"


def load(path: Path) -> Results:
    saved = json.loads(path.read_text()) if path.exists() else {}
    return {key: row if isinstance(row, str) else Measurement(**row) for key, row in saved.items()}


def rows(name: str, batch: int, results: Results) -> list[str]:
    lines = []
    for precision, result in results.items():
        title = CATALOG[name].title + (", `--precision high`" if precision == "high" else "")
        row = cells(result)
        if name in BENCHMARKED and (batch, precision) == (1, "default"):
            row[4:6] = ["[†](performance.md#models)"] * 2
        lines.append(f"| {title} | {' | '.join(row)} |")
    return lines


def cells(result: Measurement | str) -> list[str]:
    if isinstance(result, str):
        return [""] * 6 + [f"**fails**: {result}"]
    accuracy = ["", ""]
    if result.error is not None:
        mark = "" if result.is_within_bound else "**"
        accuracy = [f"{mark}{result.error:.2%}{mark}", f"{result.cosine:.5f}"]
    return [
        f"{len(result.cpu_ops)} of {result.nodes}",
        str(result.dispatches),
        *accuracy,
        f"{result.time_ms:.2f}" + ("" if result.time_is_estimate else " (measured)"),
        f"{result.compile_s:.1f}",
        result.answers,
    ]


def rows_on_page(table: str, name: str) -> list[str]:
    """What the page says of a model that has not been measured on this machine."""
    lines = PAGE.read_text().partition(f"<!-- table: {table} -->\n")[2].split("\n\n")[0]
    title = re.escape(CATALOG[name].title)
    return re.findall(rf"^\| {title}(?:, `--precision high`)? \|.*", lines, re.MULTILINE)


def results_table(zoo: Zoo, batch: int) -> list[str]:
    lines = [
        "| model | nodes on the CPU | dispatches | error | cosine | estimated time, ms "
        "| compile time, s | same as the reference |",
        "|---|--:|--:|--:|--:|--:|--:|---|",
    ]
    for name, entry in CATALOG.items():
        if batch == 1 or entry.recipe != "decoder":
            measured = rows(name, batch, load(results_path(zoo, name, batch)))
            measured = measured or rows_on_page(f"batch {batch}", name)
            lines += measured or [f"| {entry.title} |{' |' * 6} not measured |"]
    return lines


def cpu_table(zoo: Zoo) -> list[str]:
    lines = ["| model | nodes on the CPU |", "|---|---|"]
    for name, entry in CATALOG.items():
        result = load(results_path(zoo, name, 1)).get("default")
        if isinstance(result, Measurement) and result.cpu_ops:
            counts = (f"{count} {op}" for op, count in Counter(result.cpu_ops).items())
            lines.append(f"| {entry.title} | {', '.join(counts)} |")
        elif result is None:
            lines += rows_on_page("cpu", name)
    return lines


def write_page(zoo: Zoo) -> None:
    """Replaces the table that follows each marker."""
    tables = {"batch 1": results_table(zoo, 1), "batch 4": results_table(zoo, 4)}
    text = PAGE.read_text()
    for name, lines in (tables | {"cpu": cpu_table(zoo)}).items():
        before, marker, after = text.partition(f"<!-- table: {name} -->\n")
        text = before + marker + "\n".join(lines) + "\n" + re.sub(r"\A(\|.*\n)*", "", after)
    PAGE.write_text(text)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(CATALOG)}")
    parser.add_argument("--batch", type=int, choices=(1, 4), help="only this batch size")
    parser.add_argument("--export-only", action="store_true", help="stop after exporting")
    parser.add_argument("--folder", type=Path, default=Zoo.folder, help="where models are kept")
    parser.add_argument(
        "--environment", type=Path, default=Zoo.environment, help="where PyTorch is installed"
    )
    options = parser.parse_args()
    names = options.names or list(CATALOG)
    if unknown := set(names) - set(CATALOG):
        parser.error(f"no model is called {min(unknown)}; there are {', '.join(CATALOG)}")

    zoo = Zoo(options.folder, options.environment)
    zoo.export(names)
    if options.export_only:
        return 0
    status = 0
    for batch in [options.batch] if options.batch else [1, 4]:
        for name in names:
            model = zoo.get(name)
            if batch > 1 and model.entry.recipe == "decoder":
                continue
            results = run(model, batch)
            print(*rows(name, batch, results), sep="\n", flush=True)
            saved = json.dumps(results, default=dataclasses.asdict)
            results_path(zoo, name, batch).write_text(saved)
            *_, last = results.values()
            status |= isinstance(last, str) or not last.is_within_bound
    write_page(zoo)
    return status


if __name__ == "__main__":
    sys.exit(main())
