"""Imported graphs: trained as TensorFlow trains them, and exported again."""

from pathlib import Path

import make_graphs
import numpy as np
import pytest
from exported import TOLERANCE, predictions
from harness import rankflow
from make_graphs import dense, tf, variable
from runtimes import check_both, check_graphdef
from training import RUN, assert_one_message, summary, train, weights, write_config, write_h5

EXAMPLES, BATCH, RATE = 29, 8, 0.05
RANDOM = np.random.default_rng(2)
IMAGES = RANDOM.normal(size=(EXAMPLES, 6, 5, 2)).astype("f4")
IDS = RANDOM.integers(0, 900, (EXAMPLES, 2), dtype="i4")
LABELS = RANDOM.integers(0, 3, EXAMPLES)


def write_job(path, data, **model):
    write_h5("data.h5", data | {"labels": LABELS})
    write_config(
        {
            "data": {"train": "data.h5"},
            "model": {"graph": path, "inputs": list(data), "targets": "labels"}
            | {"output": "logits", "loss": "loss"}
            | model,
            "optimizer": {"type": "sgd", "learning_rate": RATE},
            "train": {"batch_size": BATCH, "epochs": 2, "shuffle": False},
        }
    )


def train_in_tensorflow(graph, data, feeds):
    with graph.as_default():
        loss = graph.get_tensor_by_name("loss:0")
        step = tf.train.GradientDescentOptimizer(RATE).minimize(loss, tf.train.get_global_step())
        fetches = [step, tf.get_collection(tf.GraphKeys.UPDATE_OPS)]
        with tf.Session() as session:
            session.run(tf.global_variables_initializer())
            for first in [*range(0, EXAMPLES, BATCH)] * 2:
                batch = {f"{name}:0": x[first : first + BATCH] for name, x in data.items()}
                session.run(fetches, batch | feeds | {"labels:0": LABELS[first : first + BATCH]})
            return session.run({v.op.name: v for v in tf.global_variables()})


def assert_weights(want):
    got = weights()
    assert got.keys() == want.keys()
    for name in want:
        np.testing.assert_allclose(got[name], want[name], err_msg=name, **TOLERANCE)


def seeded(build):
    def with_seed():
        tf.set_random_seed(4)
        build()

    return with_seed


def towers():
    """One tower trains and another evaluates; the loss has a penalty, and a counter is updated."""
    images = tf.placeholder(tf.float32, [None, 6, 5, 2], name="images")
    ids = tf.placeholder(tf.int32, [None, 2], name="ids")
    start = tf.constant_initializer(np.random.default_rng(1).normal(size=(900, 4)))

    def tower(scale):
        x = tf.nn.conv2d(images, variable("conv", [3, 2, 2, 4]), 2, "SAME")
        x = tf.reshape(tf.tanh(x), [tf.shape(x)[0], 36]) * variable("fixed", [36], trainable=False)
        rows = tf.nn.embedding_lookup(variable("table", [900, 4], initializer=start), ids)
        return dense("out", tf.concat([x, tf.reduce_sum(rows, 1)], 1), 3) * scale

    with tf.variable_scope("", reuse=tf.AUTO_REUSE):
        noisy, logits = tower(2.0), tf.identity(tower(1.0), name="logits")
        labels = tf.placeholder(tf.int64, [None], name="labels")
        penalty = 0.1 * tf.nn.l2_loss(variable("conv", [3, 2, 2, 4]))
        seen = variable("seen", [], dtype=tf.int64, initializer=tf.zeros_initializer(), trainable=0)
    tf.add_to_collection(tf.GraphKeys.UPDATE_OPS, tf.assign_add(seen, 3))
    tf.add(tf.losses.sparse_softmax_cross_entropy(labels, noisy), penalty, name="loss")
    tf.identity(tf.losses.sparse_softmax_cross_entropy(labels, logits), name="plain_loss")


@pytest.mark.short
@pytest.mark.parametrize("resource", [False, True])
def test_three_workers_train_as_tensorflow_does(resource):
    data = {"images": IMAGES, "ids": IDS}
    graph = make_graphs.write("model.meta", seeded(towers), resource)
    write_job("model.meta", data, loss="plain_loss", training={"loss": "loss"})
    train("--workers 3 --ps 2")
    assert_weights(train_in_tensorflow(graph, data, {}))
    check_both(data)


@pytest.mark.parametrize(("path", "resource"), [("model.pb", False), ("model.meta", True)])
@pytest.mark.parametrize("layout", ["", "--ps 2"])
def test_batch_norm_trains_as_in_tensorflow(path, resource, layout):
    data = {"images": IMAGES.reshape(EXAMPLES, -1)[:, :16], "users": IDS[:, 0] % 700}
    graph = make_graphs.write(f"in_{path}", seeded(make_graphs.cnn), resource)
    training = {"feeds": {"is_training": True}}
    if path.endswith(".pb"):
        write_job(f"in_{path}", data, feeds={"keep_prob": 1}, training=training)
        assert_one_message(train(status=2), "norm/moving_", "model.training.updates")
        training["updates"] = ["norm/update_mean", "norm/update_variance"]
    write_job(f"in_{path}", data, feeds={"keep_prob": 1}, training=training)
    train(layout)
    assert_weights(train_in_tensorflow(graph, data, {"is_training:0": True, "keep_prob:0": 1}))
    graphdef_ops, _ = check_both(data)
    assert not {"RandomUniform", "SelectV2", "Shape"} & set(graphdef_ops)


