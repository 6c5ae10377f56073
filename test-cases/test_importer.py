"""Branches, pins, defaults and folding, as real files need them."""

import deploy_compile as dc
import numpy as np
import pytest
from harness import model_from, normal, once, ops_on, relative_l2

pytestmark = once

BRANCHES = """(float[n,c] x, bool on) => (y) {
  y = If(on) <then_branch = yes () => (float[n,c] a) { a = Relu(x) },
              else_branch = no () => (float[n,1] b) { b = MatMul(x, w) }> }"""
X = np.float32([[1, -2, 3]])


@pytest.fixture
def branches():
    return model_from(BRANCHES, w=np.ones((2, 1), np.float32))


def test_a_branch_that_is_not_taken_may_be_wrong(branches, device):
    session = dc.Session(dc.compile(branches, shapes={"x": (1, 3)}), device)
    assert session.run(None, {"x": X, "on": True})[0].tolist() == [[1, 0, 3]]
    with pytest.raises(dc.InputError):
        session.run(None, {"x": X, "on": False})


@pytest.mark.parametrize(
    "options", [{"freeze": {"x": X, "on": True}}, {"pin": {"on": True}, "dims": {"n": 1, "c": 3}}]
)
def test_a_known_condition_inlines_its_branch(branches, device, options):
    bundle = dc.compile(branches, npu_only=True, check=True, device=device, **options)
    assert dc.Session(bundle, device).run(None, {"x": X})[0].tolist() == [[1, 0, 3]]


@pytest.mark.parametrize(
    ("pin", "message"),
    [({"of": 1}, '"of"'), ({"on": [1, 0]}, "2 values"), ({"on": "yes"}, "numbers")],
)
def test_a_wrong_pin_is_named(branches, pin, message):
    with pytest.raises(dc.InputError, match=message):
        dc.compile(branches, shapes={"x": (1, 3)}, pin=pin)


def test_a_short_time_transform_is_one_sided_by_default(check):
    text = "(float[1,8,1] x) => (y) { y = STFT(x, step, window) }"
    model = model_from(text, step=np.int64(4), window=np.ones(4, np.float32))
    assert check(model)[0].shape == (1, 2, 3, 2)


def test_a_shape_that_is_joined_along_a_negative_axis_folds(device):
    text = """(float[2,8,1,1] x) => (y) {
      shape = Concat<axis = -1>(rows, columns)  flat = Reshape(x, shape)  y = MatMul(flat, w) }"""
    w, x = normal(8, 4), normal(2, 8, 1, 1)
    model = model_from(text, 10, rows=np.int64([2]), columns=np.int64([8]), w=w)
    (y,) = dc.Session(dc.compile(model, npu_only=True), device).run(None, {"x": x})
    assert relative_l2(y, x[..., 0, 0] @ w) < 0.01


@pytest.mark.parametrize("mode", ["reflect", "edge", "wrap"])
@pytest.mark.parametrize("width", [128, 200])
def test_wide_padding(check, mode, width):
    text = f'(float[1,2,600] x) => (y) {{ y = Pad<mode = "{mode}">(x, pads) }}'
    check(model_from(text, pads=np.int64([0, 0, width] * 2)), tolerance=0.004)


def test_a_light_node_between_heavy_ones_on_the_cpu_gets_no_dispatch():
    text = """(double[16,16] x) => (y) {
      a = MatMul(x, w)  b = Cast<to = 1>(a)  [gate] c = Sigmoid(b)
      d = Cast<to = 11>(c)  y = MatMul(d, w) }"""
    bundle = dc.compile(model_from(text, w=np.float64(normal(16, 16))), cpu="MatMul")
    assert ops_on(bundle, "npu") == set()
