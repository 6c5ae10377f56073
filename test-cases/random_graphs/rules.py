"""One rule for each family of ops. A rule proposes nodes, and ONNX Runtime may refuse them."""

import math

from onnx import helper

from .builder import ANY, BOOL, BYTES, FLOAT, INT8, INT32, NUMBERS, UINT8
from .reference import UnfitError

ALL_RANKS = range(7)


def factorize(b, count):
    """A random shape with this many elements."""
    shape = []
    for _ in range(b.between(0, 4)):
        divisors = [size for size in range(1, min(count, 300) + 1) if count % size == 0]
        shape.append(b.choose(*divisors or [1]))
        count //= shape[-1]
    shape.insert(b.between(0, len(shape)), count)
    return shape


def reshape(b):
    x = b.pick(ranks=ALL_RANKS)
    shape = b.shape_of(x)
    first = b.between(0, len(shape))
    last = b.between(first, len(shape))
    if b.chance(0.3):
        first, last = 0, len(shape)
    shape[first:last] = factorize(b, math.prod(shape[first:last]))
    while len(shape) > 6:
        shape[:2] = [shape[0] * shape[1]]
    b.add("Reshape", x, b.literal(shape), allowzero=1)


def transpose(b):
    x = b.pick(ranks=range(2, 7))
    rank = len(b.shape_of(x))
    b.add("Transpose", x, perm=b.random.sample(range(rank), rank))


