"""What a user gives as data, in the form of an rf_data."""

import ctypes
import os
import struct
from collections.abc import Container, Iterable, Mapping
from typing import Any

from rankflow._columns import Array, Column, column_of, library_of
from rankflow._library import DTYPE_NUMBERS, MAX_RANK, Error, Status, checked

Path = str | os.PathLike[str]
# A path, several paths, a dict of paths, a dict of arrays, or a pandas, Polars or Arrow table.
Data = Any

COPIES = ".in-memory-"  # starts the name of a folder in which `write` leaves data for ranks

# The structs of rankflow/data.h. Packing one takes a fifth of the time that ctypes would.
COLUMN = struct.Struct(f"@P i4x i4x {MAX_RANK}q P P P q P P q P ?7x")
DATA = struct.Struct("@N P N P N ?7x")

_NO_DIMS = (0,) * MAX_RANK
_write = checked("rf_data_write", ctypes.c_char_p, ctypes.c_char_p)


def encode(text: Path) -> bytes:
    """C would end the text at a NUL."""
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise Error(f"{text!r} has a NUL character", Status.ARGUMENT)
    return encoded


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def paths_in(data: Data) -> list[str] | dict[str, str] | None:
    """None if the data is in memory."""
    if isinstance(data, dict):
        if data and all(map(is_path, data.values())):
            return {name: os.fspath(path) for name, path in data.items()}
    elif is_path(data):
        return [os.fspath(data)]
    elif isinstance(data, list | tuple) and data and all(map(is_path, data)):
        return [os.fspath(path) for path in data]
    return None


# ---- Tables ----


def is_table(data: Data) -> bool:
    return bool(library_of(data)) and hasattr(type(data), "columns")


def _pandas_columns(frame: Any, wanted: Container[str] | None) -> Iterable[tuple[str, Any]]:
    """A named index is a column too, as it is in a file that pandas writes."""
    names = list(map(str, frame.columns.tolist()))
    for place, name in enumerate(names):
        if wanted is None or name in wanted:
            # Every public way makes a Series, which would double the time for one row.
            yield name, frame._get_column_array(place)
    for level, label in enumerate(frame.index.names):
        name = str(label)
        if label is not None and name not in names and (wanted is None or name in wanted):
            yield name, frame.index.get_level_values(level)


def _check_alignment(arrays: Iterable[tuple[str, Any]]) -> None:
    """Rows are paired by their places, where a user of pandas may count on their labels."""
    labelled = [
        (name, array.index)
        for name, array in arrays
        if library_of(array) == "pandas" and hasattr(array, "iloc")
    ]
    for name, index in labelled[1:]:
        if not index.equals(labelled[0][1]):
            raise Error(
                f'"{labelled[0][0]}" and "{name}" have different indexes; make one DataFrame to '
                "pair their rows by label, or use to_numpy() to pair them in order",
                Status.ARGUMENT,
            )


def _named_columns(data: Data, wanted: Container[str] | None) -> list[tuple[str, Any]]:
    if isinstance(data, Mapping):
        arrays = [(str(key), data[key]) for key in data if wanted is None or str(key) in wanted]
        for name, array in arrays:
            if getattr(array, "ndim", 1) == 0 or is_path(array) or not hasattr(array, "__len__"):
                raise Error(
                    f'"{name}" is a single value, but it needs one for each example; put it in a '
                    "list",
                    Status.ARGUMENT,
                )
        _check_alignment(arrays)
        return arrays
    library = library_of(data) if is_table(data) else ""
    if library == "pandas":
        return list(_pandas_columns(data, wanted))
    if library == "polars" and hasattr(data, "get_columns"):
        named = [(series.name, series) for series in data.get_columns()]
    elif library == "pyarrow":
        named = list(zip(data.schema.names, data.columns, strict=True))
    else:
        raise Error(
            "data is a path, a dict of arrays, or a pandas, Polars or Arrow table, not "
            + type(data).__name__,
            Status.ARGUMENT,
        )
    return [(name, column) for name, column in named if wanted is None or name in wanted]


def _column_of(source: Any) -> Column:
    """In a dict, a whole table may stand for one array."""
    if type(source) is list or not is_table(source):
        return column_of(source)
    table = source if hasattr(source, "to_numpy") else source.to_pandas()
    column = column_of(table.to_numpy())
    labels = list(table.columns)
    is_named = labels != list(range(len(labels)))  # or else pandas has numbered them
    if is_named and column.values is not None and column.values.shape[1:] == (len(labels),):
        column.fields = "".join(str(label).replace("\n", "\\n") + "\n" for label in labels)
    return column


# ---- For C ----


def _address(array: Array | None) -> int:
    if array is None:
        return 0
    if array.flags.writeable and array.size:  # much the quicker way
        return ctypes.addressof(ctypes.c_char.from_buffer(array))  # type: ignore[arg-type]
    return int(array.ctypes.data)


class Packed:
    """An rf_data, in `struct`, with all that it points to."""

    def __init__(self, data: Data, wanted: Container[str] | None = None) -> None:
        """Of columns in memory, only those with the `wanted` names are taken."""
        self._kept: list[object] = []
        paths = paths_in(data)
        if paths is None:
            named = _named_columns(data, wanted)
            columns = b"".join([self._pack(name, _column_of(source)) for name, source in named])
            table = not isinstance(data, Mapping)
            self.struct = DATA.pack(DATA.size, 0, 0, self._hold(columns), len(named), table)
            return
        words = [f"{name}={paths[name]}" for name in paths] if isinstance(paths, dict) else paths
        files = struct.pack(f"{len(words)}P", *[self._hold(encode(word)) for word in words])
        self.struct = DATA.pack(DATA.size, self._hold(files), len(words), 0, 0, False)

    def _hold(self, content: bytes) -> int:
        """The address of the bytes, which a NUL follows."""
        pointer = ctypes.c_char_p(content)
        self._kept.append(pointer)
        return ctypes.c_size_t.from_buffer(pointer).value

    def _hold_name(self, name: str) -> int:
        return self._hold(name.replace("\0", "\\0").encode(errors="replace"))

    def _pack(self, name: str, column: Column) -> bytes:
        self._kept.append(column)
        values, text, ends = column.values, column.text, column.list_ends
        shape = () if values is None else values.shape
        return COLUMN.pack(
            self._hold_name(name),
            0 if values is None else DTYPE_NUMBERS[values.dtype],
            len(shape),
            *(shape + _NO_DIMS)[:MAX_RANK],
            _address(values),
            _address(column.missing),
            0 if text is None else self._hold(text),
            0 if text is None else len(text),
            _address(ends),
            _address(column.missing_lists),
            0 if ends is None else len(ends),
            0 if column.fields is None else self._hold_name(column.fields),
            column.has_numerals,
        )


def write(data: Data, path: str) -> None:
    """Copies columns to a file, for ranks to read."""
    packed = Packed(data)
    _write(packed.struct, encode(path))
