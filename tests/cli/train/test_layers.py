"""The layers of convolutional networks, against plain references in float64."""

import shutil

import numpy as np
import pytest
import reference
from harness import ROOT, rankflow
from numpy.lib.stride_tricks import sliding_window_view
from reference import cross_entropy, dense
from training import (
    RUN,
    assert_one_message,
    assert_same_bits,
    log,
    summary,
    train,
    weights,
    write_config,
    write_h5,
    write_weights,
)

TOLERANCE = 2e-5  # float32 rounding over these few steps is near 1e-6
SGD = {"type": "sgd", "learning_rate": 0.1}
IN_ORDER = "train.shuffle=false train.log_every=1"


def write_job(model, examples, shape, batch_size, optimizer=SGD):
    """Write a classifier of random images, and return its two splits."""
    random = np.random.default_rng(5)
    splits = [
        {"x": random.normal(1, 2, (count, *shape)).astype("f4"), "y": random.integers(0, 3, count)}
        for count in (examples, 7)
    ]
    write_h5("train.h5", splits[0])
    write_h5("validation.h5", splits[1])
    write_config(
        {
            "data": {"train": "train.h5", "validation": "validation.h5"},
            "model": [model[0] | {"input": "x"}, *model[1:]],
            "loss": {"type": "softmax_cross_entropy", "target": "y"},
            "optimizer": optimizer,
            "train": {"batch_size": batch_size, "epochs": 2},
        }
    )
    return splits


def assert_close(got, want):
    for name in want:
        np.testing.assert_allclose(got[name], want[name], rtol=0, atol=TOLERANCE, err_msg=name)


def conv(w, name, x):
    kernel = w[f"{name}/kernel"]
    windows = sliding_window_view(x, kernel.shape[:2], axis=(1, 2))
    return np.einsum("nyxcij,ijcf->nyxf", windows, kernel) + w.get(f"{name}/bias", 0)


def normalized(w, name, x, mean, variance):
    return (x - mean) / np.sqrt(variance + 1e-3) * w[f"{name}/gamma"] + w.get(f"{name}/beta", 0)


def by_moving_statistics(w, name, x):
    return normalized(w, name, x, w[f"{name}/moving_mean"], w[f"{name}/moving_variance"])


# ---- One model with every layer whose result does not depend on the workers ----

SAME = {"layer": "conv2d", "filters": 2, "kernel_size": 3, "padding": "same", "use_bias": False}
RESIDUAL = [
    {"layer": "conv2d", "name": "stem", "filters": 2, "kernel_size": [3, 2], "strides": [1, 2]}
    | {"activation": "tanh", "kernel_regularizer": {"l1": 0.02, "l2": 0.03}}
    | {"bias_regularizer": "l2", "activity_regularizer": {"type": "l2", "l2": 0.005}},
    SAME | {"name": "inner", "kernel_regularizer": "l1"},
    {"layer": "batch_norm", "name": "frozen", "trainable": False},
    SAME | {"name": "again", "share": "inner"},
    {"layer": "add", "name": "sum", "input": ["stem", "again"]},
    {"layer": "max_pool", "name": "peaks"},
    {"layer": "avg_pool", "name": "means", "input": "sum", "pool_size": [3, 2], "strides": [1, 2]},
    {"layer": "concat", "input": ["peaks", "means"]},
    {"layer": "layer_norm", "name": "norm", "center": False, "gamma_regularizer": "l2"},
    {"layer": "global_avg_pool"},
    {"layer": "dense", "name": "out", "units": 3},
]
FROZEN = [f"frozen/{name}" for name in ("gamma", "beta", "moving_mean", "moving_variance")]
RESIDUAL_SHAPES = {
    "stem/kernel": (3, 2, 1, 2),
    "stem/bias": (2,),
    "inner/kernel": (3, 3, 2, 2),
    **dict.fromkeys(FROZEN, (2,)),
    "norm/gamma": (4,),
    "out/kernel": (4, 3),
    "out/bias": (3,),
}


