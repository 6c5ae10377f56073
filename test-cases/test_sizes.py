"""Inputs of any size: sessions that compile what comes, and bundles for ranges."""

import logging

import deploy_compile as dc
import numpy as np
import onnx
import pytest
from harness import model_from, normal, once, reference, relative_l2

LAYERS = """(float[batch,length,64] x) => (y) {
  a = MatMul(x, w)  b = Relu(a)  y = MatMul(b, v) }"""
WEIGHTS = {"w": normal(64, 128, scale=0.1), "v": normal(128, 32, scale=0.1)}

ENCODER = """(int64[batch,length] input_ids, int64[batch,length] attention_mask) => (y) {
  x = Gather(table, input_ids)
  q = MatMul(x, w)  k = Transpose<perm = [0,2,1]>(x)  scores = MatMul(q, k)
  kept = Cast<to = 1>(attention_mask)  hidden = Sub(one, kept)  bias = Mul(hidden, least)
  row = Unsqueeze(bias, axis)  masked = Add(scores, row)
  weights = Softmax(masked)  y = MatMul(weights, x) }"""


def encoder():
    constants = {"one": np.float32(1), "least": np.finfo(np.float32).min, "axis": np.int64([1])}
    return model_from(ENCODER, table=normal(40, 32), w=normal(32, 32, scale=0.05), **constants)


