"""Training equals a plain reference in float64, and visits each example once an epoch."""

import numpy as np
import pytest
import reference
from reference import dense, sigmoid, softmax
from training import (
    MLP_SHAPES,
    assert_same_bits,
    log,
    summary,
    tally,
    train,
    weights,
    write_config,
    write_h5,
    write_mlp,
    write_tally,
    write_weights,
)

TOLERANCE = 1e-4  # the promise; float32 rounding over these few steps is near 1e-6
FROM_KNOWN_START = "train.shuffle=false train.init_from=start.h5 train.log_every=1"

SGD = {"type": "sgd", "learning_rate": 0.1}
MOMENTUM = {"type": "momentum", "learning_rate": 0.05}
NESTEROV = {"type": "momentum", "learning_rate": 0.05, "momentum": 0.5, "nesterov": True}
ADAM = {"type": "adam", "learning_rate": 0.01}
OTHER_ADAM = ADAM | {"beta_1": 0.7, "beta_2": 0.9, "epsilon": 0.01}


def assert_matches(want, losses):
    got = weights()
    assert got.keys() == want.keys()
    for name in want:
        np.testing.assert_allclose(got[name], want[name], rtol=0, atol=TOLERANCE, err_msg=name)
    assert [line["step"] for line in log()] == list(range(1, len(losses) + 1))
    assert [line["loss"] for line in log()] == pytest.approx(losses, abs=TOLERANCE)


@pytest.mark.parametrize(
    ("examples", "flags", "optimizer"),
    [
        (103, "--workers 1", ADAM),
        (103, "--workers 2 --ps 1", MOMENTUM),
        (103, "--workers 3", NESTEROV),
        (103, "--workers 4 --ps 2", ADAM),
        (98, "--workers 4 --ps 1", SGD),  # two workers have no part in the last batch
        (97, "--workers 5 --ps 3", OTHER_ADAM),  # eight ranks
        (103, "--workers 1 --ps 1 --mode async", ADAM),  # with one worker, nothing is stale
    ],
)
def test_training_equals_the_reference(examples, flags, optimizer):
    data, validation = write_mlp(examples, optimizer=optimizer)
    start = write_weights(MLP_SHAPES)
    train(f"{flags} {FROM_KNOWN_START}")

    want, losses = reference.train(reference.mlp_loss, start, data, optimizer, 8, 3)
    assert_matches(want, losses)
    assert summary()["examples"] == 3 * examples
    correct = reference.mlp(want, validation).argmax(1) == validation["y"]
    metrics = summary()["metrics"]
    assert metrics["val_accuracy"] == pytest.approx(correct.mean(), abs=1e-8)
    assert metrics["val_loss"] == pytest.approx(reference.mlp_loss(want, validation), abs=TOLERANCE)
    assert [line["step"] for line in log() if "val_loss" in line["metrics"]] == [13, 26, 39]


def run_model(model, loss, data, shapes, flags=""):
    write_h5("data.h5", data)
    start = write_weights(shapes)
    write_config(
        {
            "data": {"train": "data.h5", "validation": "data.h5"},
            "model": model,
            "loss": {"type": loss, "target": "y"},
            "metrics": ["accuracy"],
            "optimizer": SGD,
            "train": {"batch_size": 5, "epochs": 2},
        }
    )
    train(f"{flags} {FROM_KNOWN_START}")
    return start


def test_a_model_with_every_layer():
    random = np.random.default_rng(0)
    data = {
        "image": random.integers(0, 256, (11, 2, 3), "u1"),
        "age": random.normal(size=11),
        "y": random.normal(size=(11, 2)),
    }
    model = [
        {"layer": "rescale", "input": "image", "scale": 0.01, "offset": -1},
        {"layer": "dense", "name": "rows", "units": 3, "activation": "tanh"},
        {"layer": "dense", "name": "again", "units": 3, "share": "rows"},
        {"layer": "activation", "activation": "softmax"},
        {"layer": "add", "input": ["activation", "rows", "rescale"]},
        {"layer": "reshape", "shape": [-1, 2]},
        {"layer": "dense", "units": 1, "trainable": False, "activation": "sigmoid"},
        {"layer": "flatten"},
        {"layer": "multiply", "input": ["flatten", "age"]},
        {"layer": "concat", "input": ["age", "multiply"]},
        {"layer": "dense", "units": 2, "use_bias": False},
    ]
    shapes = {"rows/kernel": (3, 3), "rows/bias": (3,), "dense_1/kernel": (4, 2)}
    frozen = {"dense/kernel": (2, 1), "dense/bias": (1,)}

    def loss(w, batch):
        rescaled, age = batch["image"] * 0.01 - 1, batch["age"][:, None]
        rows = np.tanh(dense(w, "rows", rescaled))
        added = softmax(dense(w, "rows", rows)) + rows + rescaled
        gates = sigmoid(dense(w, "dense", added.reshape(-1, 3, 2)))[..., 0]
        return ((dense(w, "dense_1", np.hstack([age, gates * age])) - batch["y"]) ** 2).mean()

    # The last batch leaves one worker with nothing.
    start = run_model(model, "mean_squared_error", data, shapes | frozen, "--workers 2 metrics=mae")
    assert_matches(*reference.train(loss, start, data, SGD, 5, 2, frozen))