def residual_loss(w, data, penalized=True):
    def inner(x):
        return conv(w, "inner", np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)]))

    stem = np.tanh(conv(w, "stem", data["x"][..., None])[:, :, ::2])
    x = stem + inner(by_moving_statistics(w, "frozen", inner(stem)))
    peaks = sliding_window_view(x, (2, 2), axis=(1, 2))[:, ::2, ::2].max((-2, -1))
    means = sliding_window_view(x, (3, 2), axis=(1, 2))[:, :, ::2].mean((-2, -1))
    x = np.concatenate([peaks, means], -1)
    x = normalized(w, "norm", x, x.mean(-1, keepdims=True), x.var(-1, keepdims=True))
    penalty = (
        (0.02 * abs(w["stem/kernel"]) + 0.03 * w["stem/kernel"] ** 2).sum()
        + 0.01 * (w["stem/bias"] ** 2).sum()
        + 0.005 * (stem**2).sum() / len(stem)
        + 0.01 * abs(w["inner/kernel"]).sum()
        + 0.01 * (w["norm/gamma"] ** 2).sum()
    )
    return cross_entropy(dense(w, "out", x.mean((1, 2))), data["y"]) + penalized * penalty


@pytest.mark.parametrize("flags", ["--workers 1", "--workers 3 --ps 2"])
def test_a_residual_network_matches_the_reference(flags):
    data, validation = write_job(RESIDUAL, 9, (6, 11), batch_size=4)
    start = write_weights(RESIDUAL_SHAPES)
    start["frozen/moving_variance"] = np.array([2, 3], "f4")
    write_h5("start.h5", {f"variables/{name}": value for name, value in start.items()})
    train(f"{flags} {IN_ORDER} train.init_from=start.h5")

    want, _ = reference.train(residual_loss, start, data, SGD, 4, 2, frozen=FROZEN)
    assert weights().keys() == want.keys()
    assert_close(weights(), want)
    val_loss = residual_loss(want, validation, penalized=False)
    assert summary()["metrics"]["val_loss"] == pytest.approx(val_loss, abs=TOLERANCE)


# ---- Batch norm ----

NORMED = [
    {"layer": "dense", "name": "in", "units": 2},
    {"layer": "batch_norm", "name": "norm", "momentum": 0.75},
    {"layer": "flatten"},
    {"layer": "dense", "name": "out", "units": 3},
]


def shares(x, workers):
    """Consecutive runs, as even as can be, of which the first are the longer."""
    return [share for share in np.array_split(x, workers) if len(share)]


@pytest.mark.parametrize(
    ("flags", "parts", "shape"),
    [
        ("--mode async", 1, (3,)),
        ("--workers 3 --ps 2", 1, (2, 3, 2)),
        ("--workers 3 --ps colocated", 1, (3,)),
        ("--workers 3 model.norm.synchronized=false", 3, (2, 3)),
    ],
)
def test_batch_norm_follows_its_rule(flags, parts, shape):
    """Statistics are taken over so many parts of a batch. The last leaves a worker no example."""
    data, validation = write_job(NORMED, 10, shape, batch_size=8)
    start = write_weights(
        {"in/kernel": (shape[-1], 2), "in/bias": (2,), "norm/gamma": (2,), "norm/beta": (2,)}
        | {"out/kernel": (np.prod((*shape[:-1], 2)), 3), "out/bias": (3,)}
    )
    skip = "train.init_skip=[norm/moving_mean,norm/moving_variance]"
    train(f"{flags} {IN_ORDER} train.init_from=start.h5 {skip}")

    def rows_of(share):
        return share.reshape(-1, 2)

    def classify(w, x, data):
        return cross_entropy(dense(w, "out", x.reshape(len(x), -1)), data["y"])

    inputs = {}  # of the layer, in each step

    def loss(w, batch):
        x = dense(w, "in", batch["x"])
        if len(x) != len(inputs.get(len(inputs) - 1, [])):  # long and short batches take turns
            inputs[len(inputs)] = x
        normed = [
            normalized(w, "norm", share, rows_of(share).mean(0), rows_of(share).var(0))
            for share in shares(x, parts)
        ]
        return classify(w, np.concatenate(normed), batch)

    want, losses = reference.train(loss, start, data, SGD, 8, 2)
    mean, variance = 0, 1
    for x in inputs.values():
        mean, variance = 0.75 * mean, 0.75 * variance
        for share in shares(x, parts):
            rows, weight = rows_of(share), 0.25 * len(share) / len(x)
            mean += weight * rows.mean(0)
            variance += weight * rows.var(0, ddof=1)
    want |= {"norm/moving_mean": mean, "norm/moving_variance": variance}
    assert_close(weights(), want)
    assert [line["loss"] for line in log()] == pytest.approx(losses, abs=TOLERANCE)
    x = by_moving_statistics(want, "norm", dense(want, "in", validation["x"]))
    val_loss = classify(want, x, validation)
    assert summary()["metrics"]["val_loss"] == pytest.approx(val_loss, abs=TOLERANCE)


