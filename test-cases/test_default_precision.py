"""With no flag and no sample, inputs of the ranges that people really have give right answers."""

import deploy_compile as dc
import numpy as np
import onnx
import pytest
from harness import model_from, normal, once, reference, relative_l2, run

SCALES = np.float32([5e4, 10, 1, 1, 3e3, 0.1, 1, 200])
BOUND = 0.015


def outputs_of(model, device, inputs, **options):
    return dc.Session(dc.compile(model, npu_only=True, **options), device).run(None, inputs)


def error_of(model, device, inputs, **options):
    return relative_l2(outputs_of(model, device, inputs, **options), reference(model, inputs))


def scaled_features(kind="matmul", rows=32):
    """A model whose weights undo the scales of its features, and inputs for it."""
    x, w = normal(rows, 8) * SCALES, normal(8, 24) / SCALES[:, None]
    if kind == "conv":
        text = "(float[1,8,4,8] x) => (float[] y) { y = Conv(x, w) }"
        return model_from(text, w=w.T.reshape(24, 8, 1, 1)), {"x": x.T.reshape(1, 8, 4, 8)}
    body, w = {
        "matmul": ("y = MatMul(x, w)", w),
        "gemm": ("g = Gemm<transB = 1>(x, w)  y = Tanh(g)", w.T),
    }[kind]
    return model_from(f"(float[{rows},8] x) => (float[] y) {{ {body} }}", w=w), {"x": x}


def scaler():
    text = """(float[32,8] x) => (float[] y) {
        centred = Sub(x, mean)  scaled = Div(centred, deviation)  y = MatMul(scaled, w)
    }"""
    model = model_from(text, mean=300 * SCALES, deviation=SCALES, w=normal(8, 24))
    return model, {"x": (300 + normal(32, 8)) * SCALES}


def inner_offset():
    text = """(float[32,64] x) => (float[] y) {
        a = MatMul(x, w)  shifted = Add(a, offset)  both = Concat<axis = 0>(shifted, shifted)
        centred = Sub(both, offset)  y = MatMul(centred, w)
    }"""
    model = model_from(text, w=normal(64, 64, scale=1 / 8), offset=np.float32(300))
    return model, {"x": normal(32, 64, seed=1)}


def raw_pixels():
    """Filters that sum to zero see only the small differences between bright pixels."""
    edges = normal(16, 3, 3, 3, scale=0.01)
    edges -= edges.mean((1, 2, 3), keepdims=True)
    text = "(float[1,3,32,32] x) => (float[] y) { a = Conv(x, edges)  r = Relu(a)  y = Conv(r, w) }"
    model = model_from(text, edges=edges, w=normal(8, 16, 1, 1))
    return model, {"x": np.round(200 + normal(1, 3, 32, 32, scale=4))}


def deep():
    layers = "".join(f"m{n} = MatMul(h{n}, w{n})  h{n + 1} = Relu(m{n})  " for n in range(24))
    weights = {f"w{n}": normal(64, 64, seed=n, scale=0.18) for n in range(24)}
    text = f"(float[16,64] h0) => (float[] h24) {{ {layers} }}"
    return model_from(text, **weights), {"h0": normal(16, 64)}


CASES = {
    "matmul": scaled_features,
    "gemm": lambda: scaled_features("gemm"),
    "conv": lambda: scaled_features("conv"),
    "scaler": scaler,
    "inner offset": inner_offset,
    "raw pixels": raw_pixels,
    "deep": deep,
}


@pytest.mark.parametrize("name", CASES)
def test_the_default_is_right_where_fast_is_not(device, name):
    model, inputs = CASES[name]()
    assert (
        error_of(model, device, inputs) < BOUND < error_of(model, device, inputs, precision="fast")
    )


@pytest.mark.parametrize("name", ["matmul", "conv", "scaler"])
def test_high_precision_is_right_too(device, name):
    model, inputs = CASES[name]()
    assert error_of(model, device, inputs, precision="high") < BOUND


@once
@pytest.mark.parametrize("name", ["matmul", "scaler"])
def test_the_check_tries_the_ranges_that_the_graph_suggests(name):
    model, _ = CASES[name]()
    assert "the ranges that the graph suggests" in str(dc.compile(model, check=True).check_result)
    with pytest.raises(dc.CheckError):
        dc.compile(model, precision="fast", check=True)


@once
@pytest.mark.parametrize(
    "body", ["gap = Equal(x, missing)  y = Where(gap, rate, x)", "a = Mul(x, rate)  y = Sin(a)"]
)
def test_the_check_tries_compared_constants_and_large_angles(body):
    text = f"(float[64] x) => (float[64] y) {{ {body} }}"
    model = model_from(text, missing=np.float32(-9999), rate=np.float32(0.75))
    dc.compile(model, check=True)
    with pytest.raises(dc.CheckError):
        dc.compile(model, precision="fast", check=True)


