"""The ops that exporters, ONNX Runtime's optimiser and its quantisers write, all on the NPU."""

import numpy as np
import pytest
from harness import model_from, normal, once, relative_l2

pytestmark = once


def codes(*shape, dtype=np.uint8, seed=0):
    limits = np.iinfo(dtype)
    return np.random.default_rng(seed).integers(limits.min, limits.max, shape, dtype, True)


def ints(*values):
    return np.array(values, np.int64)


@pytest.mark.parametrize(
    "activation",
    [
        '"Relu"',
        '"Sigmoid"',
        '"Tanh"',
        '"LeakyRelu", activation_params = [0.1]',
        '"Clip", activation_params = [0.0, 0.6]',
        '"HardSigmoid", activation_params = [0.2, 0.5]',
    ],
)
def test_fused_convolution(check, activation):
    text = f"""(float[1,8,9,9] x) => (y) {{
      y = com.microsoft.FusedConv<pads = [1,1,1,1], activation = {activation}>(x, w, b) }}"""
    check(model_from(text, w=normal(16, 8, 3, 3, scale=0.1), b=normal(16)))


def test_fused_products(check):
    text = """(float[2,24,10] x, float[6,24] a) => (y, z) {
      y = com.microsoft.FusedMatMul<alpha = 0.25, transA = 1, transB = 1>(x, w)
      z = com.microsoft.FusedGemm<activation = "LeakyRelu", activation_alpha = 0.2, transB = 1>(
        a, w, b) }"""
    check(model_from(text, w=normal(12, 24), b=normal(12)))


@pytest.mark.parametrize(
    ("attributes", "mask"),
    [
        ("", np.int32([[1] * 10, [1] * 6 + [0] * 4])),
        ("", np.int32([10, 4])),
        (", unidirectional = 1", np.int32([10, 10])),
    ],
)
def test_the_optimisers_attention(check, attributes, mask):
    text = f"""(float[2,10,32] x, int32{list(mask.shape)} mask) => (y) {{
      y = com.microsoft.Attention<num_heads = 2 {attributes}>(x, w, b, mask) }}"""
    check(model_from(text, w=normal(32, 96, scale=0.15), b=normal(96, scale=0.1)), {"mask": mask})


def test_multi_head_attention(check):
    text = """(float[2,10,32] q, float[2,14,32] k, float[2,14,32] v, int32[2,14] mask) => (y) {
      y = com.microsoft.MultiHeadAttention<num_heads = 4>(q, k, v, b, mask) }"""
    mask = np.int32([[1] * 14, [1] * 5 + [0] * 9])
    check(model_from(text, b=normal(96, scale=0.1)), {"mask": mask})


def test_embedding_with_its_norm(check):
    text = """(int32[2,6] ids, int32[2,6] kinds, int32[2,6] mask) => (y, lengths) {
      y, lengths = com.microsoft.EmbedLayerNormalization<epsilon = 1e-12>(
        ids, kinds, words, places, segments, gain, bias, mask) }"""
    tables = {"words": normal(50, 32), "places": normal(16, 32), "segments": normal(2, 32)}
    inputs = {
        "ids": np.int32(codes(2, 6) % 50),
        "kinds": np.int32(codes(2, 6) % 2),
        "mask": np.int32([[1] * 6, [1, 1, 1, 0, 0, 0]]),
    }
    check(
        model_from(text, **tables, gain=normal(32), bias=normal(32, seed=1)), inputs, npu_only=True
    )


def test_quantised_embedding_with_its_norm(check):
    text = """(int32[2,6] ids, int32[2,6] kinds) => (y) {
      y, lengths = com.microsoft.QEmbedLayerNormalization<epsilon = 1e-12>(
        ids, kinds, words, places, segments, gain, bias, "", s, t, u, t, s, z, z, far, z, far) }"""
    shapes = {"words": (50, 32), "places": (16, 32), "segments": (2, 32), "gain": 32, "bias": 32}
    random = np.random.default_rng(0)
    tables = {name: random.integers(0, 256, shape, np.uint8) for name, shape in shapes.items()}
    scales = dict(zip("stu", np.float32([0.01, 0.02, 0.005]), strict=True))
    model = model_from(text, **tables, **scales, z=np.uint8(128), far=np.uint8(90))
    inputs = {"ids": np.int32(codes(2, 6) % 50), "kinds": np.int32(codes(2, 6) % 2)}
    check(model, inputs, npu_only=True)


