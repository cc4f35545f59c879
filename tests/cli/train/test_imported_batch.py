"""Imported graphs that couple examples or have custom gradients, against what TensorFlow trained in
tests/interop/tensorflow/make_batch_graphs.py."""

import numpy as np
import pytest
from harness import DATA, rankflow
from training import assert_one_message, summary, train, weights, write_config, write_h5

STORED = dict(np.load(DATA / "graphs/batch.npz"))


def write_job(loss, validation=None, **keys):
    """Batches of 7, 7 and 1 give uneven shares, and then empty ones."""
    write_h5("data.h5", {name: STORED[name] for name in "xy"})
    model = {"graph": str(DATA / "graphs/batch.meta"), "inputs": ["x"], "targets": ["y"]}
    model |= {"output": "out", "loss": loss, "training": {"updates": []}}
    write_config(
        {
            "data": {"train": "data.h5", "validation": validation},
            "model": model | keys,
            "optimizer": {"type": "sgd", "learning_rate": 0.05},
            "train": {"batch_size": 7, "epochs": 1, "shuffle": False},
        }
    )


def plan(*flags, status=0):
    return rankflow("plan", "job.yaml", *flags, status=status)


STATISTICS = {"output": "inferred", "training": {"output": "normalized"}}


@pytest.mark.parametrize(
    ("name", "keys", "flags"),
    [
        ("statistics", STATISTICS, ""),
        ("statistics", STATISTICS, "--workers 3 --ps 2"),
        ("gradients", {}, ""),
        ("masked", {"loss_reduction": "mean"}, "--workers 2"),
        ("penalized", {"loss_reduction": "sum"}, "--workers 2"),
        ("divided", {"loss_reduction": "mean"}, "--workers 2"),
        ("apart", {}, "--workers 2"),
    ],
)
def test_variables_are_tensorflows(name, keys, flags):
    write_job(f"loss/{name}", **keys)
    train(flags)
    want = {key.split(":")[1]: STORED[key] for key in STORED if key.startswith(f"{name}:")}
    assert want and ("keras/moving_mean" in want) == (name == "statistics")
    got = weights()
    for key, value in want.items():
        np.testing.assert_allclose(got[key], value, rtol=1e-4, atol=1e-5, err_msg=key)


@pytest.mark.parametrize(
    ("loss", "keys", "parts"),
    [
        ("loss/scaled_sum", {}, ["is a sum", "loss_reduction"]),
        ("loss/scaled_sum", {"loss_reduction": "mean"}, ["is a sum"]),
        ("loss/sum_over_size", {"loss_reduction": "sum"}, ["is a mean"]),
        ("loss/penalized", {}, ["size of the batch", "loss_reduction"]),
        ("custom", {"targets": None}, ["IdentityN", "custom gradient", "tf.stop_gradient"]),
        ("overridden", {"targets": None}, ['custom gradient "Neg"']),
        ("loss/masked", {"output": "inferred", "training": None}, ["keras/moving_", "updates"]),
    ],
)
def test_what_cannot_be_right_is_refused(loss, keys, parts):
    write_job(loss, **keys)
    assert_one_message(plan(status=2), *parts)


@pytest.mark.parametrize(
    ("name", "op"),
    [
        ("largest", "Max"),
        ("pairs", "MatMul"),
        ("running", "Cumsum"),
        ("mirrored", "StridedSlice"),
        ("first", "StridedSlice"),
        ("interleaved", "Reshape"),
        ("time_major", "Reshape"),
        ("misaligned", "Mul"),
        ("partners", "GatherV2"),
        ("smoothed", "AvgPool"),
        ("rolled", "Roll"),
        ("ranked", "TopKV2"),
        ("replaced", "TensorScatterUpdate"),
        ("overwritten", "TensorStridedSliceUpdate"),
        ("diagonal", "MatrixDiagPartV3"),
    ],
)
def test_other_couplings_need_one_worker_or_consent(name, op):
    write_job(f"loss/{name}")
    assert_one_message(plan("--workers", "2", status=2), f"({op}) couples", "synchronized")
    plan()
    plan("--workers", "2", "--set", "model.training.synchronized=false")


@pytest.mark.parametrize(
    ("loss", "keys", "node"),
    [
        ("masked", {"loss_reduction": "mean"}, "loss/masked"),
        ("statistics", STATISTICS, "AssignAdd"),
    ],
)
def test_micro_batches_that_would_change_a_result_need_consent(loss, keys, node):
    write_job(f"loss/{loss}", **keys)
    parts = "--set=train.micro_batch=4"
    assert_one_message(plan(parts, status=2), node, "needs the whole batch at once")
    plan(parts, "--set=model.training.synchronized=false")


def test_a_share_needs_more_than_one_value():
    write_job("loss/statistics", **STATISTICS)
    assert_one_message(plan("--workers", "4", "--mode", "async", status=2), "one value", "8 or")
    plan("--workers", "3", "--mode", "async")


def test_a_root_of_a_mean_validates_alike_on_any_workers():
    x, y = np.random.default_rng(0).normal(1, size=(2, 1200, 3)).astype("f4")
    write_h5("validation.h5", {"x": x, "y": y})
    write_job("loss/masked", "validation.h5", loss_reduction="mean")
    train("--workers 2")
    errors, mask = ((x @ weights()["w"] - y) ** 2).reshape(3, -1), (y > 1).reshape(3, -1)
    want = np.sqrt(1 + (errors * mask).sum(1) / (mask.sum(1) + 1)).mean()
    assert summary()["metrics"]["val_loss"] == pytest.approx(want, rel=1e-5)


@pytest.mark.parametrize("name", ["sum_over_size", "gradients"])
def test_a_plain_mean_costs_no_messages(name):
    def traffic(*flags):
        return plan("--workers", "2", "--ps", "1", *flags).stdout

    write_job(f"loss/{name}")
    assert traffic() == traffic("--set", "model.training.synchronized=false")
