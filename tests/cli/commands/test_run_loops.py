"""TensorFlow 1's loops. control_graphs.py, in tests/interop, compares programs with TensorFlow;
these are the corners and the failures."""

import numpy as np
import pytest
from graphdef import constant, dtype, node, placeholder, variable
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


def test_a_loop_writes_a_variable_after_the_reads_that_do_not_wait_for_it():
    nodes = loop(
        variable("v", 1, "int32", device="/job:ps"),
        node("ref", "RefEnter", "v", frame_name="loop"),
        enter("alias", "v/read"),
        node("add", "AssignAdd", "ref", "i"),
        node("next", "Identity", "alias", "^add"),
        node("old", "Neg", "v/read"),
        node("new", "Neg", "v/read", "^y"),
    )
    flags = "--init v/Assign --ps 1"
    assert fetch(nodes, ["y", "old", "new"], flags, x=np.int32(2)) == [12, -1, -12]
    stderr = run(nodes, f"{flags} --workers 2 --fetch y", status=2, x=np.int32(2)).stderr
    assert "would undo what other workers write" in stderr


@pytest.mark.parametrize("source", ["v/read", "v"])
def test_a_ref_variable_stays_an_alias_in_a_loop_that_waits_for_something(source):
    """As the powers of Adam's betas do, in a loop under tf.control_dependencies."""
    nodes = loop(
        variable("v", 1, "int32"),
        node("ref", "RefEnter", "v", "^x", frame_name="loop"),
        node("alias", "Enter", source, "^x", frame_name="loop"),
        node("add", "AssignAdd", "ref", "i"),
        node("seen", "Add", "alias", "i", "^add"),
        node("next", "Identity", "seen"),
    )
    assert fetch(nodes, ["y", "v"], "--init v/Assign", x=np.int32(2)) == [13, 8]


def test_the_results_of_a_branch_share_its_random_numbers():
    """Each iteration adds 1, and the gap between two results that are the same draw."""
    nodes = loop(
        constant("scalar", [], "int32"),
        constant("one", 1, "int32"),
        constant("many", 1 << 30, "int32"),
        *(enter(f"{name}_in", name) for name in ("scalar", "one", "many")),
        node("is_late", "Greater", "i", "one_in"),
        node("branch", "Switch", "i", "is_late"),
        node("low", "Identity", "branch:1"),
        node("draw", "RandomUniformInt", "scalar_in", "low", "many_in", Tout=dtype("int32")),
        node("a", "Merge", "branch", "draw"),
        node("b", "Merge", "branch", "draw"),
        node("gap", "Sub", "a", "b"),
        node("size", "Abs", "gap"),
        node("next", "AddN", "i", "one_in", "size"),
    )
    assert fetch(nodes, ["y"], x=np.int32(0)) == [10]


def test_two_writes_to_one_flow_of_an_array_are_refused():
    def array(flow):
        return [
            *(constant(name, value, "int32") for value, name in enumerate(["zero", "one", "two"])),
            constant("both", [0, 1], "int32"),
            node("array", "TensorArrayV3", "two", dtype=dtype("int32")),
            node("a", "TensorArrayWriteV3", "array", "zero", "two", "array:1"),
            node("b", "TensorArrayWriteV3", "array", "one", "one", flow),
            node("y", "TensorArrayGatherV3", "array", "both", "b", "^a"),
        ]

    assert fetch(array("a"), ["y"])[0].tolist() == [2, 1]
    assert "the same TensorArray" in run(array("array:1"), "--fetch y", status=2).stderr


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
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(nodes, target, cause):
    assert cause in run(nodes, f"--fetch {target}", status=2, x=np.int32(1)).stderr


@pytest.mark.parametrize("flow", [("a", "^b"), ("waiting",)])
def test_a_read_that_waits_for_a_write_must_take_its_flow(flow):
    nodes = [
        *(constant(name, value, "int32") for value, name in enumerate(["zero", "one", "two"])),
        node("array", "TensorArrayV3", "two", dtype=dtype("int32")),
        node("a", "TensorArrayWriteV3", "array", "zero", "two", "array:1"),
        node("b", "TensorArrayWriteV3", "array", "one", "one", "a"),
        node("waiting", "Identity", "a", "^b"),
        node("early", "TensorArrayReadV3", "array", "zero", "a"),
        node("fresh", "TensorArrayReadV3", "array", "one", "b"),
        node("stale", "TensorArrayReadV3", "array", "one", *flow),
    ]
    assert fetch(nodes, ["early", "fresh"]) == [2, 1]
    assert "takes an older flow" in run(nodes, "--fetch stale", status=2).stderr


def test_a_read_that_waits_for_a_loop_must_take_its_flow():
    nodes = loop(
        constant("size", 10, "int32"),
        constant("one", 1, "int32"),
        node("array", "TensorArrayV3", "size", dtype=dtype("int32")),
        node("begun", "TensorArrayWriteV3", "array", "x", "x", "array:1"),
        *(enter(f"{name}_in", name) for name in ("one", "array", "begun")),
        node("flow", "Merge", "begun_in", "flow_again"),
        node("flow_switch", "Switch", "flow", "cond"),
        node("written", "TensorArrayWriteV3", "array_in", "i", "i", "flow_switch:1"),
        node("flow_again", "NextIteration", "written"),
        node("filled", "Exit", "flow_switch"),
        node("next", "Add", "i", "one_in"),
        node("fresh", "TensorArrayReadV3", "array", "one", "filled"),
        node("stale", "TensorArrayReadV3", "array", "one", "begun", "^filled"),
        start="one",
    )
    assert fetch(nodes, ["fresh"], x=np.int32(0)) == [1]
    assert "takes an older flow" in run(nodes, "--fetch stale", status=2, x=np.int32(0)).stderr


@pytest.mark.parametrize(
    ("yes", "no", "read", "holds"),
    [
        ("inner", "flow", ["joined"], True),
        ("inner", "flow", ["begun", "^joined"], False),
        ("waiting", "flow", ["joined"], False),
        ("inner", "fresh", ["joined"], False),
    ],
)
def test_a_read_after_a_branch_must_take_the_flow_of_its_write(yes, no, read, holds):
    nodes = [
        placeholder("x", "int32"),
        *(constant(name, value, "int32") for value, name in enumerate(["zero", "one", "two"])),
        node("array", "TensorArrayV3", "two", dtype=dtype("int32")),
        node("begun", "TensorArrayWriteV3", "array", "zero", "x", "array:1"),
        node("is_one", "Equal", "x", "one"),
        node("flow", "Switch", "begun", "is_one"),
        node("fresh", "Switch", "array:1", "is_one"),
        node("handle", "Switch", "array", "is_one"),
        node("inner", "TensorArrayWriteV3", "handle:1", "one", "two", "flow:1"),
        node("waiting", "Identity", "flow:1", "^inner"),
        node("joined", "Merge", no, yes),
        node("y", "TensorArrayReadV3", "array", "one", *read),
    ]
    if holds:
        assert fetch(nodes, ["y"], x=np.int32(1)) == [2]
    else:
        assert "takes an older flow" in run(nodes, "--fetch y", status=2, x=np.int32(1)).stderr
