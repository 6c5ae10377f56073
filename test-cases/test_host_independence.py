"""References, folded constants and CPU segments do not depend on the host's processor.

Without VNNI, ONNX Runtime adds pairs of uint8 x int8 products in 16 bits. The operands here are
large enough for that to saturate.
"""

import deploy_compile as dc
import numpy as np
import onnx
import onnx.parser
import pytest
from harness import model_from, normal, once, ops_on, reference, run

pytestmark = once

A = np.random.default_rng(0).integers(200, 256, (8, 64)).astype(np.uint8)
W = np.random.default_rng(1).integers(90, 128, (64, 16)).astype(np.int8)
W[:, ::3] *= -1
PRODUCT = A.astype(np.int32) @ W


def with_contrib(model):
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    return model


def run_and_check(model, inputs, tmp_path, **options):
    """Returns the outputs, with which the reference of --check must agree."""
    onnx.save(model, tmp_path / "model.onnx")
    bundle = dc.compile(tmp_path / "model.onnx", **options)
    assert dc.check(bundle, inputs=inputs).passed
    return dc.Session(bundle).run(None, inputs)


@pytest.mark.parametrize("cpu", [[], ["MatMulInteger"]], ids=["npu", "cpu"])
@pytest.mark.parametrize("constant", [True, False], ids=["weights", "input"])
def test_matmul_integer(cpu, constant, tmp_path):
    weights, inputs = ({"w": W}, {"a": A}) if constant else ({}, {"a": A, "w": W})
    declared = "uint8[8,64] a" + ", int8[64,16] w" * (not constant)
    model = model_from(f"({declared}) => (int32[8,16] y) {{ y = MatMulInteger(a, w) }}", **weights)
    (y,) = run_and_check(model, inputs, tmp_path, cpu=cpu)
    np.testing.assert_array_equal(y, PRODUCT)


def test_a_folded_product(tmp_path):
    model = model_from(
        "(int32[8,16] x) => (int32[8,16] y) { p = MatMulInteger(a, w)  y = Add(x, p) }", a=A, w=W
    )
    (y,) = run_and_check(model, {"x": np.zeros_like(PRODUCT)}, tmp_path)
    np.testing.assert_array_equal(y, PRODUCT)


def test_a_product_without_zero_points_after_a_size_that_depends_on_data(tmp_path):
    model = model_from(
        """(uint8[8,64] a, bool[8] keep) => (int32[n,16] y) {
        rows = Compress<axis = 0>(a, keep)  y = MatMulInteger(rows, w) }""",
        w=W,
    )
    keep = np.arange(8) % 3 != 0
    onnx.save(model, tmp_path / "model.onnx")
    np.savez(tmp_path / "in.npz", a=A, keep=keep)
    run("deploy-compile", "model.onnx", cwd=tmp_path)
    run("deploy-run", "model.npu", "--inputs=in.npz", "--outputs=out.npz", cwd=tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["y"], PRODUCT[keep])


def test_convolutions_that_share_a_zero_point(tmp_path):
    model = model_from(
        """(uint8[1,1,2,2] x) => (uint8[1,1,2,2] y) <float s = {1}, uint8 z = {0}, int8 wz = {0}> {
        h = QLinearConv(x, s, z, v, s, wz, s, z)  y = QLinearConv(h, s, z, w, s, wz, s, z) }""",
        v=np.full((1, 1, 1, 1), 100, np.int8),
        w=np.full((1, 1, 1, 1), 100, np.int8),
    )
    inputs = {"x": np.full((1, 1, 2, 2), 5, np.uint8)}
    (y,) = run_and_check(model, inputs, tmp_path, cpu=["QLinearConv"])
    assert (y == 255).all()


