"""Finding and fixing lost accuracy: --check, --layers, and precision by node and chosen."""

import json
import re
from pathlib import Path

import deploy_compile as dc
import ml_dtypes
import numpy as np
import onnx
import pytest
from harness import model_from, normal, once, ops_on, reference, relative_l2, run


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def compile_model(*arguments, status=0):
    return run("deploy-compile", "model.onnx", *arguments, status=status)


def compile_fast(*arguments, status=0):
    """The default precision would mend the errors that these tests are to find."""
    return compile_model("--precision=fast", *arguments, status=status)


def run_bundle(inputs):
    return dc.Session("model.npu").run(None, inputs)


def layers_in(printed):
    """For each layer's name: its errors alone and accumulated, and whether it fails."""
    rows = re.findall(r"^ +(\S+)% +(\S+)% +\S+ +(FAIL)? +(\S+) \(", printed, re.MULTILINE)
    return {
        name: (float(alone) / 100, float(accumulated) / 100, bool(failure))
        for alone, accumulated, failure, name in rows
    }


def to_bf16(array):
    return array.astype(ml_dtypes.bfloat16).astype(np.float32)


# The check


@once
@pytest.mark.parametrize("how", ["--check", "--precision=auto"])
@pytest.mark.parametrize("noise", ["RandomNormalLike", "RandomUniformLike"])
def test_random_nodes_are_not_taken_for_a_loss_of_accuracy(how, noise):
    text = f"""(float[8,64] x) => (float[8,64] y) {{
        p = MatMul(x, w)  n = {noise}(p)  s = Add(x, n)  y = MatMul(s, w) }}"""
    onnx.save(model_from(text, w=normal(64, 64)), "model.onnx")
    printed = compile_model(how, status=2)
    assert '"y" cannot be checked, since the model draws random numbers' in printed
    assert "--precision auto" not in printed


@once
def test_noise_hides_no_failure_of_another_output_and_can_be_turned_off():
    text = """(float[8,64] x, float scale) => (float[8,64] y, float[8,64] z) {
        z = Sub(x, offset)  n = RandomNormalLike(z)  s = Mul(n, scale)  y = Add(x, s) }"""
    onnx.save(model_from(text, offset=np.float32(1000)), "model.onnx")
    np.savez("near.npz", x=1000 + normal(8, 64), scale=np.float32(1000))
    assert re.search(r"z .*FAIL", compile_fast("--check", "--inputs=near.npz", status=1))
    np.savez("quiet.npz", x=normal(8, 64), scale=np.float32(0))
    assert "PASS" in compile_fast("--check", "--inputs=quiet.npz")


@once
def test_of_many_outputs_only_the_failing_ones_are_listed():
    outputs = ", ".join(f"float[8,64] y{index}" for index in range(10))
    nodes = " ".join(f"y{index} = Mul(x, x)" for index in range(1, 10))
    text = f"(float[8,64] x) => ({outputs}) {{ y0 = Sub(x, offset) {nodes} }}"
    onnx.save(model_from(text, offset=np.float32(1000)), "model.onnx")
    np.savez("near.npz", x=1000 + normal(8, 64))
    *_, summary, failure = compile_fast("-q", "--check", "--inputs=near.npz", status=1).splitlines()
    assert summary.startswith("  9 of 10 outputs PASS")
    assert failure.startswith("  y0 ") and "FAIL" in failure


@once
def test_the_check_takes_the_users_inputs_and_tolerances():
    text = "(float[8,64] x) => (float[8,64] y) { y = Sub(x, offset) }"
    onnx.save(model_from(text, offset=np.float32(1000)), "model.onnx")
    assert "PASS" in compile_model("--check")
    # Near 1000, bf16 has steps of 4.
    np.savez("near.npz", x=1000 + normal(8, 64))
    given = ["--check", "--inputs", "near.npz"]
    printed = compile_fast(*given, status=1)
    assert "the given inputs" in printed and "It passes with --precision high" in printed
    assert "at its own scale" in compile_fast(*given, "--tolerance=1.1", status=1)
    loose = [*given, "--tolerance=2", "--channel-tolerance=2"]
    assert "allows an error of 200%" in compile_fast(*loose, "--max-error=2")
    assert "largest error is above 1" in compile_fast(*loose, "--max-error=1", status=1)
    assert "needs --check" in compile_fast("--seed", "1", status=2)
    assert "without --expect" in run("deploy-run", "model.npu", "--tolerance=0.1")


