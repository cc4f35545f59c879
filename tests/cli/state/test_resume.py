"""The same bits on any layout, stopping and resuming, and starting from other weights."""

import json
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from harness import OPEN_MPI, finish, rankflow
from training import (
    ENDLESS,
    MLP_SHAPES,
    RUN,
    assert_one_message,
    assert_same_bits,
    checkpoint_steps,
    is_alive,
    log,
    logged_step,
    pids,
    snapshot,
    summary,
    tally,
    train,
    wait_until,
    weights,
    write_mlp,
    write_tally,
    write_weights,
)


def write_sharded_mlp():
    write_mlp(features=131, units=257)  # a kernel that is large enough to be cut


def test_same_bits_on_any_servers_and_run_after_run():
    write_sharded_mlp()
    for run, servers in enumerate(["1", "1", "3", "colocated"]):
        train(f"--workers 2 --threads 1 --ps {servers} --out {run}")
        assert_same_bits(weights(str(run)), weights("0"))
    assert len(list(Path("2").glob("checkpoints/step-39/shard-*.h5"))) == 3
    train("--workers 2 --threads 1 --ps 1 --out reseeded seed=4")
    assert np.any(weights("reseeded")["fc/kernel"] != weights("0")["fc/kernel"])


def test_same_bits_after_resuming_on_other_servers():
    write_sharded_mlp()
    train("--workers 2 --threads 1 --ps 1 --out unbroken")
    train("--workers 2 --threads 1 --ps 3 train.steps=17")
    shutil.copytree(RUN, "copy")
    assert "resuming from step 17" in train("--workers 2 --threads 1 --ps colocated").stderr
    assert_same_bits(weights(), weights("unbroken"))
    assert (summary()["global_step"], summary()["examples"]) == (39, 3 * 103 - (103 + 4 * 8))

    train("--workers 3 --ps 2 --out copy")
    for name, value in weights("unbroken").items():  # other workers only round differently
        np.testing.assert_allclose(weights("copy")[name], value, rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    ("flags", "ranks", "receiver", "number"),
    [
        ("--workers 2 --ps 1", None, "launcher", signal.SIGINT),
        ("--workers 2 --ps 1", None, "server", signal.SIGTERM),
        ("--ps 1", 3, "launcher", signal.SIGUSR1),
        ("--workers 1", None, "launcher", signal.SIGTERM),
    ],
)
def test_a_signal_saves_and_stops(flags, ranks, receiver, number, running):
    write_mlp()
    process = running(f"{flags} {ENDLESS}", ranks=ranks)
    os.kill(process.pid if receiver == "launcher" else pids()[-1], number)
    result = finish(process, None)
    # Once Hydra has passed a signal on, it may drop the ranks' statuses.
    assert result.returncode in ((0, 75) if ranks and not OPEN_MPI else (75,)), result.stderr

    step = summary()["global_step"]
    assert f"Saved and stopped at step {step}" in result.stdout
    assert checkpoint_steps()[-1] == step and not summary()["finished"]
    rest = f"{flags} train.epochs=null train.steps={step + 20}"
    train(rest, ranks=ranks)
    train(f"{rest} --out unbroken", ranks=ranks)
    assert_same_bits(weights(), weights("unbroken"))


def test_max_time_stops_each_launch_after_at_least_one_step():
    write_mlp()
    for step in (1, 2):
        result = train("--workers 2 --json train.max_time=0.001", status=75)
        assert json.loads(result.stdout) == summary()
        assert summary()["global_step"] == step


def test_a_killed_run_leaves_no_rank_and_resumes_with_the_same_bits(running):
    write_mlp()
    flags = "--workers 2 --ps 1 checkpoint.every_steps=50 train.log_every=5"
    process = running(f"{flags} {ENDLESS}")
    wait_until(lambda: checkpoint_steps() and logged_step() > checkpoint_steps()[-1])
    process.kill()
    finish(process, None)
    wait_until(lambda: not any(map(is_alive, pids())))

    with open(RUN / "metrics.jsonl", "a") as file:
        file.write('{"step": 1, "epo')
    rest = f"{flags} train.epochs=null train.steps={logged_step() + 10}"
    train(rest)
    train(f"{rest} --out unbroken")
    assert_same_bits(weights(), weights("unbroken"))
    assert [line["step"] for line in log()] == [line["step"] for line in log("unbroken")]


