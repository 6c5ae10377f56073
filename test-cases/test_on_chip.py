"""Tensors that stay in the memory tiles between layers."""

import re
from itertools import pairwise

import deploy_compile as dc
import numpy as np
import pytest
from networks import Network


def shards_in(model, **options):
    return dc.emit(model, "tiles", **options).count("tile.shards at")


def perceptron(rows, widths):
    net = Network()
    x = net.input("x", rows, widths[0])
    for inputs, outputs in pairwise(widths):
        x = net.Relu(net.linear(x, inputs, outputs))
    return net.model(y=x)


@pytest.mark.parametrize(
    ("rows", "widths"),
    [
        pytest.param(256, [128, 512, 256, 128], id="even"),
        pytest.param(197, [96, 384, 192, 50], id="the last stripe overlaps"),
        pytest.param(1001, [40, 200, 136, 24], id="the last tiles overlap"),
    ],
)
def test_products(check, rows, widths):
    model = perceptron(rows, widths)
    assert shards_in(model) == 2
    check(model)


@pytest.mark.parametrize("rows", [8192, 8000])
def test_a_tensor_that_is_too_large_passes_in_bands(check, rows):
    model = perceptron(rows, [32, 512, 32])
    assert dc.emit(model, "layers").count("array.layer") > 2 and shards_in(model) > 1
    check(model)


def test_a_residual_stream_with_a_constant_for_each_row(check):
    net = Network()
    x = net.Add(net.linear(net.input("x", 250, 64), 64, 256), net.weights(250, 256))
    for _ in range(2):
        hidden = net.gelu(net.linear(net.LayerNormalization(x, net.weights(256)), 256, 512))
        x = net.Add(x, net.linear(hidden, 512, 256))
    model = net.model(y=x)
    assert shards_in(model) >= 5
    check(model)


def works_in_place(model):
    text = dc.emit(model, "tiles")
    places = dict(re.findall(r"(%\d+) = tile.shards at (\d+)", text))
    for nest in text.split("tile.nest")[1:]:
        loads, stores = (
            {places.get(name) for name in re.findall(pattern, nest)} - {None}
            for pattern in (r"tile.load (%\d+)", r"tile.store \S+ into (%\d+)")
        )
        if loads & stores:
            return True
    return False


def gate(rows, width, hidden):
    net = Network()
    x, z = (net.Relu(net.linear(net.input(name, rows, 32), 32, width)) for name in "xz")
    up = net.Relu(net.linear(x, width, hidden))
    return net.model(y=net.linear(net.Mul(net.linear(z, width, hidden), up), hidden, 32))


@pytest.mark.parametrize("sizes", [(512, 640, 1408), (508, 640, 1376), (1000, 384, 672)], ids=str)
def test_a_gate_takes_the_place_of_its_other_factor(check, sizes):
    assert works_in_place(gate(*sizes))
    check(gate(*sizes))


def test_shards_may_crowd_the_streams(check):
    model = gate(512, 256, 1344)
    places = re.findall(r"tile.shards at (\d+)", dc.emit(model, "tiles"))
    assert min(map(int, places)) < 160 * 1024
    check(model)


@pytest.mark.parametrize("side", [56, 59])
def test_a_sum_takes_the_place_of_its_residual(check, side):
    net = Network()
    x = net.Relu(net.conv(net.input("x", 1, 16, side, side), 16, 256))
    for _ in range(2):
        x = net.Relu(net.Add(x, net.conv(net.Relu(net.conv(x, 256, 32)), 32, 256)))
    model = net.model(y=net.conv(x, 256, 16))
    assert works_in_place(model)
    check(model)


@pytest.mark.parametrize("side", [26, 28, 40])
def test_images_through_a_stride_and_a_concatenation(check, side):
    net = Network()
    x = net.Relu(net.conv(net.input("x", 1, 32, side, side), 32, 64, 3))
    both = net.Concat(net.Relu(net.conv(x, 64, 96)), net.Relu(net.conv(x, 64, 32)), axis=1)
    x = net.Relu(net.conv(both, 128, 128, 1, 2))
    model = net.model(y=net.conv(x, 128, 64))
    assert shards_in(model) >= 2
    check(model)


def nests_in_dram(model):
    return len(re.findall(r"tile.nest (?!.*stripes)", dc.emit(model, "tiles")))


@pytest.mark.parametrize("side", [80, 77])
def test_a_residual_among_other_channels_is_read_from_its_padded_copy(check, side):
    net = Network()
    both = net.Relu(net.conv(net.input("x", 1, 32, side, side), 32, 64))
    parts = net.Split(both, axis=1, num_outputs=2, outputs=2)
    for _ in range(2):
        inner = net.Relu(net.conv(parts[-1], 32, 32, 3))
        parts.append(net.Add(parts[-1], net.Relu(net.conv(inner, 32, 32, 3))))
    model = net.model(y=net.conv(net.Concat(*parts, axis=1), 128, 32))
    assert nests_in_dram(model) <= 1
    check(model)