def test_products_in_a_branch_and_in_a_function(tmp_path):
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 20, "local" : 1]>
        test (uint8[8,64] a, int8[16,64] t, bool on) => (int32[8,16] y, int32[8,16] z) {
          w = Transpose(t)
          y = If(on) <then_branch = a () => (int32[8,16] p) { p = MatMulInteger(a, w) },
                      else_branch = b () => (int32[8,16] q) { q = MatMulInteger(a, w) }>
          z = local.Product(a, w)
        }
        <domain: "local", opset_import: ["" : 20]>
        Product (l, r) => (o) { o = MatMulInteger(l, r) }""")
    for output in run_and_check(model, {"a": A, "t": W.T.copy(), "on": np.array(True)}, tmp_path):
        np.testing.assert_array_equal(output, PRODUCT)


def test_dequantised_operands_are_not_fused_into_a_saturating_product(tmp_path):
    model = model_from(
        """(uint8[8,64] a) => (float[8,16] y) <float s = {1}, uint8 z = {0}, int8 wz = {0}> {
        l = DequantizeLinear(a, s, z)  r = DequantizeLinear(w, s, wz)  y = MatMul(l, r) }""",
        w=W,
    )
    (y,) = run_and_check(model, {"a": A}, tmp_path, cpu=["MatMul", "DequantizeLinear"])
    np.testing.assert_array_equal(y, PRODUCT)


# Each node takes its weights w as these, and `wz` is their zero point.
NODES = {
    "ConvInteger(image, w, , wz)": W.T.reshape(16, 64, 1, 1),
    "QLinearConv(image, s, z, w, s, wz, big, middle)": W.T.reshape(16, 64, 1, 1),
    "QLinearMatMul(a, s, z, w, s, wz, big, middle)": W,
    "com.microsoft.QGemm(a, s, z, w, s, wz)": W,
    "com.microsoft.MatMulIntegerToFloat(a, w, s, scales, z, wz)": W,
    "com.microsoft.DynamicQuantizeMatMul(x, w, scales, wz)": W,
    "com.microsoft.QAttention<num_heads = 2>(batch, w, bias, tiny, tiny, , z, wz)": np.tile(W, 3),
}
CASES = [*NODES.items()]
CASES += [
    (node.replace(", wz)", ")"), w) for node, w in CASES if "QGemm" not in node and ", wz)" in node
]


@pytest.mark.parametrize(("node", "w"), CASES, ids=[node for node, _ in CASES])
def test_each_product_equals_its_twin_with_unsigned_weights(node, w, tmp_path):
    def model_of(node, w, wz):
        declared = "uint8[8,64] a, uint8[1,64,2,4] image, uint8[1,8,64] batch, float[8,64] x"
        model = model_from(
            f"""({declared}) => (y) <float s = {{1}}, float big = {{16000}},
            float tiny = {{0.001}}, uint8 z = {{0}}, uint8 middle = {{128}}> {{ y = {node} }}""",
            w=w,
            wz=wz,
            scales=np.abs(normal(16)),
            bias=normal(48),
        )
        return with_contrib(model)

    inputs = {"a": A, "image": A.T.reshape(1, 64, 2, 4), "batch": A[None], "x": A.astype("f4")}
    zero = 3 if "wz" in node else 0
    twin = (
        node if zero else node.replace(", )", ", , wz)") if ", )" in node else node[:-1] + ", wz)"
    )
    unsigned = (w.astype(int) + 128).astype(np.uint8)
    (expected,) = reference(model_of(twin, unsigned, np.uint8(128 + zero)), inputs)

    model = model_of(node, w, np.int8(zero))
    model.graph.output[0].CopyFrom(
        onnx.helper.make_tensor_value_info(
            "y", onnx.helper.np_dtype_to_tensor_dtype(expected.dtype), expected.shape
        )
    )
    op = model.graph.node[0].op_type
    assert ops_on(dc.compile(model, cpu=[op]), "cpu") == {op}
    (y,) = run_and_check(model, inputs, tmp_path, cpu=[op])
    np.testing.assert_allclose(y, expected, rtol=1e-5)
