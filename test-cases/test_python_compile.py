"""Compiling and checking from Python."""

import ast
import base64
import importlib
import inspect
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import deploy_compile as dc
import numpy as np
import onnx
import pytest
from harness import model_from, normal, once, ops_on, run

pytestmark = once

NETWORK = model_from(
    """(float[n,64] x) => (float[n,64] y, float[n,64] z) {
        [first] t = MatMul(x, w)
        [scale] y = Softmax(t)
        [last] z = MatMul(y, w)
    }""",
    w=normal(64, 64, scale=0.1),
)
# Near 1000, bf16 has steps of 4.
LOSSY = model_from(
    "(float[8,64] x) => (float[8,64] y) { [shift] y = Sub(x, offset) }", offset=np.float32(1000)
)
NEAR = {"x": 1000 + normal(8, 64)}


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def contents(bundle):
    files = [path for path in Path(bundle).rglob("*") if path.is_file()]
    return {path.relative_to(bundle): path.read_bytes() for path in files}


def test_every_flag_of_the_command_has_its_counterpart():
    flags = set(re.findall(r"^ +(?:-\w, +)?--([\w-]+)", run("deploy-compile", "--help"), re.M))
    renamed = {"dim": "dims", "shape": "shapes", "quiet": "progress", "version": "__version__"}
    renamed |= {"list-operators": "describe_operators", "help": "__doc__"}
    known = {*inspect.signature(dc.compile).parameters, *dir(dc)}
    assert len(flags) > 20
    assert {renamed.get(flag, flag.replace("-", "_")) for flag in flags} <= known


def test_a_path_a_proto_and_bytes_give_what_the_command_gives():
    onnx.save(NETWORK, "model.onnx")
    flags = ["--dim=n=2,8", "--precision=first=high", "--cpu=Softmax", "--longest-dispatch-us=5"]
    run("deploy-compile", "model.onnx", *flags)
    options = {"precise": "first", "cpu": ["Softmax"], "longest_dispatch_us": 5, "cache": False}
    for model in ("model.onnx", NETWORK, NETWORK.SerializeToString()):
        bundle = dc.compile(model, dims={"n": np.array([2, 8])}, **options)
        assert contents(bundle) == contents("model.npu")
    (node,) = [node for node in bundle.placement if node.device == "cpu"]
    assert (node.name, node.op) == ("scale", "Softmax") and "--cpu" in node.reason


def test_arrays_freeze_the_inputs_that_decide_shapes():
    text = "(float[n,6] x, int64[2] shape) => (float[a,b] y) { t = Neg(x)  y = Reshape(t, shape) }"
    arrays = {"x": normal(4, 6), "shape": np.int64([3, 8])}
    bundle = dc.compile(model_from(text), freeze=arrays, npu_only=True)
    assert dc.Session(bundle, "emulator").get_outputs()[0].shape == [3, 8]
    assert dc.check(bundle) and dc.check(bundle, inputs=arrays | {"x": normal(4, 6, seed=1)})
    assert dc.check(bundle.path, model_from(text), freeze=arrays)
    assert dc.compile(model_from(text), freeze=arrays, npu_only=True).from_cache


def test_the_listings(capfd):
    assert "array.layer" in dc.emit(NETWORK, "layers", shapes={"x": (2, 64)})
    assert dc.describe_operators() == run("deploy-compile", "--list-operators")
    assert "public binar" in dc.audit(dc.compile(LOSSY, timing=True))
    assert "Execution time report" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({}, dc.InputError, r"symbolic size \"n\"(.|\n)*In Python, --dim is dims="),
        ({"dims": {"m": 1}}, dc.InputError, "no such symbolic size"),
        ({"dims": {"n": -1}}, dc.InputError, "whole numbers"),
        ({"dims": {"n": 1.5}}, dc.InputError, "whole numbers"),
        ({"dims": {"n": 2**70}}, dc.InputError, "whole numbers"),
        ({"dims": ["n"]}, TypeError, "mapping"),
        ({"shapes": {"x": "1x64"}}, dc.InputError, "whole numbers"),
        ({"cpu": [3]}, TypeError, "not a string"),
        ({"precision": "low"}, dc.InputError, "'high' or 'auto'"),
        ({"longest_dispatch_us": 0}, dc.InputError, "above 0"),
        ({"tolerance": 0.1}, dc.InputError, "needs check=True"),
        ({"tolerance": float("nan"), "check": True}, dc.InputError, "0 or more"),
        ({"dims": {"n": 1}, "cpu": "Softmax", "npu_only": True}, dc.InputError, "scale"),
        ({"dims": {"n": 1}, "output": "."}, dc.InputError, "is not a bundle"),
    ],
)
def test_a_wrong_option_is_explained_and_changes_nothing(options, kind, message):
    Path("precious").write_text("mine")
    with pytest.raises(kind, match=message):
        dc.compile(NETWORK, **{"output": "model.npu"} | options)
    assert [path.name for path in Path().iterdir()] == ["precious"]


