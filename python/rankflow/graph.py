"""Graphs and the values in them, as in rankflow/graph.h and graph_file.h."""

from __future__ import annotations

import contextlib
import contextvars
import ctypes
import functools
import itertools
import numbers
import os
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NoReturn, Union

import numpy as np
from numpy.typing import ArrayLike

from rankflow import _arguments, _attributes
from rankflow._library import (
    DTYPES,
    LIBRARY,
    Error,
    Options,
    Shape,
    Status,
    Tensor,
    checked,
    function,
)

# What a builder takes. Numbers and arrays become constants.
Operand = Union["Value", ArrayLike]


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
_output = function("rf_value_output", Handle, Handle, ctypes.c_int)
_status = checked("rf_graph_status", _POINTER)
_clear_status = function("rf_graph_clear_status", None, _POINTER)


@functools.cache
def _untyped(name: str, result: Any) -> Any:
    """The C function rf_NAME, whose arguments must be of ctypes's types already."""
    found = LIBRARY["rf_" + name]
    found.restype = result
    return found


def _unary(builder: str) -> Callable[[Value], Value]:
    return lambda x: build(builder, x)


def _binary(builder: str) -> Callable[[Value, Operand], Value]:
    return lambda x, y: build(builder, x, y)


def _reflected(builder: str) -> Callable[[Value, Operand], Value]:
    return lambda y, x: build(builder, x, y)


class Value:
    """One output of a node, or the node itself. It keeps its graph alive.

    Operators and indices add nodes, with NumPy's meaning, except that no dtype changes, so `/`
    refuses integers. As in TensorFlow 1, `==` only says whether two values are the same one."""

    __array_ufunc__ = None  # so that an array leaves `array * value` to us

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

    @property
    def outputs(self) -> list[Value]:
        """All those of its node."""
        with self.graph._lock:
            handles = (_output(self._handle, index) for index in itertools.count())
            return [Value(self.graph, h) for h in itertools.takewhile(lambda h: h.graph, handles)]

    __neg__ = _unary("negative")
    __abs__ = _unary("abs")
    __invert__ = _unary("logical_not")
    __add__ = _binary("add")
    __sub__ = _binary("subtract")
    __mul__ = _binary("multiply")
    __truediv__ = _binary("divide")
    __floordiv__ = _binary("floor_div")
    __mod__ = _binary("floor_mod")
    __pow__ = _binary("pow")
    __matmul__ = _binary("matmul")
    __and__ = _binary("logical_and")
    __or__ = _binary("logical_or")
    __lt__ = _binary("less")
    __le__ = _binary("less_equal")
    __gt__ = _binary("greater")
    __ge__ = _binary("greater_equal")
    __radd__ = _reflected("add")
    __rsub__ = _reflected("subtract")
    __rmul__ = _reflected("multiply")
    __rtruediv__ = _reflected("divide")
    __rfloordiv__ = _reflected("floor_div")
    __rmod__ = _reflected("floor_mod")
    __rpow__ = _reflected("pow")
    __rmatmul__ = _reflected("matmul")
    __rand__ = _reflected("logical_and")
    __ror__ = _reflected("logical_or")

    def __getitem__(self, key: Any) -> Value:
        """Takes integers, slices of them, None and `...`."""
        bounds, masks = _attributes.of_index(key)
        return apply_op("StridedSlice", self, *bounds, **masks)

    def __bool__(self) -> NoReturn:
        raise Error(f'"{self.name}" has no truth until it is run; use rf.where', Status.ARGUMENT)

    def __iter__(self) -> NoReturn:
        raise Error(f'expected a list, not the single value "{self.name}"', Status.ARGUMENT)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, numbers.Number | np.bool_ | np.ndarray):
            # False would pass for a mask, as in `x * (x == 0)`.
            message = f'== and != do not compare the elements of "{self.name}"; use rf.equal'
            raise Error(message, Status.ARGUMENT)
        return isinstance(other, Value) and (other.graph, other.name) == (self.graph, self.name)

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        if not self.is_tensor:
            return f"<rankflow.Value {self.name!r}>"
        dtype = _dtype_name(self._dtype).decode()
        return f"<rankflow.Value {self.name!r} shape={self.shape} dtype={dtype}>"


