"""Optimizers, schedules, clipping and the losses' options, through the trainer."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import reference
from mirror import write_csv
from test_bad_input import assert_refused
from test_exactness import FROM_KNOWN_START, TOLERANCE, assert_matches
from training import (
    MLP_SHAPES,
    RUN,
    assert_same_bits,
    summary,
    train,
    weights,
    write_config,
    write_h5,
    write_mlp,
    write_weights,
)

EXAMPLES, BATCH, EPOCHS = 41, 8, 2  # 6 steps an epoch; only one worker has a part in the last


def assert_trains_as(
    optimizer, flags, data, loss=reference.mlp_loss, shapes=MLP_SHAPES, tables=None
):
    start = write_weights(shapes)
    train(f"{flags} {FROM_KNOWN_START} train.epochs={EPOCHS}")
    want, losses = reference.train(loss, start, data, optimizer, BATCH, EPOCHS, tables=tables)
    assert_matches(want, losses)
    return want


FTRL_SETTINGS = {
    "l1_regularization_strength": 0.05,
    "l2_regularization_strength": 0.5,
    "l2_shrinkage_regularization_strength": 0.1,
    "learning_rate_power": -0.6,
    "beta": 0.5,
}


@pytest.mark.parametrize(
    ("flags", "kind", "settings"),
    [
        ("--workers 3 --ps 1", "adagrad", {}),
        ("--workers 2", "rmsprop", {}),
        ("--workers 1", "rmsprop", {"centered": True, "momentum": 0.5, "rho": 0.8}),
        ("--workers 2 --ps 2", "adamw", {"weight_decay": 0.5}),
        ("--workers 1", "adamw", {}),
        ("--workers 2 --ps 1", "ftrl", {}),
        ("--workers 1", "ftrl", FTRL_SETTINGS),
        ("--workers 3 --ps 1", "sgd", {"clipvalue": 0.05}),
        ("--workers 4", "momentum", {"global_clipnorm": 0.7}),
        ("--ps 1 --mode async", "momentum", {"clipvalue": 0.2, "global_clipnorm": 0.5}),
    ],
)
def test_optimizers_and_clipping_equal_the_reference(flags, kind, settings):
    optimizer = {"type": kind, "learning_rate": 0.05, **settings}
    data, _ = write_mlp(EXAMPLES, optimizer=optimizer)
    assert_trains_as(optimizer, flags, data)


@pytest.mark.parametrize(
    ("flags", "kind", "settings"),
    [
        ("--workers 2 --ps 1", "sgd", {"clipvalue": 0.1}),
        ("--workers 3", "momentum", {"nesterov": True, "global_clipnorm": 0.5}),
        ("--workers 2 --ps 2", "adagrad", {}),
        ("--workers 2", "rmsprop", {"centered": True, "momentum": 0.5}),
        ("--ps 2 --mode async", "adam", {"global_clipnorm": 0.5}),
        ("--workers 3 --ps 2", "adamw", {"weight_decay": 0.5, "global_clipnorm": 0.5}),
        ("--workers 2 --ps 3", "ftrl", FTRL_SETTINGS),
    ],
)
def test_a_tables_rows_equal_the_reference(flags, kind, settings):
    random = np.random.default_rng(3)
    rows = [0, 1, 2, 3, 700, 701, 702, 1599, 1600]  # they repeat within workers and across them
    data = {"ids": random.choice(rows, (EXAMPLES, 2)), "y": random.normal(size=EXAMPLES)}
    optimizer = {"type": kind, "learning_rate": 0.05, **settings}
    table = {"input_dim": 1601, "output_dim": 2, "combiner": "sum"}  # enough for three shards
    write_h5("train.h5", data)
    write_config(
        {
            "data": {"train": "train.h5"},
            "model": [
                {"layer": "embedding", "name": "e", "input": "ids", **table},
                {"layer": "dense", "name": "out", "units": 1},
            ],
            "loss": {"type": "mean_squared_error", "target": "y"},
            "optimizer": optimizer,
            "train": {"batch_size": BATCH},
        }
    )

    def loss(w, batch):
        output = reference.dense(w, "out", w["e/embeddings"][batch["ids"]].sum(1))
        return np.mean((output[:, 0] - batch["y"]) ** 2)

    shapes = {"e/embeddings": (1601, 2), "out/kernel": (2, 1), "out/bias": (1,)}
    assert_trains_as(optimizer, flags, data, loss, shapes, {"e/embeddings": "ids"})


def wave(fraction):
    return np.cos(np.pi * min(fraction, 1) / 2) ** 2


@pytest.mark.parametrize(
    ("flags", "schedule", "factor"),
    [
        ("", {"type": "constant", "warmup_steps": 5}, lambda s: min((s + 1) / 5, 1)),
        ("", "cosine", lambda s: wave(s / 12)),
        (
            "--workers 2 --ps 2",
            {"type": "cosine", "warmup_epochs": 0.5, "alpha": 0.25},
            lambda s: (s + 1) / 3 if s < 3 else 0.25 + 0.75 * wave((s - 3) / 9),
        ),
        ("", {"type": "cosine", "decay_epochs": 1}, lambda s: wave(s / 6)),
        ("", {"type": "exponential", "decay_rate": 0.1}, lambda s: 0.1 ** (s / 12)),
        (
            "",
            {"type": "exponential", "decay_rate": 0.5, "decay_steps": 5, "staircase": True},
            lambda s: 0.5 ** (s // 5),
        ),
        ("", {"type": "step", "boundaries": [2, 7]}, lambda s: 0.1 ** ((s >= 2) + (s >= 7))),
        ("", {"type": "step", "boundary_epochs": 1, "decay_rate": 0.5}, lambda s: 0.5 ** (s >= 6)),
    ],
)
def test_schedules_equal_the_reference(flags, schedule, factor):
    optimizer = {"type": "sgd", "learning_rate": 0.2, "schedule": schedule}
    data, _ = write_mlp(EXAMPLES, optimizer=optimizer)
    assert_trains_as(optimizer | {"learning_rate": lambda s: 0.2 * factor(s)}, flags, data)


def test_same_bits_with_clipping_and_a_schedule_on_any_servers_and_across_a_resume():
    optimizer = {
        "type": "adamw",
        "learning_rate": 0.01,
        "clipvalue": 0.1,
        "global_clipnorm": 0.5,
        "schedule": {"type": "cosine", "warmup_steps": 5},
    }
    write_mlp(features=131, units=257, optimizer=optimizer)  # a kernel that is cut
    common = "--workers 2 --threads 1 checkpoint.every_steps=17"
    for servers in ["1", "3", "colocated"]:
        train(f"{common} --ps {servers} --out {servers}")
        assert_same_bits(weights(servers), weights("1"))

    shutil.copytree(Path("3/checkpoints/step-17"), RUN / "checkpoints/step-17")
    assert "resuming from step 17" in train(f"{common} --ps 2").stderr
    assert_same_bits(weights(), weights("1"))


@pytest.mark.parametrize(
    ("flags", "form"), [("--workers 3", "ids"), ("", "one-hot"), ("", "binary")]
)
def test_class_weights_and_label_smoothing(flags, form):
    optimizer = {"type": "sgd", "learning_rate": 0.1}
    kind = "sigmoid_cross_entropy" if form == "binary" else "softmax_cross_entropy"
    options = {"label_smoothing": 0.2, "class_weight": {"1": 3.5, "0": 0.25}}
    splits = write_mlp(EXAMPLES, optimizer=optimizer, loss={"type": kind, "target": "y", **options})
    shapes, classes = MLP_SHAPES, 3
    if form == "binary":
        shapes, classes = shapes | {"out/kernel": (6, 1), "out/bias": (1,)}, 2
        flags += " model.out.units=1"
    for name, split in zip(["train.h5", "validation.h5"], splits, strict=True):
        split["y"] %= classes
        write_h5(name, split | {"y": np.eye(3)[split["y"]] if form == "one-hot" else split["y"]})

    def loss(weights, batch, class_weights=(0.25, 3.5, 1)):
        logits = reference.mlp(weights, batch)
        if form == "binary":
            logits = np.hstack([0 * logits, logits])
        aim = 0.8 * np.eye(classes)[batch["y"]] + 0.2 / classes
        each = -(aim * np.log(reference.softmax(logits))).sum(1)
        return (each * np.take(class_weights, batch["y"])).mean()

    want = assert_trains_as(optimizer, flags, splits[0], loss, shapes)
    unweighted = loss(want, splits[1], (1, 1, 1))
    assert summary()["metrics"]["val_loss"] == pytest.approx(unweighted, abs=TOLERANCE)


def test_a_categorys_classes_are_weighted_by_name():
    data, _ = write_mlp(EXAMPLES)
    train("--out ids loss.class_weight.0=4")
    names = np.array(["10", "20", "other"])[data["y"]]
    write_csv("y.csv", [["y"], *names[:, None]])
    write_mlp(
        EXAMPLES,
        data={"train": {"x": "train.h5", "y": "y.csv"}},
        inputs={"y": {"columns": ["y"], "type": "category"}},
    )
    assert_refused("loss.class_weight.0=4", 'the class "0", which the target lacks')
    train("loss.class_weight.10=4")
    assert_same_bits(weights(), weights("ids"))


def test_a_regularizer_counts_once_for_all_workers_and_is_clipped_with_the_rest():
    optimizer = {"type": "sgd", "learning_rate": 0.1, "global_clipnorm": 2}
    data, _ = write_mlp(EXAMPLES, optimizer=optimizer)
    start = write_weights(MLP_SHAPES)
    penalty = "model.fc.kernel_regularizer.l2=0.25 model.out.bias_regularizer.l1=0.01"
    train(f"--workers 3 --ps 1 {FROM_KNOWN_START} train.epochs={EPOCHS} {penalty}")

    def loss(w, batch):
        added = 0.25 * (w["fc/kernel"] ** 2).sum() + 0.01 * abs(w["out/bias"]).sum()
        return reference.mlp_loss(w, batch) + added

    want, _ = reference.train(loss, start, data, optimizer, BATCH, EPOCHS)
    for name, value in weights().items():
        np.testing.assert_allclose(value, want[name], rtol=0, atol=TOLERANCE, err_msg=name)


SCHEDULE = "optimizer.schedule"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("optimizer.type=lion", "adam, adamw or ftrl, not lion"),
        ("optimizer.weight_decay=0.1", 'unknown key "weight_decay" in optimizer'),
        ("optimizer.clipnorm=1", 'the nearest known key is "global_clipnorm"'),
        ("optimizer.global_clipnorm=0", "optimizer.global_clipnorm must be a number above 0"),
        ("optimizer.type=rmsprop optimizer.rho=1", "optimizer.rho must be"),
        ("optimizer.type=ftrl optimizer.learning_rate_power=1", "at most 0, not 1"),
        (f"{SCHEDULE}=linear", "optimizer.schedule.type must be constant, step"),
        (f"{SCHEDULE}=step", 'optimizer.schedule needs the key "boundaries"'),
        (f"{SCHEDULE}=exponential", 'optimizer.schedule needs the key "decay_rate"'),
        (f"{SCHEDULE}.type=cosine {SCHEDULE}.decay_steps=0", "schedule.decay_steps must be"),
        (
            f"{SCHEDULE}.type=cosine {SCHEDULE}.warmup_steps=1 {SCHEDULE}.warmup_epochs=1",
            "has both warmup_steps and warmup_epochs",
        ),
        ("loss.label_smoothing=2", "loss.label_smoothing must be"),
        ("loss.class_weight=2", "loss.class_weight must be a map from class to weight"),
        ("loss.class_weight.1=-1", "loss.class_weight.1 must be"),
        ("loss.class_weight.3=2", 'class_weight has the class "3", but the classes are 0 to 2'),
        ("metrics=top_0", "metrics[0] must be accuracy, top_k"),
        ("metrics=[top_2,top_2]", "metrics lists top_2 twice"),
        ("metrics=auc", "auc needs two classes, but the output has 3 softmax units"),
    ],
)
def test_bad_settings(flags, message):
    write_mlp()
    assert_refused(flags, message)
