"""What `rankflow train` writes for TensorBoard, and what happens when it cannot."""

import os
import resource
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from events import Events, assert_histogram_of, steps
from harness import finish
from training import (
    ENDLESS,
    RUN,
    assert_one_message,
    assert_same_bits,
    checkpoint_steps,
    log,
    logged_step,
    pids,
    read_group,
    summary,
    train,
    wait_until,
    weights,
    write_config,
    write_h5,
    write_mlp,
    write_weights,
)

EVERYTHING = "logging.gradients=true logging.partitions=true --trace trace.json"


def assert_scalars_match_the_log():
    want = {}
    for line in log():
        values = {key: line[key] for key in ("loss", "examples_per_s", "learning_rate")}
        for tag, value in (values | line["metrics"]).items():
            want.setdefault(tag, []).append((line["step"], pytest.approx(value, rel=2e-7)))
    assert Events().scalars == want


def test_default_events_of_sharded_variables():
    schedule = {"type": "exponential", "decay_steps": 1, "decay_rate": 0.9}
    write_mlp(features=70, units=40, optimizer={"type": "sgd", "schedule": schedule})
    train("--workers 2 --ps 2 train.log_every=10 train.steps=30 checkpoint.every_steps=13")
    events = Events()

    assert_scalars_match_the_log()
    assert steps(events.scalars["loss"]) == [10, 13, 20, 26, 30]
    assert steps(events.scalars["val_accuracy"]) == [13, 26, 30]
    for step, rate in events.scalars["learning_rate"]:
        assert rate == pytest.approx(0.01 * 0.9 ** (step - 1))

    assert events.histograms.keys() == weights().keys()
    for name, series in events.histograms.items():
        assert steps(series) == [13, 26, 30]
        for step, histogram in series:
            saved = read_group(RUN / f"checkpoints/step-{step}/index.h5", "variables")
            assert_histogram_of(histogram, saved[name])
    assert not events.images

    assert events.graph["fc/kernel"]["device"] == "/job:ps"
    assert events.graph["out/bias"]["device"].startswith("/job:ps/task:")
    assert events.graph["fc/MatMul"]["device"] == "/job:worker/task:0"


def test_logging_changes_no_bit_and_shows_the_partitions():
    write_mlp(features=70, units=40)
    common = "--workers 2 --ps 2 --threads 1 train.log_every=3"
    train(f"{common} logging.tensorboard=false --out plain")
    train(f"{common} {EVERYTHING}")
    assert_same_bits(weights(), weights("plain"))
    assert not Path("plain/events").exists()

    nodes = Events(RUN / "events/partitions").graph
    assert {name.split("/")[0] for name in nodes} == {"worker_0", "ps_0", "ps_1"}
    sends = sorted(name for name, node in nodes.items() if node["op"] == "RfSend")
    assert len(sends) >= 8
    assert sends == sorted(node["inputs"][0] for node in nodes.values() if node["op"] == "RfRecv")
    for node in nodes.values():
        assert all(name.lstrip("^").split(":")[0] in nodes for name in node["inputs"])


@pytest.mark.parametrize("layout", ["--workers 2 --ps 2", "--mode async"])
def test_gradients_are_those_that_the_step_applies(layout):
    random = np.random.default_rng(1)
    write_h5("train.h5", {"id": random.integers(0, 900, 64), "y": random.normal(size=64)})
    table = {"layer": "embedding", "name": "table", "input": "id", "input_dim": 900}
    write_config(
        {
            "data": {"train": "train.h5"},
            "model": [table | {"output_dim": 4}, {"layer": "dense", "name": "out", "units": 1}],
            "loss": {"type": "mean_squared_error", "target": "y"},
            "optimizer": {"type": "sgd", "learning_rate": 1},
            "train": {"batch_size": 64, "steps": 1, "log_every": 1, "init_from": "start.h5"},
            "logging": {"gradients": True},
        }
    )
    before = write_weights({"table/embeddings": (900, 4), "out/kernel": (4, 1), "out/bias": (1,)})
    train(layout)
    events = Events()
    applied = {name: before[name].astype("f8") - after for name, after in weights().items()}
    for name, gradient in applied.items():
        norm = pytest.approx(np.linalg.norm(gradient), rel=1e-4)  # the update was rounded
        assert events.scalars[f"gradient_norm/{name}"] == [(1, norm)]
    total = np.sqrt(sum((gradient**2).sum() for gradient in applied.values()))
    assert events.scalars["gradient_norm"] == [(1, pytest.approx(total, rel=1e-4))]
    ((_, kernel),) = events.histograms["gradients/out/kernel"]
    assert (kernel["count"], kernel["max"]) == (4, pytest.approx(applied["out/kernel"].max(), 1e-4))
    assert 0 < events.histograms["gradients/table/embeddings"][0][1]["count"] <= 64 * 4


