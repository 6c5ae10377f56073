"""Continues a text with a language model: one dispatch a token, and the cache on the device.

optimum-cli export onnx --model HuggingFaceTB/SmolLM2-135M smollm2
python examples/continue_text.py smollm2/model.onnx "Once upon a time" 20
"""

import sys
from pathlib import Path

import deploy_compile as dc
from tokenizers import Tokenizer

model, prompt, count = sys.argv[1:]
tokenizer = Tokenizer.from_file(str(Path(model).with_name("tokenizer.json")))
generator = dc.Generator(dc.compile(model, context=1024))

tokens = tokenizer.encode(prompt).ids
print(tokenizer.decode([*tokens, *generator.generate(tokens, int(count))]))
