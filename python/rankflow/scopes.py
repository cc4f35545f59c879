"""Blocks that apply to the default graph's nodes which are built within them."""

import contextlib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Any, Literal

from rankflow import _arguments
from rankflow.graph import Graph, Value, as_list, get_default_graph, graph_of, handle_of

AUTO_REUSE: Literal["auto"] = "auto"
_REUSE = {False: 0, True: 1, AUTO_REUSE: 2}  # rf_reuse


@contextlib.contextmanager
def _scope(graph: Graph, kind: str, *arguments: Any) -> Iterator[None]:
    try:  # one that fails is open all the same
        graph._call(f"scope_{kind}", None, *arguments)
        yield
    finally:
        graph._call("scope_end", None)


def name_scope(name: str) -> AbstractContextManager[None]:
    """Prefixes nodes' names with "NAME/". A name that was used before becomes "NAME_1/"."""
    return _scope(get_default_graph(), "name", _arguments.text(name))


def variable_scope(
    name: str, reuse: bool | Literal["auto"] = False
) -> AbstractContextManager[None]:
    """Prefixes the names of get_variable() too. With `reuse` they must exist, with AUTO_REUSE they
    may, and otherwise they must be new."""
    if reuse not in list(_REUSE):
        raise _arguments.wrong("True, False or rf.AUTO_REUSE", reuse)
    return _scope(get_default_graph(), "variables", _arguments.text(name), _REUSE[reuse])


def device(name: str) -> AbstractContextManager[None]:
    """Asks for a device, such as "/job:worker/task:1". Enclosing scopes give the missing parts."""
    return _scope(get_default_graph(), "device", _arguments.text(name))


def variables_on_servers() -> AbstractContextManager[None]:
    """Shards variables over the servers, and leaves other nodes: tf.train.replica_device_setter."""
    return _scope(get_default_graph(), "servers")


def colocate_with(value: Value) -> AbstractContextManager[None]:
    """Puts nodes wherever `value` is, whatever the device scopes say."""
    return _scope(graph_of(value), "colocate", handle_of(value))


def control_dependencies(values: Iterable[Value]) -> AbstractContextManager[None]:
    """Nodes run only after all of `values`."""
    listed = _arguments.items(values, "a list of values")
    return _scope(graph_of(*listed), "after", *as_list(listed))
