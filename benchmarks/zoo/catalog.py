"""The list of models: where each comes from, what it is fed, and what its outputs mean."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Entry:
    title: str
    recipe: Literal[
        "hub", "int8", "f16", "mobilenet", "yolo", "yolo-nms", "unet", "decoder", "published"
    ]
    data: Literal["photographs", "sentences", "speech", "prompt", "prose", "own"]
    source: str = ""
    """A repository on Hugging Face, or the name of the entry that this one is converted from.
    zoo/published.py has the sources of published files, and their own kinds of data."""
    task: str = ""
    """The exporter's name for the model's head."""
    size: int = 0
    """The side of a photograph, or a number of tokens or seconds. 0 leaves it to the model."""

    @property
    def has_batches(self) -> bool:
        return self.recipe != "published" and self.data not in ("prompt", "prose")

    @property
    def answers(self) -> str:
        """What a user reads from the outputs, if it is more than numbers."""
        if self.recipe == "yolo-nms" or self.task == "object-detection":
            return "detections"
        if self.data in ("prompt", "prose"):
            return "next tokens"
        if self.task == "characters" or (self.data == "speech" and self.size):
            return "texts"
        return "top classes" if self.task.endswith("classification") else ""


_CLASSIFY = "image-classification"
_FEATURES = "feature-extraction"

CATALOG = {
    "resnet18": Entry("ResNet-18", "hub", "photographs", "timm/resnet18.a1_in1k", _CLASSIFY),
    "resnet50": Entry("ResNet-50", "hub", "photographs", "microsoft/resnet-50", _CLASSIFY),
    "resnet50-int8": Entry("ResNet-50, int8", "int8", "photographs", "resnet50", _CLASSIFY),
    "mobilenetv2": Entry("MobileNetV2 (untrained)", "mobilenet", "photographs", size=224),
    "mobilenetv2-trained": Entry(
        "MobileNetV2", "hub", "photographs", "timm/mobilenetv2_100.ra_in1k", _CLASSIFY
    ),
    "vit-b16": Entry("ViT-B/16", "hub", "photographs", "google/vit-base-patch16-224", _CLASSIFY),
    "dinov2-small": Entry("DINOv2-small", "hub", "photographs", "facebook/dinov2-small", _FEATURES),
    "whisper-tiny-encoder": Entry(
        "Whisper-tiny encoder",
        "hub",
        "speech",
        "openai/whisper-tiny",
        "automatic-speech-recognition",
    ),
    "distilbert-sst2": Entry(
        "DistilBERT (SST-2)",
        "hub",
        "sentences",
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        "text-classification",
        size=128,
    ),
    "bert-base": Entry(
        "BERT-base", "hub", "sentences", "google-bert/bert-base-uncased", _FEATURES, size=128
    ),
    "minilm": Entry(
        "MiniLM", "hub", "sentences", "sentence-transformers/all-MiniLM-L6-v2", _FEATURES, size=128
    ),
    "minilm-f16": Entry("MiniLM, f16", "f16", "sentences", "minilm", _FEATURES),
    "yolo-320": Entry("YOLO-style, 320 (untrained)", "yolo", "photographs", size=320),
    "yolo-640": Entry("YOLO-style, 640 (untrained)", "yolo", "photographs", size=640),
    "yolo-nms": Entry(
        "YOLO-style, uint8 NHWC and NMS (untrained)", "yolo-nms", "photographs", size=320
    ),
    "unet": Entry("U-Net (untrained)", "unet", "photographs", size=256),
    "detr-resnet50": Entry(
        "DETR-ResNet-50", "hub", "photographs", "facebook/detr-resnet-50", "object-detection", 480
    ),
    "smollm2": Entry("SmolLM2-135M", "decoder", "prompt", "HuggingFaceTB/SmolLM2-135M", size=128),
    "smollm2-prose": Entry(
        "SmolLM2-135M, 300 tokens at once",
        "hub",
        "prose",
        "HuggingFaceTB/SmolLM2-135M",
        "text-generation",
        size=300,
    ),
    "wav2vec2": Entry(
        "wav2vec2-base",
        "hub",
        "speech",
        "facebook/wav2vec2-base-960h",
        "automatic-speech-recognition",
        size=5,
    ),
    "yunet": Entry("YuNet-s", "published", "own"),
    "yolox-nano": Entry("YOLOX-nano", "published", "own"),
    "openseeface": Entry("OpenSeeFace landmarks", "published", "own"),
    "ocr-detector": Entry("PP-OCRv4 detector", "published", "own"),
    "ocr-classifier": Entry("PP-OCR classifier", "published", "own", task="classification"),
    "ocr-recogniser": Entry("PP-OCRv4 recogniser", "published", "own", task="characters"),
    "silero-vad": Entry("Silero VAD", "published", "own"),
    "gtcrn": Entry("GTCRN", "published", "own"),
    "basic-pitch": Entry("Basic Pitch", "published", "own"),
    "piper": Entry("Piper", "published", "own"),
}

# docs/performance.md gives the times of these, so docs/models.md does not.
BENCHMARKED = [
    "minilm",
    "bert-base",
    "vit-b16",
    "whisper-tiny-encoder",
    "resnet50",
    "resnet50-int8",
    "mobilenetv2-trained",
    "yolox-nano",
    "yolo-640",
    "ocr-recogniser",
]
# These serve to measure speed. For accuracy, docs/models.md has a trained model of their kind.
UNLISTED = ["mobilenetv2", "yolo-320", "yolo-640"]


@dataclass(frozen=True)
class LanguageModel:
    title: str
    source: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    shape: dict[str, str | int] = field(default_factory=dict)
    """If there is one, the weights are random, and `source` gives only the tokenizer."""


def _shape(kind: str, *sizes: int) -> dict[str, str | int]:
    names = ["num_hidden_layers", "hidden_size", "intermediate_size", "num_attention_heads"]
    names += ["num_key_value_heads", "head_dim", "vocab_size", "max_position_embeddings"]
    return {"model_type": kind, **dict(zip(names, sizes, strict=True))}


LANGUAGE_MODELS = {
    "smollm2-135m": LanguageModel("SmolLM2-135M-Instruct"),
    "smollm2-360m": LanguageModel("SmolLM2-360M-Instruct", "HuggingFaceTB/SmolLM2-360M-Instruct"),
    "qwen3-0.6b": LanguageModel(
        "Qwen3-0.6B (untrained)", shape=_shape("qwen3", 28, 1024, 3072, 16, 8, 128, 151936, 40960)
    ),
    "llama-3.2-1b": LanguageModel(
        "Llama-3.2-1B (untrained)", shape=_shape("llama", 16, 2048, 8192, 32, 8, 64, 128256, 131072)
    ),
}
