"""Models, shapes and tensor files as people save them."""

import io
import json
import pickle
import zipfile
from pathlib import Path

import deploy_compile as dc
import ml_dtypes
import numpy as np
import onnx
import pytest
from harness import ON_STAND_IN, model_from, once, run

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


@pytest.fixture(scope="module")
def difference(tmp_path_factory):
    path = tmp_path_factory.mktemp("difference") / "difference.onnx"
    text = "(float[4] left_x, float[4] right_x) => (float[4] y) { y = Sub(left_x, right_x) }"
    onnx.save(model_from(text), path)
    return path, dc.compile(path, output=path.with_suffix(".npu")).path


@pytest.mark.parametrize(
    ("names", "result", "note"),
    [
        (["right_x", "left_x"], 2, None),
        (["Right_X", "Left_X"], 2, 'spelling: "Left_X" as "left_x", "Right_X" as "right_x"'),
        (["right-x", "left_x"], 2, 'spelling: "right-x" as "right_x"'),
        (["p", "q"], -2, 'position: "p" as "left_x", "q" as "right_x"'),
        (["LeftX", "q"], -2, 'position: "LeftX" as "left_x", "q" as "right_x"'),
    ],
)
def test_an_array_under_another_name_is_printed(difference, names, result, note):
    model, bundle = difference
    np.savez("in.npz", **{names[0]: np.full(4, 1.0), names[1]: np.full(4, 3.0)})
    for output in (
        run("deploy-run", bundle, "--inputs", "in.npz", "--outputs", "out.npz"),
        run("deploy-compile", model, "-o", "checked.npu", "--check", "--inputs", "in.npz"),
    ):
        assert f"inputs matched by {note}" in output if note else "matched by" not in output
    assert np.load("out.npz")["y"].tolist() == [result] * 4


def test_a_name_in_the_wrong_place_forbids_a_match_by_position(difference):
    np.savez("in.npz", RightX=np.ones(4), other=np.ones(4))
    output = run("deploy-run", difference[1], "--inputs", "in.npz", status=2)
    assert 'no array for the input "left_x"' in output


def test_names_that_differ_only_in_case_need_their_own_spelling():
    bundle = dc.compile(model_from("(float[4] x, float[4] X) => (float[4] y) { y = Sub(x, X) }"))
    np.savez("in.npz", X=np.full(4, 1.0), x=np.full(4, 3.0))
    run("deploy-run", bundle.path, "--inputs", "in.npz", "--outputs", "out.npz")
    assert np.load("out.npz")["y"].tolist() == [2] * 4


def test_frozen_arrays_under_other_names_are_printed():
    text = "(float[2,2] x, int64[1] shape) => (float[4] y) { r = Reshape(x, shape)  y = Neg(r) }"
    onnx.save(model_from(text), "model.onnx")
    np.savez("in.npz", np.ones((2, 2)), np.array([4]))
    output = run("deploy-compile", "model.onnx", "--freeze", "in.npz")
    assert 'by position: "arr_0" as "x", "arr_1" as "shape"' in output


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
        ({"a": A, "b": B + 5}, "the index 7 for an axis of size 3"),
        ({"a": np.array([{}]), "b": B}, "pickled"),
        ({"a": A.astype(np.complex64), "b": B}, "not supported"),
    ],
)
def test_bad_arrays_are_refused(bundle, arrays, cause):
    np.savez("in.npz", **arrays)
    assert cause in run("deploy-run", bundle.path, "--inputs", "in.npz", status=2)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_each_version_of_npy(bundle, version):
    for name, array in (("a", np.asfortranarray(A.astype(">f8"))), ("b", B.astype(np.int32))):
        with Path(f"{name}.npy").open("wb") as file:
            np.lib.format.write_array(file, array, version)
    expect_right_answer(bundle, "b.npy", "a.npy")


