"""Graphs with loops and conditionals, in both of TensorFlow's forms: trained as it trains them."""

import keras
import make_graphs
import numpy as np
import pytest
from make_graphs import tf
from training import assert_one_message, train, weights, write_config, write_h5

EXAMPLES, BATCH, RATE = 17, 8, 0.2
RANDOM = np.random.default_rng(8)
DATA = {
    "series": RANDOM.normal(size=(EXAMPLES, 6, 2)).astype("f4"),
    "labels": RANDOM.integers(0, 3, EXAMPLES, dtype="i4"),
}


def drawn(shape, dtype="float32"):
    return RANDOM.normal(0, 0.4, shape).astype(dtype)


def keras_layers(x):
    random = {"kernel_initializer": drawn, "recurrent_initializer": drawn}
    lstm = keras.layers.LSTM(4, return_sequences=True, name="lstm", **random)
    gru = keras.layers.GRU(3, return_sequences=True, go_backwards=True, name="gru", **random)
    return gru(lstm(x))[:, -1]


def scan(x, adjust=tf.identity):
    """The step branches on the time."""
    kernel = tf.Variable(drawn((5, 3)), name="kernel")

    def step(state, item):
        time, row = item
        z = adjust(tf.concat([state, row], 1) @ kernel)
        return tf.cond(tf.equal(time % 2, 0), lambda: tf.tanh(z), lambda: state + tf.sin(z))

    items = tf.range(tf.shape(x)[1]), tf.transpose(x, [1, 0, 2])
    return tf.reduce_mean(tf.scan(step, items, tf.zeros([tf.shape(x)[0], 3])), 0)


def centred_scan(x):
    return scan(x, lambda z: z - tf.reduce_mean(z, 0))


def cond_on_data(x):
    """The mean is that of the whole batch, so all workers take one branch."""
    z = tf.reshape(x, [-1, 12]) @ tf.Variable(drawn((12, 3)), name="kernel")
    return tf.cond(tf.reduce_mean(x) > 0, lambda: tf.tanh(z), lambda: z * z)


def write_job(network, form):
    (tf.enable_control_flow_v2 if form == "functions" else tf.disable_control_flow_v2)()
    with tf.Graph().as_default() as graph:
        series = tf.placeholder(tf.float32, [None, 6, 2], name="series")
        loss = make_graphs.add_losses(tf.identity(network(series), name="logits"))
        tf.train.GradientDescentOptimizer(RATE).minimize(loss, name="step")
        tf.train.export_meta_graph("in.meta")
    write_h5("data.h5", DATA)
    write_config(
        {
            "data": {"train": "data.h5", "validation": "data.h5"},
            "model": {"graph": "in.meta", "inputs": ["series"], "output": "logits"},
            "loss": {"type": "softmax_cross_entropy", "target": "labels"},
            "optimizer": {"type": "sgd", "learning_rate": RATE},
            "train": {"batch_size": BATCH, "epochs": 1, "shuffle": False},
        }
    )
    return graph


@pytest.mark.parametrize("form", ["frames", "functions"])
@pytest.mark.parametrize(
    ("network", "layout"),
    [
        (keras_layers, "--workers 2 --ps 1"),
        (scan, "--workers 3"),
        (centred_scan, "--workers 1"),
        (cond_on_data, "--workers 2"),
    ],
)
def test_training(network, layout, form):
    graph = write_job(network, form)
    train(layout)
    with graph.as_default(), tf.Session() as session:
        session.run(tf.global_variables_initializer())
        variables = {v.op.name: v for v in tf.trainable_variables()}
        start = session.run(variables)
        for first in range(0, EXAMPLES, BATCH):
            session.run("step", {f"{name}:0": x[first : first + BATCH] for name, x in DATA.items()})
        want = session.run(variables)
    got = weights()
    for name in want:
        assert np.abs(want[name] - start[name]).max() > 1e-4, name
        np.testing.assert_allclose(got[name], want[name], atol=2e-6, rtol=1e-5, err_msg=name)


@pytest.mark.parametrize("form", ["frames", "functions"])
def test_a_mean_over_the_batch_within_a_loop_needs_one_worker(form):
    write_job(centred_scan, form)
    assert_one_message(train("--workers 2", status=2), "couples the examples")
