"""Graphs and the values in them, as in rankflow/graph.h and graph_file.h."""

from __future__ import annotations

import ctypes
import os
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from rankflow._library import DTYPES, Error, Options, Shape, Status, checked, function


class Handle(ctypes.Structure):
    """rf_value."""

    _fields_ = [("graph", ctypes.c_uint64), ("node", ctypes.c_int32), ("output", ctypes.c_int32)]


class _Input(ctypes.Structure):
    """rf_import_input."""

    _fields_ = [("name", ctypes.c_char_p), ("value", Handle)]


class _ImportOptions(Options):
    """rf_import_options."""

    _fields_ = [
        ("inputs", ctypes.POINTER(_Input)),
        ("n_inputs", ctypes.c_size_t),
        ("outputs", ctypes.POINTER(ctypes.c_char_p)),
        ("n_outputs", ctypes.c_size_t),
        ("ignore_devices", ctypes.c_bool),
    ]


_POINTER = ctypes.c_void_p
_create = checked("rf_graph_create", _POINTER)
_destroy = function("rf_graph_destroy", None, _POINTER)
_find = checked("rf_graph_find", _POINTER, ctypes.c_char_p, _POINTER)
_import = checked("rf_graph_import", _POINTER, ctypes.c_char_p, ctypes.c_size_t, _POINTER, _POINTER)
_load = checked("rf_graph_load", _POINTER, ctypes.c_char_p, _POINTER, _POINTER)
_save = checked("rf_graph_save", _POINTER, ctypes.c_char_p)
_name = function("rf_value_name", ctypes.c_char_p, Handle)
_dtype = function("rf_value_dtype", ctypes.c_int, Handle)
_shape = function("rf_value_shape", Shape, Handle)
_node = function("rf_value_node", Handle, Handle)
_dtype_name = function("rf_dtype_name", ctypes.c_char_p, ctypes.c_int)


class Value:
    """One output of a node, or the node itself. It keeps its graph alive."""

    def __init__(self, graph: Graph, handle: Handle) -> None:
        self.graph = graph
        self._handle = handle
        with graph._lock:
            self.name: str = _name(handle).decode()  # "add:0" for a tensor, "add" for a node
            self._dtype: int = _dtype(handle)
            shape = _shape(handle)
        # None stands for a length, or for a rank, that only a run knows.
        self.shape: tuple[int | None, ...] | None = None
        if shape.rank >= 0:
            self.shape = tuple(n if n >= 0 else None for n in shape.dims[: shape.rank])

    @property
    def is_tensor(self) -> bool:
        """False for a node, whose run does its work and fetches nothing."""
        return self._dtype != 0

    @property
    def dtype(self) -> np.dtype[Any]:
        """That of the arrays which it takes and gives."""
        if not self.is_tensor:
            raise Error(f'"{self.name}" is a node, not a tensor', Status.ARGUMENT)
        if self._dtype not in DTYPES:
            message = f'NumPy has no {_dtype_name(self._dtype).decode()}; cast "{self.name}"'
            raise Error(message, Status.TYPE)
        return DTYPES[self._dtype]

    @property
    def node(self) -> Value:
        """The node that makes it."""
        with self.graph._lock:
            return Value(self.graph, _node(self._handle))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Value) and (other.graph, other.name) == (self.graph, self.name)

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        if not self.is_tensor:
            return f"<rankflow.Value {self.name!r}>"
        dtype = _dtype_name(self._dtype).decode()
        return f"<rankflow.Value {self.name!r} shape={self.shape} dtype={dtype}>"


class Graph:
    """A dataflow graph. It may grow between runs."""

    def __init__(self) -> None:
        self._handle = _POINTER()
        _create(ctypes.byref(self._handle))
        self._lock = threading.RLock()  # the library lets no session run while the graph changes
        # Not at exit, when a daemon thread may still be running it.
        weakref.finalize(self, _destroy, self._handle).atexit = False

    def __getitem__(self, name: str) -> Value:
        """The tensor "add:0", or the node "add"."""
        found = Handle()
        with self._lock:
            _find(self._handle, name.encode(), ctypes.byref(found))
        return Value(self, found)

    def import_graph_def(
        self,
        graph_def: bytes,
        *,
        inputs: Mapping[str, Value] | None = None,
        outputs: Sequence[str] = (),
        ignore_devices: bool = False,
    ) -> list[Value]:
        """Adds the nodes of a serialized GraphDef, MetaGraphDef or ONNX model.

        `inputs` puts values of this graph in the place of the file's tensors, which is how a
        file extends a graph. Only what `outputs` need is added, and their values are returned.
        With none, every node is added that can be. A name that is taken gets a suffix."""
        return self._add(_import, (graph_def, len(graph_def)), inputs, outputs, ignore_devices)

    def load(
        self,
        path: str | os.PathLike[str],
        *,
        inputs: Mapping[str, Value] | None = None,
        outputs: Sequence[str] = (),
        ignore_devices: bool = False,
    ) -> list[Value]:
        """As import_graph_def(), from a file or a SavedModel's folder."""
        return self._add(_load, (os.fsencode(path),), inputs, outputs, ignore_devices)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a GraphDef."""
        with self._lock:
            _save(self._handle, os.fsencode(path))

    def _add(
        self,
        add: Callable[..., None],
        source: tuple[object, ...],
        inputs: Mapping[str, Value] | None,
        outputs: Sequence[str],
        ignore_devices: bool,
    ) -> list[Value]:
        if isinstance(outputs, str):
            raise TypeError(f"outputs is a list of names, so write [{outputs!r}]")
        given = [_Input(name.encode(), value._handle) for name, value in (inputs or {}).items()]
        options = _ImportOptions(
            inputs=(_Input * len(given))(*given),
            n_inputs=len(given),
            outputs=(ctypes.c_char_p * len(outputs))(*(name.encode() for name in outputs)),
            n_outputs=len(outputs),
            ignore_devices=ignore_devices,
        )
        found = (Handle * len(outputs))()
        with self._lock:
            add(self._handle, *source, ctypes.byref(options), found)
        return [Value(self, handle) for handle in found]
