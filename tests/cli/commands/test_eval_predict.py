"""`rankflow eval` and `rankflow predict`, against NumPy on the stored weights."""

import csv
import io
import json
import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import rankflow
from mirror import assert_refused, predict, shared_mirror, write_csv
from training import (
    RUN,
    assert_one_message,
    checkpoint_steps,
    classes,
    summary,
    train,
    weights,
    write_config,
    write_h5,
    write_mlp,
)

CLOSE = {"rtol": 1e-5, "atol": 1e-5}  # float32 sums of a few terms near 1, against float64


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    def prepare():
        write_mlp(cluster={"workers": 2, "ps": 1})
        train()
        return RUN.resolve()

    return shared_mirror(tmp_path_factory, prepare)


def logits_of(run, x):
    w = weights(run)
    hidden = np.maximum(x.astype("f8") @ w["fc/kernel"] + w["fc/bias"], 0)
    return hidden @ w["out/kernel"] + w["out/bias"]


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum(-1, keepdims=True)


def evaluate(*arguments):
    return json.loads(rankflow("eval", *arguments, "--json").stdout)


def read_csv(text):
    return list(csv.reader(io.StringIO(text)))


def test_eval_repeats_the_runs_validation(run):
    step, scores = checkpoint_steps(run)[-1], summary(run)["metrics"]
    for model in run, run / f"checkpoints/step-{step}", run / "model.h5":
        result = evaluate(model)
        assert (result["global_step"], result["examples"]) == (step, 37)
        expected = {"loss": scores["val_loss"], "accuracy": scores["val_accuracy"]}
        assert result["metrics"] == pytest.approx(expected, rel=1e-6)  # the batches differ
    assert f"accuracy {scores['val_accuracy']:#.4g}" in rankflow("eval", run).stdout


def test_eval_on_other_data_by_several_workers(run):
    data = classes(1201, seed=9)
    np.save("x.npy", data["x"])
    np.save("y.npy", data["y"].astype("u1"))
    result = evaluate(run, "--data", "x=x.npy", "--data", "y=y.npy", "--workers", 3, "--ps", 1)
    p = softmax(logits_of(run, data["x"]))
    loss = -np.log(p[np.arange(1201), data["y"]]).mean()
    expected = {"loss": loss, "accuracy": (p.argmax(1) == data["y"]).mean()}
    assert result["metrics"] == pytest.approx(expected, rel=CLOSE["rtol"])


def test_predictions_in_each_format_and_on_any_ranks(run):
    x = classes(1601, seed=9)["x"]
    write_h5("x.h5", {"x": x})
    logits = predict(run, "x.h5")
    np.testing.assert_allclose(logits, logits_of(run, x), **CLOSE)

    header, *rows = read_csv(rankflow("predict", run, "--data", "x.h5", "--workers", 3).stdout)
    assert header == ["output_0", "output_1", "output_2"]
    assert np.array(rows, "f4").tobytes() == logits.tobytes()
    rows = json.loads(rankflow("predict", run, "--data", "x.h5", "--json").stdout)
    np.testing.assert_array_equal(
        np.array([[row[k] for k in header] for row in rows], "f4"), logits
    )

    rankflow("predict", run, "--data", "x.h5", "--output", "p.h5", "--probabilities", "--classes")
    with h5py.File("p.h5") as file:
        np.testing.assert_allclose(file["output"], softmax(logits.astype("f8")), **CLOSE)
        np.testing.assert_array_equal(file["class"], logits.argmax(1))
    np.testing.assert_array_equal(predict(run, "x.h5", flags=["--classes"]), logits.argmax(1))
    assert sorted(os.listdir()) == ["p.h5", "seen.npy", "x.h5"]


@pytest.mark.parametrize(
    "words, message",
    [
        ("predict", "predict needs --data"),
        ("predict --data x.npy --output p.txt", "p.txt must end in .csv"),
        ("predict --data x.npy --output x.npy", "would replace the data"),
        ("predict --data x.npy --output no/p.csv", "cannot write no/p.csv"),
        ("predict --data xs=x.npy", 'no input "xs"; the nearest name is "x"'),
        ("eval --data x=x.npy", 'the input "y" has no file'),
        ("eval --data x.npy", 'cannot be both "x" and "y"'),
    ],
)
def test_bad_usage(run, words, message):
    np.save("x.npy", classes(3)["x"])
    command, *flags = words.split()
    assert_one_message(rankflow(command, run, *flags, status=2), message)
    assert os.listdir() == ["x.npy"]


def train_on_names(names, last_layer, loss):
    """The class of example i is names[i], and its input is the unit vector i."""
    columns = [f"c{i}" for i in range(len(names))]
    rows = np.eye(len(names)).tolist()
    os.mkdir("home")
    write_csv(
        "home/train.csv", [[*columns, "kind"], *([*r, n] for r, n in zip(rows, names, strict=True))]
    )
    write_config(
        {
            "data": {"train": "home/train.csv"},
            "inputs": {"x": {"columns": columns}, "label": {"columns": "kind", "type": "category"}},
            "model": [{"layer": "dense", "name": "out", **last_layer}],
            "loss": {"type": loss, "target": "label"},
            "optimizer": {"type": "sgd", "learning_rate": 0.4},
            "train": {"steps": 30},
        }
    )
    train("--out home/run")
    shutil.copy("home/run/model.h5", "model.h5")
    shutil.rmtree("home")
    write_csv("new.csv", [row[::-1] for row in [columns, *rows]])


def test_a_lone_model_names_its_classes_and_they_stay_text():
    names = ["=1+1", "@home", "-1", 'a,"b"\nc', "Ünï 😀", "+A1"]
    train_on_names(names, {"units": 6}, "softmax_cross_entropy")
    rows = read_csv(rankflow("predict", "model.h5", "--data", "new.csv", "--classes").stdout)
    shown = ["'=1+1", "'@home", "-1", 'a,"b"\nc', "Ünï 😀", "'+A1"]
    assert rows == [["output_0"], *([name] for name in shown)]
    assert predict("model.h5", "new.csv", flags=["--classes"]).tolist() == names
    rankflow("predict", "model.h5", "--data", "new.csv", "--classes", "--output", "p.h5")
    with h5py.File("p.h5") as file:
        assert file["output"].asstr()[()].tolist() == names
    assert_one_message(rankflow("eval", "model.h5", status=2), "no validation data")


def test_a_last_sigmoid_is_applied_once():
    train_on_names(["yes", "no"], {"units": 1, "activation": "sigmoid"}, "sigmoid_cross_entropy")
    w = weights(".")
    expected = 1 / (1 + np.exp(-(w["out/kernel"] + w["out/bias"])))
    for flags in [], ["--probabilities"]:
        np.testing.assert_allclose(predict("model.h5", "new.csv", flags=flags), expected, **CLOSE)
    assert predict("model.h5", "new.csv", flags=["--classes"]).tolist() == ["yes", "no"]


def test_a_regression_has_no_probabilities_and_a_failure_keeps_the_old_file():
    train_on_names(["a", "b"], {"units": 1}, "mean_squared_error")
    Path("p.csv").write_text("old")
    flags = ["--probabilities", "--output", "p.csv"]
    assert_refused("model.h5", "new.csv", "needs a cross-entropy loss", flags=flags)
    assert Path("p.csv").read_text() == "old"
