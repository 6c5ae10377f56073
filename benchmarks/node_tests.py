"""Runs the onnx package's node tests, compiles its light networks, and counts the outcomes."""

import argparse
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import onnx

DATA = Path(onnx.__file__).parent / "backend" / "test" / "data"
TIMEOUT_S = 600
ON_NPU, PASSES = "pass with --npu-only, from a dispatch", "pass otherwise"
ROUNDED = "pass only against a reference on rounded inputs"
AS_REFERENCE = "give ONNX Runtime's answer, which is not the stored one"
REFUSED, RANDOM = "are refused", "are refused after failing, as they draw random numbers"


def call(*words: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(words, capture_output=True, text=True, timeout=TIMEOUT_S, check=False)


def agrees_with_onnx_runtime(folder: Path) -> bool:
    files = [f"--freeze={file}" for file in sorted(folder.glob("test_data_set_0/input_*.pb"))]
    with tempfile.TemporaryDirectory() as work:
        bundle = Path(work) / "model.npu"
        result = call("deploy-compile", folder / "model.onnx", "-o", bundle, "--check", *files)
    return result.returncode == 0


def outcome(folder: Path) -> str:
    result = call("deploy-run", "-t", folder, "--npu-only")
    on_npu = result.returncode != 2
    if not on_npu:
        result = call("deploy-run", "-t", folder)
    if result.returncode == 0:
        if "inputs rounded to bf16" in result.stdout:
            return ROUNDED
        return ON_NPU if on_npu and "no dispatch" not in result.stdout else PASSES
    if result.returncode == 2 and "error:" in result.stderr:
        return RANDOM if "draws random numbers" in result.stderr else REFUSED
    if result.returncode == 1 and agrees_with_onnx_runtime(folder):
        return AS_REFERENCE
    return f"FAIL with status {result.returncode}"


def light_outcome(model: Path) -> str:
    with tempfile.TemporaryDirectory() as folder:
        result = call("deploy-compile", model, "-o", Path(folder) / "model.npu")
    return "light networks " + ("compile" if result.returncode == 0 else "FAIL")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--verbose", action="store_true", help="print every test's outcome")
    verbose = parser.parse_args().verbose
    counts: Counter[str] = Counter()
    for path in [*sorted(DATA.glob("node/test_*")), *sorted(DATA.glob("light/*.onnx"))]:
        result = outcome(path) if path.is_dir() else light_outcome(path)
        counts[result] += 1
        if verbose or "FAIL" in result:
            print(f"{path.name}: {result}", flush=True)
    for result, count in counts.most_common():
        print(count, result)
    return any("FAIL" in result for result in counts)


if __name__ == "__main__":
    sys.exit(main())
