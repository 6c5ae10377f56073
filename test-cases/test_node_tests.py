"""Those of ONNX's node tests that are easy to answer wrongly. benchmarks/node_tests.py runs all."""

from pathlib import Path

import deploy_compile as dc
import numpy as np
import onnx
import pytest
from harness import run

NODE_TESTS = Path(onnx.__file__).parent / "backend/test/data/node"


@pytest.mark.parametrize("name", ["dynamicquantizelinear", "dynamicquantizelinear_expanded"])
def test_a_computed_scale_lets_ties_fall_the_right_way(name):
    assert "PASS" in run("deploy-run", "-t", NODE_TESTS / f"test_{name}")


def test_a_stored_answer_cannot_judge_random_numbers():
    output = run("deploy-run", "-t", NODE_TESTS / "test_training_dropout", status=2)
    assert "draws random numbers" in output


def test_unpooling_counts_its_indices_in_the_given_shape():
    model = onnx.load(NODE_TESTS / "test_maxunpool_export_with_output_shape/model.onnx")
    model.graph.input.pop()
    shape = onnx.numpy_helper.from_array(np.array([1, 1, 5, 5]), "output_shape")
    model.graph.initializer.append(shape)
    values, indices = np.float32([5, 6, 7, 8]), np.array([5, 7, 13, 15])
    inputs = {"xT": values.reshape(1, 1, 2, 2), "xI": indices.reshape(1, 1, 2, 2)}
    (result,) = dc.Session(dc.compile(model), "emulator").run(None, inputs)
    expected = np.zeros(25, np.float32)
    expected[indices] = values
    np.testing.assert_array_equal(result, expected.reshape(1, 1, 5, 5))