@pytest.mark.parametrize("pace", ["train.backup_workers=1", "--mode ssp"])
def test_workers_that_do_not_keep_step(pace):
    write_mlp()
    result = train(f"--workers 3 --ps 1 {pace} train.log_every=4 {EVERYTHING}")
    logged = [line["step"] for line in log()]
    assert logged == sorted(set(logged)) == steps(Events().scalars["loss"])
    assert ("were dropped" if "backup" in pace else "batches stale") in result.stderr


def test_images_and_thinned_histograms():
    pixels = np.random.default_rng(1).integers(0, 256, (3, 5, 7, 3), "u1")
    write_h5("train.h5", {"photo": pixels, "y": np.zeros(3)})
    write_config(
        {
            "data": {"train": "train.h5"},
            "model": [{"layer": "flatten", "input": "photo"}, {"layer": "dense", "units": 1}],
            "loss": {"type": "mean_squared_error", "target": "y"},
            "optimizer": "adam",
            "train": {"epochs": 125, "shuffle": False},
        }
    )
    train()
    assert steps(Events().histograms["dense/bias"]) == [*range(1, 101), 110, 120, 125]

    train("logging.images=2 logging.histogram_freq=50 --out some")
    events = Events("some/events")
    assert steps(events.histograms["dense/bias"]) == [50, 100, 125]
    assert list(events.images) == ["photo/image/0", "photo/image/1"]
    for series, want in zip(events.images.values(), pixels[:2], strict=True):
        assert steps(series) == [1, 51, 101]
        assert all(np.array_equal(got, want) for _, got in series)


def test_history_after_a_kill_and_a_resume(running):
    write_mlp(examples=800)
    common = "train.log_every=10 checkpoint.every_steps=0"
    train(f"{common} train.steps=100 train.epochs=9")
    early = log()
    process = running(f"{ENDLESS} checkpoint.every_steps=0 optimizer.learning_rate=0.5")
    wait_until(lambda: logged_step() >= 150)
    os.kill(pids()[0], signal.SIGKILL)
    finish(process, -signal.SIGKILL)
    assert checkpoint_steps() == [100]
    with max((RUN / "events").iterdir()).open("ab") as file:
        file.write(b"\x40\0\0")  # as if killed in the middle of a write

    train(f"{common} train.steps=200 train.epochs=9")
    assert [line["step"] for line in log()] == list(range(10, 201, 10))
    assert log()[:10] == early
    assert {line["learning_rate"] for line in log()} == {0.01}
    assert_scalars_match_the_log()
    assert steps(Events().histograms["fc/bias"]) == [100, 200]


def test_a_resume_without_tensorboard_drops_the_abandoned_steps_too():
    write_mlp()
    common = "train.log_every=2 checkpoint.every_steps=4"
    train(f"{common} train.steps=8")
    shutil.rmtree(RUN / "checkpoints/step-8")
    train(f"{common} train.steps=10 logging.tensorboard=false")
    assert steps(Events().scalars["loss"]) == [2, 4]


def warnings(result):
    return [line for line in result.stderr.splitlines() if line.startswith("rankflow: warning: ")]


@pytest.mark.parametrize("name", ["events", "metrics.jsonl", "trace.json"])
def test_a_log_that_cannot_be_opened_warns_once(name):
    write_mlp()
    train("train.steps=1 logging.tensorboard=false")  # a stranger's folder would be refused
    (RUN / name).unlink(missing_ok=True)
    (RUN / name).touch() if name == "events" else (RUN / name).mkdir()
    (warning,) = warnings(train(f"train.log_every=1 --trace {RUN}/trace.json"))
    assert name in warning
    assert summary()["global_step"] == 39


def test_logs_that_fill_their_disk_warn_once_each_and_stay_whole():
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    write_mlp()
    flags = "train.log_every=1 train.epochs=200 --trace trace.json --trace-steps 1-500"
    result = train(flags, preexec_fn=limit_file_size)
    for name in ("metrics.jsonl", "tfevents", "trace.json"):
        assert sum(name in line and "too large" in line for line in warnings(result)) == 1
    assert len(warnings(result)) == 3
    assert summary()["global_step"] == 2600
    assert (RUN / "metrics.jsonl").read_text().endswith("}\n")
    assert 100 < len(log()) < 2600
    assert 100 < len(Events().scalars["loss"]) < 2600


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("logging.images=3", "logging.images needs an input whose examples are [height,width]"),
        ("logging.gradients=true logging.tensorboard=false", "needs logging.tensorboard"),
        ("--trace t.json --trace-steps 20-10", "a range such as 11-20"),
        ("--trace t.json --trace-steps 0", "a range such as 11-20"),
        ("--trace-steps 5-6", "give --trace FILE"),
        ("--quiet --verbose", "both quiet and verbose"),
    ],
)
def test_bad_requests_are_refused(flags, message):
    write_mlp()
    assert_one_message(train(flags, status=2), message)
    assert not RUN.exists()
