"""Backup workers, and the staleness of async and ssp."""

import os
import signal
import threading
import time
from contextlib import contextmanager, suppress

import numpy as np
import pytest
from harness import finish
from training import (
    ENDLESS,
    assert_one_message,
    assert_same_bits,
    checkpoint_steps,
    log,
    logged_step,
    pids,
    summary,
    tally,
    train,
    wait_until,
    weights,
    write_config,
    write_h5,
    write_mlp,
    write_tally,
)


@contextmanager
def slowed(pid):
    """Let the rank run for a tenth of the time."""
    done = threading.Event()

    def throttle():
        with suppress(ProcessLookupError):
            while not done.wait(0.002):
                os.kill(pid, signal.SIGSTOP)
                time.sleep(0.018)
                os.kill(pid, signal.SIGCONT)

    thread = threading.Thread(target=throttle)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def run_for(process, steps):
    target = logged_step() + steps
    wait_until(lambda: logged_step() >= target or process.poll() is not None)


def stop(process):
    process.terminate()
    finish(process, 75)


# ---- Backup workers ----


@pytest.mark.parametrize("servers", ["2", "colocated"])
def test_each_step_takes_the_same_quorum_on_every_shard(servers):
    """Weight i tells whether example i counted. Every step's shares lie on all the servers."""
    examples, batch, share = 3072, 12, 4
    write_tally(examples, batch_size=batch, epochs=1, backup_workers=1)
    config_order = np.random.default_rng(0).permutation(examples)
    write_h5(
        "train.h5",
        {"x": np.eye(examples, dtype="u1")[config_order], "y": np.full(examples, 2.0**40)},
    )
    train(f"--workers 3 --ps {servers} train.shuffle=false checkpoint.every_steps=100")

    counted = tally()[config_order].reshape(-1, 3, share) * 2 * share
    assert set(np.unique(counted)) == {0, 1}  # a mean over the two shares that came
    assert (counted == counted[:, :, :1]).all()
    assert (counted[:, :, 0].sum(1) == 2).all()
    assert summary()["global_step"] == examples // batch
    assert summary()["dropped_examples"] == examples // 3
    assert checkpoint_steps() == [100, 200, 256]


def test_backups_with_tables_batch_norm_and_clipping():
    random = np.random.default_rng(1)
    ids = random.integers(0, 600, 3000)
    write_h5("train.h5", {"id": ids, "y": ids % 3})
    write_config(
        {
            "data": {"train": "train.h5", "validation": 0.1},
            "model": [
                {"layer": "embedding", "input": "id", "input_dim": 600, "output_dim": 8},
                {"layer": "batch_norm", "momentum": 0.9},
                {"layer": "dense", "units": 3},
            ],
            "loss": {"type": "softmax_cross_entropy", "target": "y"},
            "metrics": ["accuracy"],
            "optimizer": {"type": "adam", "learning_rate": 0.02, "global_clipnorm": 1},
            "train": {"batch_size": 100, "epochs": 8, "backup_workers": 1},
        }
    )
    train("--workers 3 --ps 2")
    assert summary()["metrics"]["val_accuracy"] > 0.9
    assert [line["epoch"] for line in log() if "val_loss" in line["metrics"]] == list(range(1, 9))


def test_a_batch_smaller_than_the_quorum_counts_once_and_spoils_no_statistics():
    """Workers without examples are the quickest, and their batch statistics would be NaN."""
    model = [{"layer": "reshape", "input": "x", "shape": [-1, 1]}, "batch_norm", "flatten"]
    model += [{"layer": "dense", "units": 3}]
    write_mlp(20, model=model, train={"batch_size": 1, "epochs": 2, "log_every": 1})
    train("--threads 1 --out alone")
    train("--threads 1 --workers 3 --ps 1 train.backup_workers=1")
    assert summary()["dropped_examples"] == 0
    assert [line["loss"] for line in log()] == [line["loss"] for line in log("alone")]
    assert np.isfinite(summary()["metrics"]["val_loss"])


