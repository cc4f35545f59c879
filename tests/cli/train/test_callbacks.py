"""The training loop from C, through tests/ranks/trainer.c."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from harness import run, run_rank_test
from training import (
    RUN,
    assert_same_bits,
    checkpoint_steps,
    classes,
    log,
    summary,
    tally,
    train,
    weights,
    write_h5,
    write_mlp,
    write_tally,
)


def run_trainer(workers=1, servers=0, **settings):
    """Return each worker's events."""
    env = {key.upper(): value for key, value in settings.items()} | {"SERVERS": str(servers)}
    run_rank_test("trainer", workers + servers if workers + servers > 1 else None, env)
    files = (Path(f"events-{worker}.jsonl") for worker in range(workers))
    return [[json.loads(line) for line in file.read_text().splitlines()] for file in files]


def only(kind, events):
    return [event for event in events if event["event"] == kind]


def test_every_worker_sees_every_step_and_epoch_of_the_same_run():
    write_mlp(cluster={"workers": 5, "threads": 1})
    first, second = run_trainer(2, 1)
    assert first == second
    expected = [("begin", 0, 0)]
    for epoch in (1, 2, 3):
        expected += [("step", 13 * epoch - 12 + i, epoch) for i in range(13)]
        expected += [("epoch", 13 * epoch, epoch)]
    assert [(e["event"], e["step"], e["epoch"]) for e in first] == [*expected, ("end", 39, 3)]
    assert [event["finished"] for event in first] == [0] * len(expected) + [1]
    assert not any("val_loss" in event for event in only("step", first))

    train("--workers 2 --out command")  # whose log has one line for each whole epoch
    assert_same_bits(weights(), weights("command"))
    for event, line in zip(only("epoch", first), log("command"), strict=True):
        for name, value in {"loss": line["loss"], **line["metrics"]}.items():
            assert event[name] == pytest.approx(value, rel=1e-6)


@pytest.mark.parametrize(("when", "step"), [("step 17", 17), ("epoch 14", 26), ("begin 0", 0)])
def test_one_worker_finishes_the_run(when, step):
    write_mlp()
    for events in run_trainer(2 if step == 17 else 1, stop=when):
        assert len(only("step", events)) == step
        assert events[-1]["finished"] and "val_loss" in events[-1]
    assert (summary()["finished"], summary()["global_step"]) == (True, step)
    assert run_trainer() == [[]]
    assert f"Already finished at step {step}" in train().stdout
    train("train.epochs=4")
    assert summary()["global_step"] == 52


def test_an_interrupted_run_goes_on_with_the_epochs_means():
    write_mlp()
    (before,) = run_trainer(suspend="step 17")
    assert not before[-1]["finished"] and not summary()["finished"]
    (after,) = run_trainer()
    Path("runs").rename("broken")
    (unbroken,) = run_trainer()
    assert before[:-1] + after[1:] == unbroken


def test_the_programs_locale_reaches_its_callbacks_but_no_file():
    if not shutil.which("localedef"):
        pytest.skip("there is no localedef to make a locale with")
    Path("numbers").write_text(
        'LC_NUMERIC\ndecimal_point ","\nthousands_sep ""\ngrouping -1\nEND LC_NUMERIC\n'
    )
    Path("charmap").write_text("CHARMAP\n<U0000>..<U007F> \\x00\nEND CHARMAP\n")
    run("localedef", "-c", "-f", "./charmap", "-i", "./numbers", "./comma", status=1)  # it warns
    write_mlp(optimizer={"type": "sgd", "learning_rate": 0.25})
    run_trainer(numbers="comma", locpath=str(Path.cwd()), suspend="step 17")
    run_trainer(numbers="comma", locpath=str(Path.cwd()))
    train("--out command")
    assert_same_bits(weights(), weights("command"))
    assert summary()["metrics"] == summary("command")["metrics"]
    assert log()[-1]["loss"] == log("command")[-1]["loss"]


def test_a_callbacks_error_ends_the_run():
    write_mlp()
    (events,) = run_trainer(fail="epoch 0")
    assert (events[-1]["event"], events[-1]["step"]) == ("epoch", 13)


def test_async_workers_meet_after_each_epoch_and_stop_without_gaps():
    write_tally(103, batch_size=2, epochs=10**9)  # each share is one example
    first, second = run_trainer(2, 1, stop="step 250", setting="train.mode=async")
    last = summary()["global_step"]
    steps = [event["step"] for event in only("step", first + second)]
    assert sorted(steps) == list(range(1, last + 1))
    asked_at = next(event["step"] for event in only("step", second) if event["step"] >= 250)
    assert last <= asked_at + 2 * 64
    assert only("epoch", first) == only("epoch", second)
    assert [event["step"] for event in only("epoch", first)] == list(range(103, last + 1, 103))
    assert tally().sum() == last and np.ptp(tally()) <= 1


@pytest.mark.parametrize(
    ("odd", "refusal"),
    [
        ("optimizer.learning_rate=0.5", "different configs: rank 2"),
        ("seed=7", '"seed: 7"'),
        ("data.train=other.h5", "different data: rank 2"),
    ],
)
def test_workers_with_different_jobs_create_no_trainer(odd, refusal):
    write_mlp()
    write_h5("other.h5", classes(103, seed=5))
    run_trainer(3, odd=odd, refusal=refusal)
    assert not RUN.exists()


def test_a_worker_may_have_its_own_copy_of_the_data():
    write_mlp()
    shutil.copy("train.h5", "copy.h5")
    run_trainer(2, odd="data.train=copy.h5")
    assert summary()["finished"]


@pytest.mark.parametrize(
    ("seconds", "mode"),
    [(25, "sync"), (130, "sync"), (480, "sync"), (25, "async"), (130, "async"), (250, "async")],
)
def test_ten_minutes_never_pass_without_a_save(seconds, mode):
    write_mlp(checkpoint={"keep": 100})
    run_trainer(pace=str(seconds), setting=f"train.mode={mode}")
    gaps = np.diff([0, *checkpoint_steps()]) * seconds
    assert 540 - seconds <= gaps.max() <= 570 and gaps.sum() == 39 * seconds