def test_what_is_no_model_is_refused():
    for model in (b"", b"<html>", onnx.ModelProto(), NETWORK.SerializeToString()[:999], Path()):
        with pytest.raises(dc.InputError):
            dc.compile(model)
    with pytest.raises(TypeError, match="not list"):
        dc.compile([])
    with pytest.raises(dc.InputError, match="absent"):
        dc.compile("absent-\udcff.onnx")


def test_a_temporary_bundle_goes_with_its_object():
    bundle = dc.compile(LOSSY)
    path, session = bundle.path, dc.Session(bundle, "emulator")
    del bundle
    assert not path.exists()
    assert session.run(None, {"x": np.zeros((8, 64))})[0][0, 0] == -1000


def test_threads_compile_at_once():
    def build(rows):
        return contents(dc.compile(NETWORK, dims={"n": rows}, cache=False))

    with ThreadPoolExecutor(4) as pool:
        first, second, *again = pool.map(build, [1, 2, 1, 2])
    assert [first, second] == again and first != second


# Progress


def test_progress_goes_to_a_function_and_never_falls():
    for work in (
        lambda show: dc.compile(NETWORK, dims={"n": 2}, cache=False, progress=show),
        lambda show: dc.check(dc.compile(LOSSY), progress=show),
    ):
        calls = []
        work(lambda stage, fraction, calls=calls: calls.append((fraction, stage)))
        fractions = [fraction for fraction, _ in calls]
        assert fractions == sorted(fractions) and fractions[0] == 0 and 0.5 < fractions[-1] <= 1
        assert len({stage for _, stage in calls}) >= 3


def test_a_file_gets_progress_only_on_request(capsys):
    dc.compile(LOSSY, cache=False)
    assert capsys.readouterr().err == ""
    dc.compile(LOSSY, cache=False, progress=True)
    assert "% choosing tiles\n" in capsys.readouterr().err


def test_an_exception_from_progress_stops_the_compile():
    def show(stage, fraction):
        if fraction > 0.3:
            raise ZeroDivisionError(stage)

    with pytest.raises(ZeroDivisionError):
        dc.compile(LOSSY, output="model.npu", cache=False, progress=show)
    assert not list(Path().iterdir())


# The check


def test_the_check_gives_errors_by_output_and_by_layer(device):
    bundle = dc.compile(NETWORK, dims={"n": 8}, output="model.npu")
    x = normal(8, 64)
    result = dc.check(bundle, inputs={"x": x}, device=device)
    assert result.passed and result is bundle.check_result and result.device == device.name

    _, actual = dc.Session(bundle, device).run(None, {"x": x})
    weights = onnx.numpy_helper.to_array(NETWORK.graph.initializer[0])
    powers = np.exp(x @ weights)
    expected = powers / powers.sum(1, keepdims=True) @ weights
    error = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
    assert list(result.outputs) == ["y", "z"]
    assert result.outputs["z"].relative_l2 == pytest.approx(error, rel=1e-3)
    assert result.outputs["z"].max_error == pytest.approx(abs(actual - expected).max(), rel=1e-3)
    assert [layer.name for layer in result.layers] == ["first", "scale", "last"]
    assert result.layers[-1].accumulated.relative_l2 == pytest.approx(error, rel=1e-3)
    assert result.layers[0].alone == result.layers[0].accumulated
    assert result.first_failing_layer is None and "PASS" in str(result)

    np.savez("in.npz", x=x)
    assert dc.check("model.npu", NETWORK, inputs="in.npz", device=device) == result
    with pytest.raises(dc.InputError, match="needs its model"):
        dc.check("model.npu")


