"""The networks whose figures are recorded. Each stresses another part of the compiler.

Nothing here is calibrated or computed by ONNX Runtime, so the models are the same on every host.
"""

import networks
import numpy as np
from networks import Network
from onnx import TensorProto

CASES = {}


def case(**options):
    """Registers a function that makes a model, with the options to compile it with."""

    def register(make):
        CASES[make.__name__] = (make, options)
        return make

    return register


def requantised(net, x, scale):
    return net.DequantizeLinear(net.QuantizeLinear(x, scale, np.int8(0)), scale, np.int8(0))


def int8_weights(net, *shape):
    return net.DequantizeLinear(net.random.integers(-127, 128, shape, np.int8), 2**-10, np.int8(0))


@case()
def product():
    net = Network()
    return net.model(y=net.Relu(net.linear(net.input("x", 512, 512), 512, 512)))


@case()
def product_int8():
    net = Network()
    x = requantised(net, net.input("x", 256, 1024), 2**-5)
    return net.model(y=requantised(net, net.MatMul(x, int8_weights(net, 1024, 512)), 2**-4))


@case()
def product_int8_large():
    """Long enough for the tiling's steady state to count, and nothing else."""
    net = Network()
    x = net.DequantizeLinear(net.input("x", 4096, 4096, type=TensorProto.INT8), 2**-5, np.int8(0))
    sums = net.MatMul(x, int8_weights(net, 4096, 4096))
    return net.model(y=net.QuantizeLinear(sums, 0.3, np.int8(0)))


@case()
def product_odd():
    net = Network()
    return net.model(y=net.MatMul(net.input("a", 3, 67, 131), net.input("b", 3, 131, 45)))


@case(precision="high")
def product_high():
    net = Network()
    return net.model(y=net.gelu(net.linear(net.input("x", 128, 256), 256, 192)))


@case()
def gemv():
    net = Network()
    return net.model(y=net.MatMul(net.input("x", 1, 1024), net.weights(1024, 2048, fan_in=1024)))


@case()
def convolutions():
    net = Network()
    x = net.Relu(net.conv(net.input("x", 1, 3, 64, 64), 3, 16, 7, 2))
    x = net.Relu(net.conv(x, 16, 64, 3))
    return net.model(y=net.Relu(net.Add(x, net.conv(net.conv(x, 64, 32), 32, 64, 3))))


@case()
def convolutions_int8():
    net = Network()
    x = requantised(net, net.input("x", 1, 32, 28, 28), 2**-5)
    for inputs, outputs in ((32, 64), (64, 64)):
        x = net.Conv(x, int8_weights(net, outputs, inputs, 3, 3), pads=[1] * 4)
        x = requantised(net, net.Relu(x), 2**-4)
    return net.model(y=x)


@case()
def depthwise():
    net = Network()
    x = net.Clip(net.conv(net.input("x", 1, 96, 28, 28), 96, 96, 3, group=96), 0.0, 6.0)
    return net.model(y=net.conv(x, 96, 96, 5, 2, group=96))


@case()
def pooling():
    net = Network()
    x = net.max_pool(net.input("x", 1, 64, 56, 56), 3, 2)
    x = net.AveragePool(x, kernel_shape=[2, 2], strides=[2, 2])
    return net.model(y=net.GlobalAveragePool(x))


@case()
def transformer_block():
    net = Network()
    return net.model(y=net.pre_norm_layer(net.input("x", 2, 64, networks.WIDTH)))


@case()
def attention():
    net = Network()
    scores = net.MatMul(net.input("q", 4, 256, 64), net.input("k", 4, 64, 256))
    return net.model(y=net.MatMul(net.Softmax(net.Mul(scores, 0.125)), net.input("v", 4, 256, 64)))


@case()
def bottlenecks():
    net = Network()
    x = net.Relu(net.conv(net.input("x", 1, 64, 28, 28), 64, 256))
    for groups in (1, 16):
        narrow = net.Relu(net.conv(net.Relu(net.conv(x, 256, 64)), 64, 64, 3, group=groups))
        x = net.Relu(net.Add(x, net.conv(narrow, 64, 256)))
    return net.model(y=x)


@case()
def elementwise():
    net = Network()
    a, b = net.input("a", 384, 1000), net.input("b", 384, 1000)
    return net.model(y=net.Add(net.Mul(net.silu(a), b), net.weights(1000)))


@case()
def reductions():
    net = Network()
    x = net.input("x", 256, 768)
    return net.model(rows=net.ReduceSum(x, [1]), columns=net.ReduceMax(x, [0]), y=net.Softmax(x))


@case()
def transposition():
    net = Network()
    x = net.Transpose(net.input("x", 4, 200, 312), perm=[0, 2, 1])
    return net.model(y=net.Concat(x, net.input("z", 4, 312, 56), axis=2))


@case()
def cpu_node():
    """The CPU's node splits one branch, and the convolution has nothing to do with it."""
    net = Network()
    angles = net.Atan(net.linear(net.input("x", 32, 128), 128, 128))
    image = net.conv(net.input("image", 1, 16, 64, 64), 16, 16, 3)
    return net.model(y=net.linear(angles, 128, 64), z=image)


@case(dims={"n": [1, 6]})
def several_shapes():
    net = Network()
    x = net.Relu(net.conv(net.input("x", "n", 16, 32, 32), 16, 16, 3))
    return net.model(y=net.classify(x, 16, 100))
