"""DynamicQuantizeLinear, whose scale and zero point the cores find at run time."""

import deploy_compile as dc
import numpy as np
import onnx
import pytest
from harness import model_from, normal, once, reference, relative_l2
from onnxruntime.quantization import quantize_dynamic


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


def quantised(model, folder):
    onnx.save(model, folder / "float.onnx")
    # Seven bits, as above.
    quantize_dynamic(
        folder / "float.onnx", folder / "bytes.onnx", per_channel=True, reduce_range=True
    )
    return onnx.load(folder / "bytes.onnx")


def chain(depth, rows="64"):
    steps = "".join(
        f"p{n} = MatMul(x{n}, w{n})  s{n} = Add(p{n}, b)  x{n + 1} = Tanh(s{n})\n"
        for n in range(depth)
    )
    weights = {f"w{n}": normal(64, 64, scale=0.15, seed=n) for n in range(depth)}
    text = f"(float[{rows},64] x0) => (float[{rows},64] x{depth}) {{ {steps} }}"
    return model_from(text, b=normal(64, scale=0.1), **weights)


def estimate_us(bundle):
    (step,) = bundle.manifest["variants"][0]["steps"]
    return sum(layer["estimate_us"] for layer in step["streams"][0]["layers"])


def is_unrounded(bundle):
    return bundle.manifest["options"].get("unrounded", False)


def test_a_deep_model_is_as_fast_as_its_float_original(device, tmp_path):
    original = chain(12)
    model, inputs = quantised(original, tmp_path), {"x0": normal(64, 64, seed=77)}
    bundle, rounded = dc.compile(model), dc.compile(model, precision="high")
    assert is_unrounded(bundle) and not is_unrounded(rounded)
    assert estimate_us(bundle) < 1.2 * estimate_us(dc.compile(original))
    assert [node.op for node in bundle.placement] == [node.op_type for node in model.graph.node]

    (exact,), (expected,) = reference(original, inputs), reference(model, inputs)
    (actual,) = dc.Session(bundle, device).run(None, inputs)
    assert relative_l2(actual, exact) < relative_l2(expected, exact)
    assert relative_l2(actual, expected) < 0.045


@once
def test_rounding_stays_where_it_shows(tmp_path):
    # One huge value leaves the others few steps, and ONNX Runtime's outputs do not tip.
    x = normal(64, 64)
    x[0, 0] = 300
    model = quantised(chain(2), tmp_path)
    assert not is_unrounded(dc.compile(model, inputs={"x0": x}))
    assert not is_unrounded(dc.compile(quantised(chain(12), tmp_path), cpu=["MatMulInteger"]))


@once
@pytest.mark.parametrize("bias", ["", ", b"])
def test_the_optimisers_fused_products_do_without_it_too(device, bias):
    steps = "".join(
        f"p{n} = com.microsoft.DynamicQuantizeMatMul(x{n}, w, step, zero{bias})  "
        f"x{n + 1} = Tanh(p{n})\n"
        for n in range(10)
    )
    w = np.random.default_rng(0).integers(0, 256, (64, 64), np.uint8)
    constants = {"w": w, "step": np.full(64, 0.002, np.float32), "zero": np.full(64, 127, np.uint8)}
    text = f"(float[n,64] x0) => (float[n,64] x10) {{ {steps} }}"
    model = model_from(text, b=normal(64, scale=0.1), **constants)
    assert is_unrounded(dc.compile(model, dims={"n": 40}))
    session = dc.Session(model, device)
    for rows in (40, 9):
        inputs = {"x0": normal(rows, 64)}
        assert relative_l2(session.run(None, inputs)[0], reference(model, inputs)[0]) < 0.045


@once
def test_a_fused_embedding_gets_a_sample_that_its_tables_hold():
    steps = "".join(
        f"p{n} = com.microsoft.DynamicQuantizeMatMul(x{n}, w, step, zero)  x{n + 1} = Tanh(p{n})\n"
        for n in range(10)
    )
    text = f"""(int32[1,40] a, int32[1,40] b) => (float[1,40,64] x10) {{
      x0, lengths = com.microsoft.EmbedLayerNormalization(a, b, words, places, kinds, gain, gain)
      {steps} }}"""
    w = np.random.default_rng(0).integers(0, 256, (64, 64), np.uint8)
    tables = {"words": normal(9, 64), "places": normal(40, 64), "kinds": normal(1, 64)}
    constants = {"w": w, "step": np.float32(0.002), "zero": np.uint8(127)}
    model = model_from(text, **tables, **constants, gain=np.ones(64, np.float32))
    assert is_unrounded(dc.compile(model))
