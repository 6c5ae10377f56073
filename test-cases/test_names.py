"""Names from a model stay distinct, and stay text wherever they are written."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from harness import once, run
from onnx import TensorProto, helper

pytestmark = once

NAMES = [
    *["a.b", "a_b", "A_B", "a_b_2", "1234", "int", "gpu_0/out:0", "::", " ", "_", "-o", "a=b"],
    *["errno", "EOF", "std", "forEach", "inputs", "npu", "visit", "__LINE__", "入力", "出力"],
    *["x.npy", "x", "../up", "%s%n{}{0}", "@RUN@", '"); exit(7); //', "*/", "end\\", "??/"],
    *["\x1b[2J\x1b]0;title\x07", "two\nlines\r", "\x9b31m", "\u202eright to left", "n" * 2000],
]
CONTROL = re.compile("[\0-\x09\x0b-\x1f\x7f-\x9f\u202e]")
HOSTILE = '\x1b[2J\x07\r\x9b\u202e"\\'


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def model_of(nodes, inputs, outputs, shape=(2, 8)):
    inputs, outputs = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name in names]
        for names in (inputs, outputs)
    )
    graph = helper.make_graph(nodes, HOSTILE, inputs, outputs)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 20)])


def run_cleanly(*command, **settings):
    printed = run(*command, **settings)
    assert not CONTROL.search(printed), ascii(printed)
    return printed


@pytest.mark.parametrize("flags", [[], ["--cpu", "Neg"]], ids=["npu", "cpu"])
def test_awkward_names_stay_distinct(flags):
    sources, results = NAMES[::2], NAMES[1::2]
    nodes = [helper.make_node("Neg", [x], [y], y) for x, y in zip(sources, results, strict=False)]
    onnx.save(model_of(nodes, sources, results), "1 int.onnx")
    run_cleanly("deploy-compile", "1 int.onnx", "-o", "m.npu", "--check", *flags)
    arrays = {name: np.full((2, 8), index, np.float32) for index, name in enumerate(sources)}
    np.savez("in.npz", **dict(reversed(arrays.items())))
    run_cleanly("deploy-run", "m.npu", "--inputs=in.npz", "--outputs=out.npz")
    with np.load("out.npz") as outputs:
        assert [outputs[f"{name}.npy"][0, 0] for name in results] == list(
            range(0, -len(results), -1)
        )

    command = ["deploy-run", "m.npu", "--inputs=in.npz", "--expect=out.npz", "--json=run.json"]
    run_cleanly(*command, "--profile", "--trace=trace.json")
    report = json.loads(Path("run.json").read_text())
    assert [entry["name"] for entry in report["comparisons"]] == results
    assert flags or json.loads(Path("trace.json").read_text())
    subprocess.run(
        ["clang++", "-std=c++17", "-fsyntax-only", "-xc++", "m.npu/host/Model.h"], check=True
    )


def test_messages_hold_no_control_characters():
    def refusal(node, *flags, shape=(2, 8)):
        onnx.save(model_of([node], [f"x{HOSTILE}"], [f"y{HOSTILE}"], shape), f"{HOSTILE}.onnx")
        return run_cleanly("deploy-compile", f"{HOSTILE}.onnx", *flags, status=2)

    def node(op, **attributes):
        return helper.make_node(op, [f"x{HOSTILE}"], [f"y{HOSTILE}"], HOSTILE, **attributes)

    assert r"\x1b[2J" in refusal(node(HOSTILE))
    assert r"\x1b[2J" in refusal(node("Relu", domain=HOSTILE))
    assert r"\x1b[2J" in refusal(node("Relu", **{HOSTILE: 1}))
    assert r"\x1b[2J" in refusal(node("Relu"), shape=[HOSTILE])
    assert r"\x1b[2J" in refusal(node("Atan"), "--npu-only")
    assert r"\x1b[2J" in refusal(node("Relu"), "--shape", "x=1")
    assert r"\x1b[2J" in run_cleanly("deploy-compile", f"{HOSTILE}.onnx", "--check")
    for stage in ("imported", "layers", "asm", "steps", "stream"):
        run_cleanly("deploy-compile", f"{HOSTILE}.onnx", "--emit", stage)
    np.savez("in.npz", **{f"x{HOSTILE}": np.zeros(3)})
    for file in ("in.npz", HOSTILE):
        run_cleanly("deploy-run", f"{HOSTILE}.npu", "--inputs", file, status=2)


@pytest.mark.parametrize("odd", [(b"\xfe", b"\xff"), (b"\0a", b"\0b")], ids=["not UTF-8", "zero"])
def test_names_that_are_not_text(tmp_path, odd):
    def save(model):
        contents = model.SerializeToString()
        for mark, replacement in zip((b"<1>", b"<2>"), odd, strict=True):
            contents = contents.replace(mark, replacement.ljust(3, b"_"))
        (tmp_path / "model.onnx").write_bytes(contents)

    nodes = [
        helper.make_node("Neg", ["x"], ["t<1>"], "<1>"),
        helper.make_node("Exp", ["x"], ["t<2>"], "<2>"),
        helper.make_node("Sub", ["t<1>", "t<2>"], ["y"]),
    ]
    save(model_of(nodes, ["x"], ["y"]))
    run_cleanly("deploy-compile", "model.onnx", "--cpu", "Sub", "--check")
    save(model_of(nodes, ["x"], ["t<1>", "t<2>"]))
    assert "not UTF-8 text" in run_cleanly("deploy-compile", "model.onnx", status=2)
