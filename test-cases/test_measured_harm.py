"""The default's run on the host: for large models, and where real inputs are harsher."""

import re

import deploy_compile as dc
import numpy as np
from harness import normal, reference, relative_l2
from networks import Network
from onnx import TensorProto

BOUND = 0.015


def test_a_model_that_runs_in_stages_is_wide_only_where_it_needs_to_be():
    net = Network()
    x = net.Add(net.conv(net.input("x", 1, 16, 560, 560), 16, 16), 300.0)
    x = net.Sub(net.MaxPool(x, kernel_shape=[1, 2]), 300.0)
    for _ in range(14):
        x = net.Add(x, net.Mul(net.Relu(net.conv(x, 16, 16)), 0.05))
    tensors = re.findall(r"array.tensor scratch (\S+)", dc.emit(net.model(y=x), "layers"))
    assert tensors[0] == "wide" and "wide" not in tensors[-14:]


def scores_of_words(tokens, words, offset):
    net = Network()
    x = net.Gather(net.weights(1000, 512), net.input("ids", 1, tokens, type=TensorProto.INT64))
    for _ in range(12):
        x = net.Relu(net.Mul(net.linear(x, 512, 512), 2**0.5))
    return net.model(y=net.Add(net.linear(net.linear(x, 512, 32), 32, words), offset))


def test_the_scores_of_words_are_right_beside_their_spread(device):
    model, inputs = scores_of_words(32, 16384, offset=6.0), {"ids": np.arange(32)[None]}
    (found,) = dc.Session(dc.compile(model), device).run(None, inputs)
    (wanted,) = reference(model, inputs)
    assert relative_l2([found - 6], [wanted - 6]) < BOUND


def residual_text_model(tokens, scale, words=8):
    net = Network()
    x = net.Gather(net.weights(1000, 1024), net.input("ids", 1, tokens, type=TensorProto.INT64))
    for _ in range(12):
        x = net.Add(x, net.Mul(net.linear(x, 1024, 1024), scale))
    return net.model(y=net.linear(net.linear(x, 1024, 32), 32, words))


def test_every_weight_of_a_language_model_has_a_second_part():
    def split_weights(words):
        text = dc.emit(residual_text_model(4, 0.01, words), "layers")
        return len(re.findall(r"array.load %cst.* split", text))

    assert split_weights(16384) == 14 > split_weights(16000)


def test_a_long_sound_is_not_taken_for_the_scores_of_words():
    net = Network()
    x = net.input("x", 1, 64, 16384)
    for _ in range(6):
        x = net.Add(x, net.Mul(net.conv(x, 64, 64, 3, axes=1), 0.01))
    text = dc.emit(net.model(y=x), "layers")
    assert "array.contract" in text and not re.search(r"array.load %cst.* split", text)


def test_a_long_text_gets_more_bits():
    short, long = (dc.emit(residual_text_model(tokens, 0.5), "layers") for tokens in (255, 256))
    assert long.count(" split") > short.count(" split")
    assert "long_text" not in long


def test_attention_with_huge_scores_and_values_that_differ_more_than_the_samples(device):
    net = Network()
    x = net.input("x", 1, 1024, 512)
    queries, keys = (net.MatMul(x, 10 * net.weights(512, 64, fan_in=512)) for _ in range(2))
    shares = net.Softmax(net.MatMul(queries, net.Transpose(keys, perm=[0, 2, 1])))
    model = net.model(y=net.Add(net.MatMul(shares, net.input("values", 1, 1024, 64)), 100.0))
    inputs = {"x": normal(1, 1024, 512), "values": normal(1, 1024, 64, seed=1, scale=12)}
    found = dc.Session(dc.compile(model), device).run(None, inputs)
    assert relative_l2(found, reference(model, inputs)) < BOUND
