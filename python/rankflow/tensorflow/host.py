"""The stages that TensorFlow runs, on the worker: input pipelines, strings, files and Python.

They share one graph and one session, which keep the state of queues and iterators. That graph has
a copy of each such op, with placeholders where rankflow's results come in. It has no other ops, so
arithmetic cannot fall back to it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.python.client import pywrap_tf_session
from tensorflow.python.client.session import BaseSession

from rankflow.tensorflow.collect import Needs
from rankflow.tensorflow.errors import refusal
from rankflow.tensorflow.job import PS
from rankflow.tensorflow.nodes import VARIABLES, Node, functions_of, node_name, runs_on_host
from rankflow.tensorflow.split import Stage
from rankflow.tensorflow.targets import Target


def _is_copied(op: Any) -> bool:
    return bool(op.type == "Const" or runs_on_host(op))


def _input_name(op: Any, index: int) -> str:
    """In the host's graph."""
    x = op.inputs[index]
    return str(x.name if _is_copied(x.op) else f"{op.name}/_input_{index}:0")


class HostStages:
    """Makes the stages of one session of the script's."""

    def __init__(self, graph: Any, target: Target, config: Any) -> None:
        self._original, self._target = graph, target
        self._graph = tf.Graph()
        self._copies: dict[str, Any] = {}  # by the names asked for, which TensorFlow may change
        self._session = BaseSession(
            graph=self._graph,
            config=tf.ConfigProto(
                device_count={"GPU": 0},
                inter_op_parallelism_threads=config.inter_op_parallelism_threads,
                intra_op_parallelism_threads=config.intra_op_parallelism_threads,
            ),
        )

    def close(self) -> None:
        """Cancels the runs that wait at a queue."""
        self._session.close()

    def compile(self, needs: Needs, stage: Stage) -> Callable[..., list[Any]]:
        """It takes the stage's inputs, and gives its outputs."""
        ops = {name: self._original.get_operation_by_name(name) for name in stage.nodes}
        for node in stage.nodes.values():
            self._check_is_local(needs, node)
        self._copy(list(ops.values()))

        find = self._tensor
        places = {tensor: i for i, tensor in enumerate(stage.inputs)}
        fed = {
            _input_name(ops[name], i): places[tensor]
            for name, node in stage.nodes.items()
            for i, tensor in enumerate(node.inputs)
            if tensor in places
        }
        feeds = [(find(x)._as_tf_output(), find(x).dtype.as_numpy_dtype, i) for x, i in fed.items()]
        fetches = [find(tensor)._as_tf_output() for tensor in stage.outputs]
        targets = [
            self._copies[name]._c_op for name, node in stage.nodes.items() if not node.is_shared
        ]

        def run(*values: Any, timeout: float) -> list[Any]:
            arrays = {x: np.asarray(values[i], dtype, order="C") for x, dtype, i in feeds}
            return self._run(arrays, fetches, targets, timeout)

        return run

    def _tensor(self, name: str) -> Any:
        node, _, index = name.partition(":")
        return self._copies[node].outputs[int(index)]

    def _run(self, feeds: Any, fetches: Any, targets: Any, timeout: float) -> list[Any]:
        options = None
        if timeout:
            message = tf.RunOptions(timeout_in_ms=math.ceil(1000 * timeout))
            options = pywrap_tf_session.TF_NewBufferFromString(message.SerializeToString())
        try:
            return list(self._session._call_tf_sessionrun(options, feeds, fetches, targets, None))
        finally:
            if options:
                pywrap_tf_session.TF_DeleteBuffer(options)

    def _check_is_local(self, needs: Needs, user: Node) -> None:
        """Each worker has its own queues and tables, so those that workers share are refused.

        But a table that never changes is the same everywhere. And a queue on a server that workers
        only fill is the usual way to tell it to exit, which nothing here waits for."""
        for tensor in user.inputs:
            node = needs.nodes.get(node_name(tensor))
            if not node or not node.is_shared or node.op.startswith("HashTable"):
                continue
            attrs = node.definition.attr
            has_name = node.op in VARIABLES or ("shared_name" in attrs and attrs["shared_name"].s)
            job = self._target.job_of_other_rank(node.definition.device) if has_name else None
            if job and not (job == PS and user.op.startswith(("QueueEnqueue", "QueueClose"))):
                raise refusal(
                    f'"{node.name}" ({node.op}) is on {node.definition.device}, but workers can '
                    "share only numeric variables; place it on the worker",
                    node.name,
                )

    def _copy(self, pending: list[Any]) -> None:
        """With all the host's ops before them, since another run may feed fewer."""
        graph_def = tf.GraphDef(versions=self._original.graph_def_versions)
        added, existing = set(), {}
        while pending:
            op = pending.pop()
            if op.name in self._copies or op.name in added:
                continue
            added.add(op.name)
            definition = graph_def.node.add(name=op.name, op=op.type, attr=op.node_def.attr)
            definition.attr.pop("_class", None)
            for i, x in enumerate(op.inputs):
                name = _input_name(op, i)
                definition.input.append(name)
                if name != x.name:
                    dtype = tf.AttrValue(type=x.dtype.base_dtype.as_datatype_enum)
                    graph_def.node.add(name=name[:-2], op="Placeholder", attr={"dtype": dtype})
                elif x.op.name in self._copies:
                    existing[name] = self._tensor(name)
                else:
                    pending.append(x.op)
        graph_def.library.function.extend(functions_of(self._original, graph_def.node))
        names = [definition.name for definition in graph_def.node]
        with self._graph.as_default():
            copies = tf.import_graph_def(graph_def, existing, names, name="")
        self._copies.update(zip(names, copies, strict=True))
        self._session._extend_graph()