IDS = np.arange(13) % 3
BITS = np.arange(13) % 2


@pytest.mark.parametrize(
    ("loss_type", "activation", "units", "y"),
    [
        ("softmax_cross_entropy", "softmax", 3, IDS.astype("u1")),
        ("softmax_cross_entropy", "linear", 3, IDS[:, None].astype("f8")),
        ("softmax_cross_entropy", "linear", 3, np.eye(3, dtype="i4")[IDS]),
        ("sigmoid_cross_entropy", "sigmoid", 1, BITS),
        ("sigmoid_cross_entropy", "linear", 3, np.eye(3)[IDS]),
        ("mean_squared_error", "sigmoid", 1, BITS.astype("f4")),
    ],
)
def test_losses_and_accuracy(loss_type, activation, units, y):
    data = {"x": np.random.default_rng(0).normal(size=(13, 4)), "y": y}

    def compare(w, batch):
        """Each example's loss, and whether it is right."""
        z = dense(w, "dense", batch["x"])
        truth = batch["y"].reshape(len(z), -1)
        if loss_type == "softmax_cross_entropy":
            ids = truth.argmax(1) if truth.shape[1] > 1 else truth[:, 0].astype(int)
            return reference.cross_entropy(z, ids), z.argmax(1) == ids
        p = sigmoid(z)
        losses = -truth * np.log(p) - (1 - truth) * np.log(1 - p)
        squares = (p - truth) ** 2
        return (squares if loss_type == "mean_squared_error" else losses).mean(), (p > 0.5) == truth

    model = [{"layer": "dense", "input": "x", "units": units, "activation": activation}]
    start = run_model(model, loss_type, data, {"dense/kernel": (4, units), "dense/bias": (units,)})
    want, losses = reference.train(lambda w, batch: compare(w, batch)[0], start, data, SGD, 5, 2)
    assert_matches(want, losses)
    right = compare(want, data)[1].mean()
    assert summary()["metrics"]["val_accuracy"] == pytest.approx(right, abs=1e-8)


def test_validation_may_be_stored_in_other_types():
    _, validation = write_mlp()
    write_h5("other.h5", {"x": validation["x"].astype("f8"), "y": validation["y"].astype("u1")})
    train("--out same")
    train("--out other data.validation=other.h5")
    assert_same_bits(weights("other"), weights("same"))
    assert summary("other")["metrics"] == summary("same")["metrics"]


def test_shuffled_sync_epochs_visit_each_example_once():
    write_tally(103, batch_size=8, epochs=3)
    train("--workers 4 --ps 1")
    # Three visits, in batches of 8 or 7, cannot be taken for two or four.
    assert np.all((tally() > 3 / 8 - 1e-6) & (tally() < 3 / 7 + 1e-6))
    assert (tally() > 3 / 8 + 1e-6).sum() > 7, "the last batch was the same in every epoch"


def test_async_epochs_visit_each_example_once():
    write_tally(103, batch_size=3, epochs=3, mode="async")  # each share is one example, or none
    train("--workers 4 --ps 1 checkpoint.every_steps=70")
    assert np.all(tally() == 3)
    assert summary()["global_step"] == 309


def test_held_out_examples_are_not_trained_on_and_follow_the_seed():
    write_tally(50, validation=0.2, batch_size=1, epochs=2)
    train("--out first")
    train("--out second seed=1")
    for run in ("first", "second"):
        assert sorted(tally(run)) == [0] * 10 + [2] * 40
        assert "val_loss" in summary(run)["metrics"]
    assert np.any(tally("first") != tally("second"))


@pytest.mark.parametrize(
    ("initializer", "mean", "variance"),
    [
        (None, 0, 2 / 500),
        ("glorot_normal", 0, 2 / 500),
        ("he_uniform", 0, 2 / 200),
        ("lecun_normal", 0, 1 / 200),
        ({"type": "random_normal", "mean": 1, "stddev": 0.1}, 1, 0.01),
        ({"type": "random_uniform", "minval": 0, "maxval": 0.6}, 0.3, 0.03),
        ({"type": "constant", "value": 0.25}, 0.25, 0),
    ],
)
def test_initializers(initializer, mean, variance):
    model = [
        {"layer": "dense", "name": "fc", "input": "x", "units": 300, "trainable": False},
        {"layer": "dense", "units": 3},
    ]
    model[0]["kernel_initializer"] = initializer
    write_mlp(8, features=200, model=model)
    train("train.steps=1")
    kernel = weights()["fc/kernel"].astype("f8")
    # Of 60,000 samples, the mean and the variance are within these with five sigmas to spare.
    assert kernel.mean() == pytest.approx(mean, abs=0.025 * variance**0.5)
    assert kernel.var() == pytest.approx(variance, rel=0.03)
    assert not weights()["fc/bias"].any()
