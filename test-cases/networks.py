"""Small versions of well-known architectures, spelled as PyTorch's exporter spells them."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper, shape_inference

WIDTH = 48
HEADS = 3
HEAD_WIDTH = WIDTH // HEADS
LOWEST = float(np.finfo(np.float32).min)


class Network:
    """Collects nodes and seeded weights. `net.Add(x, 1.0)` adds a node and returns its output."""

    def __init__(self):
        self.inputs, self.nodes, self.constants = [], [], []
        self.random = np.random.default_rng(0)

    def __getattr__(self, op):
        def add(*operands, outputs=1, **attributes):
            names = [f"{op}{len(self.nodes)}.{index}" for index in range(outputs)]
            inputs = [x if isinstance(x, str) else self.constant(x) for x in operands]
            self.nodes.append(helper.make_node(op, inputs, names, names[0], **attributes))
            return names[0] if outputs == 1 else names

        return add

    def input(self, name, *shape, type=TensorProto.FLOAT):
        self.inputs.append(helper.make_tensor_value_info(name, type, shape))
        return name

    def constant(self, value):
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self.constants.append(numpy_helper.from_array(array, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def weights(self, *shape, fan_in=1):
        return self.random.normal(0, fan_in**-0.5, shape)

    def model(self, **outputs):
        self.nodes += [helper.make_node("Identity", [x], [name]) for name, x in outputs.items()]
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "network", self.inputs, results, self.constants)
        model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)])
        return shape_inference.infer_shapes(model, strict_mode=True)

    def conv(self, x, inputs, outputs, kernel=1, stride=1, group=1, axes=2):
        taps = [inputs // group] + [kernel] * axes
        weights = self.weights(outputs, *taps, fan_in=np.prod(taps) / 2)
        window = {"strides": [stride] * axes, "pads": [kernel // 2] * 2 * axes}
        return self.Conv(x, weights, self.weights(outputs) / 10, group=group, **window)

    def max_pool(self, x, kernel, stride):
        pads = [(kernel - 1) // 2] * 4
        return self.MaxPool(x, kernel_shape=[kernel] * 2, strides=[stride] * 2, pads=pads)

    def classify(self, x, channels, classes):
        features = self.Flatten(self.GlobalAveragePool(x))
        weights = self.weights(classes, channels, fan_in=channels)
        return self.Gemm(features, weights, self.weights(classes), transB=1)

    def linear(self, x, inputs=WIDTH, outputs=WIDTH):
        product = self.MatMul(x, self.weights(inputs, outputs, fan_in=inputs))
        return self.Add(self.weights(outputs) / 10, product)

    def silu(self, x):
        return self.Mul(x, self.Sigmoid(x))

    def gelu(self, x):
        return self.Mul(self.Mul(x, self.Add(self.Erf(self.Div(x, 2**0.5)), 1.0)), 0.5)

    def norm(self, x):
        return self.LayerNormalization(x, 1 + self.weights(WIDTH) / 10, self.weights(WIDTH) / 10)

    def feed_forward(self, x):
        return self.linear(self.gelu(self.linear(x, outputs=2 * WIDTH)), inputs=2 * WIDTH)

    def heads(self, x, count=HEADS):
        projected = self.linear(x, outputs=count * HEAD_WIDTH)
        return self.Transpose(self.Reshape(projected, [0, 0, count, -1]), perm=[0, 2, 1, 3])

    def attend(self, queries, keys, values, mask=None):
        scores = self.MatMul(queries, self.Transpose(keys, perm=[0, 1, 3, 2]))
        scores = self.Mul(scores, HEAD_WIDTH**-0.5)
        mixed = self.MatMul(self.Softmax(self.Add(scores, mask) if mask else scores), values)
        return self.linear(self.Reshape(self.Transpose(mixed, perm=[0, 2, 1, 3]), [0, 0, -1]))

    def attention(self, x, memory, mask=None):
        return self.attend(self.heads(x), self.heads(memory), self.heads(memory), mask)

    def pre_norm_layer(self, x):
        normed = self.norm(x)
        x = self.Add(x, self.attention(normed, normed))
        return self.Add(x, self.feed_forward(self.norm(x)))

    def post_norm_layer(self, x, mask=None, memory=None):
        x = self.norm(self.Add(x, self.attention(x, x, mask)))
        if memory:
            x = self.norm(self.Add(x, self.attention(x, memory)))
        return self.norm(self.Add(x, self.feed_forward(x)))

    def tokens(self, image):
        return self.Transpose(self.Reshape(image, [0, 0, -1]), perm=[0, 2, 1])

    def residual_backbone(self, x):
        x = self.max_pool(self.Relu(self.conv(x, 3, 16, 7, 2)), 3, 2)
        for inputs, stride in ((16, 2), (64, 1)):
            y = self.Relu(self.conv(self.Relu(self.conv(x, inputs, 16)), 16, 16, 3, stride))
            shortcut = self.conv(x, inputs, 64, 1, stride) if stride > 1 else x
            x = self.Relu(self.Add(self.conv(y, 16, 64), shortcut))
        return x


def resnet(batch, side=40, classes=10):
    net = Network()
    features = net.residual_backbone(net.input("pixel_values", batch, 3, side, side))
    return net.model(logits=net.classify(features, 64, classes))


def mobilenet(batch):
    net = Network()
    x = net.Clip(net.conv(net.input("images", batch, 3, 28, 28), 3, 16, 3, 2), 0.0, 6.0)
    for inputs, stride in ((16, 2), (24, 1)):
        wide = 6 * inputs
        y = net.Clip(net.conv(x, inputs, wide), 0.0, 6.0)
        y = net.conv(net.Clip(net.conv(y, wide, wide, 3, stride, group=wide), 0.0, 6.0), wide, 24)
        x = net.Add(x, y) if stride == 1 else y
    return net.model(logits=net.classify(x, 24, 10))


def unet(batch):
    net = Network()
    x, skipped = net.Relu(net.conv(net.input("images", batch, 3, 24, 32), 3, 8, 3)), []
    for width in (8, 16):
        skipped.append(x)
        x = net.Relu(net.conv(net.max_pool(x, 2, 2), width, 2 * width, 3))
    for width in (16, 8):
        x = net.ConvTranspose(x, net.weights(2 * width, width, 2, 2, fan_in=width), strides=[2, 2])
        x = net.Relu(net.conv(net.Concat(skipped.pop(), x, axis=1), 2 * width, width, 3))
    return net.model(logits=net.conv(x, 8, 5))


def yolo(batch):
    """Takes bytes in NHWC, and a score threshold for its NonMaxSuppression."""
    net = Network()
    pixels = net.input("pixels", batch, 32, 32, 3, type=TensorProto.UINT8)
    x = net.Div(net.Cast(net.Transpose(pixels, perm=[0, 3, 1, 2]), to=TensorProto.FLOAT), 255.0)
    x = net.silu(net.conv(net.silu(net.conv(x, 3, 16, 3, 2)), 16, 32, 3, 2))
    kept, passed = net.Split(x, [16, 16], axis=1, outputs=2)
    fine = net.Concat(kept, net.Add(passed, net.silu(net.conv(passed, 16, 16, 3))), axis=1)
    coarse = net.silu(net.conv(fine, 32, 16, 3, 2))
    coarse = net.Concat(coarse, net.max_pool(coarse, 5, 1), axis=1)
    fine = net.Concat(net.Resize(coarse, "", [1.0, 1.0, 2.0, 2.0], mode="nearest"), fine, axis=1)
    heads = [net.Reshape(net.conv(x, n, 7), [0, 0, -1]) for x, n in ((fine, 64), (coarse, 32))]
    boxes, scores = net.Split(net.Sigmoid(net.Concat(*heads, axis=2)), [4, 3], axis=1, outputs=2)
    boxes = net.Transpose(boxes, perm=[0, 2, 1])
    threshold = net.input("threshold", 1)
    found = net.NonMaxSuppression(boxes, scores, [80], [0.7], threshold, center_point_box=1)
    return net.model(boxes=boxes, scores=scores, found=found)


def vit(batch):
    net = Network()
    patches = net.weights(WIDTH, 3, 8, 8, fan_in=192)
    x = net.tokens(net.Conv(net.input("pixel_values", batch, 3, 32, 32), patches, strides=[8, 8]))
    x = net.Concat(net.Expand(net.weights(1, 1, WIDTH), [batch, 1, WIDTH]), x, axis=1)
    x = net.norm(net.pre_norm_layer(net.Add(x, net.weights(1, 17, WIDTH))))
    return net.model(logits=net.linear(net.Gather(x, 0, axis=1), outputs=10))


def whisper_encoder(batch):
    net = Network()
    x = net.gelu(net.conv(net.input("features", batch, 20, 60), 20, WIDTH, 3, axes=1))
    x = net.Transpose(net.gelu(net.conv(x, WIDTH, WIDTH, 3, 2, axes=1)), perm=[0, 2, 1])
    return net.model(states=net.norm(net.pre_norm_layer(net.Add(x, net.weights(30, WIDTH)))))


def detr(batch):
    net = Network()
    features = net.residual_backbone(net.input("pixel_values", batch, 3, 40, 56))
    memory = net.Add(net.tokens(net.conv(features, 64, WIDTH)), net.weights(35, WIDTH))
    queries = net.Expand(net.weights(1, 10, WIDTH), [batch, 10, WIDTH])
    x = net.post_norm_layer(queries, memory=net.post_norm_layer(memory))
    return net.model(logits=net.linear(x, outputs=7), boxes=net.Sigmoid(net.linear(x, outputs=4)))


def bert(batch, length):
    net = Network()
    ids, mask = (net.input(name, batch, length, type=TensorProto.INT64) for name in ("ids", "mask"))
    mask = net.Mul(
        net.Sub(1.0, net.Cast(net.Unsqueeze(mask, [1, 2]), to=TensorProto.FLOAT)), LOWEST
    )
    x = net.norm(net.Add(net.Gather(net.weights(100, WIDTH), ids), net.weights(length, WIDTH)))
    x = net.post_norm_layer(x, mask)
    return net.model(states=x, pooled=net.Tanh(net.linear(net.Gather(x, 0, axis=1))))


def decoder(capacity, words=100):
    """One step of a Llama whose heads share one key and one value, with a cache of fixed size."""
    net = Network()
    token = net.input("input_ids", 1, 1, type=TensorProto.INT64)
    position = net.input("position_ids", 1, 1, type=TensorProto.INT64)
    is_current = net.Reshape(net.Equal(np.arange(capacity), position), [1, 1, -1, 1])
    mask = net.Where(net.LessOrEqual(np.arange(capacity), position), 0.0, LOWEST)
    frequencies = 1000 ** -np.linspace(0, 1, HEAD_WIDTH // 2)[None]
    angles = net.MatMul(net.Cast(position, to=TensorProto.FLOAT), frequencies)
    angles = net.Concat(angles, angles, axis=1)

    def rms_norm(x):
        root = net.Sqrt(net.Add(net.ReduceMean(net.Pow(x, 2.0), [-1]), 1e-5))
        return net.Mul(1 + net.weights(WIDTH) / 10, net.Mul(x, net.Div(1.0, root)))

    def rotate(x):
        first, second = net.Split(x, axis=3, num_outputs=2, outputs=2)
        turned = net.Concat(net.Neg(second), first, axis=3)
        return net.Add(net.Mul(x, net.Cos(angles)), net.Mul(turned, net.Sin(angles)))

    x = net.Gather(net.weights(words, WIDTH), token)
    normed = rms_norm(x)
    new = {"key": rotate(net.heads(normed, 1)), "value": net.heads(normed, 1)}
    cache = {}
    for kind, row in new.items():
        past = net.input(f"past.{kind}", 1, 1, capacity, HEAD_WIDTH)
        cache[f"present.{kind}"] = net.Where(is_current, row, past)
    shared = [net.Expand(rows, [1, HEADS, capacity, HEAD_WIDTH]) for rows in cache.values()]
    x = net.Add(x, net.attend(rotate(net.heads(normed)), *shared, mask))
    normed = rms_norm(x)
    x = net.Add(x, net.linear(net.Mul(net.silu(net.linear(normed)), net.linear(normed))))
    return net.model(logits=net.linear(rms_norm(x), outputs=words), **cache)
