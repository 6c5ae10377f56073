"""Networks for inputs that bf16 does not hold, with wide ranges, offsets and flat regions.

They are compiled with no flag and no sample, and judged against ONNX Runtime's float32 alone.
"""

import deploy_compile
import numpy as np
import onnx
from harness import model_from, reference, relative_l2

BOUND = 0.015
# Two scores that are nearer than this share of their spread are a tie.
TIE = 0.05


class Network:
    """A chain of nodes on a matrix of rows and features."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.rows, self.width = self.choose(8, 17, 48), self.choose(8, 24, 33, 96)
        self.x = self.rng.normal(size=(self.rows, self.width))
        self.nodes, self.constants, self.last = [], {}, "x"

    def choose(self, *options):
        return options[self.rng.integers(len(options))]

    def constant(self, values, dtype=np.float32):
        name = f"c{len(self.constants)}"
        self.constants[name] = np.asarray(values, dtype)
        return name

    def add(self, op, *others, first=None):
        operands = ", ".join([first or self.last, *others])
        self.last = f"v{len(self.nodes)}"
        self.nodes.append(f"{self.last} = {op}({operands})")
        return self.last

    def project(self, scales=1.0, width=None):
        width = width or self.choose(8, 24, 33, 96)
        weights = self.rng.normal(size=(width, self.width)) / scales / np.sqrt(self.width)
        self.width = width
        return self.add("MatMul", self.constant(weights.T))

    def scales(self):
        return 10 ** self.rng.uniform(-2, 4, self.width)

    def normalise(self):
        # Without a bias, a second one would blow up the reference's own noise in a flat row.
        scale, bias = self.rng.uniform(0.5, 2, self.width), self.rng.normal(size=self.width)
        self.add("LayerNormalization", self.constant(scale), self.constant(bias))


# How the data is, and how the network begins.


def scaled_features(n):
    n.x *= (scales := n.scales())
    n.project(scales)


def scaler(n):
    scales, means = n.scales(), n.rng.uniform(-300, 300, n.width)
    n.x = (n.x + means) * scales
    n.add("Sub", n.constant(means * scales))
    n.add(*n.choose(("Div", n.constant(scales)), ("Mul", n.constant(1 / scales))))


def flat_rows(n):
    # ONNX Runtime's own variance is off by a percent at an offset of 200 deviations.
    n.x += n.choose(1, 20)
    n.x[::2] = n.choose(1, 200, 0.7)
    n.normalise()


def sentinel(n):
    missing = n.choose(-9999, 1e9 + 64, 0.7)
    n.x[n.rng.random(n.x.shape) < 0.2] = missing
    n.add("Where", n.constant(0), "x", first=n.add("Equal", n.constant(missing)))


def angles(n):
    n.x = n.rng.uniform(0, 1000, (n.rows, 1))
    n.add("Mul", n.constant(n.rng.uniform(0, 1, n.width)))
    n.add(n.choose("Sin", "Cos"))


def spectrum(n):
    n.x = 10 ** n.rng.uniform(-6, 4, n.x.shape)
    n.add("MatMul", n.constant(np.eye(n.width) + np.eye(n.width, k=1) / 3))
    n.add("Log")


def plain(n):
    n.project()


# What follows.


def dense(n):
    n.project()
    n.add(n.choose("Relu", "Tanh", "Gelu", "Softplus"))


def residual(n):
    skipped = n.last
    n.project(width=n.width)
    n.add("Add", skipped)


def outliers(n):
    scales = np.where(np.arange(n.width) % 8 == 3, n.choose(30, 1000), 1)
    n.add("Mul", n.constant(scales))
    n.project(scales)


def offset(n):
    large = n.constant(n.rng.uniform(-300, 300, n.width))
    shifted = n.add("Add", large)
    n.add("Concat<axis = 0>", shifted)
    n.add("Sub", large)


def attention(n):
    values = n.last
    n.add("MatMul", n.add("Transpose"), first=values)
    n.add("Mul", n.constant(1 / n.width))
    n.add("Softmax")
    n.add("MatMul", values)


BEGINNINGS = [scaled_features, scaler, flat_rows, sentinel, angles, spectrum, plain]
BLOCKS = [dense, dense, residual, outliers, offset, attention, Network.normalise]


def generate(seed):
    """The model gives scores, and which of them are the best of their rows."""
    n = Network(seed)
    n.choose(*BEGINNINGS)(n)
    for _ in range(n.rng.integers(5)):
        n.choose(*BLOCKS)(n)
    scores = n.project()
    best = n.add("GreaterOrEqual", n.add("ReduceMax", n.constant([1], np.int64)), first=scores)
    nodes = "  ".join(n.nodes)
    text = f"(float{list(n.x.shape)} x) => (float[] {scores}, bool[] {best}) {{ {nodes} }}"
    return model_from(text, **n.constants), {"x": n.x.astype(np.float32)}


def report(seed):
    """What is wrong with a seed's network, if anything."""
    model, inputs = generate(seed)
    bundle = deploy_compile.compile(model, npu_only=True, cache=False)
    scores, best = deploy_compile.Session(bundle, "emulator").run(None, inputs)
    expected, _ = reference(model, inputs)
    near_best = expected >= expected.max(1, keepdims=True) - TIE * expected.std()
    if not (error := relative_l2(scores, expected)) <= BOUND:
        fault = f"the scores are {error:.2%} off"
    elif not best.any(1).all() or (best & ~near_best).any():
        fault = "a row selects nothing, or not its best score"
    else:
        return None
    return f"{fault}\n" + "".join(map(onnx.printer.to_text, model.graph.node))