def tokens(batch, length):
    mask = np.ones((batch, length), np.int64)
    mask[-1, length // 2 + 1 :] = 0
    return {"input_ids": np.arange(batch * length).reshape(batch, -1) % 40, "attention_mask": mask}


def assert_agrees(session, model, inputs):
    for actual, expected in zip(session.run(None, inputs), reference(model, inputs), strict=True):
        assert relative_l2(actual, expected) < 0.015


@pytest.fixture
def compiles(caplog, tmp_path, monkeypatch):
    """Tells how many shapes have been compiled, with a cache that starts empty."""
    monkeypatch.setenv("DEPLOY_CACHE_DIR", str(tmp_path))
    caplog.set_level(logging.INFO, "deploy_compile")
    return lambda: sum(message.startswith("compiling") for message in caplog.messages)


def test_each_shape_is_compiled_once(device, compiles):
    model = model_from(LAYERS, **WEIGHTS)
    for session in (dc.Session(model, device), dc.Session(model, device)):
        for shape in [(1, 5), (3, 40), (1, 5), (2, 1), (3, 40)]:
            assert_agrees(session, model, {"x": normal(*shape, 64)})
            assert session.statistics.dispatches == 1
        assert compiles() == 3
    assert session.get_inputs()[0].shape == [-1, -1, 64]


@once
def test_shapes_have_their_weights_in_common_and_hold_no_table(device, compiles):
    text = "(int64[n] i) => (y) { rows = Gather(table, i)  a = MatMul(rows, w)  y = MatMul(a, w) }"
    model = model_from(text, table=normal(2000, 256), w=normal(256, 256, scale=0.06))
    session = dc.Session(model, device)
    for count in (40, 7):
        assert_agrees(session, model, {"i": np.arange(count) * 41})

    def pieces_of(folder):
        manifest = dc.Bundle(folder).manifest
        assert [step["device"] for step in manifest["variants"][0]["steps"]] == ["npu"]
        constants = manifest["buffers"]["constants"]
        whole = np.fromfile(folder / constants["file"], np.uint8)
        return {piece.tobytes() for piece in np.split(whole, constants["pieces"])}

    first, second = map(pieces_of, dc.cache_folder().glob("*.npu"))
    assert sum(map(len, first & second)) > 256 * 256


def test_more_shapes_than_the_device_has_contexts(device):
    model = model_from("(float[n,16] x) => (y) { y = MatMul(x, w) }", w=normal(16, 16))
    session = dc.Session(model, device)
    for rows in [*range(1, 19), 1]:
        assert_agrees(session, model, {"x": normal(rows, 16)})


def attention_of_any_length():
    """One token has no softmax, so its program is another."""
    text = """(float[length,64] x) => (y) {
      q = MatMul(x, w)  k = Transpose(x)  s = MatMul(q, k)  p = Softmax(s)  y = MatMul(p, x) }"""
    return model_from(text, w=normal(64, 64, scale=0.02))


def test_shapes_take_turns_in_a_context_whatever_runs_between_them(device):
    """Another context's dispatch makes the driver restore the first shape's program."""
    model = attention_of_any_length()
    session, other = dc.Session(model, device), dc.Session(model_from(LAYERS, **WEIGHTS), device)
    for turn, length in enumerate([70, 1, 1, 70, 200, 1, 200, 200, 70, 70, 5, 70]):
        assert_agrees(session, model, {"x": normal(length, 64, seed=turn)})
        assert session.statistics.dispatches == 1
        if turn % 3 == 1:
            other.run(None, {"x": normal(1, 2, 64)})


@once
@pytest.mark.parametrize("conservative", [False, True])
def test_a_shape_that_stays_takes_the_context_over(conservative):
    model = attention_of_any_length()
    session = dc.Session(model, "emulator", conservative=conservative)
    session.run(None, {"x": normal(70, 64)})
    inputs, times = {"x": normal(1, 64)}, []
    for _ in range(3 if conservative else 1000):
        session.run(None, inputs)
        times.append(session.statistics.time_us)
        if times[-1] < times[0] - 20:
            break
    assert_agrees(session, model, inputs)
    # Until then each dispatch writes a part of the program, which has cost 40 ms in all.
    spent = sum(times) - len(times) * times[-1]
    assert spent == pytest.approx(0 if conservative else 40_000, abs=1000)


@once
def test_old_shapes_are_dropped(device, compiles):
    model = model_from(LAYERS, **WEIGHTS)
    session = dc.Session(model, device, cache=False, kept_shapes=2)
    for length, total in [(1, 1), (2, 2), (1, 2), (3, 3), (1, 3), (2, 4)]:
        assert_agrees(session, model, {"x": normal(1, length, 64)})
        assert compiles() == total


@once
def test_wrong_inputs_leave_a_session_usable(device):
    model = model_from(LAYERS, **WEIGHTS)
    session = dc.Session(model, device)
    for inputs in ({"x": normal(1, 5, 63)}, {"x": normal(5)}, {"z": normal(1, 5, 64)}):
        with pytest.raises(dc.InputError):
            session.run(None, inputs)
    assert session.run(None, {"x": normal(1, 0, 64)})[0].shape == (1, 0, 32)
    assert np.isnan(session.run(None, {"x": normal(1, 5, 64) * np.nan})[0]).all()
    assert_agrees(session, model, {"x": normal(1, 5, 64)})


@once
def test_work_after_a_size_that_depends_on_data(device):
    text = """(float[n,32] x) => (y) {
      a = MatMul(x, w)  first = Gather<axis = 1>(x, zero)  keep = Greater(first, limit)
      rows = Compress<axis = 0>(a, keep)  b = MatMul(rows, w)  y = Tanh(b) }"""
    model = model_from(text, w=normal(32, 32, scale=0.1), zero=np.int64(0), limit=np.float32(0))
    session = dc.Session(model, device)
    for seed in range(3):
        assert_agrees(session, model, {"x": normal(20, 32, seed=seed)})
        assert session.statistics.dispatches == 2


@once
def test_a_session_answers_as_onnxruntimes_does(device):
    model = model_from(LAYERS, **WEIGHTS)
    model.producer_name, model.model_version = "a test", 3
    onnx.helper.set_model_props(model, {"character": "a\nß"})
    for source in (model, dc.compile(model, dims={"batch": 1, "length": 2})):
        session = dc.Session(source, device)
        about = session.get_modelmeta()
        assert (about.producer_name, about.graph_name, about.version) == ("a test", "test", 3)
        assert about.custom_metadata_map == {"character": "a\nß"}
        assert session.get_providers()[0] == "DeployExecutionProvider"
        assert session.run(["y"], {"x": normal(1, 2, 64)}, None)[0].shape == (1, 2, 32)


def test_one_bundle_takes_every_size_in_its_ranges(device):
    model = encoder()
    bundle = dc.compile(model, dims={"length": "1..48", "batch": "1..5"})
    session = dc.Session(bundle, device)
    for shape in [(1, 1), (1, 17), (3, 48), (5, 31), (4, 2)]:
        assert_agrees(session, model, tokens(*shape))
    for shape in [(6, 4), (1, 49)]:
        with pytest.raises(dc.InputError, match=r"compiled for 1 to (5|48)"):
            session.run(None, tokens(*shape))


@once
@pytest.mark.parametrize(
    "node",
    [
        "Softmax<axis = 1>(x)",
        "ReduceMean(x, axis)",
        "ReduceMax(x, axis)",
        'Pad<mode = "edge">(x, pads)',
        "LpNormalization<axis = 1>(above)",
    ],
)
def test_a_range_is_refused_where_padding_would_change_results(node):
    constants = {"axis": np.int64([1]), "pads": np.int64([0, 0, 0, 0, 2, 0])}
    model = model_from(f"(float[1,n,8] x) => (y) {{ above = Exp(x)  y = {node} }}", **constants)
    with pytest.raises(dc.InputError, match='"n"'):
        dc.compile(model, dims={"n": "1..200"})


@once
def test_sizes_that_depend_on_each_other(device):
    text = """(float[a,8] x, float[b,8] y, float[c,8] z) => (out) {
      joined = Concat<axis = 0>(x, y)  [sum] out = Add(joined, z) }"""
    model = model_from(text)
    bundle = dc.compile(model, dims={("a", "b", "c"): [(2, 3, 5), (4, 3, 7)]})
    assert len(bundle.manifest["variants"]) == 2
    with pytest.raises(dc.InputError, match=r"(?s)a=4.*b=3.*c=5"):
        dc.compile(model, dims={"a": [2, 4], "b": 3, "c": 5})

    model.graph.input[2].type.tensor_type.shape.dim[0].dim_param = "a + b"
    session = dc.Session(dc.compile(model, dims={"a": [2, 4], "b": 3}), device)
    assert_agrees(session, model, {"x": normal(4, 8), "y": normal(3, 8), "z": normal(7, 8)})