def zipped(entries):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, contents in entries.items():
            archive.writestr(name, contents)
    return buffer.getvalue()


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def test_arrays_that_an_archiver_zipped(bundle):
    entries = {"more/": b"", "b.npy": npy(B), "__MACOSX/._a.npy": b"\0\5", "a.npy": npy(A)}
    Path("in.zip").write_bytes(zipped(entries))
    expect_right_answer(bundle, "in.zip")


LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"
CHECKPOINT = zipped({"archive/data.pkl": pickle.dumps({})})
SAFETENSORS = (2).to_bytes(8, "little") + b"{}"


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "empty"),
        (b"PK\3\4 cut short", "archive"),
        (b"some text", "not an .npz"),
        (npy(A)[:-1], "48 bytes, not 47"),
        (LFS_POINTER, "git lfs pull"),
        (CHECKPOINT, "PyTorch"),
        (pickle.dumps(A), "pickled"),
        (SAFETENSORS, "safetensors"),
        (b"\xff\xd8\xff\xe0", "an image"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_refused(bundle, contents, cause):
    Path("in.npz").write_bytes(contents)
    message = run("deploy-run", bundle.path, "--inputs", "in.npz", status=2)
    assert "in.npz" in message and cause in message


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (LFS_POINTER, "git lfs pull"),
        (CHECKPOINT, "PyTorch checkpoint"),
        (pickle.dumps({}, 2), "PyTorch checkpoint"),
        (SAFETENSORS, "safetensors"),
        (zipped({"a.npy": npy(A)}), "NumPy archive"),
        (b"\x1c\0\0\0TFL3", "TensorFlow Lite"),
        (b"\x89HDF\r\n", "Keras"),
        (b"GGUF\3\0\0\0", "GGUF"),
        (b"\x1f\x8b\x08", "unpack"),
        (b"\n\n<!DOCTYPE html>", "web page"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_file_in_place_of_the_model(contents, cause):
    Path("model.onnx").write_bytes(contents)
    assert cause in run("deploy-compile", "model.onnx", status=2)


def save_with_sizes(path, *sizes):
    model = model_from("(float[3,4] a) => (float[] y) { y = Neg(a) }")
    declared = onnx.helper.make_tensor_value_info("a", onnx.TensorProto.FLOAT, sizes or None)
    model.graph.input[0].CopyFrom(declared)
    onnx.save(model, path)


@pytest.mark.parametrize(
    ("sizes", "shape"),
    [
        ((-1, 4), "3x4"),
        ((None, None), "3,4"),
        (("?", "?"), "3X4"),
        (("-1", "-1"), "3, 4"),
        (("None", "None"), "3x4"),
        (("batch size", 4), "3x4"),
        ((), "3x4"),
    ],
)
def test_open_sizes_and_awkward_paths(sizes, shape):
    folder = Path("mes modèles 模型")
    folder.mkdir()
    save_with_sizes(folder / "réseau v1.2.onnx", *sizes)
    assert "--" in run("deploy-compile", folder / "réseau v1.2.onnx", status=2)
    run("deploy-compile", folder / "réseau v1.2.onnx", "--shape", f"a={shape}")
    np.save("a.npy", A)
    run("deploy-run", folder / "réseau v1.2.npu", "--inputs=a.npy", "--outputs", folder / "é.npz")
    np.testing.assert_array_equal(np.load(folder / "é.npz")["y"], -A, strict=True)


@pytest.mark.parametrize(
    ("shape", "cause"),
    [("a=3x5", "cannot be 3x5"), ("a=-1x4", "sizes"), ("a=3x4x1", "cannot be"), ("b=3x4", '"a"')],
)
def test_a_shape_that_does_not_fit(shape, cause):
    save_with_sizes("model.onnx", -1, 4)
    assert cause in run("deploy-compile", "model.onnx", "--shape", shape, status=2)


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
    assert report["time_is_estimate"] == (device.is_emulator or ON_STAND_IN)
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
