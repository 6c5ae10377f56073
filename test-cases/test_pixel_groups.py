"""Convolutions with few filters, which compute several pixels from one wider window."""

import re

import numpy as np
import onnx
import pytest
from harness import model_from, normal, run


def pixels_in_groups(model, tmp_path):
    """Whether a product has constant weights other than the model's, which all have rank 4."""
    onnx.save(model, tmp_path / "model.onnx")
    layers = run("deploy-compile", tmp_path / "model.onnx", "--emit=layers")
    return re.search(r"array.load .* : tensor<\d{3,}x[fi]\d+>", layers) is not None


@pytest.mark.parametrize(
    ("image", "weights", "attributes"),
    [
        pytest.param("1,3,64,96", (16, 3, 7, 7), "strides = [2,2], pads = [3,3,3,3]", id="stem"),
        pytest.param("2,8,64,96", (8, 8, 3, 3), "pads = [1,1,1,1]", id="batch"),
        pytest.param("1,8,60,103", (4, 8, 3, 3), "", id="a prime row leaves a rest"),
        pytest.param("1,9,64,80", (7, 9, 5, 5), "pads = [2,2,2,2]", id="gaps between pixels"),
        pytest.param("1,64,96,96", (16, 32, 3, 3), "group = 2, pads = [1,1,1,1]", id="groups"),
    ],
)
def test_convolution(check, tmp_path, image, weights, attributes):
    call = f"Conv<{attributes}>" if attributes else "Conv"
    text = f"(float[{image}] x) => (float[?,?,?,?] y) {{ c = {call}(x, w, b)  y = Relu(c) }}"
    model = model_from(text, w=normal(*weights), b=normal(weights[0]))
    assert pixels_in_groups(model, tmp_path)
    check(model)


def test_a_residual_and_a_result_within_a_concatenation(check, tmp_path):
    text = """(float[1,8,96,96] x) => (float[1,16,96,96] y) {
        c = Conv<pads = [1,1,1,1]>(x, w, b)
        s = Add(c, x)
        y = Concat<axis = 1>(s, x) }"""
    model = model_from(text, w=normal(8, 8, 3, 3, scale=0.1), b=normal(8))
    assert pixels_in_groups(model, tmp_path)
    check(model)


def test_integers_stay_exact(check, tmp_path):
    text = """(uint8[1,16,64,64] x) => (int32[1,12,64,64] y) {
        y = ConvInteger<pads = [2,2,2,2]>(x, w, zero) }"""
    weights = np.random.default_rng(0).integers(-128, 128, (12, 16, 5, 5), np.int8)
    model = model_from(text, w=weights, zero=np.uint8(7))
    assert pixels_in_groups(model, tmp_path)
    check(model)
