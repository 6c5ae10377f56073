"""Models that outgrow one core program, or one dispatch."""

import itertools

import deploy_compile as dc
import harness
import onnx
import pytest

FUNCTIONS = ["Tanh", "Sigmoid", "Erf", "Exp", "Gelu"]
MORE_FUNCTIONS = ["Softplus", "Mish", "Elu", "Sin", "Selu", "Cos", "Sinh"]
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
    assert "core programs" in harness.run(
        "deploy-compile", tmp_path / "model.onnx", "--conservative"
    )


@harness.once
def test_overlays_cost_less_than_programs_and_are_layers_of_their_own(many_kernels):
    def changes(**options):
        step = dc.compile(many_kernels, **options).manifest["variants"][0]["steps"][0]
        layers = step["streams"][0]["layers"]
        return [one["estimate_us"] for one in layers if one["name"] == "change of program"]

    assert 0 < 10 * sum(changes()) < sum(changes(conservative=True))


def test_code_changes_within_a_dispatch(check, many_kernels):
    """By overlays, and with --conservative by whole programs."""
    check(many_kernels)


def test_overlays_come_back_on_all_cores(check):
    nodes = [f"{op}(t{index})" for index, op in enumerate(2 * [*FUNCTIONS, *MORE_FUNCTIONS])]
    # A product keeps each from fusing with the next, and its numbers near 1.
    steps = [f"f{i} = {node}  t{i + 1} = MatMul(f{i}, w)" for i, node in enumerate(nodes)]
    text = f"(float[512,64] t0) => (float[512,64] t{len(nodes)}) {{ {'  '.join(steps)} }}"
    model = harness.model_from(text, w=harness.normal(64, 64, scale=0.08))
    assert dc.emit(model, "steps", precision="high").count("array.load_overlay") > 4
    check(model, precision="high")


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
