"""deploy-chat, with a model that has a word for each token."""

import json
import re
import sys

import decoders
import deploy_compile as dc
import onnx
import pytest
from harness import ROOT, once, run
from tokenizers import Tokenizer, models, pre_tokenizers

TEMPLATE = "{% for m in messages %}{{ bos_token }} {{ m.content }} {% endfor %}w2"


def compile_in(folder, files, has_tokenizer=True):
    onnx.save(decoders.fused(decoders.Sizes(layers=1)), folder / "model.onnx")
    tokenizer = Tokenizer(models.WordLevel({f"w{n}": n for n in range(320)}, "w0"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    if has_tokenizer:
        tokenizer.save(str(folder / "tokenizer.json"))
    for name, text in files.items():
        (folder / name).write_text(text, "utf-8")
    return dc.compile(folder / "model.onnx", context=40, output=folder / "model.npu")


def words(tokens):
    return " ".join(f"w{token}" for token in tokens)


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    settings = json.dumps({"bos_token": {"content": "w1"}, "chat_template": TEMPLATE})
    return compile_in(
        tmp_path_factory.mktemp("chat"), {"tokenizer_config.json": "\ufeff" + settings}
    )


def test_an_answer_follows_the_template(bundle, device):
    generator = dc.Generator(bundle, device)
    expected = generator.generate([1, 10, 11, 2], 4)
    printed = run("deploy-chat", bundle.path, "--prompt", "w10 w11", "--max-tokens", 4)
    assert printed.splitlines()[0] == words(expected)
    assert re.search(r"prompt: 4 tokens at [\d,]+ tokens/s; answer: 4 tokens at", printed)
    assert ("the emulator's estimate" in printed) == generator.statistics.time_is_estimate


@once
def test_a_turn_reuses_the_last_and_an_error_changes_nothing(bundle):
    def chat(*lines, status):
        return run(
            "deploy-chat", bundle.path, "--max-tokens", 3, text="\n".join(lines), status=status
        )

    plain = chat("w10 w11", "w12", status=0)
    assert re.findall(r"prompt: (\d+)", plain)[0] == "4"
    assert int(re.findall(r"prompt: (\d+)", plain)[1]) == 7
    disturbed = chat("w10 w11", " ", "w5 " * 40, "w12", status=2)
    assert "the prompt is empty" in disturbed and "the context is full" in disturbed
    assert [line for line in disturbed.splitlines() if "error" not in line] == plain.splitlines()


@once
def test_the_models_end_token_stops_it(bundle, tmp_path):
    tokens = list(dc.Generator(bundle).generate([10], 3))
    settings = {"generation_config.json": json.dumps({"eos_token_id": [319, tokens[2]]})}
    printed = run("deploy-chat", compile_in(tmp_path, settings).path, "--prompt", "w10")
    assert printed.splitlines()[0] == words(tokens[: tokens.index(tokens[2])])


@once
def test_a_template_stays_in_its_sandbox(tmp_path):
    bundle = compile_in(tmp_path, {"chat_template.jinja": "{{ messages.__class__.__mro__ }}"})
    assert "is unsafe" in run("deploy-chat", bundle.path, "--prompt", "w1", status=2)


@once
def test_a_missing_tokenizer(tmp_path):
    bundle = compile_in(tmp_path, {}, has_tokenizer=False)
    assert "has no tokenizer" in run("deploy-chat", bundle.path, "--prompt", "w1", status=2)


@once
def test_the_example(bundle):
    model = bundle.path.with_suffix(".onnx")
    printed = run(sys.executable, ROOT / "examples/continue_text.py", model, "w10 w11", 3)
    assert printed.strip() == words([10, 11, *dc.Generator(bundle).generate([10, 11], 3)])
