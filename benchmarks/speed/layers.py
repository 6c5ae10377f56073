"""Models of one layer, with row-major operands in DRAM."""

import math
from dataclasses import dataclass, field
from typing import Any

import ml_dtypes
import numpy as np
import onnx

from .work import BFP16_BYTES, Work


@dataclass(frozen=True)
class Layer:
    name: str
    graph: str
    """In ONNX's text syntax."""
    work: Work
    weights: dict[str, Any] = field(default_factory=dict)

    def model(self) -> onnx.ModelProto:
        model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 23]> g {self.graph}')
        for name, array in self.weights.items():
            model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
        return model


def _weights(*shape: int) -> Any:
    values = np.random.default_rng(shape).standard_normal(shape, np.float32)
    return values.astype(ml_dtypes.bfloat16)


def int8_product(m: int, k: int, n: int) -> Layer:
    """The buffers of the public int8 designs."""
    graph = f"""(int8[{m},{k}] a, int8[{k},{n}] b) => (int32[{m},{n}] c) {{
        c = MatMulInteger(a, b) }}"""
    return Layer(f"int8 {m}x{k}x{n}", graph, Work(m * k * n, m * k + k * n + 4 * m * n))


def bf16_product(m: int, k: int, n: int) -> Layer:
    """The buffers of the public bfp16 design: B is [n, k], and the result is f32."""
    graph = f"""(bfloat16[{m},{k}] a, bfloat16[{n},{k}] b) => (float[{m},{n}] c) {{
        x = Cast<to = 1>(a)  y = Cast<to = 1>(b)  c = Gemm<transB = 1>(x, y) }}"""
    return Layer(f"bf16 {m}x{k}x{n}", graph, Work(m * k * n, 2 * (m + n) * k + 4 * m * n))


def int8_linear(m: int, k: int, n: int) -> Layer:
    graph = f"""(int8[{m},{k}] a) => (int8[{m},{n}] c) {{
        c = QLinearMatMul(a, unit, zero, b, unit, zero, scale, zero) }}"""
    weights = {
        "b": np.random.default_rng(0).integers(-127, 128, (k, n), np.int8),
        "unit": np.float32(1),
        "zero": np.int8(0),
        "scale": np.float32(150 * math.sqrt(k)),
    }
    name = f"int8 to int8 {m}x{k}x{n}, constant weights"
    return Layer(name, graph, Work(m * k * n, m * k + k * n + m * n), weights)


def bf16_linear(m: int, k: int, n: int) -> Layer:
    graph = f"(bfloat16[{m},{k}] a) => (bfloat16[{m},{n}] c) {{ c = MatMul(a, b) }}"
    work = Work(m * k * n, 2 * m * (k + n) + BFP16_BYTES * k * n)
    return Layer(f"bf16 {m}x{k}x{n}, constant weights", graph, work, {"b": _weights(k, n)})


def bf16_add(count: int) -> Layer:
    vector = f"bfloat16[{count}]"
    graph = f"({vector} a, {vector} b) => ({vector} c) {{ c = Add(a, b) }}"
    return Layer(f"bf16 Add of {count:,} values", graph, Work(0, 6 * count))


def bf16_convolution(
    side: int, channels: int, filters: int, window: int, stride: int, groups: int = 1
) -> Layer:
    pad, out = window // 2, (side - 1) // stride + 1
    graph = f"""(bfloat16[1,{channels},{side},{side}] x) => (bfloat16[1,{filters},{out},{out}] y) {{
        y = Conv<pads = [{pad},{pad},{pad},{pad}], strides = [{stride},{stride}],
                 group = {groups}>(x, w) }}"""
    weights = _weights(filters, channels // groups, window, window)
    # A 1x1 window with a stride needs only the pixels that it lands on.
    pixels = out * out if window == 1 else side * side
    dram_bytes = 2 * (pixels * channels + out * out * filters) + BFP16_BYTES * weights.size
    name = f"Conv {side}x{side}, {channels} to {filters}, {window}x{window}/{stride}"
    name += f", {groups} groups" if groups > 1 else ""
    return Layer(name, graph, Work(out * out * weights.size, dram_bytes), {"w": weights})


def int8_convolution(height: int, width: int, channels: int) -> Layer:
    image = f"int8[1,{channels},{height},{width}]"
    graph = f"""({image} x) => ({image} y) {{
        y = QLinearConv<pads = [1,1,1,1]>(x, unit, zero, w, unit, zero, scale, zero) }}"""
    filters = np.random.default_rng(0).integers(-127, 128, (channels, channels, 3, 3), np.int8)
    scale = np.float32(150 * math.sqrt(filters[0].size))
    weights = {"w": filters, "unit": np.float32(1), "zero": np.int8(0), "scale": scale}
    work = Work(height * width * filters.size, 2 * height * width * channels + filters.size)
    return Layer(f"int8 Conv {height}x{width}, {channels} to {channels}, 3x3", graph, work, weights)


def attention(heads: int, tokens: int, depth: int, *, is_causal: bool) -> Layer:
    rows = f"float[1,{heads},{tokens},{depth}]"
    graph = f"""({rows} q, {rows} k, {rows} v) => ({rows} y) {{
        y = Attention<is_causal = {is_causal:d}>(q, k, v) }}"""
    scores = heads * tokens * ((tokens + 1) / 2 if is_causal else tokens)
    name = f"{'causal ' * is_causal}attention, {heads} heads of {depth}, {tokens:,} tokens"
    return Layer(name, graph, Work(2 * scores * depth, 8 * heads * tokens * depth, scores))


def blur(height: int, width: int, window: int) -> Layer:
    image, pad = f"bfloat16[1,3,{height},{width}]", window // 2
    graph = f"""({image} x) => ({image} y) {{
        y = Conv<group = 3, pads = [{pad},{pad},{pad},{pad}]>(x, w) }}"""
    weights = _weights(3, 1, window, window)
    work = Work(height * width * weights.size, 12 * height * width)
    return Layer(
        f"{window}x{window} depthwise blur of {width}x{height}", graph, work, {"w": weights}
    )


def random_layers(count: int, seed: int = 0) -> list[Layer]:
    """Products and convolutions by turns, with sizes spread evenly in their logarithms. Of five
    convolutions, one is depthwise and one has groups."""
    random = np.random.default_rng(seed)

    def size(low: int, high: int) -> int:
        return round(math.exp(random.uniform(math.log(low), math.log(high))))

    def convolution(kind: int) -> Layer:
        window, stride = int(random.choice([1, 3, 3, 5])), int(random.choice([1, 1, 2]))
        side, channels, filters = size(7, 112), size(16, 512), size(16, 512)
        if kind == 0:
            return bf16_convolution(side, channels, channels, max(window, 3), stride, channels)
        groups = 2 ** (1 + side % 4) if kind == 1 else 1
        channels, filters = (groups * math.ceil(count / groups) for count in (channels, filters))
        return bf16_convolution(side, channels, filters, window, stride, groups)

    def product() -> Layer:
        return bf16_linear(size(16, 2048), size(64, 4096), size(64, 4096))

    return [convolution(index % 5) if index % 2 else product() for index in range(count)]
