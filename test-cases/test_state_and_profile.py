"""State that stays on the device, weights that shapes share, and the profiler."""

import json

import deploy_compile as dc
import numpy as np
import pytest
from harness import model_from, normal, relative_l2, run

WINDOW = """(float[1,8] x, float[3,8] past) => (float[1,8] y, float[3,8] present) {
    kept = Slice(past, one, three)
    present = Concat<axis = 0>(kept, x)
    y = ReduceSum(past, zero)
}"""
INDICES = {"zero": np.int64([0]), "one": np.int64([1]), "three": np.int64([3])}


def test_state_carries_over_until_it_is_reset(device):
    bundle = dc.compile(model_from(WINDOW, **INDICES), state={"past": "present"})
    session = dc.Session(bundle, device)
    assert [tensor.name for tensor in session.get_inputs() + session.get_outputs()] == ["x", "y"]

    def step(value):
        (y,) = session.run(None, {"x": np.full((1, 8), value, np.float32)})
        return set(y.flat)

    assert [step(value) for value in (1, 2, 4, 8, 16)] == [{0}, {1}, {3}, {7}, {14}]
    session.reset_state()
    assert step(1) == {0}


@pytest.mark.parametrize(
    ("state", "message"),
    [({"nothing": "present"}, "the model's inputs are"), ({"past": "y"}, "one type and shape")],
)
def test_a_wrong_pair_is_refused(state, message):
    with pytest.raises(dc.InputError, match=message):
        dc.compile(model_from(WINDOW, **INDICES), state=state)


def test_shapes_share_their_weights(device):
    weights = normal(512, 768)
    model = model_from("(float[n,512] x) => (float[n,768] y) { y = MatMul(x, w) }", w=weights)
    bundle = dc.compile(model, dims={"n": [1, 32, 200]})
    assert (bundle.path / "constants.bin").stat().st_size < 1.5 * weights.size * 9 / 8
    session = dc.Session(bundle, device)
    for rows in (1, 32, 200):
        x = normal(rows, 512)
        assert relative_l2(session.run(None, {"x": x})[0], x @ weights) < 0.015


def test_the_profile_accounts_for_the_whole_dispatch(tmp_path):
    text = "(float[64,96] x) => (float[64,96] y) { [first] t = MatMul(x, w) [last] y = Softmax(t) }"
    bundle = dc.compile(model_from(text, w=normal(96, 96, scale=0.1)))
    trace, report = tmp_path / "trace.json", tmp_path / "report.json"
    flags = ["--device", "emulator", "--profile", "--trace", trace, "--json", report]
    assert "an estimated" in run("deploy-run", bundle.path, *flags)
    layers = [event for event in json.loads(trace.read_text())["traceEvents"] if event["ph"] == "X"]
    assert [layer["name"] for layer in layers] == ["first", "last"]
    assert layers[0]["args"]["macs"] >= 64 * 96 * 96
    assert layers[0]["ts"] + layers[0]["dur"] == layers[1]["ts"]
    assert all((1000 * layer[key]).is_integer() for layer in layers for key in ("ts", "dur"))
    end = layers[-1]["ts"] + layers[-1]["dur"]
    assert end == pytest.approx(json.loads(report.read_text())["time_us"], rel=0.01)
