"""Attention as one layer, whose scores never leave the cores."""

import json
import math
import re

import deploy_compile as dc
import numpy as np
import pytest
from harness import model_from, normal

LOWEST = np.finfo(np.float32).min


def attention(queries, keys, depth=32, width=32, heads=4, between="m = Identity(s)", **others):
    """An entry of `others` is a weight, or the type of one more input."""
    inputs = "".join(f", {kind} {name}" for name, kind in others.items() if isinstance(kind, str))
    text = f"""(float[{heads},{queries},{depth}] q, float[{heads},{keys},{depth}] k,
                float[{heads},{keys},{width}] v {inputs}) => (float[{heads},{queries},{width}] y) {{
        t = Transpose<perm = [0,2,1]>(k)  p = MatMul(q, t)  s = Mul(p, scale)
        {between}  w = Softmax(m)  y = MatMul(w, v) }}"""
    weights = {name: value for name, value in others.items() if not isinstance(value, str)}
    return model_from(text, scale=np.float32(depth**-0.5), **weights)


def scores_in(model):
    """In proportion to how many its layers compute."""
    layers = re.findall(r"array.layer sizes (\[.*?\])", dc.emit(model, "layers"))
    return sum(math.prod(json.loads(sizes)) for sizes in layers)


@pytest.fixture
def check_fused(check):
    def check_fused(model, inputs=None, **options):
        layers = dc.emit(model, "layers", **options).split("array.layer")
        assert [layer.count("array.contract") for layer in layers if "contract" in layer] == [2]
        return check(model, inputs, **options)

    return check_fused


@pytest.mark.parametrize(
    ("queries", "keys", "depth", "width"),
    [
        (128, 128, 64, 64),
        (197, 197, 32, 32),
        (50, 777, 40, 24),
        (300, 33, 16, 72),
        (64, 5000, 16, 16),
    ],
)
def test_any_length(check_fused, queries, keys, depth, width):
    check_fused(attention(queries, keys, depth, width))


def test_one_query(check):
    check(attention(1, 96))


@pytest.mark.parametrize("precision", ["fast", "high"])
def test_each_precision(check_fused, precision):
    check_fused(attention(256, 256), precision=precision)


@pytest.mark.parametrize("hidden", [-10000, -1e9, LOWEST, -np.inf])
def test_a_mask_of_the_keys(check_fused, hidden):
    mask = np.zeros((1, 1, 300), np.float32)
    mask[..., :140] = mask[..., 290:] = hidden
    model = attention(100, 300, between="m = Add(s, mask)", mask="float[1,1,300]")
    check_fused(model, {"mask": mask})


@pytest.mark.parametrize("hidden", [-1e9, LOWEST])
def test_a_query_that_sees_no_key_gets_equal_shares(check_fused, hidden):
    mask = np.where(np.tri(200, k=-3), 0, hidden).astype(np.float32)
    model = attention(200, 200, between="m = Add(s, mask)", mask="float[200,200]")
    check_fused(model, {"mask": mask})


def test_a_causal_mask_and_a_bias_for_each_head(check_fused):
    between = "b = Add(s, bias)  m = Where(seen, b, low)"
    weights = {"seen": np.tri(160, dtype=bool), "low": LOWEST, "bias": normal(4, 1, 160)}
    check_fused(attention(160, 160, between=between, **weights))


@pytest.mark.parametrize(
    "seen",
    [
        pytest.param(np.tri(768, dtype=bool), id="causal"),
        pytest.param(np.tri(700, dtype=bool) & ~np.tri(700, k=-128, dtype=bool), id="sliding"),
        pytest.param(np.tri(520, 777, k=257, dtype=bool), id="after a prefix"),
    ],
)
@pytest.mark.parametrize("adds", [False, True])
def test_keys_that_a_constant_mask_hides_are_skipped(check, seen, adds):
    between = "m = Add(s, mask)" if adds else "m = Where(mask, s, low)"
    mask = np.where(seen, 0, LOWEST).astype(np.float32) if adds else seen
    model = attention(*seen.shape, heads=8, between=between, mask=mask, low=LOWEST)
    given = attention(*seen.shape, heads=8)
    assert scores_in(model) < 0.9 * scores_in(given)
    check(model)


def test_a_query_whose_keys_are_all_hidden_by_a_constant_skips_none(check):
    mask = np.where(np.tri(768, k=-3), 0, LOWEST).astype(np.float32)
    check(attention(768, 768, heads=8, between="m = Add(s, mask)", mask=mask))


@pytest.mark.parametrize("step", [-1.0, 0.1, 1.0])
def test_scores_that_keep_rising_or_falling(check_fused, step):
    """All lie far below zero, which a score past the last key must not stand for."""
    ramp = (step * np.arange(500) - 100).astype(np.float32)
    check_fused(attention(64, 500, between="m = Add(s, ramp)", ramp=ramp))


def test_heads_that_share_their_keys(check_fused):
    text = """(float[2,3,90,32] q, float[2,1,32,150] k, float[2,1,150,32] v)
        => (float[2,3,90,32] y) { s = MatMul(q, k)  w = Softmax(s)  y = MatMul(w, v) }"""
    check_fused(model_from(text))


def test_weights_that_are_an_output_too_are_not_fused(check):
    text = """(float[64,32] q, float[32,64] k, float[64,32] v) => (float[64,32] y, float[64,64] w) {
        s = MatMul(q, k)  w = Softmax(s)  y = MatMul(w, v) }"""
    check(model_from(text))


def test_the_guard_that_pytorch_puts_after_a_softmax(check_fused):
    text = """(float[4,150,32] q, float[4,32,150] k, float[4,150,32] v) => (float[4,150,32] y) {
        s = MatMul(q, k)  p = Softmax(s)  n = IsNaN(p)  w = Where(n, zero, p)  y = MatMul(w, v) }"""
    check_fused(model_from(text, zero=np.float32(0)))


@pytest.mark.parametrize("offset", [-300, -45, 45, 300])
def test_scores_that_are_all_far_from_zero(check_fused, offset):
    offsets = np.float32(offset) * (np.arange(70, dtype=np.float32)[:, None] % 3 > 0)
    check_fused(
        attention(
            70, 200, between="m = Add(s, offsets)", offsets=offsets + np.zeros(200, np.float32)
        )
    )


def test_queries_may_share_their_memory_with_the_scores(check):
    model = attention(700, 700, 64, 64, heads=6)
    assert "buffering = lean" in dc.emit(model, "tiles", precision="high")
    check(model, precision="high", tolerance=1e-3)
