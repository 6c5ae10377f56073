"""Exports models of the catalog: `python -m zoo.export FOLDER NAME...`, in the zoo's environment.

Each becomes NAME.onnx, with its samples in NAME.npz.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import torch
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16
from optimum.exporters.onnx import main_export

from . import Tensors, architectures, decoder, samples
from .catalog import CATALOG, Entry
from .downloads import Downloads
from .published import PUBLISHED

_OPSET = 18
_ARCHITECTURES = {
    "mobilenet": architectures.MobileNet,
    "unet": architectures.UNet,
    "yolo": architectures.Yolo,
    "yolo-nms": architectures.Yolo,
}


def from_hub(entry: Entry, path: Path, files: Downloads) -> Tensors:
    """Does what `optimum-cli export onnx` does."""
    library = "timm" if entry.source.startswith("timm/") else "transformers"
    main_export(
        entry.source, path.parent, entry.task, _OPSET, library_name=library, do_validation=False
    )
    encoder = path.with_name("encoder_model.onnx")
    (encoder if encoder.exists() else path.with_name("model.onnx")).rename(path)
    return samples.for_hub_model(entry, files)


class _Calibration(quantization.CalibrationDataReader):
    def __init__(self, inputs: Tensors) -> None:
        self._rows = (
            {name: row[None] for name, row in zip(inputs, rows, strict=True)}
            for rows in zip(*inputs.values(), strict=True)
        )

    def get_next(self) -> Tensors | None:
        return next(self._rows, None)


def convert(entry: Entry, source: Path, path: Path) -> Tensors:
    """Changes the number format with ONNX Runtime's own tools."""
    inputs = dict(np.load(source.with_suffix(".npz")))
    if entry.recipe == "int8":
        quantization.quantize_static(source, path, _Calibration(inputs), per_channel=True)
    else:
        onnx.save(convert_float_to_float16(onnx.load(source)), path)
    return inputs


def from_architecture(entry: Entry, path: Path) -> Tensors:
    pixels = samples.pixels(entry.size)
    images = torch.from_numpy(pixels).permute(0, 3, 1, 2).contiguous() / 255
    model = architectures.with_seeded_weights(_ARCHITECTURES[entry.recipe], images)
    if entry.recipe == "yolo-nms":
        model, images = architectures.Detector(model, images), torch.from_numpy(pixels)
    torch.onnx.export(
        model,
        (images[:1],),
        path,
        input_names=["images"],
        output_names=list(model.output_names),
        dynamic_axes={"images": {0: "batch_size"}},
        opset_version=_OPSET,
    )
    return {"images": images.numpy()}


def from_language_model(entry: Entry, path: Path) -> Tensors:
    decoder.export(entry.source, entry.size, path, _OPSET)
    return samples.for_decoder(entry)


def as_published(name: str, path: Path, files: Downloads) -> Tensors:
    model, runs = PUBLISHED[name](files)
    path.write_bytes(model)
    return {name: np.stack([run[name] for run in runs]) for name in runs[0]}


def export(entry: Entry, target: Path) -> None:
    files = Downloads(target.parent)
    # The model takes its name last, so that an interrupted export leaves none behind.
    with tempfile.TemporaryDirectory(dir=target.parent) as folder, torch.no_grad():
        path = Path(folder, "exported.onnx")
        match entry.recipe:
            case "hub":
                inputs = from_hub(entry, path, files)
            case "published":
                inputs = as_published(target.stem, path, files)
            case "int8" | "f16":
                inputs = convert(entry, target.with_stem(entry.source), path)
            case "decoder":
                inputs = from_language_model(entry, path)
            case _:
                inputs = from_architecture(entry, path)
        np.savez(target.with_suffix(".npz"), allow_pickle=False, **inputs)
        shutil.move(path, target)


if __name__ == "__main__":
    for name in sys.argv[2:]:
        export(CATALOG[name], Path(sys.argv[1], f"{name}.onnx"))