@pytest.mark.parametrize("flags", ["--mode async", "train.backup_workers=1"])
def test_updates_stay_finite_without_a_meeting(flags):
    data = {"images": IMAGES.reshape(EXAMPLES, -1)[:, :16], "users": IDS[:, 0] % 700}
    make_graphs.write("in.meta", make_graphs.cnn, True)
    training = {"feeds": {"is_training": True, "keep_prob": 0.8}}
    write_job("in.meta", data, feeds={"keep_prob": 1}, training=training)
    train(f"--workers 3 --ps 1 train.batch_size=7 {flags}")
    assert np.isfinite(summary()["metrics"]["loss"])
    assert 0 < np.abs(weights()["norm/moving_mean"]).max() < 1


def one_of_each(x):
    """Tensors with a row for each example, from each op that has a translation to ONNX."""
    image = tf.nn.conv2d(x, variable("conv", [2, 2, 2, 4]), 1, [[0, 0], [1, 0], [0, 2], [0, 0]])
    v = x[:, 0, :, 0]
    positive, n, batch = tf.abs(v) + 0.5, tf.cast(v * 9, tf.int32), tf.shape(x)[0]
    cube = tf.reshape(x, [batch, 6, 10])
    yield from (f(v) for f in (tf.ceil, tf.cos, tf.sin, tf.nn.elu, tf.erf, tf.exp, tf.floor))
    yield from (f(v) for f in (tf.negative, tf.round, tf.nn.selu, tf.sign, tf.nn.softplus))
    yield from (f(v) for f in (tf.nn.softsign, tf.nn.log_softmax, tf.zeros_like, tf.ones_like))
    yield from (f(positive) for f in (tf.log, tf.log1p, tf.reciprocal, tf.rsqrt))
    yield from (f(v, v[:, ::-1]) for f in (tf.less_equal, tf.greater_equal, tf.greater))
    yield from (f(v, v[:, ::-1]) for f in (tf.minimum, tf.squared_difference))
    yield from (f(v > 0, v < 1) for f in (tf.logical_and, tf.logical_or))
    yield from (f(a, b) for f in (tf.floordiv, tf.floormod) for a, b in ((v, 0.7), (n, -4)))
    yield from (f(x, [1, -1]) for f in (tf.reduce_max, tf.reduce_min, tf.reduce_prod))
    yield from (tf.tan(v / 4), positive**v, tf.logical_not(v > 0), tf.add_n([v, v, positive]))
    yield from (tf.nn.relu6(image * 9), tf.nn.leaky_relu(image, 0.3), tf.raw_ops.Add(x=v, y=v))
    yield from (tf.where(v[:, 0] > 0, v, -v), tf.where(image > 0, image, -image))
    yield tf.where(v[:, 0] > 0, image, -image)
    yield from (tf.argmax(x, 2), tf.argmin(v, 1, output_type=tf.int32))
    yield tf.matmul(v, variable("matrix", [2, 5]), transpose_b=True)
    yield from (tf.matmul(cube, cube, adjoint_a=True), tf.matmul(cube, cube, adjoint_b=True))
    yield tf.nn.depthwise_conv2d(image, variable("depth", [3, 2, 4, 2]), [1, 2, 2, 1], "SAME")
    yield from (tf.tile(v, [1, 2]), tf.fill([batch, 2], 1.5), tf.squeeze(x[:, :1], 1))
    yield tf.broadcast_to(v[:, None], [batch, 2, 5])
    yield tf.fill([batch], tf.size(x) // batch)
    yield from (tf.transpose(x, [0, 3, 1, 2]), tf.stack([v, positive], -1))
    yield tf.gather(variable("rows", [3, 2]), tf.cast(n % 3, tf.int16))
    yield from (tf.pad(x, [[0, 0], [1, 0], [2, 3], [0, 1]], constant_values=c) for c in (0, 2))
    yield from (tf.gather(x, [4, 0], axis=2), tf.slice(x, [0, 1, 2, 0], [-1, 2, -1, 1]))
    yield from (*tf.unstack(x, axis=3), *tf.split(x, 3, axis=-3))
    yield from (*tf.split(x, [1, -1, 2], axis=2), tf.reverse(x, [1, -1]), tf.nn.swish(v))
    yield from (x[..., 1], x[:, None, -2, ..., 3:0:-2, None, 1:], x[:, 1:5:2, -1], x[:, :2:-1])


def zoo():
    x = tf.placeholder(tf.float32, [None, 6, 5, 2], name="images")
    rows = [tf.reshape(tf.cast(y, tf.float32), [tf.shape(x)[0], -1]) for y in one_of_each(x)]
    features = tf.stop_gradient(tf.concat(rows, 1))
    make_graphs.add_losses(scores := dense("out", x[:, 0, :, 0], 3))
    tf.concat([scores, features], 1, name="logits")


@pytest.mark.short
def test_every_translation_to_onnx():
    make_graphs.write("in.pb", zoo)
    write_job("in.pb", {"images": IMAGES})
    train("train.steps=1")
    check_both({"images": IMAGES})


def test_a_transpose_may_count_axes_from_the_end():
    def build():
        x = tf.placeholder(tf.float32, [None, 6, 5, 2], name="images")
        x = tf.reshape(tf.raw_ops.Transpose(x=x, perm=[0, -1, 1, -2]), [-1, 60])
        make_graphs.add_losses(tf.identity(dense("out", x, 3), name="logits"))

    make_graphs.write("in.pb", build)
    write_job("in.pb", {"images": IMAGES})
    train("train.steps=1")
    check_both({"images": IMAGES})


def test_ops_without_a_translation_are_listed():
    def build():
        x = tf.placeholder(tf.float32, [None, 6, 5, 2], name="images")
        scores = dense("out", tf.reshape(x, [-1, 60]), 3)
        make_graphs.add_losses(scores)
        finite = tf.reduce_all(tf.is_finite(scores), 1, keepdims=True)
        tf.multiply(scores, tf.cast(finite, tf.float32), name="logits")

    make_graphs.write("in.pb", build)
    write_job("in.pb", {"images": IMAGES})
    train("train.steps=1")
    result = rankflow("export", RUN, "--output", "model.onnx", status=2)
    assert_one_message(result, "not to ONNX", "IsFinite (node", "All (node")
    assert not Path("model.onnx").exists()
    check_graphdef({"images": IMAGES}, predictions())


def test_complex_numbers_are_refused():
    def build():
        x = tf.placeholder(tf.float32, [None, 6, 5, 2], name="images")
        scores = dense("out", tf.reshape(x, [-1, 60]), 3)
        make_graphs.add_losses(scores)
        tf.add(scores, tf.cast(tf.square(tf.cast(scores, "complex64")), tf.float32), name="logits")

    make_graphs.write("in.pb", build)
    write_job("in.pb", {"images": IMAGES})
    train("train.steps=1")
    result = rankflow("export", RUN, "--output", "model.onnx", status=2)
    assert_one_message(result, "another dtype than complex64")


def test_data_takes_the_place_of_an_iterator():
    def build():
        rows = tf.data.Dataset.from_tensor_slices(np.zeros((4, 60), "f4")).batch(2)
        x = tf.data.make_initializable_iterator(rows).get_next()
        make_graphs.add_losses(tf.identity(dense("out", x, 3), name="logits"))

    data = {"IteratorGetNext": IMAGES.reshape(EXAMPLES, -1)}
    graph = make_graphs.write("in.pb", seeded(build))
    write_job("in.pb", data)
    train("--workers 2")
    assert_weights(train_in_tensorflow(graph, data, {}))


def test_a_loss_with_weights_and_assertions():
    def build():
        x = tf.placeholder(tf.float32, [None, 6, 5, 2], name="images")
        labels = tf.placeholder(tf.int64, [None], name="labels")
        logits = dense("out", tf.reshape(x, [-1, 60]), 3)
        with tf.control_dependencies([tf.assert_less(logits, 1e3)]):
            logits = tf.identity(logits, name="logits")
        weights = tf.gather([1.0, 2.0, 0.5], labels)
        tf.identity(tf.losses.sparse_softmax_cross_entropy(labels, logits, weights), name="loss")

    graph = make_graphs.write("in.pb", seeded(build))
    write_job("in.pb", {"images": IMAGES})
    train("--workers 3 --ps 1")
    assert_weights(train_in_tensorflow(graph, {"images": IMAGES}, {}))
    check_both({"images": IMAGES})


def test_the_graphs_global_step_is_the_trainers():
    def build():
        x = tf.placeholder(tf.float32, [None, 6, 5, 2], name="images")
        step = tf.train.get_or_create_global_step()
        logits = dense("out", tf.reshape(x, [-1, 60]), 3) * tf.cast(step + 1, tf.float32) / 8
        make_graphs.add_losses(tf.identity(logits, name="logits"))
        tf.assign_add(step, 1, name="count")

    graph = make_graphs.write("in.pb", seeded(build))
    write_job("in.pb", {"images": IMAGES}, training={"updates": ["count"]})
    assert_one_message(train(status=2), '"count"', "counts the steps")
    write_job("in.pb", {"images": IMAGES})
    train("--workers 2 --ps 1")
    assert_weights(train_in_tensorflow(graph, {"images": IMAGES}, {}))
