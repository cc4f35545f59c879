"""optimizer.groups: each variable is updated by the first group that matches it."""

import numpy as np
import pytest
from reference import clipped, gradient, mlp_loss, updated
from training import (
    MLP_SHAPES,
    assert_one_message,
    assert_same_bits,
    train,
    weights,
    write_mlp,
    write_weights,
)

OPTIMIZER = {
    "type": "adam",
    "learning_rate": 0.01,
    "beta_1": 0.8,
    "global_clipnorm": 0.5,
    "schedule": {"type": "step", "boundaries": 3, "decay_rate": 0.5},
    "groups": [
        {"variables": "out/bias", "beta_2": 0.9, "schedule": "constant"},
        {"variables": "*/bias", "type": "sgd"},
        {"variables": ["out"], "type": "adagrad", "learning_rate": 0.2},
    ],
}


def halving(rate):
    return lambda step: rate / 2 if step >= 3 else rate


RULES = {
    "fc/kernel": {"type": "adam", "learning_rate": halving(0.01), "beta_1": 0.8},
    "out/bias": {"type": "adam", "learning_rate": 0.01, "beta_1": 0.8, "beta_2": 0.9},
    "fc/bias": {"type": "sgd", "learning_rate": halving(0.01)},
    "out/kernel": {"type": "adagrad", "learning_rate": halving(0.2)},
}
RUN = {"batch_size": 8, "steps": 6, "shuffle": False, "init_from": "start.h5"}


def test_groups_follow_numpy_and_resume():
    data, _ = write_mlp(optimizer=OPTIMIZER, train=RUN)
    want = {name: value.astype("f8") for name, value in write_weights(MLP_SHAPES).items()}
    states = {name: {} for name in want}
    for step in range(6):
        batch = {name: array[8 * step : 8 * step + 8] for name, array in data.items()}
        gradients = {name: gradient(mlp_loss, want, name, batch) for name in want}
        for name, g in clipped(OPTIMIZER, gradients).items():
            want[name] = updated(RULES[name], states[name], want[name], g, step + 1)

    train("--workers 2 --ps 2")
    for name, value in weights().items():
        np.testing.assert_allclose(value, want[name], atol=2e-6, err_msg=name)

    train("--workers 2 --out parts train.steps=2")
    train("--workers 2 --out parts")
    assert_same_bits(weights("parts"), weights())

    write_mlp(optimizer=OPTIMIZER | {"groups": OPTIMIZER["groups"][:2]}, train=RUN)
    assert_one_message(train("train.steps=9", status=2), "optimizer.groups[2] is not set")


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ([{"variables": "fc/kernal"}], 'the nearest other is "fc/kernel"'),
        ([{"variables": "*"}, {"variables": "fc"}], 'leave no variable for "fc"'),
        ([{"type": "sgd"}], 'needs the key "variables"'),
        ([{"variables": "fc", "type": "sgd", "beta_1": 0.5}], 'unknown key "beta_1"'),
        ([{"variables": "fc", "global_clipnorm": 1}], "not in a group"),
    ],
)
def test_bad_groups_are_refused(groups, message):
    write_mlp(optimizer={"type": "adam", "groups": groups})
    assert_one_message(train(status=2), message)
