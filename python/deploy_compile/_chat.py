"""deploy-chat: talks with a language model's bundle."""

from __future__ import annotations

import argparse
import os
import signal
import sys
from collections.abc import Iterator
from dataclasses import dataclass

from . import __version__
from ._bundle import Bundle
from ._errors import DeviceError, InputError
from ._generator import Generator
from ._session import RunStatistics
from ._text import Message, Text

_BAD_INPUT, _DEVICE_FAILED, _INTERRUPTED = 2, 3, 130


@dataclass
class _Rate:
    """On an NPU by the clock, and on the emulator by its estimate."""

    tokens: int = 0
    microseconds: float = 0

    def add(self, tokens: int, statistics: RunStatistics | None) -> None:
        if statistics:
            self.tokens += tokens
            self.microseconds += (
                statistics.time_us if statistics.time_is_estimate else statistics.wall_us
            )

    def __str__(self) -> str:
        return f"{self.tokens / self.microseconds * 1e6:,.0f} tokens/s"


class _Chat:
    """A model without a chat template continues each text, and one with an encoder answers it."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self._arguments = arguments
        bundle = Bundle(arguments.bundle)
        if "decoding" not in bundle.manifest:
            raise InputError(
                f"{bundle.path} is no decoder's bundle; compile the model with --context"
            )
        self._text = Text(bundle)
        self._generator = Generator(bundle, arguments.device)
        self._encoder_inputs = [info.name for info in self._generator.get_encoder_inputs()]
        if self._encoder_inputs and "input_ids" not in self._encoder_inputs:
            raise InputError(
                f"this model's encoder takes {self._encoder_inputs[0]}, and no text; "
                "run it with deploy_compile.Generator"
            )
        self._messages: list[Message] = []
        self.reset()

    def reset(self) -> None:
        system = self._arguments.system
        self._messages = [{"role": "system", "content": system}] if system else []

    def answer(self, text: str) -> None:
        """Prints the answer as it comes. After an error, it is as if nothing had been said."""
        if not text.strip():
            raise InputError("the prompt is empty")
        messages = [*self._messages, {"role": "user", "content": text}]
        reading, writing, pieces = _Rate(), _Rate(), []
        try:
            for piece in self._text.decode(
                self._generate(self._prompt(messages), reading, writing)
            ):
                print(piece, end="", flush=True)
                pieces.append(piece)
        finally:
            if pieces:
                print(flush=True)
        self._messages = [*messages, {"role": "assistant", "content": "".join(pieces)}]
        rates = [f"prompt: {reading.tokens} tokens at {reading}"]
        if writing.tokens:
            rates.append(f"answer: {len(pieces)} tokens at {writing}")
        statistics = self._generator.statistics
        source = (
            "the emulator's estimate" if statistics and statistics.time_is_estimate else "measured"
        )
        print(f"[{'; '.join(rates)} ({source})]", file=sys.stderr)

    def _prompt(self, messages: list[Message]) -> list[int]:
        """Takes back what the new prompt does not share with the last, and returns its rest."""
        generator, text = self._generator, messages[-1]["content"]
        if self._encoder_inputs:
            generator.encode({"input_ids": self._text.encode(text)})
            return [generator.start_token or 0]
        tokens = (
            self._text.encode_chat(messages) if self._text.has_template else self._text.encode(text)
        )
        if len(tokens) >= generator.context:
            raise InputError(
                f"the context is full: this would take {len(tokens)} tokens and an answer, and "
                f"it holds {generator.context}; type /reset, or compile the model with a larger "
                "--context"
            )
        before, shared = generator.tokens, 0
        while shared < min(len(before), len(tokens) - 1) and before[shared] == tokens[shared]:
            shared += 1
        generator.rewind(len(before) - shared)
        return tokens[shared:]

    def _generate(self, prompt: list[int], reading: _Rate, writing: _Rate) -> Iterator[int]:
        generator, arguments = self._generator, self._arguments
        tokens = generator.generate(
            prompt,
            arguments.max_tokens,
            temperature=arguments.temperature,
            top_k=arguments.top_k,
            top_p=arguments.top_p,
            seed=arguments.seed,
            end_tokens=generator.end_tokens + self._text.end_tokens(),
        )
        reading.add(len(prompt), generator.statistics)
        for index, token in enumerate(tokens):
            # The first token comes with the prompt.
            if index > 0:
                writing.add(1, generator.statistics)
            yield token


def _parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="deploy-chat",
        description="Talks with a language model that was compiled with --context. Each line is a "
        "message; /reset begins again, and the end of the input leaves.",
    )
    add = parser.add_argument
    add("bundle", metavar="BUNDLE")
    add("--prompt", metavar="TEXT", help="Answer this, and leave")
    add("--system", metavar="TEXT", help="The message that sets the model's manner")
    add("--max-tokens", type=int, metavar="N", help="The longest answer")
    add("--temperature", type=float, default=0.0, metavar="T", help="0, the default, draws nothing")
    add("--top-k", type=int, default=0, metavar="K", help="Draw among the K likeliest tokens")
    add("--top-p", type=float, default=1.0, metavar="P", help="Or those with this probability")
    add("--seed", type=int, default=0, metavar="N")
    add("--device", metavar="auto|npu[:N]|emulator", help="Default: $DEPLOY_DEVICE, else auto")
    add("--version", action="version", version=f"deploy-chat {__version__}")
    return parser.parse_args(arguments)


def _report(error: Exception) -> int:
    print(f"deploy-chat: error: {error}", file=sys.stderr)
    return _DEVICE_FAILED if isinstance(error, DeviceError) else _BAD_INPUT


def _converse(chat: _Chat) -> int:
    """An error ends only its own turn. From a file or a pipe, the last one gives the status."""
    status, is_typed = 0, sys.stdin.isatty()
    while True:
        try:
            line = input("> " if is_typed else "")
        except EOFError:
            return 0 if is_typed else status
        try:
            if line.strip() == "/reset":
                chat.reset()
            else:
                chat.answer(line)
        except (InputError, DeviceError) as error:
            status = _report(error)
        except KeyboardInterrupt:
            if not is_typed:
                raise


def main(arguments: list[str] | None = None) -> int:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
    parsed = _parse(arguments)
    try:
        chat = _Chat(parsed)
        if parsed.prompt is None:
            return _converse(chat)
        chat.answer(parsed.prompt)
    except (InputError, DeviceError) as error:
        return _report(error)
    except KeyboardInterrupt:
        return _INTERRUPTED
    return 0
