"""Writes tests/data/graphs/batch.meta, whose losses couple examples or have custom gradients, and
batch.npz, with data and the variables that TensorFlow trains from it."""

from pathlib import Path

import keras
import numpy as np
import tensorflow.compat.v1 as tf

FOLDER = Path(__file__).parents[2] / "data/graphs"
EXAMPLES, BATCH, RATE = 15, 7, 0.05
RANDOM = np.random.default_rng(5)
DATA = {name: RANDOM.normal(1, size=(EXAMPLES, 3)).astype("f4") for name in "xy"}


def dense(name, x):
    return x @ tf.Variable(RANDOM.normal(0, 0.5, (3, 3)).astype("f4"), name=name)


def batch_size(x):
    return tf.cast(tf.shape(x)[0], tf.float32)


def statistics(x, y):
    """Batch norm in each of its spellings."""
    norm = keras.layers.BatchNormalization(momentum=0.5, name="keras")
    h = dense("before_keras", x)
    tf.identity(norm(h, training=False), "inferred")
    spelled_out = tf.identity(norm(h, training=True), "normalized")
    norm(y, training=True)  # another tower, whose updates are not this model's

    images = tf.reshape(dense("before_fused", x), [-1, 1, 1, 3])
    gamma = tf.Variable([1.0, 2.0, 0.5], name="gamma")
    fused, _, variance = tf.nn.fused_batch_norm(images, gamma, tf.zeros(3))
    moving = tf.Variable(tf.ones(3), trainable=False, name="variance")
    seen = tf.Variable(0, trainable=False, name="seen")
    updates = [moving.assign_sub((moving - variance) / 4), seen.assign_add(tf.shape(x)[0])]
    for update in updates:
        tf.add_to_collection(tf.GraphKeys.UPDATE_OPS, update)

    h = dense("before_sums", x)
    centred = h - tf.reduce_sum(h, 0) / batch_size(x)
    mixed = centred @ (tf.matmul(h, h, transpose_a=True) / batch_size(x)) / 9
    parts = spelled_out, tf.reshape(fused, [-1, 3]), mixed
    return tf.add_n([tf.reduce_mean(tf.square(tf.tanh(part) - y)) for part in parts])


def gradients(x, y):
    graph = tf.get_default_graph()
    h = dense("before_sign", x)
    with graph.gradient_override_map({"Sign": "Identity", "Tanh": "StopGradient"}):
        h = tf.sign(h) + tf.tanh(h)
    reverse = tf.custom_gradient(lambda h: (tf.identity(h), lambda dy: -dy))
    reversed_by_hand = (g := -dense("before_reversal", x)) + tf.stop_gradient(-g - g)
    h += tf.nn.silu(dense("before_silu", reverse(x))) + reversed_by_hand
    tf.reduce_mean(reverse(h), name="custom")
    with graph.gradient_override_map({"Identity": "Neg"}):
        flipped = tf.identity(h)
    tf.reduce_mean(flipped, name="overridden")
    return tf.losses.mean_squared_error(y, h)


def overwrite(x, begin, end, **masks):
    inputs = {"begin": begin, "end": end, "strides": [1, 1], "value": 0.5}
    return tf.raw_ops.TensorStridedSliceUpdate(input=x, **inputs, **masks)


def apart(out, y):
    """Reshapes and gathers that leave each example to itself."""
    rows, column = tf.range(tf.shape(y)[0]), tf.cast(y[:, 0] > 1, tf.int32)
    time_major = tf.tanh(tf.reshape(tf.transpose(out), [-1, 1]))
    pairs = tf.reshape(tf.concat([out, y], 0), [2, -1, 3])
    parts = [
        tf.transpose(tf.reshape(time_major, [3, -1])) * y,
        tf.reshape(out, [-1]) * tf.repeat(y[:, 0], 3),
        pairs[0] * pairs[1, :, ::-1],
        tf.gather(tf.reshape(out, [-1]), 3 * rows + column),
        tf.gather_nd(out, tf.stack([rows, column], 1)),
        tf.gather(out, [2, 0], axis=1),
        tf.roll(out, 1, 1) * y,
        tf.math.top_k(out, 2).values,
        tf.tensor_scatter_nd_add(out, tf.stack([rows, column], 1), y[:, 0]),
        overwrite(out, [0, 1], [0, 2], begin_mask=1, end_mask=1),
        tf.linalg.diag(out),
        tf.einsum("bi,bj->bji", out, y) / 3,
    ]
    return tf.add_n([tf.reduce_mean(tf.square(part)) for part in parts]) / 9


