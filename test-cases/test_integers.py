"""Integers, indices and masks never pass through bf16, or even through float32.

The values are far beyond the 8 bits of the one and the 24 of the other, and neighbours differ by 1.
"""

import deploy_compile as dc
import numpy as np
import pytest
from harness import model_from, normal, once, ops_on, reference

pytestmark = once

# For each kind of op, the nodes. `T` is the type under test, and a and b are 6x40 inputs of it.
GRAPHS = {
    "arithmetic": "y0 = Add(a, b)  y1 = Sub(a, b)  y2 = Mul(a, three)  y3 = Neg(a)  y4 = Abs(b)",
    "division": "y0 = Div(a, three)  y1 = Mod(a, three)  y2 = Sign(a)",
    "extremes": "y0 = Max(a, b)  y1 = Min(a, b)  y2 = Clip(a, low, high)",
    "comparisons": """y0 = Equal(a, b)  y1 = Less(a, b)  y2 = GreaterOrEqual(a, b)
        y3 = Where(y1, a, b)  y4 = Where(y0, high, a)  y5 = Cast<to = 6>(y2)""",
    "movement": """y0 = Concat<axis = 1>(a, b)  y1 = Transpose(a)  y2 = Slice(a, one, five, one)
        y3 = Pad(a, pads, high)  y4 = Tile(a, twice)  y5 = Flatten<axis = 0>(b)""",
    "gathers": "y0 = Gather(a, rows)  y1 = Gather<axis = 1>(b, rows)",
    "reductions": """y0 = ReduceMax(a, one)  y1 = ReduceMin(a, one)  d = Sub(a, b)
        y2 = ReduceSum(d, one)  y3 = CumSum(d, axis)""",
    "searches": "y0 = ArgMax<axis = 1>(a)  y1 = ArgMin<axis = 1>(a)  y2, y3 = TopK(a, five)",
}


def near(centre, dtype, seed):
    """Rows of numbers around `centre` and its negative, in turn."""
    offsets = np.random.default_rng(seed).integers(-2, 3, (6, 40))
    return (offsets + centre * np.array([[1], [-1]] * 3)).astype(dtype)


def assert_exact(model, inputs, device):
    bundle = dc.compile(model)
    outputs = dc.Session(bundle, device).run(None, inputs)
    for info, actual, expected in zip(
        model.graph.output, outputs, reference(model, inputs), strict=True
    ):
        if expected.dtype.kind != "f":
            np.testing.assert_array_equal(actual, expected, info.name, strict=True)
    return bundle


@pytest.mark.parametrize(("dtype", "centre"), [("int32", 2**29 + 77), ("int64", 2**60 + 77)])
@pytest.mark.parametrize("kind", GRAPHS)
def test_large_integers_stay_exact(device, kind, dtype, centre):
    nodes = GRAPHS[kind]
    outputs = ", ".join(f"y{n}" for n in range(6) if f"y{n}" in nodes)
    constants = {"three": 3, "low": -centre - 1, "high": centre + 1}
    sizes = {"one": [1], "five": [5], "axis": 1, "pads": [1, 3, 0, 1], "twice": [2, 2]}
    model = model_from(
        f"({dtype}[6,40] a, {dtype}[6,40] b) => ({outputs}) {{ {nodes} }}",
        rows=np.array([5, 0, 3]),
        **{name: np.array(value, dtype) for name, value in constants.items()},
        **{name: np.array(value) for name, value in sizes.items()},
    )
    inputs = {"a": near(centre, dtype, 0), "b": near(centre, dtype, 1)}
    bundle = assert_exact(model, inputs, device)
    # Exactness on the CPU alone would show nothing of the NPU.
    if dtype == "int32" and kind in {"arithmetic", "extremes", "comparisons", "movement"}:
        assert not ops_on(bundle, "cpu")


def test_casts_between_integers_and_sums_of_products(device):
    text = """(int32[6,40] a, int32[40,8] b, int8[6,4096] p, int8[4096,8] q)
            => (wide, back, byte, flag, product, sums) {
        wide = Cast<to = 7>(a)
        back = Cast<to = 6>(wide)
        byte = Cast<to = 2>(a)
        flag = Cast<to = 9>(a)
        product = MatMul(a, b)
        sums = MatMulInteger(p, q)
    }"""
    random = np.random.default_rng(0)
    inputs = {
        "a": near(2**24 + 77, np.int32, 0),
        "b": random.integers(-2, 3, (40, 8), np.int32),
        "p": random.integers(100, 128, (6, 4096), np.int8),
        "q": random.integers(100, 128, (4096, 8), np.int8),
    }
    assert "MatMulInteger" in ops_on(assert_exact(model_from(text), inputs, device), "npu")


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_token_ids_and_masks_beside_floats(device, dtype):
    """Each row of the table holds its own number, in two halves that bf16 keeps exactly."""
    text = f"""({dtype}[1,24] ids, {dtype}[1,24] mask, float[24,16] x) => (found, kept, y) {{
        next = Add(ids, mask)
        rows = Gather(table, next)
        product = MatMul(x, w)
        y = Relu(product)
        found = Cast<to = 6>(rows)
        hidden = Equal(mask, zero)
        kept = Where(hidden, zero, ids)
    }}"""
    numbers = np.arange(50_000)
    table = np.stack([numbers // 256, numbers % 256], axis=1).astype(np.float32)
    model = model_from(text, table=table, w=normal(16, 16), zero=np.array(0, dtype))
    ids = np.arange(49_970, 49_994, dtype=dtype)[None]
    inputs = {"ids": ids, "mask": (ids % 3 != 0).astype(dtype), "x": normal(24, 16)}
    assert "MatMul" in ops_on(assert_exact(model, inputs, device), "npu")


def test_the_index_of_a_far_maximum(device):
    text = """(float[3,5000] x) => (largest, pooled, where) {
        r = Relu(x)
        largest = ArgMax<axis = 1>(r)
        image = Unsqueeze(r, first)
        pooled, where = MaxPool<kernel_shape = [1000], strides = [1000]>(image)
    }"""
    x = np.zeros((3, 5000), np.float32)
    x[[0, 1, 2], [4999, 4097, 257]] = 1
    assert_exact(model_from(text, first=np.array([0])), {"x": x}, device)
