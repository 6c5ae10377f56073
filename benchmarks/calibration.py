"""Compares the emulator's estimates with the times that others measured on silicon.

Reads the public binaries from $XDNA_BINARIES (see docs/emulator.md), and prints a Markdown table.
"""

import argparse
import json
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class Case:
    """A matrix product with 32-bit results, whose name ends in its sizes, MxKxN."""

    name: str
    operand_bytes: int
    silicon_us: float
    slow: bool = False


# Host wall time for launch and wait on Strix Halo, as published beside each binary.
CASES = [
    Case("i8gemm_8core_128x2048x1024", 1, 4314),
    Case("i8gemm_32core_128x2048x1024", 1, 710),
    Case("i8gemm_32core_128x1024x4096", 1, 1591),
    Case("i8gemm_scalar_128x1024x4096", 1, 154_000, slow=True),
    Case("bfp16gemm_peano_512x8192x512", 2, 1300),
]


def estimate_us(case: Case, binaries: Path) -> float:
    """Runs the case on the emulator, and returns the estimate with the cost of a launch."""
    m, k, n = (int(size) for size in case.name.rpartition("_")[2].split("x"))
    random = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        for file, elements in (("a", m * k), ("b", k * n)):
            # Bytes below 64 are also finite as halves of a bf16.
            random.integers(64, size=elements * case.operand_bytes, dtype=np.uint8).tofile(
                work / file
            )
        design = binaries / case.name
        command: list[str | Path] = ["deploy-run", "--device", "emulator"]
        command += ["--raw", design / "design.xclbin", design / "insts.bin"]
        command += ["--in", work / "a", "--in", work / "b", "--out", f"{work / 'c'}:{4 * m * n}"]
        command += ["--json", work / "report.json"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return float(json.loads((work / "report.json").read_text())["time_us"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="leave out the slow scalar case")
    quick = parser.parse_args().quick
    binaries = os.environ.get("XDNA_BINARIES")
    if not binaries:
        print("XDNA_BINARIES is not set, so the calibration is skipped.")
        return
    print("| case | silicon, µs | estimate, µs | error |\n|---|--:|--:|--:|")
    for case in CASES:
        if not (quick and case.slow):
            estimate = estimate_us(case, Path(binaries))
            error = estimate / case.silicon_us - 1
            print(f"| `{case.name}` | {case.silicon_us:,} | {estimate:,.0f} | {error:+.1%} |")


if __name__ == "__main__":
    main()
