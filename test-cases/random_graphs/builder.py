"""The random choices that the generator's rules are made of."""

import math
import random

import numpy as np
from onnx import helper

from .graph import Graph, sample
from .reference import Reference, UnfitError

FLOAT, INT8, UINT8, INT32, BOOL = map(np.dtype, ["float32", "int8", "uint8", "int32", "bool"])
BYTES = (INT8, UINT8)
NUMBERS = (FLOAT, INT8, UINT8, INT32)
ANY = (*NUMBERS, BOOL)

# On and beside the edges of words, blocks, vectors and tiles.
SMALL_SIZES = (1, 1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 8, 9, 12, 15, 16, 17, 24, 31, 32, 33, 40, 64, 65)
# Primes, and sizes past what a descriptor's dimension, a ring or a core holds.
LARGE_SIZES = (96, 127, 128, 255, 256, 257, 384, 509, 1000, 1024, 1031, 2053, 4099, 20011, 70001)
SMALL_ELEMENTS, LARGE_ELEMENTS = 6000, 300_000


class Builder:
    def __init__(self, seed, large):
        self.random = random.Random(seed)
        self.large = large
        self.most_elements = LARGE_ELEMENTS if large else SMALL_ELEMENTS
        self.graph = Graph()
        self.reference = Reference(self.graph)
        # What later nodes may take, oldest first.
        self.pool = []

    def shape_of(self, name):
        return list(self.reference.values[name].shape)

    def type_of(self, name):
        return self.reference.values[name].dtype

    def chance(self, probability):
        return self.random.random() < probability

    def choose(self, *options):
        return self.random.choice(options)

    def between(self, least, most):
        return self.random.randint(least, most)

    def axis(self, name):
        rank = len(self.shape_of(name))
        return self.between(-rank, rank - 1)

    def axes(self, name):
        rank = len(self.shape_of(name))
        return self.random.sample(range(rank), self.between(1, rank))

    def size(self, beside=1):
        """A size that keeps a tensor with `beside` elements in its other dimensions in bounds."""
        sizes = LARGE_SIZES if self.large and self.chance(0.6) else ()
        fitting = [size for size in sizes if size * beside <= self.most_elements]
        fitting = fitting or [size for size in SMALL_SIZES if size * beside <= self.most_elements]
        return self.choose(*fitting) if fitting else 1

    def shape(self, rank):
        shape = []
        for _ in range(rank):
            shape.append(self.size(math.prod(shape)))
        if shape and self.chance(0.005):
            shape[0] = 0
        self.random.shuffle(shape)
        return shape

    def fresh(self, dtype, shape, weight=False):
        if math.prod(shape) > 4 * self.most_elements:
            raise UnfitError("an operand has too many elements")
        name = f"{'w' if weight else 'x'}{len(self.reference.values)}"
        self.graph.sampled[name] = self.reference.values[name] = sample(name, dtype, shape)
        if not weight:
            self.pool.append(name)
        return name

    def literal(self, values, dtype=np.int64):
        name = f"c{len(self.reference.values)}"
        self.graph.literals[name] = self.reference.values[name] = np.asarray(values, dtype)
        return name

    def pick(self, types=ANY, ranks=range(1, 7)):
        """Mostly the latest value that will do, which makes chains; else any, or a new input."""
        fitting = [
            name
            for name in self.pool
            if self.type_of(name) in types and len(self.shape_of(name)) in ranks
        ]
        if fitting and self.chance(0.95):
            return fitting[-1] if self.chance(0.7) else self.choose(*fitting)
        dtype = FLOAT if FLOAT in types and self.chance(0.6) else self.choose(*types)
        usual = [rank for rank in (0, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4, 5, 6) if rank in ranks]
        return self.fresh(dtype, self.shape(self.choose(*usual)))

    def operand(self, dtype, shape, weights=0.4):
        """A value of this type and shape: one that exists, a weight or a new input."""
        known = [n for n in self.pool if self.type_of(n) == dtype and self.shape_of(n) == shape]
        if known and self.chance(0.6):
            return self.choose(*known)
        return self.fresh(dtype, shape, weight=self.chance(weights))

    def broadcastable(self, shape):
        if self.chance(0.35):
            return shape
        shape = [self.choose(1, size) if size > 1 else self.choose(1, 1, 1, 3) for size in shape]
        return shape[self.between(0, len(shape)) :] if self.chance(0.4) else shape

    def add(self, op, *inputs, outputs=1, **attributes):
        """Gives the node's first output. Raises UnfitError."""
        names = [f"v{len(self.reference.values) + index}" for index in range(outputs)]
        node = helper.make_node(op, inputs, names, **attributes)
        self.reference.add(node, 2 * self.most_elements)
        self.graph.nodes.append(node)
        self.pool += names
        return names[0]
