"""Gradients and optimizers, as in rankflow/training.h. Both add ordinary nodes."""

import ctypes
import weakref
from collections.abc import Iterable
from typing import Any

from rankflow import _arguments
from rankflow._library import Error, Status
from rankflow.graph import Graph, Handle, Value, as_list, graph_of, handle_of
from rankflow.variables import trainable_variables


def gradients(y: Value, xs: Value | Iterable[Value]) -> list[Value | None]:
    """The derivative of the sum of `y` for each of `xs`, or None if `y` does not depend on it."""
    listed = [xs] if isinstance(xs, Value) else _arguments.items(xs, "a list of values")
    graph, found = graph_of(y, *listed), (Handle * len(listed))()
    graph._call("gradients", None, handle_of(y), *as_list(listed), found)
    return [Value(graph, handle) if handle.graph else None for handle in found]


class Optimizer:
    """Updates variables with the formulas and defaults of tf.compat.v1.train.

    Args:
        type: "sgd", "momentum", "adagrad", "rowwise_adagrad", "rmsprop", "adam", "adamw" or "ftrl".
        learning_rate: a number, or a scalar of the graph.
        sync: makes each update wait for every worker's gradients, and apply their mean once. A
            scalar, such as the worker's number of examples, also weights that mean.
        settings: the further keys of the config's `optimizer`, such as beta_1 or global_clipnorm.
    """

    def __init__(
        self,
        type: str,
        learning_rate: float | Value,
        *,
        sync: bool | Value = False,
        **settings: float,
    ) -> None:
        self._type, self._rate, self._sync = _arguments.text(type), learning_rate, sync
        self._settings = {_arguments.text(k): _arguments.real(v) for k, v in settings.items()}
        # A graph owns its rf_optimizer.
        self._handles: weakref.WeakKeyDictionary[Graph, Any] = weakref.WeakKeyDictionary()

    def _in(self, graph: Graph) -> Any:
        if graph not in self._handles:
            rate = _arguments.real(0 if isinstance(self._rate, Value) else self._rate)
            made = ctypes.c_void_p(
                graph._call("optimizer_create", ctypes.c_void_p, self._type, rate)
            )
            for setting in self._settings.items():
                graph._call("optimizer_set", None, *setting, on=made)
            if isinstance(self._rate, Value):
                graph._call("optimizer_set_rate", None, self._rate, on=made)
            if isinstance(self._sync, Value) or self._sync:
                weight = self._sync if isinstance(self._sync, Value) else Handle()
                graph._call("optimizer_set_sync", None, weight, on=made)
            self._handles[graph] = made
        return self._handles[graph]

    def compute_gradients(
        self, loss: Value, var_list: Iterable[Value] | None = None
    ) -> list[tuple[Value | None, Value]]:
        """Pairs of a gradient and its variable; by default, for the trainable ones."""
        with graph_of(loss).as_default():
            chosen = trainable_variables() if var_list is None else var_list
        listed = _arguments.items(chosen, "a list of variables")
        return list(zip(gradients(loss, listed), listed, strict=True))

    def apply_gradients(
        self, grads_and_vars: Iterable[tuple[Value | None, Value]], global_step: Value | None = None
    ) -> Value:
        """A node that updates the variables that have a gradient, and adds 1 to `global_step`."""
        pairs = _arguments.items(grads_and_vars, "pairs of a gradient and a variable")
        if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
            raise _arguments.wrong("pairs of a gradient and a variable", pairs)
        if all(gradient is None for gradient, _ in pairs):
            raise Error("no variable has a gradient", Status.ARGUMENT)
        found, variables = zip(*pairs, strict=True)
        graph = graph_of(*variables, *found, global_step)
        step = Handle() if global_step is None else handle_of(global_step)
        given = as_list(variables)[0], *as_list(found), step
        return graph._build("optimizer_apply", *given, on=self._in(graph))

    def minimize(
        self, loss: Value, global_step: Value | None = None, var_list: Iterable[Value] | None = None
    ) -> Value:
        """compute_gradients(), and then apply_gradients()."""
        return self.apply_gradients(self.compute_gradients(loss, var_list), global_step)
