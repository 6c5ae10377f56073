"""Takes nodes out of a failing graph for as long as it still fails at the same stage."""

import contextlib
from dataclasses import replace

from .compare import find_failure
from .graph import Graph, sample
from .reference import Reference, UnfitError


def prune(graph):
    """Without what no output needs."""
    needed, nodes = set(graph.outputs), []
    for node in reversed(graph.nodes):
        if needed.intersection(node.output):
            needed.update(node.input)
            nodes.insert(0, node)
    sampled = {name: array for name, array in graph.sampled.items() if name in needed}
    literals = {name: array for name, array in graph.literals.items() if name in needed}
    return Graph(nodes, sampled, literals, graph.outputs)


def smaller_graphs(graph):
    yield prune(graph)
    for node in graph.nodes:
        yield prune(replace(graph, outputs=list(node.output)))
    if len(graph.outputs) > 1:
        for output in graph.outputs:
            yield prune(replace(graph, outputs=[name for name in graph.outputs if name != output]))
    values = Reference(graph).values
    for node in reversed(graph.nodes):
        inputs = {
            name: sample(name, values[name].dtype, values[name].shape) for name in node.output
        }
        others = [other for other in graph.nodes if other is not node]
        yield prune(replace(graph, nodes=others, sampled=graph.sampled | inputs))


def size_of(graph):
    return len(graph.nodes), len(graph.outputs), len(graph.sampled) + len(graph.literals)


def shrink(graph, settings, failure):
    """Gives a graph from which nothing more can be taken, and its failure."""
    for candidate in smaller_graphs(graph):
        if size_of(candidate) >= size_of(graph):
            continue
        with contextlib.suppress(UnfitError):
            found = find_failure(candidate, settings)
            if found and found.stage == failure.stage:
                return shrink(candidate, settings, found)
    return graph, failure


def report(graph, settings):
    """None if the graph passes; else a shrunk one, in the form of the files in regressions/."""
    failure = find_failure(graph, settings)
    if not failure:
        return None
    graph, failure = shrink(graph, settings, failure)
    comments = "".join(f"# {line}\n" for line in f"{failure}\n{settings}".splitlines())
    return comments + graph.to_text(Reference(graph).values)
