"""What runs a Session that is given a model."""

from __future__ import annotations

import logging
from typing import Any

from . import _native
from ._errors import InputError, warn
from ._options import Model, to_options, to_source, whole_number
from ._toolchain import using_compiler


class AnySize:
    """It has the methods of _native.Session, and compiles each shape when it comes."""

    def __init__(
        self,
        model: Model,
        device: _native.Device,
        *,
        cache: bool = True,
        kept_shapes: int | None = None,
        **options: Any,
    ) -> None:
        if kept_shapes is not None and whole_number("kept_shapes", kept_shapes) < 1:
            raise InputError("kept_shapes must be above 0")
        if options.get("precision") == "auto":
            raise InputError("precision='auto' needs a check, which only `compile` makes")
        with using_compiler():
            from . import _compiler

            self._session = _compiler.ModelSession(
                to_source(model), to_options(**options), cache, kept_shapes, device
            )
        self._device = device
        self.inputs, self.outputs = self._session.inputs, self._session.outputs
        self.metadata = self._session.metadata

    def run(
        self, inputs: dict[str, _native.Tensor], on_device: bool
    ) -> tuple[dict[str, _native.Tensor], dict[str, Any]]:
        outputs, statistics = self._session.run(inputs)
        for is_warning, message in self._session.take_log():
            if is_warning:
                warn(message, RuntimeWarning)
            else:
                logging.getLogger(__package__).info(message)
        if on_device:
            outputs = {name: self._device.upload(output) for name, output in outputs.items()}
        return outputs, statistics

    def reset_state(self) -> None:
        """A model's own inputs and outputs are all the state that it has."""
