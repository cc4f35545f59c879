"""The layers and losses of docs/recommenders.md, against NumPy."""

import numpy as np
import pytest
import reference
from exported import NOISE, layer, predictions
from harness import rankflow
from training import (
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

COUNT = 11


def write_job(model, loss, data, **sections):
    write_h5("data.h5", data)
    config = {"data": {"train": "data.h5", "validation": "data.h5"}, "model": model, "loss": loss}
    write_config(config | {"optimizer": "sgd"} | sections)


def features():
    random = np.random.default_rng(4)
    x = (random.integers(-8, 9, (COUNT, 4)) / 4).astype("f4")
    x[0] = 0
    return {"x": x, "rows": random.normal(size=(COUNT, 3, 4)).astype("f4"), "y": np.ones(COUNT)}


def test_the_layers_outputs():
    data = features()
    model = [
        layer("dot_interaction", "pairs", input=["x", "rows"]),
        layer("factorization_machine", "fm", input=["rows", "x"]),
        layer("unit_normalize", "unit", input="x"),
        layer("cross", "crossed", input="x", repeat=2, projection_dim=2, bias_initializer=NOISE),
        layer("cross", "full", input=["unit", "x"], use_bias=False),
        layer("discretize", "bins", input="x", bin_boundaries=[-1, 0, 0.5], separate=True),
        layer("embedding", "binned", output_dim=2, combiner="sum"),
        layer("slice", input="rows", axis=1, start=1, stop=-1),
        layer("slice", start=-3),
        layer("flatten", "part"),
        layer("output_embedding", "scores", input="x", units=5, bias_initializer=NOISE),
    ]
    names = ["pairs", "fm", "unit", "crossed", "full", "bins", "binned", "part", "scores"]
    model += [layer("concat", "all", input=names), layer("dense", units=1)]
    write_job(model, {"type": "huber", "target": "y"}, data)
    train()

    w, x = weights(), data["x"].astype("f8")
    vectors = np.concatenate([x[:, None], data["rows"]], 1)
    pairs = np.stack(
        [(vectors[:, i] * vectors[:, j]).sum(1) for i in range(4) for j in range(i)], 1
    )
    unit = x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-6)
    crossed = x
    for name in "crossed/0", "crossed/1":
        crossed = x * reference.dense(w, name, crossed @ w[f"{name}/projection/kernel"]) + crossed
    bins = np.digitize(x, [-1, 0, 0.5]) + [0, 4, 8, 12]
    assert w["binned/embeddings"].shape == (16, 2)
    want = [pairs, pairs.sum(1, keepdims=True), unit, crossed, unit * (x @ w["full/kernel"]) + x]
    want += [bins, w["binned/embeddings"][bins].sum(1), data["rows"][:, 1, 1:]]
    want += [x @ w["scores/embeddings"].T + w["scores/bias"]]
    np.testing.assert_allclose(predictions("--layer", "all"), np.hstack(want), atol=2e-5)

    train("--out again train.init_from=runs/job optimizer.learning_rate=0")
    assert_same_bits(weights("again"), w)


# ---- Two towers ----

TOWERS = [
    layer("dense", "query", input="x", units=2),
    layer("embedding", "items", input="y", input_dim=5, output_dim=2),
    layer("dot", input=["query", "items"]),
]
IN_BATCH = {"type": "in_batch_softmax", "temperature": 0.5, "candidate_ids": "y"}
IN_BATCH |= {"candidate_sampling_probability": "p", "sample_weight": "w"}
SHAPES = {"query/kernel": (4, 2), "query/bias": (2,), "items/embeddings": (5, 2)}


def tower_data():
    random = np.random.default_rng(6)
    y = random.integers(0, 5, COUNT)
    return {"x": features()["x"], "y": y, "p": (y + 1) / 16, "w": random.integers(1, 4, COUNT)}


def tower_scores(w, batch):
    y = batch["y"]
    scores = reference.dense(w, "query", batch["x"]) @ w["items/embeddings"][y].T / 0.5
    return np.where((y[:, None] == y) & ~np.eye(len(y), dtype=bool), -np.inf, scores)


def tower_loss(w, batch):
    logits = tower_scores(w, batch) - np.log(batch["p"])
    return np.mean(batch["w"] * (np.log(np.exp(logits).sum(1)) - logits.diagonal()))