@once
def test_each_file_in_a_folder_is_a_sample():
    text = "(float[rows,64] x) => (float[rows,64] y) { y = Sub(x, offset) }"
    onnx.save(model_from(text, offset=np.float32(1000)), "model.onnx")
    Path("samples").mkdir()
    given = ["--dim=rows=4,8", "--inputs=samples"]
    assert "holds no .npz" in compile_fast("--check", *given, status=2)
    np.save("samples/far.npy", normal(4, 64))
    np.savez("samples/near.npz", x=1000 + normal(8, 64))
    Path("samples/README").write_text("Two samples")
    printed = compile_fast("--layers", *given, status=1)
    verdicts = re.findall(r"Runtime, on samples/(\S+):\n.* (PASS|FAIL)", printed)
    assert verdicts == [("far.npy", "PASS"), ("near.npz", "FAIL")]
    assert "by layer, on samples/near.npz" in printed
    assert "raised 1 of 1" in compile_fast("--precision=auto", *given)
    np.save("samples/wrong.npy", normal(5, 64))
    assert "the sample samples/wrong.npy" in compile_fast("--check", *given, status=2)


@once
@pytest.mark.parametrize("by_name", [True, False])
def test_the_reference_gets_the_inputs_that_are_frozen(by_name):
    text = "(int64[2] shape, float[n,6] x) => (y) { t = Add(x, x)  y = Reshape(t, shape) }"
    onnx.save(model_from(text), "model.onnx")
    for file, shape in [("frozen.npz", [8, 3]), ("other.npz", [3, 8])]:
        arrays = {"shape": np.array(shape), "x": normal(4, 6)}
        np.savez(file, **arrays) if by_name else np.savez(file, *arrays.values())
    np.save("x.npy", normal(4, 6, seed=1))
    frozen = ["--freeze=frozen.npz", "--npu-only", "--layers"]
    assert "raised 1 of 1" in compile_model(*frozen, "--precision=auto", "--tolerance=1e-4")
    assert "PASS" in compile_model(*frozen, "--inputs=x.npy")
    assert '"shape" differs' in compile_model(*frozen, "--inputs=other.npz", status=2)


@once
def test_a_model_in_text_form_can_be_checked():
    Path("model.onnxtxt").write_text("""<ir_version: 10, opset_import: ["" : 20]>
        text (float[4,2] x) => (float[4,2] y) <float[2] w = {2, -3}> { p = Mul(x, w)  y = Tanh(p) }
    """)
    printed = run("deploy-compile", "model.onnxtxt", "--check", "--layers")
    assert "PASS" in printed and list(layers_in(printed)) == ["Tanh_1"]


@once
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda y: np.where(y == y.max(), np.nan, y), "nan"),
        (lambda y: y.reshape(6, -1), "shape"),
        (np.zeros_like, "above"),
        (lambda y: y * [1, 1, 1, 1, 0.5, 1], "index 4 of axis 1"),
    ],
    ids=["NaN", "shape", "zeros", "scores"],
)
def test_nothing_wrong_passes_by_accident(spoil, cause):
    text = "(float[100,6] x) => (float[100,6] y) { s = Sigmoid(x)  y = Mul(s, scale) }"
    model = model_from(text, scale=np.float32([640, 640, 640, 640, 1, 1]))
    onnx.save(model, "model.onnx")
    compile_model()
    inputs = {"x": normal(100, 6)}
    np.savez("in.npz", **inputs)
    np.savez("expected.npz", y=spoil(reference(model, inputs)[0]))
    assert cause in run(
        "deploy-run", "model.npu", "--inputs=in.npz", "--expect=expected.npz", status=1
    )


