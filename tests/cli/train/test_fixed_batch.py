"""Training graphs whose files fix the batch size, against the same graphs for any size."""

from pathlib import Path

import numpy as np
import pytest
from graphdef import constant, graph, node, placeholder, variable
from training import assert_one_message, classes, train, weights, write_config, write_h5


def write_job(size, *first_nodes):
    """Joins the data with a state of ones, as a recurrent layer does."""
    if size:
        state = [constant("state", np.ones((size, 2)))]
    else:
        state = [
            constant("some", [-1, 2], "int32"),
            constant("corner", [0, 0], "int32"),
            node("part", "Slice", "x", "corner", "some"),
            node("state", "OnesLike", "part"),
        ]
    nodes = [
        placeholder("x", "float32", size or -1, 4),
        *(first_nodes or [node("first", "Identity", "x")]),
        *state,
        constant("one", 1, "int32"),
        node("joined", "ConcatV2", "first", "state", "one"),
        constant("pairs_shape", [3 * size or -1, 2], "int32"),
        node("pairs", "Reshape", "joined", "pairs_shape"),
        variable("w", [[0.5], [-0.25]]),
        node("product", "MatMul", "pairs", "w"),
        constant("rows_shape", [size, -1] if size else [-1, 3], "int32"),
        node("logits", "Reshape", "product", "rows_shape"),
    ]
    Path("graph.pb").write_bytes(graph(*nodes))
    write_h5("data.h5", classes(11, features=4))
    write_config(
        {
            "data": {"train": "data.h5"},
            "model": {"graph": "graph.pb", "inputs": ["x"], "output": "logits"},
            "loss": {"type": "softmax_cross_entropy", "target": "y"},
            "optimizer": {"type": "sgd", "learning_rate": 0.5},
            "train": {"batch_size": 5, "epochs": 1},
        }
    )


@pytest.mark.parametrize("size", [1, 2, 7])
def test_constants_get_the_true_size(size):
    write_job(0)
    train("--out runs/any")
    write_job(size)
    train("--workers 2")
    np.testing.assert_allclose(weights()["w"], weights("runs/any")["w"], 1e-5)


def test_a_graph_that_depends_on_its_size_is_refused():
    write_job(7, constant("zero", 0, "int32"), node("first", "Cumsum", "x", "zero"))
    assert_one_message(train(status=2), '"first"', "fixes at 7")