@once
def test_the_check_runs_a_state_until_it_would_drift():
    text = """(float[4] x, float[4] n) => (float[4] y, float[4] next) {
        next = Add(n, one)  y = Mul(next, x)
    }"""
    model = model_from(text, one=np.float32(1))
    dc.compile(model, state={"n": "next"}, check=True)
    with pytest.raises(dc.CheckError, match="runs in a row"):
        dc.compile(model, state={"n": "next"}, precision="fast", check=True)


@pytest.mark.parametrize("body", ["Softmax(x)", "LayerNormalization(x, ones)", "Sub(x, z)"])
def test_inputs_keep_their_differences_whatever_their_offset(device, body):
    text = f"(float[8,64] x, float[8,64] z) => (float[] y) {{ y = {body} }}"
    inputs = {"x": 300 + normal(8, 64), "z": 300 + normal(8, 64, seed=1)}
    assert error_of(model_from(text, ones=np.ones(64, np.float32)), device, inputs) < BOUND


def test_a_count_that_is_rounded_up_is_the_references(device):
    text = """(float[200,64] x) => (float[] y) {
        h = MatMul(x, w)  r = Tanh(h)  l = MatMul(r, u)  frames = Exp(l)  y = Ceil(frames)
    }"""
    model = model_from(text, w=normal(64, 64, scale=0.1), u=normal(64, 1, scale=0.2))
    assert error_of(model, device, {"x": normal(200, 64)}) == 0


@pytest.mark.parametrize("width", [8, 100, 512])
def test_a_flat_row_of_any_value_is_normalised_to_zeros(device, width):
    text = f"(float[4,{width}] x) => (float[] y) {{ y = LayerNormalization(x, ones) }}"
    x = np.float32([[200.123], [0.7], [-3.3], [1]]).repeat(width, 1)
    (y,) = outputs_of(model_from(text, ones=np.ones(width, np.float32)), device, {"x": x})
    assert np.abs(y).max() < 0.02


def difference():
    """Nothing in this graph tells that its inputs nearly cancel."""
    model = model_from("(float[64] a, float[64] b) => (float[64] y) { y = Add(a, b) }")
    return model, {"a": 1000 + normal(64), "b": normal(64, seed=1) - 1000}


@pytest.mark.parametrize("classes", [500, 7001])
def test_a_softmax_that_is_sure_of_every_generated_input(device, classes):
    """As a text recogniser is sure that noise is blank."""
    text = """(float[64,64] x, float[64,1] noise) => (float[] y) {
        p = MatMul(x, v)  h = Relu(p)  q = MatMul(h, w)
        a = Abs(noise)  root = Sqrt(a)  r = Sqrt(root)  b = Mul(r, blank)
        s = Add(q, b)  y = Softmax(s) }"""
    weights = {"v": normal(64, 128, scale=1 / 8), "w": normal(128, classes)}
    model = model_from(text, blank=np.eye(1, classes, dtype=np.float32) * 150, **weights)
    inputs = {"x": normal(64, 64), "noise": np.zeros((64, 1), np.float32)}
    assert (
        error_of(model, device, inputs) < BOUND < error_of(model, device, inputs, precision="fast")
    )


def test_samples_are_used_if_given(device):
    model, inputs = difference()
    session = dc.Session(dc.compile(model, inputs=inputs), device)
    assert relative_l2(session.run(None, inputs), reference(model, inputs)) < 1e-6


@once
def test_the_command_takes_samples_without_a_check(tmp_path):
    model, inputs = difference()
    onnx.save(model, tmp_path / "m.onnx")
    np.savez(tmp_path / "in.npz", **inputs)
    run("deploy-compile", tmp_path / "m.onnx", "--inputs", tmp_path / "in.npz")
    bundle = dc.Bundle(tmp_path / "m.npu")
    assert dc.check(bundle, model, inputs=inputs, layers=False, tolerance=1e-6).passed

    np.savez(tmp_path / "in.npz", a=inputs["a"][:5], b=inputs["b"])
    said = run("deploy-compile", tmp_path / "m.onnx", "--inputs", tmp_path / "in.npz", status=2)
    assert '"a" has the shape 5' in said


@once
def test_a_node_that_cannot_be_mended_is_named_with_its_remedy(tmp_path):
    weights = normal(2048, 1024) / np.resize(SCALES, (2048, 1))
    model = model_from("(float[128,2048] x) => (float[] y) { [wide] y = MatMul(x, w) }", w=weights)
    with pytest.warns(RuntimeWarning, match='node "wide".* off. --cpu'):
        dc.compile(model)
    onnx.save(model, tmp_path / "m.onnx")
    assert 'warning: node "wide"' in run("deploy-compile", tmp_path / "m.onnx")
    assert "warning: node" not in run("deploy-compile", tmp_path / "m.onnx", "--cpu", "wide")


