"""Continues a text with SmolLM2-135M: one dispatch a token, and the key-value cache on the device.

./dev shell python benchmarks/models.py --export-only smollm2
./dev shell python examples/generate_text.py .cache/models/smollm2.onnx "Once upon a time" 20
"""

import sys

import deploy_compile as dc
import onnx
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

model, prompt, count = sys.argv[1:]
tokenizer = Tokenizer.from_file(hf_hub_download("HuggingFaceTB/SmolLM2-135M", "tokenizer.json"))
cache = [value for value in onnx.load(model).graph.input if value.name.startswith("past.")]
capacity = cache[0].type.tensor_type.shape.dim[2].dim_value
state = {value.name: value.name.replace("past.", "present.") for value in cache}
session = dc.Session(dc.compile(model, state=state))

tokens = tokenizer.encode(prompt).ids
for position in range(min(len(tokens) + int(count) - 1, capacity)):
    (logits,) = session.run(None, {"input_ids": [[tokens[position]]], "position_ids": [[position]]})
    if position == len(tokens) - 1:
        tokens.append(int(logits.argmax()))
print(tokenizer.decode(tokens))
