"""A node's attributes, from Python's values. See rankflow/custom_op.h."""

import contextlib
import ctypes
import numbers
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankflow import _arguments
from rankflow._library import Shape, Tensor, function


class _Attribute(ctypes.Structure):
    """rf_attribute."""

    _fields_ = [
        ("name", ctypes.c_char_p),
        ("kind", ctypes.c_int),
        ("integer", ctypes.c_int64),
        ("real", ctypes.c_float),
        ("tensor", Tensor),
    ]


def _maker(kind: str, *types: Any) -> Callable[..., Any]:
    return function(f"rf_attribute_{kind}", _Attribute, ctypes.c_char_p, *types)


_MAKERS = {
    "bool": _maker("bool", ctypes.c_bool),
    "int": _maker("int", ctypes.c_int64),
    "float": _maker("float", ctypes.c_float),
    "string": _maker("string", ctypes.c_char_p),
    "dtype": _maker("dtype", ctypes.c_int),
    "shape": _maker("shape", Shape),
    "tensor": _maker("tensor", Tensor),
    "ints": _maker("ints", ctypes.c_void_p, ctypes.c_size_t),
}


def _kind_and_value(name: str, value: Any, kept: list[object]) -> tuple[str, tuple[Any, ...]]:
    if name == "shape":
        return "shape", (_arguments.shape(value),)
    if isinstance(value, bool | np.bool_):
        return "bool", (bool(value),)
    if isinstance(value, numbers.Integral):
        return "int", (_arguments.int64(int(value)),)
    if isinstance(value, numbers.Real):
        return "float", (float(value),)
    if isinstance(value, str):
        return "string", (_arguments.text(value),)
    if isinstance(value, np.dtype | type):
        return "dtype", (_arguments.dtype(value),)
    if isinstance(value, np.ndarray):
        kept.append(array := _arguments.array(value, None, name))
        return "tensor", (Tensor.view(array),)
    listed = _arguments.items(value, f"a number, a text, a dtype, integers or an array as {name}")
    return "ints", ((ctypes.c_int64 * len(listed))(*map(_arguments.int64, listed)), len(listed))


@contextlib.contextmanager
def packed(attributes: Mapping[str, Any]) -> Iterator[tuple[Any, ctypes.c_size_t]]:
    """The two arguments of their list. What they point to lasts until the block ends."""
    kept: list[object] = []
    made = []
    for name, value in attributes.items():
        kind, given = _kind_and_value(name, value, kept)
        kept.append(given := (_arguments.text(name), *given))
        made.append(_MAKERS[kind](*given))
    yield (_Attribute * len(made))(*made), ctypes.c_size_t(len(made))


def of_index(key: Any) -> tuple[list[NDArray[np.int64]], dict[str, int]]:
    """StridedSlice's begin, end and strides for x[key], and its masks."""
    masks = dict.fromkeys(("begin", "end", "ellipsis", "new_axis", "shrink_axis"), 0)
    rows = []
    for place, item in enumerate(key if isinstance(key, tuple) else (key,)):
        row = [0, 0, 1]
        if item is None or item is Ellipsis:
            masks["new_axis" if item is None else "ellipsis"] |= 1 << place
        elif isinstance(item, slice):
            masks["begin"] |= (item.start is None) << place
            masks["end"] |= (item.stop is None) << place
            given = item.start, item.stop, item.step
            row = [usual if n is None else n for n, usual in zip(given, row, strict=True)]
        elif isinstance(item, numbers.Integral) and not isinstance(item, bool):
            masks["shrink_axis"] |= 1 << place
            row = [int(item), int(item) + 1, 1]
        else:
            raise _arguments.wrong("an integer or a slice (rf.gather takes other indices)", item)
        rows.append([_arguments.int64(n).value for n in row])
    bounds = np.array(rows, np.int64).reshape(-1, 3).T
    return list(bounds), {f"{name}_mask": bits for name, bits in masks.items()}
