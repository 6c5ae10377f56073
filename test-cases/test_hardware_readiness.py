"""What a first run on an NPU relies on: costs, repeated runs, limits and --conservative."""

import json
import re

import deploy_compile as dc
import numpy as np
import onnx
import pytest
from harness import ON_STAND_IN, model_from, needs_stand_in, normal, once, run

TWO_PRODUCTS = "(float[256,256] x) => (float[256,256] y) { h = MatMul(x, w) y = MatMul(h, w) }"


@pytest.fixture
def model(tmp_path):
    model = model_from(TWO_PRODUCTS, w=normal(256, 256, scale=0.1))
    model.graph.node[0].name, model.graph.node[1].name = "first", "second"
    onnx.save(model, tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


@pytest.fixture
def bundle(model):
    return dc.compile(model, output=model.with_suffix(".npu"))


def streams_of(bundle):
    return bundle.manifest["variants"][0]["steps"][0]["streams"]


def write_costs(path, **costs):
    path.write_text(json.dumps({"costs": costs}))
    return path


def time_us(bundle, *flags):
    report = bundle.path.parent / "run.json"
    run("deploy-run", bundle.path, "--device=emulator", "--json", report, *flags)
    return json.loads(report.read_text())["time_us"]


@once
def test_the_summary_gives_the_range_that_the_emulator_finds(model, bundle):
    summary = run("deploy-compile", model)
    typical, slow = re.search(
        r"estimated (\S+) ms .* up to (\S+) ms with the slow", summary
    ).groups()
    assert 1000 * float(typical) == pytest.approx(time_us(bundle), rel=0.1)
    assert 1000 * float(slow) == pytest.approx(time_us(bundle, "--costs=slow"), rel=0.1)
    assert float(slow) > 1.3 * float(typical)


@once
def test_a_file_of_costs_replaces_only_what_it_names(bundle, tmp_path):
    costs = write_costs(tmp_path / "costs.json", launch_us=350)
    assert time_us(bundle, "--costs", costs) == pytest.approx(time_us(bundle) + 250)
    costs.write_bytes(b"\xef\xbb\xbf" + costs.read_bytes() + b"\r\n")
    assert time_us(bundle, "--costs", costs) == pytest.approx(time_us(bundle) + 250)


@once
def test_the_cache_tells_files_of_costs_apart(model, tmp_path):
    costs = write_costs(tmp_path / "costs.json", write_us=0.1)
    assert [dc.compile(model, costs=costs).from_cache for _ in range(2)] == [False, True]
    assert not dc.compile(model, costs=write_costs(costs, write_us=0.2)).from_cache


@once
@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "typical, slow or a file"),
        ("launch_us = 3", "not a file of costs"),
        ("[1]", 'no object "costs"'),
        ('{"costs": {"lunch_us": 3}}', 'did you mean "launch_us"'),
        ('{"costs": {"cycles_per_us": 0}}', "from 100 to"),
        ('{"costs": {"write_us": "0.1"}}', "must be a number"),
        ('{"costs": {"write_us": ' + "[" * 100000 + "]" * 100000 + "}}", "must be a number"),
    ],
    ids=range(7),
)
def test_bad_costs_are_refused(text, message, model, bundle, tmp_path):
    if text:
        (tmp_path / "costs.json").write_text(text)
    for program, subject in [("deploy-compile", model), ("deploy-run", bundle.path)]:
        assert message in run(program, subject, "--costs", tmp_path / "costs.json", status=2)


def test_repeat_reports_the_first_and_the_steady_time_apart(bundle, device, tmp_path):
    text = run("deploy-run", bundle.path, "--repeat=3", "--json", tmp_path / "run.json")
    assert re.search(
        r"^first run: 1 dispatch.*\nsteady: .*the median of 3 runs", text, re.MULTILINE
    )
    steady = json.loads((tmp_path / "run.json").read_text())["steady"]
    assert steady["runs"] == 3
    assert steady["least_us"] <= steady["time_us"] <= steady["most_us"]
    assert "cold" not in text
    single = run("deploy-run", bundle.path)
    assert ("was cold" in single) != device.is_emulator
    assert ("measured" in text + single) != (device.is_emulator or ON_STAND_IN)
    run("deploy-run", bundle.path, "--repeat=0", status=2)


