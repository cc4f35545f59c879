"""What a model is to be fitted to: its examples and its loss."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rankflow._columns import Array
from rankflow._library import Error, Status

TARGET = "y"

# The losses that PyTorch and Keras have too, with their further keys.
_LOSSES: dict[str, list[str]] = {
    "softmax_cross_entropy": ["label_smoothing"],
    "sigmoid_cross_entropy": ["label_smoothing"],
    "mean_squared_error": [],
    "mean_absolute_error": [],
    "huber": ["delta"],
}


def _as_array(value: Any, name: str) -> Array:
    try:
        array = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
    except (TypeError, ValueError) as error:
        raise Error(f"{name} cannot be made a NumPy array: {error}", Status.ARGUMENT) from None
    if isinstance(value, np.ma.MaskedArray) and value.mask.any():
        raise Error(f"{name} has masked elements; fill them in", Status.ARGUMENT)
    if array.dtype.kind not in "biuf" or not array.ndim or not len(array):
        raise Error(f"{name} must be an array of numbers, a row for each example", Status.ARGUMENT)
    return array.astype(np.float32, copy=False) if array.dtype.kind == "f" else array


@dataclass(frozen=True)
class Examples:
    """Arrays of one length, under the names that they have in the job's data."""

    inputs: dict[str, Array]
    target: Array
    # Puts a value for each input in the form that the user gave: bare, a list or a dict.
    arrange: Callable[[list[Any]], Any]

    @classmethod
    def of(cls, x: Any, y: Any) -> Examples:
        arrange: Callable[[list[Any]], Any]
        if isinstance(x, Mapping):
            named = {f"x_{key}": x[key] for key in sorted(x)}
            arrange = lambda values: dict(zip(sorted(x), values, strict=True))  # noqa: E731
        elif isinstance(x, list | tuple) and all(getattr(item, "ndim", 0) for item in x):
            named, arrange = {f"x_{place}": item for place, item in enumerate(x)}, list
        else:
            named, arrange = {"x": x}, lambda values: values[0]
        inputs = {name: _as_array(value, name) for name, value in named.items()}
        target = _as_array(y, TARGET)
        if not inputs:
            raise Error("x is empty", Status.ARGUMENT)
        for name, array in inputs.items():
            if len(array) != len(target):
                raise Error(f"{name} has {len(array)} rows, but y has {len(target)}", Status.SHAPE)
        is_whole = target.dtype.kind != "f"
        return cls(inputs, target.astype(np.int64, copy=False) if is_whole else target, arrange)

    def __len__(self) -> int:
        return len(self.target)

    def first(self, count: int) -> Examples:
        """A copy of that many, which are repeated if there are fewer."""
        rows = np.arange(count) % len(self)
        inputs = {name: array[rows] for name, array in self.inputs.items()}
        return replace(self, inputs=inputs, target=self.target[rows])

    def as_data(self) -> dict[str, Array]:
        return {**self.inputs, TARGET: self.target}


@dataclass(frozen=True)
class Loss:
    """The config's `loss`, without its target."""

    keys: dict[str, Any]

    @classmethod
    def of(cls, loss: str | Mapping[str, Any]) -> Loss:
        keys = dict(loss) if isinstance(loss, Mapping) else {"type": loss}
        kind = keys.get("type")
        if not isinstance(kind, str) or kind not in _LOSSES:
            raise Error(f"the loss is one of {', '.join(_LOSSES)}, not {kind!r}", Status.ARGUMENT)
        for key in keys:
            if key not in ("type", *_LOSSES[kind]):
                raise Error(f'in rf.fit, {kind} has no key "{key}"', Status.ARGUMENT)
            if key != "type" and not isinstance(keys[key], numbers.Real):
                raise Error(f"{key} must be a number, not {keys[key]!r}", Status.ARGUMENT)
        return cls(keys)

    @property
    def type(self) -> str:
        return str(self.keys["type"])

    @property
    def label_smoothing(self) -> float:
        return float(self.keys.get("label_smoothing", 0))

    @property
    def delta(self) -> float:
        return float(self.keys.get("delta", 1))

    @property
    def is_cross_entropy(self) -> bool:
        return self.type.endswith("cross_entropy")

    def takes_ids(self, output: tuple[int, ...], target: tuple[int, ...]) -> bool:
        """Given the shapes of one example's output and target. If not, the target is like the
        output. Frameworks would broadcast others, which is never what was meant."""

        def fits(shape: tuple[int, ...]) -> bool:
            return [n for n in shape if n != 1] == [n for n in target if n != 1]

        is_softmax = self.type == "softmax_cross_entropy"
        if is_softmax and math.prod(output[-1:]) < 2:
            raise Error("a softmax needs two outputs or more; use sigmoid_cross_entropy")
        if fits(output) or (is_softmax and fits(output[:-1])):
            return not fits(output)
        raise Error(
            f"for each example the model gives the shape {output}, but y has {target}"
            + "; the classes go on the output's last axis" * is_softmax,
            Status.SHAPE,
        )