def test_a_large_mean_does_not_swamp_the_variance_across_workers():
    write_job([NORMED[1] | {"momentum": 0}, NORMED[-1]], 2, (1,), batch_size=2)
    write_h5("train.h5", {"x": np.array([[1e5 - 0.5], [1e5 + 0.5]], "f4"), "y": np.arange(2)})
    train("--workers 2")
    assert weights()["norm/moving_mean"] == 1e5
    assert weights()["norm/moving_variance"] == pytest.approx(0.5, rel=1e-5)


@pytest.mark.parametrize(
    "flags", ["--mode async", "train.backup_workers=1", "model.norm.synchronized=false"]
)
def test_a_share_with_one_value_for_each_channel_is_refused(flags):
    write_job(NORMED, 10, (3,), batch_size=5)
    result = train(f"--workers 3 {flags}", status=2)
    assert_one_message(result, 'layer "norm"', "one value for each channel", "batch_size to 6")


# ---- Noise ----

FLIP = {"layer": "random_flip"}
SHIFT = {"layer": "random_translation", "height_factor": 0.2, "width_factor": 0.2}
DROPOUT = {"layer": "dropout", "rate": 0.5}


def seen_through(layers, x, flags=""):
    """Return the sum over the steps of the mean example that came out of `layers`.

    The target is so far away that the gradient of a weight is just its input.
    """
    shutil.rmtree(RUN, ignore_errors=True)
    write_h5("train.h5", {"x": x.astype("f4"), "y": np.full(len(x), 2.0**40)})
    counter = {"units": 1, "use_bias": False, "kernel_initializer": "zeros"}
    model = [layers[0] | {"input": "x"}, *layers[1:], "flatten"]
    write_config(
        {
            "data": {"train": "train.h5"},
            "model": [*model, {"layer": "dense", "name": "tally", **counter}],
            "loss": {"type": "mean_squared_error", "target": "y"},
            "optimizer": {"type": "sgd", "learning_rate": 2.0**-41},
            "train": {"batch_size": len(x), "epochs": 1},
        }
    )
    train(flags)
    return weights()["tally/kernel"].reshape(x.shape[1:])


def test_masks_differ_between_steps_workers_layers_and_seeds():
    one = np.ones((1, 200))
    first = seen_through([DROPOUT], one)
    assert set(first) == {0, 2}
    assert set(seen_through([DROPOUT], one, "train.epochs=2")) == {0, 2, 4}
    assert set(seen_through([DROPOUT], np.ones((2, 200)), "--workers 2")) == {0, 1, 2}
    assert set(seen_through([DROPOUT], one, "seed=9") + first) == {0, 2, 4}
    assert 0 < np.count_nonzero(seen_through([DROPOUT, DROPOUT], one)) < np.count_nonzero(first)


def test_flips_and_shifts_go_the_way_they_are_told():
    image = np.arange(32.0).reshape(4, 8)
    mean = seen_through([FLIP | {"mode": "horizontal"}], np.tile(image, (64, 1, 1)))
    assert np.array_equal(mean.mean(1), image.mean(1))
    assert np.ptp(mean[0]) < 7 / 2  # which fails for fewer than 17 flips, or more than 47

    exactly = {"height_factor": [0.3, 0.3], "width_factor": [-0.25, -0.25]}
    shift = SHIFT | exactly | {"fill_mode": "wrap", "interpolation": "nearest"}
    assert np.array_equal(seen_through([shift], image[None]), np.roll(image, (1, -2), (0, 1)))


