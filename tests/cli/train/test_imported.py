"""`model: {graph: FILE}`, on graphs that tests/interop/export/make_graphs.py built."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from exported import TOLERANCE, export, predictions, run_graphdef
from harness import DATA, rankflow
from training import (
    RUN,
    assert_one_message,
    assert_same_bits,
    summary,
    train,
    weights,
    write_config,
    write_h5,
    write_mlp,
    write_weights,
)

GRAPHS = DATA / "graphs"
MLP = {"graph": str(GRAPHS / "mlp.pb"), "inputs": {"x": "features"}, "output": "logits"}
MLP_SHAPES = {"fc/kernel": (5, 500), "fc/bias": (500,), "out/kernel": (500, 3), "out/bias": (3,)}
LABELS = {"targets": {"y": "labels:0"}}
CNN = {
    "graph": "cnn.meta",
    "inputs": {"image": "images", "user": "users"},
    "output": "logits",
    "feeds": {"keep_prob": 1},
    "training": {"feeds": {"is_training": True}},
}
CNN_LAYERS = [
    {"layer": "conv2d", "name": "conv", "input": "image", "filters": 2, "kernel_size": 3}
    | {"padding": "same", "use_bias": False},
    {"layer": "batch_norm", "name": "norm", "momentum": 0.75},
    {"layer": "activation", "activation": "relu"},
    {"layer": "max_pool"},
    {"layer": "flatten", "name": "flat"},
    {"layer": "embedding", "name": "table", "input": "user", "input_dim": 700, "output_dim": 3},
    {"layer": "concat", "input": ["flat", "table"]},
    {"layer": "dense", "name": "out", "units": 3},
]


def write_cnn(model):
    """Of 25 examples in batches of 8, the last batch leaves all workers but one with none."""
    shutil.copy(GRAPHS / "cnn.meta", ".")
    random = np.random.default_rng(3)
    features = {"image": random.normal(size=(25, 4, 4)), "user": random.integers(0, 9, 25) * 77}
    write_h5("data.h5", features | {"y": random.integers(0, 3, 25)})
    write_config(
        {
            "data": {"train": "data.h5", "validation": "data.h5"},
            "model": model,
            "loss": {"type": "softmax_cross_entropy", "target": "y"},
            "optimizer": {"type": "adam", "learning_rate": 0.01},
            "train": {"batch_size": 8, "epochs": 2},
        }
    )
    return features


def test_an_id_that_the_placeholder_would_wrap():
    features = write_cnn(CNN)
    train("train.steps=1")
    features["user"][24] += 2**32  # in int32, the same user
    write_h5("data.h5", features | {"y": np.zeros(25, int)})
    for result in (
        train("--out other", status=2),
        rankflow("predict", RUN, "--data", "data.h5", status=2),
    ):
        assert_one_message(result, "data.h5", "index [24]", "outside the range of int32")


def assert_same_run(run, other):
    got, want = weights(run), weights(other)
    assert got.keys() == want.keys()
    for name in want:
        np.testing.assert_allclose(got[name], want[name], err_msg=name, **TOLERANCE)
    scores = summary(run)["metrics"]
    assert scores == pytest.approx(
        {key: summary(other)["metrics"][key] for key in scores}, rel=1e-4
    )


def test_an_mlp_equals_the_same_layers():
    """The shares of a batch of 7 are uneven, and the last batch has one example."""
    start = write_weights(MLP_SHAPES)
    common = {
        "optimizer": {"type": "momentum", "learning_rate": 0.01, "momentum": 0.9},
        "train": {"batch_size": 7, "epochs": 2, "init_from": "start.h5"},
    }
    write_mlp(36, units=500, **common)
    train("--out layers")
    assert np.abs(weights("layers")["fc/kernel"] - start["fc/kernel"]).max() > 0.01
    variants = {
        "our_loss": {"model": MLP | {"output": "probabilities:0"}},
        "mean": {"model": MLP | LABELS | {"loss": "loss"}},
        "sum": {"model": MLP | LABELS | {"loss": "total", "loss_reduction": "sum"}},
        "alone": {"model": MLP | LABELS | {"loss": "losses"}, "loss": None, "metrics": []},
    }
    for name, sections in variants.items():
        write_mlp(36, **common, **sections)
        train(f"--workers 2 --ps 2 --out {name}")
        assert_same_run(name, "layers")


def test_batch_norm_and_an_embedding_equal_the_same_layers():
    write_cnn(CNN)
    train("train.steps=1 --out start")
    train("--workers 3 --ps 2 train.init_from=start")
    write_cnn(CNN_LAYERS)
    train("--workers 3 train.init_from=start --out layers")
    assert_same_run(RUN, "layers")
    assert np.abs(weights()["norm/moving_mean"] - weights("start")["norm/moving_mean"]).min() > 1e-3


def test_dropout_resumes_with_the_same_bits_and_the_model_outlives_its_graph():
    noisy = CNN | {"training": {"feeds": {"is_training": True, "keep_prob": 0.5}}, "frozen": "conv"}
    features = write_cnn(noisy)
    train("--out unbroken")
    train("train.steps=3")
    early = weights()
    Path("cnn.meta").rename("moved.meta")
    train("model.graph=moved.meta")
    assert_same_bits(weights(), weights("unbroken"))
    assert [name for name, value in weights().items() if (value == early[name]).all()] == [
        "conv/kernel"
    ]
    write_cnn(CNN | {"frozen": "conv"})
    train("--out plain")
    assert np.abs(weights("plain")["out/kernel"] - weights()["out/kernel"]).max() > 0.01

    write_cnn(noisy)
    graph = Path("cnn.meta").read_bytes()
    assert b"\x04Relu" in graph
    Path("cnn.meta").write_bytes(graph.replace(b"\x12\x04Relu", b"\x12\x04Tanh"))
    assert_one_message(train("train.epochs=3", status=2), "cnn.meta is not the one")

    for path in Path().glob("*.meta"):
        path.unlink()
    shutil.copy(RUN / "model.h5", "copy.h5")
    scores = json.loads(rankflow("eval", "copy.h5", "--json").stdout)["metrics"]
    assert scores["loss"] == pytest.approx(summary()["metrics"]["val_loss"])
    export("model.pb", model="copy.h5")
    assert b"Random" not in Path("model.pb").read_bytes()
    write_h5("features.h5", features)
    want = predictions(model="copy.h5", data="features.h5")
    np.testing.assert_allclose(run_graphdef("model.pb", features), want, **TOLERANCE)


def test_an_id_does_not_wrap_round_in_the_graphs_int32():
    features = write_cnn(CNN)
    train("train.steps=1")
    features["user"][20] += 2**32
    write_h5("data.h5", features | {"y": np.zeros(25, int)})
    for result in (
        train("--out other", status=2),
        rankflow("predict", RUN, "--data", "data.h5", status=2),
    ):
        assert_one_message(result, '"user" at index [20]', "outside the range of int32")


WITH_LOSS = LABELS | {"loss": "loss"}


@pytest.mark.parametrize(
    ("keys", "parts"),
    [
        ({"graph": "none.pb"}, ["job.yaml:", "model.graph", "none.pb"]),
        ({"graph": "train.h5"}, ["model.graph", "train.h5"]),
        ({"output": "logit"}, ['no tensor "logit:0"']),
        ({"inputs": {"x": "feature"}}, ["model.inputs.x", '"feature:0"']),
        ({"inputs": {"x": "logits"}}, ["shape [?,5]", '"logits" takes [?,3]']),
        ({"inputs": {"x": "features", "y": "labels"}}, ['not depend on "y"', "model.targets"]),
        ({"loss": "loss"}, ['placeholder "labels"', "model.feeds"]),
        (LABELS, ["model.targets needs model.loss"]),
        (LABELS | {"loss": "total"}, ["is a sum", "loss_reduction"]),
        (WITH_LOSS | {"output": "losses"}, ['depends on "y"']),
        ({"feeds": {"labels": 1}}, ["model.feeds.labels", "not one value"]),
        ({"feeds": {"labels": "some"}}, ["a number, true or false"]),
        ({"frozen": ["ot"]}, ["model.frozen", '"ot"', "nearest"]),
        ({"frozen": ["out"]}, ["no trainable variables"]),
        ({"output": "fixed_batch"}, ["any batch size", '"fixed_batch"']),
        ({"output": "no_rows"}, ["model.output", "a row for each example"]),
        ({"output": "uninitialized"}, ['"bare"', "train.init_from"]),
        ({"output": "counting", "frozen": []}, ['"bare"']),
        ({"training": {"updates": "nothing"}}, ['"nothing"']),
    ],
)
def test_bad_models_are_refused(keys, parts):
    write_mlp(model=MLP | {"graph": str(GRAPHS / "flawed.pb")} | keys)
    assert_one_message(rankflow("plan", "job.yaml", status=2), *parts)


def test_unsupported_ops_are_listed_together():
    write_mlp(model=MLP | {"graph": str(GRAPHS / "flawed.pb"), "output": "unsupported"})
    result = train(status=2)
    assert "Lgamma" in result.stderr and "Digamma" in result.stderr
    assert not RUN.exists()


def test_micro_batches_give_the_same_bits_on_any_workers():
    write_cnn(CNN)
    flags = "train.micro_batch=3 model.training.feeds.keep_prob=0.5"
    train(f"{flags} --out runs/alone")
    train(f"{flags} --workers 2")
    assert_same_bits(weights(), weights("runs/alone"))
