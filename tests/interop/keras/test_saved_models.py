"""Keras 3 models as model.export() writes them, against Keras's own predictions and training."""

import re

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf
from harness import ROOT, rankflow
from keras import layers
from tensorflow.python.framework import op_def_registry
from training import assert_one_message, train, weights, write_config, write_h5

RANDOM = np.random.default_rng(1)
BATCH, STEPS, RATE = 6, 3, 0.1
IMAGES = RANDOM.normal(size=(BATCH * STEPS, 8, 8, 3)).astype("f4")
IDS = RANDOM.integers(1, 20, (BATCH * STEPS, 7), dtype="i4")
LABELS = RANDOM.integers(0, 3, BATCH * STEPS)


def dense(x):
    x = layers.Dense(5, activation="swish", name="fixed", trainable=False)(layers.Flatten()(x))
    return layers.Dense(7, activation="gelu")(x)


def convolutional(x, dropout=0.3):
    x = layers.BatchNormalization(momentum=0.8, name="norm")(layers.Conv2D(4, 3)(x))
    x = layers.Dropout(dropout)(layers.MaxPooling2D()(layers.ReLU()(x)))
    return layers.Flatten()(x)


def normalized(x):
    return convolutional(x, dropout=0)


def transformer(x):
    x = layers.Embedding(20, 8)(x)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 4)(x, x, use_causal_mask=True))
    x = layers.LayerNormalization()(x + layers.Dense(8)(layers.Dense(16, activation="relu")(x)))
    return layers.GlobalAveragePooling1D()(x)


def lstm(x):
    return layers.LSTM(5)(layers.Embedding(20, 4)(x))


def mobilenet(x):
    base = keras.applications.MobileNetV2((32, 32, 3), 0.35, False, None, pooling="avg")
    for norm in base.layers:
        if isinstance(norm, layers.BatchNormalization):
            norm.trainable = False
            norm.moving_variance.assign(0.1 * norm.moving_variance)  # or the signal dies away
    return base(layers.UpSampling2D(4)(x))


@tf.custom_gradient
def rounded(x):
    slope = tf.exp(-tf.square(x))
    return tf.round(4 * x) / 4, lambda dy: dy * slope


@tf.custom_gradient
def clipped_product(x, y):
    return x * y, lambda dy: (None, tf.clip_by_value(dy * x, -0.02, 0.02))


def scaled_gradient(x):
    return layers.Lambda(rounded)(layers.Dense(5)(layers.Flatten()(x)))


def clipped_gradient(x):
    x = layers.Dense(5)(layers.Flatten()(x))
    return layers.Lambda(lambda pair: clipped_product(*pair))([x, layers.Dense(5)(x)])


def data_for(body):
    return IDS if body in (transformer, lstm) else IMAGES


def build(body):
    keras.utils.set_random_seed(1)
    x = data_for(body)
    given = keras.Input(x.shape[1:], dtype=x.dtype.name, name="x")
    model = keras.Model(given, layers.Dense(3, activation="softmax")(body(given)))
    random = np.random.default_rng(2)
    for variable in model.weights:
        if variable.name in ("bias", "beta", "moving_mean"):
            variable.assign(random.normal(0, 0.1, variable.shape))
    return model


def export_with_training(model, batch_size=None):
    archive = keras.export.ExportArchive()
    archive.track(model)
    given = [tf.TensorSpec((batch_size, *model.input.shape[1:]), model.input.dtype, name="x")]
    archive.add_endpoint("serve", lambda x: model(x), given)
    archive.add_endpoint("train", lambda x: model(x, training=True), given)
    archive.write_out("model", verbose=False)


def write_job(x, **keys):
    write_h5("data.h5", {"x": x, "y": LABELS})
    write_config(
        {
            "data": {"train": "data.h5"},
            "model": {"graph": "model", "inputs": ["x"], "output": "output_0", **keys},
            "loss": {"type": "softmax_cross_entropy", "target": "y"},
            "optimizer": {"type": "sgd", "learning_rate": RATE},
            "train": {"batch_size": BATCH, "steps": STEPS, "shuffle": False},
        }
    )


