"""The slips of a first job: each is warned of, or refused with its remedy."""

from pathlib import Path

import pytest
from harness import rankflow
from training import train

TABLE = "a,b,plan,left\n" + "1,2,Basic,yes\n3,4,Plus,no\n5,6,Pro,no\n" * 4
CONFIG = """\
data: {train: t.csv}
inputs:
  x: {columns: [a, b]}
  plan: category
  left: category
model:
  - {layer: embedding, name: plans, input: plan, output_dim: 2}
  - {layer: concat, name: all, input: [x, plans]}
  - {layer: dense, name: out, units: 2}
loss: {type: softmax_cross_entropy, target: left}
optimizer: adam
"""


@pytest.fixture(autouse=True)
def job(in_scratch_folder):
    Path("t.csv").write_text(TABLE)
    Path("job.yaml").write_text(CONFIG)


@pytest.mark.parametrize(
    ("flags", "warning"),
    [
        ("inputs.plan.fill=Pro data.csv.delimiter=,", None),
        ("inputs.b=number", 'the model does not use the input "b"'),
        ("model.all.input=[x,x]", 'job.yaml:7: no layer takes the output of "plans"'),
        ("model.all.input=[plans,x,plan]", 'the layer "all" takes the ids of "plan" as if'),
        ("model.all.input=[plans,x,plan] inputs.plan.vocabulary=[Basic,Plus,Pro]", None),
        ("inputs.plan.vocabulary=[Pro,Plus,PRO]", 'has both "Pro" and "PRO"'),
        ("model.out.units=3", "the model has 3 outputs, but its target has only 2 classes"),
    ],
)
def test_training_warns_even_when_quiet(flags, warning):
    lines = train(f"--quiet {flags}").stderr.splitlines()
    assert [warning in line for line in lines] == ([True] if warning else [])


def test_names_that_a_model_never_saw_are_reported():
    train()
    assert rankflow("predict", "runs/job", "--data", "t.csv").stderr == ""
    Path("new.csv").write_text("a,b,plan\n1,2,Pro\n1,2,basic\n1,2,Gold\n1,2,basic\n")
    assert rankflow("predict", "runs/job", "--data", "new.csv").stderr == (
        'rankflow: new.csv:3: column 3 ("plan"): "basic" is new to the model, and gets the id for '
        'unknown names (new names in "plan": 2)\n'
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--batch-size 3", "did you mean --set train.batch_size=VALUE?"),
        ("--learning_rate=3", "did you mean --set optimizer.learning_rate=VALUE?"),
        ("-n 4", "does not take -n; see `rankflow train --help`"),
        ("epochs=3", 'unknown key "epochs" in the config; it belongs under "train"'),
        ("inputs.x.kind=3", "of: columns, type, vocabulary, buckets, fill"),
        ("inputs.x.columns=[a,plan]", "a column of names needs an input of its own"),
    ],
)
def test_a_refusal_gives_the_remedy(flags, message):
    assert message in train(flags, status=2).stderr


def test_help_takes_a_command():
    assert rankflow("help", "plan").stdout == rankflow("plan", "--help").stdout
