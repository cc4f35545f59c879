"""A model that gives back its input, so that `rankflow predict` shows what was read."""

import csv
import io
import os

import numpy as np
from harness import rankflow
from training import RUN, assert_one_message, train, write_config, write_h5


def csv_text(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


def write_csv(path, rows, **dialect):
    with open(path, "w", newline="", encoding="utf-8") as file:
        file.write(csv_text(rows, **dialect))


def train_mirror(width, data, inputs=None, **sections):
    """Train it, at a rate of 0, on the input x. The target is x too, unless `loss` is given."""
    write_h5("identity.h5", {"variables/same/kernel": np.eye(width)})  # in float64
    config = {
        "data": data,
        "inputs": inputs,
        "model": [
            {"layer": "flatten", "input": "x"},
            {"layer": "dense", "name": "same", "units": width, "use_bias": False},
        ],
        "loss": {"type": "mean_squared_error", "target": "x"},
        "optimizer": {"type": "sgd", "learning_rate": 0},
        "train": {"steps": 1, "init_from": "identity.h5"},
    }
    write_config(config | sections)
    train()
    return (RUN / "model.h5").resolve()


def shared_mirror(tmp_path_factory, prepare):
    """Call `prepare` in a folder of its own, for a fixture that several tests share."""
    before = os.getcwd()
    os.chdir(tmp_path_factory.mktemp("mirror"))
    try:
        return prepare()
    finally:
        os.chdir(before)


def predict(model, *files, flags=(), **options):
    rankflow("predict", model, "--data", *files, "--output", "seen.npy", *flags, **options)
    return np.load("seen.npy")


def assert_refused(model, file, *parts, flags=()):
    assert_one_message(rankflow("predict", model, "--data", file, *flags, status=2), *parts)
