"""The base of tf.Session and tf.InteractiveSession.

TensorFlow still checks the feeds and arranges the fetches. Its own session on the script's graph
is never given a node."""

from __future__ import annotations

import functools
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.python.client import pywrap_tf_session
from tensorflow.python.client.session import BaseSession

from rankflow._library import Error
from rankflow.tensorflow import errors, targets
from rankflow.tensorflow.collect import Needs
from rankflow.tensorflow.graph_stage import GraphStages
from rankflow.tensorflow.host import HostStages
from rankflow.tensorflow.split import split

MAX_PLANS = 64  # beyond which the least recently used is dropped, with its memory

Names = tuple[str, ...]


@dataclass(frozen=True)
class _Plan:
    """All of a run's stages are compiled before any runs, so a refusal changes nothing."""

    stages: list[tuple[Callable[..., list[Any]], list[str], list[str]]]  # with inputs and outputs
    fetches: list[str]

    def run(self, values: dict[str, Any], timeout: float) -> list[Any]:
        """`values` starts with the feeds. A `timeout` of 0 is none."""
        deadline = time.monotonic() + timeout
        for run, inputs, outputs in self.stages:
            left = max(deadline - time.monotonic(), 1e-6) if timeout else 0
            results = run(*[values[name] for name in inputs], timeout=left)
            values.update(zip(outputs, results, strict=False))  # nodes give None, after those
        return [values[name] for name in self.fetches]


class Session(BaseSession):  # type: ignore[misc]
    def __init__(self, target: str | bytes = "", graph: Any = None, config: Any = None) -> None:
        self._session = self._graph_stages = self._host_stages = None  # for __del__ after a failure
        is_name = isinstance(target, str | bytes)
        super().__init__("" if is_name else target, graph, config)
        self._target = tf.compat.as_bytes(target or "")
        self._rankflow_target = targets.find(self._target.decode())
        self._plans: OrderedDict[tuple[Names, Names, Names], _Plan] = OrderedDict()
        self._plans_lock = threading.RLock()
        self._graph_stages = GraphStages(self._graph, self._rankflow_target, self._config)

    _graph_stages: GraphStages | None
    _host_stages: HostStages | None

    def close(self) -> None:
        super().close()
        for stages in self._host_stages, self._graph_stages:
            if stages:
                stages.close()

    def make_callable(
        self, fetches: Any, feed_list: Sequence[Any] | None = None, accept_options: bool = False
    ) -> Any:
        """With a list of feeds, even an empty one, TensorFlow's goes through run()."""
        return super().make_callable(fetches, feed_list or [], accept_options)

    def partial_run_setup(self, fetches: Any, feeds: Any = None) -> NoReturn:
        raise errors.refusal("rankflow has no partial runs")

    # ---- What TensorFlow's public methods call ----

    def _do_run(
        self, handle: Any, ops: Any, tensors: Any, feeds: Any, options: Any, metadata: Any
    ) -> Any:
        milliseconds = 0
        if options:
            serialized = pywrap_tf_session.TF_GetBuffer(options)
            milliseconds = tf.RunOptions.FromString(serialized).timeout_in_ms
        return self._do_call(  # which says where the script made the node that failed
            self._run_by_names,
            tuple([tensor.name for tensor in tensors]),
            tuple([op.name for op in ops]),
            {tensor.deref().name: value for tensor, value in feeds.items()},
            milliseconds,
        )

    def _make_callable_from_options(self, options: Any) -> Callable[..., Any]:
        """Keras runs its graphs this way."""
        find = functools.partial(self._graph.as_graph_element, allow_operation=False)
        if options.tensor_connection:
            raise errors.refusal("rankflow cannot feed one tensor of a graph from another")
        feeds = [find(name if ":" in name else f"{name}:0") for name in options.feed]
        fetches = [find(name if ":" in name else f"{name}:0") for name in options.fetch]
        ops = [self._graph.get_operation_by_name(name.partition(":")[0]) for name in options.target]

        def run(*values: Any, run_metadata: Any = None) -> Any:
            given = dict(zip(feeds, map(np.asarray, values), strict=True))
            return self.run((fetches, ops), given, options.run_options)[0]

        return run

    def _extend_graph(self) -> None:
        pass

    # ---- Plans ----

    def _run_by_names(
        self, fetches: Names, ops: Names, feeds: dict[str, Any], milliseconds: int
    ) -> list[Any]:
        timeout = max(milliseconds or self._config.operation_timeout_in_ms, 0) / 1000
        try:
            return self._find_plan(fetches, ops, tuple(feeds)).run(feeds, timeout)
        except Error as error:
            if self._closed:  # by another thread
                raise tf.errors.CancelledError(None, None, "Session has been closed.") from error
            raise errors.translated(error) from error

    def _find_plan(self, fetches: Names, ops: Names, fed: Names) -> _Plan:
        key = fetches, ops, fed
        with self._plans_lock:
            if key in self._plans:
                self._plans.move_to_end(key)
                return self._plans[key]
            plan = self._plans[key] = self._compile(Needs(self._graph, fetches, ops, fed))
            if len(self._plans) > MAX_PLANS:
                self._plans.popitem(last=False)
            return plan

    def _compile(self, needs: Needs) -> _Plan:
        stages = []
        for stage in split(needs):
            if stage.on_host and not self._host_stages:
                self._host_stages = HostStages(self._graph, self._rankflow_target, self._config)
            maker = self._host_stages if stage.on_host else self._graph_stages
            assert maker
            run: Callable[..., list[Any]] = maker.compile(needs, stage)
            stages.append((run, list(stage.inputs), list(stage.outputs)))
        return _Plan(stages, needs.fetches)
