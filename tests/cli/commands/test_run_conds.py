"""Conditions that only the run decides. control_graphs.py, in tests/interop, compares programs
with TensorFlow; these are the corners and the failures."""

import numpy as np
import pytest
from graphdef import Attr, constant, dtype, field, node, placeholder, variable
from test_run import fetch, run

COUNTER = [
    variable("n", 0, "int32", device="/job:ps"),
    constant("one", 1, "int32"),
    constant("two", 2, "int32"),
    node("count", "AssignAdd", "n", "one"),
    node("odd", "FloorMod", "n/read", "two"),
    node("is_odd", "Equal", "odd", "one"),
    node("switch", "Switch", "n/read", "is_odd"),
]


def test_a_stage_is_not_awaited_on_the_other_branch():
    """Each branch has a cond of its own, so the second stage differs from step to step."""
    nodes = [*COUNTER, variable("total", 0, "int32")]
    for side, op in enumerate(["Neg", "Square"]):
        nodes += [
            node(f"is_large{side}", "Greater", f"switch:{side}", "two"),
            node(f"switch{side}", "Switch", f"switch:{side}", f"is_large{side}"),
            node(f"large{side}", op, f"switch{side}:1"),
            node(f"merge{side}", "Merge", f"switch{side}", f"large{side}"),
        ]
    nodes += [
        node("merge", "Merge", "merge0", "merge1"),
        node("add", "AssignAdd", "total", "merge"),
    ]
    flags = "--init n/Assign --init total/Assign --target add --target count --steps 6 --ps 1"
    assert fetch(nodes, ["total"], flags) == [0 + 1 + 2 + 9 - 4 + 25]


def test_a_target_on_the_other_branch_is_skipped_but_a_fetch_is_refused():
    nodes = [*COUNTER, variable("total", 0, "int32"), node("add", "AssignAdd", "total", "switch:1")]
    flags = "--init n/Assign --init total/Assign --target add --target count --steps 4"
    assert fetch(nodes, ["total"], flags) == [1 + 3]
    assert "is not taken" in run(nodes, f"{flags} --fetch switch:1", status=1).stderr


def test_a_cond_that_only_computes_needs_no_stage():
    """So its predicate may wait for a write."""
    nodes = [
        *COUNTER,
        node("late", "Less", "count", "two"),
        node("sides", "Switch", "count", "late"),
        node("no", "Neg", "sides"),
        node("yes", "Square", "sides:1"),
        node("merge", "Merge", "yes", "no"),
        variable("total", 0, "int32"),
        node("add", "AssignAdd", "total", "merge"),
    ]
    flags = "--init n/Assign --init total/Assign --target add --steps 3 --ps 1"
    assert fetch(nodes, ["total"], flags) == [1 - 2 - 3]


def test_a_branch_may_make_a_shape_from_data():
    nodes = [
        placeholder("x", "int32", 5000),
        constant("zero", 0, "int32"),
        constant("one", 1, "int32"),
        node("any", "Max", "x", "zero"),
        node("positive", "Greater", "any", "zero"),
        node("sides", "Switch", "x", "positive"),
        node("no", "Min", "sides", "zero"),
        node("count", "Max", "sides:1", "zero"),
        node("range", "Range", "zero", "count", "one"),
        node("yes", "Sum", "range", "zero"),
        node("y", "Merge", "no", "yes"),
    ]
    assert fetch(nodes, ["y"], x=np.full(5000, 4, "i4")) == [0 + 1 + 2 + 3]


@pytest.mark.parametrize("flags", ["", "--ps 2", "--device sim"])
def test_a_cond_that_writes_needs_no_stage(flags):
    """So its predicate may wait for a write. A write that is not taken sets no variable."""
    nodes = [
        *COUNTER,
        variable("total", np.zeros((4, 600), "f4"), device="/job:ps"),
        constant("ones", np.ones((4, 600), "f4")),
        node("parity", "FloorMod", "count", "two"),
        node("late", "Equal", "parity", "one"),
        node("ref", "RefSwitch", "total", "late"),
        node("sides", "Switch", "ones", "late"),
        node("add", "AssignAdd", "ref:1", "sides:1"),
        node("set", "Assign", "ref", "sides"),
    ]
    flags += " --init n/Assign"
    (total,) = fetch(nodes, ["total"], f"{flags} --init total/Assign --target add --steps 5")
    assert (total == 3).all()
    stderr = run(nodes, f"{flags} --target set --fetch total", status=1).stderr
    assert '"total" is not initialised' in stderr


