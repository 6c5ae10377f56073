"""Sessions in Python. runtime/test has the C++ API, and faults."""

import asyncio
import shutil
from concurrent.futures import ThreadPoolExecutor

import deploy_compile as dc
import ml_dtypes
import numpy as np
import onnxruntime
import pytest
from harness import ON_STAND_IN, model_from, once

X = np.arange(-12, 12, dtype=np.float32).reshape(4, 6)


@pytest.fixture(scope="module")
def bundle():
    text = """(float[4,6] x) => (float[4,6] negated, float[4,6] size) {
        negated = Neg(x)
        size = Abs(x)
    }"""
    return dc.compile(model_from(text), npu_only=True)


def test_it_describes_itself(bundle, device):
    session = dc.Session(bundle, device)
    assert session.device == device.name
    assert [(i.name, i.dtype, i.shape) for i in session.get_inputs()] == [("x", "float32", [4, 6])]
    assert [output.name for output in session.get_outputs()] == ["negated", "size"]
    assert session.run(["size"], {"x": X})[0].tolist() == abs(X).tolist()
    assert session.statistics.time_is_estimate == (device.is_emulator or ON_STAND_IN)


def test_it_takes_arrays_in_any_layout(bundle, device):
    session = dc.Session(bundle, device)
    for x in (np.asfortranarray(X), X.astype(">f8"), X.tolist(), np.repeat(X, 2, 1)[:, ::2]):
        assert session.run(None, {"x": x})[0].tolist() == (-X).tolist()


def test_mistakes_raise_input_errors(bundle, device):
    session = dc.Session(bundle, device)
    for names, inputs in [(None, {}), (None, {"z": X}), (None, {"x": X.T}), (["z"], {"x": X})]:
        with pytest.raises(dc.InputError):
            session.run(names, inputs)
    with pytest.raises(dc.InputError, match="absent"):
        dc.compile("absent.onnx")


def test_a_bundle_can_be_moved(bundle, device, tmp_path):
    moved = shutil.copytree(bundle, tmp_path / "é and space")
    assert dc.Session(moved, device).run(None, {"x": X})[0].tolist() == (-X).tolist()


def test_threads_run_two_models_on_one_device(bundle, device):
    other = dc.compile(model_from("(float[4,6] x) => (float[4,6] y) { y = Add(x, x) }"))
    sessions = {-1: dc.Session(bundle, device), 2: dc.Session(other, device)}

    def work(index):
        factor = (-1, 2)[index % 2]
        assert (
            sessions[factor].run(None, {"x": X + index})[0].tolist()
            == (factor * (X + index)).tolist()
        )

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(16)))


def test_every_device_gives_the_same_answer(bundle):
    for name in dc.Device.list():
        assert dc.Session(bundle, name).run(None, {"x": X})[0].tolist() == (-X).tolist()


@once
def test_it_describes_tensors_as_onnxruntime_does(device):
    text = """(float[2] a, double[2] b, float16[2,3] c, int64[1] d, bool e, uint8[2] f)
        => (float[2] y) { y = Neg(a) }"""
    model = model_from(text)
    ours = dc.Session(dc.compile(model), device)
    theirs = onnxruntime.InferenceSession(model.SerializeToString())

    def describe(session):
        return [(i.name, i.type, i.shape) for i in session.get_inputs() + session.get_outputs()]

    assert describe(ours) == describe(theirs)


def test_mistakes_are_explained(bundle, device):
    session = dc.Session(bundle, device)
    with pytest.raises(dc.InputError, match="did you mean 'negated'"):
        session.run(["negate"], {"x": X})
    with pytest.raises(dc.InputError, match="the input 'x': arrays of complex64"):
        session.run(None, {"x": X * 1j})
    with pytest.raises(TypeError, match="a list of names"):
        session.run("size", {"x": X})
    with pytest.raises(TypeError, match="from names to arrays"):
        session.run(None, [X])
    with pytest.raises(dc.DeviceError, match="NPU"):
        dc.Session(bundle, "npu:99")


def test_bf16_goes_in_and_comes_out(device):
    bundle = dc.compile(model_from("(bfloat16[4,6] x) => (bfloat16[4,6] y) { y = Neg(x) }"))
    x = (X / 7).astype(ml_dtypes.bfloat16)
    (y,) = dc.Session(bundle, device).run(None, {"x": x})
    assert y.dtype == ml_dtypes.bfloat16 and y.tobytes() == (-x).tobytes()


def test_tensors_can_stay_on_the_device(bundle, device):
    first, second = dc.Session(bundle, device), dc.Session(bundle, device)
    (size,) = first.run(["size"], {"x": device.upload(X)}, outputs_on_device=True)
    first.close()
    assert (size.shape, size.dtype, size.device) == (X.shape, X.dtype, device)
    assert size.numpy().tolist() == np.asarray(size).tolist() == abs(X).tolist()
    assert second.run(["negated"], {"x": size})[0].tolist() == (-abs(X)).tolist()


def test_submitted_runs_keep_their_order_and_their_inputs(device):
    text = """(float[8] x, float[8] past) => (float[8] y, float[8] present) {
        y = Neg(past)
        present = Add(past, x)
    }"""
    x, futures = np.zeros(8, np.float32), []
    with dc.Session(dc.compile(model_from(text), state={"past": "present"}), device) as session:
        for value in (1, 2, 4, 8, 16):
            x[:] = value
            futures.append(session.submit(None, {"x": x}))
        wrong = session.submit(None, {"x": x[:3]})
    assert [future.result(timeout=0)[0][0] for future in futures] == [0, -1, -3, -7, -15]
    assert isinstance(wrong.exception(), dc.InputError)
    with pytest.raises(dc.InputError, match="closed"):
        session.run(None, {"x": x})


def test_a_coroutine_can_await_runs(bundle, device):
    session = dc.Session(bundle, device)

    async def both():
        runs = [session.submit(["negated"], {"x": x}) for x in (X, 2 * X)]
        return await asyncio.gather(*map(asyncio.wrap_future, runs))

    assert [y.tolist() for (y,) in asyncio.run(both())] == [(-X).tolist(), (-2 * X).tolist()]


@pytest.mark.filterwarnings("error")
def test_only_auto_warns_of_the_emulator(bundle, monkeypatch):
    monkeypatch.delenv("DEPLOY_DEVICE", raising=False)
    dc.Session(bundle, "emulator")
    if len(dc.Device.list()) > 1:
        assert dc.Session(bundle).device == "npu:0"
        return
    for attempt in (dc.Device, lambda: dc.Session(bundle), lambda: dc.Session(bundle, "auto")):
        with pytest.warns(dc.EmulatorWarning, match="no NPU") as caught:
            attempt()
        assert [warning.filename for warning in caught] == [__file__]
