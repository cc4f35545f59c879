"""Several heads, sample weights and the losses for numbers, against NumPy."""

import json

import numpy as np
import pytest
import reference
from exported import export, layer, predictions, run_graphdef
from harness import rankflow
from reference import dense, sigmoid
from training import (
    RUN,
    assert_one_message,
    assert_same_bits,
    log,
    summary,
    train,
    weights,
    write_config,
    write_h5,
    write_weights,
)

COUNT, BATCH = 23, 7
SHAPES = {
    "fc/kernel": (4, 3),
    "Clicks/kernel": (3, 1),
    "spend/kernel": (3, 2),
    "time/kernel": (2, 1),
}
SHAPES |= {name.replace("kernel", "bias"): shape[1:] for name, shape in SHAPES.items()}
OPTIMIZER = {"type": "momentum", "learning_rate": 0.1}
CLICKS = {"type": "sigmoid_cross_entropy", "output": "Clicks", "target": "y", "sample_weight": "w"}
CLICKS |= {"metrics": ["auc", "accuracy"], "weighted_metrics": ["auc", "accuracy"]}
SPEND = {"type": "huber", "delta": 0.5, "output": "spend", "target": "amount", "weight": 0.3}
SPEND |= {"sample_weight": "y", "weighted_metrics": "rmse"}
TIME = {"type": "mean_absolute_error", "output": "time", "target": "seconds", "weight": 2}


def write_job(loss=(CLICKS, SPEND, TIME), changes=None, **sections):
    random = np.random.default_rng(2)
    shapes = {"x": (COUNT, 4), "z": (COUNT, 2), "amount": (COUNT, 2), "seconds": COUNT}
    data = {name: random.normal(size=shape).astype("f4") for name, shape in shapes.items()}
    data["x"][1::2] = data["x"][:-1:2]  # ties, for the AUC
    data |= {"y": random.integers(0, 2, COUNT), "w": random.integers(0, 9, COUNT) / 4}
    write_h5("data.h5", data | (changes or {}))
    config = {
        "data": {"train": "data.h5", "validation": "data.h5"},
        "model": [
            layer("dense", "fc", input="x", units=3, activation="tanh"),
            layer("dense", "Clicks", input="fc", units=1),
            layer("dense", "spend", input="fc", units=2),
            layer("dense", "time", input="z", units=1),
        ],
        "loss": loss,
        "optimizer": OPTIMIZER,
        "train": {"batch_size": BATCH, "epochs": 2, "shuffle": False, "log_every": 1},
    }
    config["train"]["init_from"] = "start.h5"
    write_config(config | sections)
    return data, write_weights(SHAPES)


def outputs(w, data):
    hidden = np.tanh(dense(w, "fc", data["x"]))
    return dense(w, "Clicks", hidden), dense(w, "spend", hidden), dense(w, "time", data["z"])


def losses(w, data):
    clicks, spend, time = outputs(w, data)
    errors = np.abs(spend - data["amount"])
    huber = np.where(errors < 0.5, errors**2 / 2, 0.5 * (errors - 0.25))
    return {
        "Clicks_loss": np.mean(
            data["w"] * (np.logaddexp(0, clicks[:, 0]) - data["y"] * clicks[:, 0])
        ),
        "spend_loss": np.mean(data["y"][:, None] * huber),
        "time_loss": np.mean(np.abs(time[:, 0] - data["seconds"])),
    }


def total_loss(w, data):
    return np.dot([1, 0.3, 2], list(losses(w, data).values()))


def auc(scores, y, w):
    pairs = np.outer(w * y, w * (1 - y))
    return (pairs * (1 + np.sign(scores[:, None] - scores)) / 2).sum() / pairs.sum()


def scores(w, data):
    clicks, spend, _ = outputs(w, data)
    clicks, y = clicks[:, 0].round(9), data["y"]
    squares = ((spend - data["amount"]) ** 2).mean(1)
    return losses(w, data) | {
        "loss": total_loss(w, data),
        "Clicks_auc": auc(clicks, y, 1),
        "Clicks_accuracy": np.mean((clicks > 0) == y),
        "Clicks_weighted_auc": auc(clicks, y, data["w"]),
        "Clicks_weighted_accuracy": np.average((clicks > 0) == y, weights=data["w"]),
        "spend_weighted_rmse": np.sqrt(np.average(squares, weights=y)),
    }