class Graph(_arguments.Uncopyable):
    """A dataflow graph. It may grow between runs."""

    def __init__(self) -> None:
        self._handle = _POINTER()
        _create(ctypes.byref(self._handle))
        self._lock = threading.RLock()  # the library lets no session run while the graph changes
        # Not at exit, when a daemon thread may still be running it.
        weakref.finalize(self, _destroy, self._handle).atexit = False

    @contextlib.contextmanager
    def as_default(self) -> Iterator[Graph]:
        """Within the block, and on this thread, builders that take no value add to this graph."""
        token = _chosen.set(self)
        try:
            yield self
        finally:
            _chosen.reset(token)

    def __getitem__(self, name: str) -> Value:
        """The tensor "add:0", or the node "add"."""
        found = Handle()
        with self._lock:
            _find(self._handle, _arguments.text(name), ctypes.byref(found))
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
        if not isinstance(graph_def, bytes):
            raise _arguments.wrong("a serialized graph", graph_def)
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
        return self._add(_load, (_arguments.path(path),), inputs, outputs, ignore_devices)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a GraphDef."""
        with self._lock:
            _save(self._handle, _arguments.path(path))

    def _add(
        self,
        add: Callable[..., None],
        source: tuple[object, ...],
        inputs: Mapping[str, Value] | None,
        outputs: Sequence[str],
        ignore_devices: bool,
    ) -> list[Value]:
        if not isinstance(inputs, Mapping | None):
            raise _arguments.wrong("a dict of inputs", inputs)
        outputs = _arguments.items(outputs, "a list of names")
        given = [_Input(_arguments.text(name), handle_of(x)) for name, x in (inputs or {}).items()]
        options = _ImportOptions(
            inputs=(_Input * len(given))(*given),
            n_inputs=len(given),
            outputs=(ctypes.c_char_p * len(outputs))(*map(_arguments.text, outputs)),
            n_outputs=len(outputs),
            ignore_devices=ignore_devices,
        )
        found = (Handle * len(outputs))()
        with self._lock:
            add(self._handle, *source, ctypes.byref(options), found)
        return [Value(self, handle) for handle in found]

    def _call(self, name: str, result: Any, *arguments: Any, on: Any = None) -> Any:
        """Calls rf_NAME on the graph, or `on` a part of it. A failure leaves the graph usable."""
        given = [x._handle if isinstance(x, Value) else x for x in arguments]
        with self._lock:
            try:
                made = _untyped(name, result)(self._handle if on is None else on, *given)
                _status(self._handle)
            finally:
                _clear_status(self._handle)
        return made

    def _build(self, name: str, *arguments: Any, on: Any = None) -> Value:
        return Value(self, self._call(name, Handle, *arguments, on=on))

    def _convert(self, x: Operand, dtype: np.dtype[Any] | None = None) -> Value:
        if isinstance(x, Value):
            return x
        array = _arguments.array(x, dtype, "Const")
        return self._build("constant", Tensor.view(array))


# ---- The default graph ----

_chosen: contextvars.ContextVar[Graph | None] = contextvars.ContextVar("graph", default=None)
_global = Graph()


def get_default_graph() -> Graph:
    """That of the innermost Graph.as_default(), or else one that all threads share."""
    return _chosen.get() or _global


def reset_default_graph() -> None:
    """Replaces the shared default graph with an empty one. The old one's values stay usable."""
    global _global
    if _chosen.get():
        raise Error("reset_default_graph() does not work within as_default()", Status.STATE)
    _global = Graph()


# ---- For builders ----


def graph_of(*arguments: object) -> Graph:
    """That of the values among them, or the default."""
    values = [x for x in arguments if isinstance(x, Value)]
    for value in values[1:]:
        if value.graph is not values[0].graph:
            message = f'"{values[0].name}" and "{value.name}" are in different graphs'
            raise Error(message, Status.ARGUMENT)
    return values[0].graph if values else get_default_graph()


def handle_of(value: Value) -> Handle:
    if not isinstance(value, Value):
        raise _arguments.wrong("a rankflow.Value", value)
    return value._handle


def as_list(values: Sequence[Value | None]) -> tuple[Any, ctypes.c_size_t]:
    """The two arguments of a list in C. None becomes RF_NONE."""
    handles = [Handle() if value is None else handle_of(value) for value in values]
    return (Handle * len(handles))(*handles), ctypes.c_size_t(len(handles))


def alike(operands: Sequence[Operand], graph: Graph | None = None) -> list[Value]:
    """Numbers and arrays take the dtype of the first value among them, or of the first of all."""
    graph = graph or graph_of(*operands)
    first = next((x for x in operands if isinstance(x, Value)), None)
    values = []
    for x in operands:
        if not isinstance(x, Value):
            x = graph._convert(x, None if first is None else first.dtype)
        first = x if first is None else first
        values.append(x)
    return values


def build(builder: str, *operands: Operand, then: Sequence[Any] = ()) -> Value:
    """Calls rf_BUILDER with operands of one dtype, and `then` with arguments of ctypes's types."""
    graph = graph_of(*operands, *then)
    return graph._build(builder, *alike(operands, graph), *then)


def apply_op(op: str, /, *inputs: Operand, **attributes: Any) -> Value:
    """Adds a node of any op in docs/ops.md, and returns its first output; see Value.outputs.

    Attributes have TensorFlow's names, as in apply_op("Cumsum", x, 0, reverse=True). Inputs that
    are not values become constants, as rf.constant() makes them."""
    graph = graph_of(*inputs)
    values = list(map(graph._convert, inputs))
    with _attributes.packed(attributes) as packed:
        return graph._build("apply_op_with", _arguments.text(op), *as_list(values), *packed)