@once
def test_an_output_whose_scores_are_lost_fails_despite_its_cosine():
    """The model adds 1000 to the scores and takes it off again, which in bf16 leaves nothing."""
    text = """(float[100,6] x) => (float[100,6] y) { y = Sub(x, offset) }"""
    offset = np.float32([0, 0, 0, 0, 1000, 1000])
    onnx.save(model_from(text, offset=offset), "model.onnx")
    boxes = np.random.default_rng(0).uniform(0, 1, (100, 6)) * [640, 640, 640, 640, 0.2, 0.2]
    np.savez("in.npz", x=(boxes + offset).astype(np.float32))
    printed = compile_fast("--check", "--inputs=in.npz", status=1)
    assert "cosine 0.99999" in printed and "index 4 of axis 1 is all zeros" in printed


# By layer

# `shift` leaves its result near 300, where bf16 has steps of 2, and `centre` takes the 300 off.
CANCELLING = model_from(
    """(float[32,64] x) => (float[32,64] y) {
        [first] a = MatMul(x, w1)
        [relu] b = Relu(a)
        [second] c = MatMul(b, w2)
        [shift] d = Add(c, large)
        wide = Concat<axis = 1>(d, d)
        [centre] e = Sub(wide, large)
        [third] f = MatMul(e, w3)
        [fourth] y = MatMul(f, w1)
    }""",
    w1=normal(64, 64, scale=0.125),
    w2=normal(64, 64, seed=1, scale=0.125),
    w3=normal(128, 64, scale=0.1),
    large=np.float32(300),
)


def test_layers_name_the_first_that_breaks_the_tolerance():
    onnx.save(CANCELLING, "model.onnx")
    x = normal(32, 64)
    np.savez("in.npz", x=x)
    printed = compile_fast("--check", "--layers", "--inputs=in.npz", status=1)
    layers = layers_in(printed)
    assert [name for name, (*_, fails) in layers.items() if fails] == ["centre", "third", "fourth"]
    assert 'the first layer that breaks the tolerance is "centre"' in printed
    assert "relu (MatMul, Relu)" in printed and "note" not in printed
    # Only one layer is at fault: those after it are good when they get the reference's values.
    assert [name for name, (alone, *_) in layers.items() if alone > 0.03] == ["centre"]
    assert layers["relu"][0] == layers["relu"][1]
    final = relative_l2(run_bundle({"x": x})[0], reference(CANCELLING, {"x": x})[0])
    assert layers["fourth"][1] == pytest.approx(final, rel=0.01)


@once
def test_layers_show_what_is_stored_and_not_a_wider_copy():
    text = """(float[16,64] x) => (float[16,64] y, float[16,64] z) {
        [scale] s = Mul(x, third)
        [left] y = Neg(s)
        [right] z = Abs(s)
    }"""
    onnx.save(model_from(text, third=np.float32(1 / 3)), "model.onnx")
    x = to_bf16(normal(16, 64))
    np.savez("in.npz", x=x)
    rounding = relative_l2(to_bf16(x / 3), x / 3)
    layers = layers_in(compile_fast("--layers", "--inputs=in.npz"))
    assert layers["scale"][:2] == pytest.approx((rounding, rounding), rel=0.01)


def encoder_layer():
    """Merged projections, attention and a LayerNorm that are written out, and a CPU node before."""
    text = """(int64[16] ids) => (float[16,64] y) {
        [embed] x = Gather(table, ids)
        [norm] n = LayerNormalization(x, ones)
        [query] q = MatMul(n, wq)
        [key] k = MatMul(n, wk)
        [value] v = MatMul(n, wv)
        kt = Transpose(k)
        [scores] s = MatMul(q, kt)
        [softmax] p = Softmax(s)
        [mix] m = MatMul(p, v)
        [out] o = MatMul(m, wq)
        [residual] r = Add(o, n)
        mean = ReduceMean(r, last)
        centred = Sub(r, mean)
        squares = Mul(centred, centred)
        variance = ReduceMean(squares, last)
        padded = Add(variance, epsilon)
        deviation = Sqrt(padded)
        [renorm] y = Div(centred, deviation)
    }"""
    # A few large channels, as in a real encoder, make it matter that operands are split.
    table = normal(50, 64) * np.where(np.arange(64) % 8 == 0, 20, 1).astype(np.float32)
    weights = {f"w{n}": normal(64, 64, seed=ord(n), scale=0.05) for n in "qkv"}
    constants = {"ones": np.ones(64, np.float32), "last": [-1], "epsilon": np.float32(1e-5)}
    return model_from(text, table=table, **weights, **constants)