def test_training_scores_and_predictions():
    data, start = write_job(checkpoint={"save_best_only": True, "monitor": "val_clicks_loss"})
    want, step_losses = reference.train(total_loss, start, data, OPTIMIZER, BATCH, 2)
    assert "no layer takes" not in train("--workers 3 --ps 2").stderr
    for name, value in weights().items():
        np.testing.assert_allclose(value, want[name], atol=2e-6, err_msg=name)
    np.testing.assert_allclose([line["loss"] for line in log()], step_losses, rtol=1e-5)
    validation = {k[4:]: v for k, v in summary()["metrics"].items() if k.startswith("val_")}
    assert validation == pytest.approx(scores(want, data), rel=1e-5)
    evaluated = json.loads(rankflow("eval", RUN, "--json").stdout)["metrics"]
    assert evaluated == pytest.approx(validation, rel=1e-7)

    clicks, spend, time = outputs(want, data)
    features = {"x": data["x"], "z": data["z"]}
    write_h5("features.h5", features)
    lines = rankflow("predict", RUN, "--data", "features.h5", "--probabilities").stdout.splitlines()
    columns = ["Clicks", "spend.0", "spend.1", "time"]
    assert lines[0].split(",") == columns
    joined = np.hstack([sigmoid(clicks), spend, time])
    np.testing.assert_allclose(np.loadtxt(lines[1:], delimiter=","), joined, atol=1e-5)
    assert export("all.pb", "--probabilities")["output"]["columns"] == columns
    np.testing.assert_allclose(run_graphdef("all.pb", features), joined, atol=1e-5)

    write_h5("x.h5", {"x": data["x"]})
    hidden = np.tanh(dense(want, "fc", data["x"]))
    np.testing.assert_allclose(predictions("--layer", "fc", data="x.h5"), hidden, atol=1e-5)
    classes = predictions("--layer", "Clicks", "--classes", data="x.h5")
    np.testing.assert_array_equal(classes, clicks[:, 0] > 0)
    assert [x["name"] for x in export("fc.pb", "--layer", "fc")["inputs"]] == ["x"]
    np.testing.assert_allclose(run_graphdef("fc.pb", {"x": data["x"]}), hidden, atol=1e-5)

    for flags, message in [
        ("--layer fd", 'the nearest name is "fc"'),
        ("--layer fc --probabilities", 'the layer "fc" has none'),
        ("--layer spend --probabilities", "not huber"),
        ("--classes", "name its layer with --layer"),
    ]:
        result = rankflow("predict", RUN, "--data", "features.h5", *flags.split(), status=2)
        assert_one_message(result, message)


def test_a_resumed_epoch_keeps_its_totals():
    write_job()
    train()
    train("--out parts train.steps=6")
    train("--out parts")
    assert_same_bits(weights("parts"), weights())
    assert summary("parts")["metrics"] == summary()["metrics"]


def test_a_weight_for_each_place():
    random = np.random.default_rng(1)
    logits, y = random.normal(size=(5, 4, 3)).astype("f4"), random.integers(0, 3, (5, 4))
    w = random.integers(0, 3, (5, 4), dtype="u1")
    write_h5("data.h5", {"x": logits, "y": y, "w": w})
    write_h5("start.h5", {"variables/out/kernel": np.eye(3, dtype="f4")})
    loss = {"type": "softmax_cross_entropy", "target": "y", "sample_weight": "w"}
    write_config(
        {
            "data": {"train": "data.h5"},
            "model": [layer("dense", "out", units=3, use_bias=False)],
            "loss": [loss | {"weighted_metrics": "accuracy"}],
            "optimizer": {"type": "sgd", "learning_rate": 0},
            "train": {"init_from": "start.h5"},
        }
    )
    train()
    own = np.take_along_axis(logits, y[..., None], 2)[..., 0]
    want = {
        "loss": np.mean(w * (np.log(np.exp(logits).sum(2)) - own)),
        "weighted_accuracy": np.average(logits.argmax(2) == y, weights=w),
    }
    assert summary()["metrics"] == pytest.approx(want, rel=1e-6)


@pytest.mark.parametrize(
    ("job", "message"),
    [
        ({"loss": [CLICKS, TIME | {"output": None}]}, 'loss[1] needs the key "output"'),
        ({"loss": [CLICKS, TIME | {"output": "tim"}]}, 'the nearest name is "time"'),
        ({"loss": [TIME, TIME]}, 'two heads would report their scores as "time"'),
        ({"loss": []}, "from 1 to 16 items"),
        ({"metrics": ["mae"]}, "list the metrics in each of them"),
        ({"loss": CLICKS, "metrics": ["mae"]}, "both metrics and loss.metrics"),
        ({"loss": TIME | {"weighted_metrics": "mae"}}, "needs a sample_weight"),
        ({"loss": TIME | {"sample_weight": "x"}}, "expected one for each example"),
        ({"changes": {"w": 4.0 - np.arange(COUNT)}}, '"w" at index 5: the sample weight -1 is'),
        ({"inputs": {"y": "category"}}, 'the sample weights "y" are names'),
    ],
)
def test_refusals(job, message):
    write_job(**job)
    assert_one_message(rankflow("plan", "job.yaml", status=2), message)
