"""Sessions run graphs, with NumPy's arrays for tensors. See rankflow/session.h."""

from __future__ import annotations

import ctypes
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from numpy.typing import ArrayLike, NDArray

from rankflow import _arguments
from rankflow._library import Error, Options, Status, Tensor, checked, function
from rankflow.cluster import Cluster
from rankflow.graph import Graph, Handle, Value, get_default_graph


class _Options(Options):
    """rf_session_options."""

    _fields_ = [
        ("cluster", ctypes.c_void_p),
        ("threads", ctypes.c_int),
        ("timeout", ctypes.c_double),
        ("soft_placement", ctypes.c_bool),
        ("log_placement", ctypes.c_bool),
        ("check_numerics", ctypes.c_bool),
        ("device", ctypes.c_char_p),
        ("precision", ctypes.c_char_p),
        ("variables_of", ctypes.c_void_p),
        ("random_state_of", ctypes.c_void_p),
    ]


class _Feed(ctypes.Structure):
    """rf_feed."""

    _fields_ = [("value", Handle), ("tensor", Tensor)]


_POINTER, _SIZE = ctypes.c_void_p, ctypes.c_size_t
_create = checked("rf_session_create", _POINTER, _POINTER, _POINTER)
_destroy = function("rf_session_destroy", None, _POINTER)
_set_timeout = checked("rf_session_set_timeout", _POINTER, ctypes.c_double)
_run = checked("rf_session_run", _POINTER, _POINTER, _SIZE, _POINTER, _SIZE, _POINTER)
_assign = checked("rf_session_assign", _POINTER, Handle, Tensor)


