"""The tile level, end to end: printed IR gives the same bundle, and tiles/*.mlir run right."""

import json
import re
from pathlib import Path

import deploy_compile as dc
import ml_dtypes
import numpy as np
import onnx
import pytest
from figures.cases import CASES
from harness import model_from, normal, once, relative_l2, run

PROGRAMS = Path(__file__).with_name("tiles")
FROM_TILES = [
    "--tile-assign-programs",
    "--tile-split-dispatches",
    "--tile-allocate-memory-tiles",
    "--tile-pack-constants",
    "--tile-write-scripts",
    "--tile-paginate",
    "--tile-issue-tasks",
    "--array-sequence-tasks",
]


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def with_state():
    text = "(float[4,32] x, float[4,32] a) => (float[4,32] y, float[4,32] b) {"
    return model_from(text + " b = Add(a, x)  y = Tanh(b) }")


@once
@pytest.mark.parametrize(
    ("make", "flags"),
    [
        (CASES["product"][0], []),
        (CASES["convolutions_int8"][0], ["--conservative", "--costs=slow"]),
        (CASES["transformer_block"][0], ["--precision=high", "--longest-dispatch-us=150"]),
        (CASES["cpu_node"][0], []),
        (CASES["several_shapes"][0], ["--dim=n=1,6"]),
        (with_state, ["--state=a=b"]),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_printed_tiles_go_on_pass_by_pass_to_the_same_bundle(make, flags, tmp_path):
    model, ir = tmp_path / "model.onnx", tmp_path / "model.mlir"
    onnx.save(make(), model)
    run("deploy-compile", model, *flags)
    ir.write_text(run("deploy-compile", model, *flags, "--emit=tiles"))
    for flag in [*FROM_TILES, f"--write-bundle=folder={tmp_path / 'again.npu'}"]:
        ir.write_text(run("deploy-opt", ir, flag))
    assert contents(tmp_path / "again.npu") == contents(tmp_path / "model.npu")


@once
def test_a_fused_product_takes_about_a_page():
    text = dc.emit(CASES["product"][0](), "tiles")
    assert all(op in text for op in ["scf.for", "tile.alloc", "tile.load", "tile.call @matmul"])
    assert len(text.splitlines()) < 70


def build(name, folder):
    passes = ["--to-tiles", "--tile-assign-programs", "--to-phases", "--to-steps"]
    bundle = folder / f"{name}.npu"
    run("deploy-opt", PROGRAMS / f"{name}.mlir", *passes, f"--write-bundle=folder={bundle}")
    return bundle


@pytest.fixture(params=[None, 1, 2, 3], ids=lambda seed: f"jitter {seed}")
def any_device(request, device):
    return dc.Device("emulator", jitter=request.param) if request.param else device


def exact(*shape, seed=0):
    return normal(*shape, seed=seed).astype(ml_dtypes.bfloat16).astype(np.float32)


def test_an_activation_stays_in_the_memory_tiles(any_device, tmp_path):
    session = dc.Session(build("on-chip", tmp_path), any_device)
    for seed in range(2):
        x, w = exact(256, 64, seed=seed), exact(64, 64)
        (y,) = session.run(None, {"input0": x, "input1": w})
        assert relative_l2(y, np.maximum(x, 0) @ w) < 0.015


@once
def test_an_activation_in_the_memory_tiles_never_crosses_dram(tmp_path):
    bundle, trace = build("on-chip", tmp_path), tmp_path / "trace.json"
    run("deploy-run", bundle, "--device=emulator", "--profile", "--trace", trace)
    events = json.loads(trace.read_text())["traceEvents"]
    moved = sum(int(event["args"]["dram_bytes"]) for event in events if event["ph"] == "X")
    buffers = json.loads((bundle / "manifest.json").read_text())["buffers"]
    assert buffers["scratch"]["bytes"] == 0
    # Each input, output and script once, which leaves no room for 32 KiB each way.
    assert moved <= sum(buffer["bytes"] for buffer in buffers.values())


def test_a_row_of_a_state_is_written_in_place_at_a_run_time_offset(any_device, tmp_path):
    session = dc.Session(build("state-row", tmp_path), any_device)
    table = np.zeros((16, 256), np.float32)
    for seed, position in enumerate([3, 15, 0, 3, 8]):
        row = exact(256, seed=seed)
        before, after = session.run(None, {"input0": row, "position": np.int64(position)})
        np.testing.assert_array_equal(before, table)
        table[position] = row
        np.testing.assert_array_equal(after, table)


def test_a_loop_has_a_run_time_count(any_device, tmp_path):
    session = dc.Session(build("counted-loop", tmp_path), any_device)
    expected = np.zeros((16, 8, 384), np.float32)
    for seed, count in enumerate([5, 1, 16, 2, 15]):
        x, b = exact(16, 8, 384, seed=seed), exact(384, seed=seed)
        (y,) = session.run(None, {"input0": x, "input1": b, "count": np.int64(count)})
        expected[:count] = (x + b)[:count]
        np.testing.assert_array_equal(y, expected)


@once
def test_time_follows_the_count_and_a_count_out_of_range_is_refused(tmp_path):
    session = dc.Session(build("counted-loop", tmp_path), dc.Device("emulator"))
    inputs = {"input0": exact(16, 8, 384), "input1": exact(384)}
    times = []
    for count in (1, 8, 16):
        for bad in (0, 17):
            with pytest.raises(dc.InputError, match=f'"count" is {bad}, .* compiled for 1 to 16'):
                session.run(None, inputs | {"count": np.int64(bad)})
        session.run(None, inputs | {"count": np.int64(count)})
        times.append(session.statistics.time_us)
    assert times == sorted(set(times))


def test_a_layer_has_two_products_and_two_results(any_device, tmp_path):
    x, u, v = exact(300, 320), exact(198, 320), exact(198, 320, seed=1)
    session = dc.Session(build("two-results", tmp_path), any_device)
    y, z = session.run(None, {"input0": x, "input1": u, "input2": v})
    assert relative_l2(y, x @ u.T) < 0.015
    assert relative_l2(z, (x @ u.T) * (x @ v.T)) < 0.02


def tilings(model, **options):
    """Those of each function's nests."""
    functions = dc.emit(model, "tiles", **options).split("func.func")[1:]
    return [[line for line in text.splitlines() if "tiling <" in line] for text in functions]


@once
def test_a_node_on_the_cpu_changes_no_tiling_in_another_branch():
    weights = {"w": normal(16, 16, 3, 3), "m": normal(128, 128)}
    convolution = "z = Conv<pads = [1,1,1,1]>(image, w)"
    alone = f"(float[1,16,64,64] image) => (float[1,16,64,64] z) {{ {convolution} }}"
    beside = f"""(float[1,16,64,64] image, float[32,128] x)
        => (float[1,16,64,64] z, float[32,128] y)
        {{ {convolution}  a = MatMul(x, m)  b = Atan(a)  y = MatMul(b, m) }}"""
    ((wanted,),) = tilings(model_from(alone, **weights), precision="fast")
    first, second = tilings(model_from(beside, **weights), precision="fast")
    assert wanted in first + second


@once
def test_each_of_several_shapes_is_tiled_as_it_would_be_alone():
    model = CASES["several_shapes"][0]()
    alone = [tilings(model, dims={"n": size})[0] for size in (1, 6)]
    assert tilings(model, dims={"n": [1, 6]}) == alone


@pytest.mark.parametrize("depth", [2048, 1999])
def test_a_uniform_constant_is_not_expanded(check, depth):
    text = f"""(float[3,{depth}] x) => (float[3,4099] y) <int64[2] shape = {{{depth}, 4099}}> {{
        w = ConstantOfShape<value = float[1] {{0.5}}>(shape)  y = MatMul(x, w) }}"""
    model = model_from(text)
    check(model, {"x": np.abs(normal(3, depth))})
    assert dc.compile(model).manifest["buffers"]["constants"]["bytes"] < depth * 4099 // 8


@once
@pytest.mark.parametrize(
    ("dropped", "message"),
    [
        (r".*tile.bind result.*", "0 binds where its step has 2"),
        (r"(?s)  func.func.*?\n  }", "0 functions for 1 steps"),
    ],
)
def test_ir_that_no_longer_matches_its_manifest_is_refused(dropped, message, tmp_path):
    (tmp_path / "model.mlir").write_text(re.sub(dropped, "", dc.emit(with_state(), "tiles")))
    flags = [*FROM_TILES, f"--write-bundle=folder={tmp_path / 'model.npu'}"]
    assert message in run("deploy-opt", tmp_path / "model.mlir", *flags, status=1)
