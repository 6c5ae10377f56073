"""Compiles the self-test's two networks into networks.tar.xz. The runtime is built without a
compiler, so they are kept as bytes. Run this when the compiler comes to use the array differently:

    ./dev shell python runtime/selftest/networks.py
"""

import io
import tarfile
from pathlib import Path

import deploy_compile as dc
import numpy as np
import onnx
import onnx.parser

CONVOLUTION = """(float[1,8,96,96] x) => (float[1,8,1,1] y) {
    a = Conv<pads = [1, 1, 1, 1]>(x, w8x8x3x3)  b = Relu(a)
    c = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(b)
    d = Conv<group = 8>(c, w8x1x3x3)  y = GlobalAveragePool(d) }"""
TRANSFORMER = """(float[256,32] x) => (float[256,32] y) {
    q = MatMul(x, w32x32)  s = Gemm<transB = 1>(q, x)  p = Softmax(s)  c = MatMul(p, x)
    r = Add(c, x)  n = LayerNormalization(r, w32)  h = MatMul(n, w32x32)  y = Gelu(h) }"""


def build(graph: str) -> onnx.ModelProto:
    """The name of each weight gives its shape."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 20]> network {graph}')
    random = np.random.default_rng(0)
    for name in sorted({one for node in model.graph.node for one in node.input if one[0] == "w"}):
        values = random.integers(-8, 9, [int(size) for size in name[1:].split("x")]) / 64
        model.graph.initializer.append(onnx.numpy_helper.from_array(values.astype("f4"), name))
    return model


def main() -> None:
    with tarfile.open(Path(__file__).with_name("networks.tar.xz"), "w:xz") as archive:
        for name, graph in {"convolution": CONVOLUTION, "transformer": TRANSFORMER}.items():
            for suffix in ("", "-conservative"):
                bundle = dc.compile(build(graph), npu_only=True, conservative=bool(suffix))
                for file in sorted(bundle.path.glob("*")):
                    if file.suffix in (".json", ".xclbin", ".bin"):
                        entry = tarfile.TarInfo(f"{name}{suffix}/{file.name}")
                        entry.size = file.stat().st_size
                        archive.addfile(entry, io.BytesIO(file.read_bytes()))


if __name__ == "__main__":
    main()