def build():
    x, y = (tf.placeholder(tf.float32, [None, 3], name) for name in "xy")
    out = tf.identity(dense("w", x), "out")
    errors = tf.square(out - y)
    mask = tf.cast(y > 1, tf.float32)
    losses = {
        "statistics": statistics(x, y),
        "gradients": gradients(x, y),
        "masked": tf.sqrt(1 + tf.reduce_sum(errors * mask) / (tf.reduce_sum(mask) + 1)),
        "penalized": tf.reduce_sum(errors) + tf.nn.l2_loss(tf.trainable_variables("w")[0]),
        "divided": tf.reduce_sum(errors / batch_size(x)),
        "scaled_sum": tf.reduce_sum(errors) / 16,
        "sum_over_size": tf.reduce_sum(errors) / batch_size(x),
        "largest": tf.reduce_max(errors),
        "pairs": tf.reduce_mean(tf.matmul(out, y, transpose_b=True)),
        "running": tf.reduce_mean(tf.cumsum(errors)),
        "mirrored": tf.reduce_mean(out[::-1] * y),
        "first": tf.reduce_mean(errors - out[0]),
        "interleaved": tf.reduce_mean(tf.reshape(out, [3, -1]) * tf.transpose(y)),
        "time_major": tf.reduce_mean(tf.reshape(tf.transpose(out), [-1, 3]) * y),
        "misaligned": tf.reduce_mean(tf.reshape(tf.transpose(out), [-1]) * tf.reshape(y, [-1])),
        "partners": tf.reduce_mean(tf.gather(out, tf.cast(y[:, 0] > 1, tf.int32)) * y),
        "smoothed": tf.reduce_mean(tf.nn.avg_pool1d(errors[None], 3, 1, "SAME")),
        "rolled": tf.reduce_mean(tf.roll(out, 1, 0) * y),
        "ranked": tf.reduce_mean(tf.math.top_k(out[:, 0], tf.shape(y)[0]).values * y[:, 0]),
        "replaced": tf.reduce_mean(tf.tensor_scatter_nd_update(errors, [[0]], [[0.0] * 3])),
        "overwritten": tf.reduce_mean(overwrite(errors, [0, 0], [1, 3])),
        "diagonal": tf.reduce_mean(tf.linalg.diag_part(tf.pad(errors, [[0, 0], [0, 4000]]))),
        "apart": apart(out, y),
    }
    for name, loss in losses.items():
        tf.identity(loss, f"loss/{name}")
    tf.train.Saver()


def train(graph, name):
    """Returns the variables that have changed."""
    loss = graph.get_tensor_by_name(f"loss/{name}:0")
    if name == "penalized":  # as loss_reduction: sum has it
        loss /= batch_size(graph.get_tensor_by_name("x:0"))
    step = tf.train.GradientDescentOptimizer(RATE).minimize(loss)
    updates = []
    if name == "statistics":
        tower = graph.get_operation_by_name("normalized").inputs[0].name.split("/")[0] + "/"
        writes = [op for op in graph.get_operations() if op.type == "AssignVariableOp"]
        updates = [op for op in writes if op.name.startswith(tower)]
        updates += tf.get_collection(tf.GraphKeys.UPDATE_OPS)
    variables = {v.op.name: v for v in tf.global_variables()}
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        before = session.run(variables)
        for first in range(0, EXAMPLES, BATCH):
            batch = {f"{key}:0": values[first : first + BATCH] for key, values in DATA.items()}
            session.run(updates, batch)
            session.run(step, batch)
        after = session.run(variables)
    return {f"{name}:{key}": value for key, value in after.items() if (value != before[key]).any()}


if __name__ == "__main__":
    tf.disable_control_flow_v2()
    with tf.Graph().as_default() as graph:
        build()
        message = tf.train.export_meta_graph()
        message.ClearField("meta_info_def")  # op definitions and the version of the build
        (FOLDER / "batch.meta").write_bytes(message.SerializeToString(deterministic=True))
        trained = {}
        for name in ("statistics", "gradients", "masked", "penalized", "divided", "apart"):
            trained |= train(graph, name)
    np.savez(FOLDER / "batch.npz", **DATA, **trained)
