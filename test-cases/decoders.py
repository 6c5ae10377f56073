"""Decoders with random weights, in the forms that exporters write, and their logits on the CPU."""

from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

MICROSOFT = "com.microsoft"


@dataclass(frozen=True)
class Sizes:
    layers: int = 2
    width: int = 128
    heads: int = 4
    shared_heads: int = 2
    head: int = 32
    hidden: int = 256
    vocabulary: int = 320
    positions: int = 1024


class Graph:
    """`graph.Add(a, b)` adds a node and gives its result. An operand may be a value's name."""

    def __init__(self, dtype=np.float32, seed=0, opset=21):
        self.dtype = np.dtype(dtype)
        self.type = helper.np_dtype_to_tensor_dtype(self.dtype)
        self.random = np.random.default_rng(seed)
        opsets = [helper.make_opsetid("", opset), helper.make_opsetid(MICROSOFT, 1)]
        self.model = onnx.ModelProto(ir_version=10, opset_import=opsets, graph={"name": "decoder"})
        self.proto = self.model.graph

    def __getattr__(self, op):
        def add(*inputs, outputs=1, **attributes):
            name = f"{op}{len(self.proto.node)}"
            results = [f"{name}.{index}" for index in range(outputs)]
            inputs = [x if isinstance(x, str) else self.constant(x) for x in inputs]
            self.proto.node.append(helper.make_node(op, inputs, results, name, **attributes))
            return results[0] if outputs == 1 else results

        return add

    def constant(self, value):
        """Doubles take the graph's type."""
        value = np.asarray(value)
        value = value.astype(self.dtype) if value.dtype == np.float64 else value
        name = f"constant{len(self.proto.initializer)}"
        self.proto.initializer.append(numpy_helper.from_array(value, name))
        return name

    def input(self, name, shape, kind=None):
        self.proto.input.append(helper.make_tensor_value_info(name, kind or self.type, shape))
        return name

    def output(self, name, value, shape):
        self.proto.node.append(helper.make_node("Identity", [value], [name], name))
        self.proto.output.append(helper.make_tensor_value_info(name, self.type, shape))

    def normal(self, *shape, scale=1.0, mean=0.0):
        values = self.random.standard_normal(shape, np.float32) * np.float32(scale) + mean
        return self.constant(values.astype(self.dtype))


def pack(codes, bits):
    """Along the last axis, the first in the low bits."""
    if bits == 8:
        return codes.astype(np.uint8)
    codes = np.pad(codes, [(0, 0)] * (codes.ndim - 1) + [(0, codes.shape[-1] % 2)])
    return (codes[..., ::2] | codes[..., 1::2] << 4).astype(np.uint8)