@pytest.mark.parametrize(
    "node",
    [
        "QLinearAdd(a, s, z, b, t, z, t, z)",
        "QLinearMul(a, s, z, b, t, z, t, z)",
        "QLinearSigmoid(a, s, z, fine, zero)",
        "QLinearLeakyRelu<alpha = 0.1>(a, s, z, s, z)",
        "QLinearSoftmax<axis = -1, opset = 13>(a, s, z, fine, zero)",
        "QLinearAveragePool<kernel_shape = [2,2], strides = [2,2]>(a, s, z, s, z)",
        "QLinearGlobalAveragePool(a, s, z, s, z)",
        "QLinearConcat<axis = 1>(t, z, a, s, z, b, t, z)",
    ],
)
def test_quantised_operators(check, node):
    text = f"""(uint8[1,8,6,6] a, uint8[1,8,6,6] b) => (y) {{
      q = com.microsoft.{node}
      y = Cast<to = 1>(q) }}"""
    scales = {"s": np.float32(0.031), "t": np.float32(0.047), "fine": np.float32(1 / 256)}
    check(model_from(text, **scales, z=np.uint8(120), zero=np.uint8(0)), tolerance=0.01)


@pytest.mark.parametrize("zero", [120, 77])
def test_a_quantised_mean_rounds_ties_to_even(execute, zero):
    text = """(uint8[1,8,12,12] a) => (uint8[1,8,6,6] y) {
      y = com.microsoft.QLinearAveragePool<kernel_shape = [2,2], strides = [2,2]>(
        a, s, z, s, z) }"""
    a = codes(1, 8, 12, 12)
    (y,) = execute(model_from(text, s=np.float32(0.025), z=np.uint8(zero)), {"a": a})
    np.testing.assert_array_equal(y, np.round(a.reshape(1, 8, 6, 2, 6, 2).mean((3, 5))))


def test_quantised_gemm(check):
    text = """(uint8[5,40] a) => (y) {
      y = com.microsoft.QGemm<transB = 1>(a, s, z, w, s, z, bias) }"""
    weights = {"w": codes(12, 40), "bias": np.int32(codes(12)) * 50}
    check(model_from(text, **weights, s=np.float32(0.02), z=np.uint8(128)), tolerance=0.005)


def test_dynamically_quantised_products(check):
    text = """(float[9,40] x, uint8[9,40] a) => (y, v) {
      y = com.microsoft.DynamicQuantizeMatMul(x, w, scales, z, bias)
      v = com.microsoft.MatMulIntegerToFloat(a, w, s, s, z, z, bias) }"""
    weights = {"w": codes(40, 16), "scales": np.float32(0.01), "bias": normal(16)}
    check(model_from(text, **weights, s=np.float32(0.02), z=np.uint8(128)))


def test_dynamically_quantised_convolution(check):
    text = """(float[1,8,10,10] x) => (y) {
      q, s, z = DynamicQuantizeLinear(x)
      sums = ConvInteger<pads = [1,1,1,1]>(q, w, z, wz)
      wide = Cast<to = 1>(sums)
      y = Mul(wide, s) }"""
    check(model_from(text, w=codes(16, 8, 3, 3), wz=np.uint8(125)))


@pytest.mark.parametrize("dtype", [np.uint16, np.int16])
def test_activations_of_16_bits(check, dtype):
    text = """(float[1,8,10,10] x) => (y) {
      q = QuantizeLinear(x, s, z)  a = DequantizeLinear(q, s, z)  k = DequantizeLinear(w, ws)
      c = Conv<pads = [1,1,1,1]>(a, k)
      r = QuantizeLinear(c, t, z)  y = DequantizeLinear(r, t, z) }"""
    scales = {"s": np.float32(1.5e-4), "t": np.float32(6e-4), "ws": np.float32(0.005)}
    zero = dtype(32000 if dtype == np.uint16 else -70)
    check(model_from(text, 21, **scales, z=zero, w=codes(16, 8, 3, 3, dtype=np.int8)))


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhid,bhjd->bhij", [(2, 3, 5, 8), (2, 3, 7, 8)]),
        ("...ij,jk", [(2, 3, 5, 8), (8, 6)]),
        ("ab,bc,cd->da", [(4, 5), (5, 6), (6, 3)]),
        ("i,j->ij", [(5,), (7,)]),
        ("bii->bi", [(3, 5, 5)]),
        ("ijk->j", [(3, 4, 5)]),
    ],
)
def test_einsum(check, equation, shapes):
    inputs = ", ".join(f"float{list(shape)} x{n}" for n, shape in enumerate(shapes))
    names = ", ".join(f"x{n}" for n in range(len(shapes)))
    check(model_from(f'({inputs}) => (y) {{ y = Einsum<equation = "{equation}">({names}) }}'))


