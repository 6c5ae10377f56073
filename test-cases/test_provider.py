"""DeployExecutionProvider, in an unmodified ONNX Runtime."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import deploy_compile as dc
import numpy as np
import onnx
import onnxruntime
import onnxruntime_ep_deploy
import pytest
from harness import model_from, needs_stand_in, normal, once, reference, relative_l2, run

LAYERS = """(float[n,64] x) => (float[n,32] y) {
  a = MatMul(x, w)  b = Relu(a)  y = MatMul(b, v) }"""
WEIGHTS = {"w": normal(64, 128, scale=0.1), "v": normal(128, 32, scale=0.1)}
X = {"x": normal(4, 64)}


def layers():
    return model_from(LAYERS, **WEIGHTS)


def settings(**entries):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 0
    for key, value in entries.items():
        options.add_session_config_entry(f"ep.context_{key}", str(value))
    return options


@pytest.fixture
def agrees(capfd):
    """Checks a run against the CPU's. Returns its number of dispatches, and the log so far."""

    def agrees(session, model, inputs):
        outputs = session.run(None, inputs)
        for actual, expected in zip(outputs, reference(model, inputs), strict=True):
            assert actual.dtype == expected.dtype
            if expected.dtype.kind == "f":
                assert relative_l2(actual, expected) < 0.015
            else:
                np.testing.assert_array_equal(actual, expected)
        log = capfd.readouterr().err
        return sum(map(int, re.findall(r"(\d+) dispatches took", log))), log

    return agrees


def test_it_takes_any_size(agrees):
    session = dc.InferenceSession(layers(), settings())
    assert type(session) is onnxruntime.InferenceSession
    assert session.get_providers()[0] == "DeployExecutionProvider"
    for rows in (1, 33, 1):
        assert agrees(session, layers(), {"x": normal(rows, 64)})[0] == 1


@once
def test_it_logs_what_it_leaves_and_why(agrees):
    text = """(float[n,64] x) => (y, z) {
      a = MatMul(x, w)  [best] b, z = TopK(a, k)  y = MatMul(b, v) }"""
    model = model_from(text, w=normal(64, 16), k=np.int64([8]), v=normal(8, 32))
    inputs = {"x": np.eye(4, 64, dtype=np.float32)}
    dispatches, log = agrees(dc.InferenceSession(model, settings()), model, inputs)
    assert dispatches == 2 and re.search(r"left to the CPU: .*best.*, because \w", log)
    with pytest.raises(Exception, match=r"npu_only is set.*best"):
        dc.InferenceSession(model, npu_only=True)


@once
def test_a_model_that_needs_long_inputs_is_taken_whole(agrees):
    text = """(float[1,1,n] x) => (y) {
      a = Conv<strides = [128]>(x, w)  y = Conv<strides = [2], pads = [1,1]>(a, v) }"""
    model = model_from(text, w=normal(8, 1, 192), v=normal(4, 8, 3))
    dispatches, log = agrees(
        dc.InferenceSession(model, settings()), model, {"x": normal(1, 1, 900)}
    )
    assert dispatches == 1 and "left to the CPU" not in log


@once
def test_strings_and_sequences_stay_with_the_host(agrees):
    text = """(string[n] words, float[n,64] x) => (string[n] same, float[n,128] y) {
      same = Identity(words)  numbers = Cast<to = 1>(words)  column = Unsqueeze(numbers, axis)
      scaled = Mul(x, column)  y = MatMul(scaled, w) }"""
    model = model_from(text, w=WEIGHTS["w"], axis=np.int64([1]))
    inputs = X | {"words": np.array(["1", "2", "-1", "0.5"], object)}
    assert agrees(dc.InferenceSession(model, settings()), model, inputs)[0] == 1


