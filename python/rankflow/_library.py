"""librankflow through ctypes: its functions, its errors and its tensors.

Only the public C API is used. ctypes releases the GIL during each call."""

import ctypes
import enum
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

# A wheel holds bin/ and lib/. In a checkout they are in the build folder.
_HOME = Path(__file__).resolve().parent
if not (_HOME / "lib").is_dir():
    _HOME = Path(os.environ.get("RANKFLOW_BUILD", _HOME.parents[1] / "build")).resolve()

COMMAND = str(_HOME / "bin" / "rankflow")
LIBRARY = ctypes.CDLL(str(_HOME / "lib" / "librankflow.so.0"))


class Status(enum.IntEnum):
    """The kinds of failure, as in rankflow/status.h."""

    ARGUMENT = 1
    TYPE = 2
    SHAPE = 3
    NOT_FOUND = 4
    EXISTS = 5
    STATE = 6
    UNSUPPORTED = 7
    NUMERIC = 8
    END = 9
    MEMORY = 10
    IO = 11
    FORMAT = 12
    NETWORK = 13
    TIMEOUT = 14
    ABORTED = 15


class Error(Exception):
    """A failure, with the message that the command would print.

    `status` is its kind where the library raised it, and None where another process did."""

    __module__ = "rankflow"

    def __init__(self, message: str, status: Status | None = None) -> None:
        super().__init__(message)
        self.status = status


def function(name: str, result: Any, *arguments: Any) -> Callable[..., Any]:
    """The C function of that name, with those ctypes types."""
    prototype = ctypes.CFUNCTYPE(result, *arguments)
    return prototype((name, LIBRARY))


_error_message = function("rf_error_message", ctypes.c_char_p)


def check(status: int) -> None:
    """Raises this thread's latest failure, unless `status` is RF_OK."""
    if status:
        raise Error(_error_message().decode(errors="replace"), Status(status))


def checked(name: str, *arguments: Any) -> Callable[..., None]:
    """A C function that returns an rf_status, as one that raises Error."""
    call = function(name, ctypes.c_int, *arguments)
    return lambda *values: check(call(*values))


def version() -> str:
    return str(function("rf_version", ctypes.c_char_p)().decode())


class Options(ctypes.Structure):
    """The base of structs of options, which start with their own size."""

    _fields_: ClassVar[Any] = [("struct_size", ctypes.c_size_t)]

    def __init__(self, **members: Any) -> None:
        super().__init__(struct_size=ctypes.sizeof(self), **members)


# ---- Tensors ----

MAX_RANK = 8

# By rf_dtype. NumPy has no bfloat16.
DTYPES: dict[int, np.dtype[Any]] = {
    1: np.dtype("float32"),
    2: np.dtype("float64"),
    3: np.dtype("int32"),
    4: np.dtype("uint8"),
    5: np.dtype("int16"),
    6: np.dtype("int8"),
    8: np.dtype("complex64"),
    9: np.dtype("int64"),
    10: np.dtype("bool"),
    18: np.dtype("complex128"),
    19: np.dtype("float16"),
}
DTYPE_NUMBERS = {dtype: number for number, dtype in DTYPES.items()}


class Shape(ctypes.Structure):
    """rf_shape."""

    _fields_ = [("rank", ctypes.c_int), ("dims", ctypes.c_int64 * MAX_RANK)]


class Tensor(ctypes.Structure):
    """rf_tensor: a view, which owns nothing."""

    _fields_ = [("dtype", ctypes.c_int), ("shape", Shape), ("data", ctypes.c_void_p)]

    @classmethod
    def view(cls, array: NDArray[Any]) -> "Tensor":
        """Of an aligned, C-contiguous array whose dtype is in DTYPES. Keep the array alive."""
        if array.ndim > MAX_RANK:
            raise Error(f"a tensor has at most {MAX_RANK} axes, not {array.ndim}", Status.SHAPE)
        return cls(DTYPE_NUMBERS[array.dtype], (array.ndim, array.shape), array.ctypes.data)

    def copy(self) -> NDArray[Any]:
        """The elements, in an array of their own."""
        shape = self.shape
        array: NDArray[Any] = np.empty(shape.dims[: shape.rank], DTYPES[self.dtype])
        ctypes.memmove(array.ctypes.data, self.data, array.nbytes)
        return array
