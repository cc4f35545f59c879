"""Programs with a tf.cond that only the run can decide, most of them inside TensorFlow's own
library: schedules, weighted losses, assertions, and variables that start from others."""

import itertools

import numpy as np
from draw import tf
from training_graphs import BATCH, CLASSES, Model, write_case


def add_model(m):
    x = m.feed(m.array([BATCH, 5]))
    labels = m.feed(m.array([BATCH], 0, CLASSES - 1, dtype=np.int64))
    step = tf.Variable(0, False, dtype=tf.int64, use_resource=m.resource)
    return x, labels, step


def add_schedules(m):
    x, labels, step = add_model(m)
    with tf.control_dependencies([tf.assert_non_negative(labels), tf.assert_less(x, 1e3)]):
        logits = m.dense(x, CLASSES)
    weights = m.feed(m.array([BATCH], 0, 2))
    loss = tf.losses.sparse_softmax_cross_entropy(labels, logits, weights)
    loss += tf.losses.mean_squared_error(tf.one_hot(labels, CLASSES), logits, weights[:, None])
    rate = tf.train.piecewise_constant(step, [0, 2], [0.1, 0.05, 0.01])
    average = tf.train.ExponentialMovingAverage(0.9, step)
    with (
        tf.control_dependencies([tf.train.MomentumOptimizer(rate, 0.5).minimize(loss, step)]),
        tf.control_dependencies([tf.assert_positive(step.read_value())]),
    ):
        tf.group(average.apply(tf.trainable_variables()), name="train")
    return [loss, rate, *tf.global_variables()]


def add_branches(m):
    """Each step takes other branches, with their own variables, shapes, noise and failures."""
    x, labels, step = add_model(m)
    first, second = m.variable([5, CLASSES]), m.variable([5, CLASSES])
    start = tf.cond(
        tf.is_variable_initialized(first), first.read_value, lambda: first.initial_value
    )
    copy = tf.Variable(start * 2, False, use_resource=m.resource)
    count = tf.Variable(0, False, dtype=tf.int64, use_resource=m.resource)
    turn = step % 3

    def later():
        share = 2 // turn  # a division by zero, were it run in the other branch
        return tf.cond(share > 1, lambda: tf.matmul(x, second), lambda: tf.tanh(x @ first))

    logits = tf.cond(turn > 0, later, lambda: tf.nn.dropout(x, rate=0.25) @ first)
    loss = tf.losses.sparse_softmax_cross_entropy(labels, logits)
    counted = tf.cond(loss > 0.1, lambda: tf.assign_add(count, turn), lambda: tf.identity(count))
    with tf.control_dependencies([counted]):
        tf.group(tf.train.GradientDescentOptimizer(0.1).minimize(loss, step), name="train")
    rows = tf.cond(tf.equal(turn, 1), lambda: x[:2], lambda: x[1:, :3])
    _, index = tf.raw_ops.Merge(inputs=list(tf.raw_ops.Switch(data=x, pred=turn > 0)))
    return [loss, rows, index, copy, *tf.global_variables()]


def add_sets(m):
    tf.no_op(name="train")
    results = []
    for operation, dtype in itertools.product(
        ("a-b", "b-a", "intersection", "union"), (np.int8, np.uint8, np.int32, np.int64)
    ):
        groups, low = m.shape(1, 2), 0 if dtype == np.uint8 else -3
        a, b = (m.array([*groups, m.integer(1, 6)], low, 4, dtype=dtype) for _ in "ab")
        results += tf.raw_ops.DenseToDenseSetOperation(set1=a, set2=b, set_operation=operation)
    return results


def write(folder, rng):
    had_functions = tf.control_flow_v2_enabled()
    tf.disable_control_flow_v2()
    for build, resource in itertools.product((add_schedules, add_branches), (False, True)):
        name = f"control-{build.__name__[4:]}-{'resource' if resource else 'ref'}"
        write_case(folder / name, Model(rng, "float32", resource), build)
    write_case(folder / "control-sets", Model(rng, "float32", False), add_sets)
    if had_functions:
        tf.enable_control_flow_v2()