@pytest.mark.parametrize(
    "flags",
    ["--workers 1", "--workers 3 --ps 2", pytest.param("--workers 2", marks=pytest.mark.slow)],
)
def test_the_negatives_are_those_of_the_whole_batch(flags):
    data, optimizer = tower_data(), {"type": "sgd", "learning_rate": 0.1}
    run = {"batch_size": 5, "epochs": 2, "shuffle": False, "log_every": 1, "init_from": "start.h5"}
    write_job(TOWERS, IN_BATCH, data, metrics="recall_2", optimizer=optimizer, train=run)
    want, losses = reference.train(tower_loss, write_weights(SHAPES), data, optimizer, 5, 2)
    train(flags)
    for name, value in weights().items():
        np.testing.assert_allclose(value, want[name], atol=2e-6, err_msg=name)
    np.testing.assert_allclose([line["loss"] for line in log()], losses, atol=1e-5)

    loss = hits = 0
    for rows in np.array_split(np.arange(COUNT), 3):
        batch = {name: column[rows] for name, column in data.items()}
        scores = tower_scores(want, batch)
        loss += tower_loss(want, batch) * len(rows)
        hits += np.sum((scores > scores.diagonal()[:, None]).sum(1) < 2)
    got = summary()["metrics"]
    assert (got["val_loss"], got["val_recall_2"]) == pytest.approx((loss / COUNT, hits / COUNT))


def test_equal_scores_have_the_recall_of_a_guess():
    model = [TOWERS[0], TOWERS[1] | {"embeddings_initializer": "zeros"}, TOWERS[2]]
    write_job(model, "in_batch_softmax", tower_data(), metrics="recall_2")
    train("optimizer.learning_rate=0")
    assert summary()["metrics"]["val_recall_2"] == pytest.approx(2 / COUNT)


# ---- A sampled softmax ----


def test_a_sampled_softmax_touches_only_its_classes_and_is_evaluated_in_full():
    data = {"x": features()["x"], "y": np.arange(COUNT) % 3}
    loss = {"type": "sampled_softmax", "target": "y", "num_sampled": 6, "sampler": "log_uniform"}
    model = [layer("output_embedding", "out", input="x", units=50)]
    run = {"steps": 1, "init_from": "start.h5"}
    write_job(model, loss, data, seed=9, metrics="accuracy", optimizer="adamw", train=run)
    start = write_weights({"out/embeddings": (50, 4), "out/bias": (50,)})
    train("--workers 2 --ps 2")

    def logits(w):
        return data["x"] @ w["out/embeddings"].T + w["out/bias"]

    chances = np.diff(np.log(np.arange(1, 52))) / np.log(51)
    drawn = np.searchsorted(np.cumsum(chances), reference.stateless_uniform(6, 0, 9))
    odds = np.exp(logits(start)) / chances
    own = odds[np.arange(COUNT), data["y"]]
    others = (odds[:, drawn] * (data["y"][:, None] != drawn)).sum(1)
    w = weights()
    assert summary()["metrics"] == pytest.approx(
        {
            "loss": np.log1p(others / own).mean(),
            "val_loss": reference.cross_entropy(logits(w), data["y"]),
            "val_accuracy": np.mean(logits(w).argmax(1) == data["y"]),
        },
        rel=1e-5,
    )
    for name in w:
        changed = (w[name] != start[name]).reshape(50, -1).any(1)
        assert set(np.flatnonzero(changed)) == {0, 1, 2, *drawn}


HUBER, LAST = {"type": "huber", "target": "y"}, layer("dense", units=1)


@pytest.mark.parametrize(
    ("model", "loss", "message"),
    [
        ([layer("dot_interaction", input="x")], HUBER, "is one vector"),
        (
            [LAST | {"input": "x"}, layer("dot_interaction", input=["x", "dense"])],
            HUBER,
            "one width",
        ),
        ([LAST | {"input": "x"}, layer("cross", input=["x", "dense"])], HUBER, "which differ"),
        ([layer("slice", input="x", stop=5)], HUBER, "0:5 is empty, or reaches beyond axis -1"),
        ([layer("slice", input="x", axis=0)], HUBER, "axis 0 is not one of the axes"),
        ([layer("discretize", input="x", bin_boundaries=[2, 1])], HUBER, "must rise"),
        ([layer("output_embedding", input="x")], HUBER, 'needs the key "units"'),
        ([LAST | {"input": "x"}], "in_batch_softmax", "must be a dot layer"),
        (TOWERS, IN_BATCH | {"metrics": "auc"}, "takes recall_K, top_K and accuracy, not auc"),
        (TOWERS, IN_BATCH | {"candidate_ids": "p"}, "candidate_ids needs ids"),
        (
            TOWERS,
            IN_BATCH | {"candidate_sampling_probability": "w"},
            "is not above 0 and at most 1",
        ),
        (
            [layer("dense", input="x", units=5)],
            HUBER | {"type": "sampled_softmax"},
            "output_embedding",
        ),
    ],
)
def test_refusals(model, loss, message):
    write_job(model, loss, tower_data())
    assert_one_message(rankflow("plan", "job.yaml", status=2), message)
