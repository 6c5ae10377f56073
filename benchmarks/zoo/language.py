"""Builds a 4-bit language model: `python -m zoo.language FOLDER NAME`, in the zoo's environment.

It becomes the folder NAME, as ONNX Runtime's model builder writes it.
"""

import runpy
import sys
import tempfile
from pathlib import Path

import torch
import transformers

from .catalog import LANGUAGE_MODELS, LanguageModel


def save_random(model: LanguageModel, folder: Path) -> None:
    """The builder wants a tokenizer, and any will do."""
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(**model.shape, tie_word_embeddings=True)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(model.source).save_pretrained(folder)


def build(model: LanguageModel, target: Path) -> None:
    with tempfile.TemporaryDirectory(dir=target.parent) as name:
        work = Path(name)
        source = ["--model_name", model.source]
        if model.shape:
            save_random(model, work / "random")
            source = ["--input", f"{work}/random"]
        # It runs in this process, since it loads only after PyTorch's newer C++ library.
        sys.argv[1:] = [
            *source,
            "-p",
            "int4",
            "-e",
            "cpu",
            "-o",
            f"{work}/built",
            "-c",
            f"{work}/cache",
        ]
        sys.argv += ["--extra_options", "hf_token=false", "hf_remote=false"]
        runpy.run_module("onnxruntime_genai.models.builder", run_name="__main__")
        (work / "built").rename(target)


if __name__ == "__main__":
    build(LANGUAGE_MODELS[sys.argv[2]], Path(*sys.argv[1:]))