@needs_stand_in
def test_a_timeout_names_the_layer_and_its_node(bundle):
    for layer in streams_of(bundle)[0]["layers"]:
        index = layer["first_operation"] + layer["operation_count"] - 1
        fault = {"DEPLOY_STANDIN_FAULT": f"timeout:{index}"}
        text = run("deploy-run", bundle.path, env=fault, status=3)
        assert f'in layer "{layer["name"]}" (ONNX nodes "{layer["name"]}")' in text
        assert f"timed out at stream operation {index}" in text
    unknown = {"DEPLOY_STANDIN_FAULT": f"timeout:{2**32 - 1}"}
    assert "does not say where" in run("deploy-run", bundle.path, env=unknown, status=3)


LONG_LAYERS = {
    "product": ("(float[300,200] x) => (float[300,99] y) { y = MatMul(x, w) }", (200, 99)),
    "blur": (
        "(float[1,3,61,67] x) => (float[1,3,57,63] y) { y = Conv<group = 3>(x, w) }",
        (3, 1, 5, 5),
    ),
    "vector": ("(float[100001] x) => (float[100001] y) { y = Mul(x, w) }", (1,)),
    "rows": ("(float[301,333] x) => (float[301,333] y) { s = Mul(x, w) y = Softmax(s) }", (1,)),
}


@pytest.mark.parametrize("name", LONG_LAYERS)
def test_a_layer_that_would_outlast_a_dispatch_is_cut(name, check, tmp_path):
    """So slow a DRAM makes these layers take milliseconds."""
    graph, shape = LONG_LAYERS[name]
    model = model_from(graph, w=normal(*shape))
    costs = write_costs(tmp_path / "costs.json", dram_bytes_per_us=100)
    options = {"costs": costs, "longest_dispatch_us": 2000}
    streams = streams_of(dc.compile(model, **options))
    assert len(streams) > 1
    assert all(100 + sum(one["estimate_us"] for one in s["layers"]) <= 2000 for s in streams)
    check(model, dispatches=len(streams), **options)


@once
def test_no_dispatch_is_planned_past_four_tenths_of_a_second(tmp_path):
    model = model_from("(float[4096,4096] x) => (float[4096,4096] y) { y = Relu(x) }")
    costs = write_costs(tmp_path / "costs.json", dram_bytes_per_us=100)
    times = [
        sum(layer["estimate_us"] for layer in stream["layers"])
        for stream in streams_of(dc.compile(model, costs=costs))
    ]
    assert sum(times) > 1e6 and max(times) < 4e5


@once
def test_streams_that_overflow_the_heap_are_refused(tmp_path):
    """Each of 2,048 dispatches takes 32 KiB of it."""
    nodes = " ".join(f"t{index + 1} = MatMul(t{index}, w)" for index in range(2048))
    model = model_from(f"(float[8,8] t0) => (float[8,8] t2048) {{ {nodes} }}", w=normal(8, 8))
    with pytest.raises(dc.InputError, match="of the driver's heap, which has 64 MiB"):
        dc.compile(model, longest_dispatch_us=1)


@once
def test_a_conservative_bundle_makes_only_the_best_attested_uses():
    model = model_from(TWO_PRODUCTS.replace("256", "1024"), w=normal(1024, 1024))
    risky = r"`stream: .*(part of a|queue is short|queue has room)|`configuration: .*processor bus"
    assert re.search(risky, dc.audit(dc.compile(model)))
    assert not re.search(risky, dc.audit(dc.compile(model, conservative=True)))

    phases = re.findall(r"array.phase .*", dc.emit(model, "phases", conservative=True))
    assert phases and all("exclusive" in phase for phase in phases)
    lines = dc.emit(model, "asm", conservative=True).splitlines()
    bundles = [line for line in lines if line.strip() and not line.strip().endswith(":")]
    assert np.diff([at for at, line in enumerate(bundles) if "st.tm" in line]).min() >= 8
