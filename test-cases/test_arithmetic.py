"""Elementwise arithmetic, broadcasting, logical ops and odd shapes."""

import numpy as np
import pytest
from harness import model_from, normal


def dims(shape):
    return f"[{','.join(map(str, shape))}]" if shape else ""


def whole_numbers(*shape, seed=0):
    """Values that bf16 holds exactly, for ops whose result jumps."""
    return np.round(normal(*shape, seed=seed, scale=3))


@pytest.mark.parametrize("op", ["Add", "Sub", "Mul", "Div", "Min", "Max", "Pow"])
def test_binary(check, op):
    model = model_from(f"(float[9,70] a, float[9,70] b) => (float[9,70] y) {{ y = {op}(a, b) }}")
    check(model, {"a": abs(normal(9, 70)) + 0.5, "b": normal(9, 70, seed=1).clip(-2, 2) + 2.5})


@pytest.mark.parametrize(
    "op",
    [
        "Neg",
        "Abs",
        "Relu",
        "LeakyRelu",
        "Elu",
        "Exp",
        "Erf",
        "Tanh",
        "Sigmoid",
        "Gelu",
        "HardSwish",
        "Softplus",
    ],
)
def test_unary(check, op):
    check(model_from(f"(float[5,130] x) => (float[5,130] y) {{ y = {op}(x) }}"), tolerance=0.01)


@pytest.mark.parametrize("op", ["Sqrt", "Log", "Reciprocal"])
def test_unary_on_positive_values(check, op):
    model = model_from(f"(float[5,130] x) => (float[5,130] y) {{ y = {op}(x) }}")
    check(model, {"x": np.exp(normal(5, 130))}, tolerance=0.01)


@pytest.mark.parametrize("op", ["Add", "Sub", "Mul", "Max"])
def test_integers_are_exact(check, op):
    check(model_from(f"(int32[7,33] a, int32[7,33] b) => (int32[7,33] y) {{ y = {op}(a, b) }}"))


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((), ()),
        ((1,), (1,)),
        ((1000,), ()),
        ((3, 1), (1, 5)),
        ((17, 33), (33,)),
        ((17, 33), (17, 1)),
        ((2, 3, 5, 7), (3, 1, 1)),
        ((2, 1, 4, 1, 6), (3, 1, 5, 1)),
        ((70001,), (70001,)),
    ],
    ids=str,
)
def test_shapes_broadcast(check, left, right):
    result = dims(np.broadcast_shapes(left, right))
    inputs = f"float{dims(left)} a, float{dims(right)} b"
    check(model_from(f"({inputs}) => (float{result} y) {{ y = Mul(a, b) }}"))


def test_a_chain_with_constants(check):
    text = """(float[40,96] x) => (float[40,96] y) {
        scaled = Mul(x, scale)
        shifted = Add(scaled, bias)
        gate = Sigmoid(shifted)
        y = Mul(gate, x)
    }"""
    check(model_from(text, scale=normal(40, 1), bias=normal(96)))


@pytest.mark.parametrize("op", ["And", "Or", "Xor"])
def test_logical(check, op):
    text = f"(bool[6,21] a, bool[21] b) => (bool[6,21] y) {{ n = Not(a)\n y = {op}(n, b) }}"
    check(model_from(text))


@pytest.mark.parametrize("op", ["Equal", "Less", "GreaterOrEqual"])
def test_comparison_and_where(check, op):
    text = f"""(float[6,21] a, float[6,21] b) => (bool[6,21] c, float[6,21] y) {{
        c = {op}(a, b)
        y = Where(c, a, b)
    }}"""
    check(model_from(text), {"a": whole_numbers(6, 21), "b": whole_numbers(6, 21, seed=1)}, 0)


def test_quantize_then_dequantize(execute):
    text = """(float[4] x) => (float[4] y) {
        q = QuantizeLinear(x, scale, zero)
        y = DequantizeLinear(q, scale, zero)
    }"""
    model = model_from(text, scale=np.float32(0.5), zero=np.uint8(128))
    (y,) = execute(model, {"x": np.float32([1.25, 1.75, -1.25, 100])})
    assert y.tolist() == [1, 2, -1, 63.5]
