"""A bundle of each released format, as its compiler wrote it, still runs to the same outputs.

Never regenerate an archive: a new format version gets a new one. Each holds `bundle/`, `inputs.npz`
and the right `outputs.npz`. The first has a CPU step, an NPU step, borders and two shapes, and the
second a run-time scalar. The decoder's also has `text.npz`: some tokens, and the logits after them.
"""

import tarfile
from pathlib import Path

import deploy_compile as dc
import numpy as np
import pytest
from harness import model_from, relative_l2, run

RELEASED = Path(__file__).parent / "released"


@pytest.mark.parametrize("archive", sorted(RELEASED.glob("*.tar.xz")), ids=lambda path: path.name)
def test_a_released_bundle_runs(archive, tmp_path):
    with tarfile.open(archive) as files:
        files.extractall(tmp_path, filter="data")
    arguments = ["--inputs", tmp_path / "inputs.npz", "--expect", tmp_path / "outputs.npz"]
    printed = run("deploy-run", tmp_path / "bundle", *arguments, "--tolerance", 0.02)
    assert printed.count("PASS") == len(np.load(tmp_path / "outputs.npz"))


def test_a_released_decoder_takes_a_text(tmp_path, device):
    with tarfile.open(RELEASED / "format-2-decoder.tar.xz") as files:
        files.extractall(tmp_path, filter="data")
    text = np.load(tmp_path / "text.npz")
    logits = dc.Generator(tmp_path / "bundle", device).feed(text["tokens"])
    assert relative_l2(logits, text["logits"]) < 0.02


def test_the_current_format_has_an_archive():
    bundle = dc.compile(model_from("(float[4] x) => (float[4] y) { y = Relu(x) }"))
    assert (RELEASED / f"format-{bundle.manifest['format_version']}.tar.xz").exists()
