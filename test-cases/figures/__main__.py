"""Renews the recorded figures, and prints those that changed."""

import argparse

from . import record
from .cases import CASES
from .measure import measure

parser = argparse.ArgumentParser(prog="./dev figures", description=__doc__)
parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)}; default: all")
parser.add_argument("--dry-run", action="store_true", help="print the changes, and record nothing")
arguments = parser.parse_args()
for name in set(arguments.cases) - set(CASES):
    parser.error(f"there is no case {name}; the cases are {', '.join(CASES)}")

recorded = record.load()
measured = {name: measure(name) for name in arguments.cases or CASES}
renewed = {name: figures for name in CASES if (figures := (recorded | measured).get(name))}
lines = [
    f"{name:<18} {line}"
    for name in recorded | renewed
    for line in record.changes(recorded.get(name, {}), renewed.get(name, {}))
]
print("\n".join(lines) or "No figure changed.")
if not arguments.dry_run:
    record.save(renewed)