@pytest.mark.parametrize(
    "node",
    [
        "Conv<pads = [1,1,1,1,1,1], strides = [1,2,2]>(x, w)",
        "Conv<dilations = [2,1,1], group = 2>(x, half)",
        "MaxPool<kernel_shape = [2,3,3], strides = [2,2,2], pads = [0,1,1,0,1,1]>(x)",
        "AveragePool<kernel_shape = [3,2,2], pads = [1,0,0,1,0,0]>(x)",
    ],
)
def test_three_dimensions(check, node):
    weights = {"w": normal(6, 4, 3, 3, 3), "half": normal(6, 2, 2, 3, 3)}
    check(model_from(f"(float[1,4,5,8,8] x) => (y) {{ y = {node} }}", **weights))


@pytest.mark.parametrize(
    "nodes",
    [
        "y = CumSum(x, one)",
        "y = CumSum<exclusive = 1, reverse = 1>(x, two)",
        "y = ArgMax<axis = 2>(x)",
        "y = ArgMin<axis = 1, keepdims = 0>(x)",
        "r = Round(x)  y = ArgMax<axis = 2, select_last_index = 1>(r)",
        "y = OneHot(i, six, levels)",
        "y = Gather<axis = 1>(x, i)",
        "y = Gather<axis = 2>(x, i)",
        "y = GatherND(x, pairs)",
        "y = GatherElements<axis = 1>(x, picks)",
        "u = Slice(x, first, last)  v = Squeeze(u)  y = ScatterND(x, row, v)",
        "u = Slice(x, first, last)  v = Neg(u)  y = ScatterElements(x, layers, v)",
    ],
)
def test_indexing(check, nodes):
    constants = {
        "one": np.int64(1),
        "two": np.int64(2),
        "six": np.int64(6),
        "levels": np.float32([-1, 3]),
        "pairs": ints([0, 5], [2, 1], [-1, 0]),
        "picks": np.int64(codes(3, 2, 20) % 6),
        "row": ints(2),
        "layers": np.int64(codes(1, 6, 20) % 3),
        "first": ints(0),
        "last": ints(1),
    }
    model = model_from(f"(float[3,6,20] x, int64[2,2] i) => (y) {{ {nodes} }}", **constants)
    check(model, {"i": ints([5, 0], [-2, 3])})


@pytest.mark.parametrize("mode", ["linear", "nearest"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_sampling_on_a_constant_grid(check, mode, padding):
    text = f"""(float[1,4,9,7] x) => (y) {{
      y = GridSample<mode = "{mode}", padding_mode = "{padding}">(x, grid) }}"""
    check(model_from(text, grid=normal(1, 5, 6, 2, scale=0.8)))


@pytest.mark.parametrize(
    ("shape", "node"),
    [
        ([1, 400, 1], "STFT(x, step, window)"),
        ([3, 32, 1], "DFT<onesided = 1>(x)"),
        ([3, 20, 2], "DFT<inverse = 1>(x)"),
    ],
)
def test_fourier_transforms(check, shape, node):
    constants = {"step": np.int64(24), "window": np.float32(np.hanning(64))}
    check(model_from(f"(float{shape} x) => (y) {{ y = {node} }}", **constants))


def test_the_short_time_transform_of_a_complex_signal(execute):
    """ONNX Runtime reads beyond such a signal, so NumPy is the reference."""
    text = "(float[2,100,2] x) => (y) { y = STFT<onesided = 0>(x, step, window) }"
    x, window = normal(2, 100, 2), np.float32(np.hanning(32))
    (y,) = execute(model_from(text, step=np.int64(24), window=window), {"x": x})
    frames = np.lib.stride_tricks.sliding_window_view(x[..., 0] + 1j * x[..., 1], 32, 1)[:, ::24]
    spectra = np.fft.fft(frames * window)
    assert relative_l2(y, np.stack([spectra.real, spectra.imag], -1)) < 0.015


def test_sequences_of_a_known_length(check):
    text = """(float[3,16] x, float[1,16] extra) => (y, z) {
      rows = SplitToSequence<keepdims = 1>(x)
      longer = SequenceInsert(rows, extra, one)
      shorter = SequenceErase(longer)
      joined = ConcatFromSequence<axis = 0>(shorter)
      y = MatMul(joined, w)
      row = SequenceAt(longer, last)
      z = Relu(row) }"""
    check(model_from(text, one=np.int64(1), last=np.int64(-1), w=normal(16, 8)))