def test_evaluation_has_no_noise():
    model = [FLIP, SHIFT, DROPOUT, "flatten", {"layer": "dense", "name": "out", "units": 3}]
    _, validation = write_job(model, 8, (4, 5), batch_size=4)
    train()
    logits = dense(weights(), "out", validation["x"].astype("f8").reshape(-1, 20))
    want = cross_entropy(logits, validation["y"])
    assert summary()["metrics"]["val_loss"] == pytest.approx(want, abs=TOLERANCE)


def test_same_bits_on_any_servers_and_threads_and_after_resuming():
    model = [
        FLIP,
        SHIFT,
        {"layer": "conv2d", "filters": 8, "kernel_size": 3, "activation": "relu"},
        {"layer": "conv2d", "filters": 16, "kernel_size": 3, "kernel_regularizer": "l2"},
        {"layer": "batch_norm", "name": "norm"},
        {"layer": "flatten"},
        {"layer": "batch_norm", "name": "wide"},  # whose variables are large enough to be cut
        DROPOUT,
        {"layer": "dense", "units": 3},
    ]
    write_job(model, 13, (50, 50), batch_size=6, optimizer={"type": "adam"})
    train("--workers 2 --threads 1 --ps 1 --out unbroken")
    for run, flags in enumerate(["--threads 1 --ps 3", "--threads 2 --ps colocated"]):
        train(f"--workers 2 {flags} --out {run}")
        assert_same_bits(weights(str(run)), weights("unbroken"))
    train("--workers 2 --threads 1 --ps 3 train.steps=2")
    assert "resuming from step 2" in train("--workers 2 --threads 1 --ps colocated").stderr
    assert_same_bits(weights(), weights("unbroken"))
    assert summary()["metrics"]["val_loss"] == summary("unbroken")["metrics"]["val_loss"]


# ---- Mistakes, and the ready configs ----


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ([{"layer": "flatten"}, SAME], "images are [batch, height, width, channels]"),
        ([{"layer": "max_pool", "pool_size": [2, 6]}], "width is 6, but the images' is only 5"),
        ([SAME | {"kernel_size": [1, 2, 3]}], "from 1 to 2 items"),
        ([SAME | {"padding": "full"}], "valid or same"),
        ([SAME | {"kernel_regularizer": {"l2": -1}}], "of at least 0"),
        ([DROPOUT | {"rate": 1}], "below 1"),
        ([SHIFT | {"width_factor": [0.2, 0.1]}], "from the lower end to the upper"),
        ([{"layer": "batch_norm", "axis": 1}], "only the last axis"),
        ([SAME, SAME | {"share": "conv2d"}], "has shape [3,3,1,2], not [3,3,2,2]"),
        ([SAME, SAME | {"share": "conv2d", "trainable": False}], "so set it there"),
        ([SAME, SAME | {"share": "conv2d", "kernel_regularizer": "l2"}], "so set it there"),
    ],
)
def test_mistakes_are_named(model, message):
    write_job(model, 4, (4, 5), batch_size=2)
    assert_one_message(train(status=2), "job.yaml:", message)


@pytest.mark.parametrize("name", ["fashion-cnn", "fashion-best"])
def test_the_ready_configs_make_plans(name):
    assert "conv2/kernel" in rankflow("plan", ROOT / f"configs/{name}.yaml").stdout


@pytest.mark.slow
@pytest.mark.parametrize(("name", "least"), [("fashion-cnn", 0.89), ("fashion-best", 0.934)])
def test_the_ready_configs_reach_their_accuracy(name, least, monkeypatch):
    monkeypatch.setattr("harness.DEADLINE", 3 * 3600)
    rankflow("train", ROOT / f"configs/{name}.yaml", "--out", RUN)
    assert summary()["metrics"]["val_accuracy"] >= least
