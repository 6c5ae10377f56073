"""Trains a small classifier of drawn shapes in NumPy, compiles it, and runs it beside ONNX Runtime.

usage: classify_shapes.py FOLDER      (`./dev demo` runs this)
"""

import shlex
import subprocess
import sys
from pathlib import Path

import deploy_compile as dc
import numpy as np
import onnx
import onnx.parser
import onnxruntime
from numpy.typing import NDArray

Floats = NDArray[np.float32]

CLASSES = ["ring", "square", "plus", "cross", "disc"]
SIDE = 16
BATCH = 256

GRAPH = f"""
<ir_version: 9, opset_import: ["" : 20]>
shapes (float[batch, {SIDE}, {SIDE}] images) => (float[batch, {len(CLASSES)}] probabilities) {{
    pixels = Flatten(images)
    sums = Gemm(pixels, w1, b1)
    hidden = Relu(sums)
    logits = Gemm(hidden, w2, b2)
    probabilities = Softmax(logits)
}}
"""


def draw(count: int, random: np.random.Generator) -> tuple[Floats, NDArray[np.int64]]:
    """Noisy pictures of shapes of random size and place, and their classes."""
    labels = random.integers(len(CLASSES), size=count)
    row, column = SIDE / 2 + random.uniform(-2.5, 1.5, (2, count, 1, 1))
    y, x = abs(np.arange(SIDE)[:, None] - row), abs(np.arange(SIDE) - column)
    radius = random.uniform(4, 6, (count, 1, 1))
    beyond = np.maximum(x, y) - radius
    distances = [
        abs(np.hypot(x, y) - radius),
        abs(beyond),
        np.maximum(np.minimum(x, y), beyond),
        np.maximum(abs(x - y) / 1.4, beyond),
        np.hypot(x, y) - radius,
    ]
    ink = np.clip(1.3 - np.choose(labels[:, None, None], distances), 0, 1)
    return (ink + random.normal(0, 0.2, ink.shape)).astype(np.float32), labels


def train(random: np.random.Generator) -> dict[str, Floats]:
    """Gradient descent on the cross-entropy of a network with one hidden layer."""
    w1, b1 = random.normal(0, 1 / SIDE, (SIDE * SIDE, 64)), np.zeros(64)
    w2, b2 = random.normal(0, 1 / 8, (64, len(CLASSES))), np.zeros(len(CLASSES))
    for _ in range(1000):
        images, labels = draw(64, random)
        pixels = images.reshape(len(images), -1)
        hidden = np.maximum(pixels @ w1 + b1, 0)
        scores = np.exp(hidden @ w2 + b2)
        errors = scores / scores.sum(1, keepdims=True) - np.eye(len(CLASSES))[labels]
        step2 = 0.2 * errors / len(images)
        step1 = step2 @ w2.T * (hidden > 0)
        w2, b2 = w2 - hidden.T @ step2, b2 - step2.sum(0)
        w1, b1 = w1 - pixels.T @ step1, b1 - step1.sum(0)
    weights = {"w1": w1, "b1": b1, "w2": w2, "b2": b2}
    return {name: value.astype(np.float32) for name, value in weights.items()}


def save(weights: dict[str, Floats], path: Path) -> None:
    model = onnx.parser.parse_model(GRAPH)
    for name, value in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(value, name))
    onnx.save(model, path)


def describe(probabilities: Floats) -> str:
    return f"{CLASSES[probabilities.argmax()]:8}{probabilities.max():.3f}"


def main(folder: Path) -> int:
    folder.mkdir(parents=True, exist_ok=True)
    model, bundle, inputs = (folder / f"shapes.{suffix}" for suffix in ("onnx", "npu", "npz"))
    random = np.random.default_rng(0)
    print("Training a classifier of drawn shapes")
    save(train(random), model)
    images, labels = draw(BATCH, random)
    np.savez(inputs, images=images)

    command = ["deploy-compile", str(model), "-o", str(bundle), "--dim", f"batch={BATCH}"]
    command += ["--npu-only", "--check", "--inputs", str(inputs)]
    print(f"\n$ {shlex.join(command)}", flush=True)
    if status := subprocess.run(command).returncode:
        return status

    session = dc.Session(bundle, dc.Device())
    (ours,) = session.run(None, {"images": images})
    (reference,) = onnxruntime.InferenceSession(model).run(None, {"images": images})
    print(f"\n{'drawn':10}{session.device:18}ONNX Runtime")
    for index in range(10):
        print(f"{CLASSES[labels[index]]:10}{describe(ours[index]):18}{describe(reference[index])}")
    right, same = (np.sum(ours.argmax(1) == other) for other in (labels, reference.argmax(1)))
    print(f"\nOf {BATCH} new pictures, {right} are right and {same} agree with ONNX Runtime.")
    return 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)
