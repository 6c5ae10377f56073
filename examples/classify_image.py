"""Names what a photograph shows, with an ImageNet classifier such as ResNet-50. Needs Pillow.

./dev shell python benchmarks/models.py --export-only resnet50
./dev shell python examples/classify_image.py .cache/models/resnet50.onnx PHOTOGRAPH
"""

import json
import sys
from pathlib import Path

import deploy_compile as dc
import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps

model, photograph = sys.argv[1:]
config = json.loads(Path(hf_hub_download("microsoft/resnet-50", "config.json")).read_text())
session = dc.Session(dc.compile(model, shapes={"pixel_values": (1, 3, 224, 224)}, npu_only=True))

pixels = np.asarray(ImageOps.fit(Image.open(photograph).convert("RGB"), (224, 224))) / 255
pixels = (pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
(logits,) = session.run(None, {"pixel_values": pixels.transpose(2, 0, 1)[None].astype(np.float32)})
for label in np.argsort(-logits[0])[:3]:
    print(f"{logits[0, label]:6.2f}  {config['id2label'][str(label)]}")
