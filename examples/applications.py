"""Runs real applications on the CPU and on the provider, and compares what they give.

Each is changed only where it makes its session. Beside the full wheel, this needs:

    pip install onnxruntime rapidocr-onnxruntime fastembed piper-tts
    pip install --no-deps silero-vad
"""

import argparse
import contextlib
import importlib.metadata
import sys
import wave
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import deploy_compile as dc
import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download, snapshot_download
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

SENTENCES = [
    "The quick brown fox jumps over the lazy dog.",
    "Invoice 2041 is due on 17 March.",
    "A compiler turns a model into machine code.",
    "Rain is expected in the north by evening.",
]
CpuSession = onnxruntime.InferenceSession


def npu_session(*arguments: Any, **options: Any) -> Any:
    with mock.patch.object(onnxruntime, "InferenceSession", CpuSession):
        session = dc.InferenceSession(*arguments, **options)
    if "DeployExecutionProvider" not in session.get_providers():
        sys.exit("There is no NPU. DEPLOY_DEVICE=emulator asks for the emulator.")
    return session


@contextlib.contextmanager
def on_the_npu() -> Iterator[None]:
    """Stands for the one line that an application's author would change."""
    importlib.import_module("rapidocr_onnxruntime")  # It imports the class by name.
    ocr = "rapidocr_onnxruntime.utils.infer_engine.InferenceSession"
    with mock.patch("onnxruntime.InferenceSession", npu_session), mock.patch(ocr, npu_session):
        yield


def read_a_page() -> list[str]:
    page = Image.new("RGB", (760, 260), "white")
    font = ImageFont.load_default(30)
    ImageDraw.Draw(page).text((30, 25), "\n".join(SENTENCES), "black", font, spacing=26)
    lines, _ = importlib.import_module("rapidocr_onnxruntime").RapidOCR()(np.asarray(page))
    return [text for _, text, _ in lines]


def rank_sentences() -> list[list[int]]:
    folder = Path(snapshot_download("Xenova/all-MiniLM-L6-v2", allow_patterns=["*.json"]))
    hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    embedding = importlib.import_module("fastembed").TextEmbedding
    described = importlib.import_module("fastembed.common.model_description")
    if not any(model["model"] == "minilm" for model in embedding.list_supported_models()):
        source = described.ModelSource(hf="Xenova/all-MiniLM-L6-v2")
        embedding.add_custom_model("minilm", described.PoolingType.MEAN, True, source, 384)
    model = embedding("minilm", specific_model_path=str(folder))
    documents = np.array(list(model.embed(SENTENCES)))
    queries = ["animals", "when must I pay?", "programming tools", "tomorrow's weather"]
    return [np.argsort(-documents @ next(iter(model.embed([q])))).tolist() for q in queries]


def synthesize(text: str) -> NDArray[np.float32]:
    """Speech at 22,050 Hz, with no noise so that it is the same each time."""
    piper = importlib.import_module("piper")
    file = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    hf_hub_download("rhasspy/piper-voices", file + ".json")
    voice = piper.PiperVoice.load(hf_hub_download("rhasspy/piper-voices", file))
    chunks = voice.synthesize(text, piper.SynthesisConfig(noise_scale=0, noise_w_scale=0))
    return np.concatenate([chunk.audio_float_array for chunk in chunks])


def speak() -> str:
    sound = synthesize(SENTENCES[0])
    name = "cpu.wav" if onnxruntime.InferenceSession is CpuSession else "npu.wav"
    with wave.open(name, "wb") as file:
        file.setparams((1, 2, 22050, 0, "NONE", ""))
        file.writeframes((sound * 32767).astype("<i2").tobytes())
    return f"{name}: {len(sound)} samples, with a mean level of {np.abs(sound).mean():.3f}"


def find_speech() -> list[int]:
    """The frames of 32 ms at which speech begins or ends, by the loop of Silero's own wrapper."""
    with mock.patch.object(onnxruntime, "InferenceSession", CpuSession):
        sound = np.concatenate([np.pad(synthesize(text), 15000) for text in SENTENCES[:2]])
    sound = np.interp(np.arange(0, len(sound), 22050 / 16000), np.arange(len(sound)), sound)
    model = importlib.metadata.distribution("silero-vad").locate_file("silero_vad/data")
    session = onnxruntime.InferenceSession(f"{model}/silero_vad.onnx")
    state, speaks = np.zeros((2, 1, 128), np.float32), []
    for frame in np.lib.stride_tricks.sliding_window_view(sound.astype(np.float32), 576)[::512]:
        inputs = {"input": frame[None], "state": state, "sr": np.array(16000)}
        chance, state = session.run(None, inputs)
        speaks.append(chance.item() > 0.5)
    return [int(frame) for frame in np.flatnonzero(np.diff(speaks))]


APPLICATIONS: dict[str, Callable[[], object]] = {
    "ocr": read_a_page,
    "embeddings": rank_sentences,
    "vad": find_speech,
    "speech": speak,
}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*", help=f"some of {', '.join(APPLICATIONS)}")
    names = parser.parse_args().names or list(APPLICATIONS)
    if unknown := set(names) - set(APPLICATIONS):
        parser.error(f"there is no application {', '.join(unknown)}")
    differences = 0
    for name in names:
        expected = APPLICATIONS[name]()
        with on_the_npu():
            actual = APPLICATIONS[name]()
        print(f"{name}\n  CPU: {expected}\n  NPU: {'the same' if actual == expected else actual}")
        # Piper rounds each phoneme's length up, so the least error can add a frame. Listen instead.
        differences += actual != expected and name != "speech"
    return int(differences > 0)


if __name__ == "__main__":
    sys.exit(main())
