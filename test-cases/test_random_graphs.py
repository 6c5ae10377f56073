"""Random graphs against ONNX Runtime. For more of them, see docs/random-graphs.md."""

from pathlib import Path

import harness
import numpy as np
import pytest
from random_graphs import harsh
from random_graphs.compare import Settings, find_difference
from random_graphs.generator import generate
from random_graphs.graph import Graph, round_to_bf16
from random_graphs.reference import Reference
from random_graphs.shrink import report

pytestmark = harness.once
REGRESSIONS = sorted(Path(__file__).with_name("random_graphs").glob("regressions/*.graph"))


def require_passing(graph, settings):
    if failure := report(graph, settings):
        pytest.fail(failure, pytrace=False)


@pytest.mark.parametrize("seed", range(200))
def test_small_graph(seed):
    require_passing(generate(seed), Settings.for_seed(seed))


@pytest.mark.parametrize("seed", range(10))
def test_large_graph(seed):
    require_passing(generate(seed, large=True), Settings.for_seed(seed))


@pytest.mark.parametrize("seed", range(40))
def test_harsh_network(seed):
    if failure := harsh.report(seed):
        pytest.fail(failure, pytrace=False)


@pytest.mark.parametrize("path", REGRESSIONS, ids=lambda path: path.stem)
def test_regression(path):
    require_passing(Graph.from_text(path.read_text()), Settings(jitter=1))


def test_the_bound_admits_rounding_and_no_missing_term():
    graph = Graph.from_text(
        """<ir_version: 10, opset_import: ["" : 21]>
        test (float[40,64] x, float[64,40] w) => (float[40,40] y) { y = MatMul (x, w) }"""
    )
    reference = Reference(graph)
    x, w, y = (reference.values[name] for name in "xwy")
    bound = reference.bounds(["y"], "default")["y"]
    assert find_difference("y", round_to_bf16(y), y, bound) is None
    assert find_difference("y", x[:, 1:] @ w[1:], y, bound)
    for wrong in (np.nan, 0, y[3, 5]):
        found = y.copy()
        found[3, 4] = wrong
        assert "1 of 1600" in find_difference("y", found, y, bound)


def test_data_that_is_only_moved_must_be_exact():
    graph = Graph.from_text(
        """<ir_version: 10, opset_import: ["" : 21]>
        test (float[4,6] x) => (float[6,4] y) { t = Transpose (x)  y = Relu (t) }"""
    )
    assert not Reference(graph).bounds(["y"], "default")["y"].any()
