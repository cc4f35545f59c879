"""The logs of runs that stop at awkward moments, keep no step, or have unusual variables."""

import os
import signal
from pathlib import Path

import graphdef as pb
import numpy as np
import pytest
from events import Events, steps
from harness import finish
from test_timeline import Trace
from training import (
    ENDLESS,
    checkpoint_steps,
    classes,
    log,
    logged_step,
    pids,
    summary,
    train,
    wait_until,
    write_config,
    write_h5,
    write_mlp,
)


def stop_within_the_first_evaluation(flags, **sizes):
    """After one step, in a validation split that takes several batches."""
    write_mlp(**sizes)
    write_h5("validation.h5", classes(2000))
    train(f"{flags} train.max_time=1e-9", status=75)
    assert checkpoint_steps() == [1]
    assert log() == []


def test_an_evaluation_that_is_done_again_is_logged_once(running):
    stop_within_the_first_evaluation("", examples=8)
    process = running(f"{ENDLESS} checkpoint.every_steps=0")
    wait_until(lambda: logged_step() > 1)
    os.kill(pids()[0], signal.SIGKILL)
    finish(process, -signal.SIGKILL)
    assert checkpoint_steps() == [1]

    train()
    events = Events()
    assert [line["step"] for line in log()] == [1, 2, 3]
    assert steps(events.scalars["loss"]) == steps(events.scalars["val_loss"]) == [1, 2, 3]
    assert steps(events.histograms["fc/bias"]) == [1, 2, 3]


def test_the_last_line_comes_from_a_launch_that_only_evaluates():
    stop_within_the_first_evaluation("train.steps=1")
    train("train.steps=1")
    (line,) = log()
    want = summary()["metrics"]["val_loss"]
    assert (line["step"], line["metrics"]["val_loss"]) == (1, want)
    assert Events().scalars["val_loss"] == [(1, pytest.approx(want))]


def test_an_async_trace_has_the_steps_of_the_other_workers():
    write_mlp()
    result = train("--workers 3 --ps 1 --mode async --trace trace.json --trace-steps 2-3")
    assert "wrote steps 2 to 3" in result.stderr
    trace = Trace()
    trace.check()
    for worker, want in enumerate([[], ["step 2"], ["step 3"]]):
        assert [name for name in trace.names("phase", worker) if "step" in name] == want


def test_a_variable_that_has_no_histogram_is_left_out():
    Path("model.pb").write_bytes(
        pb.graph(
            pb.placeholder("x", "float32", -1, 5),
            pb.variable("kernel", np.ones((5, 3))),
            pb.variable("mask", [True, True, False], "bool"),
            pb.node("kept", "Cast", "mask/read", SrcT=pb.dtype("bool"), DstT=pb.dtype("float32")),
            pb.node("product", "MatMul", "x", "kernel/read"),
            pb.node("logits", "Mul", "product", "kept"),
        )
    )
    write_h5("train.h5", classes(16))
    write_config(
        {
            "data": {"train": "train.h5"},
            "model": {"graph": "model.pb", "inputs": {"x": "x"}, "output": "logits"},
            "loss": {"type": "softmax_cross_entropy", "target": "y"},
            "optimizer": "sgd",
            "train": {"epochs": 1},
        }
    )
    train()
    assert list(Events().histograms) == ["kernel"]
