"""Convolutions and pools whose windows the cores form from a patch of the image."""

import re

import deploy_compile as dc
import numpy as np
import pytest
from harness import model_from, normal, reference


def windows_in(model):
    """The axes of buffers that are windows, such as [d1 * 2 + d3]."""
    return re.findall(r"\[d\d( \* \d)? \+ d\d", dc.emit(model, "tiles"))


def one_node(image, node, element="float", result="float", **weights):
    shape = ",".join("?" * (image.count(",") + 1))
    return model_from(f"({element}[{image}] x) => ({result}[{shape}] y) {{ {node} }}", **weights)


@pytest.mark.parametrize(
    ("image", "window", "attributes"),
    [
        ("1,96,28,28", (3, 3), "pads = [1,1,1,1]"),
        ("2,40,19,23", (3, 3), "strides = [2,2], pads = [1,0,1,2]"),
        ("1,24,33,17", (5, 5), "strides = [2,1], pads = [2,2,2,2]"),
        ("1,64,20,20", (3, 3), "dilations = [2,3], pads = [2,3,2,3]"),
        ("1,32,21,21", (3, 2), "dilations = [2,2], strides = [3,2]"),
        ("1,48,14,14", (7, 7), "pads = [3,3,3,3]"),
        ("1,32,24,24", (17, 15), "pads = [8,7,8,7]"),
        ("1,64,30,12", (5, 2), "pads = [2,0,2,0]"),
        ("3,200,90", (9,), "pads = [4,4]"),
        ("1,33,16,16", (3, 3), "pads = [1,1,1,1]"),
    ],
)
def test_depthwise(check, image, window, attributes):
    channels = int(image.split(",")[1])
    node = f"c = Conv<group = {channels}, {attributes}>(x, w, b)  y = Relu(c)"
    model = one_node(image, node, w=normal(channels, 1, *window), b=normal(channels))
    assert windows_in(model)
    check(model)


@pytest.mark.parametrize("element", ["float", "int8"])
@pytest.mark.parametrize(
    "attributes",
    [
        "kernel_shape = [3,3], strides = [2,2], pads = [1,1,1,1]",
        "kernel_shape = [5,5], pads = [2,2,2,2]",
        "kernel_shape = [13,13], pads = [6,6,6,6]",
        "kernel_shape = [2,3], dilations = [2,1], ceil_mode = 1, strides = [2,2]",
    ],
)
def test_a_maximum_is_exact(check, element, attributes):
    model = one_node("1,64,27,26", f"y = MaxPool<{attributes}>(x)", element, element)
    assert windows_in(model)
    check(model, tolerance=0)


@pytest.mark.parametrize(("precision", "tolerance"), [("fast", 0.01), ("high", 1e-4)])
def test_depthwise_has_a_kernel_of_its_own(check, precision, tolerance):
    node = "y = Conv<group = 40, pads = [1,2,1,2]>(x, w)"
    model = one_node("1,40,23,22", node, w=normal(40, 1, 3, 5))
    assert "kernel.depthwise" in dc.emit(model, "tiles", precision=precision)
    check(model, precision=precision, tolerance=tolerance)


@pytest.mark.parametrize("precision", ["fast", "default", "high"])
def test_an_infinite_pixel_spoils_only_its_windows(execute, precision):
    node = "y = Conv<group = 32, pads = [1,1,1,1]>(x, w)"
    model = one_node("1,32,14,14", node, w=1 + abs(normal(32, 1, 3, 3)))
    image = normal(1, 32, 14, 14)
    image[0, 3, 5, 13] = image[0, 9, 0, 0] = np.inf
    [actual] = execute(model, {"x": image}, precision=precision)
    [expected] = reference(model, {"x": image})
    np.testing.assert_array_equal(np.isfinite(actual), np.isfinite(expected))


@pytest.mark.parametrize(
    ("size", "attributes"),
    [
        ((24, 40), 'mode = "linear"'),
        ((36, 30), 'mode = "linear", coordinate_transformation_mode = "align_corners"'),
        ((6, 10), 'mode = "linear", coordinate_transformation_mode = "asymmetric"'),
        ((24, 20), 'mode = "cubic"'),
    ],
)
def test_a_resize_is_no_product(check, size, attributes):
    node = f"y = Resize<{attributes}>(x, , , sizes)"
    model = one_node("1,24,12,20", node, sizes=(1, 24, *size))
    assert "array.contract" not in dc.emit(model, "layers")
    check(model)


def test_depthwise_integers_stay_exact(check):
    weights = np.random.default_rng(0).integers(-128, 128, (48, 1, 3, 3), np.int8)
    node = "y = ConvInteger<group = 48, pads = [1,1,1,1]>(x, w)"
    model = one_node("1,48,21,21", node, "int8", "int32", w=weights)
    assert windows_in(model)
    check(model)


@pytest.mark.parametrize(
    ("image", "weights", "attributes"),
    [
        ("1,64,56,56", (64, 64, 3, 3), "pads = [1,1,1,1]"),
        ("1,40,77,70", (48, 40, 5, 3), "pads = [2,1,2,1]"),
        ("1,64,40,64", (64, 64, 3, 3), "dilations = [2,2], pads = [2,2,2,2]"),
        ("1,64,256,128", (64, 64, 7, 1), "strides = [2,1], pads = [3,0,3,0]"),
    ],
)
def test_product(check, image, weights, attributes):
    model = one_node(image, f"y = Conv<{attributes}>(x, w)", w=normal(*weights))
    assert windows_in(model)
    check(model)


def test_a_product_of_integers_stays_exact(check):
    weights = np.random.default_rng(0).integers(-128, 128, (64, 128, 3, 3), np.int8)
    node = "y = ConvInteger<pads = [1,1,1,1]>(x, w)"
    model = one_node("1,128,45,48", node, "int8", "int32", w=weights)
    assert windows_in(model)
    check(model)


@pytest.mark.parametrize(("groups", "depth", "filters"), [(32, 4, 4), (6, 3, 5), (10, 24, 8)])
def test_narrow_groups_are_merged(check, groups, depth, filters):
    node = f"y = Conv<group = {groups}, pads = [1,1,1,1]>(x, w)"
    model = one_node(f"1,{groups * depth},18,18", node, w=normal(groups * filters, depth, 3, 3))
    layers = dc.emit(model, "layers")
    assert "array.contract" in layers and f"sizes [{groups}, " not in layers
    check(model)


@pytest.mark.parametrize(
    ("corners", "is_folded"),
    [([(0, 0), (1, 0), (0, 1), (1, 1)], True), ([(0, 0), (1, 0), (0, 1), (0, 1)], False)],
)
def test_pixels_that_were_moved_into_the_channels(check, corners, is_folded):
    slices = " ".join(f"s{i} = Slice(x, c{i}, ends, axes, steps)" for i in range(4))
    node = f"{slices}  d = Concat<axis = 1>(s0, s1, s2, s3)  y = Conv<pads = [1,0,1,2]>(d, w)"
    numbers = {f"c{index}": corner for index, corner in enumerate(corners)}
    numbers |= {"ends": (99, 99), "axes": (2, 3), "steps": (2, 2)}
    model = one_node("2,3,20,28", node, w=normal(16, 12, 3, 3), **numbers)
    assert ("nn.concat" not in dc.emit(model, "nn")) == is_folded
    check(model)
