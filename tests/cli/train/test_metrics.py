"""Metrics equal NumPy's over the whole validation set, however it is split among workers."""

import json

import numpy as np
import pytest
from harness import rankflow
from reference import sigmoid, softmax
from training import RUN, summary, train, write_config, write_h5

COUNT = 1237  # a prime, and several batches for each of two workers


@pytest.fixture
def random():
    return np.random.default_rng(5)


def measure(scores, target, loss, metrics, flags):
    """The metrics of a model whose output is `scores`, after an epoch that changes nothing."""
    width = scores.shape[1]
    write_h5("data.h5", {"x": scores.astype("f4"), "y": target})
    write_h5("start.h5", {"variables/out/kernel": np.eye(width, dtype="f4")})
    write_config(
        {
            "data": {"train": "data.h5", "validation": "data.h5"},
            "model": [
                {"layer": "dense", "name": "out", "input": "x", "units": width, "use_bias": False}
            ],
            "loss": {"type": loss, "target": "y"},
            "metrics": metrics,
            "optimizer": {"type": "sgd", "learning_rate": 0},
            "train": {"batch_size": 500, "init_from": "start.h5", "log_every": 1000},
        }
    )
    train(flags)
    return summary()["metrics"]


def coarse(random, *shape):
    """Scores that float32 holds exactly, with many ties."""
    return random.integers(-20, 21, shape) / 8


def auc(scores, positive):
    values, inverse = np.unique(scores, return_inverse=True)
    yes, no = (
        np.bincount(inverse.ravel()[side.ravel()], minlength=len(values))
        for side in (positive, ~positive)
    )
    wins = (1 + np.sign(values[:, None] - values)) / 2
    return yes @ wins @ no / (yes.sum() * no.sum())


def assert_metrics(got, want, tolerance=1e-8):
    """The summary keeps 9 digits. Training has every metric but AUC, and saw the same examples."""
    assert "auc" not in got
    for name, value in want.items():
        for key in {f"val_{name}", name} - {"auc"}:
            assert got[key] == pytest.approx(value, rel=tolerance), key


def errors(differences):
    return {"rmse": np.sqrt(np.mean(differences**2)), "mae": np.abs(differences).mean()}


@pytest.mark.parametrize(
    ("flags", "count", "labels"),
    [
        ("--workers 1", COUNT, 1),
        ("--workers 2 --ps 1", COUNT, 29),  # more scores than travel at once
        ("--workers 3", COUNT, 1),
        ("--workers 4 --ps 2", 3, 2),  # one worker has no example
        ("--workers 2 --mode async", COUNT, 1),
    ],
)
def test_binary_metrics(random, flags, count, labels):
    logits = coarse(random, count, labels)
    positive = logits + random.normal(0, 2, logits.shape) > 0.5
    positive.flat[:2] = False, True
    names = ["rmse", "auc", "accuracy", "mae"]
    got = measure(logits, positive.astype("u1"), "sigmoid_cross_entropy", names, flags)
    right = (logits > 0) == positive
    assert_metrics(got, {"auc": auc(logits, positive), "accuracy": right.mean()})
    assert_metrics(got, errors(sigmoid(logits) - positive), 1e-6)  # a sigmoid in float32


@pytest.mark.parametrize(("flags", "one_hot"), [("--workers 4", False), ("--workers 1", True)])
def test_top_k(random, flags, one_hot):
    logits, ids = coarse(random, COUNT, 9), random.integers(0, 9, COUNT)
    names = ["accuracy", "top_1", "top_3", "top_k", "top_10", "rmse", "mae"]
    got = measure(logits, np.eye(9)[ids] if one_hot else ids, "softmax_cross_entropy", names, flags)
    higher = (logits > logits[np.arange(COUNT), ids, None]).sum(1)
    want = {f"top_{k}": np.mean(higher < (5 if k == "k" else k)) for k in [1, 3, "k", 10]}
    assert_metrics(got, want | {"accuracy": np.mean(logits.argmax(1) == ids)})
    assert_metrics(got, errors(softmax(logits) - np.eye(9)[ids]), 1e-6)  # a softmax in float32


def test_auc_of_two_softmax_classes_in_training_and_in_eval(random):
    logits, ids = coarse(random, COUNT, 2), random.integers(0, 2, COUNT)
    got = measure(logits, ids, "softmax_cross_entropy", ["auc"], "")
    assert_metrics(got, {"auc": auc(logits[:, 1] - logits[:, 0], ids == 1)})
    again = json.loads(rankflow("eval", RUN, "--workers", 3, "--json").stdout)["metrics"]
    assert again["auc"] == got["val_auc"]


def test_regression_metrics(random):
    outputs, target = coarse(random, COUNT, 3), coarse(random, COUNT, 3)
    got = measure(outputs, target, "mean_squared_error", ["mae", "rmse"], "--workers 3 --ps 1")
    assert_metrics(got, errors(outputs - target))


def test_auc_of_more_scores_than_are_kept_in_memory(random):
    """Each of two workers has over a million, which wait in a file."""
    logits = coarse(random, 44_000, 50)
    positive = random.random(logits.shape) < sigmoid(logits)
    flags = "--workers 2 train.steps=1"
    got = measure(logits, positive.astype("u1"), "sigmoid_cross_entropy", ["auc"], flags)
    assert_metrics(got, {"auc": auc(logits, positive)})


def test_auc_of_one_class_has_no_value(random):
    got = measure(coarse(random, 9, 1), np.ones(9), "sigmoid_cross_entropy", ["auc"], "")
    assert got["val_auc"] is None
