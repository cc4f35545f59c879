"""Each script of examples/tf1 prints under rankflow what it prints under TensorFlow."""

import re
from pathlib import Path

import pytest
from both import assert_same_text, on_grpc, on_rankflow, on_tensorflow
from harness import ROOT

EXAMPLES = ROOT / "examples/tf1"
REPLICAS = EXAMPLES / "between_graph.py"
# In float32, rounding soon puts one ReLU on the other side of 0, and Adam magnifies that.
IN_FLOAT32, IN_FLOAT64 = ["--steps=8"], ["--steps=20", "--dtype=float64"]


@pytest.mark.parametrize("name", ["line_fit", "kmeans", "word2vec", "dynamic_lstm", "gan"])
def test_one_process(name):
    script = EXAMPLES / f"{name}.py"
    assert_same_text(on_rankflow(script).stdout, on_tensorflow(script).stdout)


def test_each_goes_on_from_the_others_checkpoint():
    script = EXAMPLES / "logistic_regression.py"
    assert_same_text(on_rankflow(script).stdout, on_tensorflow(script).stdout)
    ours = on_rankflow(script, folder="tensorflow").stdout
    assert ours.startswith("restored model-68\nmodel-85 ")
    assert_same_text(ours, on_tensorflow(script, folder="rankflow").stdout)
    ours, theirs = (
        {f.name for f in Path(side).rglob("model*")} for side in ("rankflow", "tensorflow")
    )
    assert ours == theirs


@pytest.mark.parametrize("flags", [IN_FLOAT32, pytest.param(IN_FLOAT64, marks=pytest.mark.short)])
def test_synchronous_replicas_that_are_given_their_tasks(flags):
    given = [
        f"--{name}={{{name}}}" for name in ("job_name", "task_index", "ps_hosts", "worker_hosts")
    ]
    command = "--workers=2", "--ps=1", REPLICAS, *flags, "--threads=1"
    ours, theirs = on_rankflow(*command, *given).stdout, on_grpc(*command).stdout
    assert_same_text(ours, theirs, 0 if flags is IN_FLOAT64 else 2e-3)


def test_one_asynchronous_replica():
    command = "--workers=1", "--ps=2", REPLICAS, *IN_FLOAT64, "--nosync", "--resource_variables"
    assert_same_text(on_rankflow(*command).stdout, on_grpc(*command).stdout, 0)


def test_two_asynchronous_replicas_learn_as_well():
    """Their updates race, so only the outcomes can be compared."""
    command = "--workers=2", "--ps=1", REPLICAS, "--steps=400", "--nosync", "--threads=1"
    for result in on_rankflow(*command), on_grpc(*command):
        losses = list(map(float, re.findall(r"loss (\S+)", result.stdout)))
        assert min(losses) < 0.7
