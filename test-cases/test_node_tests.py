"""Those of ONNX's node tests that are easy to answer wrongly. benchmarks/node_tests.py runs all."""

from pathlib import Path

import onnx
import pytest
from harness import run

NODE_TESTS = Path(onnx.__file__).parent / "backend/test/data/node"


@pytest.mark.parametrize("name", ["dynamicquantizelinear", "dynamicquantizelinear_expanded"])
def test_a_computed_scale_lets_ties_fall_the_right_way(name):
    assert "PASS" in run("deploy-run", "-t", NODE_TESTS / f"test_{name}")


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("training_dropout", "draws random numbers"),
        ("maxunpool_export_with_output_shape", "The standard and ONNX Runtime disagree"),
    ],
)
def test_refusal(name, reason):
    assert reason in run("deploy-run", "-t", NODE_TESTS / f"test_{name}", status=2)