@pytest.mark.parametrize("straggler", [0, 2])
def test_the_others_go_on_without_a_slow_worker(running, straggler):
    """Worker w's share is always the unit vector w, so weight w counts its steps."""
    examples = 30000
    x = np.eye(3, dtype="u1")[np.arange(examples) % 3]
    write_tally(3, batch_size=3, shuffle=False, backup_workers=1)
    write_h5("train.h5", {"x": x, "y": np.full(examples, 2.0**40)})
    process = running(f"--workers 3 --ps 1 {ENDLESS} checkpoint.every_steps=0")
    with slowed(pids()[straggler]):
        run_for(process, 20 * logged_step() + 500)
        stop(process)
    steps_taken = 2 * tally()
    assert steps_taken.sum() == 2 * summary()["global_step"]
    assert steps_taken[straggler] == steps_taken.min() < summary()["global_step"] / 2

    train(f"--workers 2 train.backup_workers=0 train.steps={summary()['global_step'] + 1}")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--workers 1", "leaves none of the 1 worker"),
        ("--workers 2 --mode ssp", "is for the mode sync, not ssp"),
    ],
)
def test_backups_that_cannot_be(flags, message):
    write_mlp()
    assert_one_message(train(f"train.backup_workers=1 {flags}", status=2), message)


# ---- Staleness ----


@pytest.mark.parametrize(("mode", "bound"), [("ssp", 0), ("ssp", 2), ("async", 2)])
def test_only_ssp_waits_for_a_slow_worker(running, mode, bound):
    """Measured apart from the report: a step's loss tells how many updates its worker has read.

    Every example is x = 1 with a far target, so each update adds 1 to the one weight, and the
    mean absolute error of a logged step is the target less the weight that was read.
    """
    target = 2.0**16
    write_h5("train.h5", {"x": np.ones((1000, 1), "f4"), "y": np.full(1000, target, "f4")})
    counter = {"units": 1, "use_bias": False, "kernel_initializer": "zeros"}
    write_config(
        {
            "data": {"train": "train.h5"},
            "model": [{"layer": "dense", "name": "tally", "input": "x", **counter}],
            "loss": {"type": "mean_squared_error", "target": "y"},
            "metrics": ["mae"],
            "optimizer": {"type": "sgd", "learning_rate": 1, "clipvalue": 1},
            "train": {"batch_size": 2, "steps": 60000, "log_every": 1, "staleness": bound},
            "checkpoint": {"every_steps": 0},
        }
    )
    process = running(f"--workers 2 --ps 1 --mode {mode}")
    with slowed(pids()[1]):
        run_for(process, 300)
        stop(process)
    assert tally()[0] == summary()["global_step"]

    seen = summary()["staleness"]
    if mode == "async":
        assert seen["max"] > bound and 0 < seen["mean"] < seen["max"]
        return
    assert seen["max"] == bound and seen["mean"] <= bound
    lines = log()[:-1]
    assert len(lines) > 50
    for line in lines:  # all rounds before the last `bound` had been applied
        assert target - line["metrics"]["mae"] >= ((line["step"] - 1) // 2 - bound) * 2, line


def test_ssp_meets_for_timed_saves_while_a_worker_waits(running):
    write_tally(40, batch_size=6, staleness=0)
    process = running(f"--workers 3 --ps 1 --mode ssp {ENDLESS} checkpoint.every_seconds=0.02")
    with slowed(pids()[2]):
        wait_until(lambda: len(checkpoint_steps()) >= 3)
        stop(process)


def test_ssp_counts_batches_that_have_fewer_steps_than_there_are_workers():
    """Each batch is one step, so with no staleness nothing may overlap."""
    write_mlp(20, optimizer={"type": "sgd", "learning_rate": 0.1})
    flags = "--threads 1 --mode ssp train.staleness=0 train.batch_size=1"
    train(f"{flags} --out alone")
    train(f"{flags} --workers 3")
    assert_same_bits(weights(), weights("alone"))
