"""DynamicQuantizeLinear, whose scale and zero point the cores find at run time."""

import deploy_compile as dc
import numpy as np
import pytest
from harness import model_from, normal


def quantiser(*shape):
    sizes = ",".join(map(str, shape))
    return model_from(f"""(float[{sizes}] x) => (uint8[{sizes}] y, float scale, uint8 zero) {{
        y, scale, zero = DynamicQuantizeLinear(x) }}""")


@pytest.mark.parametrize("shape", [(6,), (3, 5, 7), (128, 384)])
@pytest.mark.parametrize(
    "values",
    [
        pytest.param(lambda x: x, id="both signs"),
        pytest.param(lambda x: 1 + abs(x), id="positive"),
        pytest.param(lambda x: -1 - abs(x), id="negative"),
        pytest.param(np.zeros_like, id="zeros"),
    ],
)
def test_the_bytes_of_an_input_are_exact(check, shape, values):
    x = values(np.round(16 * normal(*shape)))
    check(quantiser(*shape), {"x": x}, tolerance=1e-6)


def test_a_product_as_the_dynamic_quantiser_writes_it(check):
    text = """(float[96,128] x) => (float[96,80] y) {
        q, scale, zero = DynamicQuantizeLinear(x)  p = MatMulInteger(q, w, zero, none)
        f = Cast<to = 1>(p)  both = Mul(scale, step)  s = Mul(f, both)  y = Add(bias, s) }"""
    # Seven bits, since ONNX Runtime's products saturate on some processors.
    w = np.random.default_rng(0).integers(-63, 64, (128, 80), np.int8)
    model = model_from(text, w=w, none=np.int8(0), step=np.float32(0.01), bias=normal(80))
    assert "kernel.matmul @" in dc.emit(model, "tiles")
    check(model, tolerance=0.005)
