"""Values that are only moved, selected or compared keep all their bits, and a state can count."""

import deploy_compile as dc
import numpy as np
import pytest
from harness import model_from, normal, reference

precisions = pytest.mark.parametrize("precision", ["default", "high"])


def expect_exact(model, device, precision, **inputs):
    bundle = dc.compile(model, precision=precision, npu_only=True)
    results = dc.Session(bundle, device).run(None, inputs)
    for result, expected in zip(results, reference(model, inputs), strict=True):
        np.testing.assert_array_equal(result, expected, strict=True)


SENTINEL = "(float[4] x) => (float[4] y) { gap = Equal(x, missing)  y = Where(gap, zero, x) }"


@pytest.mark.parametrize(("precision", "second"), [("default", 0), ("high", 0), ("fast", -9984)])
def test_a_sentinel_is_found(device, precision, second):
    model = model_from(SENTINEL, missing=np.float32(-9999), zero=np.float32(0))
    bundle = dc.compile(model, precision=precision)
    assert bundle.manifest["options"]["precision"] == precision
    (y,) = dc.Session(bundle, device).run(None, {"x": np.float32([1, -9999, 2, 3])})
    assert y.tolist() == [1, second, 2, 3]


@precisions
@pytest.mark.parametrize("op", ["Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"])
@pytest.mark.parametrize("limit", [np.float32(0.7), normal(3, 64)], ids=["number", "tensor"])
def test_neighbouring_floats_compare_as_they_are(device, precision, op, limit):
    model = model_from(f"(float[3,64] x) => (bool[3,64] y) {{ y = {op}(x, limit) }}", limit=limit)
    x = np.broadcast_to(limit, (3, 64))
    x = np.stack([np.nextafter(x[0], -np.inf), x[1], np.nextafter(x[2], np.inf)])
    expect_exact(model, device, precision, x=x)


MOVES = {
    "transpose": "y = Transpose(x)",
    "concat": "c = Concat<axis = 0>(x, table)  t = Transpose(c)  y = Concat<axis = 1>(t, t)",
    "relu": "y = Relu(x)",
    "clip": "n = Neg(x)  a = Abs(table)  y = Min(n, a)",
    "maximum": "t = Transpose(x)  y = ReduceMax(t, axes)",
    "pool": "r = Reshape(x, image)  y = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(r)",
    "where": "g = Greater(x, table)  y = Where(g, x, table)",
    "threshold": "y = ThresholdedRelu<alpha = 0.3>(x)",
}


@precisions
@pytest.mark.parametrize("name", MOVES)
def test_a_value_that_is_only_moved_or_selected_arrives_as_it_was(device, precision, name):
    constants = {"table": normal(16, 64)[::-1].copy(), "axes": [1], "image": [1, 16, 8, 8]}
    model = model_from(f"(float[16,64] x) => (float[] y) {{ {MOVES[name]} }}", **constants)
    expect_exact(model, device, precision, x=normal(16, 64))


@precisions
def test_argmax_tells_values_apart_that_bf16_does_not(device, precision):
    text = "(float[4,64] x) => (int64[4] y) { y = ArgMax<axis = 1, keepdims = 0>(x) }"
    x = 1000 + normal(4, 64) / 100
    (y,) = dc.Session(dc.compile(model_from(text), precision=precision), device).run(None, {"x": x})
    assert y.tolist() == x.argmax(1).tolist()


@precisions
@pytest.mark.parametrize("top", ["top, index = TopK(s, one)", "top = ReduceMax(s, one)"])
def test_each_row_of_scores_has_its_maximum(device, precision, top):
    text = f"""(float[64,64] x) => (float[64,8] y) {{
        s = MatMul(x, w)  {top}  chosen = GreaterOrEqual(s, top)
        weights = Cast<to = 1>(chosen)  y = MatMul(weights, ones) }}"""
    model = model_from(text, w=normal(64, 32), one=[1], ones=np.ones((32, 8), np.float32))
    (y,) = dc.Session(dc.compile(model, precision=precision), device).run(
        None, {"x": normal(64, 64)}
    )
    assert (y == 1).all()


NORMALISATIONS = {
    "layer": ([4, 768], "y = LayerNormalization<epsilon = 1e-12>(x, ones)"),
    "instance": ([1, 2, 300, 300], "y = InstanceNormalization(x, scale, bias)"),
    "odd": ([3, 2, 7, 11], "y = InstanceNormalization<epsilon = 1e-12>(x, scale, bias)"),
    "written out": ([5, 100], "m = ReduceMean(x, last)  y = Sub(x, m)"),
}


@precisions
@pytest.mark.parametrize("name", NORMALISATIONS)
def test_a_flat_row_less_its_mean_is_zero(device, precision, name):
    shape, nodes = NORMALISATIONS[name]
    ones = np.ones(768, np.float32)
    text = f"(float{shape} x) => (float[] y) {{ {nodes} }}"
    model = model_from(text, ones=ones, scale=ones[:2], bias=0 * ones[:2], last=[-1])
    session = dc.Session(dc.compile(model, precision=precision, npu_only=True), device)
    for value in [1, 200, -3.5, 2**-10]:
        assert not session.run(None, {"x": np.full(shape, value, np.float32)})[0].any()


ANGLES = {
    "product": "a = Mul(position, frequency)",
    "outer product": "a = MatMul(position, frequency)",
    "doubled": "h = Mul(position, frequency)  a = Concat<axis = 1>(h, h)",
}


@precisions
@pytest.mark.parametrize("kind", ["float", "int32"])
@pytest.mark.parametrize("angles", ANGLES)
def test_large_angles_keep_their_last_bits(device, precision, kind, angles):
    text = f"""({kind}[4,1] x) => (float[] y) {{ position = Cast<to = 1>(x)  {ANGLES[angles]}
        s = Sin(a)  c = Cos(a)  y = Concat<axis = 1>(s, c) }}"""
    frequency = np.float32([[1, 0.75, *10000 ** -np.linspace(0.01, 1, 30)]])
    model = model_from(text, frequency=frequency)
    inputs = {"x": np.array([[3], [937], [40_000], [130_001]], kind.replace("float", "float32"))}
    bundle = dc.compile(model, precision=precision, npu_only=True)
    (y,) = dc.Session(bundle, device).run(None, inputs)
    (expected,) = reference(model, inputs)
    np.testing.assert_allclose(y[:2], expected[:2], atol=2**-11)
    # Near 130,000 the reference's own angles have steps of 1/128.
    np.testing.assert_allclose(y[2:], expected[2:], atol=2**-6)


@pytest.mark.parametrize(
    "update", ["next = Add(n, step)", "t = Transpose(n)  s = Add(t, step)  next = Transpose(s)"]
)
def test_a_state_counts_beyond_the_bits_of_bf16(device, update):
    text = f"""(float[8,8] n, float[8,8] step) => (float[8,8] next, float[8,8] y) {{
        {update}  y = Neg(next) }}"""
    session = dc.Session(dc.compile(model_from(text), state={"n": "next"}), device)
    for step in [512, *[1] * 88]:
        (y,) = session.run(["y"], {"step": np.full((8, 8), step, np.float32)})
    assert (y == -600).all()