class Session(_arguments.Uncopyable):
    """Runs a graph, or the default one. Any thread may call it, and a graph's runs take turns.

    With a `cluster`, variables belong to that, and its sessions share them by name. Otherwise the
    session runs in this process and has its own. `timeout` is the seconds that one run may take.
    `variables_of` and `random_state_of` are for a program that is spread over several graphs: this
    session then uses another's variables, or continues its random ops' sequences, by their names.
    """

    def __init__(
        self,
        graph: Graph | None = None,
        cluster: Cluster | None = None,
        *,
        threads: int = 0,
        timeout: float = 0,
        soft_placement: bool = False,
        log_placement: bool = False,
        check_numerics: bool = False,
        device: str | None = None,
        precision: str = "float32",
        variables_of: Session | None = None,
        random_state_of: Session | None = None,
    ) -> None:
        lenders = (variables_of, Session), (random_state_of, Session)
        for given, kind in (graph, Graph), (cluster, Cluster), *lenders:
            if not isinstance(given, kind | None):
                raise _arguments.wrong(f"a rankflow.{kind.__name__}", given)
        self.graph = graph = graph or get_default_graph()
        self.cluster: Cluster | None = variables_of.cluster if variables_of else cluster
        self._timeout = self._timeout_in_force = timeout
        self._lenders = [s for s in (variables_of, random_state_of) if s]  # kept alive
        self._borrowers: weakref.WeakSet[Session] = weakref.WeakSet()
        self._is_open = True
        # Held while any session that shares something with this one comes or goes.
        owner = self.cluster or (self._lenders[0] if self._lenders else None)
        self._lock: threading.RLock = owner._lock if owner else threading.RLock()
        self._handle = _POINTER()
        options = _Options(
            cluster=cluster._handle if cluster else None,
            threads=_arguments.int32(threads),
            timeout=_arguments.real(timeout),
            soft_placement=soft_placement,
            log_placement=log_placement,
            check_numerics=check_numerics,
            device=_arguments.optional_text(device),
            precision=_arguments.text(precision),
            variables_of=variables_of._handle if variables_of else None,
            random_state_of=random_state_of._handle if random_state_of else None,
        )
        with self._lock:
            if self.cluster:
                self.cluster._check_open()
            for lender in self._lenders:
                lender._check_open()
            _create(graph._handle, ctypes.byref(options), ctypes.byref(self._handle))
            self._release = weakref.finalize(self, _release, self._handle, self._lock)
            self._release.atexit = False  # when a daemon thread may still be in a run
            if self.cluster:
                self.cluster._sessions.add(self)
            for lender in self._lenders:
                lender._borrowers.add(self)

    def run(self, fetches: Any, feed_dict: Mapping[Any, ArrayLike] | None = None) -> Any:
        """Runs what `fetches` need, and returns their values in the same arrangement.

        A fetch is a Value or its name, or a list, tuple or dict of fetches. A tensor gives an
        array of its own, or a NumPy scalar, and a node gives None. `feed_dict` maps tensors, or
        their names, to their values for this run."""
        feeds = {} if feed_dict is None else feed_dict
        if not isinstance(feeds, Mapping):
            raise _arguments.wrong("a dict of feeds", feeds)
        flat: list[Value | str] = []
        _map_structure(flat.append, fetches)
        results = iter(self.make_callable(flat, list(feeds))(*feeds.values()))
        return _map_structure(lambda _: next(results), fetches)

    def make_callable(
        self, fetches: Sequence[Value | str], feeds: Sequence[Value | str] = ()
    ) -> Step:
        """A run that is prepared once, for a loop to call."""
        return Step(self, self._values(fetches), self._values(feeds))

    def assign(self, variable: Value | str, value: ArrayLike) -> None:
        """Sets a variable."""
        variable = self._value(variable)
        array = _as_array(value, variable)
        with self.graph._lock:
            self._begin_run(None)
            _assign(self._handle, variable._handle, Tensor.view(array))

    def close(self) -> None:
        """Waits for a run that is under way. Sessions that use this one's state close too."""
        with self._lock:
            self._is_open = False
            borrowers = list(self._borrowers)
        for borrower in borrowers:
            borrower.close()
        with self.graph._lock:
            self._release()

    def _value(self, value: Value | str) -> Value:
        if isinstance(value, str):
            return self.graph[value]
        if not isinstance(value, Value):
            raise _arguments.wrong("a rankflow.Value or its name", value)
        return value

    def _values(self, values: Sequence[Value | str]) -> list[Value]:
        return list(map(self._value, _arguments.items(values, "a list of values")))

    def _check_open(self) -> None:
        if not self._is_open:
            raise Error("the session is closed", Status.STATE)

    def _begin_run(self, timeout: float | None) -> None:
        self._check_open()
        timeout = self._timeout if timeout is None else timeout
        if timeout != self._timeout_in_force:
            _set_timeout(self._handle, _arguments.real(timeout))
            self._timeout_in_force = timeout

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Step:
    """Given fetches and feeds of a session, from Session.make_callable()."""

    def __init__(self, session: Session, fetches: list[Value], feeds: list[Value]) -> None:
        self._session = session
        self._fed = feeds
        self._feeds = (_Feed * len(feeds))(*(_Feed(value._handle) for value in feeds))
        self._fetches = (Handle * len(fetches))(*(value._handle for value in fetches))
        self._results = (Tensor * len(fetches))()
        # Views of those arrays' items, since ctypes would make one at each access.
        self._feed_views = list(self._feeds)
        self._result_views = list(self._results)
        for value in fetches:
            if value.is_tensor:
                _ = value.dtype  # refuses what no array could hold, before anything runs

    def __call__(self, *values: ArrayLike, timeout: float | None = None) -> list[Any]:
        """Takes a value for each feed, and gives one for each fetch, as Session.run() does.

        `timeout` replaces the session's for this run."""
        if len(values) != len(self._fed):
            raise _arguments.wrong(f"{len(self._fed)} values to feed", len(values))
        arrays = list(map(_as_array, values, self._fed))
        session, feeds, fetches = self._session, self._feeds, self._fetches
        with session.graph._lock:
            session._begin_run(timeout)
            for feed, array in zip(self._feed_views, arrays, strict=True):
                feed.tensor = Tensor.view(array)
            _run(session._handle, feeds, len(feeds), fetches, len(fetches), self._results)
            return list(map(_as_result, self._result_views))


def _release(handle: ctypes.c_void_p, lock: threading.RLock) -> None:
    with lock:
        _destroy(handle)


def _as_array(value: ArrayLike, tensor: Value) -> NDArray[Any]:
    return _arguments.array(value, tensor.dtype, tensor.name)


def _as_result(tensor: Tensor) -> Any:
    if not tensor.dtype:
        return None
    array = tensor.copy()
    return array if array.ndim else array[()]


def _map_structure(change: Callable[[Any], Any], nested: Any) -> Any:
    if isinstance(nested, Mapping):
        return {key: _map_structure(change, item) for key, item in nested.items()}
    if isinstance(nested, list | tuple):
        items = [_map_structure(change, item) for item in nested]
        return getattr(nested, "_make", type(nested))(items)  # the first is a named tuple's
    return change(nested)
