"""The tokenizer and the chat template that a decoder's bundle carries."""

from __future__ import annotations

import datetime
import json
from collections.abc import Iterable, Iterator
from typing import Any, NoReturn

import jinja2
import jinja2.sandbox
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

from . import _native
from ._bundle import Bundle
from ._errors import InputError

Message = dict[str, str]


class Text:
    """Turns text and conversations into a model's tokens, and tokens into text."""

    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle
        self._files = bundle.manifest.get("sha256", {})
        tokenizer = self._read("tokenizer.json")
        if tokenizer is None:
            raise InputError(
                f"{bundle.path} has no tokenizer; put the model's tokenizer.json beside its ONNX "
                "file, and compile it again"
            )
        try:
            self._tokenizer = Tokenizer.from_str(tokenizer)
            self._settings = dict(json.loads(self._read("tokenizer_config.json") or "{}"))
        except Exception as error:  # tokenizers raises nothing more specific
            raise InputError(f"the tokenizer of {bundle.path} is damaged: {error}") from None
        # A file may have been saved with these, which would cut a conversation without a word.
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._template = self._read("chat_template.jinja") or self._template_in_settings()
        self._special = {
            name: value.get("content") if isinstance(value, dict) else value
            for name, value in self._settings.items()
            if name.endswith("_token") and value is not None
        }

    @property
    def has_template(self) -> bool:
        return bool(self._template)

    def end_tokens(self) -> list[int]:
        """The tokenizer's own, which ends a turn in most chat models."""
        token = self._tokenizer.token_to_id(str(self._special.get("eos_token", "")))
        return [] if token is None else [token]

    def encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text).ids)

    def encode_chat(self, messages: list[Message]) -> list[int]:
        """The conversation, up to where the assistant's next answer begins."""
        return list(self._tokenizer.encode(self._render(messages), add_special_tokens=False).ids)

    def decode(self, tokens: Iterable[int]) -> Iterator[str]:
        """A piece of text for each token, which is empty while a character is incomplete."""
        stream = DecodeStream(skip_special_tokens=True)
        for token in tokens:
            yield stream.step(self._tokenizer, token) or ""

    def _read(self, name: str) -> str | None:
        if f"text/{name}" not in self._files:
            return None
        return _native.read_bundle_file(self._bundle.path, f"text/{name}").decode(
            "utf-8-sig", "replace"
        )

    def _template_in_settings(self) -> str:
        template = self._settings.get("chat_template")
        if isinstance(template, list):
            named = {
                one.get("name"): one.get("template") for one in template if isinstance(one, dict)
            }
            template = named.get("default")
        return template if isinstance(template, str) else ""

    def _render(self, messages: list[Message]) -> str:
        """A template is a stranger's program. It gets only what `transformers` gives one."""
        sandbox = jinja2.sandbox.ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        sandbox.filters["tojson"] = _to_json
        try:
            return sandbox.from_string(self._template).render(
                self._special,
                messages=messages,
                add_generation_prompt=True,
                raise_exception=_refuse,
                strftime_now=lambda form: datetime.datetime.now().astimezone().strftime(form),
            )
        except Exception as error:  # its expressions can raise anything
            raise InputError(f"the model's chat template failed: {error}") from None


def _to_json(value: Any, indent: int | None = None, ensure_ascii: bool = False) -> str:
    return json.dumps(value, indent=indent, ensure_ascii=ensure_ascii)


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)
