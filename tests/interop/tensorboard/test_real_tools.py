"""One run, killed and resumed, in TensorBoard and in the trace engine of Chrome's DevTools.

Pictures of the pages are left in the build folder, under screenshots/."""

import json
import os
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from browser import Browser, eventually, fetch, server
from harness import BUILD, finish
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from training import (
    ENDLESS,
    log,
    logged_step,
    pids,
    start_training,
    train,
    wait_until,
    weights,
    write_config,
    write_h5,
)

SCREENSHOTS = BUILD.resolve() / "screenshots"
LOGGED = list(range(10, 201, 10))


def write_job():
    random = np.random.default_rng(1)
    pixels = random.integers(0, 256, (400, 8, 8), "u1")
    write_h5("train.h5", {"x": pixels, "y": pixels.sum(2)[:, :3].argmax(1)})
    model = [
        {"layer": "rescale", "input": "x", "scale": 1 / 128, "offset": -1},
        {"layer": "flatten"},
        {"layer": "dense", "name": "fc", "units": 64, "activation": "relu"},
        {"layer": "dense", "name": "out", "units": 3},
    ]
    write_config(
        {
            "data": {"train": "train.h5", "validation": 0.2},
            "model": model,
            "loss": {"type": "softmax_cross_entropy", "target": "y"},
            "metrics": ["accuracy"],
            "optimizer": "adam",
            "train": {"batch_size": 16, "log_every": 10},
            "checkpoint": {"every_steps": 0},
            "logging": {"gradients": True, "images": 2, "partitions": True},
        }
    )


def served_losses(address):
    points = fetch(f"{address}/data/plugin/scalars/scalars?run=job/events&tag=loss")
    return [(step, value) for _, step, value in points]


@pytest.fixture(scope="module", autouse=True)
def tensorboard(tmp_path_factory):
    """A TensorBoard that has watched the run, and seen the steps that were later taken back."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("run"))
        write_job()
        train("train.steps=100")
        command = [sys.executable, "-m", "tensorboard.main", "--logdir=runs", "--host=127.0.0.1"]
        with server(*command, "--reload_interval=1") as address:
            doomed = start_training(f"{ENDLESS} train.log_every=10 optimizer.learning_rate=0.5")
            wait_until(lambda: logged_step() >= 150)
            os.kill(pids()[0], signal.SIGKILL)
            finish(doomed, -signal.SIGKILL)
            eventually(lambda: any(step >= 140 for step, _ in served_losses(address)))
            train("train.steps=200 --workers 2 --ps 2 --trace trace.json")
            yield address


@pytest.fixture(autouse=True)
def in_scratch_folder():
    """The tests share the run's folder."""


@pytest.fixture(scope="module")
def browser():
    SCREENSHOTS.mkdir(exist_ok=True)
    with server("chromedriver") as driver:
        opened = Browser(driver)
        yield opened
        opened.close()


def logged_losses():
    assert [line["step"] for line in log()] == LOGGED
    return [(line["step"], pytest.approx(line["loss"])) for line in log()]


@pytest.mark.short
def test_the_reader_loads_everything():
    reader = EventAccumulator("runs/job/events", {"histograms": 0}).Reload()
    assert [(event.step, event.value) for event in reader.Scalars("loss")] == logged_losses()
    for name, values in weights().items():
        events = reader.Histograms(name)
        assert [event.step for event in events] == LOGGED[1::2]
        last = events[-1].histogram_value
        assert (last.min, last.max, sum(last.bucket)) == (values.min(), values.max(), values.size)
    assert reader.Images("x/image/1")[0].width == 8
    devices = {node.name: node.device for node in reader.Graph().node}
    assert (devices["fc/kernel"], devices["fc/MatMul"]) == ("/job:ps", "/job:worker/task:0")


@pytest.mark.short
def test_the_live_server_has_one_value_per_step(tensorboard):
    assert eventually(lambda: served_losses(tensorboard) == logged_losses())


@pytest.mark.parametrize(
    ("page", "drawn"), [("scalars", "path.line"), ("histograms", "g.histogram path.outline")]
)
def test_pages_are_drawn(tensorboard, browser, page, drawn):
    browser.open(f"{tensorboard}/#{page}")
    eventually(lambda: browser.texts(drawn))
    browser.photograph(SCREENSHOTS / f"{page}.png")


@pytest.mark.parametrize(("name", "node"), [("events", "fc"), ("events/partitions", "ps_1")])
def test_graphs_are_drawn(tensorboard, browser, name, node):
    browser.open(f"{tensorboard}/#graphs")
    eventually(lambda: browser.texts("text.nodelabel title"))
    browser.click("paper-item", f"job/{name}")  # the page may ignore a run in its address
    eventually(lambda: node in browser.texts("text.nodelabel title"))
    browser.click("paper-radio-button", "Device")
    browser.photograph(SCREENSHOTS / f"{name.rpartition('/')[2]}.png")


def test_devtools_loads_the_trace(browser):
    """Chromium carries DevTools, and so the engine behind its Performance panel."""
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    browser.open("devtools://devtools/bundled/devtools_app.html")
    found = browser.run(Path(__file__).with_name("load_trace.js").read_text(), events)
    slices = [event for event in events if "dur" in event]
    assert [name[:6] for name in found["ranks"]] == [f"rank {rank}" for rank in range(4)]
    assert found["slices"] == len(slices)
    assert found["arrows"] == sum("to_rank" in event["args"] for event in slices) > 0
