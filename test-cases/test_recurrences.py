"""LSTM, GRU and RNN run as loops on the cores."""

import deploy_compile as dc
import numpy as np
import onnx
import pytest
from harness import model_from, normal, once

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def recurrence(op, steps=7, batch=2, width=24, hidden=20, direction="forward", extra="", **more):
    """`more` has the operands after the bias, by their names in the standard."""
    ways = 1 + (direction == "bidirectional")
    states = ["h", "c"][: 1 + (op == "LSTM")]
    inputs = [f"float[{steps},{batch},{width}] x"]
    inputs += [f"float[{ways},{batch},{hidden}] {state}" for state in states]
    operands = ["x", "w", "r", "b", "lengths" if "lengths" in more else '""', *states]
    operands += ["p"] * ("p" in more)
    results = ", ".join(["y", *(f"last_{state}" for state in states)])
    rows = GATES[op] * hidden
    return model_from(
        f"""({", ".join(inputs)}) => ({results}) {{
          {results} = {op}<hidden_size = {hidden}, direction = "{direction}" {extra}>(
            {", ".join(operands)}) }}""",
        w=normal(ways, rows, width, scale=width**-0.5),
        r=normal(ways, rows, hidden, seed=1, scale=hidden**-0.5),
        b=normal(ways, 2 * rows, scale=0.3),
        **more,
    )


@once
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("op", GATES)
def test_each_kind_in_each_direction(check, op, direction):
    check(recurrence(op, direction=direction))


@once
@pytest.mark.parametrize(
    ("op", "options"),
    [
        ("GRU", {"extra": ", linear_before_reset = 1"}),
        ("GRU", {"lengths": np.int32([7, 3]), "direction": "bidirectional"}),
        ("LSTM", {"lengths": np.int32([2, 7]), "direction": "reverse"}),
        ("LSTM", {"p": normal(1, 60, scale=0.5)}),
        ("LSTM", {"extra": ", clip = 0.7, input_forget = 1"}),
        ("RNN", {"extra": ', activations = ["Relu"]'}),
        ("LSTM", {"steps": 1, "batch": 1, "width": 128, "hidden": 128}),
        ("GRU", {"steps": 3, "batch": 33, "width": 8, "hidden": 4}),
        ("LSTM", {"steps": 12, "batch": 1, "width": 64, "hidden": 256}),
        # The widest that are loops, and the narrowest that is none.
        ("LSTM", {"steps": 2, "hidden": 320}),
        ("GRU", {"steps": 2, "hidden": 352}),
        ("GRU", {"steps": 2, "hidden": 353}),
    ],
)
def test_options_and_sizes(check, op, options):
    check(recurrence(op, **options))


@once
@pytest.mark.parametrize("hidden", [20, 160])
def test_weights_that_are_an_input(check, hidden):
    model = recurrence("LSTM", steps=3, hidden=hidden)
    weights = onnx.numpy_helper.to_array(model.graph.initializer.pop(1))
    model.graph.input.append(onnx.helper.make_tensor_value_info("r", 1, weights.shape))
    check(model, {"r": weights})


def test_a_long_sequence_keeps_its_accuracy(check):
    check(recurrence("LSTM", steps=200, batch=1, hidden=48, direction="bidirectional"))


@once
@pytest.mark.parametrize("op", GATES)
def test_more_steps_make_no_more_layers(op):
    short, long = (dc.emit(recurrence(op, steps=steps), "layers") for steps in (16, 256))
    assert short.count("\n") == long.count("\n")
