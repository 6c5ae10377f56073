"""Graphs with the traits of other compilers' public bug reports, from ONNX to the device."""

import os
from itertools import groupby

import deploy_compile as dc
import numpy as np
import onnx
import pytest
import variants
from harness import model_from, normal, once, reference, run

pytestmark = once

LOWEST = np.finfo(np.float32).min
# Of each family in variants.py, about so many are run.
SAMPLE_SIZE = int(os.environ.get("DEPLOY_VARIANTS", "24"))


@pytest.fixture
def expect(execute):
    """Runs nodes that compute y from x on the NPU."""

    def expect(nodes, x, y, opset=20, tolerance=0.0, **weights):
        x, y = np.asarray(x, np.float32), np.asarray(y, np.float32)
        text = f"(float{list(x.shape)} x) => (float{list(y.shape)} y) {{ {nodes} }}"
        (actual,) = execute(model_from(text, opset, **weights), {"x": x})
        np.testing.assert_allclose(actual, y, rtol=tolerance, strict=True)

    return expect


def image(values):
    side = int(np.sqrt(len(values)))
    return np.reshape(values, (1, 1, side, side)).astype(np.float32)


@pytest.mark.parametrize(
    ("mode", "y"), [("SAME_LOWER", [10, 24, 51, 90]), ("SAME_UPPER", [45, 39, 66, 50])]
)
def test_same_padding(expect, mode, y):
    node = f'y = Conv <strides = [2,2], auto_pad = "{mode}"> (x, w)'
    expect(node, image(range(16)), image(y), w=image([1] * 9))


def test_an_average_counts_padding_but_not_what_ceil_mode_adds(expect):
    node = """y = AveragePool <kernel_shape = [3,3], strides = [2,2], pads = [1,1,1,1],
                               ceil_mode = 1, count_include_pad = 1> (x)"""
    y = image([1.556, 3.333, 2, 6.333, 11, 6, 4.5, 7.5, 4])
    expect(node, image(range(1, 17)), y, opset=19, tolerance=2**-8)


def test_no_window_starts_in_the_padding(expect):
    node = (
        "y = MaxPool <kernel_shape = [3,3], strides = [3,3], pads = [1,1,1,1], ceil_mode = 1> (x)"
    )
    expect(node, -image(range(1, 26)), image([-1, -3, -11, -13]))


@pytest.mark.parametrize(("opset", "share"), [(11, 1 / 12), (13, 1 / 4)])
def test_softmax_without_an_axis(expect, opset, share):
    expect("y = Softmax(x)", np.zeros((2, 3, 4)), np.full((2, 3, 4), share), opset, 2**-8)


def test_operands_after_an_omitted_one_keep_their_places(expect):
    expect("y = Clip(x, , high)", [-9, 9], [-9, 6], high=np.float32(6))
    weights = {"roi": np.float32([]), "scales": np.float32([1, 2])}
    for roi in ("", "roi"):
        expect(f"y = Resize(x, {roi}, scales)", [[1, 2]], [[1, 1, 2, 2]], **weights)


@pytest.mark.parametrize("ir_version", [3, 10])
def test_an_initializer_that_is_an_input_need_not_be_fed(execute, ir_version):
    text = "(float[2] b, float[2] x) => (float[2] y) { y = Sub(x, b) }"
    model = model_from(text, opset=8, b=np.float32([10, 20]))
    model.ir_version = ir_version
    assert execute(model, {"x": np.float32([1, 2])})[0].tolist() == [-9, -18]


@pytest.mark.parametrize("one_file", [True, False])
def test_external_data_from_another_working_folder(tmp_path, one_file):
    text = """(float[4,32] x) => (float[4,32] y) {
        product = MatMul(x, w)
        rows = Gather(table, indices)
        sum = Add(product, rows)
        y = CumSum(sum, axis)
    }"""
    model = model_from(text, w=normal(32, 32), table=normal(9, 32), indices=[8, 0, 3, 1], axis=1)
    for folder in ("the model", "elsewhere"):
        (tmp_path / folder).mkdir()
    onnx.save(
        model,
        tmp_path / "the model/model.onnx",
        save_as_external_data=True,
        all_tensors_to_one_file=one_file,
        location="w",
        size_threshold=100,
    )
    (tmp_path / "elsewhere/w").write_bytes(bytes(1 << 16))
    run("deploy-compile", "../the model/model.onnx", "--check", cwd=tmp_path / "elsewhere")


@pytest.mark.parametrize("precision", ["default", "high"])
@pytest.mark.parametrize(
    "masking",
    [
        "masked = Add(x, mask)",
        "masked = Add(x, constant_mask)",
        "masked = Where(keep, x, lowest)",
        "off = Not(keep)  f = Cast<to = 1>(off)  bias = Mul(f, lowest)  masked = Add(x, bias)",
        "twice = Add(mask, x)  masked = Max(twice, lowest)",
    ],
)
@pytest.mark.parametrize("attends", [False, True])
def test_a_wholly_masked_row_has_equal_shares(device, masking, attends, precision):
    keep = np.tri(16, k=-1, dtype=bool)
    mask = np.where(keep, 0, LOWEST).astype(np.float32)
    text = f"""(float[16,16] q, float[16,16] k, float[16,16] v, float[16,16] mask, bool[16,16] keep)
        => (float[16,16] y) {{
        x = {"MatMul(q, k)" if attends else "Identity(q)"}
        {masking}
        shares = Softmax(masked)
        y = {"MatMul(shares, v)" if attends else "Identity(shares)"}
    }}"""
    model = model_from(text, constant_mask=mask, lowest=LOWEST)
    inputs = {"q": normal(16, 16), "k": normal(16, 16, seed=1, scale=0.25), "mask": mask}
    inputs |= {"v": np.eye(16, dtype=np.float32), "keep": keep}
    (y,) = dc.Session(dc.compile(model, precision=precision), device).run(None, inputs)
    np.testing.assert_allclose(y[0], 1 / 16, rtol=2**-7)
    np.testing.assert_allclose(y, reference(model, inputs)[0], atol=0.02)


def test_quantisation_rounds_to_even_and_saturates(expect):
    nodes = "q = QuantizeLinear(x, scale, zero)  y = DequantizeLinear(q, scale, zero)"
    weights = {"scale": np.float32(0.5), "zero": np.uint8(128)}
    expect(nodes, [1.25, 1.75, -1.25, 100], [1, 2, -1, 63.5], **weights)


def check_variants(device, batch):
    model, inputs = variants.model_of(batch)
    outputs = iter(dc.Session(dc.compile(model), device).run(None, inputs))
    for variant in batch:
        for expected in variants.answer(variant):
            actual = next(outputs)
            limit = variant.tolerance * np.abs(expected).max(initial=0)
            np.testing.assert_allclose(
                actual,
                expected,
                rtol=0,
                atol=limit if expected.dtype.kind == "f" else 0,
                err_msg=str(variant),
                strict=True,
            )


@pytest.mark.parametrize("family", variants.FAMILIES)
def test_variants(device, family):
    shuffled = np.random.default_rng(0).permutation(list(family()))
    sample = sorted(shuffled[:SAMPLE_SIZE], key=lambda variant: variant.opset)
    for _, group in groupby(sample, lambda variant: variant.opset):
        same_opset = list(group)
        for start in range(0, len(same_opset), 24):
            check_variants(device, same_opset[start : start + 24])