def test_async_stops_without_gaps_and_resumes_in_either_mode(running):
    write_tally(103, batch_size=2, mode="async")  # each share is one example
    process = running(f"--workers 3 --ps 1 {ENDLESS}")
    process.terminate()
    finish(process, 75)
    step = summary()["global_step"]
    assert tally().sum() == step
    assert tally().max() - tally().min() <= 1

    epochs = step // 103 + 2
    train(f"--workers 2 train.epochs={epochs}")
    assert np.all(tally() == epochs)
    train(f"--workers 2 --mode sync train.batch_size=1 train.epochs={epochs + 1}")
    assert np.all(tally() == epochs + 1)


def test_async_goes_on_while_a_worker_is_paused(running):
    write_tally(103, batch_size=2, mode="async")
    process = running(f"--workers 2 --ps 1 checkpoint.every_steps=0 {ENDLESS}")
    os.kill(pids()[1], signal.SIGSTOP)
    try:
        paused_at = logged_step()
        wait_until(lambda: logged_step() > paused_at + 1000)  # ten epochs
    finally:
        os.kill(pids()[1], signal.SIGCONT)
    process.terminate()
    finish(process, 75)
    assert tally().sum() == summary()["global_step"]
    assert tally().max() - tally().min() <= 1


def test_checkpoints_are_periodic_and_the_oldest_go():
    write_mlp(checkpoint={"every_steps": 10, "keep": 3})
    train()
    assert sorted(os.listdir(RUN / "checkpoints")) == ["step-20", "step-30", "step-39"]


def test_a_finished_run_is_left_alone_until_it_is_made_longer():
    write_mlp()
    train()
    before = snapshot(RUN)
    result = train("--workers 2 --ps 1")
    assert "Already finished at step 39" in result.stdout and "val_accuracy" in result.stdout
    assert json.loads(train("--json").stdout) == summary()
    assert snapshot(RUN) == before

    finished = weights()
    (RUN / "model.h5").unlink()  # as if it were killed after its last checkpoint
    train()
    assert_same_bits(weights(), finished)
    train("train.epochs=4 optimizer.learning_rate=0.5")
    assert summary()["global_step"] == 52


def test_data_may_move_and_the_resolved_config_trains_alike():
    write_mlp()
    train("model.fc.units=9")
    rankflow("train", RUN / "config.yaml", "--out", "again")
    assert_same_bits(weights("again"), weights())
    assert (RUN / "config.yaml").read_text() == Path("again/config.yaml").read_text()

    os.rename("train.h5", "moved.h5")
    train("model.fc.units=9 data.train=moved.h5 train.epochs=4")
    assert summary()["examples"] == 103


def test_init_from_takes_any_model_and_yields_to_a_checkpoint():
    write_mlp()
    train("--out source")
    unmoved = "train.steps=1 optimizer.learning_rate=0"
    for run, model in enumerate(["source", "source/model.h5", "source/checkpoints/step-39"]):
        train(f"--out {run} {unmoved} train.init_from={model}")
        assert_same_bits(weights(str(run)), weights("source"))
        assert summary(str(run))["global_step"] == 1
    train("--out 0 train.steps=2 optimizer.learning_rate=0 train.init_from=gone.h5")
    assert_same_bits(weights("0"), weights("source"))


def test_init_skip_excuses_missing_and_misshapen_variables():
    write_mlp()
    shapes = MLP_SHAPES | {"out/kernel": (6, 4)}
    del shapes["out/bias"]
    start = write_weights(shapes)
    flags = "train.steps=1 optimizer.learning_rate=0 train.init_from=start.h5"
    assert_one_message(train(flags, status=2), "init_from", "out/kernel")
    assert_one_message(train(f"{flags} train.init_skip=out/kernel", status=2), "out/bias")
    assert_one_message(train(f"{flags} train.init_skip=out/bais", status=2), '"out/bias"')
    assert not RUN.exists()

    train(f"{flags} train.init_skip=[out]")
    assert np.array_equal(weights()["fc/kernel"], start["fc/kernel"])
    assert weights()["out/kernel"].shape == (6, 3)