@pytest.mark.parametrize("precision", ["default", "high"])
def test_a_logarithm_gets_the_small_results_of_a_product(device, precision):
    text = "(float[1,2] x) => (float[] y) { p = MatMul(x, w)  y = Log(p) }"
    model = model_from(text, w=np.float32([[1, 0], [0, 1]]))
    (y,) = outputs_of(model, device, {"x": np.float32([[1000, 0.001]])}, precision=precision)
    np.testing.assert_allclose(y, [[6.908, -6.908]], atol=1e-3)


@pytest.mark.parametrize("precision", ["default", "high"])
def test_the_log_spectrum_of_a_pure_tone(device, precision):
    time = np.arange(128)
    turns = np.outer(np.arange(1, 33), time) / 128
    waves = np.concatenate([np.cos(2 * np.pi * turns), np.sin(2 * np.pi * turns)])
    text = """(float[1,1,640] x) => (float[] y) {
        z = Conv<strides = [64]>(x, w)  p = Reshape(z, parts)
        e = ReduceSumSquare<keepdims = 0>(p, axes)  power = Transpose<perm = [0, 2, 1]>(e)
        m = MatMul(power, bands)  f = Add(m, floor)  y = Log(f)
    }"""
    model = model_from(
        text,
        w=(waves * np.hanning(128))[:, None].astype(np.float32),
        parts=[1, 2, 32, 9],
        axes=[1],
        bands=np.eye(16, dtype=np.float32).repeat(2, 0),
        floor=np.float32(1e-10),
    )
    tone = np.sin(0.3 * np.arange(640)) + normal(640, scale=1e-4)
    inputs = {"x": tone.astype(np.float32).reshape(1, 1, 640)}
    assert error_of(model, device, inputs, precision=precision) < 1e-3


@pytest.mark.parametrize(
    ("mode", "size"), [("nearest", 137), ("linear", 137), ("linear", 110), ("cubic", 61)]
)
def test_a_pixel_that_is_not_finite_stays_where_it_is_in_a_resize(device, mode, size):
    text = f'(float[1,1,100,100] x) => (float[] y) {{ y = Resize<mode = "{mode}">(x, , , sizes) }}'
    model = model_from(text, sizes=[1, 1, size, size])
    x = normal(1, 1, 100, 100)
    x[0, 0, 50, 50], x[0, 0, 20, 70], x[0, 0, 80, 11] = np.inf, -np.inf, np.nan
    (y,), (expected,) = outputs_of(model, device, {"x": x}), reference(model, {"x": x})
    np.testing.assert_allclose(y, expected, atol=0 if mode == "nearest" else 0.02)


@pytest.mark.parametrize("body", ["p = MatMul(x, w)", "r = LeakyRelu(x)  p = MatMul(r, w)"])
def test_a_nan_on_its_way_to_a_product_is_an_error(device, body):
    model = model_from(
        f"(float[4,8] x) => (float[] y) {{ {body}  y = Sigmoid(p) }}", w=normal(8, 8)
    )
    session = dc.Session(dc.compile(model), device)
    x = normal(4, 8)
    with pytest.raises(dc.InputError, match='"x" holds NaN'):
        session.run(None, {"x": np.where(np.eye(4, 8), np.nan, x)})
    assert relative_l2(session.run(None, {"x": x}), reference(model, {"x": x})) < BOUND


def test_a_model_that_replaces_nan_gets_it(device):
    text = "(float[4,8] x) => (float[] y) { n = IsNaN(x)  c = Where(n, zero, x)  y = MatMul(c, w) }"
    model = model_from(text, zero=np.float32(0), w=normal(8, 8))
    assert error_of(model, device, {"x": np.where(np.eye(4, 8), np.nan, normal(4, 8))}) < BOUND


@once
def test_generated_inputs_never_divide_an_integer_by_zero():
    text = """(int64[8] n, float[8] x) => (float[8] y) {
        zero = Sub(n, n)  q = Div(n, zero)  f = Cast<to = 1>(q)  y = Mul(f, x)
    }"""
    assert dc.compile(model_from(text)).manifest["variants"]


def test_a_wide_norm_of_a_row_with_one_huge_channel(device):
    """As a language model's first token has. The error of its square does not average out."""
    text = """(float[8,256] x) => (float[] y) {
        d = Sub(x, mean)  s = Mul(d, d)  m = ReduceMean(s, last)  r = Sqrt(m)  y = Div(d, r) }"""
    model, inputs = model_from(text, last=(1,), mean=normal(256)), {"x": normal(8, 256)}
    inputs["x"][:, 0] *= 1000
    assert error_of(model, device, inputs) < 1e-4
