"""Training graphs whose files fix the batch size, against the same graphs for any size."""

from pathlib import Path

import numpy as np
import pytest
from graphdef import constant, dtype, graph, node, placeholder, tensor, variable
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


def noise(*lengths, after=()):
    return [
        node(
            "lengths",
            "Const",
            *after,
            dtype=dtype("int32"),
            value=tensor("int32", [len(lengths)], listed=lengths),
        ),
        node("noise", "RandomUniform", "lengths", dtype=dtype("float32")),
    ]


TIME_MAJOR = [
    constant("steps_shape", [-1, 2, 2], "int32"),
    constant("swap", [1, 0, 2], "int32"),
    constant("flat", [-1, 4], "int32"),
    node("steps", "Reshape", "x", "steps_shape"),
    node("by_time", "Transpose", "steps", "swap"),
    *noise(2, 1, 2),
    node("noisy", "Mul", "by_time", "noise"),
    node("by_example", "Transpose", "noisy", "swap"),
    node("first", "Reshape", "by_example", "flat"),
]


def in_a_loop(*drawing):
    nodes = [constant("start", 0, "int32"), constant("step", 1, "int32"), *drawing]
    nodes += [constant("outer_lengths", [1, 4], "int32")]
    for name in ("step", "outer_lengths"):
        nodes.append(node(f"{name}_in", "Enter", name, frame_name="loop", is_constant=True))
    for name, start in (("i", "start"), ("s", "x")):
        nodes += [
            node(f"{name}_in", "Enter", start, frame_name="loop"),
            node(f"{name}_merge", "Merge", f"{name}_in", f"{name}_again"),
            node(f"{name}_switch", "Switch", f"{name}_merge", "cond"),
            node(name, "Identity", f"{name}_switch:1"),
            node(f"{name}_again", "NextIteration", f"{name}_next"),
        ]
    return [
        *nodes,
        node("less", "Less", "i_merge", "step_in"),
        node("cond", "LoopCond", "less"),
        node("i_next", "Add", "i", "step_in"),
        node("s_next", "Mul", "s", "noise"),
        node("first", "Exit", "s_switch"),
    ]


def noise_of(lengths):
    return node("noise", "RandomUniform", lengths, "^i", dtype=dtype("float32"))


@pytest.mark.parametrize(
    "nodes",
    [TIME_MAJOR, in_a_loop(*noise(1, 4, after=["^i"])), in_a_loop(noise_of("outer_lengths_in"))],
    ids=["time-major", "loop", "loop with an outer shape"],
)
def test_noise_that_a_batch_of_one_would_share_is_refused(nodes):
    write_job(1, *nodes, has_constants=False)
    assert_one_message(train(status=2), "noise", "the same noise")


@pytest.mark.parametrize(
    "nodes",
    [
        [*noise(1, 4), node("first", "Mul", "x", "noise")],
        in_a_loop(node("own", "Shape", "s"), noise_of("own")),
    ],
    ids=["freed", "loop"],
)
def test_noise_that_follows_the_batch_trains(nodes):
    write_job(1, *nodes, has_constants=False)
    train()
