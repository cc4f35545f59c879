"""Python's values as the arguments of builders. ctypes would wrap or cut a wrong one silently."""

import ctypes
import numbers
from collections.abc import Iterable
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from rankflow._data import Path, encode, is_path
from rankflow._library import DTYPE_NUMBERS, MAX_RANK, Error, Shape, Status

# None stands for a length, or for a rank, that only a run knows.
ShapeLike = Iterable[int | None] | None
Ints = int | Iterable[int] | None

BFLOAT16 = 14
_UNKNOWN = -1
_NO_SEED = -(2**63)


def wrong(expected: str, value: object) -> Error:
    return Error(f"expected {expected}, not {value!r:.80}", Status.ARGUMENT)


class Uncopyable:
    """For the owner of a C object, since a copy would go on using that after it is freed."""

    def __reduce__(self) -> NoReturn:
        raise Error(f"a {type(self).__name__} cannot be copied or pickled", Status.UNSUPPORTED)


def text(value: str) -> bytes:
    if not isinstance(value, str) or "\0" in value:
        raise wrong("a name", value)
    return value.encode(errors="replace")


def optional_text(value: str | None) -> bytes | None:
    return None if value is None else text(value)


def path(value: Path) -> bytes:
    if not is_path(value):
        raise wrong("a path", value)
    return encode(value)


def _integer(value: Any, bits: int) -> int:
    if not isinstance(value, numbers.Integral) or abs(int(value)) >= 2 ** (bits - 1):
        raise wrong(f"an integer of {bits} bits", value)
    return int(value)


def int32(value: int) -> ctypes.c_int:
    return ctypes.c_int(_integer(value, 32))


def int64(value: int) -> ctypes.c_int64:
    return ctypes.c_int64(_integer(value, 64))


def seed(value: int | None) -> ctypes.c_int64:
    return ctypes.c_int64(_NO_SEED) if value is None else int64(value)


def real(value: Any) -> ctypes.c_double:
    if not isinstance(value, numbers.Real):
        raise wrong("a number", value)
    return ctypes.c_double(float(value))


def items(values: Any, expected: str) -> list[Any]:
    try:
        if not isinstance(values, str):
            return list(values)
    except TypeError:
        pass
    raise wrong(expected, values)


def shape(dims: ShapeLike) -> Shape:
    if dims is None:
        return Shape(_UNKNOWN)
    lengths = [
        _UNKNOWN if n is None else _integer(n, 64) for n in items(dims, "a list of integers")
    ]
    if len(lengths) > MAX_RANK:
        raise Error(f"a tensor has at most {MAX_RANK} axes, not {len(lengths)}", Status.SHAPE)
    return Shape(len(lengths), tuple(lengths))


def ints(values: Ints) -> Shape:
    """An rf_ints, which has a shape's layout. None means all axes."""
    listed = values if values is None or isinstance(values, Iterable) else [values]
    return shape(None if listed is None else [_integer(n, 64) for n in items(listed, "integers")])


def numpy_dtype(value: DTypeLike) -> np.dtype[Any]:
    try:
        found = np.dtype(value)
    except (TypeError, ValueError):
        raise wrong("a dtype", value) from None
    if value is None or found not in DTYPE_NUMBERS:
        raise Error(f"rankflow has no dtype {value}", Status.TYPE)
    return found


def dtype(value: DTypeLike) -> int:
    """An rf_dtype."""
    is_bfloat16 = isinstance(value, str) and value == "bfloat16"
    return BFLOAT16 if is_bfloat16 else DTYPE_NUMBERS[numpy_dtype(value)]


def _default_dtype(value: ArrayLike, array: NDArray[Any]) -> np.dtype[Any]:
    """NumPy's own values keep theirs. Python's become float32 or int32, as in TensorFlow."""
    if not hasattr(value, "dtype"):
        if array.dtype.kind == "f":
            return np.dtype("float32")
        if array.dtype.kind == "i" and np.array_equal(array.astype("int32"), array):
            return np.dtype("int32")
    return numpy_dtype(array.dtype.newbyteorder("="))


def array(value: ArrayLike, wanted: np.dtype[Any] | None, name: str) -> NDArray[Any]:
    """For Tensor.view(). A float may be rounded, and nothing else may change."""
    try:
        given = np.asarray(value)
    except ValueError:
        raise wrong("an array", value) from None
    wanted = _default_dtype(value, given) if wanted is None else wanted
    if given.dtype != wanted:
        is_number = given.dtype.kind in ("biufc" if wanted.kind == "c" else "biuf")
        with np.errstate(invalid="ignore"):
            cast = given.astype(wanted) if is_number else None
        if cast is None or (wanted.kind in "biu" and not np.array_equal(cast, given)):
            message = f'"{name}" is {wanted}, which cannot hold these {given.dtype} values'
            raise Error(message, Status.TYPE)
        given = cast
    return given if given.flags.c_contiguous and given.flags.aligned else given.copy()
