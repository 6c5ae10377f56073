"""The list of models: where each comes from, what it is fed, and what its outputs mean."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Entry:
    title: str
    recipe: Literal["hub", "int8", "f16", "mobilenet", "yolo", "yolo-nms", "unet", "decoder"]
    data: Literal["photographs", "sentences", "sound", "prompt"]
    source: str = ""
    """A repository on Hugging Face, or the name of the entry that this one is converted from."""
    task: str = ""
    """The exporter's name for the model's head."""
    size: int = 0
    """The side of a photograph, or a number of tokens. 0 leaves it to the model's preprocessor."""

    @property
    def answers(self) -> str:
        """What a user reads from the outputs, if it is more than numbers."""
        if self.recipe == "yolo-nms" or self.task == "object-detection":
            return "detections"
        if self.recipe == "decoder":
            return "next tokens"
        return "top classes" if self.task.endswith("classification") else ""


_CLASSIFY = "image-classification"
_FEATURES = "feature-extraction"

CATALOG = {
    "resnet18": Entry("ResNet-18", "hub", "photographs", "timm/resnet18.a1_in1k", _CLASSIFY),
    "resnet50": Entry("ResNet-50", "hub", "photographs", "microsoft/resnet-50", _CLASSIFY),
    "resnet50-int8": Entry("ResNet-50, int8", "int8", "photographs", "resnet50", _CLASSIFY),
    "mobilenetv2": Entry("MobileNetV2 (untrained)", "mobilenet", "photographs", size=224),
    "vit-b16": Entry("ViT-B/16", "hub", "photographs", "google/vit-base-patch16-224", _CLASSIFY),
    "dinov2-small": Entry("DINOv2-small", "hub", "photographs", "facebook/dinov2-small", _FEATURES),
    "whisper-tiny-encoder": Entry(
        "Whisper-tiny encoder",
        "hub",
        "sound",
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
}

# docs/performance.md gives the times of these, so docs/models.md does not.
BENCHMARKED = ["minilm", "bert-base", "resnet50", "resnet50-int8", "vit-b16"]
