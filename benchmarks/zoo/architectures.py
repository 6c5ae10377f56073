"""MobileNetV2, a YOLO-style detector and a U-Net, with seeded weights in place of trained ones."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch
import torchvision
from torch import Tensor, nn
from torch.nn import functional


class MobileNet(torchvision.models.MobileNetV2):
    output_names = ("logits",)


def _conv(inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2), nn.SiLU())


class _SplitBlock(nn.Module):
    """Half of the channels pass through residual blocks, and every stage's result is kept."""

    def __init__(self, inputs: int, outputs: int, depth: int = 1) -> None:
        super().__init__()
        half = outputs // 2
        self.enter = _conv(inputs, outputs)
        self.blocks = nn.ModuleList(
            nn.Sequential(_conv(half, half, 3), _conv(half, half, 3)) for _ in range(depth)
        )
        self.leave = _conv((2 + depth) * half, outputs)

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.enter(x).chunk(2, 1))
        for block in self.blocks:
            parts.append(parts[-1] + block(parts[-1]))
        return self.leave(torch.cat(parts, 1))


class _PoolPyramid(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.enter = _conv(channels, channels // 2)
        self.leave = _conv(2 * channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        parts = [self.enter(x)]
        for _ in range(3):
            parts.append(functional.max_pool2d(parts[-1], 5, 1, 2))
        return self.leave(torch.cat(parts, 1))


class _Head(nn.Module):
    """For each cell of one scale, a box as centre and size, and a logit for each class."""

    _BINS = 16
    _CLASSES = 80

    def __init__(self, channels: int, stride: int) -> None:
        super().__init__()
        self.stride = stride
        self.sides, self.classes = (
            nn.Sequential(_conv(channels, n, 3), _conv(n, n, 3), nn.Conv2d(n, n, 1))
            for n in (4 * self._BINS, self._CLASSES)
        )

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        rows, columns = (torch.arange(int(size)) + 0.5 for size in x.shape[2:])
        cells = torch.cartesian_prod(rows, columns).flip(1).T
        # The distance from the cell to each side is the mean of a distribution over bins.
        shares = self.sides(x).view(x.shape[0], 4, self._BINS, -1).softmax(2)
        before, after = (shares * torch.arange(float(self._BINS))[:, None]).sum(2).chunk(2, 1)
        boxes = torch.cat([cells + (after - before) / 2, before + after], 1) * self.stride
        return boxes, self.classes(x).flatten(2)


class Yolo(nn.Module):
    """Has the layers and widths of YOLOv8n: a backbone, a two-way pyramid and three heads."""

    output_names = ("boxes", "scores")

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(_conv(3, 16, 3, 2), _conv(16, 32, 3, 2), _SplitBlock(32, 32))
        self.to8 = nn.Sequential(_conv(32, 64, 3, 2), _SplitBlock(64, 64, 2))
        self.to16 = nn.Sequential(_conv(64, 128, 3, 2), _SplitBlock(128, 128, 2))
        self.to32 = nn.Sequential(_conv(128, 256, 3, 2), _SplitBlock(256, 256), _PoolPyramid(256))
        self.up16, self.up8 = _SplitBlock(384, 128), _SplitBlock(192, 64)
        self.halve8, self.down16 = _conv(64, 64, 3, 2), _SplitBlock(192, 128)
        self.halve16, self.down32 = _conv(128, 128, 3, 2), _SplitBlock(384, 256)
        self.heads = nn.ModuleList(_Head(8 * stride, stride) for stride in (8, 16, 32))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        x8 = self.to8(self.stem(images))
        x16 = self.to16(x8)
        x32 = self.to32(x16)
        x16 = self.up16(torch.cat([functional.interpolate(x32, scale_factor=2), x16], 1))
        x8 = self.up8(torch.cat([functional.interpolate(x16, scale_factor=2), x8], 1))
        x16 = self.down16(torch.cat([self.halve8(x8), x16], 1))
        x32 = self.down32(torch.cat([self.halve16(x16), x32], 1))
        results = [head(x) for head, x in zip(self.heads, (x8, x16, x32), strict=True)]
        boxes, logits = (torch.cat(parts, 2) for parts in zip(*results, strict=True))
        return boxes, logits.sigmoid()


class _Suppress(torch.autograd.Function):
    """Exports as NonMaxSuppression: a row of image, class and box for each detection."""

    @staticmethod
    def forward(_context: Any, *_inputs: Tensor) -> Tensor:
        return torch.zeros(1, 3, dtype=torch.int64)  # Tracing needs only the type and the rank.

    @staticmethod
    def symbolic(graph: Any, *inputs: Any) -> Any:
        return graph.op("NonMaxSuppression", *inputs, center_point_box_i=1)


class Detector(nn.Module):
    """Takes bytes in NHWC, as a camera gives them, and returns a list of detections."""

    output_names = ("image", "classes", "boxes", "scores")

    def __init__(self, yolo: nn.Module, images: Tensor) -> None:
        super().__init__()
        self.yolo = yolo
        # Untrained scores mean nothing. This threshold leaves one of the images without detections.
        best = yolo(images)[1].amax((1, 2)).sort().values
        self.threshold = float(best[:2].mean())

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        boxes, scores = self.yolo(pixels.permute(0, 3, 1, 2).float() / 255)
        boxes = boxes.transpose(1, 2)
        most, overlap, threshold = (torch.tensor([value]) for value in (100, 0.45, self.threshold))
        image, classes, cell = _Suppress.apply(boxes, scores, most, overlap, threshold).unbind(1)
        return image, classes, boxes[image, cell], scores[image, classes, cell]


def _double_conv(inputs: int, outputs: int) -> nn.Module:
    first, second = (nn.Conv2d(n, outputs, 3, padding=1) for n in (inputs, outputs))
    return nn.Sequential(first, nn.ReLU(), second, nn.ReLU())


class UNet(nn.Module):
    """Four halvings, four transposed convolutions, and a logit for each of 21 classes."""

    output_names = ("logits",)

    def __init__(self) -> None:
        super().__init__()
        widths = [16, 32, 64, 128, 256]
        self.enter = _double_conv(3, widths[0])
        self.down = nn.ModuleList(_double_conv(*pair) for pair in pairwise(widths))
        self.up = nn.ModuleList(nn.ConvTranspose2d(*pair, 2, 2) for pair in pairwise(widths[::-1]))
        self.merge = nn.ModuleList(_double_conv(*pair) for pair in pairwise(widths[::-1]))
        self.leave = nn.Conv2d(widths[0], 21, 1)

    def forward(self, images: Tensor) -> Tensor:
        x, skipped = self.enter(images), []
        for down in self.down:
            skipped.append(x)
            x = down(functional.max_pool2d(x, 2))
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat([skipped.pop(), up(x)], 1))
        return self.leave(x)


def with_seeded_weights(architecture: Callable[[], nn.Module], images: Tensor) -> nn.Module:
    """Scales each random convolution to unit variance on the images, so that no signal dies out."""

    def rescale(conv: nn.Module, _inputs: object, output: Tensor) -> Tensor:
        for parameter in conv.parameters():
            parameter /= output.std()
        return output / output.std()

    torch.manual_seed(0)
    model = architecture().eval()
    convs = [m for m in model.modules() if isinstance(m, nn.Conv2d | nn.ConvTranspose2d)]
    hooks = [conv.register_forward_hook(rescale) for conv in convs]
    model(images)
    for hook in hooks:
        hook.remove()
    return model