def test_each_shape_is_checked():
    result = dc.check(dc.compile(NETWORK, dims={"n": [2, 8]}), layers=False)
    assert [run.inputs[-3:] for run in result.runs] == ["n=2", "n=8"] and not result.layers
    assert result.outputs["z"].relative_l2 == max(r.outputs["z"].relative_l2 for r in result.runs)


def test_a_failure_names_its_layer_and_the_limits_can_be_set():
    bundle = dc.compile(LOSSY, precision="fast")
    result = dc.check(bundle, inputs=NEAR)
    assert not result and not result.outputs["y"].passed
    assert result.first_failing_layer.name == "shift"
    loose = {"inputs": NEAR, "layers": False, "tolerance": 2, "channel_tolerance": 2}
    assert dc.check(bundle, **loose) and not dc.check(bundle, **loose, max_error=1)


def test_compile_raises_if_its_check_fails():
    with pytest.raises(dc.CheckError, match="FAIL") as caught:
        dc.compile(LOSSY, precision="fast", check=True, inputs=NEAR)
    assert not caught.value.result.passed and ops_on(caught.value.bundle, "npu") == {"Sub"}


def test_auto_precision_meets_a_tighter_tolerance():
    model = model_from("(float[8,64] x) => (y) { [product] y = MatMul(x, w) }", w=normal(64, 64))
    bundle = dc.compile(model, precision="auto", inputs={"x": normal(8, 64)}, tolerance=1e-3)
    assert bundle.check_result.passed and "raised 1 of 1" in bundle.precision_choice
    assert bundle.manifest["options"]["precise"] == ["product"]


# Notebooks and editors


def test_a_bundle_and_a_check_show_tables_and_plots_in_which_names_stay_text():
    model = onnx.ModelProto()
    model.CopyFrom(NETWORK)
    model.graph.node[0].name = "<script>first"
    model.graph.node[1].name = "<b>&scale"
    bundle = dc.compile(model, dims={"n": 8}, cpu="Softmax")
    for shown in (bundle, dc.check(bundle)):
        page = ElementTree.fromstring(re.sub(r"(<img [^>]*)>", r"\1/>", shown._repr_html_()))
        assert {"<script>first", "<b>&scale"} <= {cell.text for cell in page.iter("td")}
        (image,) = page.iter("img")
        plot = ElementTree.fromstring(base64.b64decode(image.get("src").partition(",")[2]))
        bars = next(path for path in plot if path.get("stroke-opacity") == "0.7")
        assert bars.get("d").count("M") == (2 if shown is bundle else 3)


def test_everything_public_has_a_docstring_and_types():
    for item in (getattr(dc, name) for name in dc.__all__):
        members = vars(item).items() if inspect.isclass(item) else []
        methods = [getattr(m, "fget", m) for name, m in members if not name.startswith("_")]
        for part in [item, *filter(inspect.isfunction, methods)]:
            assert part.__doc__, part
            assert inspect.isclass(part) or "return" in part.__annotations__, part


@pytest.mark.parametrize("name", ["_native", "_compiler"])
def test_the_stubs_list_what_the_modules_have(name):
    def compare(body, actual):
        stubs = {getattr(getattr(n, "target", n), "id", getattr(n, "name", "_")): n for n in body}
        assert {key for key in stubs if key[0] != "_"} == {k for k in vars(actual) if k[0] != "_"}
        for key, node in stubs.items():
            if isinstance(node, ast.ClassDef):
                compare(node.body, getattr(actual, key))

    stub = Path(dc.__file__).with_name(f"{name}.pyi")
    compare(ast.parse(stub.read_text()).body, importlib.import_module(f"deploy_compile.{name}"))
