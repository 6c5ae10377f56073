"""Seeded chains of image layers, large enough for stripes, halos and fetches."""

import os

import numpy as np
import pytest
from harness import once
from networks import Network

pytestmark = once

CHANNELS = [8, 16, 17, 20, 24, 30, 32, 45, 64, 72, 96, 100, 128, 160]
SEEDS = range(*map(int, os.environ.get("DEPLOY_IMAGE_SEEDS", "4").split(":")))


def add_layer(net, random, x, channels, may_grow):
    """Returns the result, and its channels."""
    window, stride = int(random.choice([1, 3, 3, 5])), int(random.choice([1, 1, 1, 2]))
    filters, half = int(random.choice(CHANNELS)), channels // 2
    match random.integers(9):
        case 0:
            return net.conv(x, channels, channels, max(window, 3), stride, channels), channels
        case 1:
            return net.max_pool(x, max(window, 3), stride), channels
        case 2:
            inner = net.Relu(net.conv(x, channels, filters))
            return net.Add(x, net.silu(net.conv(inner, filters, channels, window))), channels
        case 3:
            return net.Concat(x, net.conv(x, channels, filters, window), axis=1), channels + filters
        case 4:
            kept, passed = net.Split(x, [half, channels - half], axis=1, outputs=2)
            passed = net.conv(passed, channels - half, filters, window)
            return net.Concat(passed, kept, axis=1), filters + half
        case 5 if may_grow:
            mode = str(random.choice(["nearest", "linear"]))
            return net.Resize(x, "", [1.0, 1.0, 2.0, 2.0], mode=mode), channels
    return net.Relu(net.conv(x, channels, filters, window, stride)), filters


@pytest.mark.parametrize("seed", SEEDS)
def test_a_chain(check, seed):
    random, net = np.random.default_rng(seed), Network()
    channels, sides = int(random.choice(CHANNELS)), random.integers(9, 80, 2).tolist()
    x = net.input("x", 1 + int(random.random() < 0.2), channels, *sides)
    for index in range(random.integers(2, 7)):
        x, channels = add_layer(net, random, x, channels, may_grow=index == 1 and max(sides) < 50)
    check(net.model(y=net.Relu(x)))
