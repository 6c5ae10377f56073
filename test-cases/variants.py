"""Single nodes of the kinds that broke other compilers, in every combination of their traits."""

from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np
from harness import reference
from onnx import helper, numpy_helper


@dataclass
class Fed:
    """An operand that is fed at run time. Any other is a constant, and None is left out."""

    value: np.ndarray


@dataclass
class Variant:
    op: str
    opset: int
    operands: list
    attributes: dict = field(default_factory=dict)
    outputs: tuple = (True,)  # False for one that is left out
    tolerance: float = 0.02  # of the largest value

    def __str__(self):
        def describe(operand):
            value = getattr(operand, "value", operand)
            return value.tolist() if value is not None and value.size < 5 else np.shape(value)

        return f"{self.op}-{self.opset} {[describe(o) for o in self.operands]} {self.attributes}"


def model_of(variants):
    """Returns a model with the variants side by side, and its inputs. They have one opset."""
    graph, inputs = helper.make_graph([], "variants", [], []), {}
    for index, variant in enumerate(variants):
        names = [f"x{index}_{place}" for place in range(len(variant.operands))]
        for place, operand in enumerate(variant.operands):
            if operand is None:
                names[place] = ""
            elif isinstance(operand, Fed):
                value = inputs[names[place]] = operand.value
                kind = helper.np_dtype_to_tensor_dtype(value.dtype)
                graph.input.append(helper.make_tensor_value_info(names[place], kind, value.shape))
            else:
                graph.initializer.append(numpy_helper.from_array(operand, names[place]))
        outputs = [f"y{index}_{place}" * used for place, used in enumerate(variant.outputs)]
        graph.node.append(helper.make_node(variant.op, names, outputs, **variant.attributes))
        graph.output.extend(helper.make_empty_tensor_value_info(name) for name in outputs if name)
    opsets = [helper.make_opsetid("", variants[0].opset)]
    return helper.make_model(graph, ir_version=10, opset_imports=opsets), inputs