def take_slice(b):
    x = b.pick()
    axes = b.axes(x)[:3]
    ranges = []
    for size in (b.shape_of(x)[axis] for axis in axes):
        start = b.choose(0, b.between(0, size // 2))
        end = b.choose(size, b.between(min(start + 1, size), size))
        step = b.choose(1, 1, 1, 1, 2, 3)
        if size <= 16 and b.chance(0.1):
            start, end, step = end, start - size - 1, -step
        ranges.append((start, start if b.chance(0.005) else end, step))
    starts, ends, steps = zip(*ranges, strict=True)
    b.add("Slice", x, *map(b.literal, (starts, ends, axes, steps)))


def split(b):
    x = b.pick()
    axis = b.axis(x)
    size = b.shape_of(x)[axis]
    first = b.between(min(1, size), max(1, size - 1))
    b.add("Split", x, b.literal([first, size - first]), axis=axis, outputs=2)


def concat(b):
    x = b.pick()
    axis, parts = b.axis(x), [x]
    for _ in range(b.between(1, 3)):
        shape = b.shape_of(x)
        shape[axis] = b.choose(shape[axis], shape[axis], b.between(0, 9))
        part = b.operand(b.type_of(x), shape)
        parts.append(b.add("Max", part, b.literal(1, FLOAT)) if wants_work(b, part) else part)
    b.random.shuffle(parts)
    b.add("Concat", *parts, axis=axis)


def wants_work(b, name):
    """Whether to pass a value through a layer, which can then write it in place."""
    return b.type_of(name) == FLOAT and b.chance(0.4)


def pad(b):
    x = b.pick()
    mode = b.choose("constant", "constant", "constant", "edge", "reflect")
    least = -1 if mode == "constant" and b.chance(0.1) else 0
    pads = [b.choose(0, b.between(least, 3)) for _ in 2 * b.shape_of(x)]
    if mode == "reflect":
        # ONNX Runtime reads outside the tensor where a pad needs a second reflection.
        pads = [min(n, max(0, size - 1)) for n, size in zip(pads, 2 * b.shape_of(x), strict=True)]
    b.add("Pad", x, b.literal(pads), b.literal(b.choose(0, 3), b.type_of(x)), mode=mode)


def repeat(b):
    x = b.pick()
    if b.chance(0.3):
        b.add("Tile", x, b.literal([b.choose(1, 1, 2, 3) for _ in b.shape_of(x)]))
        return
    shape = [b.size(math.prod(b.shape_of(x))) if n == 1 else n for n in [1, *b.shape_of(x)]]
    b.add("Expand", x, b.literal(shape[b.between(0, 1) :][-6:]))


def gather(b):
    x = b.pick()
    axis = b.axis(x)
    size = max(1, b.shape_of(x)[axis])
    indices = [b.between(-size, size - 1) for _ in range(b.between(1, 4))]
    b.add("Gather", x, b.literal(b.choose(indices, indices[0])), axis=axis)


def shuffle_pixels(b):
    x = b.pick([FLOAT], ranks=[4])
    op = b.choose("DepthToSpace", "SpaceToDepth", "Resize")
    if op == "Resize":
        sizes = [
            size * b.between(1, 3) if axis > 1 else size for axis, size in enumerate(b.shape_of(x))
        ]
        b.add(op, x, "", "", b.literal(sizes), mode=b.choose("nearest", "linear"))
    else:
        b.add(op, x, blocksize=2)


def unary(b):
    x = b.pick(ranks=ALL_RANKS)
    if b.type_of(x) == BOOL:
        b.add("Not", x)
    elif b.type_of(x) != FLOAT:
        b.add(b.choose("Abs", "Relu", "BitwiseNot", "Sign", "Identity"), x)
    elif b.chance(0.2):
        positive = b.add("Add", b.add("Abs", x), b.literal(0.5, FLOAT))
        b.add(b.choose("Sqrt", "Log", "Reciprocal"), positive)
    else:
        ops = "Abs Neg Relu Relu Floor Round Sign LeakyRelu Sigmoid Tanh Gelu Erf Exp HardSwish Elu"
        b.add(b.choose(*ops.split()), x)


def clip(b):
    x = b.pick(NUMBERS)
    limits = [
        b.choose("", b.literal(limit, b.type_of(x)))
        for limit in (0, 1 if b.type_of(x) == FLOAT else 100)
    ]
    b.add("Clip", x, *limits)


def binary(b):
    x = b.pick(ranks=ALL_RANKS)
    dtype = b.type_of(x)
    operands = [x, b.operand(dtype, b.broadcastable(b.shape_of(x)))]
    b.random.shuffle(operands)
    if dtype == BOOL:
        ops = "And Or Xor Equal"
    elif dtype == FLOAT:
        ops = "Add Add Add Sub Mul Mul Max Min Greater LessOrEqual"
    else:
        ops = "Add Sub Mul Max Min Less Equal BitwiseAnd BitwiseXor"
    b.add(b.choose(*ops.split()), *operands)


def variadic(b):
    x = b.pick([FLOAT])
    others = [b.operand(FLOAT, b.broadcastable(b.shape_of(x))) for _ in range(b.between(2, 9))]
    b.add(b.choose("Sum", "Max"), x, *others)


def where(b):
    x = b.pick(NUMBERS)
    condition, other = (b.operand(t, b.broadcastable(b.shape_of(x))) for t in (BOOL, b.type_of(x)))
    b.add("Where", condition, x, other)


def cast(b):
    x = b.pick(ranks=ALL_RANKS)
    # A float beyond an integer type's range has no defined result.
    targets = (INT32, BOOL) if b.type_of(x) == FLOAT else (*ANY, FLOAT, FLOAT)
    b.add("Cast", x, to=helper.np_dtype_to_tensor_dtype(b.choose(*targets)))


def quantize(b):
    x = b.pick((FLOAT, *BYTES))
    op = "QuantizeLinear" if b.type_of(x) == FLOAT else "DequantizeLinear"
    zero = b.literal(
        b.choose(0, 5, 100), b.choose(*BYTES) if b.type_of(x) == FLOAT else b.type_of(x)
    )
    b.add(op, x, b.literal(2**-5, FLOAT), zero)


def reduce(b):
    x = b.pick(NUMBERS)
    ops = ["ReduceMax", "ReduceMin"]
    if b.type_of(x) not in BYTES:
        ops += ["ReduceSum", "ReduceSum"]
    if b.type_of(x) == FLOAT:
        ops += ["ReduceMean", "ReduceL2", "ReduceSumSquare"]
    axes = b.choose(b.axes(x), [b.axis(x)])
    if 0 in b.shape_of(x):
        # Of an empty tensor, ONNX Runtime leaves the axes that are counted from the end.
        axes = [axis % len(b.shape_of(x)) for axis in axes]
    y = b.add(b.choose(*ops), x, b.literal(axes), keepdims=b.choose(0, 1, 1))
    if b.chance(0.3):
        b.add(b.choose("Sub", "Max", "Mul"), x, y)


def softmax(b):
    x = b.pick([FLOAT])
    b.add(b.choose("Softmax", "Softmax", "LogSoftmax"), x, axis=b.choose(-1, b.axis(x)))


def normalize(b):
    x = b.pick([FLOAT])
    shape = b.shape_of(x)
    if len(shape) < 3 or b.chance(0.6):
        axis = b.choose(-1, b.axis(x))
        affine = [b.operand(FLOAT, shape[axis:], weights=0.8) for _ in range(b.between(1, 2))]
        b.add("LayerNormalization", x, *affine, axis=axis, epsilon=2**-7)
        return
    scale, bias, mean = (b.operand(FLOAT, shape[1:2], weights=0.8) for _ in range(3))
    # ONNX Runtime folds the mean into the bias, which a lone large element then swamps.
    if b.chance(0.5) and math.prod(shape[2:]) > 1:
        b.add("InstanceNormalization", x, scale, bias, epsilon=2**-7)
    else:
        b.add("BatchNormalization", x, scale, bias, mean, b.add("Exp", mean))


def other_factor(b, x):
    """The operands of a matrix product, with `x` on either side."""
    shape = b.shape_of(x)
    if len(shape) > 1 and b.chance(0.15):
        swapped = [*range(len(shape) - 2), len(shape) - 1, len(shape) - 2]
        return b.random.sample([x, b.add("Transpose", x, perm=swapped)], 2)
    is_left = b.chance(0.75)
    depth = shape[-1 if is_left or len(shape) == 1 else -2]
    other = b.size(max(depth, math.prod(shape) // max(depth, 1)))
    batch = b.choose([], b.broadcastable(shape[:-2]))
    matrix = [*batch, depth, other] if is_left else [*batch, other, depth]
    y = b.operand(b.type_of(x), [depth] if b.chance(0.07) else matrix, weights=0.5)
    return [x, y] if is_left else [y, x]


def matmul(b):
    b.add("MatMul", *other_factor(b, b.pick([FLOAT])))


def projections(b):
    """Products of one tensor with several weights, as in attention."""
    x = b.pick([FLOAT], ranks=[2, 3])
    depth, has_bias = b.shape_of(x)[-1], b.chance(0.6)
    for _ in range(b.between(2, 3)):
        columns = b.choose(4, 8, 12, 5)
        y = b.add("MatMul", x, b.fresh(FLOAT, [depth, columns], weight=True))
        if has_bias:
            b.add("Add", y, b.fresh(FLOAT, [columns], weight=True))


def zero_points(b, *names):
    if b.chance(0.5):
        return []
    return [b.literal(b.choose(0, 3, 100), b.type_of(name)) for name in names]


def integer_matmul(b):
    # Both have one type: without VNNI, ONNX Runtime saturates products of uint8 and int8.
    factors = other_factor(b, b.pick(BYTES))
    b.add("MatMulInteger", *factors, *zero_points(b, *factors))


def gemm(b):
    x = b.pick([FLOAT], ranks=[2])
    flip_a, flip_b = b.between(0, 1), b.between(0, 1)
    rows, depth = b.shape_of(x)[:: -1 if flip_a else 1]
    columns = b.size(max(rows, depth))
    y = b.operand(FLOAT, [columns, depth] if flip_b else [depth, columns], weights=0.7)
    bias = b.operand(FLOAT, b.choose([columns], [rows, 1], [rows, columns], []), weights=0.7)
    b.add("Gemm", x, y, bias, transA=flip_a, transB=flip_b, alpha=b.choose(1.0, 0.5))


def window(b, x):
    """The attributes of a window that fits the image `x`."""
    attributes = {"kernel_shape": [], "strides": [], "dilations": []}
    before, after = [], []
    for size in b.shape_of(x)[2:]:
        kernel, dilation = b.choose(1, 2, 3, 3, 3, 5, 7), b.choose(1, 1, 1, 2)
        low, high = (b.choose(0, kernel // 2, b.between(0, kernel - 1)) for _ in range(2))
        if (kernel - 1) * dilation >= size:
            kernel, dilation = min(kernel, max(1, size + low + high)), 1
        attributes["kernel_shape"].append(kernel)
        attributes["strides"].append(b.choose(1, 1, 1, 2, 2, 3))
        attributes["dilations"].append(dilation)
        before.append(min(low, kernel - 1))
        after.append(min(high, kernel - 1))
    return attributes | {"pads": before + after}


def filters(b, x):
    """The weights and the attributes of a convolution of `x`."""
    batch, channels, *image = b.shape_of(x)
    divisors = [count for count in range(1, 9) if channels % count == 0]
    groups = b.choose(1, 1, max(channels, 1), b.choose(*divisors))
    attributes = window(b, x) | {"group": groups}
    shape = [channels // groups, *attributes["kernel_shape"]]
    each = b.size(groups * max(batch * math.prod(image), math.prod(shape)))
    each = b.choose(1, 1, 2) if groups == channels > 1 else each
    return b.operand(b.type_of(x), [groups * each, *shape], weights=0.85), attributes


def convolution(b):
    x = b.pick([FLOAT], ranks=b.choose([4], [3, 4]))
    weights, attributes = filters(b, x)
    bias = [b.operand(FLOAT, b.shape_of(weights)[:1], weights=0.9)] if b.chance(0.6) else []
    b.add("Conv", x, weights, *bias, **attributes)


def image_convolution(b):
    """Has the sizes of an image network's first layers, at which pixels are computed in groups."""
    channels, side = b.choose(1, 3, 8, 16, 24, 33), b.choose(3, 3, 5, 7)
    image = [b.choose(1, 1, 2), channels, b.between(30, 70), b.between(30, 70)]
    if not b.large or channels * side * side > 600:
        raise UnfitError("too large")
    dtype, stride = b.choose(FLOAT, FLOAT, INT8), b.choose(1, 1, 2)
    x = b.fresh(dtype, image)
    weights = b.fresh(dtype, [b.choose(3, 7, 8, 16, 20, 32), channels, side, side], weight=True)
    op = "Conv" if dtype == FLOAT else "ConvInteger"
    b.add(op, x, weights, strides=[stride] * 2, pads=[b.choose(0, side // 2)] * 4)


def integer_convolution(b):
    x = b.pick((INT8, UINT8), ranks=[4])
    weights, attributes = filters(b, x)
    b.add("ConvInteger", x, weights, *zero_points(b, x, weights), **attributes)


def transposed_convolution(b):
    x = b.pick([FLOAT], ranks=[3, 4])
    attributes = window(b, x)
    shape = [b.shape_of(x)[1], b.between(1, 9), *attributes["kernel_shape"]]
    b.add("ConvTranspose", x, b.operand(FLOAT, shape, weights=0.85), **attributes)


def pool(b):
    x = b.pick((FLOAT, *BYTES), ranks=[3, 4])
    if b.type_of(x) != FLOAT or b.chance(0.4):
        b.add("MaxPool", x, **window(b, x), ceil_mode=b.choose(0, 0, 1))
    elif b.chance(0.7):
        attributes = window(b, x)
        # When it counts the padding, ONNX Runtime takes one side's for another's.
        counts = len(set(attributes["pads"])) == 1 and b.chance(0.7)
        b.add("AveragePool", x, **attributes, count_include_pad=int(counts))
    else:
        b.add(b.choose("GlobalAveragePool", "GlobalMaxPool"), x)


MOVEMENT = {
    reshape: 5,
    transpose: 6,
    take_slice: 4,
    split: 1,
    concat: 4,
    pad: 3,
    repeat: 2,
    gather: 1,
}
ELEMENTWISE = {unary: 4, clip: 1, binary: 8, variadic: 0.5, where: 1, cast: 2, quantize: 1}
REDUCTIONS = {reduce: 6, softmax: 3, normalize: 3}
PRODUCTS = {matmul: 7, projections: 1, integer_matmul: 3, gemm: 2}
IMAGES = {
    convolution: 7,
    image_convolution: 2,
    integer_convolution: 2,
    transposed_convolution: 1,
    pool: 4,
    shuffle_pixels: 1,
}
FAMILIES = (MOVEMENT, ELEMENTWISE, REDUCTIONS, PRODUCTS, IMAGES)
