"""The work that no schedule can avoid, and the floor of its time."""

import math
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
import onnxruntime

# The emulator's own figures, from xdna/array/Costs.h, and the rate of our cheapest exponential.
LAUNCH_US, DRAM_BYTES_PER_US, PEAK_MACS_PER_US, EXPONENTIALS_PER_US = map(
    float, subprocess.check_output(["kernel-rates", "--limits"]).split()
)
# A bfp16 block is 72 bytes for 64 values.
BFP16_BYTES = 9 / 8
_PRODUCTS = ("Conv", "Gemm", "MatMul", "MatMulInteger")
_EXPONENTIALS = ("Softmax", "Sigmoid", "Tanh", "Erf", "Gelu", "Exp")


@dataclass(frozen=True)
class Work:
    macs: float
    dram_bytes: float
    exponentials: float = 0

    @property
    def floor_us(self) -> float:
        cores = max(self.macs / PEAK_MACS_PER_US, self.exponentials / EXPONENTIALS_PER_US)
        return LAUNCH_US + max(cores, self.dram_bytes / DRAM_BYTES_PER_US)


def count_work(model: Path, inputs: dict[str, Any]) -> Work:
    """The bytes are the products' weights as the NPU stores them, and the model's inputs and
    outputs at two bytes an element."""
    proto = onnx.load(model)
    products = [node for node in proto.graph.node if node.op_type in _PRODUCTS]
    powers = [node.output[0] for node in proto.graph.node if node.op_type in _EXPONENTIALS]
    ends = [*inputs, *(value.name for value in proto.graph.output)]
    constants = {tensor.name: tensor for tensor in proto.graph.initializer}
    constants |= {
        node.output[0]: node.attribute[0].t
        for node in proto.graph.node
        if node.op_type == "Constant"
    }
    quantised = {
        node.output[0]: node.input[0]
        for node in proto.graph.node
        if node.op_type == "DequantizeLinear"
    }
    operands = [name for node in products for name in (node.input[0], node.output[0])]
    shapes = _shapes_of(proto, inputs, [*operands, *powers, *ends])

    macs, dram_bytes = 0.0, 2.0 * sum(math.prod(shapes[name]) for name in ends)
    for node in products:
        weights = constants.get(quantised.get(node.input[1], node.input[1]))
        is_conv = node.op_type == "Conv" and weights is not None
        depth = math.prod(weights.dims[1:]) if weights and is_conv else shapes[node.input[0]][-1]
        macs += math.prod(shapes[node.output[0]]) * depth
        if weights is not None:
            is_float = weights.data_type == onnx.TensorProto.FLOAT
            dram_bytes += math.prod(weights.dims) * (BFP16_BYTES if is_float else 1)
    return Work(macs, dram_bytes, sum(math.prod(shapes[name]) for name in powers))


def _shapes_of(
    proto: onnx.ModelProto, inputs: dict[str, Any], names: list[str]
) -> dict[str, Sequence[int]]:
    """Runs the model: exporters compute shapes in ways that inference cannot follow."""
    wanted = sorted(set(names) - set(inputs))
    del proto.graph.output[:]
    proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in wanted)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    arrays = onnxruntime.InferenceSession(proto.SerializeToString(), options).run(wanted, inputs)
    values = inputs | dict(zip(wanted, arrays, strict=True))
    return {name: array.shape for name, array in values.items()}
