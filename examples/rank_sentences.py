"""Ranks sentences by their similarity to a query, with all-MiniLM-L6-v2 from Hugging Face.

usage: ./dev shell python examples/rank_sentences.py [QUERY SENTENCE...]
"""

import sys

import deploy_compile as dc
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
TOKENS = 128
EXAMPLE = [
    "How do I make my laptop's battery last longer?",
    "The recipe calls for two eggs and a cup of flour.",
    "Dimming the screen saves a notebook a lot of power.",
    "The train to the coast leaves at noon.",
]


def embed(sentence: str, tokenizer: Tokenizer, session: dc.Session) -> NDArray[np.float32]:
    """The mean of the real tokens' embeddings, scaled to length 1."""
    tokens = tokenizer.encode(sentence)
    inputs = {
        "input_ids": [tokens.ids],
        "attention_mask": [tokens.attention_mask],
        "token_type_ids": [tokens.type_ids],
    }
    (embeddings,) = session.run(None, inputs)
    mean = embeddings[0, : sum(tokens.attention_mask)].mean(axis=0)
    return np.asarray(mean / np.linalg.norm(mean))


def main(query: str, *sentences: str) -> None:
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.enable_truncation(TOKENS)
    tokenizer.enable_padding(length=TOKENS)
    model = hf_hub_download(REPOSITORY, "onnx/model.onnx")
    session = dc.Session(dc.compile(model, dims={"batch_size": 1, "sequence_length": TOKENS}))

    target = embed(query, tokenizer, session)
    scores = {sentence: embed(sentence, tokenizer, session) @ target for sentence in sentences}
    print(f"device: {session.device}\nquery:  {query}")
    for sentence, score in sorted(scores.items(), key=lambda item: -item[1]):
        print(f"{score:6.3f}  {sentence}")


if __name__ == "__main__":
    main(*(sys.argv[1:] or EXAMPLE))