@once
def test_a_branch_on_an_input_runs_on_the_npu(agrees):
    text = """(float[n,64] x, bool on) => (float[n,m] y) {
      y = If(on) <then_branch = yes () => (float[n,m] c) {
                    a = MatMul(x, w)  b = Relu(a)  c = MatMul(b, v) },
                  else_branch = no () => (float[n,m] d) { d = Neg(x) }> }"""
    model = model_from(text, **WEIGHTS)
    session = dc.InferenceSession(model, settings())
    assert agrees(session, model, X | {"on": np.array(True)})[0] == 1
    agrees(session, model, X | {"on": np.array(False)})


@once
def test_a_run_may_replace_an_initializer(agrees):
    model = layers()
    model.graph.input.append(onnx.helper.make_tensor_value_info("v", 1, [128, 32]))
    session = dc.InferenceSession(model, settings())
    for inputs in (X, X | {"v": normal(128, 32, seed=5)}, X):
        assert agrees(session, model, inputs)[0] == 1


def test_threads_share_a_session():
    session = dc.InferenceSession(layers())
    feeds = [{"x": normal(1 + seed % 3, 64, seed=seed)} for seed in range(12)]
    with ThreadPoolExecutor(4) as pool:
        for feed, (y,) in zip(feeds, pool.map(session.run, [None] * 12, feeds), strict=True):
            assert relative_l2(y, reference(layers(), feed)[0]) < 0.015


@once
def test_an_error_in_a_run_leaves_the_session_usable(agrees):
    text = "(int64[n] i) => (y) { rows = Gather(w, i)  y = MatMul(rows, v) }"
    model = model_from(text, **WEIGHTS)
    session = dc.InferenceSession(model, settings())
    with pytest.raises(Exception, match="64"):
        session.run(None, {"i": np.int64([3, 64])})
    assert agrees(session, model, {"i": np.int64([3, 63])})[0] == 1


@once
def test_the_options_are_the_compilers():
    def error(**options):
        (y,) = dc.InferenceSession(layers(), **options).run(None, X)
        return relative_l2(y, reference(layers(), X)[0])

    assert error(cpu=["MatMul"]) < 1e-6 < error(precision="high") < error(precision="fast") / 10
    with pytest.raises(Exception, match="auto needs a check"):
        error(precision="auto")
    with pytest.raises(Exception, match="4x64"):
        error(dims={"n": 3})


def write_context_model(folder, embeds, **options):
    path = folder / "compiled.onnx"
    dc.InferenceSession(layers(), settings(enable=1, embed_mode=embeds, file_path=path), **options)
    return path


@pytest.mark.parametrize("embeds", [0, 1])
def test_a_context_model_runs_without_a_compile(tmp_path, agrees, capfd, embeds):
    (tmp_path / "first").mkdir()
    write_context_model(tmp_path / "first", embeds, dims={"n": "1..8"})
    path = (tmp_path / "first").rename(tmp_path / "moved") / "compiled.onnx"
    assert [node.op_type for node in onnx.load(path).graph.node] == ["EPContext"]
    assert len(list(path.parent.iterdir())) == 2 - embeds
    capfd.readouterr()
    dispatches, log = agrees(dc.InferenceSession(path, settings(), cache=False), layers(), X)
    assert dispatches == 1 and "compiling" not in log


@once
def test_a_context_model_needs_its_sizes(tmp_path):
    with pytest.raises(Exception, match='"n"'):
        write_context_model(tmp_path, 1)


