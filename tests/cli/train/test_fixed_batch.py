"""Training graphs whose files fix the batch size, against the same graphs for any size."""

from pathlib import Path

import numpy as np
import pytest
from graphdef import constant, graph, node, placeholder, variable
from training import assert_one_message, classes, train, weights, write_config, write_h5


def write_job(size, *first_nodes, has_constants=True):
    """Joins the data with a state of ones, as a recurrent layer does."""
    x = placeholder("x", "float32", size or -1, 4)
    size = size if has_constants else 0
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
        x,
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


def less_mean(count):
    return [
        node("total", "Sum", "x", "zero"),
        constant("count", count),
        node("mean", "RealDiv", "total", "count"),
        node("first", "Sub", "x", "mean"),
    ]


def less_its_own(op):
    """For a batch of one, this is a statistic of the example."""
    return [
        constant("both", [0, 1], "int32"),
        node("mean", op, "x", "both"),
        node("first", "Sub", "x", "mean"),
    ]


@pytest.mark.parametrize("has_constants", [False, True])
@pytest.mark.parametrize(
    ("size", "nodes"),
    [(7, less_mean(7)), (1, less_its_own("Mean")), (1, less_its_own("Max"))],
    ids=["sum over size", "mean of one", "maximum of one"],
)
def test_a_graph_that_takes_any_size_but_changes_its_meaning_is_refused(size, nodes, has_constants):
    write_job(size, constant("zero", 0, "int32"), *nodes, has_constants=has_constants)
    assert_one_message(train(status=2), f"fixes at {size}")


def test_a_reshape_that_would_join_examples_is_refused():
    nodes = [
        constant("rows", [2, -1], "int32"),
        node("wide", "Reshape", "x", "rows"),
        node("soft", "Softmax", "wide"),
        constant("back", [-1, 4], "int32"),
        node("first", "Reshape", "soft", "back"),
    ]
    write_job(2, *nodes, has_constants=False)
    assert_one_message(train(status=2), '"wide"', "fixes at 2")