@once
def test_layers_are_those_of_the_real_bundle():
    onnx.save(encoder_layer(), "model.onnx")
    printed = compile_model("--layers")
    layers = layers_in(printed)
    assert {"embed", "norm", "query", "key", "value", "mix", "renorm"} <= set(layers)
    assert "(MatMul, Softmax, MatMul)" in printed and "embed (Gather; on the CPU)" in printed
    assert "no layer breaks" in printed and "note" not in printed
    assert all(0 < alone < 0.015 for name, (alone, *_) in layers.items() if name != "embed")


@once
def test_looking_at_a_gated_layer_does_not_change_it():
    text = """(float[16,64] x) => (y) {
        gate = MatMul(x, w)  up = MatMul(x, u)
        s = Sigmoid(gate)  swish = Mul(gate, s)  gated = Mul(swish, up)
        y = MatMul(gated, w)
    }"""
    weights = {name: normal(64, 64, seed=ord(name), scale=0.125) for name in "wu"}
    onnx.save(model_from(text, **weights), "model.onnx")
    assert "note" not in compile_model("--layers")


@once
def test_layers_of_a_quantised_model_with_several_shapes():
    text = """(float[batch,64] x) => (float[?,64] y) {
        [round] h = Tanh(x)
        [repeat] t = Concat<axis = 0>(h, h)
        [quantise] q = QuantizeLinear(t, step, zero)
        [first] a = QLinearMatMul(q, step, zero, w, fine, none, step, zero)
        [second] b = QLinearMatMul(a, step, zero, w, fine, none, step, zero)
        [dequantise] y = DequantizeLinear(b, step, zero)
    }"""
    w = np.random.default_rng(0).integers(-100, 100, (64, 64), np.int8)
    scales = {"step": np.float32(0.04), "fine": np.float32(0.002)}
    onnx.save(model_from(text, w=w, zero=np.uint8(128), none=np.int8(0), **scales), "model.onnx")
    printed = compile_model("--layers", "--dim=batch=8,24")
    layers = layers_in(printed)
    assert float(re.search(r"ONNX Runtime itself moves by (\S+)%", printed)[1]) > 0.2
    # Rounding to bf16 tips some steps, and a product that is fed the reference's tips only ties.
    assert "no layer breaks" in printed and layers["first"][1] > 0.002
    assert all(layers[name][0] < layers[name][1] / 5 for name in ["first", "dequantise"])


@once
def test_layers_of_a_qdq_block_are_the_integers_that_it_stores():
    def requantise(value):
        return f"""{value}_q = QuantizeLinear({value}, step, zero)
            {value}_d = DequantizeLinear({value}_q, step, zero)"""

    text = f"""(float[1,16,16,16] x) => (y_d) {{
        w = DequantizeLinear(integers, fine)
        {requantise("x")}
        [pool] p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x_d)  {requantise("p")}
        a = Conv<pads = [1, 1, 1, 1]>(p_d, w)  {requantise("a")}
        b = Conv<pads = [1, 1, 1, 1]>(a_d, w)  {requantise("b")}
        y = Add(b_d, p_d)  {requantise("y")}
    }}"""
    integers = np.random.default_rng(0).integers(-100, 100, (16, 16, 3, 3), np.int8)
    scales = {"step": np.float32(0.0417), "fine": np.float32(0.00093)}
    onnx.save(model_from(text, integers=integers, zero=np.uint8(128), **scales), "model.onnx")
    printed = compile_model("--layers")
    layers = layers_in(printed)
    assert len(layers) == 3 and "note" not in printed
    assert all(alone < 0.002 for name, (alone, *_) in layers.items() if name != "pool")


@once
def test_layers_of_a_model_with_state():
    text = """(float[8,32] x, float[8,32] past) => (float[8,32] y, float[8,32] present) {
        [project] p = MatMul(x, w)
        [gate] g = MatMul(p, w)
        [update] present = Add(g, past)
        [read] y = MatMul(present, w)
    }"""
    onnx.save(model_from(text, w=normal(32, 32, scale=0.2)), "model.onnx")
    printed = compile_model("--layers", "--state=past=present")
    assert list(layers_in(printed)) == ["project", "read"] and "note" not in printed


