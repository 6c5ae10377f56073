"""What a graph must give: ONNX Runtime's values, and how far rounding may move each element.

The bound comes from the graph itself, in the manner of Monte Carlo arithmetic. It is evaluated
several more times, with every operand and result of an inexact op moved up or down by the largest
error of one rounding. An element that these runs leave alone must be exact. That holds for
integers, and for floats that are only moved or selected.
"""

from dataclasses import dataclass

import numpy as np
import onnxruntime
from onnx import helper

from .graph import make_model, round_to_bf16

TRIALS = 12
# On the largest deviation among the trials.
MARGIN = 4
ROUNDING = {"default": 2.0**-8, "high": 2.0**-13}

# These give one of their operands' elements, or a value that is just as short.
SELECTING = (
    {"Abs", "Cast", "Ceil", "Clip", "Floor", "Max", "Min", "Neg", "Relu", "Round", "Sign", "Where"}
    | {"GlobalMaxPool", "MaxPool", "ReduceMax", "ReduceMin"}
    | {"Concat", "Expand", "Gather", "Identity", "Pad", "Reshape", "Slice", "Split", "Tile"}
    | {"DepthToSpace", "SpaceToDepth", "Transpose"}
)
# Rounding before one of these could change its result by any amount.
STEPS = {"Ceil", "Floor", "Round", "Sign"}
# In bfp16 an element shares its exponent with larger ones.
PRODUCTS = {"Conv", "ConvTranspose", "Gemm", "MatMul"}
# The cores flush smaller numbers to zero.
LEAST_NORMAL = 2.0**-126
# Near a zero of these, the error is that of the terms that cancel.
CANCELLING = {"Cos", "Elu", "Gelu", "LogSoftmax", "Mish", "Sin", "Softplus"}
CANCELLED = 0.25
# ONNX Runtime's Sigmoid is itself off by about 2^-23, however small its value.
SIGMOID_FLOOR = 2.0**-23
# ONNX Runtime leaves some sums of no products unwritten.
SUMS_WRONGLY_IF_EMPTY = PRODUCTS | {"ConvInteger", "MatMulInteger"}
LARGEST = 2.0**30


class UnfitError(Exception):
    """The graph is invalid, or has no one right answer."""


def is_float(array):
    return array.dtype == np.float32


@dataclass
class Step:
    node: object
    session: onnxruntime.InferenceSession
    rounds: bool

    def run(self, operands):
        return dict(zip(self.node.output, self.session.run(None, operands), strict=True))


def open_session(node, operands):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output]
    model = make_model([node], operands, outputs, {})
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


class Reference:
    """Evaluates a graph node by node, so that the generator can ask as it goes."""

    def __init__(self, graph):
        self.values = graph.sampled | graph.literals
        self.inexact = set()
        self.steps = []
        for node in graph.nodes:
            self.add(node)

    def add(self, node, most_elements=None):
        """Raises UnfitError, and then changes nothing."""
        operands = {name: self.values[name] for name in node.input if name}
        if node.op_type in SUMS_WRONGLY_IF_EMPTY and any(a.size == 0 for a in operands.values()):
            raise UnfitError(f"{node.op_type} of an empty tensor has no reference")
        try:
            step = Step(node, open_session(node, operands), rounds=False)
            results = step.run(operands)
        except Exception as error:  # ONNX Runtime's errors have no common base.
            raise UnfitError(str(error)) from error
        for array in results.values():
            if not np.all(np.abs(array.astype(np.float64)) < LARGEST):
                raise UnfitError(f"{node.op_type} overflows")
            if most_elements and array.size > most_elements:
                raise UnfitError(f"{node.op_type} gives too many elements")

        floats = [name for name, array in results.items() if is_float(array)]
        inherits = not self.inexact.isdisjoint(operands)
        if inherits and (node.op_type in STEPS or not floats):
            raise UnfitError(f"{node.op_type} would decide on a rounded value")
        step.rounds = bool(floats) and (
            node.op_type not in SELECTING
            or any(np.any(round_to_bf16(results[name]) != results[name]) for name in floats)
        )
        if inherits or step.rounds:
            self.inexact.update(floats)
        self.values |= results
        self.steps.append(step)

    def bounds(self, names, precision):
        """For each named value, the error that each of its elements may have."""
        rng = np.random.default_rng(0)
        worst = {name: np.zeros(self.values[name].shape) for name in names}
        # Random errors can cancel in every trial, so the last one moves only the results, all up.
        for source in [*[rng] * TRIALS, None] if self.inexact else []:
            values = self._perturbed(source, ROUNDING[precision])
            for name in self.inexact.intersection(names):
                deviation = np.abs(values[name] - self.values[name])
                size = np.abs(self.values[name])
                deviation = np.maximum(deviation, np.minimum(size, LEAST_NORMAL))
                worst[name] = np.maximum(worst[name], np.nan_to_num(deviation, nan=np.inf))
        return {name: MARGIN * deviation for name, deviation in worst.items()}

    def _perturbed(self, rng, rounding):
        def disturb(array, least=0.0):
            if not is_float(array):
                return array
            signs = 2 * rng.integers(2, size=array.shape, dtype=np.int8) - 1 if rng else 1
            return np.asarray(array + rounding * np.maximum(np.abs(array), least) * signs, "f")

        def largest(array):
            return np.abs(array).max(initial=0)

        values = dict(self.values)
        for step in self.steps:
            op = step.node.op_type
            if self.inexact.isdisjoint(step.node.output):
                continue
            operands = {name: values[name] for name in step.node.input if name}
            if not rng or not step.rounds or op in SELECTING:
                results = step.run(operands)
            else:
                results = step.run(
                    {
                        name: disturb(array, largest(array) if op in PRODUCTS else 0.0)
                        for name, array in operands.items()
                    }
                )
            for name, array in results.items():
                least = CANCELLED if op in CANCELLING else 0.0
                if op == "Sigmoid":
                    least = SIGMOID_FLOOR / rounding
                values[name] = disturb(array, least) if step.rounds else array
        return values
