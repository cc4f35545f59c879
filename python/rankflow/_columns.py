"""One column of NumPy, pandas, Polars or Arrow, in the form of an rf_column.

Nothing here imports those libraries: an object of theirs proves that they are loaded."""

import datetime
import decimal
import functools
import numbers
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from rankflow._library import DTYPE_NUMBERS, MAX_RANK

Array = NDArray[Any]

_INT64_MAX = 2**63 - 1
_EXACT_IN_FLOAT64 = 2**53
# As when a file has them.
_WIDENED: dict[str, type] = {"u2": np.int32, "u4": np.int64, "u8": np.int64, "f2": np.float32}
_DIRECT = {dtype for dtype in DTYPE_NUMBERS if dtype.kind != "c" and dtype != np.float16}


@dataclass(slots=True)
class Column:
    """As in rankflow/data.h. Its arrays are aligned, and in C order."""

    values: Array | None  # None for a kind that is not read
    missing: Array | None = None
    text: bytes | None = None
    list_ends: Array | None = None
    missing_lists: Array | None = None
    has_numerals: bool = False
    fields: str | None = None


class _Unreadable(Exception):
    pass


@functools.lru_cache(256)
def _library_of_class(kind: type) -> str:
    modules = (base.__module__.partition(".")[0] for base in kind.__mro__)
    return next((name for name in modules if name in ("pandas", "polars", "pyarrow")), "")


def library_of(value: object) -> str:
    """That of its class or of a base: "pandas", "polars" or "pyarrow"; otherwise ""."""
    return _library_of_class(cast(Hashable, type(value)))


def column_of(source: Any) -> Column:
    """A column that cannot be read is an error only if an input takes it, so it stays in place."""
    is_plain = type(source) is np.ndarray and source.dtype in _DIRECT
    if is_plain and source.flags.c_contiguous and source.flags.aligned:
        return Column(source if 0 < source.ndim <= MAX_RANK else None)
    try:
        return _CONVERTERS[library_of(source)](source)
    except _Unreadable:
        return Column(None)


# ---- The libraries. Their own conversions turn integers with gaps into floats, which rounds. ----


def _from_pandas(series: Any) -> Column:
    """Or an Index, or the array behind either."""
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return column_of(series.to_numpy())
    if dtype.name == "category":
        array = getattr(series, "array", series)
        return _from_codes(column_of(array.categories), np.asarray(array.codes))
    plain = getattr(dtype, "numpy_dtype", None)
    if plain is not None and plain.kind in "biuf":
        return _from_array(
            series.to_numpy(plain, na_value=plain.type(0)), np.asarray(series.isna())
        )
    return _from_objects(series.tolist())


def _from_polars(series: Any) -> Column:
    name = series.dtype.base_type().__name__
    if name in ("Datetime", "Date"):
        is_zoned = getattr(series.dtype, "time_zone", None) is not None
        return _from_times(series.to_numpy(), is_zoned)
    if name == "Boolean" or name.startswith(("Float", "Int", "UInt")) and "128" not in name:
        if not series.null_count():
            return column_of(series.to_numpy())
        filled = series.fill_null(False if name == "Boolean" else 0)
        return _from_array(filled.to_numpy(), series.is_null().to_numpy())
    return _from_objects(series.to_list())


def _from_arrow(array: Any) -> Column:
    name = str(array.type)
    if name.startswith(("timestamp", "date32")):
        is_zoned = getattr(array.type, "tz", None) is not None
        return _from_times(array.to_numpy(zero_copy_only=False), is_zoned)
    if name.startswith(("bool", "int", "uint", "float", "double")):
        if not array.null_count:
            return column_of(array.to_numpy(zero_copy_only=False))
        filled = array.fill_null(False if name == "bool" else 0)
        missing = array.is_null().to_numpy(zero_copy_only=False)
        return _from_array(filled.to_numpy(zero_copy_only=False), missing)
    return _from_objects(array.to_pylist())


def _from_anything(source: Any) -> Column:
    if isinstance(source, list | tuple):
        return _from_sequence(source)
    if isinstance(source, np.ma.MaskedArray):
        return _from_array(np.asarray(source.data), np.broadcast_to(source.mask, source.shape))
    return _from_array(np.asarray(source))


_CONVERTERS = {
    "pandas": _from_pandas,
    "polars": _from_polars,
    "pyarrow": _from_arrow,
    "": _from_anything,
}


# ---- Arrays ----


def _mask(missing: Array | None) -> Array | None:
    return np.ascontiguousarray(missing, bool) if missing is not None and missing.any() else None


def _from_array(array: Array, missing: Array | None = None) -> Column:
    """A duration is no number until its user picks a unit: pandas infers one for each table."""
    kind = array.dtype.kind
    if not 0 < array.ndim <= MAX_RANK or kind in "cVm":
        raise _Unreadable
    is_huge = kind == "u" and array.size > 0 and int(array.max()) > _INT64_MAX
    if kind in "biuf" and not is_huge:
        plain = f"{kind}{min(array.dtype.itemsize, 8)}"
        return Column(np.require(array, _WIDENED.get(plain, plain), ["C", "A"]), _mask(missing))
    if kind == "M":
        column = _from_times(array.ravel(), is_zoned=False)
    else:
        column = _from_objects(array.ravel().tolist())
    if column.values is None or column.list_ends is not None:
        if array.ndim > 1 or _mask(missing) is not None:
            raise _Unreadable
        return column
    if missing is not None:
        gaps = missing.ravel()
        column.missing = _mask(gaps if column.missing is None else gaps | column.missing)
    column.values = column.values.reshape(array.shape)
    return column