@once
@pytest.mark.parametrize(
    ("attribute", "spoil", "message"),
    [
        ("ep_cache_context", lambda old: old[:-9] + b"x" + old[-8:], "is refused.*damaged"),
        ("ep_cache_context", lambda old: old[: len(old) // 2], "is refused.*damaged"),
        ("ep_cache_context", lambda old: b"something else", "is refused"),
        ("notes", lambda old: old[::-1], "another model"),
        ("source", lambda old: b"OtherExecutionProvider", "EPContext"),
    ],
)
def test_a_damaged_or_foreign_payload_is_refused(tmp_path, attribute, spoil, message):
    model = onnx.load(write_context_model(tmp_path, 1, dims={"n": 4}))
    (held,) = (own for own in model.graph.node[0].attribute if own.name == attribute)
    held.s = spoil(held.s)
    with pytest.raises(Exception, match=message):
        dc.InferenceSession(model)


@once
def test_a_payload_file_lies_beside_its_model(tmp_path):
    model = onnx.load(write_context_model(tmp_path, 0, dims={"n": 4}))
    (held,) = (own for own in model.graph.node[0].attribute if own.name == "ep_cache_context")
    held.s = b"../" + held.s
    (tmp_path / "inner").mkdir()
    onnx.save(model, tmp_path / "inner/compiled.onnx")
    with pytest.raises(Exception, match="no file in the model's folder"):
        dc.InferenceSession(tmp_path / "inner/compiled.onnx")


APPLICATION = """
import sys, numpy, onnxruntime, onnxruntime_ep_deploy as ep
onnxruntime.register_execution_provider_library(sys.argv[2], ep.get_library_path())
options = onnxruntime.SessionOptions()
options.log_severity_level = 0
options.set_provider_selection_policy(onnxruntime.OrtExecutionProviderDevicePolicy.PREFER_NPU)
session = onnxruntime.InferenceSession(sys.argv[1], options)
session.run(None, {"x": numpy.ones((4, 64), numpy.float32)})
print("offered", sum(device.ep_name == ep.get_ep_name() for device in onnxruntime.get_ep_devices()))
del session
onnxruntime.unregister_execution_provider_library(sys.argv[2])
"""


@once
@pytest.mark.skipif(dc.Device.list() != ["emulator"], reason="needs a machine with no NPU")
@pytest.mark.parametrize(
    ("name", "asked", "offered", "is_used"),
    [("deploy", "", 0, False), ("deploy", "emulator", 1, True), ("deploy.emulator", "", 1, False)],
)
def test_the_emulator_is_used_only_when_asked_for(tmp_path, name, asked, offered, is_used):
    onnx.save(layers(), tmp_path / "model.onnx")
    arguments = ["-c", APPLICATION, tmp_path / "model.onnx", name]
    output = run(sys.executable, *arguments, env={"DEPLOY_DEVICE": asked})
    assert f"offered {offered}" in output and ("1 dispatches took" in output) == is_used


@once
@pytest.mark.skipif(dc.Device.list() != ["emulator"], reason="needs a machine with no NPU")
def test_with_no_npu_a_session_runs_on_the_cpu(agrees):
    with pytest.warns(RuntimeWarning, match="on the CPU"):
        session = dc.InferenceSession(layers(), device="auto")
    assert session.get_providers() == ["CPUExecutionProvider"]
    with pytest.raises(dc.DeviceError, match="no NPU"):
        dc.InferenceSession(layers(), device="npu")


@once
def test_it_brings_no_onnx_runtime():
    command = ["llvm-readelf", "--needed-libs", onnxruntime_ep_deploy.get_library_path()]
    assert "onnxruntime" not in subprocess.check_output(command, text=True)


@needs_stand_in
@pytest.mark.parametrize("fault", ["error", "timeout", "reset"])
def test_a_fault_of_the_device_is_an_error_of_the_run(tmp_path, fault):
    onnx.save(layers(), tmp_path / "model.onnx")
    script = """if True:
        import sys, numpy, deploy_compile as dc
        session = dc.InferenceSession(sys.argv[1])
        try:
            session.run(None, {"x": numpy.ones((4, 64), numpy.float32)})
        except Exception as error:
            print("caught", error)"""
    output = run(
        sys.executable, "-c", script, tmp_path / "model.onnx", env={"DEPLOY_STANDIN_FAULT": fault}
    )
    assert re.search(r"caught.*npu:0", output)
