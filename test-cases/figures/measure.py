"""Compiles a case, and reads its figures off the bundle and the emulator's profile."""

import itertools
import json
import re
import tempfile
from pathlib import Path

import deploy_compile as dc
from harness import run

from .cases import CASES

PROFILE_HEADING = re.compile(r"an estimated ([\d.]+) us, ([\d.]+) of them for the launch")
REPORT_DATA = re.compile(r'<script id="design-data" type="application/json">([^<]*)')


def profile(bundle):
    """Returns each dispatch's estimate without its launch, and each layer's DRAM bytes."""
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder) / "trace.json"
        flags = ["--device", "emulator", "--costs", "typical", "--profile", "--trace", trace]
        printed = run("deploy-run", bundle.path, *flags)
        events = json.loads(trace.read_text())["traceEvents"]
    times = [float(total) - float(launch) for total, launch in PROFILE_HEADING.findall(printed)]
    return times, [int(event["args"]["dram_bytes"]) for event in events if event["ph"] == "X"]


def count_operations(bundle, stream):
    count = int.from_bytes((bundle.path / stream["file"]).read_bytes()[8:12], "little")
    in_layers = sum(layer["operation_count"] for layer in stream["layers"])
    assert in_layers == count, "the profile would miss the DRAM bytes of operations in no layer"
    return count


def measure(name):
    """Returns a case's figures by name. With several shapes, each has figures of its own."""
    make, options = CASES[name]
    bundle = dc.compile(make(), cache=False, **options)
    times, dram_bytes = map(iter, profile(bundle))
    design = json.loads(REPORT_DATA.search(bundle.report.read_text())[1])
    figures = {"program bytes": design["programBytes"]}
    variants = bundle.manifest["variants"]
    for variant in variants:
        streams = [stream for step in variant["steps"] for stream in step.get("streams", [])]
        layers = sum(len(stream["layers"]) for stream in streams)
        found = {
            "dispatches": len(streams),
            "estimated us": round(sum(itertools.islice(times, len(streams))), 1),
            "DRAM bytes": sum(itertools.islice(dram_bytes, layers)),
            "stream operations": sum(count_operations(bundle, stream) for stream in streams),
        }
        assert all(found.values()), f"{name} does not run on the NPU, or has no profile: {found}"
        dims = variant["dims"].items() if len(variants) > 1 else ()
        shape = "".join(f", {dim}={size}" for dim, size in dims)
        figures |= {figure + shape: value for figure, value in found.items()}
    return figures
