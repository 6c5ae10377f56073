"""What is beyond a limit, malformed or damaged is refused, and loses nothing."""

import json
import resource
import shutil
import subprocess
import sys
import zipfile
from itertools import pairwise
from pathlib import Path

import deploy_compile as dc
import numpy as np
import onnx
import pytest
from harness import BUILD, model_from, normal, once, run
from onnx import helper

pytestmark = once

DENSE = model_from("(float[4,256] x) => (float[4,256] y) { y = MatMul(x, w) }", w=normal(256, 256))
# A process starts with its parent's peak memory, so a small one stands between.
MEASURER = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:], stdout=sys.stderr, timeout=300)
print(status, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10)
"""


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def dense():
    return dc.compile(DENSE)


def refusal(program, *arguments):
    """Returns the message of a command that is refused before it takes much memory."""
    command = [sys.executable, "-c", MEASURER, BUILD / "bin" / program, *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    status, megabytes = map(int, result.stdout.split())
    assert status == 2, result.stderr
    assert megabytes < 500
    return result.stderr


def refusal_of(model, *flags):
    Path("model.onnx").write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
    message = refusal("deploy-compile", "model.onnx", *flags)
    assert not Path("model.npu").exists()
    return message


def field(number, contents):
    """A length-delimited field of a protocol buffer."""
    length, encoded = len(contents), bytearray([number << 3 | 2])
    while length >= 128:
        encoded.append(length & 127 | 128)
        length >>= 7
    return bytes([*encoded, length]) + contents


def with_graph(graph):
    return b"\x08\x0a" + field(7, graph)


def with_functions(count, calls, leaf):
    """Each function calls the next one so many times, and the last is `leaf`."""
    model = model_from("(float[2] x) => (float[2] y) { y = local.F0(x) }")
    model.opset_import.append(helper.make_opsetid("local", 1))
    for index in range(count):
        names = ["a", *(f"t{call}" for call in range(1, calls)), "b"]
        body = [
            helper.make_node(f"F{index + 1}", [source], [result], domain="local")
            for source, result in pairwise(names)
        ]
        body = body if index + 1 < count else [leaf]
        model.functions.append(
            helper.make_function("local", f"F{index}", ["a"], ["b"], body, model.opset_import)
        )
    return model


@pytest.mark.parametrize(
    "node",
    [
        "y = ConstantOfShape(huge)",
        "y = Expand(x, huge)",
        "y = Tile(x, huge)",
        "y = Pad(x, pads)",
        "y = Resize(x, , scales)",
        "y = Resize(x, , , huge)",
        "y = Range(zero, far, one)",
        "y = OneHot(huge, far, pair)",
        "y = RandomNormal <shape = [500000, 500000]> ()",
        "y = ConstantOfShape(overflowing)",
        "y = HannWindow(far)",
        "half = Div(huge, two)  c = ConstantOfShape(half)  y = ReduceSum(c)",
    ],
)
def test_a_terabyte_from_a_few_bytes(node):
    weights = {"huge": [500_000] * 2, "overflowing": [2**32] * 2, "pads": [250_000] * 4}
    weights |= {"zero": 0, "one": 1, "two": 2, "far": 2**38, "pair": np.float32([0, 1])}
    weights["scales"] = np.float32([5e5, 5e5])
    model = model_from(f"(float[1,1] x) => (float[] y) {{ {node} }}", **weights)
    assert "the limit for a tensor" in refusal_of(model)


def test_inputs_that_are_too_large():
    model = model_from("(float[n,n] x) => (float[] y) { y = Relu(x) }")
    assert "the limit for a tensor" in refusal_of(model, "--dim", "n=1000000")
    model = model_from(f"(float{[1] * 33} x) => (float[] y) {{ y = Relu(x) }}")
    assert "33 axes" in refusal_of(model)
    for node in ("Reshape(x, s)", "Expand(x, s)", "ConstantOfShape(s)"):
        model = model_from(f"(float[4] x, int64[50000000] s) => (float[] y) {{ y = {node} }}")
        assert "50000000 axes" in refusal_of(model)
    model = model_from("(float[4] x) => (float[] y) { y = Split <num_outputs = 200000000> (x) }")
    assert "num_outputs" in refusal_of(model)


def test_a_huge_uniform_constant_is_never_stored(execute):
    text = """(float[1] x) => (float[1,1] y) {
        twos = ConstantOfShape <value = float[1] {2}> (shape)
        sum = ReduceSum(twos)
        y = Mul(x, sum)
    }"""
    (y,) = execute(model_from(text, shape=[2**15, 2**15]), {"x": np.float32([3])})
    assert y == 3 * 2**31


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        ("y = MatMul(x, x)", "multiply-adds"),
        ("y = MaxPool <kernel_shape = [99, 99]> (x)", "elements"),
        ("c = ConstantOfShape(s)  y = MaxPool <kernel_shape = [1000, 1000]> (c)", "elements"),
    ],
)
def test_too_much_work(node, cause):
    text = f"(float[1,1,32768,32768] x) => (float[] y) {{ {node} }}"
    assert f"{cause}; the limit" in refusal_of(model_from(text, s=[1, 1, 2000, 2000]))


def test_a_file_that_is_too_large():
    with Path("model.onnx").open("wb") as file:
        file.truncate(100 << 30)
    assert "2 GiB" in refusal("deploy-compile", "model.onnx")


def test_too_many_nodes_or_tensors():
    assert "200000 nodes" in refusal_of(with_graph(field(1, b"") * 10_000_000))
    assert "1000000 tensors" in refusal_of(with_graph(field(5, b"") * 10_000_000))


def test_functions_that_multiply():
    relu = helper.make_node("Relu", ["a"], ["b"])
    assert "200000 nodes" in refusal_of(with_functions(30, 2, relu))
    assert "32 deep" in refusal_of(with_functions(40, 1, relu))
    value = onnx.numpy_helper.from_array(np.zeros(1 << 20, np.uint8))
    constant = helper.make_node("Constant", [], ["b"], value=value)
    assert "2 GiB" in refusal_of(with_functions(14, 2, constant))


@pytest.mark.parametrize("depth", [33, 5000])
def test_graphs_that_nest_too_deep(depth):
    graph = b""
    for _ in range(depth):
        graph = field(1, field(5, field(6, graph)))
    assert "32 deep" in refusal_of(with_graph(graph))


def test_text_that_nests_too_deep():
    Path("model.onnxtxt").write_text("g (" + "seq(" * 1_000_000)
    assert "32 deep" in refusal("deploy-compile", "model.onnxtxt")


def test_tensor_files_that_are_too_large(dense):
    archive = zipfile.ZipFile("in.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1)
    with archive, archive.open("x.npy", "w") as entry:
        np.lib.format.write_array(entry, np.zeros(257 << 20, np.uint8))
    assert "unpacks to more" in refusal("deploy-run", dense.path, "--inputs", "in.npz")
    with Path("in.npy").open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (2**17, 2**17)}
        np.lib.format.write_array_header_1_0(file, header)
        file.flush()
        assert "bytes, not 0" in refusal("deploy-run", dense.path, "--inputs", "in.npy")
        file.truncate(2**36 + file.tell())
    assert "the limit" in refusal("deploy-run", dense.path, "--inputs", "in.npy")


def test_malformed_models(tmp_path):
    cycle = model_from("(float[2] x) => (float[2] y) { a = Add(x, y)  y = Relu(a) }")
    assert "cycle" in refusal_of(cycle)
    model = onnx.load_from_string(DENSE.SerializeToString())
    weights = model.graph.initializer[0]
    (tmp_path / "secret").write_bytes(weights.raw_data)
    weights.raw_data = weights.raw_data[4:]
    assert "need 262144" in refusal_of(model)
    (tmp_path / "models").mkdir()
    for location in ("../secret", str(tmp_path / "secret")):
        weights.raw_data = b"0"
        onnx.external_data_helper.set_external_data(weights, location)
        weights.ClearField("raw_data")
        Path("models/model.onnx").write_bytes(model.SerializeToString())
        assert "outside the model's folder" in refusal("deploy-compile", "models/model.onnx")


def contents_of(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_a_write_that_fails_leaves_the_previous_bundle():
    dc.compile(model_from("(float[2] x) => (float[2] y) { y = Neg(x) }"), output="model.npu")
    onnx.save(DENSE, "model.onnx")
    before = contents_of(".")
    result = subprocess.run(
        [BUILD / "bin/deploy-compile", "model.onnx"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 16, 1 << 16)),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 2 and "cannot write" in result.stderr
    assert contents_of(".") == before


@pytest.mark.parametrize("output", [".", "..", "mine", "mine/notes.txt", "link", "model.onnx"])
def test_only_a_bundle_is_replaced(output):
    Path("mine").mkdir()
    Path("mine/notes.txt").write_text("notes")
    Path("mine/manifest.json").write_text('{"format_version": 1}')
    Path("link").symlink_to("mine")
    onnx.save(DENSE, "model.onnx")
    before = contents_of(".")
    assert "-o" in run("deploy-compile", "model.onnx", "-o", output, status=2)
    assert contents_of(".") == before


def test_a_model_that_lies_in_its_bundle_survives(dense):
    shutil.copytree(dense.path, "m.npu")
    onnx.save(DENSE, "m.npu/model.onnx")
    run("deploy-compile", "m.npu/model.onnx", "-o", "m.npu", "--check")
    assert onnx.load("m.npu/model.onnx") == DENSE


@pytest.mark.parametrize("damage", ["missing", "cut short", "one bit"])
@pytest.mark.parametrize(
    "name", ["manifest.json", "network.xclbin", "stream-0.bin", "constants.bin"]
)
def test_a_damaged_bundle_is_refused_by_name(dense, name, damage):
    file = Path(shutil.copytree(dense.path, "m.npu"), name)
    contents = file.read_bytes()
    file.unlink()
    if damage != "missing":
        flipped = bytes([contents[0] ^ 1]) + contents[1:]
        file.write_bytes(contents[:-8] if damage == "cut short" else flipped)
    assert name in run("deploy-run", "m.npu", status=2)


def test_a_manifest_of_a_newer_format_or_that_points_outside(dense):
    def refusal_with(manifest):
        Path("m.npu/manifest.json").write_text(json.dumps(manifest))
        return run("deploy-run", "m.npu", status=2)

    shutil.copytree(dense.path, "m.npu")
    shutil.copy("m.npu/constants.bin", ".")
    assert "99" in refusal_with(dense.manifest | {"format_version": 99})
    for outside in ("../constants.bin", str(Path("constants.bin").resolve())):
        manifest = dense.manifest
        manifest["buffers"]["constants"]["file"] = outside
        manifest["sha256"][outside] = manifest["sha256"].pop("constants.bin")
        assert "outside the bundle" in refusal_with(manifest)
