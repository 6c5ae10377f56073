"""Turns a detector's outputs into detections, and matches two lists of them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import Tensors

MIN_OVERLAP = 0.9
# The threshold that DETR's authors use to show results.
_DETR_MIN_SCORE = 0.9


@dataclass(frozen=True)
class Detection:
    label: int
    box: NDArray[Any]
    """Centre and size."""

    def overlap(self, other: "Detection") -> float:
        """Intersection over union."""
        boxes = np.array([self.box, other.box])
        centres, sizes = boxes[:, :2], boxes[:, 2:]
        shared = (centres + sizes / 2).min(0) - (centres - sizes / 2).max(0)
        intersection = shared.clip(0).prod()
        return float(intersection / (sizes.prod(1).sum() - intersection))


def detections(outputs: Tensors) -> list[Detection]:
    """Of one image. The outputs are a list already, or DETR's queries."""
    if "classes" in outputs:
        return list(map(Detection, outputs["classes"], outputs["boxes"]))
    logits = outputs["logits"][0]
    shares = np.exp(logits - logits.max(1, keepdims=True))
    scores = (shares / shares.sum(1, keepdims=True))[:, :-1]  # The last class is "no object".
    kept = scores.max(1) > _DETR_MIN_SCORE
    return list(map(Detection, scores.argmax(1)[kept], outputs["pred_boxes"][0][kept]))


def count_matches(found: list[Detection], expected: list[Detection]) -> int:
    """How many of the expected detections have a found one of their own, of the same class."""
    unused = list(found)
    for wanted in expected:
        overlaps = [wanted.overlap(other) if other.label == wanted.label else 0 for other in unused]
        if overlaps and max(overlaps) >= MIN_OVERLAP:
            del unused[int(np.argmax(overlaps))]
    return len(found) - len(unused)