@once
def test_layers_tell_a_nodes_results_apart():
    text = "(float[4,64] x) => (values, places) { m = MatMul(x, w)  values, places = TopK(m, k) }"
    onnx.save(model_from(text, w=normal(64, 64), k=[2]), "model.onnx")
    printed = compile_model("--layers", "--integer-tolerance=0.5")
    assert re.findall(r'its result "(\w+)"', printed) == ["values", "places"]


@once
def test_only_the_outputs_decide_the_verdict():
    text = """(float[8,64] x) => (y) {
        [centre] small = Sub(x, offset)
        [product] p = MatMul(small, w)
        y = Add(p, offset)
    }"""
    onnx.save(model_from(text, offset=np.float32(1000), w=normal(64, 64)), "model.onnx")
    np.savez("near.npz", x=1000 + normal(8, 64))
    printed = compile_fast("--layers", "--inputs=near.npz")
    assert 'tolerance is "centre"' in printed and "later layers lessen that error" in printed


@once
def test_nodes_of_one_name_can_be_checked():
    text = "(float[8,32] x) => (y) { [same] a = MatMul(x, w)  [same] y = MatMul(a, w) }"
    onnx.save(model_from(text, w=normal(32, 32)), "model.onnx")
    assert list(layers_in(compile_model("--layers"))) == ["same"]


# Precision and placement by node


@once
@pytest.mark.parametrize(
    ("node", "choice"),
    [
        ("MatMul(x, w)", "node"),
        ("Exp(x)", "Exp"),
        ("Softmax(x)", "node"),
        ("LayerNormalization(x, ones)", "LayerNormalization"),
        ("Slice(x, one, end, one)", "node"),
    ],
)
def test_one_node_or_op_type_gets_high_precision(node, choice):
    text = f"(float[16,64] x) => (y, other) {{ [node] y = {node}  other = Tanh(z) }}"
    constants = {"w": normal(64, 64), "ones": np.ones(64, np.float32), "one": [1], "end": [33]}
    model = model_from(text.replace(" x)", " x, float[16,64] z)", 1), **constants)
    onnx.save(model, "model.onnx")
    inputs = {"x": normal(16, 64), "z": normal(16, 64, seed=1)}
    assert "compile: warning" not in compile_model(f"--precision={choice}=high")
    raised, other = map(relative_l2, run_bundle(inputs), reference(model, inputs))
    assert raised < 2e-4 and other > 5e-4


@once
def test_a_choice_that_raises_nothing_gets_a_warning():
    onnx.save(encoder_layer(), "model.onnx")
    assert 'warning: --precision names "embed"' in compile_model("--precision=embed=high")
    # A part of a LayerNorm that the graph writes out raises the whole.
    assert "warning" not in compile_model("--precision=Sqrt=high")


@once
@pytest.mark.parametrize(("choice", "moved"), [("centre", {"Sub"}), ("Relu", {"Relu"})])
def test_one_node_or_op_type_moves_to_the_cpu(choice, moved):
    onnx.save(CANCELLING, "model.onnx")
    printed = compile_model("--cpu", choice, "--layers", status=None)
    assert ops_on(dc.Bundle("model.npu"), "cpu") == moved
    assert f"({moved.pop()}; on the CPU)" in printed and "2 dispatches" in printed


# Automatic precision


def detector():
    """Three convolutions, and a head that adds small offsets to anchors of up to 640 pixels."""
    text = """(float[1,8,20,20] image) => (float[1,6,400] found) {
        [conv1] a = Conv<pads = [1, 1, 1, 1]>(image, w1)
        [relu1] b = Relu(a)
        [conv2] c = Conv<pads = [1, 1, 1, 1]>(b, w2)
        [relu2] d = Relu(c)
        [head] e = Conv(d, w3)
        cells = Reshape(e, flat)
        near, far, logits = Split<axis = 1, num_outputs = 3>(cells)
        [corner1] p = Sub(anchors, near)
        [corner2] q = Add(anchors, far)
        [sum] twice = Add(p, q)
        [centre] middle = Mul(twice, half_stride)
        [extent] span = Sub(q, p)
        [size] size = Mul(span, stride)
        [score] scores = Sigmoid(logits)
        found = Concat<axis = 1>(middle, size, scores)
    }"""
    anchors = np.mgrid[:20, :20].reshape(1, 2, 400).astype(np.float32) + 0.5
    return model_from(
        text,
        w1=normal(16, 8, 3, 3, scale=0.15),
        w2=normal(16, 16, 3, 3, scale=0.1),
        w3=normal(6, 16, 1, 1, scale=0.03),
        flat=[1, 6, 400],
        anchors=anchors,
        stride=np.float32(32),
        half_stride=np.float32(16),
    )


