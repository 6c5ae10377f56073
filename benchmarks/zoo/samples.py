"""Inputs for the models, prepared as each model's own preprocessor does."""

from typing import Any

import numpy as np
import timm
import transformers
from numpy.typing import NDArray
from PIL import Image
from skimage import data
from sklearn.datasets import load_sample_image

from .catalog import Entry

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


def for_hub_model(entry: Entry) -> dict[str, NDArray[Any]]:
    if entry.source.startswith("timm/"):
        config = timm.data.resolve_model_data_config(timm.create_model(f"hf-hub:{entry.source}"))
        transform = timm.data.create_transform(**config)
        return {"pixel_values": np.stack([transform(photo) for photo in photographs()])}
    if entry.data == "photographs":
        processor = transformers.AutoImageProcessor.from_pretrained(entry.source, use_fast=False)
        size = {"size": {"height": entry.size, "width": entry.size}} if entry.size else {}
        return dict(processor(photographs(), return_tensors="np", **size))
    if entry.data == "sound":
        extractor = transformers.AutoFeatureExtractor.from_pretrained(entry.source)
        rate = extractor.sampling_rate
        sounds = [_voiced_sound(pitch, rate) for pitch in (110, 140, 180, 230)]
        return dict(extractor(sounds, sampling_rate=rate, return_tensors="np"))
    tokenizer = transformers.AutoTokenizer.from_pretrained(entry.source)
    length = {"padding": "max_length", "truncation": True, "max_length": entry.size}
    return dict(tokenizer(SENTENCES, return_tensors="np", **length))


def for_decoder(entry: Entry) -> dict[str, NDArray[Any]]:
    """One sample for each token of the prompt."""
    tokens = transformers.AutoTokenizer.from_pretrained(entry.source).encode(PROMPT)
    return {"input_ids": np.array(tokens)[:, None], "position_ids": np.arange(len(tokens))[:, None]}


def _voiced_sound(pitch_hz: float, rate: int) -> NDArray[Any]:
    """Ten seconds of a gliding tone with harmonics, in bursts as long as syllables, over noise."""
    seconds = np.arange(10 * rate) / rate
    phase = 2 * np.pi * np.cumsum(pitch_hz * (1 + 0.2 * np.sin(3 * seconds))) / rate
    tone = sum(np.sin(harmonic * phase) / harmonic for harmonic in range(1, 20))
    noise = np.random.default_rng(0).normal(scale=0.003, size=seconds.size)
    return np.asarray(0.1 * tone * np.sin(12 * seconds) ** 2 + noise, np.float32)
