"""Models that outgrow one core program, or one dispatch."""

import itertools

import harness
import onnx
import pytest

FUNCTIONS = ["Tanh", "Sigmoid", "Erf", "Exp", "Gelu"]
ENDINGS = ["Neg", "Abs", "Relu", "Softsign"]
CHAINS = list(itertools.product(FUNCTIONS, ENDINGS))
BRANCHES = len(CHAINS)


@pytest.fixture(scope="module")
def many_kernels():
    """Each branch is one layer, and its ops give it a kernel of its own."""
    outputs = ", ".join(f"float[4,64] y{i}" for i in range(BRANCHES))
    nodes = " ".join(f"t{i} = {f} (x{i}) y{i} = {g} (t{i})" for i, (f, g) in enumerate(CHAINS))
    inputs = ", ".join(f"float[4,64] x{i}" for i in range(BRANCHES))
    return harness.model_from(f"({inputs}) => ({outputs}) {{ {nodes} }}")


@harness.once
def test_the_user_is_told_of_reloads(many_kernels, tmp_path):
    onnx.save(many_kernels, tmp_path / "model.onnx")
    assert "core programs" in harness.run("deploy-compile", tmp_path / "model.onnx")


def test_programs_are_reloaded_within_a_dispatch(check, many_kernels):
    check(many_kernels)


def test_each_dispatch_loads_its_program(check, many_kernels):
    check(many_kernels, longest_dispatch_us=1, dispatches=BRANCHES)


def test_tensors_pass_from_one_dispatch_to_the_next(check):
    model = harness.model_from(
        """(float[32,64] x) => (float[32,64] y) {
            a = MatMul (x, w)  b = MatMul (a, w)  y = MatMul (b, w)
        }""",
        w=harness.normal(64, 64),
    )
    check(model, tolerance=0.03, longest_dispatch_us=1, dispatches=3)
