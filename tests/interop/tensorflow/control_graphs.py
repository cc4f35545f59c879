"""Programs with a tf.cond that only the run can decide, most of them inside TensorFlow's own
library: schedules, weighted losses, assertions, and variables that start from others. And
loops, as TensorFlow 1's frames and as TensorFlow 2's functions."""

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


def add_loops(m):
    """Loops that only run forward: nested, with branches and lists, and of no iterations."""
    x = m.feed(m.array([BATCH, 5], 1, 9))
    limit = m.feed(np.full(BATCH, 4, np.int32))[0]
    weights = m.variable([5, 5])
    tf.no_op(name="train")

    def newton(root, count):
        return (root + x / root) / 2, count + 1

    def is_far(root, _):
        return tf.reduce_max(tf.abs(root * root - x)) > 1e-3

    def collatz(n, steps):
        with tf.control_dependencies([tf.assert_positive(n)]):
            return tf.cond(tf.equal(n % 2, 0), lambda: n // 2, lambda: 3 * n + 1), steps + 1

    def outer(i, total, lengths):
        _, steps = tf.while_loop(lambda n, _: n > 1, collatz, [i + 5, 0])
        return i + 1, tf.tanh(total @ weights + x[i]), lengths.write(i, steps)

    root, count = tf.while_loop(is_far, newton, [x, 0])
    start = [0, tf.ones([1, 5]), tf.TensorArray(tf.int32, limit)]
    _, total, lengths = tf.while_loop(lambda i, *_: i < limit, outer, start)
    never = tf.while_loop(lambda y: tf.reduce_sum(y) < 0, lambda y: y - 1, [x])
    few = tf.while_loop(lambda _: True, lambda y: y * 2, [x], maximum_iterations=limit)
    sums = tf.scan(lambda a, row: a / 2 + row, x, reverse=True)
    norms = tf.map_fn(lambda row: tf.reduce_sum(row @ weights), x[:, None])
    folded = tf.foldl(lambda a, row: a * 0.5 - row, x)
    branches = [lambda: x + 1, lambda: x @ weights, lambda: -x]
    cases = [tf.switch_case(limit - offset, branches) for offset in (0, 3, 4)]
    rows = tf.cond(count > 2, lambda: x[:2], lambda: x[1:, :3])
    return [root, count, total, lengths.stack(), never, few, sums, norms, folded, *cases, rows]


def recur(m, x, lengths):
    """As dynamic_rnn does, which TensorFlow has only with Keras 2."""
    kernel, bias = m.variable([x.shape[-1] + 4, 4]), m.variable([4], 0.1)
    steps, batch = tf.shape(x)[1], tf.shape(x)[0]
    inputs = tf.TensorArray(x.dtype, steps).unstack(tf.transpose(x, [1, 0, 2]))
    longest = tf.minimum(steps, tf.maximum(1, tf.reduce_max(lengths)))

    def step(time, outputs, state):
        new = tf.tanh(tf.nn.bias_add(tf.concat([inputs.read(time), state], 1) @ kernel, bias))
        is_over = time >= lengths
        outputs = outputs.write(time, tf.where(is_over, tf.zeros_like(new), new))
        return time + 1, outputs, tf.where(is_over, state, new)

    start = 0, tf.TensorArray(x.dtype, steps, element_shape=[None, 4]), tf.zeros([batch, 4])
    _, outputs, state = tf.while_loop(
        lambda time, *_: time < longest, step, start, maximum_iterations=steps
    )
    return tf.transpose(outputs.stack(), [1, 0, 2]), state


def add_recurrence(m):
    """The loop also has what TensorFlow adds for a gradient, which no fetch needs."""
    x = m.feed(m.array([BATCH, 7, 3]))
    results = recur(m, x, m.feed(np.int32([7, 2, 5, 1, 7, 3])))
    tf.gradients(results, tf.trainable_variables())
    tf.no_op(name="train")
    return results


def add_averages(m):
    """Each average starts from a conditional on whether its variable is set."""
    variables = [m.variable([size, 300]) for size in (1, 20, 3)]
    with tf.control_dependencies([tf.assign_add(v, tf.ones_like(v)) for v in variables]):
        tf.group(tf.train.ExponentialMovingAverage(0.5).apply(variables), name="train")
    return [tf.reduce_sum(v) for v in tf.global_variables()]


def after(earlier, read):
    with tf.control_dependencies([earlier]):
        return read()


def add_writes(m):
    """Optimizers in branches, on a predicate that waits for a write, and reads around them."""
    x, labels, step = add_model(m)
    kernel, table = m.variable([5, 300]), m.variable([CLASSES, 300])
    sums, log = m.variable([5, 300], 0, False), m.variable([3], 0, False)
    turn = tf.assign_add(step, 1) % 3

    def descend():
        loss = tf.reduce_mean(tf.square(tf.tanh(x @ kernel) - tf.gather(table, labels)))
        dense, rows = tf.gradients(loss, [kernel, table])
        with tf.control_dependencies([dense, rows.values]):
            dense = tf.assign_add(sums, dense)
            table_update = tf.scatter_sub(table, rows.indices, 50 * rows.values)
        update = tf.train.GradientDescentOptimizer(5).apply_gradients([(dense, kernel)])
        return after(tf.group(update, table_update), lambda: loss + 0)

    def count():
        before = log.read_value() + 0
        written = after(before, lambda: tf.assign_add(log, [1.0, 2.0, 3.0]))
        return tf.reduce_sum(before * after(written, lambda: log.read_value() + 0))

    def nested():
        return tf.cond(2 // turn > 1, count, lambda: tf.reduce_sum(tf.assign(log, log * 0.5)))

    result = tf.cond(turn > 0, nested, descend)
    last = m.variable([], 0, False)
    tf.group(tf.assign_add(last, result), name="train")
    return tf.global_variables()


def add_loop_writes(m):
    """Loops that write: in a branch, in a loop within, and in a loop that is in a branch."""
    x, _, step = add_model(m)
    total, rows, seen = m.variable([5, 300]), m.variable([BATCH, 5]), m.variable([], 0, False)

    def inner(j):
        return after(tf.assign_sub(total, 0.1 * tf.ones([5, 300])), lambda: j + 1)

    def body(i, product):
        old = after(i, lambda: total.read_value() + 0)
        grown = after(old, lambda: tf.assign_add(total, old * x[i, 0] / 4))
        (done,) = tf.nest.flatten(
            tf.while_loop(lambda j: j < i, inner, [after(grown, lambda: 0 * i)])
        )
        odd = tf.cond(i % 2 > 0, lambda: tf.scatter_add(rows, [i], x[i][None])[0, 0], lambda: 1.0)
        new = after(done, lambda: total.read_value() + 0)
        return after(tf.group(new, odd), lambda: i + 1), product + tf.reduce_mean(new - old) * odd

    def loop():
        return tf.while_loop(lambda i, _: i < 4, body, [0, 0.0], parallel_iterations=1)[1]

    product = tf.cond(tf.assign_add(step, 1) % 3 > 0, loop, lambda: 0.5)
    later = after(product, lambda: tf.reduce_mean(total.read_value()))
    tf.group(tf.assign_add(seen, product + later), name="train")
    return tf.global_variables()


def add_branch_arrays(m):
    """Lists that branches write, within a loop and outside."""
    x = m.feed(m.array([BATCH, 5]))
    tf.no_op(name="train")

    def body(i, items):
        sign = x[i, 0] > 0
        return i + 1, tf.cond(sign, lambda: items.write(i, x[i]), lambda: items.write(i, -x[i]))

    _, items = tf.while_loop(lambda i, _: i < BATCH, body, [0, tf.TensorArray(x.dtype, BATCH)])
    results = [items.stack()]
    for holds in x[0, 0] > 0, x[0, 0] <= 0:
        pair = tf.TensorArray(x.dtype, 2, element_shape=[5]).write(0, x[0])
        pair = tf.cond(holds, lambda pair=pair: pair.write(1, x[1]), lambda pair=pair: pair)
        results.append(pair.stack())
    return results


def write(folder, rng):
    had_functions = tf.control_flow_v2_enabled()
    tf.disable_control_flow_v2()
    for build, resource in itertools.product((add_schedules, add_branches), (False, True)):
        name = f"control-{build.__name__[4:]}-{'resource' if resource else 'ref'}"
        write_case(folder / name, Model(rng, "float32", resource), build)
    write_case(folder / "control-sets", Model(rng, "float32", False), add_sets)
    forms = "ref", "resource", "functions"
    for form in forms:
        if form == "functions":
            tf.enable_control_flow_v2()
        for build in add_loops, add_recurrence, add_averages:
            name = f"control-{build.__name__[4:]}-{form}"
            write_case(folder / name, Model(rng, "float32", form != "ref"), build)
    for form in forms:
        (tf.enable_control_flow_v2 if form == "functions" else tf.disable_control_flow_v2)()
        for build in add_writes, add_loop_writes, add_branch_arrays:
            m = Model(rng, "float32", form != "ref")
            m.most_workers = 1 if build is add_loop_writes else m.most_workers
            write_case(folder / f"control-{build.__name__[4:]}-{form}", m, build)
    if not had_functions:
        tf.disable_control_flow_v2()