def test_a_tensor_that_waits_long_leaves_its_room_to_the_others(check):
    net = Network()
    x = skipped = net.Relu(net.linear(net.input("x", 1024, 32), 32, 1280))
    for inputs, outputs in pairwise([1280] + [320] * 14 + [1280]):
        x = net.Relu(net.linear(x, inputs, outputs))
    model = net.model(y=net.Add(x, skipped))
    assert shards_in(model) >= 13
    check(model)


@pytest.mark.parametrize(
    ("height", "width", "window", "stride"),
    [(56, 56, 3, 1), (58, 37, 3, 1), (64, 40, 5, 1), (64, 64, 3, 2), (24, 160, 3, 1)],
)
@pytest.mark.parametrize("groups", [1, 64])
def test_windows_read_a_halo(check, height, width, window, stride, groups):
    net = Network()
    x = net.Relu(net.conv(net.input("x", 1, 16, height, width), 16, 64))
    model = net.model(y=net.conv(net.Relu(net.conv(x, 64, 64, window, stride, groups)), 64, 16))
    assert "tile.surround" in dc.emit(model, "tiles")
    check(model)


def test_the_halo_of_a_pool_has_its_own_border(check):
    net = Network()
    x = net.Sub(net.conv(net.input("x", 1, 16, 48, 48), 16, 64), 20.0)
    model = net.model(y=net.conv(net.max_pool(x, 3, 1), 64, 16))
    assert "tile.surround" in dc.emit(model, "tiles")
    check(model)


@pytest.mark.parametrize(("channels", "side"), [(128, 64), (125, 63), (390, 65)])
def test_an_image_that_windows_read_again_and_again_is_fetched_once(check, channels, side):
    net = Network()
    model = net.model(y=net.conv(net.input("x", 1, channels, side, side), channels, 32, 3))
    assert "tile.fetch" in dc.emit(model, "tiles")
    check(model)


def test_tiles_of_two_cores_that_overlap_have_the_same_bits(check):
    net = Network()
    x = net.Relu(net.conv(net.input("x", 1, 96, 46, 75), 96, 8, 3))
    model = net.model(y=net.conv(net.max_pool(net.max_pool(x, 3, 2), 3, 1), 8, 128, 3))
    assert shards_in(model) >= 2
    check(model)


def test_integers_stay_exact(check):
    net = Network()
    x, one, zero = net.input("x", 300, 128, type=3), np.float32(1), np.int8(0)
    for _ in range(3):
        weights = net.random.integers(-8, 9, (128, 128), np.int8)
        x = net.QLinearMatMul(x, one, zero, weights, one, zero, np.float32(64), zero)
    model = net.model(y=net.Cast(x, to=1))
    assert shards_in(model) == 2
    check(model, tolerance=0)


def test_no_shard_outlasts_a_dispatch(check):
    model = perceptron(256, [256] * 9)
    assert shards_in(model, longest_dispatch_us=1) == 0
    bundle = dc.compile(model, longest_dispatch_us=180)
    streams = bundle.manifest["variants"][0]["steps"][0]["streams"]
    assert len(streams) > 1 and shards_in(model, longest_dispatch_us=180) > 0
    check(model, longest_dispatch_us=180, dispatches=len(streams))


def residual_stage(batch, channels, side):
    """It gives a tensor from its middle too, and ends in a layer with many weights."""
    net = Network()
    x = net.Relu(net.conv(net.input("x", batch, 3, side, side), 3, channels, 3))
    for _ in range(2):
        middle = net.Relu(net.conv(x, channels, channels, 3))
        x = net.Relu(net.Add(x, net.conv(middle, channels, channels, 3, group=channels)))
    return net.model(y=net.classify(x, channels, 2000), z=middle)


@pytest.mark.parametrize("sizes", [(2, 64, 56), (3, 50, 61), (5, 32, 64)], ids=str)
def test_a_batch_passes_image_by_image(check, sizes):
    model = residual_stage(*sizes)
    assert dc.emit(model, "tiles").count("tile.surround") >= sizes[0]
    check(model)


def test_a_batch_that_fits_stays_whole():
    def layers(batch):
        return dc.emit(residual_stage(batch, 32, 20), "layers").count("array.layer")

    assert layers(8) == layers(1)


def test_weights_that_outweigh_the_tensors_are_not_read_again_for_bands():
    assert dc.emit(perceptron(400, [64, 3072, 768, 64]), "layers").count("array.layer") == 3
