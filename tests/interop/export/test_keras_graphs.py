"""Keras 3's layers in a TensorFlow 1 graph: trained on three workers as TensorFlow trains them."""

import keras
import make_graphs
import numpy as np
import pytest
from exported import TOLERANCE
from make_graphs import tf
from training import assert_one_message, train, weights, write_config, write_h5

EXAMPLES, BATCH, RATE = 17, 8, 0.05
RANDOM = np.random.default_rng(6)
DATA = {
    "images": RANDOM.normal(2, size=(EXAMPLES, 4, 4, 2)).astype("f4"),
    "labels": RANDOM.integers(0, 3, EXAMPLES, dtype="i4"),
}


def network():
    """Layer norm, attention and taking each row's last step all keep the examples apart."""
    layers = keras.layers
    random = {"kernel_initializer": lambda shape, dtype: RANDOM.normal(0, 0.3, shape).astype(dtype)}
    conv = layers.Conv2D(4, 2, activation="silu", name="conv", **random)
    norm = layers.BatchNormalization(momentum=0.5, name="norm")
    layer_norm = layers.LayerNormalization(name="layer_norm")
    out = layers.Dense(3, name="out", **random)

    def tower(x, training):
        x = layer_norm(tf.reshape(norm(conv(x), training=training), [-1, 9, 4]))
        x = tf.nn.softmax(tf.matmul(x, x, transpose_b=True) / 4) @ x
        last = tf.gather(tf.reshape(x, [-1, 4]), tf.range(tf.shape(x)[0]) * 9 + 8)
        return out(last + tf.reduce_max(x, 1))

    images = tf.placeholder(tf.float32, [None, 4, 4, 2], name="images")
    tf.identity(tower(images, False), name="logits")
    make_graphs.add_losses(tf.identity(tower(images, True), name="training_logits"))


def write_job(path):
    write_h5("data.h5", DATA)
    model = {"graph": path, "inputs": ["images"], "output": "logits"}
    write_config(
        {
            "data": {"train": "data.h5", "validation": "data.h5"},
            "model": model | {"training": {"output": "training_logits"}},
            "loss": {"type": "softmax_cross_entropy", "target": "labels"},
            "optimizer": {"type": "sgd", "learning_rate": RATE},
            "train": {"batch_size": BATCH, "epochs": 1, "shuffle": False},
        }
    )


@pytest.mark.parametrize("layout", ["--workers 3", "--workers 3 --ps 2"])
def test_batch_norm_and_its_moving_statistics(layout):
    graph = make_graphs.write("in.meta", network)
    write_job("in.meta")
    train(layout)
    with graph.as_default(), tf.Session() as session:
        updates = [op for op in graph.get_operations() if "/AssignVariableOp" in op.name]
        assert len(updates) == 2
        step = tf.train.GradientDescentOptimizer(RATE).minimize(graph.get_tensor_by_name("loss:0"))
        session.run(tf.global_variables_initializer())
        for first in range(0, EXAMPLES, BATCH):
            batch = {f"{name}:0": x[first : first + BATCH] for name, x in DATA.items()}
            session.run(updates, batch)
            session.run(step, batch)
        want = session.run({v.op.name: v for v in tf.global_variables()})
    got = weights()
    assert got.keys() == want.keys()
    for name in want:
        np.testing.assert_allclose(got[name], want[name], err_msg=name, **TOLERANCE)


def test_a_graphdef_must_name_the_updates_of_statistics_with_any_name():
    make_graphs.write("in.pb", network)
    with open("in.pb", "r+b") as file:
        renamed = file.read().replace(b"moving_", b"popula_")
        file.seek(0)
        file.write(renamed)
    write_job("in.pb")
    assert_one_message(train(status=2), "norm/popula_mean", "model.training.updates")
