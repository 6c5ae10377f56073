"""The Python API. runtime/test has the C++ one: async runs, device tensors and faults."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import deploy_compile as dc
import numpy as np
import pytest
from harness import model_from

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
    assert session.statistics.time_is_estimate == device.is_emulator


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
