"""deploy-run on tensor files as people save them."""

import json

import deploy_compile as dc
import ml_dtypes
import numpy as np
import onnx
import pytest
from harness import model_from, once, run

pytestmark = once

A = np.arange(12, dtype=np.float32).reshape(3, 4)
B = np.array([2, 0])
Y = -A[B]


@pytest.fixture(scope="module")
def bundle():
    text = "(float[3,4] a, int64[2] b) => (float[2,4] y) { rows = Gather(a, b)\n y = Neg(rows) }"
    return dc.compile(model_from(text))


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def expect_right_answer(bundle, *files):
    run("deploy-run", bundle.path, *(f"--inputs={file}" for file in files), "--outputs", "out.npz")
    np.testing.assert_array_equal(np.load("out.npz")["y"], Y, strict=True)


@pytest.mark.parametrize(
    "save",
    [
        lambda file: np.savez(file, a=A, b=B),
        lambda file: np.savez_compressed(file, b=B, spare=A, a=A),
        lambda file: np.savez(file, A, B),
        lambda file: np.savez(file, A, B, np.ones(7)),
        lambda file: np.savez(file, a=np.asfortranarray(A), b=B.astype(">i4")),
        lambda file: np.savez(file, a=A.astype(">f8"), b=B.astype(np.uint8)),
        lambda file: np.savez(file, a=A.astype(ml_dtypes.bfloat16), b=B),
    ],
)
def test_npz(bundle, save):
    save("mes entrées.npz")
    expect_right_answer(bundle, "mes entrées.npz")


def test_npy_and_pb(bundle):
    np.save("a.npy", A)
    onnx.save_tensor(onnx.numpy_helper.from_array(A), "first.pb")
    onnx.save_tensor(onnx.helper.make_tensor("b", onnx.TensorProto.INT32, [2], B), "named.pb")
    np.save("second.npy", B)
    expect_right_answer(bundle, "named.pb", "a.npy")
    expect_right_answer(bundle, "first.pb", "second.npy")


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"a": A, "c": B}, 'no array for the input "b"'),
        ({"p": A, "q": B, "r": A}, "more than one could be meant"),
        ({"a": A.T, "b": B}, "shape 4x3"),
        ({"a": A, "b": B + 0.5}, "cannot hold the value 2.5"),
        ({"a": A, "b": B + 5}, "out of data bounds"),
        ({"a": np.array([{}]), "b": B}, "pickled"),
        ({"a": A.astype(np.complex64), "b": B}, "not supported"),
    ],
)
def test_bad_arrays_are_refused(bundle, arrays, cause):
    np.savez("in.npz", **arrays)
    assert cause in run("deploy-run", bundle.path, "--inputs", "in.npz", status=2)


@pytest.mark.parametrize("contents", [b"", b"PK\3\4 cut short", b"some text"])
def test_bad_files_are_refused(bundle, tmp_path, contents):
    (tmp_path / "in.npz").write_bytes(contents)
    assert "in.npz" in run("deploy-run", bundle.path, "--inputs", "in.npz", status=2)


def test_expect_decides_the_exit_status(bundle, tmp_path, device):
    np.savez("in.npz", a=A, b=B)
    np.savez("near.npz", y=Y * 1.1)
    command = ["deploy-run", bundle.path, "--inputs", "in.npz", "--expect", "near.npz"]
    assert "FAIL" in run(*command, status=1)
    printed = run(*command, "--tolerance", "0.1", "--json", "run.json")
    for word in (f"device: {device.name}", "relative L2", "largest error", "cosine", "PASS"):
        assert word in printed
    report = json.loads((tmp_path / "run.json").read_text())
    assert (report["device"], report["dispatches"]) == (device.name, 1)
    assert report["time_is_estimate"] == device.is_emulator
    assert report["time_us"] > 0 and report["wall_us"] > 0


def test_outputs_keep_their_types_but_for_bf16():
    text = """(float[5] x) => (bfloat16[5] b, float16[5] h, bool[5] n) {
        b = Cast<to = 16>(x)
        h = Cast<to = 10>(x)
        n = IsNaN(x)
    }"""
    bundle = dc.compile(model_from(text))
    run("deploy-run", bundle.path, "--outputs", "out.npz")
    types = {name: array.dtype for name, array in np.load("out.npz").items()}
    assert types == {"b": np.float32, "h": np.float16, "n": bool}
