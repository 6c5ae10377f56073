"""Runs any number of random graphs, or saved ones, and prints each failure shrunk."""

import argparse
import sys
from pathlib import Path

from .compare import Settings
from .generator import generate
from .graph import Graph
from .shrink import report


def cases(options):
    for seed in range(options.first, options.first + options.count):
        for path in options.files:
            yield f"{path}, seed {seed}", Graph.from_text(path.read_text()), seed
        if not options.files:
            yield f"seed {seed}", generate(seed, options.large), seed


def main():
    parser = argparse.ArgumentParser(prog="python -m random_graphs", description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="graphs as a failure prints them")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100, help="how many seeds")
    parser.add_argument("--large", action="store_true", help="long rows and many tiles")
    passed = failed = 0
    for title, graph, seed in cases(parser.parse_args()):
        if text := report(graph, Settings.for_seed(seed)):
            print(f"# {title}\n{text}\n", flush=True)
            failed += 1
        else:
            passed += 1
    print(f"{passed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
