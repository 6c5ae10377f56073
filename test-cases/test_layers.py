"""Network layers and reductions, in float32, f16 and bf16."""

import deploy_compile as dc
import ml_dtypes
import numpy as np
import pytest
from harness import model_from, normal, reference, relative_l2
from networks import Network


@pytest.mark.parametrize("axis", [-1, 1, 0])
@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax"])
def test_softmax(check, op, axis):
    check(model_from(f"(float[3,10,45] x) => (float[3,10,45] y) {{ y = {op}<axis = {axis}>(x) }}"))


def test_softmax_of_a_wholly_masked_row(execute):
    text = "(float[2,8] x, float[2,8] mask) => (float[2,8] y) { s = Add(x, mask)\n y = Softmax(s) }"
    mask = np.full((2, 8), np.finfo(np.float32).min)
    (y,) = execute(model_from(text), {"x": normal(2, 8), "mask": mask})
    np.testing.assert_allclose(y, 1 / 8, rtol=0.01)


@pytest.mark.parametrize("width", [7, 100, 768])
def test_layer_norm(check, width):
    text = f"(float[11,{width}] x) => (float[11,{width}] y) {{ y = LayerNormalization(x, g, b) }}"
    check(model_from(text, g=normal(width), b=normal(width, seed=1)))


@pytest.mark.parametrize(
    ("attributes", "weights"),
    [
        ("pads = [1, 1, 1, 1]", (12, 6, 3, 3)),
        ("strides = [2, 2]", (9, 6, 1, 1)),
        ("strides = [2, 1], dilations = [1, 2], pads = [0, 1, 2, 1]", (5, 6, 2, 3)),
        ("group = 6, pads = [1, 1, 1, 1]", (6, 1, 3, 3)),
    ],
)
def test_convolution(check, attributes, weights):
    text = f"(float[1,6,11,13] x) => (float[?,?,?,?] y) {{ y = Conv<{attributes}>(x, w, b) }}"
    check(model_from(text, w=normal(*weights), b=normal(weights[0])))


@pytest.mark.parametrize(
    "call",
    [
        "MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>",
        "AveragePool<kernel_shape = [2, 2], strides = [2, 2]>",
        "GlobalAveragePool",
    ],
)
def test_pooling(check, call):
    check(model_from(f"(float[2,20,9,10] x) => (float[?,?,?,?] y) {{ y = {call}(x) }}"))


def test_attention(check):
    text = """(float[2,3,20,16] q, float[2,3,20,16] k, float[2,3,20,16] v) => (float[2,3,20,16] y) {
        kt = Transpose<perm = [0, 1, 3, 2]>(k)
        products = MatMul(q, kt)
        scores = Mul(products, scale)
        shares = Softmax(scores)
        y = MatMul(shares, v)
    }"""
    check(model_from(text, scale=np.float32(0.25)), tolerance=0.025)


@pytest.mark.parametrize("axes", [[2], [0], [0, 2]], ids=str)
@pytest.mark.parametrize("op", ["ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL2"])
def test_reduction(check, op, axes):
    text = f"(float[5,14,37] x) => (float[?,?,?] y) {{ y = {op}(x, axes) }}"
    check(model_from(text, axes=axes))


def test_reduction_to_a_scalar(check):
    model = model_from("(float[300,50] x) => (float y) { y = ReduceSum<keepdims = 0>(x) }")
    check(model, {"x": normal(300, 50) + 1})


NARROW_GRAPHS = {
    "add": "(T[12,40] x) => (T[12,40] y) { y = Add(x, g) }",
    "layer_norm": "(T[12,40] x) => (T[12,40] y) { y = LayerNormalization(x, g, g) }",
    "linear": "(T[12,40] x) => (T[12,40] y) { p = Gemm(x, w, g)\n y = Tanh(p) }",
}


@pytest.mark.parametrize("graph", NARROW_GRAPHS)
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_16_bit_floats(execute, dtype, graph):
    def make(name, wide):
        weights = {"g": normal(40), "w": normal(40, 40, scale=0.2)}
        weights = {key: value.astype(dtype).astype(wide) for key, value in weights.items()}
        return model_from(NARROW_GRAPHS[graph].replace("T[", f"{name}["), **weights)

    x = normal(12, 40).astype(dtype)
    (y,) = execute(make(np.dtype(dtype).name, dtype), {"x": x})
    assert y.dtype == dtype
    (expected,) = reference(make("float", np.float32), {"x": x.astype(np.float32)})
    assert relative_l2(y, expected) <= 0.015


@pytest.mark.parametrize("op", ["ReduceSum", "ReduceMax", "ReduceMean"])
def test_a_long_reduction_to_one_number_takes_two_layers(check, op):
    model = model_from(f"(float[100,30,40] x) => (float[1,1,1] y) {{ a = Abs(x)  y = {op}(a) }}")
    assert dc.emit(model, "layers").count("array.layer") == 2
    check(model)


@pytest.mark.parametrize(("bins", "side"), [(16, 40), (21, 35)])
def test_a_softmax_over_a_few_channels_keeps_pixels_in_its_lanes(check, bins, side):
    net = Network()
    x = net.conv(net.Relu(net.conv(net.input("x", 1, 8, side, side), 8, 32, 3)), 32, 2 * bins)
    model = net.model(y=net.Softmax(net.Reshape(x, np.array([1, 2, bins, -1])), axis=2))
    assert "reduce_lanes" not in dc.emit(model, "tiles")
    check(model)


@pytest.mark.parametrize("op", ["GlobalAveragePool", "GlobalMaxPool"])
def test_a_large_image_of_few_channels_is_pooled_in_two_steps(check, op):
    net = Network()
    model = net.model(y=getattr(net, op)(net.Relu(net.conv(net.input("x", 1, 8, 70, 90), 8, 24))))
    assert dc.emit(model, "layers").count("array.reduce") == 2
    check(model)


def test_a_norm_that_repeats_keeps_its_kernels_after_a_sum(check):
    def maps(is_sum):
        net = Network()
        x = net.input("x", 40, 96)
        x = net.Add(x, net.input("z", 40, 96)) if is_sum else x
        for _ in range(5):
            x = net.linear(net.LayerNormalization(x, net.weights(96)), 96, 96)
        model = net.model(y=x)
        check(model, precision="high")
        return dc.emit(model, "tiles", precision="high").count("reduce_lanes")

    assert maps(is_sum=True) == maps(is_sum=False)
