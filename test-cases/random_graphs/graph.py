"""A test graph, whose data follows from the names, types and shapes of its inputs."""

import zlib
from dataclasses import dataclass, field

import ml_dtypes
import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSET = 21
IR_VERSION = 10


def round_to_bf16(values):
    return np.asarray(values).astype(ml_dtypes.bfloat16).astype(np.float32)


def sample(name, dtype, shape):
    """Floats are exact in bf16, so that data that is only moved must arrive unchanged."""
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    if dtype == np.float32:
        return round_to_bf16(rng.standard_normal(shape))
    if dtype == np.bool_:
        return np.asarray(rng.random(shape) < 0.5)
    # Integers of 32 bits have more digits than bf16 keeps, and still few enough to be summed.
    limits = np.iinfo(np.int16 if dtype == np.int32 else dtype)
    return np.asarray(rng.integers(limits.min, limits.max, shape, dtype, endpoint=True))


def describe(name, array):
    element = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, element, array.shape)


def spell_out(name, array):
    """Unlike raw bytes, a list of numbers can be printed whatever their type."""
    element = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor(name, element, array.shape, array.ravel().tolist())


def make_model(nodes, inputs, outputs, literals, weights=()):
    graph = helper.make_graph(
        nodes,
        "random",
        [describe(name, array) for name, array in inputs.items()],
        outputs,
        [*(spell_out(name, array) for name, array in literals.items()), *weights],
    )
    opsets = [helper.make_opsetid("", OPSET)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)


@dataclass
class Graph:
    """A sampled tensor is a weight if its name starts with "w", and otherwise an input.

    The text form lists both as inputs, which keeps it short however large they are.
    """

    nodes: list = field(default_factory=list)
    sampled: dict = field(default_factory=dict)
    literals: dict = field(default_factory=dict)
    outputs: list = field(default_factory=list)

    @property
    def inputs(self):
        return {name: array for name, array in self.sampled.items() if not name.startswith("w")}

    def to_model(self, values):
        weights = [
            numpy_helper.from_array(array, name)
            for name, array in self.sampled.items()
            if name not in self.inputs
        ]
        outputs = [describe(name, values[name]) for name in self.outputs]
        return make_model(self.nodes, self.inputs, outputs, self.literals, weights)

    def to_text(self, values):
        outputs = [describe(name, values[name]) for name in self.outputs]
        return onnx.printer.to_text(make_model(self.nodes, self.sampled, outputs, self.literals))

    @staticmethod
    def from_text(text):
        proto = onnx.parser.parse_model(text).graph
        graph = Graph(nodes=list(proto.node), outputs=[output.name for output in proto.output])
        for value in proto.input:
            tensor = value.type.tensor_type
            dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
            shape = [dim.dim_value for dim in tensor.shape.dim]
            graph.sampled[value.name] = sample(value.name, dtype, shape)
        graph.literals = {item.name: numpy_helper.to_array(item) for item in proto.initializer}
        return graph
