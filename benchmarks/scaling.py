"""Compile time and memory at ten times the nodes, for graphs of several forms.

    ./dev shell python benchmarks/scaling.py [--nodes N] [FORM...]

Times are processor time. The cost of compiling one block of the same form, which covers starting
the compiler and generating its kernels, is taken off before two sizes are compared.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

WIDTH = 32
IMAGE = [1, WIDTH, 8, 8]
ROWS = [WIDTH, WIDTH]


class Graph:
    """Every value has the shape of the input, "x"."""

    def __init__(self, shape: list[int]) -> None:
        self.shape = shape
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []
        self.inputs = ["x"]
        self.outputs: list[str] = []
        self.functions: list[onnx.FunctionProto] = []
        self.random = np.random.default_rng(0)

    def add(self, op: str, *inputs: str, **attributes: Any) -> str:
        output = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [output], **attributes))
        return output

    def constant(self, value: Any) -> str:
        self.weights.append(numpy_helper.from_array(np.asarray(value), f"w{len(self.weights)}"))
        return str(self.weights[-1].name)

    def weight(self, *shape: int) -> str:
        return self.constant(self.random.normal(0, 0.1, shape).astype(np.float32))

    def dense(self, x: str) -> str:
        return self.add("Gemm", x, self.weight(WIDTH, WIDTH), self.weight(WIDTH))

    def model(self, last: str) -> onnx.ModelProto:
        inputs, outputs = (
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, self.shape) for name in names]
            for names in (self.inputs, [*self.outputs, last])
        )
        graph = helper.make_graph(self.nodes, "scaling", inputs, outputs, self.weights)
        opsets = [helper.make_opsetid("", 20), helper.make_opsetid("local", 1)]
        return helper.make_model(
            graph, ir_version=10, opset_imports=opsets, functions=self.functions
        )


def elementwise(graph: Graph, x: str) -> str:
    return graph.add("Relu", graph.add("Add", x, graph.weight(WIDTH)))


def perceptron(graph: Graph, x: str) -> str:
    return graph.add("Relu", graph.dense(x))


def residual(graph: Graph, x: str) -> str:
    y = graph.add("Conv", x, graph.weight(WIDTH, WIDTH, 3, 3), pads=[1] * 4)
    return graph.add("Relu", graph.add("Add", x, y))


def transformer(graph: Graph, x: str) -> str:
    h = graph.add("LayerNormalization", x, graph.weight(WIDTH), graph.weight(WIDTH))
    scores = graph.add("MatMul", graph.dense(h), graph.add("Transpose", graph.dense(h)))
    x = graph.add("Add", x, graph.add("MatMul", graph.add("Softmax", scores), graph.dense(h)))
    return graph.add("Add", x, graph.dense(graph.add("Gelu", graph.dense(x))))


def branches(graph: Graph, x: str) -> str:
    """Each has an input and an output of its own, so that all their tensors live at once."""
    graph.inputs.append(f"x{len(graph.inputs)}")
    graph.outputs.append(graph.dense(graph.inputs[-1]))
    return graph.add("Add", x, graph.outputs[-1])


def cpu_steps(graph: Graph, x: str) -> str:
    return graph.add("Atan", graph.dense(x))


def folded(graph: Graph, x: str) -> str:
    bias = graph.add("Sqrt", graph.add("Abs", graph.weight(WIDTH)))
    reshaped = graph.add("Reshape", x, graph.add("Shape", x))
    return graph.add("Gemm", reshaped, graph.weight(WIDTH, WIDTH), bias)


def functions(graph: Graph, x: str) -> str:
    name, body = f"F{len(graph.functions)}", [helper.make_node("MatMul", ["a", "b"], ["c"])]
    opsets = [helper.make_opsetid("", 20)]
    graph.functions.append(helper.make_function("local", name, ["a", "b"], ["c"], body, opsets))
    return graph.add(name, x, graph.weight(WIDTH, WIDTH), domain="local")


Block = Callable[[Graph, str], str]
FORMS: dict[str, Block] = {
    block.__name__: block
    for block in (
        elementwise,
        perceptron,
        residual,
        transformer,
        branches,
        cpu_steps,
        folded,
        functions,
    )
}


def make_model(block: Block, nodes: int) -> onnx.ModelProto:
    graph, last = Graph(IMAGE if block is residual else ROWS), "x"
    while len(graph.nodes) < nodes:
        last = block(graph, last)
    return graph.model(last)


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float


# A process starts with its parent's peak memory, so a small one stands between us and the compiler.
MEASURER = """
import resource, subprocess, sys
subprocess.check_call(sys.argv[1:])
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
"""


def measure(block: Block, nodes: int) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(make_model(block, nodes), f"{folder}/model.onnx")
        command = ["deploy-compile", str(Path(folder, "model.onnx")), "--quiet"]
        printed = subprocess.check_output([sys.executable, "-c", MEASURER, *command])
    return Cost(*map(float, printed.split()))


def main() -> None:
    parser = argparse.ArgumentParser(description="Compile time and memory at ten times the nodes.")
    parser.add_argument("forms", nargs="*", metavar="FORM", help=", ".join(FORMS))
    parser.add_argument("--nodes", type=int, default=500, help="in the smaller graph")
    arguments = parser.parse_args()
    if unknown := set(arguments.forms) - set(FORMS):
        parser.error(f"there is no form {min(unknown)}")

    sizes = [1, arguments.nodes, 10 * arguments.nodes]
    print(f"| graph | one block | {sizes[1]:,} nodes | {sizes[2]:,} nodes | time | memory |")
    print("|---|---|---|---|---|---|")
    for name in arguments.forms or FORMS:
        base, small, large = costs = [measure(FORMS[name], size) for size in sizes]
        cells = [f"{cost.seconds:.2f} s, {cost.megabytes:.0f} MB" for cost in costs]
        time = (large.seconds - base.seconds) / (small.seconds - base.seconds)
        memory = (large.megabytes - base.megabytes) / (small.megabytes - base.megabytes)
        print("|", " | ".join([name, *cells, f"x{time:.1f}", f"x{memory:.1f}"]), "|", flush=True)


if __name__ == "__main__":
    main()
