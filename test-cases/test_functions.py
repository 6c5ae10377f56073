"""The ONNX ops that are made of several functions, each on all 65,536 bf16 inputs.

With `-s` it prints the rows of their table in docs/functions.md.
"""

from collections.abc import Callable
from typing import NamedTuple

import deploy_compile as dc
import ml_dtypes
import numpy as np
import pytest
from harness import model_from, once
from onnx import TensorProto

pytestmark = once

EVERY_BF16 = np.arange(2**16, dtype=np.uint16).view(ml_dtypes.bfloat16)


class Op(NamedTuple):
    exact: Callable
    most_ulps: float
    least_high_bits: float
    # An error is judged against the result, or against this if that is smaller.
    floor: float = 2**-100
    largest_operand: float = np.inf
    largest_result: float = 1e38


def elu(x, alpha=1.0):
    return np.where(x > 0, x, alpha * np.expm1(x))


def gelu_by_tanh(x):
    return x / (1 + np.exp(-2 * np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


OPS = {
    "Celu": Op(elu, 1, 16),
    "Cosh": Op(np.cosh, 1, 16),
    "Elu": Op(elu, 1, 16),
    'Gelu<approximate="tanh">': Op(gelu_by_tanh, 2, 14, floor=0.25, largest_operand=1e13),
    "HardSigmoid": Op(lambda x: (x / 5 + 0.5).clip(0, 1), 1, 14, floor=0.25),
    "HardSwish": Op(lambda x: x * (x / 6 + 0.5).clip(0, 1), 2, 14, floor=0.25),
    "Mish": Op(lambda x: x * np.tanh(np.logaddexp(x, 0)), 2, 14),
    "Selu": Op(lambda x: 1.05070102 * elu(x, 1.67326319), 2, 14),
    "Sinh": Op(np.sinh, 1, 16),
    "Softplus": Op(lambda x: np.logaddexp(x, 0), 1, 14),
    "Softsign": Op(lambda x: x / (1 + abs(x)), 1, 14, largest_operand=2**108),
    "Swish": Op(lambda x: x / (1 + np.exp(-x)), 2, 14),
    "Tan": Op(np.tan, 1, 15, floor=2**-7, largest_operand=2**17, largest_result=2**7),
}


def sweep(device, node, result_type, precision):
    text = f"""(bfloat16[65536] x) => (y) {{
        wide = Cast<to = 1>(x)
        result = {node}(wide)
        y = Cast<to = {result_type}>(result)
    }}"""
    bundle = dc.compile(model_from(text, opset=24), precision=precision, npu_only=True)
    return dc.Session(bundle, device).run(None, {"x": EVERY_BF16})[0].astype(np.float64)


@pytest.mark.parametrize("node", OPS)
@np.errstate(all="ignore")
def test_an_op_stays_within_its_bounds_on_every_bf16(device, node):
    op, x = OPS[node], EVERY_BF16.astype(np.float64)
    expected = op.exact(x)
    narrow = sweep(device, node, TensorProto.BFLOAT16, "default")
    wide = sweep(device, node, TensorProto.FLOAT, "high")
    special = ~np.isfinite(x)
    np.testing.assert_allclose(narrow[special], expected[special], rtol=2**-8)

    judged = ~special & (abs(x) <= op.largest_operand) & (abs(expected) < op.largest_result)
    scale = np.maximum(abs(expected), op.floor)
    ulps = (abs(narrow - expected) / 2 ** (np.floor(np.log2(scale)) - 7))[judged]
    bits = -np.log2(abs(wide - expected) / scale)[judged]
    print(f"\n| {node} | {ulps.max():.2f} | {bits.min():.1f} |")
    assert ulps.max() <= op.most_ulps, x[judged][ulps.argmax()]
    assert bits.min() >= op.least_high_bits, x[judged][bits.argmin()]
