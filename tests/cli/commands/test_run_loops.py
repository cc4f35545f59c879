"""TensorFlow 1's loops. control_graphs.py, in tests/interop, compares programs with TensorFlow;
these are the corners and the failures."""

import numpy as np
import pytest
from graphdef import constant, node, placeholder, variable
from test_run import fetch, run


def enter(name, source, frame="loop"):
    return node(name, "Enter", source, frame_name=frame)


def loop(*body, start="x", limit="limit"):
    """Repeats the body, from `i` to `next`, while i is less than the limit."""
    return [
        placeholder("x", "int32"),
        constant("limit", 10, "int32"),
        enter("enter", start),
        enter("bound", limit),
        node("merge", "Merge", "enter", "again"),
        node("less", "Less", "merge", "bound"),
        node("cond", "LoopCond", "less"),
        node("switch", "Switch", "merge", "cond"),
        node("i", "Identity", "switch:1"),
        node("y", "Exit", "switch"),
        node("again", "NextIteration", "next"),
        *body,
    ]


DOUBLE = node("next", "Add", "i", "i")


@pytest.mark.parametrize(("x", "y"), [(3, 12), (10, 10)])
def test_a_loop_makes_as_many_iterations_as_its_data_asks(x, y):
    assert fetch(loop(DOUBLE), ["y"], x=np.int32(x)) == [y]


def test_a_loop_sees_the_write_that_it_waits_for():
    nodes = [
        *loop(DOUBLE, limit="raised"),
        variable("v", 10, "int32", device="/job:ps"),
        node("raised", "AssignAdd", "v", "limit"),
    ]
    assert fetch(nodes, ["y"], "--init v/Assign --ps 1", x=np.int32(3)) == [24]


def test_a_failure_names_the_iteration():
    nodes = loop(node("gap", "Sub", "bound", "i"), node("next", "FloorDiv", "gap", "i"))
    stderr = run(nodes, "--fetch y", status=1, x=np.int32(6)).stderr
    assert 'iteration 1: node "next" (FloorDiv)' in stderr


@pytest.mark.parametrize(
    ("nodes", "target", "cause"),
    [
        (loop(DOUBLE), "next", "only within its loop"),
        (loop(node("next", "Unheard", "i")), "y", 'its loop needs Unheard (node "next")'),
        (loop(node("next", "Pack", "i", "i")), "y", "must keep their shapes"),
        (loop(DOUBLE, limit="y"), "y", "cycle"),
        ([placeholder("x", "int32"), node("y", "Exit", "x")], "y", "as tf.while_loop builds"),
        (
            loop(
                variable("v", 0, "int32"),
                node("ref", "RefEnter", "v", frame_name="loop"),
                node("next", "AssignAdd", "ref", "i"),
            ),
            "y",
            "can only read a variable",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(nodes, target, cause):
    assert cause in run(nodes, f"--fetch {target}", status=2, x=np.int32(1)).stderr
