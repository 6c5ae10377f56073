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


@dataclass(frozen=True)
class Case:
    """Its name ends in its sizes, MxKxN."""

    name: str
    silicon_us: float
    slow: bool = False


# Host wall time for launch and wait on Strix Halo, as published beside each binary.
CASES = [
    Case("i8gemm_8core_128x2048x1024", 4314),
    Case("i8gemm_8core_128x3072x1024", 6492),
    Case("i8gemm_8core_128x1024x4096", 8843),
    Case("i8gemm_8core_128x1024x6144", 13205),
    Case("i8gemm_32core_128x2048x1024", 710),
    Case("i8gemm_32core_128x3072x1024", 1072),
    Case("i8gemm_32core_128x1024x4096", 1591),
    Case("i8gemm_32core_128x1024x6144", 2493),
    Case("i8mlp_8core_2048x4096x2048", 2132),
    Case("i8mlp_strided_2048x4096x2048", 5145),
    Case("i8gemm_scalar_128x1024x4096", 154_000, slow=True),
    Case("bfp16gemm_peano_512x8192x512", 1300),
]
# Enough for any buffer of any case.
BUFFERS, BUFFER_BYTES = 5, 10 << 20


def estimate_us(case: Case, binaries: Path, costs: str = "typical") -> float:
    """Runs the case on buffers of zeros, and returns the estimate with the cost of a launch."""
    with tempfile.TemporaryDirectory() as name:
        zeros, report = Path(name) / "zeros", Path(name) / "report.json"
        zeros.write_bytes(bytes(BUFFER_BYTES))
        design = binaries / case.name
        command: list[str | Path] = ["deploy-run", "--device", "emulator", "--costs", costs]
        command += ["--raw", design / "design.xclbin", design / "insts.bin", "--json", report]
        subprocess.run(command + [f"--in={zeros}"] * BUFFERS, check=True, stdout=subprocess.DEVNULL)
        return float(json.loads(report.read_text())["time_us"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="leave out the slow scalar case")
    parser.add_argument("--costs", default="typical", help="as for deploy-run")
    arguments = parser.parse_args()
    binaries = os.environ.get("XDNA_BINARIES")
    if not binaries:
        print("XDNA_BINARIES is not set, so the calibration is skipped.")
        return
    print("| case | silicon, µs | estimate, µs | error |\n|---|--:|--:|--:|")
    for case in CASES:
        if not (arguments.quick and case.slow):
            estimate = estimate_us(case, Path(binaries), arguments.costs)
            error = estimate / case.silicon_us - 1
            print(f"| `{case.name}` | {case.silicon_us:,} | {estimate:,.0f} | {error:+.1%} |")


if __name__ == "__main__":
    main()
