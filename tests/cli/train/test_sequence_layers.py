"""Padding masks, and the layers that take sequences, against plain references in float64."""

import numpy as np
import reference
from exported import predictions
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


def test_flatten_lets_a_slice_count_the_gaps_among_fields():
    fields = np.array([[1, PADDING, 2], [PADDING, 3, PADDING], [4, 5, 0], [0, PADDING, PADDING]])
    last = [{"layer": "flatten"}, {"layer": "slice", "start": -2}]
    write_job([embedding("t", "a", 2), *last], {"a": fields, "y": [0, 1] * 2})
    train()
    want = weights()["t/embeddings"][fields[:, -1]] * (fields[:, -1:] != PADDING)
    np.testing.assert_allclose(predictions(data="train.h5"), want, rtol=1e-6)


def windows(x, size, stride, centred=False):
    if centred:
        return [
            x[max(i - (size - 1) // 2, 0) : i + size // 2 + 1] for i in range(0, len(x), stride)
        ]
    return [x[i : i + size] for i in range(0, len(x) - size + 1, stride)]


def test_statistics_windows_and_slices_take_only_the_real_places():
    random = np.random.default_rng(1)
    data = {"a": random.permuted(padded_ids(8, 7), axis=1), "y": np.arange(8) % 3}
    branches = {
        "peaks": {"layer": "max_pool", "pool_size": 3, "strides": 2},
        "means": {"layer": "avg_pool", "pool_size": 4, "strides": 3, "padding": "same"},
        "last": {"layer": "slice", "axis": 1, "start": -1},
        "inner": {"layer": "slice", "axis": 1, "start": 1, "stop": -2},
    }
    model = [
        embedding("tokens", "a", 2),
        {"layer": "batch_norm", "name": "norm", "momentum": 0},
        {"layer": "zero_padding1d", "name": "x", "padding": [0, 1]},
        {"layer": "slice", "name": "real", "axis": 1, "stop": -1},
    ]
    for name, branch in branches.items():
        model += [branch | {"input": "real"}, {"layer": "global_avg_pool1d", "name": name}]
    model += [
        {"layer": "concat", "input": list(branches)},
        {"layer": "dense", "name": "out", "units": 3},
    ]
    write_job(model, data, batch_size=8)
    start = write_weights(
        {"tokens/embeddings": (6, 2), "out/kernel": (8, 3), "out/bias": (3,)}
        | {f"norm/{name}": (2,) for name in ("gamma", "beta", "moving_mean", "moving_variance")}
    )

    def loss(w, batch):
        examples = [w["tokens/embeddings"][a[a >= 0]] for a in batch["a"]]
        every, pooled = np.concatenate(examples), []
        for x in examples:
            x = (x - every.mean(0)) / np.sqrt(every.var(0) + 1e-3) * w["norm/gamma"] + w[
                "norm/beta"
            ]
            peaks = [window.max(0) for window in windows(x, 3, 2)]
            means = [window.mean(0) for window in windows(x, 4, 3, centred=True)]
            parts = (peaks, means, x[-1:], x[1:-2])
            pooled.append(np.ravel([np.mean(part, 0) if len(part) else [0, 0] for part in parts]))
        return cross_entropy(dense(w, "out", np.array(pooled)), batch["y"])

    real = start["tokens/embeddings"][data["a"][data["a"] >= 0]]
    moving = {"norm/moving_mean": real.mean(0), "norm/moving_variance": real.var(0, ddof=1)}
    train("train.init_from=start.h5 --workers 2")
    assert_close(weights(), reference.train(loss, start, data, SGD, 8, 1)[0] | moving)
