"""When a run saves, what it keeps, and when it stops early."""

import json
import os
import time

import h5py
import numpy as np
import pytest
from harness import finish, rankflow
from training import (
    ENDLESS,
    RUN,
    assert_one_message,
    assert_same_bits,
    checkpoint_steps,
    classes,
    log,
    read_group,
    snapshot,
    start_training,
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

# One weight, which grows by 1 in each epoch of 2 steps. So val_mae is |epoch - best_epoch|.
STEPS = 2


def write_valley(best_epoch=4, checkpoint=None, **train_keys):
    write_h5("train.h5", {"x": np.ones((STEPS, 1), "f4"), "y": np.full(STEPS, 2.0**40)})
    write_h5("validation.h5", {"x": np.ones((3, 1), "f4"), "y": np.full(3, float(best_epoch))})
    counter = {"units": 1, "use_bias": False, "kernel_initializer": "zeros"}
    write_config(
        {
            "data": {"train": "train.h5", "validation": "validation.h5"},
            "model": [{"layer": "dense", "name": "w", "input": "x", **counter}],
            "loss": {"type": "mean_squared_error", "target": "y"},
            "metrics": ["mae"],
            "optimizer": {"type": "momentum", "momentum": 0, "learning_rate": 2.0**-42},
            "train": {"batch_size": 1, "epochs": 10, **train_keys},
            "checkpoint": checkpoint or {},
        }
    )


def epoch_in(path):
    return read_group(RUN / path, "variables")["w/kernel"].item()


def saved_epochs():
    return [step / STEPS for step in checkpoint_steps()]


def test_period_counts_epochs_from_the_runs_start():
    write_valley(checkpoint={"period": 3, "verbose": 1})
    assert "saving step 6 to" in train("train.epochs=4").stderr
    assert "saving step" not in train("checkpoint.verbose=false").stderr
    assert saved_epochs() == [3, 4, 6, 9, 10]


@pytest.mark.parametrize("flags", ["", "--workers 3 --ps 1 --mode async"])
def test_every_seconds_saves_whole_steps(flags, running):
    write_tally(103, batch_size=1)
    policy = "checkpoint.every_steps=0 checkpoint.every_seconds=0.05 checkpoint.keep=1000000"
    began = time.monotonic()
    process = running(f"{flags} {policy} {ENDLESS}")
    wait_until(lambda: len(checkpoint_steps()) >= 3)
    process.terminate()
    finish(process, 75)
    assert len(checkpoint_steps()) <= 1 + (time.monotonic() - began) / 0.05
    for step in checkpoint_steps():
        visits = read_group(RUN / f"checkpoints/step-{step}/index.h5", "variables")["tally/kernel"]
        assert visits.sum() == step and np.ptp(visits) <= 1
    assert tally().sum() == summary()["global_step"]


@pytest.mark.parametrize(
    ("policy", "best", "saved"),
    [
        ({}, 4, [1, 2, 3, 4, 10]),
        ({"keep": 1, "every_steps": 3}, 4, [4, 10]),
        ({"period": 3, "monitor": "val_mae"}, 3, [3, 10]),
        ({"mode": "max"}, 10, [1, 8, 9, 10]),
        ({"save_weights_only": True}, 4, [10]),
    ],
)
def test_save_best_only_also_across_a_resume(policy, best, saved):
    write_valley(checkpoint={"save_best_only": True, **policy})
    train("--out unbroken")
    assert [step / STEPS for step in checkpoint_steps("unbroken")] == saved
    train("train.steps=11")
    train()
    assert (epoch_in("best.h5"), epoch_in("model.h5")) == (best, 10)
    assert (best in saved_epochs()) == (best in saved)


def test_auto_mode_raises_accuracy_and_a_new_goal_starts_afresh():
    write_mlp(checkpoint={"save_best_only": True, "monitor": "val_accuracy", "verbose": 1})
    assert "improved from" in train("train.epochs=12").stderr
    scores = {line["step"]: line["metrics"].get("val_accuracy", 0) for line in log()}
    best = json.loads(rankflow("eval", RUN / "best.h5", "--json").stdout)
    assert best["global_step"] == max(scores, key=scores.get) > 13
    assert best["metrics"]["accuracy"] == max(scores.values())

    train("train.epochs=13 checkpoint.monitor=val_loss checkpoint.mode=max")
    with h5py.File(RUN / "best.h5") as file:
        assert file.attrs["global_step"] == 13 * 13


def test_save_weights_only_keeps_one_checkpoint_to_resume_from():
    write_valley(checkpoint={"save_weights_only": True, "period": 2, "keep": 3})
    train("train.epochs=6")
    assert "resuming from step 12" in train().stderr
    assert saved_epochs() == [10]
    assert sorted(os.listdir(RUN / "weights")) == ["step-12.h5", "step-16.h5", "step-20.h5"]
    assert epoch_in("weights/step-16.h5") == 8
    with h5py.File(RUN / "weights/step-16.h5") as file:
        assert "optimizer" not in file


# val_mae is 3, 2, 1, 0, 1, 2, ...
STOPS = [
    ({}, 5, 4),
    ({"patience": 3}, 7, 4),
    ({"patience": 7}, 10, 4),
    ({"patience": 2, "min_delta": 1.5}, 5, 3),
    ({"patience": 2, "start_from_epoch": 5}, 8, 6),
    ({"patience": 3, "baseline": -1}, 5, 4),
    ({"patience": 2, "mode": "max"}, 3, 1),
]


@pytest.mark.parametrize(("keys", "last", "best"), STOPS)
def test_early_stopping(keys, last, best):
    stopping = {"monitor": "val_mae", "restore_best_weights": True, **keys}
    write_valley(early_stopping=stopping, checkpoint={"keep": 1, "every_steps": 1})
    result = train()
    assert ("stopping early" in result.stderr) == (last < 10)
    assert (summary()["finished"], summary()["global_step"]) == (True, STEPS * last)
    assert epoch_in("model.h5") == best
    assert summary()["metrics"]["val_mae"] == abs(best - 4)
    assert [line["metrics"]["val_mae"] for line in log()] == [abs(e - 3) for e in range(last)]


def test_a_run_that_stopped_early_is_finished_until_its_end_is_changed():
    write_valley(early_stopping={"patience": 2})
    for _ in range(STEPS * 6 - 1):  # one step in each launch
        train("train.max_time=1e-9", status=75)
    train("train.max_time=1e-9")
    assert epoch_in("model.h5") == 6
    before = snapshot(RUN)
    assert "Already finished at step 12" in train().stdout
    assert snapshot(RUN) == before
    train("train.early_stopping.patience=4")
    assert epoch_in("model.h5") == 8


@pytest.mark.parametrize("mode", ["sync", "async", pytest.param("ssp", marks=pytest.mark.slow)])
def test_workers_stop_together_and_the_run_stands_for_its_best_weights(mode):
    write_valley(early_stopping={"patience": 2, "restore_best_weights": True}, epochs=10**9)
    train(f"--workers 2 --ps 1 --mode {mode} checkpoint.save_best_only=true")
    assert (summary()["global_step"], epoch_in("model.h5"), epoch_in("best.h5")) == (12, 4, 4)
    assert json.loads(rankflow("eval", RUN, "--json").stdout)["metrics"]["mae"] == 0


@pytest.mark.slow
def test_backup_workers_stop_together_too():
    write_valley(early_stopping={"patience": 2, "restore_best_weights": True}, epochs=10**9)
    write_h5("train.h5", {"x": np.ones((3 * STEPS, 1), "f4"), "y": np.full(3 * STEPS, 2.0**40)})
    train("--workers 3 --ps 1 train.batch_size=3 train.backup_workers=1")
    assert (summary()["global_step"], epoch_in("model.h5")) == (12, 4)


def test_the_policy_changes_no_bit():
    write_mlp(train={"batch_size": 32, "epochs": 3})
    train("--out plain")
    train("checkpoint.save_best_only=true checkpoint.every_seconds=1e-9 train.early_stopping={}")
    assert_same_bits(weights(), weights("plain"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("checkpoint.save_best_only=true checkpoint.monitor=val_acuracy", '"val_accuracy"'),
        ("train.early_stopping.patience=1 data.validation=null", "needs data.validation"),
        ("train.early_stopping.patiense=1", '"patience"'),
        ("checkpoint.verbose=2", "0, 1, true or false"),
        ("checkpoint.period=0", "checkpoint.period"),
    ],
)
def test_a_bad_policy_is_refused(flags, message):
    write_mlp()
    assert_one_message(train(flags, status=2), message)
    assert not RUN.exists()


# ---- Stopping during an evaluation ----


def evaluations(run=RUN):
    return [(line["step"], line["metrics"]["val_loss"]) for line in log(run)]


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_the_time_limit_breaks_off_an_evaluation_and_the_next_launch_makes_it(workers):
    write_mlp(8, checkpoint={"save_best_only": True, "keep": 1})  # one step in each epoch
    write_h5("validation.h5", classes(3000))
    flags = f"--workers {workers} --threads 1"
    train(f"{flags} --out unbroken")
    for step in (1, 2, 3):
        train(f"{flags} train.max_time=1e-9", status=75)
        assert summary()["global_step"] == step
        assert evaluations() == evaluations("unbroken")[: step - 1]
    train(f"{flags} train.max_time=1e-9")
    assert evaluations() == evaluations("unbroken")
    assert summary()["metrics"] == summary("unbroken")["metrics"]
    for name in ("model.h5", "best.h5"):
        assert_same_bits(
            read_group(RUN / name, "variables"), read_group(f"unbroken/{name}", "variables")
        )


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags", ["--mode sync", "--mode async", "--mode async checkpoint.period=1"]
)
def test_a_signal_breaks_off_a_long_evaluation(flags):
    write_mlp(2, units=2048, train={"batch_size": 2, "epochs": 10**9})
    write_h5("validation.h5", classes(1_000_000))
    flags += " --workers 2"
    process = start_training(flags)
    try:
        wait_until((RUN / "ranks.json").exists)
        time.sleep(0.2)
    finally:
        process.terminate()
    finish(process, 75)
    assert log() == []
    step = summary()["global_step"]
    train(f"{flags} train.steps={step + 1}")
    assert [line[0] for line in evaluations()] == [step, step + 1]


def test_a_quiet_run_stops_early_in_silence():
    write_valley(early_stopping={"patience": 2, "restore_best_weights": True})
    assert train("--quiet").stderr == ""
    assert summary()["stopped_early"]
