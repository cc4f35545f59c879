"""Exported models whose inputs are lists, fed as their signatures say."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from exported import export
from harness import rankflow, run
from mirror import write_csv
from runtimes import assert_close
from training import RUN, train, write_config

CELLS = [["", "a|b"], ["b|b|c", ""], ["", ""], ["c", "a|c|a|b"], ["a", ""]]


def spans_of(lists, shape):
    lengths = np.array([len(items) for items in lists])
    return np.stack([lengths.cumsum() - lengths, lengths], 1).reshape(*shape, 2)


@pytest.mark.short
def test_bags_and_sequences_equal_predict():
    def items(cell):
        return cell.split("|") if cell else []

    scales = [[0.5 + i for i in range(len(items(p)))] for p, _ in CELLS]
    rows = [[*row, "|".join(map(str, w)), 1] for row, w in zip(CELLS, scales, strict=True)]
    write_csv("t.csv", [["p", "q", "w", "y"], *rows])
    inputs = {
        "p": {"type": "category", "split": "|"},
        "w": {"split": "|"},
        "both": {"columns": ["p", "q"], "type": "category", "split": "|", "separate": True},
    }
    table = {"layer": "embedding", "output_dim": 3, "embeddings_initializer": "glorot_uniform"}
    model = [
        table | {"name": "bag", "input": "p", "weights": "w", "combiner": "sqrtn"},
        table | {"input": "p"},
        {"layer": "global_max_pool1d", "name": "peak"},
        table | {"input": "both", "combiner": "mean"},
        {"layer": "flatten", "name": "flat"},
        {"layer": "concat", "input": ["bag", "peak", "flat"]},
        {"layer": "dense", "units": 1},
    ]
    loss = {"type": "mean_squared_error", "target": "y"}
    config = {"data": {"train": "t.csv"}, "inputs": inputs, "model": model, "loss": loss}
    write_config(config | {"optimizer": "sgd"})
    train()
    rankflow("predict", RUN, "--data", "t.csv", "--output", "want.npy")

    described = {entry["name"]: entry for entry in export("model.onnx", "--encoded")["inputs"]}
    assert described["both"]["separate"]
    assert described["both"]["spans"]["shape"] == [None, 2, 2]
    assert described["p"]["max_length"] == 3
    lists = {
        "p": [items(p) for p, _ in CELLS],
        "both": [
            [f"{c}={n}" for n in items(x)] for row in CELLS for c, x in zip("pq", row, strict=True)
        ],
    }
    feeds = {"w": np.concatenate(scales).astype("f4")}
    for name, cells in lists.items():
        known, spans = described[name]["vocabulary"], described[name]["spans"]
        feeds[name] = np.array([1 + known.index(item) for cell in cells for item in cell])
        feeds[spans["name"]] = spans_of(cells, [len(CELLS), *spans["shape"][1:-1]])

    np.savez("feeds.npz", **feeds)
    script, python = Path(__file__).with_name("run_onnx.py"), os.environ["ONNX_PYTHON"]
    facts = json.loads(run(python, script, "model.onnx", "feeds.npz", "got.npz", 99).stdout)
    assert [facts["inputs"][name] for name in "pw"] == [["p_items"], ["w_items"]]
    assert_close(np.load("got.npz")["99"], np.load("want.npy"))

    export("model.pb")
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        message = tf.compat.v1.GraphDef.FromString(Path("model.pb").read_bytes())
        tf.import_graph_def(message, name="")
        got = session.run("output:0", {f"{name}:0": x for name, x in feeds.items()})
    assert_close(got, np.load("want.npy"))