def check_training(model, x, flags="--workers 2 --ps 1", steps=STEPS, **keys):
    write_job(x, **keys)
    train(f"{flags} train.steps={steps}")
    start = [variable.numpy() for variable in model.weights]
    model.compile(keras.optimizers.SGD(RATE), "sparse_categorical_crossentropy", run_eagerly=True)
    for rows in np.split(np.arange(len(x)), STEPS)[:steps]:
        model.train_on_batch(x[rows], LABELS[rows])
    got = weights()
    for variable in model.weights:
        np.testing.assert_allclose(got[variable.path], variable, 1e-3, 2e-5, err_msg=variable.path)
    assert max(abs(v.numpy() - s).max() for v, s in zip(model.weights, start, strict=True)) > 1e-3


@pytest.mark.parametrize(
    "body",
    [dense, pytest.param(convolutional, marks=pytest.mark.short), transformer, lstm, mobilenet],
)
def test_predictions(body):
    model, x = build(body), data_for(body)
    model.export("model", verbose=False)
    np.save("x.npy", x)
    rankflow("run", "model", "--feed", "x=x.npy", "--fetch", "output_0", "--output", "got.h5")
    want = model(x).numpy()
    assert want.std(axis=0).min() > 1e-4
    with h5py.File("got.h5") as file:
        np.testing.assert_allclose(file["output_0"], want, 1e-4, 1e-6)


@pytest.mark.parametrize("body", [dense, transformer, mobilenet, scaled_gradient])
def test_models_that_train_as_they_serve(body):
    model = build(body)
    model.export("model", verbose=False)
    # In MobileNetV2's second step, Keras may differ from itself by 0.02 if x is rounded otherwise.
    check_training(model, data_for(body), steps=1 if body is mobilenet else STEPS)


def test_a_custom_gradient_that_clips_needs_the_whole_batch():
    model = build(clipped_gradient)
    model.export("model", verbose=False)
    write_job(IMAGES)
    assert_one_message(train("--workers 2", status=2), "custom gradient", "one worker")
    check_training(model, IMAGES, "--workers 1 --ps 1")
    rankflow("predict", "runs/job", "--data", "data.h5", "--output", "predicted.npy")
    np.testing.assert_allclose(np.load("predicted.npy"), model(IMAGES), 1e-3, 1e-5)


def test_a_frozen_batch_norm():
    model = build(normalized)
    model.export("model", verbose=False)
    model.get_layer("norm").trainable = False
    check_training(model, IMAGES, frozen=["norm"])


class Subclassed(keras.Model):
    """Its layers' variables are saved under one scope."""

    def __init__(self):
        super().__init__()
        self.parts = [
            layers.Flatten(),
            layers.Dense(4),
            layers.BatchNormalization(),
            layers.Dense(3),
        ]

    def call(self, x):
        for part in self.parts:
            x = part(x)
        return x


@pytest.mark.parametrize(("trainable", "status"), [(True, 2), (False, 0)])
def test_a_subclassed_models_batch_norm_must_be_frozen(trainable, status):
    model = Subclassed()
    model(IMAGES)
    model.parts[2].trainable = trainable
    model.export("model", verbose=False)
    write_job(IMAGES, inputs={"x": "args_0"})
    assert ("/moving_" in train(status=status).stderr) == trainable


@pytest.mark.parametrize(
    ("body", "flags"),
    [(normalized, "--workers 2 --ps 1"), (convolutional, "--workers 1"), (lstm, "--workers 2")],
)
def test_a_signature_for_training(body, flags):
    model = build(body)
    export_with_training(model)
    check_training(model, data_for(body), flags, training={"output": "train/output_0"})


@pytest.mark.parametrize(
    ("body", "cause"),
    [(normalized, "norm/moving_"), (convolutional, "random numbers"), (lstm, "random numbers")],
)
def test_what_trains_otherwise_than_it_serves_is_refused(body, cause):
    build(body).export("model", verbose=False)
    write_job(data_for(body))
    assert_one_message(rankflow("train", "job.yaml", status=2), cause, "training=True")


