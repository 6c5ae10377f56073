"""Whole graphs: several outputs, control flow, CPU segments, a gradient and several shapes."""

import deploy_compile as dc
import numpy as np
import pytest
from harness import model_from, normal, relative_l2


def test_several_outputs_and_more_inputs_than_buffers(check):
    names = "abcdefg"
    arguments = ", ".join(f"float[9,20] {name}" for name in names)
    text = f"""({arguments}) => (float[9,20] total, float[9,20] positive, float[9,1] rows) {{
        total = Sum({", ".join(names)})
        positive = Relu(total)
        rows = ReduceSum(positive, axes)
    }}"""
    check(model_from(text, axes=[1]))


def test_outputs_that_are_inputs_or_constants(check):
    text = """(float[4,5] x) => (float[4,5] y, float[4,5] x, float[4,5] same, int64[2] shape) {
        y = Relu(x)
        same = Identity(y)
        shape = Shape(x)
    }"""
    check(model_from(text))


def test_a_cpu_node_splits_the_dispatch(check):
    text = "(float[6,30] x) => (float[6,30] y) { a = Relu(x)\n b = Atan(a)\n y = Sqrt(b) }"
    check(model_from(text), cpu={"Atan"}, dispatches=2)


def test_a_model_wholly_on_the_cpu(check):
    model = model_from("(float[3,4] x) => (int64[2,?] y) { y = NonZero(x) }")
    check(model, cpu={"NonZero"}, dispatches=0)


@pytest.mark.parametrize("condition", [True, False])
def test_if(check, condition):
    text = """(bool condition, float[8,16] x) => (float[8,16] y) {
        r = Relu(x)
        y = If(condition) <
            then_branch = yes () => (float[8,16] a) { a = Neg(r) },
            else_branch = no () => (float[8,16] b) { b = Add(r, x) }>
    }"""
    check(model_from(text), {"condition": np.array(condition)}, cpu={"If"})


def test_loop(check):
    text = """(int64 count, float[8,16] x) => (float[8,16] y) {
        r = Relu(x)
        y = Loop(count, , r) <body = step (int64 i, bool going, float[8,16] sum)
                                       => (bool still, float[8,16] next) {
            still = Identity(going)
            next = Add(sum, x)
        }>
    }"""
    check(model_from(text), {"count": np.array(3)}, cpu={"Loop"})


def test_the_gradient_of_a_softmax_classifier(check):
    text = """(float[32,24] x, float[24,10] w, float[32,10] labels)
              => (float[24,10] dw, float[10] db, float[32,24] dx) {
        logits = MatMul(x, w)
        p = Softmax(logits)
        error = Sub(p, labels)
        xt = Transpose(x)
        dw = MatMul(xt, error)
        db = ReduceSum<keepdims = 0>(error, axes)
        dx = Gemm<transB = 1>(error, w)
    }"""
    inputs = {
        "w": normal(24, 10, scale=0.2),
        "labels": np.eye(10, dtype=np.float32)[np.arange(32) % 7],
    }
    check(model_from(text, axes=[0]), inputs, tolerance=0.025)


def test_several_shapes_in_one_bundle(device):
    w = normal(24, 40)
    model = model_from("(float[n,24] x) => (float[n,40] y) { y = MatMul(x, w) }", w=w)
    session = dc.Session(dc.compile(model, dims={"n": [3, 50]}, npu_only=True), device)
    for rows in (50, 3, 50):
        x = normal(rows, 24)
        assert relative_l2(session.run(None, {"x": x})[0], x @ w) <= 0.015
    with pytest.raises(dc.InputError, match=r"(?s)3x24.*50x24"):
        session.run(None, {"x": normal(4, 24)})
