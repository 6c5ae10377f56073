"""Runs decoders: language models, and the second half of speech and translation models."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._device import Device, open_device, to_tensors
from ._errors import InputError
from ._options import whole_number
from ._session import Feed, RunStatistics, TensorInfo

Tokens = Iterable[int] | NDArray[np.integer]


class Generator:
    """A conversation of tokens with a decoder that was compiled with a `context`.

    `device` is as for a Session. Each call raises InputError or DeviceError, and then leaves the
    conversation as it was.
    """

    def __init__(self, bundle: str | os.PathLike[str], device: Device | str | None = None) -> None:
        opened = open_device(device)
        generator = _native.Generator(Path(bundle), opened._device)
        self._generator: _native.Generator | None = generator
        self.device: str = opened.name
        """The name of the device in use: "npu:N" or "emulator"."""
        self.context: int = generator.context()
        """The most tokens that the conversation can have."""
        self.vocabulary: int = generator.vocabulary()
        self.end_tokens: list[int] = generator.end_tokens()
        """Those that end a text, as the settings beside the model gave them."""
        self.start_token: int | None = generator.start_token()
        """The one with which a decoder begins after its encoder."""

    @property
    def tokens(self) -> list[int]:
        """The conversation."""
        return self._open().tokens()

    @property
    def statistics(self) -> RunStatistics | None:
        """Of the latest feed or encoding, or of the latest token that took a step."""
        statistics = RunStatistics(**self._open().statistics())
        return statistics if statistics.wall_us > 0 else None

    def get_encoder_inputs(self) -> list[TensorInfo]:
        """Empty if the model has no encoder."""
        inputs = self._open().encoder_inputs()
        return [TensorInfo(name, list(shape), dtype) for name, shape, dtype in inputs]

    def encode(self, inputs: Feed) -> None:
        """Runs the encoder, and begins a new conversation about its input.

        Tokens may be fewer than the encoder takes, and their mask may be left out.
        """
        self._open().encode(to_tensors(inputs))

    def feed(self, token_ids: Tokens) -> NDArray[np.float32]:
        """Adds any number of tokens, and returns the next one's logits, of shape [vocabulary]."""
        return self._open().feed(_to_list(token_ids))

    def generate(
        self,
        token_ids: Tokens,
        max_tokens: int | None = None,
        *,
        temperature: float = 0.0,
        top_k: int = 0,
        top_p: float = 1.0,
        seed: int = 0,
        end_tokens: Tokens | None = None,
        suppress: Tokens = (),
    ) -> Iterator[int]:
        """Feeds a prompt at once, and yields the tokens that follow it as they are asked for.

        Each becomes part of the conversation. An end token is neither yielded nor added, and a
        token that the context has no room for raises InputError.

        Args:
            token_ids: The prompt.
            max_tokens: The most tokens to yield. By default only an end token stops it.
            temperature: Divides the logits. With 0, the likeliest token is always taken.
            top_k: Only so many of the likeliest tokens may be drawn. 0 stands for all.
            top_p: Of those, only the fewest that have this share of their probability.
            seed: The same seed gives the same tokens.
            end_tokens: In place of the model's.
            suppress: Tokens that are never chosen.
        """
        stream = self._open().generate(
            _to_list(token_ids),
            temperature,
            whole_number("top_k", top_k),
            top_p,
            whole_number("seed", seed) % 2**64,
            None if max_tokens is None else whole_number("max_tokens", max_tokens),
            None if end_tokens is None else _to_list(end_tokens),
            _to_list(suppress),
        )
        return iter(stream.next, None)

    def rewind(self, count: int) -> None:
        """Takes the last `count` tokens back. That takes no dispatch."""
        self._open().rewind(whole_number("count", count))

    def reset(self) -> None:
        """Takes all tokens back. What was encoded stays."""
        self._open().reset()

    def close(self) -> None:
        """Frees the device's memory and context, once no generation is left either."""
        self._generator = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def _open(self) -> _native.Generator:
        if self._generator is None:
            raise InputError("the generator is closed")
        return self._generator


def _to_list(tokens: Tokens) -> list[int]:
    """A tokenizer may give one sequence as a batch of one."""
    if isinstance(tokens, str | bytes):
        raise TypeError("a generator takes token ids, not text; a tokenizer makes those")
    if isinstance(tokens, np.ndarray) and tokens.ndim == 2 and len(tokens) == 1:
        tokens = tokens[0]
    return [whole_number("a token", token) for token in tokens]
