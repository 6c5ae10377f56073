"""Executes the notebook in examples/, in a kernel of its own."""

import nbclient
import nbformat
import pytest
from harness import ROOT, once
from huggingface_hub import hf_hub_download


@once
def test_the_notebook_goes_from_a_download_to_a_checked_result(tmp_path, monkeypatch):
    try:
        for name in ("onnx/model.onnx", "tokenizer.json"):
            hf_hub_download("Xenova/all-MiniLM-L6-v2", name)
    except OSError as error:
        pytest.skip(f"MiniLM cannot be downloaded: {error}")
    # The user's own kernels and profiles play no part.
    for variable in ("JUPYTER_DATA_DIR", "IPYTHONDIR"):
        monkeypatch.setenv(variable, str(tmp_path / variable))
    notebook = nbformat.read(ROOT / "examples/compile_and_check.ipynb", as_version=4)
    nbformat.validate(notebook)
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=600)
    nbformat.write(notebook, tmp_path / "executed.ipynb")

    _, compiled, checked, ranked, _ = (c.outputs for c in notebook.cells if c.cell_type == "code")
    for outputs, words in [(compiled, "slowest layers"), (checked, "passed</span>")]:
        page = outputs[-1].data["text/html"]
        assert words in page and "<table>" in page and "data:image/svg+xml" in page
    # The progress bar was shown, and then emptied.
    assert (checked[0].output_type, checked[0].data) == ("display_data", {"text/plain": ""})
    assert "Dimming the screen" in ranked[0].text.splitlines()[0]
    assert '"passed":true' in (tmp_path / "minilm.npu/report.html").read_text()