def test_a_stage_must_not_wait_for_a_write():
    nodes = [
        *COUNTER,
        constant("pair", [1, 2], "int32"),
        node("late", "Less", "count", "two"),
        node("no", "Switch", "one", "late"),
        node("yes", "Switch", "pair", "late"),
        node("y", "Merge", "no", "yes:1"),
    ]
    assert "different shapes" in run(nodes, "--init n/Assign --fetch y", status=2).stderr


def test_a_result_needs_only_its_own_part_of_a_branch():
    """Both results take `square`, but only the first takes the write."""
    nodes = [
        *COUNTER,
        variable("total", 0, "int32"),
        node("ref", "RefSwitch", "total", "is_odd"),
        node("square", "Square", "switch"),
        node("add", "AssignAdd", "ref", "one"),
        node("sum", "AddN", "square", "add"),
        node("first", "Merge", "sum", "switch:1"),
        node("second", "Merge", "square", "switch:1"),
    ]
    flags = "--init n/Assign --init total/Assign --target first --steps 3"
    assert fetch(nodes, ["second", "total"], flags) == [0, 3]


def test_a_value_that_a_branch_has_read_outlasts_its_write():
    """One user of the read comes before the write, and one after."""
    typed = {"dtype": dtype("float32")}
    nodes = [
        *COUNTER,
        variable("v", 3, resource=True),
        constant("ten", 10),
        node("handle", "Switch", "v", "is_odd"),
        node("sides", "Switch", "ten", "is_odd"),
        node("old", "ReadVariableOp", "handle", **typed),
        node("square", "Square", "old"),
        node("set", "AssignVariableOp", "handle", "sides", "^old", **typed),
        node("sum", "AddV2", "square", "old", "^set"),
        node("y", "Merge", "sum", "sides:1"),
    ]
    assert fetch(nodes, ["y"], "--init n/Assign --init v/Assign") == [9 + 3]


@pytest.mark.parametrize(
    "op, inputs, attrs",
    [
        ("RandomUniform", [], {"dtype": dtype("float32")}),
        ("RandomUniformInt", ["low", "high"], {}),
        ("UniformCandidateSampler", None, {"num_true": 1, "num_sampled": 3, "unique": False}),
    ],
)
@pytest.mark.parametrize("flags", ["", "--device sim"])
def test_a_seeded_op_in_a_branch_draws_as_one_outside(op, inputs, attrs, flags):
    """The branch is taken in two steps of four, and uses up no samples in the others."""
    if inputs is None:
        attrs = {**attrs, "range_max": 1000}
    nodes = [
        *COUNTER,
        constant("first", [[7]] if inputs is None else [3], "int64"),
        constant("low", 5, "int64"),
        constant("high", 1000, "int64"),
        variable("total", [0, 0, 0]),
        node("sides", "Switch", "first", "is_odd"),
    ]
    for name, first in [("inner", "sides:1"), ("outer", "first")]:
        nodes += [
            node(name, op, first, *(inputs or []), seed=1, seed2=2, **attrs),
            node(f"{name}/float", "Cast", name, DstT=dtype("float32")),
            node(f"{name}/add", "AssignAdd", "total", f"{name}/float"),
        ]
    flags += " --init n/Assign --init total/Assign --target count"
    (inner,) = fetch(nodes, ["total"], f"{flags} --target inner/add --steps 4")
    (outer,) = fetch(nodes, ["total"], f"{flags} --target outer/add --steps 2")
    assert outer.all()
    np.testing.assert_array_equal(inner, outer)


@pytest.mark.parametrize("guarded", [False, True])
def test_a_failed_assertion_ends_the_run_with_its_texts(guarded):
    string = 7
    text = Attr(field(8, field(1, string) + field(8, "n is too large")))
    nodes = [*COUNTER, node("text", "Const", dtype=dtype(string), value=text)]
    nodes.append(node("holds", "Less", "count", "two"))
    if guarded:  # as tf.Assert builds it
        nodes += [
            node("a/AssertGuard/Switch", "Switch", "holds", "holds"),
            node("no", "Identity", "a/AssertGuard/Switch"),
            node("yes", "Identity", "a/AssertGuard/Switch:1"),
            node("a/Assert", "Assert", "no", "text", "n/read"),
            node("checked", "Identity", "no", "^a/Assert"),
            node("a/AssertGuard/Merge", "Merge", "checked", "yes"),
        ]
    else:
        nodes.append(node("a/Assert", "Assert", "holds", "text", "n/read"))
    flags = f"--init n/Assign --ps 1 --target {'a/AssertGuard/Merge' if guarded else 'a/Assert'}"
    run(nodes, flags)
    stderr = run(nodes, f"{flags} --steps 2", status=1).stderr
    assert 'step 2: node "a/Assert' in stderr
    assert "the assertion failed: n is too large ..." in stderr


