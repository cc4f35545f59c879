"""Padding masks, and the layers that take sequences, against plain references in float64."""

import numpy as np
import reference
from reference import cross_entropy, dense
from training import train, weights, write_config, write_h5, write_weights

SGD = {"type": "sgd", "learning_rate": 0.1}
PADDING = -1


def padded_ids(examples, length, seed=3):
    """Example i has i % (length + 1) ids, so some have none and some no padding."""
    ids = np.random.default_rng(seed).integers(0, 6, (examples, length))
    return np.where(np.arange(length) < np.arange(examples)[:, None] % (length + 1), ids, PADDING)


def write_job(model, data, batch_size=4):
    write_h5("train.h5", data)
    write_config(
        {
            "data": {"train": "train.h5"},
            "model": model,
            "loss": {"type": "softmax_cross_entropy", "target": "y"},
            "optimizer": SGD,
            "train": {"batch_size": batch_size, "epochs": 1, "shuffle": False},
        }
    )


def embedding(name, ids, width):
    table = {"input_dim": 6, "output_dim": width, "padding_id": PADDING}
    return {"layer": "embedding", "name": name, "input": ids, **table}


def assert_close(got, want):
    assert got.keys() == want.keys()
    for name in want:
        np.testing.assert_allclose(got[name], want[name], rtol=0, atol=2e-5, err_msg=name)


def test_masks_reach_the_pooling_through_other_layers():
    data = {"a": padded_ids(8, 3), "b": padded_ids(8, 2, seed=4), "y": np.arange(8) % 3}
    write_job(
        [
            embedding("first", "a", 2),
            embedding("second", "b", 2),
            {"layer": "concat", "name": "both", "input": ["first", "second"], "axis": 1},
            {"layer": "dense", "name": "each", "units": 2, "activation": "tanh"}
            | {"activity_regularizer": {"l2": 0.1}},
            {"layer": "add", "name": "sum", "input": ["both", "each"]},
            {"layer": "global_avg_pool1d", "name": "mean"},
            {"layer": "global_max_pool1d", "name": "peak", "input": "sum"},
            {"layer": "concat", "input": ["mean", "peak"]},
            {"layer": "dense", "name": "out", "units": 3},
        ],
        data,
    )
    start = write_weights(
        {"first/embeddings": (6, 2), "second/embeddings": (6, 2), "each/kernel": (2, 2)}
        | {"each/bias": (2,), "out/kernel": (4, 3), "out/bias": (3,)}
    )

    def loss(w, batch):
        pooled, penalty = [], 0
        for a, b in zip(batch["a"], batch["b"], strict=True):
            x = np.concatenate(
                [w["first/embeddings"][a[a >= 0]], w["second/embeddings"][b[b >= 0]]]
            )
            each = np.tanh(dense(w, "each", x))
            penalty += 0.1 * (each**2).sum() / len(batch["y"])
            pooled.append([*(x + each).mean(0), *(x + each).max(0)] if len(x) else [0] * 4)
        return cross_entropy(dense(w, "out", np.array(pooled)), batch["y"]) + penalty

    train("train.init_from=start.h5")
    assert_close(weights(), reference.train(loss, start, data, SGD, 4, 1)[0])
