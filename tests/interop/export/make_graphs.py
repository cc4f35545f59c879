"""Writes the graphs in tests/data/graphs with TensorFlow: make_graphs.py [FOLDER]"""

import sys
from pathlib import Path

import tensorflow.compat.v1 as tf

UNITS = 500  # enough for the kernels to be cut over two servers


def variable(name, shape, **options):
    options.setdefault("initializer", tf.random_normal_initializer(stddev=0.3))
    return tf.get_variable(name, shape, **options)


def dense(name, x, units):
    with tf.variable_scope(name):
        kernel = variable("kernel", [x.shape[-1], units])
        return tf.nn.bias_add(tf.matmul(x, kernel), variable("bias", [units]))


def add_losses(logits):
    labels = tf.placeholder(tf.int32, [logits.shape[0]], name="labels")
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)
    tf.identity(losses, name="losses")
    tf.reduce_sum(losses, name="total")
    return tf.reduce_mean(losses, name="loss")


def mlp():
    """For a batch of 100 on a cluster that we lack, with its own optimizer, saver and summary."""
    x = tf.placeholder(tf.float32, [100, 5], name="features")
    with tf.device(tf.train.replica_device_setter(9, worker_device="/job:trainer/task:4/gpu:1")):
        logits = tf.identity(dense("out", tf.nn.relu(dense("fc", x, UNITS)), 3), name="logits")
        tf.nn.softmax(logits, name="probabilities")
        loss = add_losses(logits)
        step = tf.train.get_or_create_global_step()
        tf.train.GradientDescentOptimizer(7.0).minimize(loss, step, name="train")
    tf.summary.scalar("summary", loss)
    tf.train.Saver()


def batch_norm(x, is_training):
    with tf.variable_scope("norm"):
        gamma, beta = variable("gamma", x.shape[-1:]), variable("beta", x.shape[-1:])
        moving = [
            variable(name, x.shape[-1:], initializer=tf.constant_initializer(v), trainable=False)
            for name, v in (("moving_mean", 0), ("moving_variance", 1))
        ]
        y, *batch = tf.cond(
            is_training,
            lambda: tf.nn.fused_batch_norm(x, gamma, beta),
            lambda: tf.nn.fused_batch_norm(x, gamma, beta, *moving, is_training=False),
        )
        for average, value, name in zip(moving, batch, ["mean", "variance"], strict=True):
            update = tf.assign_sub(average, (average - value) * 0.25, name=f"update_{name}")
            tf.add_to_collection(tf.GraphKeys.UPDATE_OPS, update)
    return y


def cnn():
    """With all that differs in training, an embedding, and a shape computed from the batch."""
    images = tf.placeholder(tf.float32, [None, 16], name="images")
    users = tf.placeholder(tf.int32, [None], name="users")
    is_training = tf.placeholder_with_default(False, [], name="is_training")
    keep_prob = tf.placeholder(tf.float32, name="keep_prob")
    x = tf.reshape(images, [-1, 4, 4, 1])
    x = tf.nn.conv2d(x, variable("conv/kernel", [3, 3, 1, 2]), 1, "SAME")
    x = tf.nn.max_pool2d(tf.nn.relu(batch_norm(x, is_training)), 2, 2, "VALID")
    x = tf.reshape(x, [tf.shape(x)[0], -1])
    x.set_shape([None, 8])
    rows = tf.nn.embedding_lookup(variable("table/embeddings", [700, 3]), users)
    x = tf.nn.dropout(tf.concat([x, rows], 1), rate=1 - keep_prob)
    add_losses(tf.identity(dense("out", x, 3), name="logits"))


def flawed():
    """Several outputs, each of which cannot be trained for a reason of its own."""
    x = tf.placeholder(tf.float32, [None, 5], name="features")
    logits = tf.identity(dense("out", x, 3), name="logits")
    add_losses(logits)
    tf.reshape(logits, [8, 3], name="fixed_batch")
    tf.reduce_mean(logits, 0, name="no_rows")
    tf.add(tf.math.lgamma(logits), tf.math.digamma(logits), name="unsupported")
    bare = tf.raw_ops.VariableV2(shape=[3], dtype=tf.float32, name="bare")
    tf.add(logits, bare, name="uninitialized")
    tf.add(logits, tf.assign_add(bare, tf.ones(3)), name="counting")
    tf.scatter_add(bare, [0], [1.0], name="scatter")


def write(path, build, resource=False):
    tf.disable_control_flow_v2()
    with tf.Graph().as_default() as graph, tf.variable_scope("", use_resource=resource):
        build()
        is_meta = Path(path).suffix == ".meta"
        message = tf.train.export_meta_graph() if is_meta else graph.as_graph_def()
    if is_meta:
        message.ClearField("meta_info_def")  # op definitions and the version of the build
    Path(path).write_bytes(message.SerializeToString(deterministic=True))
    return graph


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[2] / "data/graphs"
    write(folder / "mlp.pb", mlp)
    write(folder / "cnn.meta", cnn, resource=True)
    write(folder / "flawed.pb", flawed)