def with_explicit_pads(variant):
    """The pads that the standard's formula gives for `auto_pad`."""
    attributes = dict(variant.attributes)
    mode, sizes = attributes.pop("auto_pad"), np.array(variant.operands[0].value.shape[2:])
    strides, dilations = np.array(attributes["strides"]), attributes.get("dilations", 1)
    spans = (np.array(attributes["kernel_shape"]) - 1) * dilations + 1
    total = np.maximum((-(-sizes // strides) - 1) * strides + spans - sizes, 0)
    before = total // 2 if mode == "SAME_UPPER" else total - total // 2
    attributes.pop("ceil_mode", None)
    return replace(variant, attributes=attributes | {"pads": [*before, *(total - before)]})


def answer(variant):
    """ONNX Runtime's outputs."""
    # Its Squeeze fails on an empty name at the end.
    if variant.operands[-1] is None:
        return answer(replace(variant, operands=variant.operands[:-1]))
    # With dilations it refuses SAME in a convolution, and pads a pool as if there were none.
    is_same = variant.attributes.get("auto_pad", "").startswith("SAME")
    counts_padding = variant.attributes.get("count_include_pad")
    is_dilated = "dilations" in variant.attributes and variant.op != "ConvTranspose"
    if is_same and (is_dilated or counts_padding):
        variant = with_explicit_pads(variant)
    outputs = reference(*model_of([variant]))
    if not counts_padding:
        return outputs
    # It miscounts padding (docs/models.md), but not zeros that are part of the input.
    attributes = variant.attributes | {"count_include_pad": 0}
    x = variant.operands[0].value
    pads = np.reshape(attributes.pop("pads", [0, 0] * (x.ndim - 2)), (2, -1)).T
    padded = Fed(np.pad(x, [(0, 0), (0, 0), *pads]))
    (means,) = answer(replace(variant, operands=[padded], attributes=attributes))
    return [means[tuple(map(slice, outputs[0].shape))]]


def data(*shape, low=-7, high=7, dtype=np.float32):
    """Small integers, which every number format on the way holds exactly."""
    random = np.random.default_rng([*shape, abs(high)])
    return np.asarray(random.integers(low, high, shape, endpoint=True)).astype(dtype)


def fed(*shape, **settings):
    return Fed(data(*shape, **settings))


def floats(values):
    return np.array(values, np.float32)


def integers(*values):
    return np.array(values, np.int64)


def given(**attributes):
    return {name: value for name, value in attributes.items() if value is not None}


def paddings(axes):
    yield from ({"auto_pad": mode} for mode in ("SAME_UPPER", "SAME_LOWER", "VALID", "NOTSET"))
    yield {"pads": [1] * 2 * axes}
    yield {"pads": [0, 1][:axes] + [1, 0][:axes]}


def windows(kernels):
    """Each is the sizes of an image and the attributes of a window over it."""
    for sizes, kernel, stride, dilation in product([(7,), (5, 8)], kernels, (1, 2, 3), (1, 2)):
        axes = len(sizes)
        for padding in paddings(axes):
            if kernel > 1 or "pads" not in padding:
                window = {"kernel_shape": [kernel] * axes, "strides": [stride, 2][:axes]}
                yield sizes, window | padding | ({"dilations": [2] * axes} if dilation > 1 else {})


def convolutions():
    for (sizes, window), group in product(windows((1, 2, 3)), (1, 4)):
        operands = [fed(1, 4, *sizes), data(4, 4 // group, *window["kernel_shape"])]
        yield Variant("Conv", 11, operands, window | {"group": group}, tolerance=0.005)
    for (sizes, window), dtype in product(windows((2, 3)), (np.uint8, np.int8)):
        if len(sizes) == 2:
            weights = data(3, 2, *window["kernel_shape"], low=0, dtype=dtype)
            operands = [fed(1, 2, *sizes, low=0, dtype=dtype), weights, np.array(5, dtype)]
            yield Variant("ConvInteger", 11, operands, window)


def transposed_convolutions():
    for sizes, window in windows((1, 2, 3)):
        operands = [fed(1, 2, *sizes), data(2, 3, *window["kernel_shape"])]
        extras = [{}]
        if window["strides"][0] > 1:
            extras.append({"output_padding": [1] * len(sizes)})
        if "auto_pad" in window and window["kernel_shape"][0] >= 3:
            shape = [size * stride for size, stride in zip(sizes, window["strides"], strict=True)]
            extras += [{"output_shape": shape}, {"output_shape": [size - 1 for size in shape]}]
        for extra, opset in product(extras, (10, 11)):
            yield Variant("ConvTranspose", opset, operands, window | extra, tolerance=0.005)


def pools():
    for (sizes, window), ceil_mode in product(windows((1, 2, 3)), (0, 1)):
        window = window | {"ceil_mode": ceil_mode}
        for opset, dtype in ((12, np.float32), (22, np.float32), (12, np.int8)):
            negative = fed(1, 2, *sizes, low=-99, high=-1, dtype=dtype)
            yield Variant("MaxPool", opset, [negative], window, tolerance=0)
        positive = [fed(1, 2, *sizes, low=1)]
        yield Variant("LpPool", 18, positive, window)
        for counts, opset in product((0, 1), (11, 19, 22)):
            if opset >= 19 or "dilations" not in window:
                yield Variant(
                    "AveragePool", opset, positive, window | {"count_include_pad": counts}
                )


def resizes():
    x = fed(1, 2, 4, 6)
    places = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", None)
    roundings = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil", None)
    modes = [given(nearest_mode=mode) for mode in roundings] + [{"mode": "linear"}]
    modes += [{"mode": "cubic"}, {"mode": "cubic", "exclude_outside": 1, "cubic_coeff_a": -0.5}]
    targets = [[floats([1, 1, *scales])] for scales in ((2, 2), (0.5, 1.5), (3, 1))]
    targets += [[floats([]), integers(1, 2, *sizes)] for sizes in ((1, 9), (7, 3), (6, 4))]
    for place, mode, target in product(places, modes, targets):
        attributes = mode | given(coordinate_transformation_mode=place)
        yield Variant("Resize", 11, [x, floats([]), *target], attributes)
    for opset, roi, mode in product((13, 18, 19), (None, floats([])), ("nearest", "linear")):
        for target in ([floats([1, 1, 2, 0.5])], [None, integers(1, 2, 5, 9)]):
            yield Variant("Resize", opset, [x, roi, *target], {"mode": mode})
    for scales, mode in product(([1, 1, 2, 3], [1, 1, 1.5, 2.5]), ("nearest", "linear")):
        yield Variant("Upsample", 7, [x], {"mode": mode, "scales": floats(scales).tolist()})
        yield Variant("Upsample", 9, [x, floats(scales)], {"mode": mode})
        yield Variant("Resize", 10, [x, floats(scales)], {"mode": mode})
        yield Variant("Resize", 10, [x, floats([1, 1, 0.5, 0.7])], {"mode": mode})
    for policy, axes in product(("stretch", "not_larger", "not_smaller"), ([2, 3], [3, 2])):
        attributes = {"axes": axes, "keep_aspect_ratio_policy": policy}
        yield Variant("Resize", 18, [x, None, None, integers(7, 8)], attributes)


def opset_defaults():
    """Ops whose default, or whose place for an argument, changed between opsets."""
    x, wide = fed(2, 3, 4), fed(1, 8, 2, 4)
    for op, opset, axis in product(
        ("Softmax", "LogSoftmax", "Hardmax"), (7, 11, 12, 13), (None, 0, 1, -1, -2)
    ):
        yield Variant(op, opset, [x], given(axis=axis))
    kinds = ("Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSumExp")
    for kind, opset, axes, keep in product(kinds, (11, 13, 18), (None, [-1], [2, 0]), (None, 0)):
        if opset < (13 if kind == "Sum" else 18):
            yield Variant(f"Reduce{kind}", opset, [x], given(axes=axes, keepdims=keep))
            continue
        for operand in [integers(*axes)] if axes else [None, integers()]:
            for noop in (None, 1):
                attributes = given(keepdims=keep, noop_with_empty_axes=noop)
                yield Variant(f"Reduce{kind}", opset, [x, operand], attributes)
    for op, last, axis in product(("ArgMax", "ArgMin"), (None, 1), (None, -1)):
        yield Variant(op, 13, [fed(5, 9, low=0, high=1)], given(select_last_index=last, axis=axis))
    for opset in (9, 11, 13, 18, 21):
        for op in ("LeakyRelu", "Elu", "Selu", "HardSigmoid", "Shrink", "Flatten", "Transpose"):
            yield Variant(op, opset, [x])
        yield Variant("Squeeze", opset, [fed(1, 3, 1, 4)])
        yield Variant("Flatten", opset, [x], {"axis": 0})
        yield Variant("Reshape", opset, [x, integers(0, -1)])
        yield Variant("Gather", opset, [x, integers(-1, 0)])
        yield Variant("LpNormalization", opset, [x])
        yield Variant("LRN", opset, [wide], {"size": 3})
        yield Variant("DepthToSpace", opset, [wide], {"blocksize": 2})
        yield Variant("PRelu", opset, [x, data(3, 1)])
        yield Variant("MeanVarianceNormalization", opset, [wide])
        yield Variant("InstanceNormalization", opset, [wide, data(8), data(8, high=3)])
        statistics = [data(8), data(8, high=3), data(8, high=4), data(8, low=0, high=2)]
        yield Variant("BatchNormalization", opset, [wide, *statistics])
        yield Variant("Dropout", opset, [x])
        yield Variant("Split", opset, [x], given(num_outputs=2 if opset >= 18 else None), (1, 1))
    yield Variant("Split", 18, [fed(7, 3)], {"num_outputs": 3}, (1, 1, 1))
    yield Variant("Split", 11, [x], {"axis": -1, "split": [1, 3]}, (1, 1))
    yield Variant("Unsqueeze", 11, [x], {"axes": [-1, 0]})
    yield Variant("Unsqueeze", 13, [x, integers(-1, 0)])
    yield Variant("Slice", 9, [x], {"starts": [0, -2], "ends": [1, 1000]})
    yield Variant("Pad", 9, [x], {"pads": [0, 1, -1, 0, 0, 2], "value": 3.0})
    yield Variant("Clip", 9, [x], {"max": 2.0})
    yield Variant("Clip", 9, [x], {"min": -2.0})
    yield Variant("Gelu", 20, [x])
    yield Variant("Celu", 13, [x])
    yield Variant("ThresholdedRelu", 13, [x])
    for opset, size in ((18, 2), (21, 8)):  # A scale for each group, and later for each channel.
        operands = [wide, data(size), data(size, high=3)]
        yield Variant("GroupNormalization", opset, operands, {"num_groups": 2})


def omitted_operands():
    x, image = fed(3, 8), fed(1, 2, 5, 5)
    for dtype, is_fed in product((np.float32, np.int8, np.int32), (False, True)):
        for bounds in product((None, -3, 5), (None, 2)):
            limits = [None if bound is None else np.array(bound, dtype) for bound in bounds]
            limits = [Fed(limit) if is_fed and limit is not None else limit for limit in limits]
            yield Variant("Clip", 13, [fed(3, 8, dtype=dtype), *limits])
    for mode, value in product(("constant", "reflect", "edge", "wrap"), (None, floats(2))):
        yield Variant("Pad", 19, [x, integers(2, 1), value, integers(-1)], {"mode": mode})
        yield Variant("Pad", 19, [x, integers(1, 0, 0, 3), value, None], {"mode": mode})
    for axes, steps in product((None, integers(1, 0)), (None, integers(2, 1), integers(-1, -2))):
        ends = integers(2**63 - 1, 99) if steps is None or steps[0] > 0 else integers(-(2**63), 0)
        yield Variant("Slice", 13, [x, integers(1, -2), ends, axes, steps])
    for beta in (None, 0.0, 2.0):
        for bias in (None, floats(3), data(5), data(3, 1)):
            yield Variant("Gemm", 13, [x, data(5, 8), bias], given(transB=1, beta=beta))
    yield Variant("Conv", 13, [image, data(3, 2, 2, 3), None])
    yield Variant("ConvTranspose", 13, [image, data(2, 3, 2, 3), None])
    yield Variant("Trilu", 14, [x, None])
    yield Variant("Squeeze", 13, [fed(1, 3, 1), None])
    yield Variant("Split", 13, [x, None], {"axis": 1}, (1, 1))
    yield Variant("Split", 13, [x, integers(3, 0, 5)], {"axis": 1}, (1, 1, 1))
    yield Variant("Concat", 13, [data(3, 0), x, fed(3, 0), x], {"axis": -1})
    yield Variant("Dropout", 13, [x, None, np.array(False)], outputs=(1, 1))
    yield Variant("Dropout", 13, [x, floats(0.5), None], outputs=(1, 0))
    yield Variant("MaxPool", 13, [image], {"kernel_shape": [2, 2]}, (1, 0))
    yield Variant("MaxPool", 13, [image], {"kernel_shape": [2, 2]}, (1, 1))
    for bias, outputs in product((None, data(8, high=3)), ((1,), (1, 0, 1), (1, 1, 0))):
        yield Variant("LayerNormalization", 17, [x, data(8), bias], outputs=outputs)
    five = np.array(5, np.uint8)
    for points in product((None, five), repeat=2):
        left, right = data(3, 8, low=0, dtype=np.uint8), data(8, 5, low=0, dtype=np.uint8)
        yield Variant("MatMulInteger", 13, [Fed(left), right, *points])
        operands = [fed(1, 2, 5, 5, low=0, dtype=np.uint8), data(3, 2, 2, 2, low=0, dtype=np.uint8)]
        yield Variant("ConvInteger", 13, [*operands, *points], {"pads": [1] * 4})
    yield Variant("QuantizeLinear", 13, [x, floats(0.5), None])
    yield Variant("DequantizeLinear", 13, [fed(3, 8, dtype=np.int8), floats(0.5), None])


def rounding():
    """Ties, and values beyond a type's range."""
    halves = np.arange(-20, 20, dtype=np.float32).reshape(2, 4, 5) / 2
    far = floats([-1e30, -70000, -300, -129, -128, 127, 128, 255, 256, 300, 70000, 1e30])
    for op in ("Round", "Floor", "Ceil", "Sign"):
        yield Variant(op, 13, [Fed(halves)], tolerance=0)
    for to in (helper.TensorProto.INT8, helper.TensorProto.INT32, helper.TensorProto.BOOL):
        yield Variant("Cast", 13, [Fed(halves)], {"to": to})
    points = [np.array(point, np.uint8) for point in (0, 127, 128, 255)]
    points += [np.array(point, np.int8) for point in (-128, -3, 0, 127)]
    for point, scale in product(points, (0.5, 1, 2, 3, 0.75, 6)):
        for x in (halves * scale, far):
            yield Variant("QuantizeLinear", 13, [Fed(x), floats(scale), point])
        limits = np.iinfo(point.dtype)
        every = np.arange(limits.min, limits.max + 1).astype(point.dtype)
        yield Variant("DequantizeLinear", 13, [Fed(every), floats(scale), point], tolerance=0)
    # Beside a tie, where rounding the input to bf16 first would land on it or beyond.
    near = np.concatenate([halves + 100.01, halves + 99.99])
    for op in ("Round", "Floor", "Ceil"):
        yield Variant(op, 13, [Fed(near)], tolerance=0)
    yield Variant("Cast", 13, [Fed(near)], {"to": helper.TensorProto.INT32})
    for scale, dtype in product((0.5, 0.1, 0.0235), (np.uint8, np.int8, np.int16)):
        parameters = [floats(scale), np.array(3, dtype)]
        yield Variant("QuantizeLinear", 21, [Fed(near * floats(scale)), *parameters])
        x = fed(40, low=0, high=127, dtype=dtype)
        yield Variant("DequantizeLinear", 21, [x, *parameters], tolerance=2**-14)
    for axis, size in ((None, 4), (0, 2), (-1, 5)):
        parameters = [2 ** data(size, low=-1, high=1), data(size, dtype=np.int8)]
        yield Variant("QuantizeLinear", 13, [Fed(halves), *parameters], given(axis=axis))
    for point in points[1:3]:
        left, right = (data(*shape, low=0, dtype=np.uint8) for shape in ((6, 4), (4, 7)))
        three = np.array(3, np.uint8)
        operands = [Fed(left), floats(0.5), three, right, floats(1), three, floats(1), point]
        yield Variant("QLinearMatMul", 13, operands)
    for op, attributes in (("Div", {}), ("Mod", {}), ("Mod", {"fmod": 1})):
        divisors = np.array([[-3], [2]], np.int32)
        yield Variant(op, 13, [fed(2, 9, dtype=np.int32), divisors], attributes)


def extremes():
    """Values at which a formula that is right on paper overflows."""
    lowest = np.finfo(np.float32).min
    for width, low in product((3, 32, 200), (lowest, -1e30, -1e9, -65504, -1e4)):
        rows = data(3, width)
        rows[0], rows[1, 1:] = low, low
        yield Variant("Softmax", 13, [Fed(rows)])
        yield Variant("Softmax", 13, [Fed(rows.T.copy())], {"axis": 0})
        yield Variant("LogSoftmax", 13, [Fed(rows[:1])])
        yield Variant("ReduceLogSumExp", 13, [Fed(rows[1:])], {"axes": [1]})
        yield Variant("ReduceMax", 13, [Fed(rows)], {"axes": [1]})
    large = Fed(floats([-1e30, -1e4, -200, -89, 0, 89, 200, 1e4]))
    for op in ("Sigmoid", "Tanh", "Erf", "Softsign", "HardSigmoid", "Softmax"):
        yield Variant(op, 20, [large])
    for op in ("Softplus", "Mish", "Gelu", "Elu", "Selu", "Celu", "HardSwish"):
        yield Variant(op, 20, [Fed(large.value[1:6])])
    level = Fed(np.full((2, 4, 32), 1024, np.float32))
    yield Variant("LayerNormalization", 20, [level, data(32), data(32, high=3)])
    yield Variant("InstanceNormalization", 20, [level, data(4), data(4, high=3)])
    yield Variant("LpNormalization", 20, [Fed(np.zeros((2, 8), np.float32))])
    for exponent in (0, 2, 3, -1):
        yield Variant("Pow", 20, [fed(9, high=-1), floats(exponent)])
        yield Variant("Pow", 20, [fed(9, high=-1), Fed(floats(exponent))])


FAMILIES = (
    convolutions,
    transposed_convolutions,
    pools,
    resizes,
    opset_defaults,
    omitted_operands,
    rounding,
    extremes,
)
