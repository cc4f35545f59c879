"""rf.fit on Keras's models, against Keras's own fit()."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import rankflow as rf

short = pytest.mark.short

COUNT, BATCH, EPOCHS, RATE, CLASSES = 20, 8, 2, 0.1, 3  # the last batch is short
RANDOM = np.random.default_rng(1)
ROWS = RANDOM.normal(size=(COUNT, 5))
IMAGES = RANDOM.normal(size=(COUNT, 6, 6, 2)).astype("f4")
IDS = RANDOM.integers(1, 7, (COUNT, 4)) * (np.arange(4) < RANDOM.integers(1, 5, (COUNT, 1)))
LABELS = RANDOM.integers(0, CLASSES, COUNT)


@pytest.fixture(autouse=True)
def seeded():
    keras.utils.set_random_seed(1)


def stack(x, *body, kind=keras.Sequential):
    return kind([keras.Input(x.shape[1:]), *body, layers.Dense(CLASSES, activation="softmax")])


def fit(model, x, y=LABELS, **options):
    defaults = {"loss": "softmax_cross_entropy", "batch_size": BATCH, "epochs": EPOCHS}
    optimizer = {"type": "sgd", "learning_rate": RATE}
    return rf.fit(model, x, y, optimizer=optimizer, shuffle=False, **{**defaults, **options})


def check(model, x, y=LABELS, own_loss="sparse_categorical_crossentropy", **options):
    start = [variable.numpy() for variable in model.variables]
    run = fit(model, x, y, **{"workers": 2, "ps": 1, **options})
    got = [variable.numpy() for variable in model.variables]
    for variable, value in zip(model.variables, start, strict=True):
        variable.assign(value)
    model.compile(keras.optimizers.SGD(RATE), own_loss, run_eagerly=True)
    model.fit(x, y, BATCH, EPOCHS, shuffle=False, verbose=0)
    for variable, value in zip(model.variables, got, strict=True):
        np.testing.assert_allclose(value, variable, 0, 2e-5, err_msg=variable.path)
    assert max(abs(a - b).max() for a, b in zip(got, start, strict=True)) > 1e-3
    return run


def convolutional():
    body = [layers.Conv2D(4, 3), layers.BatchNormalization(momentum=0.8), layers.ReLU()]
    return stack(IMAGES, *body, layers.MaxPooling2D(), layers.Flatten()), IMAGES


def lstm():
    return stack(IDS, layers.Embedding(7, 4, mask_zero=True), layers.LSTM(5)), IDS


def transformer():
    given = keras.Input((4,), dtype="int32")
    x = layers.Embedding(7, 8)(given)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 4)(x, x))
    x = layers.Dense(CLASSES, activation="softmax")(layers.GlobalAveragePooling1D()(x))
    return keras.Model(given, x), IDS


def frozen():
    body = [layers.Dense(4, trainable=False), layers.BatchNormalization(trainable=False)]
    return stack(ROWS, layers.Dense(4), *body), ROWS


class Penalty(layers.Layer):
    def call(self, x):
        self.add_loss(0.1 * keras.ops.mean(x**2))
        return x


def penalized():
    dense = layers.Dense(4, kernel_regularizer="l2", activity_regularizer="l1")
    return stack(ROWS, dense, Penalty()), ROWS


class Twins(keras.Model):
    """Two layers have one name, and one is used twice."""

    def __init__(self):
        super().__init__()
        self.a, self.b = layers.Dense(5, name="twin"), layers.Dense(CLASSES, "softmax", name="twin")

    def call(self, x):
        x = self.a(x)
        return self.b(self.a(x))


def subclassed():
    model = Twins()
    model(ROWS)
    return model, ROWS


@pytest.mark.parametrize(
    "make",
    [pytest.param(convolutional, marks=short), lstm, transformer, frozen, penalized, subclassed],
)
def test_matches_the_own_loop(make):
    check(*make())


def test_one_worker_draws_the_own_dropout_masks():
    body = [layers.Embedding(7, 4), layers.Dropout(0.3), layers.GRU(4, dropout=0.2)]
    check(stack(IDS, *body), IDS, workers=1)


def test_workers_drop_at_the_rate():
    """A step moves the weights of the inputs that either example has kept."""
    model = keras.Sequential([keras.Input((2000,)), layers.Dropout(0.5), layers.Dense(1)])
    start = model.get_weights()[0]
    fit(model, np.ones((2, 2000)), np.full(2, 9.0), loss="mean_squared_error", epochs=1, workers=2)
    assert (model.get_weights()[0] != start).mean() == pytest.approx(0.75, abs=0.04)


def test_padding_is_left_out_of_a_loss_for_each_token():
    check(stack(IDS, layers.Embedding(7, 4, mask_zero=True)), IDS, IDS % CLASSES)


def test_named_inputs_and_validation():
    given = {"b": keras.Input((5,), name="b"), "a": keras.Input((4,), name="a")}
    joined = layers.Concatenate()(list(given.values()))
    model = keras.Model(given, layers.Dense(1, activation="sigmoid")(joined))
    x, y = {"b": ROWS, "a": IDS}, LABELS > 0
    run = check(model, x, y, "binary_crossentropy", loss="sigmoid_cross_entropy", validation=(x, y))
    assert run.metrics["val_loss"] == pytest.approx(model.evaluate(x, y, verbose=0), abs=1e-5)


class OwnStep(keras.Sequential):
    def train_step(self, data):
        return {}


def between(function):
    return stack(ROWS, layers.BatchNormalization(), layers.Lambda(function, output_shape=(5,)))


REFUSED = {
    "has a constraint": lambda: stack(ROWS, layers.Dense(4, kernel_constraint="non_neg")),
    "train_step": lambda: stack(ROWS, kind=OwnStep),
    "mixed_float16": lambda: stack(ROWS, layers.Dense(4, dtype="mixed_float16")),
    "from one batch to the next": lambda: keras.Sequential(
        [keras.Input(batch_shape=(BATCH, 5, 1)), layers.LSTM(3, stateful=True)]
    ),
    "no weights yet": lambda: keras.Sequential([layers.Dense(3)]),
    "take it for logits": lambda: keras.Sequential(
        [stack(ROWS, layers.Dense(4, kernel_regularizer="l2")), layers.Flatten()]
    ),
    "batch of 4, the loss": lambda: between(lambda x: -x if x.shape[0] == 4 else x),
    "cannot trace it": lambda: between(lambda x: x * x.numpy().max()),
    "another loss each time": lambda: between(lambda x: x + tf.random.normal(tf.shape(x))),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_refused_model_is_untouched(cause):
    model = REFUSED[cause]()
    start = [variable.numpy() for variable in model.variables]
    with pytest.raises(rf.Error, match=cause):
        fit(model, ROWS)
    np.testing.assert_equal([variable.numpy() for variable in model.variables], start)
