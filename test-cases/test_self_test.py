"""deploy-run --self-test passes where it should, and names the rung where a device differs."""

import getpass
import json
import re
import socket

import pytest
from harness import ROOT, needs_stand_in, once, run

RUNGS = 12


def self_test(tmp_path, *flags, status=0, fault=""):
    """Returns what it printed, and its report."""
    environment = {"DEPLOY_STANDIN_FAULT": fault}
    text = run("deploy-run", "--self-test", *flags, status=status, env=environment, cwd=tmp_path)
    return text, json.loads((tmp_path / "self-test.json").read_text())


def test_it_passes_and_writes_a_report_with_nothing_personal(tmp_path, device):
    text, report = self_test(tmp_path)
    assert len(re.findall(r"^rung .* ok, ", text, re.MULTILINE)) == RUNGS
    assert report["verdict"].startswith("PASSED") and report["verdict"] in text
    assert {probe["rung"] for probe in report["probes"]} == set(range(1, RUNGS + 1))
    if not device.is_emulator:
        assert all(report["machine"][key] for key in ("chip", "driver", "firmware", "xrt"))
    words = set(re.findall(r"[\w.-]+", json.dumps(report["machine"])))
    assert not words & {getpass.getuser(), socket.gethostname()}
    assert "/" not in json.dumps(report)

    (conversion,) = [one for one in report["probes"] if one["name"] == "vconv.bf16.fp32 x, cm"]
    bits = "".join(sample["bits"] for sample in conversion["samples"])
    assert {"807f", "c07f", "803f"} <= set(re.findall("....", bits)), "infinity, NaN and 1"


@once
def test_the_timing_probes_recover_the_costs_of_the_device(tmp_path):
    costs = {"launch_us": 150, "cycles_per_us": 1500, "write_us": 0.07, "poll_us": 0.13}
    costs |= {"dram_bytes_per_us": 45000, "dram_least_run_bytes": 90, "token_us": 0.8}
    (tmp_path / "costs.json").write_text(json.dumps({"costs": costs}))
    _, report = self_test(tmp_path, "--device=emulator", "--costs=costs.json")
    for name, value in costs.items():
        assert report["costs"][name] == pytest.approx(value, rel=0.05), name

    model = ROOT / "container/smoke-test.onnxtxt"
    run("deploy-compile", model, "-o", "m.npu", "--costs=self-test.json", cwd=tmp_path)
    times = []
    for choice in ("costs.json", "self-test.json"):
        flags = ["--device=emulator", f"--costs={choice}", "--json=run.json"]
        run("deploy-run", "m.npu", *flags, cwd=tmp_path)
        times.append(json.loads((tmp_path / "run.json").read_text())["time_us"])
    assert times[1] == pytest.approx(times[0], rel=0.02)


# For each rung: the stand-in's deviation, the exit status, and a part of the verdict.
DEVIATIONS = {
    1: ("refused-pdi", 3, "our xclbin"),
    2: ("fifth-buffer", 1, "five buffers"),
    3: ("early-polls", None, "polls for the length of a queue"),
    4: ("no-iteration", None, "iteration"),
    5: ("no-single-words", 3, "--conservative"),
    6: ("loops-once", None, "a hardware loop"),
    7: ("close-bus-stores", 3, "stores are 2 bundles apart"),
    8: ("second-fifo", None, "the second load FIFO, from slot a"),
    9: ("rounding", 1, "vconv.bf16.fp32"),
    10: ("kept-programs", 1, "changes a core's program"),
    11: ("lowest-clock", 1, "Every result is right"),
    12: ("short-broadcasts", 3, "a convolution"),
}


@needs_stand_in
@pytest.mark.parametrize("rung", range(1, RUNGS + 1))
def test_it_names_the_rung_at_which_the_stand_in_differs(rung, tmp_path):
    fault, status, words = DEVIATIONS[rung]
    text, report = self_test(tmp_path, status=status, fault=fault)
    assert report["first_failed_rung"] == rung
    assert f"FAILED at rung {rung} " in text
    assert words in report["verdict"]


@needs_stand_in
@pytest.mark.parametrize("fault", ["hang", "timeout"])
def test_it_stops_at_the_first_hang(fault, tmp_path):
    text, report = self_test(tmp_path, status=3, fault=fault)
    assert [probe["result"] for probe in report["probes"]] == ["hung"]
    assert "rung  2" not in text
    assert "costs" not in report


@once
def test_a_report_that_cannot_be_written_stops_it_before_the_first_probe(tmp_path):
    text = run("deploy-run", "--self-test", "--json", tmp_path / "no" / "r.json", status=2)
    assert "rung" not in text
