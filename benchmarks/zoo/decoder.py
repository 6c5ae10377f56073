"""Exports one step of a language model, with a key-value cache of fixed capacity.

The usual export appends to its cache, so each token has new shapes. Here the model's own code is
given a cache that overwrites one slot, and a mask that hides the slots still to come. It takes
`input_ids` and `position_ids`, both 1x1, and `past.*`. It gives `logits` and `present.*`.
"""

from pathlib import Path

import torch
import transformers
from torch import Tensor


class _FixedCache:
    """What the attention layers of `transformers` need of a cache."""

    def __init__(self, tensors: tuple[Tensor, ...], is_current: Tensor) -> None:
        self.tensors = list(tensors)
        self._is_current = is_current

    def update(self, key: Tensor, value: Tensor, layer: int, *_: object) -> list[Tensor]:
        for index, new in enumerate((key, value), 2 * layer):
            self.tensors[index] = torch.where(self._is_current, new, self.tensors[index])
        return self.tensors[2 * layer : 2 * layer + 2]


class _Step(torch.nn.Module):
    def __init__(self, model: torch.nn.Module, capacity: int) -> None:
        super().__init__()
        self.model = model
        self.slots = torch.arange(capacity)

    def forward(self, input_ids: Tensor, position_ids: Tensor, *past: Tensor) -> list[Tensor]:
        cache = _FixedCache(past, (self.slots == position_ids).view(1, 1, -1, 1))
        mask = torch.where(self.slots <= position_ids, 0.0, torch.finfo(torch.float32).min)
        logits = self.model(
            input_ids=input_ids,
            position_ids=position_ids,
            cache_position=position_ids[0],
            attention_mask=mask.view(1, 1, 1, -1),
            past_key_values=cache,
        ).logits
        return [logits, *cache.tensors]


def export(repository: str, capacity: int, path: Path, opset: int) -> None:
    model = transformers.AutoModelForCausalLM.from_pretrained(
        repository, attn_implementation="eager", dtype=torch.float32
    )
    config = model.config
    names = [f"{i}.{kind}" for i in range(config.num_hidden_layers) for kind in ("key", "value")]
    past = [torch.zeros(1, config.num_key_value_heads, capacity, config.head_dim) for _ in names]
    token, position = (torch.zeros(1, 1, dtype=torch.int64) for _ in range(2))
    torch.onnx.export(
        _Step(model, capacity).eval(),
        (token, position, *past),
        path,
        input_names=["input_ids", "position_ids", *(f"past.{name}" for name in names)],
        output_names=["logits", *(f"present.{name}" for name in names)],
        opset_version=opset,
    )
