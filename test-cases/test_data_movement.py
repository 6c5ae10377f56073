"""Ops that only move elements, which they must do exactly."""

import deploy_compile as dc
import numpy as np
import pytest
from harness import model_from, normal


@pytest.fixture
def check_exact(check):
    def check_exact(body, inputs=None, weights=None, arguments="", **options):
        text = f"(float[4,10,18] x{arguments}) => (float[] y) {{ {body} }}"
        x = np.round(normal(4, 10, 18, scale=40))
        check(model_from(text, **(weights or {})), {"x": x} | (inputs or {}), 0, **options)

    return check_exact


@pytest.mark.parametrize("perm", [[0, 2, 1], [1, 0, 2], [2, 0, 1], [2, 1, 0]], ids=str)
def test_transpose(check_exact, perm):
    check_exact(f"y = Transpose<perm = {perm}>(x)")


def test_reshape_between_transposes(check_exact):
    body = "a = Transpose<perm = [0, 2, 1]>(x)\n b = Reshape(a, shape)\n y = Transpose(b)"
    check_exact(body, weights={"shape": [24, 30]})


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_concat(check_exact, axis):
    check_exact(f"n = Neg(x)\n y = Concat<axis = {axis}>(x, n, x)")


def test_split(check_exact):
    check_exact("a, b = Split<axis = 2, num_outputs = 2>(x)\n y = Max(a, b)")


@pytest.mark.parametrize(
    ("starts", "ends", "steps"), [([1, 3], [9, 16], [1, 1]), ([0, 1], [10, 18], [3, 2])], ids=str
)
def test_slice(check_exact, starts, ends, steps):
    weights = {"starts": starts, "ends": ends, "axes": [1, 2], "steps": steps}
    check_exact("y = Slice(x, starts, ends, axes, steps)", weights=weights)


def test_pad(check_exact):
    weights = {"pads": [0, 1, 3, 1, 0, 2], "value": np.float32(7)}
    check_exact("y = Pad(x, pads, value)", weights=weights)


def test_expand(check_exact):
    check_exact("y = Expand(x, shape)", weights={"shape": [3, 1, 1, 1]})


def test_shape_arithmetic_is_folded(check_exact):
    body = """size = Shape<start = 0, end = 1>(x)
        shape = Concat<axis = 0>(size, rest)
        flat = Reshape(x, shape)
        y = Relu(flat)"""
    check_exact(body, weights={"rest": [-1]})


def test_gather_with_constant_indices(check_exact):
    check_exact("y = Gather<axis = 1>(x, indices)", weights={"indices": [7, 0, 3, -1]})


def test_gather_with_indices_from_an_input(check_exact):
    body = "rows = Gather<axis = 1>(x, indices)\n y = Relu(rows)"
    inputs = {"indices": np.array([9, 2, 2])}
    check_exact(body, inputs, arguments=", int64[3] indices")


@pytest.mark.parametrize("start", [0, 11])
def test_slice_at_run_time(check_exact, start):
    body = "r = Relu(x)\n y = Slice(r, start, end, axis)"
    inputs = {"start": np.array([start])}
    check_exact(body, inputs, {"end": [15], "axis": [2]}, ", int64[1] start", cpu={"Slice"})


def test_top_k(check):
    text = "(float[3,50] x) => (float[3,4] y, int64[3,4] i) { n = Neg(x)\n y, i = TopK(n, k) }"
    x = np.random.default_rng(0).permutation(150).reshape(3, 50).astype(np.float32)
    check(model_from(text, k=[4]), {"x": x}, 0, cpu={"TopK"})


def test_a_pad_reflects_as_often_as_it_needs(execute):
    text = """(int32[2,3] x) => (int32[7,10] y) { y = Pad<mode = "reflect">(x, pads) }"""
    x = np.arange(6, dtype=np.int32).reshape(2, 3)
    (y,) = execute(model_from(text, pads=np.array([2, 7, 3, 0])), {"x": x})
    np.testing.assert_array_equal(y, np.pad(x, [(2, 3), (7, 0)], "reflect"))


@pytest.mark.parametrize(
    ("parts", "copies"), [("a, b, c", 0), ("m, a, b, c, m", 1), ("a, c, b", 3), ("a, b", 2)]
)
def test_a_tensor_that_is_split_and_joined_again_is_not_copied(check, parts, copies):
    model = model_from(
        f"""(float[4,12,18] x) => (float[] y) {{
            n = Neg(x)  a, b, c = Split<axis = 1, num_outputs = 3>(n)  m = Abs(b)
            y = Concat<axis = 1>({parts}) }}"""
    )
    computing = 2 if "m" in parts else 1
    assert dc.emit(model, "layers").count("array.layer") == computing + copies
    check(model, {"x": np.round(normal(4, 12, 18, scale=40))}, 0)
