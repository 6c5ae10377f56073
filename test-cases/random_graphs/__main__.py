"""Runs any number of random graphs, or saved ones, and prints each failure shrunk."""

import argparse
import sys
from pathlib import Path

from . import harsh
from .compare import Settings
from .generator import generate
from .graph import Graph
from .shrink import report


def reports(options):
    for seed in range(options.first, options.first + options.count):
        settings = Settings.for_seed(seed)
        for path in options.files:
            yield f"{path}, seed {seed}", report(Graph.from_text(path.read_text()), settings)
        if options.harsh:
            yield f"seed {seed}", harsh.report(seed)
        elif not options.files:
            yield f"seed {seed}", report(generate(seed, options.large), settings)


def main():
    parser = argparse.ArgumentParser(prog="python -m random_graphs", description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="graphs as a failure prints them")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100, help="how many seeds")
    parser.add_argument("--large", action="store_true", help="long rows and many tiles")
    parser.add_argument("--harsh", action="store_true", help="wide ranges, offsets and flat rows")
    passed = failed = 0
    for title, text in reports(parser.parse_args()):
        if text:
            print(f"# {title}\n{text}\n", flush=True)
            failed += 1
        else:
            passed += 1
    print(f"{passed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
