"""Colours each pixel of a photograph by its class, with a segmenter such as a U-Net. Needs Pillow.

./dev shell python benchmarks/models.py --export-only unet        (its weights are untrained)
./dev shell python examples/segment_image.py .cache/models/unet.onnx PHOTOGRAPH OUT.png
"""

import sys

import deploy_compile as dc
import numpy as np
from PIL import Image

model, photograph, output = sys.argv[1:]
session = dc.Session(dc.compile(model, dims={"batch_size": 1}, npu_only=True))
*_, height, width = session.get_inputs()[0].shape

image = Image.open(photograph).convert("RGB")
pixels = np.asarray(image.resize((width, height)), np.float32) / 255
(logits,) = session.run(None, {"images": pixels.transpose(2, 0, 1)[None]})
colours = np.random.default_rng(0).integers(256, size=(logits.shape[1], 3), dtype=np.uint8)
classes = Image.fromarray(colours[logits[0].argmax(axis=0)])
Image.blend(image, classes.resize(image.size, Image.Resampling.NEAREST), 0.6).save(output)