def _from_codes(categories: Column, codes: Array) -> Column:
    """The code -1 is a gap."""
    if categories.values is None or categories.list_ends is not None:
        raise _Unreadable
    if categories.text is None:
        values = np.append(categories.values, np.zeros(1, categories.values.dtype))
        return Column(values[codes], _mask(codes < 0))
    ends = categories.values.tolist()
    names = [categories.text[start:end] for start, end in zip([0, *ends], ends, strict=False)]
    texts = np.array([*names, b""], object)[codes].tolist()
    return Column(
        _ends(texts), _mask(codes < 0), b"".join(texts), None, None, categories.has_numerals
    )


# ---- Times, spelt as the reader of Parquet spells them ----


def _spell_time(text: str, is_zoned: bool) -> str:
    """From ISO 8601, in UTC."""
    text = text.rstrip("0").removesuffix(".") if "." in text else text
    return text.replace("T", " ") + ("+00" if is_zoned else "")


def _from_times(times: Array, is_zoned: bool) -> Column:
    unit = np.datetime_data(times.dtype)[0]
    if unit in ("Y", "M", "W", "h", "m"):
        times = times.astype("M8[s]" if unit.islower() else "M8[D]")
    texts = [_spell_time(text, is_zoned) for text in np.datetime_as_string(times).tolist()]
    return _from_texts(texts, _mask(np.isnat(times)))


# ---- Python's own objects ----


def _ends(items: Sequence[Any]) -> Array:
    return np.fromiter(map(len, items), np.int64, len(items)).cumsum()


def _from_texts(texts: Sequence[str], missing: Array | None = None) -> Column:
    """A lone surrogate stays what it is, which the library refuses with its place."""
    whole = "".join(texts)
    if whole.isascii():
        return Column(_ends(texts), missing, whole.encode())
    encoded = [text.encode(errors="surrogatepass") for text in texts]
    return Column(_ends(encoded), missing, b"".join(encoded))


def _is_gap(item: object) -> bool:
    if isinstance(item, float | np.floating | decimal.Decimal | np.datetime64 | np.timedelta64):
        return bool(item != item)
    return item is None or type(item).__name__ in ("NAType", "NaTType", "MaskedConstant")


def _is_list(item: object) -> bool:
    return isinstance(item, list | tuple) or (isinstance(item, np.ndarray) and item.ndim > 0)


def _spell(item: object) -> bytes:
    if isinstance(item, str):
        return item.encode(errors="surrogatepass")
    if isinstance(item, bytes):
        return item
    if isinstance(item, bool | np.bool_):
        return b"true" if item else b"false"
    if isinstance(item, float | np.floating):
        number = float(item)
        is_whole = number.is_integer() and abs(number) < _EXACT_IN_FLOAT64
        return repr(int(number) if is_whole else number).encode()
    if isinstance(item, decimal.Decimal):
        return format(item, "f").encode()
    if isinstance(item, datetime.datetime) and item.utcoffset() is not None:
        universal = item.astimezone(datetime.timezone.utc).replace(tzinfo=None)
        return _spell_time(universal.isoformat(), is_zoned=True).encode()
    if isinstance(item, datetime.date | datetime.time):
        return _spell_time(item.isoformat(), is_zoned=False).encode()
    if isinstance(item, np.datetime64):
        return _from_times(np.array([item]), is_zoned=False).text or b""
    is_integer = isinstance(item, numbers.Integral) and not isinstance(item, np.timedelta64)
    if is_integer or type(item).__name__ == "UUID":
        return str(item).encode()
    raise _Unreadable


def _from_scalars(items: Sequence[Any]) -> Column:
    kinds = set(map(type, items))
    if kinds == {str}:
        return _from_texts(items)
    if kinds <= {float}:
        return Column(np.array(items, np.float64))
    gaps = [_is_gap(item) for item in items]
    missing = np.array(gaps) if any(gaps) else None
    if missing is not None:
        kinds = {type(item) for item, gap in zip(items, gaps, strict=True) if not gap}
    if len(kinds) == 1 and issubclass(
        kind := next(iter(kinds)), int | float | np.number | np.bool_
    ):
        filled: list[Any] = [
            kind(0) if gap else item for item, gap in zip(items, gaps, strict=True)
        ]
        if not issubclass(kind, int) or max(max(filled), -min(filled)) <= _INT64_MAX:
            return _from_array(np.array(filled), missing)
    texts = [b"" if gap else _spell(item) for item, gap in zip(items, gaps, strict=True)]
    has_numerals = all(issubclass(kind, numbers.Number) for kind in kinds)
    return Column(_ends(texts), missing, b"".join(texts), has_numerals=has_numerals)


def _from_objects(items: Sequence[Any]) -> Column:
    if not any(issubclass(kind, list | tuple | np.ndarray) for kind in set(map(type, items))):
        return _from_scalars(items)
    gaps = [not _is_list(item) and _is_gap(item) for item in items]
    if not all(gap or _is_list(item) for item, gap in zip(items, gaps, strict=True)):
        raise _Unreadable
    lists = [() if gap else item for item, gap in zip(items, gaps, strict=True)]
    column = _from_scalars([item for cell in lists for item in cell])
    column.list_ends, column.missing_lists = _ends(lists), _mask(np.array(gaps))
    return column


def _from_sequence(items: Sequence[Any]) -> Column:
    """Nested lists of one length are an array, as they are to NumPy."""
    shape = [len(items)]
    while items and all(map(_is_list, items)) and len(set(map(len, items))) == 1 and len(items[0]):
        shape.append(len(items[0]))
        items = [item for cell in items for item in cell]
    column = _from_objects(items)
    if len(shape) > 1:
        if column.values is None or column.list_ends is not None or len(shape) > MAX_RANK:
            raise _Unreadable
        column.values = column.values.reshape(shape)
    return column
