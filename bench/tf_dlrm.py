"""The `dlrm` workload as a TensorFlow 1 graph."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import dlrm
import numpy as np
import tensorflow.compat.v1 as tf
from tf_models import parameters


class RowwiseAdagrad(tf.train.AdagradOptimizer):  # type: ignore[misc]  # absent when linting
    """Adagrad that keeps one number for each row of a table, which TensorFlow has no kernel for."""

    def __init__(self, rate: float) -> None:
        super().__init__(rate, dlrm.INITIAL_ACCUMULATOR)

    def _create_slots(self, variables: Sequence[tf.Variable]) -> None:
        tables = [v for v in variables if v.name.startswith("table")]
        super()._create_slots([v for v in variables if not v.name.startswith("table")])
        first = tf.constant_initializer(dlrm.INITIAL_ACCUMULATOR)
        for table in tables:
            shape = tf.TensorShape([dlrm.ROWS])
            self._get_or_make_slot_with_initializer(table, first, shape, tf.float32, "rows", "rows")

    def _apply_sparse(self, gradient: tf.IndexedSlices, table: tf.Variable) -> tf.Operation:
        return self._resource_apply_sparse(gradient.values, table, gradient.indices)

    def _resource_apply_sparse(
        self, rows: tf.Tensor, table: tf.Variable, ids: tf.Tensor
    ) -> tf.Operation:
        state = self.get_slot(table, "rows")
        squares = tf.gather(state, ids) + tf.reduce_mean(tf.square(rows), 1)
        steps = rows * (self._learning_rate * tf.rsqrt(squares))[:, None]
        return tf.group(tf.scatter_update(state, ids, squares), tf.scatter_sub(table, ids, steps))


def feeds(batch: dlrm.Clicks) -> tuple[list[Any], Any]:
    """The values of the placeholders of build()."""
    examples = np.arange(len(batch.labels), dtype=np.int32)
    bags = [np.repeat(examples, lengths) for lengths in batch.lengths[-dlrm.BAGS :]]
    return [batch.numbers.copy(), *batch.ids_by_table(), *bags], batch.labels.copy()


def layers(name: str, h: tf.Tensor, widths: Sequence[int]) -> tf.Tensor:
    for i, shape in enumerate(pairwise(widths)):
        kernel, bias = parameters(f"{name}{i}", shape)
        h = tf.nn.bias_add(tf.matmul(tf.nn.relu(h) if i else h, kernel), bias)
    return h


def look_up(number: int, ids: tf.Tensor, bags: tf.Tensor | None) -> tf.Tensor:
    """Each distinct row crosses the network once, in each direction."""
    uniform = tf.random_uniform_initializer(-dlrm.INIT_RANGE, dlrm.INIT_RANGE)
    table = tf.get_variable(f"table{number}", (dlrm.ROWS, dlrm.DIM), initializer=uniform)
    distinct, positions = tf.unique(ids)
    rows = tf.nn.embedding_lookup(table, distinct)
    with tf.device(ids.device):
        rows = tf.identity(rows)
        if bags is None:
            return tf.gather(rows, positions)
        return tf.sparse_segment_sum(rows, positions, bags)


def build(batch: int) -> tuple[list[tf.Tensor], tf.Tensor, tf.Tensor]:
    """Return the inputs' placeholders, that of the labels, and the loss."""
    numbers = tf.placeholder(tf.float32, [batch, dlrm.NUMBERS])
    ids = [tf.placeholder(tf.int32, [None]) for _ in range(dlrm.TABLES)]
    bags = [tf.placeholder(tf.int32, [None]) for _ in range(dlrm.BAGS)]
    all_bags = [*[None] * (dlrm.TABLES - dlrm.BAGS), *bags]
    bottom = tf.nn.relu(layers("bottom", numbers, dlrm.BOTTOM))
    rows = [look_up(i, ids[i], all_bags[i]) for i in range(dlrm.TABLES)]
    count = dlrm.TABLES + 1
    vectors = tf.reshape(tf.concat([bottom, *rows], 1), [batch, count, dlrm.DIM])
    products = tf.reshape(tf.matmul(vectors, vectors, transpose_b=True), [batch, count * count])
    pairs = tf.gather(products, np.flatnonzero(np.tri(count, k=-1)), axis=1)
    logits = layers("top", tf.concat([bottom, pairs], 1), dlrm.TOP)[:, 0]
    labels = tf.placeholder(tf.float32, [batch])
    losses = tf.nn.sigmoid_cross_entropy_with_logits(labels=labels, logits=logits)
    return [numbers, *ids, *bags], labels, tf.reduce_mean(losses)