@pytest.mark.parametrize(
    "nodes, cause",
    [
        ([node("y", "StatelessIf", "p")], "lacks one of its functions"),
        ([node("y", "Switch", "p", "p")], "expected bool"),
        ([node("q", "Less", "p", "p"), node("y", "Switch", "p", "q")], "expected a scalar"),
        ([node("y", "Merge")], "0 inputs given"),
        ([node("a", "Assert"), node("y", "Neg", "p", "^a")], "0 inputs given"),
        (
            [node("y", "DenseToDenseSetOperation", "p", "p", set_operation="xor")],
            '"xor" is not implemented',
        ),
        (
            [node("y", "DenseToDenseSetOperation", "p", "p", set_operation="union")],
            "expected two axes or more",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_graphs(nodes, cause):
    nodes = [placeholder("p", "int32", 2), *nodes]
    result = run(nodes, "--fetch y", status=2, p=np.int32([1, 2]))
    assert cause in result.stderr


def branch(name, *nodes):
    """A library with a function of the handle "h", which runs its node "last"."""
    signature = field(1, name) + field(2, field(1, "h") + field(3, 20))
    body = b"".join(bytes([3 << 3 | 2]) + one[1:] for one in nodes)
    return field(
        2, field(1, field(1, signature) + body + field(6, field(1, "c") + field(2, "last")))
    )


@pytest.mark.parametrize("function", ["writes", "calls"])
def test_a_write_in_a_decided_branch_follows_a_read_that_does_not_wait_for_it(function):
    taken, typed = Attr(field(10, field(1, function))), {"dtype": dtype("float32")}
    nodes = [
        variable("v", 1, resource=True),
        constant("yes", True, "bool"),
        node("if", "If", "yes", "v", then_branch=taken, else_branch=taken),
        node("old", "ReadVariableOp", "v", **typed),
        node("new", "ReadVariableOp", "v", "^if", **typed),
        branch(
            "writes",
            constant("five", 5),
            node("last", "AssignVariableOp", "h", "five:output:0", **typed),
        ),
        branch("calls", node("last", "writes", "h")),
    ]
    assert fetch(nodes, ["old", "new"], "--init v/Assign") == [1, 5]


def test_two_ifs_that_no_edge_orders_read_before_either_writes():
    """Each copies one variable to the other."""
    typed = {"dtype": dtype("float32")}
    signature = field(1, "copy") + b"".join(field(2, field(1, h) + field(3, 20)) for h in "ab")
    body = [
        node("value", "ReadVariableOp", "a", **typed),
        node("last", "AssignVariableOp", "b", "value:value:0", **typed),
    ]
    function = field(1, signature) + b"".join(bytes([3 << 3 | 2]) + one[1:] for one in body)
    copy = Attr(field(10, field(1, "copy")))
    nodes = [
        variable("v", 1, resource=True),
        variable("w", 2, resource=True),
        variable("flag", True, "bool"),
        node("there", "If", "flag/read", "v", "w", then_branch=copy, else_branch=copy),
        node("back", "If", "flag/read", "w", "v", then_branch=copy, else_branch=copy),
        field(2, field(1, function + field(6, field(1, "c") + field(2, "last")))),
    ]
    flags = "--init v/Assign --init w/Assign --init flag/Assign --target there --target back"
    assert fetch(nodes, ["v", "w"], flags) == [2, 1]


@pytest.mark.parametrize(("x", "y"), [(3, 9), (-3, 3)])
def test_the_gates_and_merges_that_the_first_release_stored(x, y):
    nodes = [
        placeholder("x", "int32"),
        constant("zero", 0, "int32"),
        node("is_large", "Greater", "x", "zero"),
        node("low", "RfGate", "x", "is_large", when=False),
        node("high", "RfGate", "x", "is_large", when=True),
        node("no", "Neg", "low"),
        node("yes", "Square", "high"),
        node("y", "RfMerge", "no", "yes", N=2),
    ]
    assert fetch(nodes, ["y"], x=np.int32(x)) == [y]


@pytest.mark.parametrize("is_decided", [False, True])
def test_a_ref_variables_read_is_an_alias_in_a_branch_too(is_decided):
    nodes = [
        *COUNTER,
        constant("no", False, "bool"),
        node("sides", "Switch", "n/read", "no" if is_decided else "is_odd"),
        node("before", "Neg", "sides"),
        node("after", "Neg", "sides", "^count"),
        node("old", "Merge", "before", "sides:1"),
        node("new", "Merge", "after", "sides:1"),
    ]
    assert fetch(nodes, ["old", "new"], "--init n/Assign") == [0, -1]
