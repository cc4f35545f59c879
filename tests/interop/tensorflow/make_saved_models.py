"""Write the models and checkpoints of tests/data/saved, with TensorFlow's results for them.

Usage: make_saved_models.py FOLDER
"""

import sys
from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

v1 = tf.compat.v1
Arrays = dict[str, np.ndarray]

X = np.random.default_rng(1).normal(size=(6, 4)).astype("f4")
Y = np.array([0, 1, 1, 0, 1, 0])


@tf.custom_gradient
def damped(x: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
    """Passes x on, with less gradient where that is large."""
    slope = tf.exp(-tf.square(x))
    return tf.identity(x), lambda dy: dy * slope


def keras_model(folder: Path) -> Arrays:
    """A batch norm and a custom gradient between dense layers, to serve and to train."""
    keras.utils.set_random_seed(1)
    given = keras.Input((4,), name="x")
    hidden = keras.layers.BatchNormalization(name="norm")(keras.layers.Dense(3, name="a")(given))
    hidden = keras.layers.Lambda(damped)(hidden)
    model = keras.Model(given, keras.layers.Dense(2, "softmax", name="b", trainable=False)(hidden))
    archive = keras.export.ExportArchive()
    archive.track(model)
    types = [tf.TensorSpec((None, 4), name="x")]
    archive.add_endpoint("serve", lambda x: {"y": model(x)}, types)
    archive.add_endpoint("train", lambda x: {"y": model(x, training=True)}, types)
    archive.write_out(str(folder / "keras"), verbose=False)
    (folder / "keras/fingerprint.pb").unlink()

    results = {"keras": model(X).numpy()}
    model.compile(keras.optimizers.SGD(0.1), "sparse_categorical_crossentropy")
    model.train_on_batch(X, Y)
    return results | {f"trained/{variable.path}": variable.numpy() for variable in model.weights}


def session_model(folder: Path) -> Arrays:
    """TensorFlow 1, in text, with a partitioned variable, and names that nodes have already."""
    with tf.Graph().as_default(), v1.Session() as session:
        v1.set_random_seed(1)
        x = v1.placeholder(tf.float32, (None, 4), "features")
        halves = v1.fixed_size_partitioner(2)
        wide = v1.get_variable("wide", (4, 70), partitioner=halves, use_resource=False)
        tall = v1.get_variable("tall", (140, 1), partitioner=halves, use_resource=True)
        bias = v1.get_variable("y", (2,), use_resource=False)
        y = x @ wide @ tf.reshape(tall, (70, 2)) + bias
        session.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder(str(folder / "session"))
        signature = v1.saved_model.predict_signature_def({"x": x}, {"y": y})
        builder.add_meta_graph_and_variables(session, ["serve"], {"predict": signature})
        builder.save(as_text=True)
        v1.train.export_meta_graph(str(folder / "session.meta"))
        return {"session": session.run(y, {x: X})}


def calls(folder: Path) -> Arrays:
    """Calls within calls, which write a variable, and one on each branch of a Switch."""
    v1.disable_control_flow_v2()
    with tf.Graph().as_default() as graph, v1.Session() as session:
        x = v1.placeholder(tf.float32, (None, 4), "x")
        scale = v1.get_variable("scale", initializer=X[0], use_resource=True)

        @tf.function
        def inner(rows: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            scale.assign_add(tf.ones(4))
            return rows * scale, tf.cast(tf.unique(tf.sign(rows[1])).idx, tf.float32)

        @tf.function
        def outer(rows: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            first, places = inner(rows)
            return places, inner(first)[0] + places

        one, two = tf.function(lambda _: tf.constant(1.0)), tf.function(lambda _: tf.constant(2.0))
        picked = tf.cond(x[0, 0] < 0, lambda: one(x), lambda: two(x))
        y = tf.add(outer(x)[1], picked, "y")
        session.run(v1.global_variables_initializer())
        tf.io.write_graph(graph, str(folder), "calls.pb", as_text=False)
        tf.io.write_graph(graph, str(folder), "calls.pbtxt")
        return {"calls": session.run(y, {x: X})}


if __name__ == "__main__":
    out = Path(sys.argv[1])
    expected = keras_model(out) | session_model(out) | calls(out)
    np.savez(out / "expected.npz", x=X, y=Y, **expected)
