"""Inputs for the models, prepared as each model's own preprocessor does."""

from pydoc_data.topics import topics
from typing import Any

import numpy as np
import timm
import transformers
from numpy.typing import NDArray
from PIL import Image
from skimage import data
from sklearn.datasets import load_sample_image

from .catalog import Entry
from .downloads import Downloads

SENTENCES = [
    "A gorgeous, witty and moving film that I would gladly watch again.",
    "The plot drags, the jokes fall flat, and the ending makes no sense at all.",
    "The compiler reads a model, plans where each tensor lives, and writes machine code. " * 9,
    "Rain is expected in the north on Tuesday.",
]
PROMPT = "The capital of France is"


def photographs() -> list[Image.Image]:
    """A cat, a cup of coffee, a motorcycle in a workshop, an astronaut, a rocket and a flower."""
    arrays = [data.chelsea(), data.coffee(), data.stereo_motorcycle()[0], data.astronaut()]
    arrays += [data.rocket(), load_sample_image("flower.jpg")]
    return [Image.fromarray(array) for array in arrays]


def pixels(side: int) -> NDArray[np.uint8]:
    """The photographs as squares, in NHWC."""
    return np.stack([np.asarray(photo.resize((side, side))) for photo in photographs()])


def for_hub_model(entry: Entry, files: Downloads) -> dict[str, NDArray[Any]]:
    if entry.source.startswith("timm/"):
        config = timm.data.resolve_model_data_config(timm.create_model(f"hf-hub:{entry.source}"))
        transform = timm.data.create_transform(**config)
        return {"pixel_values": np.stack([transform(photo) for photo in photographs()])}
    if entry.data == "photographs":
        processor = transformers.AutoImageProcessor.from_pretrained(entry.source, use_fast=False)
        size = {"size": {"height": entry.size, "width": entry.size}} if entry.size else {}
        return dict(processor(photographs(), return_tensors="np", **size))
    if entry.data == "speech":
        extractor = transformers.AutoFeatureExtractor.from_pretrained(entry.source)
        rate = extractor.sampling_rate
        sounds = [part[: entry.size * rate or None] for part in np.split(files.speech(), 4)]
        return dict(extractor(sounds, sampling_rate=rate, return_tensors="np"))
    tokenizer = transformers.AutoTokenizer.from_pretrained(entry.source)
    if entry.data == "prose":
        tokens = np.array([tokenizer.encode(_prose())[: entry.size]])
        positions = np.arange(entry.size)[None]
        return {
            "input_ids": tokens,
            "attention_mask": np.ones_like(tokens),
            "position_ids": positions,
        }
    length = {"padding": "max_length", "truncation": True, "max_length": entry.size}
    return dict(tokenizer(SENTENCES, return_tensors="np", **length))


def for_decoder(entry: Entry) -> dict[str, NDArray[Any]]:
    """One sample for each token of the prompt."""
    tokens = transformers.AutoTokenizer.from_pretrained(entry.source).encode(PROMPT)
    return {"input_ids": np.array(tokens)[:, None], "position_ids": np.arange(len(tokens))[:, None]}


def _prose() -> str:
    """The part of Python's reference that tells how names are resolved."""
    return " ".join(topics["naming"].partition("Resolution of names")[2].strip("=\n").split())
