"""The demo, and MiniLM as Hugging Face publishes it."""

import os
import re
import sys

import deploy_compile as dc
import numpy as np
import pytest
from harness import (
    BUILD,
    ROOT,
    build_host_code,
    check_with_xrt_tools,
    needs_stand_in,
    once,
    ops_on,
    reference,
    relative_l2,
    run,
)
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

SENTENCES = [
    "A cat sleeps.",
    " ".join(
        ["Compilers turn graphs of tensor operations into machine code for small cores."] * 12
    ),
]


@pytest.fixture(scope="module")
def files():
    try:
        names = ["onnx/model.onnx", "tokenizer.json"]
        return [hf_hub_download("Xenova/all-MiniLM-L6-v2", name) for name in names]
    except OSError as error:
        pytest.skip(f"MiniLM cannot be downloaded: {error}")


@pytest.fixture(scope="module")
def minilm(files, tmp_path_factory):
    folder = tmp_path_factory.mktemp("minilm") / "model.npu"
    dims = ["--dim", "batch_size=1", "--dim", "sequence_length=128"]
    assert "PASS" in run("deploy-compile", files[0], *dims, "--check", "-o", folder)
    return dc.Bundle(folder)


def tokenize(files, sentence):
    tokenizer = Tokenizer.from_file(files[1])
    tokenizer.enable_truncation(128)
    tokenizer.enable_padding(length=128)
    tokens = tokenizer.encode(sentence)
    rows = {
        "input_ids": tokens.ids,
        "attention_mask": tokens.attention_mask,
        "token_type_ids": tokens.type_ids,
    }
    return {name: np.array([row]) for name, row in rows.items()}


@once
def test_minilm_is_one_accurate_dispatch(files, minilm, device):
    assert ops_on(minilm, "cpu") <= {"Gather", "Unsqueeze", "Cast", "Sub", "Mul"}
    assert sum(node["device"] == "cpu" for node in minilm.manifest["placement"]) <= 8
    session = dc.Session(minilm, device)
    for sentence in SENTENCES:
        inputs = tokenize(files, sentence)
        (actual,), (expected,) = session.run(None, inputs), reference(files[0], inputs)
        assert session.statistics.dispatches == 1
        assert relative_l2(actual, expected) <= 0.045
        real = inputs["attention_mask"] == 1
        left, right = (
            x[real] / np.linalg.norm(x[real], axis=1)[:, None] for x in (actual, expected)
        )
        assert (left * right).sum(axis=1).min() >= 0.998


@needs_stand_in
def test_minilms_host_code(files, minilm, tmp_path):
    check_with_xrt_tools(minilm)
    inputs = tokenize(files, SENTENCES[1])
    np.savez(tmp_path / "in.npz", **inputs)
    np.savez(tmp_path / "out.npz", *reference(files[0], inputs))
    printed = run(build_host_code(minilm), tmp_path / "in.npz", tmp_path / "out.npz")
    assert f"Errors: 0 out of {128 * 384}" in printed


@once
def test_ranking_sentences(files):
    printed = run(sys.executable, ROOT / "examples/rank_sentences.py")
    assert "Dimming the screen" in re.findall(r"^ ?-?\d\.\d+ .*", printed, re.MULTILINE)[0]


@once
def test_the_demo(tmp_path):
    env = {"PATH": f"{BUILD / 'bin'}{os.pathsep}{os.environ['PATH']}"}
    printed = run(sys.executable, ROOT / "examples/classify_shapes.py", tmp_path, env=env)
    right, same = map(int, re.search(r"(\d+) are right and (\d+) agree", printed).groups())
    assert right >= 240 and same >= 254
