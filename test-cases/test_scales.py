"""Constant factors, which join a convolution's weights or each other."""

import deploy_compile as dc
import numpy as np
import pytest
from harness import model_from, normal, once

CONSTANTS = {
    "w": normal(24, 16, 3, 3),
    "b": normal(24, seed=1),
    "gamma": normal(24, seed=2),
    "mean": normal(24, seed=3),
    "variance": np.abs(normal(24, seed=4)) + 0.1,
    "channels": normal(24, 1, 1, seed=5),
    "columns": normal(24, seed=6),
    "k": np.float32(-1.7),
}


def after_convolution(nodes):
    used = {name: value for name, value in CONSTANTS.items() if name in f"w b {nodes}"}
    text = f"(float[1,16,26,26] x) => (float[1,24,24,24] y) {{ c = Conv(x, w, b)  {nodes} }}"
    return model_from(text, **used)


@pytest.mark.parametrize(
    ("nodes", "is_folded"),
    [
        ("y = BatchNormalization(c, gamma, b, mean, variance)", True),
        ("s = Mul(k, c)  t = Add(s, k)  u = Mul(t, channels)  y = Relu(u)", True),
        ("y = Mul(c, columns)", False),
        ("s = Mul(c, k)  y = Max(s, c)", False),
        ("r = Relu(c)  y = Mul(r, k)", False),
    ],
)
def test_a_factor_joins_the_weights(check, nodes, is_folded):
    model = after_convolution(nodes)
    assert ("arith.mulf" not in dc.emit(model, "nn")) == is_folded
    check(model)


@once
def test_a_quotient_that_is_rounded_stays_exact(execute):
    text = "(float[96] x) => (float[96] y) { q = Div(x, a)  p = Mul(q, b)  y = Floor(p) }"
    model = model_from(text, a=np.float32(7), b=np.float32(3))
    (y,) = execute(model, {"x": 7 * np.arange(96, dtype=np.float32)})
    np.testing.assert_array_equal(y, 3 * np.arange(96))