@pytest.mark.parametrize(
    ("body", "size", "flags"),
    [
        (dense, 1, "--workers 2"),
        (convolutional, BATCH, "--workers 1"),
        (normalized, 4, "--workers 2 --ps 1"),
        (transformer, 1, "--workers 2"),
        (transformer, 8, "--workers 2"),  # which is also its width
        (lstm, 4, "--workers 2"),
    ],
)
def test_a_fixed_batch_size(body, size, flags):
    model = build(body)
    export_with_training(model, size)
    check_training(model, data_for(body), flags, training={"output": "train/output_0"})


def penalized(x):
    keys = {"activity_regularizer": keras.regularizers.L1(0.05), "kernel_regularizer": "l2"}
    return layers.Dense(5, **keys)(layers.Flatten()(x))


def test_a_penalty_must_be_in_the_loss():
    model = build(penalized)
    export_with_training(model)
    for keys in {}, {"training": {"output": "train/output_0"}}:
        write_job(IMAGES, **keys)
        assert_one_message(train(status=2), "adds a penalty", "model.loss")

    def step(x, y):
        output = model(x, training=True)
        losses = keras.losses.sparse_categorical_crossentropy(y, output)
        return {"output_0": output, "loss": tf.reduce_mean(losses) + sum(model.losses)}

    archive = keras.export.ExportArchive()
    archive.track(model)
    given = [tf.TensorSpec(model.input.shape, name="x"), tf.TensorSpec([None], "int64", name="y")]
    archive.add_endpoint("serve", step, given)
    archive.write_out("model", verbose=False)
    keys = {"targets": ["y"], "loss": "loss", "loss_reduction": "mean"}
    check_training(model, IMAGES, "--workers 1", **keys)


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_a_file_that_hides_the_frozen_layers_must_be_told_them(is_wrapped):
    model = build(dense)
    model.layers[-1].trainable = False
    root = tf.Module() if is_wrapped else model
    if is_wrapped:
        root.model = model
    serve = tf.function(lambda x: {"output_0": model(x)})
    given = tf.TensorSpec(model.input.shape, name="x")
    tf.saved_model.save(root, "model", serve.get_concrete_function(given))
    write_job(IMAGES)
    assert_one_message(train(status=2), "model.frozen")
    train("model.frozen=[] --out runs/all")
    check_training(model, IMAGES, "--workers 1", frozen=["fixed", model.layers[-1].name])


def test_workers_draw_their_own_dropout_masks():
    """A step moves only the rows of the kernel whose inputs some example has kept."""
    given = keras.Input((400,), name="x")
    export_with_training(keras.Model(given, layers.Dense(3)(layers.Dropout(0.5, seed=1)(given))))
    write_job(np.ones((len(LABELS), 400), "f4"), training={"output": "train/output_0"})
    flags = "--workers 2 train.batch_size=2 train.steps=1"
    train(f"{flags} optimizer.learning_rate=1e-30 --out runs/start")
    train(flags)
    start, after = (
        next(w for w in v.values() if w.ndim == 2) for v in (weights("runs/start"), weights())
    )
    assert 0.68 < (start != after).any(axis=1).mean() < 0.82


def test_functions_know_the_outputs_of_every_op():
    """A function names an op's outputs as TensorFlow's code does, so rankflow lists them."""
    source = (ROOT / "src/import/tensorflow/files/output_names.c").read_text()
    rows = re.findall(r'\{ "([^"]*)",\s*"([^"]*)" \}', re.sub(r'"\s+"', "", source))
    listed = {op: names.split() for ops, names in rows for op in ops.split()}
    for op in set(re.findall(r"`(\w+)`", (ROOT / "docs/ops.md").read_text())) | set(listed):
        definition = op_def_registry.get(op)
        names = [output.name for output in definition.output_arg] if definition else []
        if len(names) > 1:
            assert listed.get(op, [])[: len(names)] == names, op
