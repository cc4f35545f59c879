"""Each script of examples/tf1 prints under rankflow what it prints under TensorFlow."""

import re
from pathlib import Path

import pytest
from both import assert_same_text, on_grpc, on_rankflow, on_tensorflow
from harness import ROOT

EXAMPLES = ROOT / "examples/tf1"
REPLICAS = EXAMPLES / "between_graph.py"
# Once rounding puts one ReLU on the other side of 0, Adam soon magnifies the difference.
FEW_STEPS = "--steps=8"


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


@pytest.mark.short
def test_synchronous_replicas_that_are_given_their_tasks():
    given = [
        f"--{name}={{{name}}}" for name in ("job_name", "task_index", "ps_hosts", "worker_hosts")
    ]
    command = "--workers=2", "--ps=1", REPLICAS, FEW_STEPS, "--threads=1"
    assert_same_text(on_rankflow(*command, *given).stdout, on_grpc(*command).stdout)


def test_one_asynchronous_replica():
    command = "--workers=1", "--ps=2", REPLICAS, FEW_STEPS, "--nosync", "--resource_variables"
    assert_same_text(on_rankflow(*command).stdout, on_grpc(*command).stdout)


def test_two_asynchronous_replicas_learn_as_well():
    """Their updates race, so only the outcomes can be compared."""
    command = "--workers=2", "--ps=1", REPLICAS, "--steps=400", "--nosync", "--threads=1"
    for result in on_rankflow(*command), on_grpc(*command):
        losses = list(map(float, re.findall(r"loss (\S+)", result.stdout)))
        assert min(losses) < 0.7
