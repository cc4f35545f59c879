"""Python's values as a config's. JSON is YAML."""

import json
import os
from collections.abc import Mapping
from typing import Any

from rankflow._library import Error, Status

# The flags that stand for a key of the same name, by its section. The others are the cluster's.
_SECTIONS = {
    "mode": "train",
    "wire_dtype": "train",
    "precision": "train",
    "trace": "logging",
    "trace_steps": "logging",
    "quiet": "logging",
    "verbose": "logging",
}


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers, and a DataFrame's columns
        return _plain(value.tolist())
    raise Error(
        f"a config cannot hold a {type(value).__name__}; give data as train= or validation=",
        Status.ARGUMENT,
    )


def as_yaml(value: Any, indent: int | None = None) -> str:
    return json.dumps(_plain(value), ensure_ascii=False, indent=indent)


def as_settings(keys: Mapping[str, Any]) -> list[str]:
    """Each KEY=VALUE, as for --set."""
    return [f"{key}={as_yaml(value)}" for key, value in keys.items()]


def keys_of(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The config's keys for the command's flags, of which None and False are not given."""
    return {
        f"{_SECTIONS.get(name, 'cluster')}.{name}": value
        for name, value in flags.items()
        if value is not None and value is not False
    }
