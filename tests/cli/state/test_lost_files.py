"""No command replaces a file that cannot be made again, and none loses its output unnoticed."""

import fcntl
import json
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from harness import RANKFLOW, finish, rankflow, run
from training import (
    ENDLESS,
    RUN,
    assert_one_message,
    checkpoint_steps,
    classes,
    snapshot,
    start_training,
    summary,
    train,
    wait_until,
    write_mlp,
)


@pytest.fixture
def finished():
    write_mlp(checkpoint={"save_best_only": True})
    np.save("new-a.npy", classes(4)["x"])
    np.save("new-b.npy", classes(3)["x"])
    train()


# ---- Outputs ----


def test_no_output_replaces_an_input_or_a_file_of_a_run(finished):
    os.symlink("job.yaml", "link.csv")
    os.link(RUN / "model.h5", "hard.h5")
    os.symlink(RUN, "latest")
    os.symlink("train.h5", "link.svg")
    Path("hosts.csv").write_text("localhost\n")
    before = snapshot(".")
    predict = ("predict", RUN, "--data", "new-*.npy", "--output")
    for *command, victim, title in [
        (*predict, "new-b.npy", "the data"),
        (*predict, "train.h5", "the data"),
        (*predict, "link.csv", "the config"),
        (*predict, "hard.h5", "the model"),
        (*predict, "latest/best.h5", "the model"),
        (*predict, "latest/summary.json", "a file of the run"),
        (*predict[:-1], "--hostfile", "hosts.csv", "--output", "hosts.csv", "the hostfile"),
        ("train", "job.yaml", "--hostfile", "hosts.csv", "--trace", "hosts.csv", "the hostfile"),
        ("watch", RUN, "--output", "link.svg", "the data"),
        ("export", RUN, "--format", "onnx", "--output", "validation.h5", "the data"),
        ("train", "job.yaml", "--out", "other", "--trace", "train.h5", "the data"),
        ("train", "job.yaml", "--out", "other", "--trace", "job.yaml", "the config"),
        ("train", "job.yaml", "--out", "other", "--trace", "other/summary.json", "the model or"),
        ("train", "job.yaml", "--out", "other", "--trace", RUN / "model.h5", "the model or"),
    ]:
        assert_one_message(rankflow(*command, victim, status=2), f"would replace {title}")
    assert snapshot(".") == before and not Path("other").exists()


def test_any_other_output_is_replaced_whole_and_nothing_beside_it(finished):
    Path("real.csv").write_text("old\n" * 1000)
    Path("real.csv").chmod(0o600)
    Path("real.csv.partial").write_text("the user's own")
    os.symlink("real.csv", "link.csv")
    predict = ("predict", RUN, "--data", "new-a.npy")
    rankflow(*predict, "--output", "link.csv")
    printed = rankflow(*predict).stdout
    assert Path("real.csv").read_text() == printed and Path("link.csv").is_symlink()
    assert Path("real.csv").stat().st_mode & 0o777 == 0o600
    assert Path("real.csv.partial").read_text() == "the user's own"
    assert rankflow(*predict, "--output", "/dev/stdout").stdout == printed

    Path("trace.json").write_text("old\n" * 10**6)
    train("--out traced --trace trace.json")
    assert json.loads(Path("trace.json").read_text())["traceEvents"]


def test_stdout_that_cannot_be_written_fails_several_ranks_as_it_does_one(finished):
    def fill():
        os.dup2(os.open("/dev/full", os.O_WRONLY), 1)

    def close():
        reader, writer = os.pipe()
        os.close(reader)
        os.dup2(writer, 1)

    for workers in (1, 2):
        full = rankflow("eval", RUN, "--workers", workers, preexec_fn=fill, status=1)
        assert "cannot write to standard output" in full.stderr
        words = ("predict", RUN, "--data", "new-a.npy", "--workers", workers)
        rankflow(*words, preexec_fn=close, status=-signal.SIGPIPE)


# ---- Run folders ----


def test_a_run_never_starts_afresh_over_a_model_or_a_strangers_files(finished):
    shutil.rmtree(RUN / "checkpoints")
    Path("mine").mkdir()
    Path("mine/summary.json").write_text("{}")
    before = snapshot(".")
    assert_one_message(train("seed=4", status=2), "model.h5 already exists", "train.init_from")
    assert_one_message(train("--out mine", status=2), "not a run folder", "summary.json")
    assert snapshot(".") == before


def test_a_finished_run_refuses_settings_that_would_give_another_result(finished):
    before = snapshot(RUN)
    for setting in ["optimizer.learning_rate=0.5", "train.batch_size=4", "train.epochs=2"]:
        assert_one_message(train(setting, status=2), setting.partition("=")[0])
    assert "Already finished" in train("checkpoint.keep=9 train.log_every=3").stdout
    assert snapshot(RUN) == before


@pytest.mark.parametrize(
    ("mode", "synchronized", "status"), [("sync", True, 0), ("sync", False, 2), ("async", True, 2)]
)
def test_a_finished_run_refuses_other_workers_where_they_change_it(mode, synchronized, status):
    layers = [
        {"layer": "batch_norm", "input": "x", "synchronized": synchronized},
        {"layer": "dense", "units": 3},
    ]
    write_mlp(model=layers, train={"batch_size": 8, "steps": 2, "mode": mode})
    train()
    result = train("--workers 2", status=status)
    assert "cluster.workers is 2" in result.stderr if status else "Already" in result.stdout


def test_of_two_jobs_that_start_together_one_owns_the_folder():
    write_mlp()
    jobs = [start_training(f"--quiet seed={seed}") for seed in (1, 2)]
    statuses = [finish(job, None).returncode for job in jobs]
    assert sorted(statuses) == [0, 2]
    assert f"seed: {statuses.index(0) + 1}\n" in (RUN / "config.yaml").read_text()


def test_a_job_stops_once_its_folder_is_replaced(running):
    write_mlp(checkpoint={"every_steps": 0})
    process = running(ENDLESS)
    RUN.rename("moved")
    RUN.mkdir()
    assert_one_message(finish(process, 1), "was removed, replaced or taken")
    assert not os.listdir(RUN)


def test_a_checkpoint_is_not_pruned_while_a_reader_holds_it(running):
    write_mlp(checkpoint={"every_steps": 20, "keep": 1})
    train()
    with open(RUN / "checkpoints/step-39/index.h5") as index:
        fcntl.flock(index, fcntl.LOCK_SH)
        running(f"--quiet {ENDLESS}")
        wait_until(lambda: checkpoint_steps()[-1] > 200)
        for reader in ("eval", "inspect"):
            rankflow(reader, RUN)
        assert 39 in checkpoint_steps()
    wait_until(lambda: 39 not in checkpoint_steps())


# ---- Unsaved training ----


def test_a_hangup_saves_and_stops_except_under_nohup(running):
    write_mlp(checkpoint={"every_steps": 0})
    process = running(ENDLESS, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL))
    process.send_signal(signal.SIGHUP)
    finish(process, 75)
    assert checkpoint_steps() == [summary()["global_step"]]
    assert "every_seconds: 540.0\n" in (RUN / "config.yaml").read_text()

    steps = summary()["global_step"] + 500
    script = 'trap "" HUP; "$@" & while kill -HUP $! 2>/dev/null; do sleep 0.01; done; wait $!'
    words = ("train", "job.yaml", "--set", f"train={{batch_size: 8, steps: {steps}}}")
    run("bash", "-c", script, "bash", RANKFLOW, *words)
    assert summary()["finished"]
