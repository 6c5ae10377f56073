"""Makes the graph that belongs to a seed."""

import contextlib

from .builder import Builder
from .reference import UnfitError
from .rules import FAMILIES


def choose_outputs(b):
    """Most values that nothing reads, and now and then an inner value, an input or a weight."""
    read = {name for node in b.graph.nodes for name in node.input}
    computed = [name for node in b.graph.nodes for name in node.output]
    outputs = [name for name in computed[:-1] if b.chance(0.1 if name in read else 0.85)]
    outputs += [name for name in b.graph.sampled if b.chance(0.02)]
    return [*outputs, computed[-1]]


def generate(seed, large=False):
    """A large graph has few nodes, but long rows, prime sizes and many tiles."""
    b = Builder(seed, large)
    # Leaving families out makes long chains of the others likely (Groce et al., "Swarm Testing").
    rules = {}
    for family in b.random.sample(FAMILIES, b.between(1, len(FAMILIES))):
        rules |= family
    wanted = b.between(1, 4 if large else 9)
    while len(b.graph.nodes) < wanted:
        (rule,) = b.random.choices(list(rules), list(rules.values()))
        with contextlib.suppress(UnfitError):
            rule(b)
    b.graph.outputs = choose_outputs(b)
    return b.graph
