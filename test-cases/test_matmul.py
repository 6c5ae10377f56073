"""Matrix products of seeded random sizes: exact in int8, and within 1.5% in float."""

import deploy_compile as dc
import numpy as np
import onnx
import pytest
from harness import model_from, normal, random_inputs, reference, relative_l2, run
from networks import Network

RANDOM_SIZES = np.random.default_rng(0).integers(2, 150, (5, 3)).tolist()
SIZES = [
    (1, 1, 1),
    (1, 77, 1),
    (1, 130, 67),
    (67, 130, 1),
    (45, 1, 23),
    (3, 2100, 29),
    *RANDOM_SIZES,
]


def product(op, a, b, result, constant):
    """A model of one product, and its inputs."""
    names = {"float32": "float"}
    inputs = {"a": a} if constant else {"a": a, "b": b}
    arguments = ", ".join(
        f"{names.get(value.dtype.name, value.dtype.name)}{list(value.shape)} {name}"
        for name, value in inputs.items()
    )
    shape = list(np.matmul(a, b).shape)
    text = f"({arguments}) => ({result}{shape} y) {{ y = {op}(a, b) }}"
    return model_from(text, **({"b": b} if constant else {})), inputs


@pytest.mark.parametrize("constant", [False, True], ids=["variable", "constant"])
@pytest.mark.parametrize("sizes", SIZES, ids=str)
def test_float(execute, sizes, constant):
    m, k, n = sizes
    a, b = normal(m, k), normal(k, n, seed=1)
    (y,) = execute(*product("MatMul", a, b, "float", constant))
    exact = a.astype(np.float64) @ b
    # A few sums can all cancel, so they are measured against the size of their terms.
    scale = exact if exact.size >= 64 else abs(a) @ abs(b)
    assert np.linalg.norm(y - exact) <= 0.015 * np.linalg.norm(scale)


@pytest.mark.parametrize("seed", range(len(SIZES)))
def test_integer(execute, seed):
    m, k, n = SIZES[seed]
    random = np.random.default_rng(seed)
    a = random.integers(0, 256, (m, k)).astype([np.int8, np.uint8][seed % 2])
    b = random.integers(0, 256, (k, n)).astype([np.int8, np.uint8][seed // 2 % 2])
    (y,) = execute(*product("MatMulInteger", a, b, "int32", constant=seed % 3 == 0))
    np.testing.assert_array_equal(y, a.astype(np.int32) @ b.astype(np.int32), strict=True)


def test_integer_with_zero_points(execute):
    random = np.random.default_rng(0)
    a, b = (
        random.integers(0, 256, (19, 50), np.uint8),
        random.integers(-128, 128, (50, 27), np.int8),
    )
    text = "(uint8[19,50] a) => (int32[19,27] y) { y = MatMulInteger(a, b, za, zb) }"
    (y,) = execute(model_from(text, b=b, za=np.uint8(131), zb=np.int8(-3)), {"a": a})
    np.testing.assert_array_equal(y, (a.astype(np.int32) - 131) @ (b.astype(np.int32) + 3))


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((3, 17, 20), (3, 20, 9)),
        ((2, 3, 9, 12), (12, 33)),
        ((2, 1, 9, 12), (3, 12, 10)),
        ((40,), (40, 70)),
    ],
    ids=str,
)
def test_batches(execute, left, right):
    a, b = normal(*left), normal(*right, seed=1)
    (y,) = execute(*product("MatMul", a, b, "float", constant=False))
    assert relative_l2(y, a @ b) <= 0.015


def test_gemm_with_every_attribute(check):
    text = """(float[30,21] a, float[13,30] b, float[13] c) => (float[21,13] y) {
        y = Gemm<transA = 1, transB = 1, alpha = 0.5, beta = 2.0>(a, b, c)
    }"""
    check(model_from(text))


@pytest.mark.parametrize(
    ("sizes", "constant"),
    [((500, 2100, 490), False), ((2050, 700, 1100), True)],
    ids=["held sums", "resident weights"],
)
def test_products_that_take_many_steps_on_all_cores(execute, sizes, constant):
    m, k, n = sizes
    a, b = normal(m, k), normal(k, n, seed=1)
    (y,) = execute(*product("MatMul", a, b, "float", constant))
    # Row by row, so that one wrong tile cannot hide.
    exact = a @ b
    assert max(relative_l2(row, wanted) for row, wanted in zip(y, exact, strict=True)) < 0.015


def test_short_lines_of_results_are_interleaved(check, tmp_path):
    text = """(int8[1024,4096] a) => (int8[1024,1024] y) {
        y = QLinearMatMul(a, unit, zero, b, unit, zero, scale, zero) }"""
    b = np.random.default_rng(0).integers(-127, 128, (4096, 1024), np.int8)
    model = model_from(text, b=b, unit=np.float32(1), zero=np.int8(0), scale=np.float32(6007))
    onnx.save(model, tmp_path / "model.onnx")
    tasks = run("deploy-compile", tmp_path / "model.onnx", "--emit=phases").splitlines()
    assert any(task.count("#array.descriptor") == 9 for task in tasks)
    check(model)


def test_requantised_outputs_are_exact(check):
    text = """(int8[256,256] a) => (int8[256,512] y) {
        y = QLinearMatMul(a, unit, zero, b, unit, zero, scale, zero) }"""
    b = np.random.default_rng(0).integers(-127, 128, (256, 512), np.int8)
    check(model_from(text, b=b, unit=np.float32(1), zero=np.int8(0), scale=np.float32(2400)))


@pytest.mark.parametrize("least_scale", [1e-3, 1e-13])
def test_a_bias_and_a_step_join_the_constants_of_each_channel(execute, least_scale):
    """A tiny scale makes the bias too many of them for an int32, so it stays a term of its own."""
    net = Network()
    scales = np.geomspace(least_scale, 4e-3, 48, dtype=np.float32)
    bias = np.round(net.random.normal(size=48) / (0.02 * scales)) * (0.02 * scales)
    x = net.DequantizeLinear(net.input("x", 100, 64, type=3), np.float32(0.02), np.int8(5))
    weights = net.DequantizeLinear(
        net.random.integers(-127, 128, (64, 48), np.int8), scales, axis=1
    )
    step, zero = np.float32(0.05), np.int8(-7)
    y = net.QuantizeLinear(net.Add(net.MatMul(x, weights), bias.astype(np.float32)), step, zero)
    model = net.model(y=net.DequantizeLinear(y, step, zero))

    layers = dc.emit(model, "layers")
    assert "arith.divf" not in layers
    assert layers.count("array.load") == (4 if least_scale > 1e-6 else 5)
    inputs = random_inputs(model)
    steps = np.abs(execute(model, inputs)[0] - reference(model, inputs)[0]) / step
    assert steps.max() < 1.1 and np.mean(steps > 0.5) < 0.005
