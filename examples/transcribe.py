"""Transcribes a WAV file with Whisper, half a minute at a time.

optimum-cli export onnx --model openai/whisper-tiny whisper
python examples/transcribe.py whisper speech.wav

It needs scipy, to read the file.
"""

import json
import sys
from pathlib import Path

import deploy_compile as dc
import numpy as np
from numpy.typing import NDArray
from scipy import signal
from scipy.io import wavfile
from tokenizers import Tokenizer

RATE, WINDOW, HOP = 16000, 400, 160


def read_sound(path: str) -> NDArray[np.float64]:
    """One channel at Whisper's rate, from -1 to 1."""
    rate, samples = wavfile.read(path)
    if samples.dtype.kind != "f":
        limits = np.iinfo(samples.dtype)
        samples = (samples.astype(float) - limits.min) / (limits.max - limits.min + 1) * 2 - 1
    return np.asarray(signal.resample_poly(samples.reshape(len(samples), -1).mean(1), RATE, rate))


def mel_filters(count: int) -> NDArray[np.float64]:
    """Triangles of equal area on Slaney's scale, which is linear up to 1 kHz, or 15 mel."""
    growth = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2000) / growth, count + 2)
    corners = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp(growth * (mels - 15)))
    low, middle, high = corners[:-2, None], corners[1:-1, None], corners[2:, None]
    hertz = np.fft.rfftfreq(WINDOW, 1 / RATE)
    slopes = np.minimum((hertz - low) / (middle - low), (high - hertz) / (high - middle))
    return np.asarray(np.maximum(0, slopes) * 2 / (high - low))


def spectrogram(sound: NDArray[np.float64], bands: int, frames: int) -> NDArray[np.float32]:
    padded = np.pad(np.pad(sound, (0, frames * HOP - len(sound))), WINDOW // 2, "reflect")
    windows = np.lib.stride_tricks.sliding_window_view(padded, WINDOW)[::HOP][:frames]
    power = np.abs(np.fft.rfft(windows * np.hanning(WINDOW + 1)[:-1])) ** 2
    logs = np.log10(np.maximum(mel_filters(bands) @ power.T, 1e-10))
    return np.asarray((np.maximum(logs, logs.max() - 8)[None] + 4) / 4, np.float32)


def main(folder: Path, recording: str) -> None:
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    settings = json.loads((folder / "generation_config.json").read_text())
    task = ["en", "transcribe"] if settings.get("is_multilingual") else []
    vocabulary = tokenizer.get_vocab()
    prompt = [vocabulary[f"<|{name}|>"] for name in ["startoftranscript", *task, "notimestamps"]]

    generator = dc.Generator(dc.compile(folder / "decoder_model_merged.onnx", context=448))
    _, bands, frames = map(int, generator.get_encoder_inputs()[0].shape)
    sound = read_sound(recording)
    for start in range(0, len(sound), frames * HOP):
        generator.encode(
            {"input_features": spectrogram(sound[start:][: frames * HOP], bands, frames)}
        )
        most = generator.context - len(prompt)
        tokens = generator.generate(prompt, most, suppress=settings.get("suppress_tokens") or [])
        print(tokenizer.decode(list(tokens)).strip(), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
