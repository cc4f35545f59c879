"""bfloat16 and float16 in TensorFlow's graphs: run, trained and exported."""

import h5py
import make_graphs
import numpy as np
import pytest
from exported import predictions
from harness import rankflow
from make_graphs import tf, variable
from runtimes import check_both
from test_graphs import EXAMPLES, LABELS, seeded, train_in_tensorflow, write_job
from training import RUN, assert_one_message, train, weights

RANDOM = np.random.default_rng(8)
halves = pytest.mark.parametrize("half", [tf.bfloat16, tf.float16], ids=lambda half: half.name)


def epsilon(half):
    return 2.0**-7 if half == tf.bfloat16 else 2.0**-10


def exact_results(x, y, half):
    """Those that move, compare or round once, so that every bit must agree."""
    positive = tf.where(x > 0)
    return {
        "listed": tf.constant([1.1] * 3, half) * tf.constant(-0.3, half),
        "stored": tf.constant(RANDOM.normal(size=(2, 3)).astype(half.as_numpy_dtype)),
        "sum": x + y,
        "quotient": x / y,
        "chosen": tf.where_v2(tf.not_equal(x, tf.maximum(x, y)), tf.ones_like(x), y),
        "moved": tf.pad(tf.tile(tf.transpose(tf.stack([x, y])[:, ::-2]), [1, 2, 1]), [[1, 0]] * 3),
        "scattered": tf.scatter_nd(positive, tf.gather_nd(x, positive), [6, 8]),
        "one_hot": tf.one_hot(tf.argmax(x, 1), 8, dtype=half),
        "integers": tf.cast(tf.cast(x * 9, tf.int32) * 77, half),
        "other": tf.cast(x, tf.float16 if half == tf.bfloat16 else tf.bfloat16),
    }


def close_results(x, y):
    images = tf.reshape(x, [1, 4, 4, 3])
    return {
        "product": tf.matmul(x, y, transpose_b=True),
        "softmax": tf.nn.softmax(x),
        "mean": tf.reduce_mean(tf.tanh(x), 0),
        "convolved": tf.nn.conv2d(images, tf.reshape(y, [2, 2, 3, 4]), 1, "SAME"),
        "normalized": tf.nn.fused_batch_norm(images, [1.0, 2, 3], [0.0, 1, 2])[0],
        "statistics": tf.nn.fused_batch_norm(images, [1.0, 2, 3], [0.0, 1, 2])[2],
    }


@halves
def test_ops_agree(half):
    feeds = {name: RANDOM.normal(size=(6, 8)).astype("f4") for name in "xy"}
    exact, close = {}, {}

    def build():
        x, y = (tf.placeholder(half, [6, 8], name=name) for name in feeds)
        with tf.device("/job:ps/task:0"):
            exact.update(exact_results(x, y, half))
            close.update(close_results(x, y))
        for name, value in (exact | close).items():
            tf.identity(value, name=f"out/{name}")

    graph = make_graphs.write("in.pb", build)
    flags = [f"--fetch=out/{name}" for name in exact | close]
    for name, value in feeds.items():
        np.save(f"{name}.npy", value)
        flags.append(f"--feed={name}={name}.npy")
    rankflow("run", "in.pb", "--ps=1", "--output=got.h5", *flags)
    for op in graph.get_operations():
        op._set_device("")
    with tf.Session(graph=graph) as session:
        want = session.run(exact | close, {f"{name}:0": x for name, x in feeds.items()})
    with h5py.File("got.h5") as file:
        for name, value in want.items():
            got, wide = file["out"][name], value.astype("f4")
            assert got.id.get_type().get_size() == value.itemsize, name
            tolerance = 0 if name in exact else 2 * epsilon(half) * np.abs(wide).max()
            np.testing.assert_allclose(got[...], wide, rtol=0, atol=tolerance, err_msg=name)


def mixed(half, stored=tf.float32, **options):
    def build():
        x = tf.cast(tf.placeholder(tf.float32, [None, 6], name="x"), half)
        fixed = tf.constant_initializer(RANDOM.normal(size=(6, 6)))
        x = x @ tf.cast(variable("fixed", [6, 6], dtype=stored, initializer=fixed, **options), half)
        x = tf.nn.relu(x + tf.cast(variable("bias", [6]), half))
        x = x @ tf.cast(variable("kernel", [6, 3]), half)
        make_graphs.add_losses(tf.identity(tf.cast(x, tf.float32), name="logits"))

    return seeded(build)


@halves
def test_mixed_precision_trains_is_saved_and_exports(half):
    data = {"x": RANDOM.normal(size=(EXAMPLES, 6)).astype("f4")}
    graph = make_graphs.write("in.meta", mixed(half, half, trainable=False))
    write_job("in.meta", data)
    train("--ps 2 train.epochs=1")
    train("--ps 1")
    got, want = weights(), train_in_tensorflow(graph, data, {})
    np.testing.assert_array_equal(got.pop("fixed"), want["fixed"].astype("f4"))
    for name, value in got.items():
        np.testing.assert_allclose(value, want[name], atol=epsilon(half) / 4, err_msg=name)
    assert f" {half.name} " in rankflow("inspect", RUN / "model.h5").stdout
    assert predictions().shape == (len(LABELS), 3)
    check_both(data)


@halves
def test_a_trainable_half_is_refused(half):
    make_graphs.write("in.meta", mixed(half, half))
    write_job("in.meta", {"x": np.ones((EXAMPLES, 6), "f4")})
    assert_one_message(train(status=2), "fixed", half.name)