def test_auto_raises_only_a_detectors_box_arithmetic():
    model, inputs = detector(), {"image": normal(1, 8, 20, 20)}
    onnx.save(model, "model.onnx")
    np.savez("in.npz", **inputs)

    def worst_pixels():
        return np.abs(run_bundle(inputs)[0] - reference(model, inputs)[0]).max()

    compile_fast()
    assert worst_pixels() > 2
    # Only the emulator's times are the same in every run.
    flags = ["--inputs=in.npz", "--max-error=0.5", "--device=emulator"]
    printed = compile_fast("--precision=auto", *flags)
    assert worst_pixels() <= 0.5 and "PASS" in printed
    raised = json.loads(Path("model.npu/manifest.json").read_text())["options"]["precise"]
    assert raised and set(raised) <= {"corner1", "corner2", "sum", "centre", "extent", "size"}
    chosen, default, everything = map(float, re.findall(r"([\d.]+) ms", printed)[:3])
    assert max(default, chosen) < everything


@once
def test_auto_raises_no_layer_that_is_not_needed():
    onnx.save(CANCELLING, "model.onnx")
    printed = compile_fast("--precision=auto")
    raised = json.loads(Path("model.npu/manifest.json").read_text())["options"]["precise"]
    assert "PASS" in printed and raised and set(raised) <= {"second", "shift", "centre"}
    assert "no layer needs to be raised" in compile_fast(
        "--precision=auto", *(f"--precision={node}=high" for node in raised)
    )


@once
def test_an_error_that_only_the_state_holds_is_found_and_fixed():
    text = """(float[8,32] x, float[8,32] past) => (float[8,32] y, float[8,32] present) {
        [read] y = Add(x, past)
        [product] p = MatMul(x, w)
        [shift] q = Add(p, large)
        wide = Concat<axis = 1>(q, q)
        [centre] r = Sub(wide, large)
        [update] present = MatMul(r, u)
    }"""
    weights = {"w": normal(32, 32, scale=0.2), "u": normal(64, 32, scale=0.2)}
    onnx.save(model_from(text, **weights, large=np.float32(300)), "model.onnx")
    assert "runs in a row" in compile_fast("--check", "--state=past=present", status=1)
    assert "PASS" in compile_fast("--precision=auto", "--state=past=present")


@once
def test_auto_says_when_no_choice_would_do():
    onnx.save(CANCELLING, "model.onnx")
    printed = compile_model("--precision=auto", "--tolerance=1e-7", status=1)
    assert "fail even with all of them raised" in printed
    printed = compile_model("--check", "--tolerance=1e-7", status=1)
    assert "not pass with --precision high either" in printed and "auto" not in printed


@once
def test_auto_is_never_slower_than_raising_everything():
    """Only `a` needs precision, but the kernels of both precisions fill two core programs."""
    ops = ["Tanh", "Erf", "Sigmoid", "Softplus", "Gelu", "Elu", "Log"]
    nodes = " ".join(f"{v}{n + 1} = {op}({v}{n})" for v in "ab" for n, op in enumerate(ops))
    text = f"(float[8,64] a0, float[8,64] b0) => (y, b7) {{ {nodes}  y = Mul(a7, large) }}"
    onnx.save(model_from(text, large=np.float32(3000)), "model.onnx")
    printed = compile_model("--precision=auto", "--max-error=0.2")
    assert "would pass too" in printed
    chosen, _, everything, fewest = map(float, re.findall(r"([\d.]+) ms", printed)[:4])
    assert chosen <= everything * 1.02 < fewest
