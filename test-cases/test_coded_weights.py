"""Weights that stay in four or eight bits until a core multiplies them."""

import deploy_compile as dc
import numpy as np
import pytest
from decoders import Graph, Weights
from harness import once


def product(weights, shape, columns, dtype=np.float32, after=lambda g, x: x):
    g = Graph(dtype)
    y = after(g, weights.product(g, g.input("x", shape), shape[-1], columns))
    g.output("y", y, [*shape[:-1], columns])
    return g.model


def bytes_of_weights(model, **options):
    bundle = dc.compile(model, **options)
    return (bundle.path / "constants.bin").stat().st_size


@pytest.mark.parametrize(
    ("weights", "shape", "columns"),
    [
        (Weights(4), [1, 256], 256),
        (Weights(4, zero_points=True), [2, 19, 96], 72),
        (Weights(4, 16), [8, 200], 100),
        (Weights(4, 128, zero_points=True), [130, 384], 33),
        (Weights(8, 64), [40, 100], 40),
        (Weights(8, 16, zero_points=True), [5, 1040], 130),
        (Weights(4, 64, zero_points=True, dequantize=True), [24, 128], 48),
        (Weights(8, 32, dequantize=True), [3, 80], 64),
    ],
    ids=str,
)
def test_each_format(check, weights, shape, columns):
    model = product(weights, shape, columns)
    assert "kernel.coded_matmul" in dc.emit(model, "tiles")
    check(model, tolerance=0.01)


def test_half_precision_and_an_epilogue(check):
    def gate(g, x):
        x = g.Add(x, g.normal(64))
        return g.Mul(x, g.Sigmoid(x))

    check(product(Weights(4), [48, 128], 64, np.float16, gate))


@pytest.mark.parametrize("weights", [Weights(4, zero_points=True), Weights(8)], ids=str)
def test_no_code_is_rounded(check, weights):
    check(product(weights, [32, 256], 64), tolerance=2e-4, precision="high")


@once
def test_a_weight_takes_four_bits_and_its_share_of_a_scale():
    small, large = (product(Weights(4), [1, 1024], columns) for columns in (1024, 2048))
    added = bytes_of_weights(large, precision="fast") - bytes_of_weights(small, precision="fast")
    assert added / 1024**2 == pytest.approx(4.5 / 8, abs=0.02)


@once
def test_all_shapes_share_one_copy():
    model = product(Weights(4), ["rows", 1024], 1024)
    assert bytes_of_weights(model, dims={"rows": [1, 24, 300]}) < 0.75 * 1024**2


@once
@pytest.mark.parametrize(("name", "value"), [("K", 300), ("N", 65), ("block_size", 0)])
def test_attributes_that_contradict_the_codes(name, value):
    model = product(Weights(4), [1, 256], 64)
    next(each for each in model.graph.node[0].attribute if each.name == name).i = value
    with pytest.raises(dc.InputError, match="MatMulNBits"):
        dc.compile(model, npu_only=True)
