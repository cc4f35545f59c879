"""SyncReplicasOptimizer without accumulators, tokens or a thread on the chief.

Every worker runs the wrapped optimizer's own update, on the mean of all gradients. The workers
meet at each mean and each write, and a write is applied once. The ops here carry marks that
`rewrites` and rankflow's importer read, so the graph remains one that TensorFlow can save."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.training import optimizer

from rankflow.tensorflow.errors import refusal
from rankflow.tensorflow.nodes import CALLS, MEAN_ATTR, ONCE_ATTR, WORKERS_ATTR, Node


class _IdleQueueRunner:
    name = "sync_token_q"

    def create_threads(self, *arguments: Any, **keywords: Any) -> list[Any]:
        return []

    def to_proto(self, export_scope: str | None = None) -> None:
        return None


def _marked_as_mean(tensor: Any, turn: int) -> Any:
    tensor.op._set_attr(MEAN_ATTR, tf.AttrValue(i=turn))
    return tensor


def _sparse_mean(rows: Any, ids: Any, turn: int) -> tuple[Any, Any]:
    rows, ids = tf.identity_n([rows, ids])
    return _marked_as_mean(rows, turn), ids


def _mean(gradient: Any, variable: Any, turn: int) -> Any:
    if not isinstance(gradient, tf.IndexedSlices):
        with tf.colocate_with(variable):
            return _marked_as_mean(tf.identity(gradient), turn)

    # As in TensorFlow, a row's mean is over the workers that have that row.
    ids, places = tf.unique(tf.cast(gradient.indices, tf.int64))
    rows = tf.unsorted_segment_sum(gradient.values, places, tf.size(ids))
    ones = tf.ones_like(rows)
    with tf.colocate_with(variable):
        means, shared_ids = _sparse_mean(rows, ids, turn)
        shares, _ = _sparse_mean(ones, ids, turn)
        return tf.IndexedSlices(means / shares, shared_ids, gradient.dense_shape)


def trust_distinct_ids() -> None:
    """Optimizers add up rows that share an id. A mean has none, and no worker has all of it."""
    deduplicate = optimizer._deduplicate_indexed_slices

    def unless_a_mean(values: Any, indices: Any) -> Any:
        is_mean = tf.is_symbolic_tensor(indices) and MEAN_ATTR in indices.op.node_def.attr
        return (values, indices) if is_mean else deduplicate(values, indices)

    optimizer._deduplicate_indexed_slices = unless_a_mean


def _apply_once(update: Any, first_id: int) -> None:
    """Marks the update, and the ops before it from `first_id` on. Initializers are not among them.

    rankflow ignores the mark on an op that writes no variable."""
    pending, seen = [update], {update}
    while pending:
        op = pending.pop()
        if op._id < first_id:
            continue
        if (op.type in CALLS or op._control_flow_context) and Node.of(op).writes:
            message = "a synchronous update cannot be within a function, a loop or a conditional"
            raise refusal(f'"{op.name}": {message}')
        op._set_attr(ONCE_ATTR, tf.AttrValue(b=True))
        earlier = {x.op for x in op.inputs}.union(op.control_inputs) - seen
        seen |= earlier
        pending += earlier


class Optimizer:
    """These methods replace those of TensorFlow's class."""

    _opt: Any
    _name: str
    _replicas_to_aggregate: int
    _total_num_replicas: int
    _variable_averages: Any
    _variables_to_average: Any

    def apply_gradients(
        self, grads_and_vars: Iterable[Any], global_step: Any = None, name: str | None = None
    ) -> Any:
        """Returns the global step after the update."""
        pairs = list(grads_and_vars)
        if not pairs:
            raise ValueError("Must supply at least one variable")
        if global_step is None:
            raise ValueError("Global step is required to check staleness")
        if self._replicas_to_aggregate != self._total_num_replicas:
            raise refusal(
                f"SyncReplicasOptimizer takes one gradient from every worker here, so "
                f"replicas_to_aggregate ({self._replicas_to_aggregate}) must equal "
                f"total_num_replicas ({self._total_num_replicas})"
            )
        graph = tf.get_default_graph()
        self.ready_for_local_init_op = tf.report_uninitialized_variables(tf.global_variables())
        with tf.name_scope(None, self._name):
            self.local_step_init_op = self.chief_init_op = tf.no_op("init")
            # Gradients are built in the order in which a step computes them.
            means = [(g if g is None else _mean(g, v, g.op._id), v) for g, v in pairs]
            first_id = graph.version + 1
            with tf.device(global_step.device), tf.name_scope(""):
                update = tf.group(self._opt.apply_gradients(means, global_step))
            if self._variable_averages is not None:
                with tf.control_dependencies([update]), tf.name_scope(""):
                    update = self._variable_averages.apply(self._variables_to_average)
            _apply_once(update, first_id)
            update._set_attr(WORKERS_ATTR, tf.AttrValue(i=self._total_num_replicas))
            with tf.control_dependencies([update]), tf.colocate_with(global_step):
                step = tf.identity(global_step.read_value(), name)
        self._chief_queue_runner = _IdleQueueRunner()
        self._gradients_applied = True
        return step

    def get_init_tokens_op(self, num_tokens: int = -1) -> Any:
        return tf.no_op("no_init_tokens")