@dataclass(frozen=True)
class Weights:
    """How a product's weights are stored: as floats if `bits` is None."""

    bits: int | None = None
    block: int = 32
    zero_points: bool = False
    dequantize: bool = False
    """As a blocked DequantizeLinear before a MatMul, in place of MatMulNBits."""

    def codes(self, g, rows, depth, scale):
        """Gives [rows, blocks, block] codes, with a scale and a zero point for each block."""
        blocks, middle = -(-depth // self.block), 2 ** (self.bits - 1)
        codes = g.random.integers(1, 2 * middle, (rows, blocks, self.block), np.uint8)
        scales = g.random.uniform(0.5, 1.5, (rows, blocks)) * scale * 1.7 / middle
        zeros = g.random.integers(middle - 1, middle + 2, (rows, blocks), np.uint8)
        return codes, scales, zeros if self.zero_points else np.full_like(zeros, middle)

    def product(self, g, x, depth, columns, gain=1.0):
        scale = gain * depth**-0.5
        if self.bits is None:
            return g.MatMul(x, g.normal(depth, columns, scale=scale))
        codes, scales, zeros = self.codes(g, columns, depth, scale)
        if self.dequantize:
            kind = TensorProto.UINT4 if self.bits == 4 else TensorProto.UINT8
            codes, zeros = (
                np.ascontiguousarray(part.T).astype(helper.tensor_dtype_to_np_dtype(kind))
                for part in (codes.reshape(columns, -1)[:, :depth], zeros)
            )
            return g.MatMul(
                x, g.DequantizeLinear(codes, scales.T, zeros, axis=0, block_size=self.block)
            )
        return g.MatMulNBits(
            *(x, pack(codes, self.bits), scales.ravel()),
            *[pack(zeros, self.bits).ravel()] * self.zero_points,
            **{"K": depth, "N": columns, "bits": self.bits, "block_size": self.block},
            domain=MICROSOFT,
        )

    def look_up(self, g, tokens, rows, depth):
        if self.bits is None:
            return g.Gather(g.normal(rows, depth), tokens)
        codes, scales, zeros = self.codes(g, rows, depth, 1.0)
        return g.GatherBlockQuantized(
            *(pack(codes.reshape(rows, -1), self.bits), tokens, scales),
            *[pack(zeros, self.bits)] * self.zero_points,
            **{"bits": self.bits, "block_size": self.block},
            domain=MICROSOFT,
        )


def angles(sizes, lanes):
    return np.outer(np.arange(sizes.positions), 1e4 ** -(np.arange(0, lanes, 2) / lanes))


def pasts(g, sizes, layer, part=""):
    shape = ["batch", sizes.shared_heads, f"past{part}", sizes.head]
    return [g.input(f"past_key_values.{layer}{part}.{kind}", shape) for kind in ("key", "value")]


def presents(g, sizes, layer, values, part=""):
    shape = ["batch", sizes.shared_heads, f"total{part}", sizes.head]
    for kind, value in zip(("key", "value"), values, strict=True):
        g.output(f"present.{layer}{part}.{kind}", value, shape)


def gated(g, x, sizes, weights):
    gate, up = (weights.product(g, x, sizes.width, sizes.hidden) for _ in range(2))
    hidden = g.Mul(g.Mul(gate, g.Sigmoid(gate)), up)
    return weights.product(g, hidden, sizes.hidden, sizes.width, gain=0.5)


def fused(
    sizes=Sizes(),  # noqa: B008
    weights=Weights(4),  # noqa: B008
    embedding=Weights(),  # noqa: B008
    *,
    dtype=np.float32,
    packed=True,
    head_norms=False,
    turned_lanes=None,
    **attention,
):
    """As onnxruntime_genai.models.builder writes it. `attention` are more attributes."""
    g = Graph(dtype)
    tokens = g.input("input_ids", ["batch", "tokens"], TensorProto.INT64)
    mask = g.input("attention_mask", ["batch", "total"], TensorProto.INT64)
    lengths = g.Cast(g.Sub(g.ReduceSum(mask, [1], keepdims=0), [1]), to=TensorProto.INT32)
    total = g.Cast(g.Gather(g.Shape(mask), 1), to=TensorProto.INT32)
    if head_norms:
        positions = g.input("position_ids", ["batch", "tokens"], TensorProto.INT64)
    turns = angles(sizes, turned_lanes or sizes.head)
    tables = [g.constant(np.cos(turns)), g.constant(np.sin(turns))]
    widths = [count * sizes.head for count in (sizes.heads, *[sizes.shared_heads] * 2)]

    def gains(size):
        return g.normal(size, scale=0.1, mean=1)

    def add_and_norm(x, skip):
        results = g.SkipSimplifiedLayerNormalization(
            x, skip, gains(sizes.width), epsilon=1e-5, outputs=4, domain=MICROSOFT
        )
        g.proto.node[-1].output[1:3] = ["", ""]
        return results[0], results[3]

    def norm_and_turn(x, width):
        x = g.Reshape(x, [0, -1, sizes.head])
        x = g.SimplifiedLayerNormalization(x, gains(sizes.head), epsilon=1e-6, axis=-1)
        return g.RotaryEmbedding(g.Reshape(x, [0, -1, width]), positions, *tables, domain=MICROSOFT)

    stream = embedding.look_up(g, tokens, sizes.vocabulary, sizes.width)
    x = g.SimplifiedLayerNormalization(stream, gains(sizes.width), epsilon=1e-5, axis=-1)
    for layer in range(sizes.layers):
        if packed and not head_norms:
            parts = [weights.product(g, x, sizes.width, sum(widths)), "", ""]
        else:
            parts = [weights.product(g, x, sizes.width, width) for width in widths]
        if head_norms:
            parts[:2] = map(norm_and_turn, parts[:2], widths)
        x, *cache = g.GroupQueryAttention(
            *(*parts, *pasts(g, sizes, layer), lengths, total, *tables * (not head_norms)),
            **{"num_heads": sizes.heads, "kv_num_heads": sizes.shared_heads},
            **{"do_rotary": int(not head_norms), "outputs": 3, "domain": MICROSOFT} | attention,
        )
        presents(g, sizes, layer, cache)
        x, stream = add_and_norm(stream, weights.product(g, x, widths[0], sizes.width))
        x, stream = add_and_norm(stream, gated(g, x, sizes, weights))
    logits = weights.product(g, x, sizes.width, sizes.vocabulary, gain=2)
    g.output("logits", logits, ["batch", "tokens", sizes.vocabulary])
    return g.model


def rms_norm(g, x, size):
    x = g.Cast(x, to=TensorProto.FLOAT)
    mean = g.ReduceMean(g.Pow(x, np.float32(2)), [-1])
    x = g.Mul(x, g.Div(np.float32(1), g.Sqrt(g.Add(mean, np.float32(1e-5)))))
    return g.Mul(g.normal(size, scale=0.1, mean=1), g.Cast(x, to=g.type))


def by_head(g, x, sizes):
    return g.Transpose(g.Reshape(x, [0, 0, -1, sizes.head]), perm=[0, 2, 1, 3])


def by_token(g, x):
    return g.Reshape(g.Transpose(x, perm=[0, 2, 1, 3]), [0, 0, -1])


def attend(g, sizes, queries, keys, values, mask=None, widens=False):
    def repeat(x):
        x = g.Expand(g.Unsqueeze(x, [2]), [1, 1, sizes.heads // sizes.shared_heads, 1, 1])
        return g.Reshape(x, [0, sizes.heads, -1, sizes.head])

    scores = g.MatMul(queries, g.Transpose(repeat(keys), perm=[0, 1, 3, 2]))
    scores = g.Mul(scores, sizes.head**-0.5)
    scores, values = g.Add(scores, mask) if mask else scores, repeat(values)
    if not widens:
        return g.MatMul(g.Softmax(scores), values)
    scores, values = (g.Cast(x, to=TensorProto.FLOAT) for x in (scores, values))
    # Max takes only operands of one type, so it shows that of the product.
    result = g.MatMul(g.Softmax(scores), values)
    return g.Cast(g.Max(result, g.Cast(-1e4, to=TensorProto.FLOAT)), to=g.type)


def key_distances(g, tokens, total):
    rows = g.Range(g.Sub(total, g.Gather(g.Shape(tokens), 1)), total, 1)
    return g.Sub(g.Unsqueeze(rows, [1]), g.Range(0, total, 1))


def seen_keys(g, tokens, total, window=None):
    distances = key_distances(g, tokens, total)
    return g.And(g.GreaterOrEqual(distances, 0), g.Less(distances, window or 2**31))


def plain(
    sizes=Sizes(),  # noqa: B008
    weights=Weights(),  # noqa: B008
    *,
    dtype=np.float32,
    standard=False,
    window=None,
    biased=False,
    widens=False,
):
    """As PyTorch exports it for Optimum: in basic ops, or with the standard's Attention."""
    g = Graph(dtype, opset=23 if standard else 21)
    tokens = g.input("input_ids", ["batch", "tokens"], TensorProto.INT64)
    valid = g.input("attention_mask", ["batch", "total"], TensorProto.INT64)
    positions = g.input("position_ids", ["batch", "tokens"], TensorProto.INT64)

    total = g.Gather(g.Shape(valid), 1)
    seen = seen_keys(g, tokens, total, window)
    seen = g.And(seen, g.Unsqueeze(g.Cast(valid, to=TensorProto.BOOL), [1, 2]))
    bias = 0.0
    if biased:
        near = g.Clip(key_distances(g, tokens, total), 0, 99)
        bias = g.Gather(g.normal(sizes.heads, 100, scale=2), near, axis=1)
    mask = g.Where(seen, bias, float(np.finfo(dtype).min))

    speeds = np.tile(angles(sizes, sizes.head)[1], 2).astype(np.float32)
    turns = g.Mul(g.Unsqueeze(g.Cast(positions, to=TensorProto.FLOAT), [1, 3]), speeds)
    cosines, sines = (g.Cast(x, to=g.type) for x in (g.Cos(turns), g.Sin(turns)))

    def turn(x):
        half = sizes.head // 2
        low, high = (g.Slice(x, [start], [start + half], [3]) for start in (0, half))
        return g.Add(g.Mul(x, cosines), g.Mul(g.Concat(g.Neg(high), low, axis=-1), sines))

    stream = Weights().look_up(g, tokens, sizes.vocabulary, sizes.width)
    for layer in range(sizes.layers):
        x = rms_norm(g, stream, sizes.width)
        queries, keys, values = (
            by_head(g, weights.product(g, x, sizes.width, count * sizes.head), sizes)
            for count in (sizes.heads, *[sizes.shared_heads] * 2)
        )
        queries, new, old = turn(queries), (turn(keys), values), pasts(g, sizes, layer)
        if standard:
            x, *cache = g.Attention(queries, *new, mask, *old, outputs=3)
        else:
            cache = [g.Concat(*pair, axis=-2) for pair in zip(old, new, strict=True)]
            x = attend(g, sizes, queries, *cache, mask, widens)
        presents(g, sizes, layer, cache)
        x = weights.product(g, by_token(g, x), sizes.heads * sizes.head, sizes.width)
        stream = g.Add(stream, x)
        stream = g.Add(stream, gated(g, rms_norm(g, stream, sizes.width), sizes, weights))
    x = rms_norm(g, stream, sizes.width)
    logits = weights.product(g, x, sizes.width, sizes.vocabulary, gain=2)
    g.output("logits", logits, ["batch", "tokens", sizes.vocabulary])
    return g.model


def merged(first, with_past):
    """Two decoders as the branches of an If, as Optimum merges them."""
    model = onnx.ModelProto()
    model.CopyFrom(with_past)
    branches = {}
    for key, source in (("then_branch", with_past), ("else_branch", first)):
        graph = branches[key] = onnx.compose.add_prefix_graph(
            source.graph, f"{key}/", rename_inputs=False
        )
        names = {value.name for value in model.graph.input}
        model.graph.input.extend(value for value in graph.input if value.name not in names)
        graph.ClearField("input")
    outputs = [value.name for value in model.graph.output]
    model.graph.ClearField("node")
    model.graph.ClearField("initializer")
    model.graph.node.append(helper.make_node("If", ["use_cache_branch"], outputs, **branches))
    model.graph.input.append(
        helper.make_tensor_value_info("use_cache_branch", TensorProto.BOOL, [1])
    )
    return model


def encoder(sizes, frames):
    g = Graph(seed=1)
    x = g.input("input_features", ["batch", frames, sizes.width])
    x = g.Add(x, gated(g, rms_norm(g, x, sizes.width), sizes, Weights()))
    g.output("last_hidden_state", x, ["batch", frames, sizes.width])
    return g.model


def cross_decoder(sizes, has_past):
    """One layer with learned positions, and no mask if it has a past. Its weights are the same."""
    g, weights = Graph(), Weights()
    tokens = g.input("input_ids", ["batch", "tokens"], TensorProto.INT64)
    old = pasts(g, sizes, 0, ".decoder") if has_past else None
    past = g.Gather(g.Shape(old[0]), 2) if old else 0
    total = g.Add(past, g.Gather(g.Shape(tokens), 1))
    position = g.Range(past, total, 1)

    def heads(x, count=sizes.shared_heads):
        return by_head(g, weights.product(g, x, sizes.width, count * sizes.head), sizes)

    def add_attention(stream, cache, mask=None):
        x = attend(g, sizes, heads(rms_norm(g, stream, sizes.width), sizes.heads), *cache, mask)
        x = weights.product(g, by_token(g, x), sizes.heads * sizes.head, sizes.width)
        return g.Add(stream, x)

    stream = weights.look_up(g, tokens, sizes.vocabulary, sizes.width)
    stream = g.Add(stream, weights.look_up(g, position, sizes.positions, sizes.width))
    x = rms_norm(g, stream, sizes.width)
    cache = [heads(x), heads(x)]
    if old:
        cache = [g.Concat(*pair, axis=2) for pair in zip(old, cache, strict=True)]
    presents(g, sizes, 0, cache, ".decoder")
    mask = None if old else g.Where(seen_keys(g, tokens, total), 0.0, -1e9)
    stream = add_attention(stream, cache, mask)

    later = g.random.spawn(1)[0]
    if old:
        cache = pasts(g, sizes, 0, ".encoder")
    else:
        x = g.input("encoder_hidden_states", ["batch", "frames", sizes.width])
        cache = [heads(x), heads(x)]
    presents(g, sizes, 0, cache, ".encoder")
    g.random = later
    x = rms_norm(g, add_attention(stream, cache), sizes.width)
    logits = weights.product(g, x, sizes.width, sizes.vocabulary, gain=2)
    g.output("logits", logits, ["batch", "tokens", sizes.vocabulary])
    return g.model


def open_reference(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    options.intra_op_num_threads = 1
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return onnxruntime.InferenceSession(source, options)


def reference_logits(model, tokens):
    """After each token, from one run with an empty cache."""
    session = open_reference(model)
    tokens = np.array([tokens], np.int64)
    feed = {
        "input_ids": tokens,
        "attention_mask": np.ones_like(tokens),
        "position_ids": np.arange(tokens.size)[None],
    }
    inputs = {}
    for value in session.get_inputs():
        if value.name in feed:
            inputs[value.name] = feed[value.name]
        else:
            dtype = np.float16 if "16" in value.type else np.float32
            inputs[value.name] = np.zeros((1, value.shape[1], 0, value.shape[3]), dtype)
    return session.run(["logits"], inputs)[0][0].astype(np.float32)
