"""Graphs that are built in Python, against NumPy and the examples in C."""

import copy
import gc
import itertools
import operator
import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from harness import BUILD, ROOT, run

import rankflow as rf

A = np.array([[0.5, 2, 3.5], [4, 1.25, 6]], np.float32)
B = np.array([1.5, 2, 0.25], np.float32)


@pytest.fixture(autouse=True)
def own_graph():
    with rf.Graph().as_default():
        yield


def evaluate(fetches, feeds=None):
    with rf.Session() as session:
        session.run(rf.global_variables_initializer())
        return session.run(fetches, feed_dict=feeds)


def assert_gives(value, expected):
    got = evaluate(value)
    assert (got.shape, value.shape) == (np.shape(expected),) * 2
    np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lt", "le", "gt", "ge"]
)
def test_operators_take_values_arrays_and_numbers_on_either_side(name):
    apply, a, b = getattr(operator, name), rf.constant(A), rf.constant(B)
    for left, right in (a, b), (a, B), (A, b), (A.astype(float), b):
        assert_gives(apply(left, right), apply(A, B))
    assert_gives(apply(2, a), apply(2, A))


def test_integers_are_divided_towards_minus_infinity():
    x, y = np.array([7, -7, 7, -7]), np.array([2, 2, -2, -2])
    assert_gives(rf.constant(x) // y, x // y)
    assert_gives(x % rf.constant(y), x % y)


def test_indices_mean_what_they_do_in_numpy():
    for key in np.s_[1, -1, ::-1, 5:, (), :0] + (np.s_[:, -1], np.s_[..., None, 1:], np.s_[1, ::2]):
        assert_gives(rf.constant(A)[key], A[key])


def test_ops_agree_with_numpy():
    a = rf.constant(A)
    unary = ["negative", "abs", "sign", "reciprocal", "square", "sqrt", "exp", "log", "log1p"]
    unary += ["sin", "cos", "tan", "tanh", "floor", "ceil", "round", "zeros_like", "ones_like"]
    for name in [*unary, "shape", "size", "transpose"]:
        assert_gives(getattr(rf, name)(a), getattr(np, name)(A))
    for name in "add", "subtract", "multiply", "divide", "maximum", "minimum", "equal", "not_equal":
        assert_gives(getattr(rf, name)(a, B), getattr(np, name)(A, B))
    for name, axis in itertools.product(
        ["sum", "mean", "prod", "max", "min"], [None, -1, (0, 1), ()]
    ):
        reduced = getattr(rf, f"reduce_{name}")(a, axis, keepdims=True)
        assert_gives(reduced, getattr(np, name)(A, axis, keepdims=True))
    softmax = np.exp(A) / np.exp(A).sum(1, keepdims=True)
    for value, expected in [
        (A.T @ -a, A.T @ -A),
        (rf.matmul(a, a, transpose_b=True), A @ A.T),
        (rf.where((a > 1) & ~(a > 4) | (a < 1), a, 0), np.where(A <= 4, A, 0)),
        (rf.reshape(a, [rf.shape(a)[1], -1]), A.reshape(3, 2)),
        (rf.squeeze(rf.expand_dims(a, 1)), A),
        (rf.concat([a, A], 1), np.hstack([A, A])),
        (rf.stack([a, a], -1), np.stack([A, A], -1)),
        (rf.gather(a, [2, 0], axis=1), A[:, [2, 0]]),
        (rf.add_n([a, a, a]), 3 * A),
        (rf.argmax(a, 1) + rf.argmin(a, 1), A.argmax(1) + A.argmin(1)),
        (rf.cast(a, rf.int32), A.astype(int)),
        (rf.replica_mean(a, 3), A),
        (rf.softmax_cross_entropy(labels=[0, 2], logits=a), -np.log(softmax[[0, 1], [0, 2]])),
        (rf.softmax_cross_entropy(labels=np.eye(2, 3), logits=a), -np.log(softmax.diagonal())),
        (rf.where((a[:, 0] > 1)[:, None], a, 0), A * [[0], [1]]),
        (rf.sigmoid_cross_entropy(labels=np.zeros((2, 3)), logits=a), np.log1p(np.exp(A))),
    ]:
        np.testing.assert_allclose(evaluate(value), expected, rtol=1e-5)


def test_every_builder_of_one_or_two_operands_is_in_the_library():
    header = "".join(path.read_text() for path in (ROOT / "include/rankflow").glob("*.h"))
    source = (ROOT / "python/rankflow/ops.py").read_text().replace('"shape", "', '"shape_of", "')
    for arity, name in re.findall(r'= _(unary|binary)\("(\w+)"', source):
        operands = r", rf_value \w+" * (1 if arity == "unary" else 2)
        assert re.search(rf"rf_value rf_{name}\(rf_graph \*g{operands}\);", header), name


def test_any_op_can_be_applied_by_its_name():
    assert_gives(rf.apply_op("Cumsum", A, 1, reverse=True), A[:, ::-1].cumsum(1)[:, ::-1])
    assert_gives(rf.apply_op("LeakyRelu", -A, alpha=0.5), -A / 2)
    assert_gives(rf.apply_op("Const", value=A, dtype=np.float32), A)
    assert rf.apply_op("Placeholder", dtype=np.int64, shape=[None, 2]).shape == (None, 2)
    window = {"ksize": [1, 2, 1, 1], "strides": [1, 1, 1, 1], "padding": "VALID"}
    assert_gives(rf.apply_op("MaxPool", A[None, ..., None], **window)[0, 0, :, 0], A.max(0))
    values, places = evaluate(rf.apply_op("TopKV2", B, 2).outputs)
    assert (values.tolist(), places.tolist()) == ([2, 1.5], [1, 0])


def test_names_shapes_and_types():
    with rf.name_scope("in"):
        x = rf.placeholder(rf.float64, [None, 3], name="x")
    assert repr(x) == "<rankflow.Value 'in/x:0' shape=(None, 3) dtype=float64>"
    assert evaluate(x + 0.1, {x: [[0, 0, 0]]})[0, 0] == 0.1  # which was never a float32
    made = [rf.constant(value).dtype for value in (1, 2**40, 1.0, True, np.ones(2))]
    assert made == ["int32", "int64", "float32", "bool", "float64"]
    with rf.variable_scope("net"):
        w = rf.get_variable("w", [2])
    with rf.variable_scope("net", reuse=True):
        assert rf.get_variable("w", [2]) == w and w.name == "net/w:0"


def test_seeds_and_initializers():
    drawn = [rf.random_uniform([4000], 2, 4, seed=1), rf.random_normal([4000], 3, 0.5, seed=1)]
    drawn.append(rf.get_variable("w", [4000], initializer=rf.random_normal_initializer(3, 2, 1)))
    np.testing.assert_array_equal(evaluate(drawn), evaluate(drawn))
    np.testing.assert_allclose(np.mean(evaluate(drawn), 1), 3, atol=0.1)
    np.testing.assert_allclose(np.std(evaluate(drawn), 1), [3**-0.5, 0.5, 2], rtol=0.05)


def test_control_dependencies_order_a_write():
    count = rf.Variable(0)
    with rf.control_dependencies([count.assign_add(5)]):
        later = rf.constant(1)
    assert evaluate([later, count]) == [1, 5]


def test_gradients_and_an_optimizer():
    w, fixed, unused = rf.Variable(B), rf.Variable(2.0, trainable=False), rf.Variable(1.0)
    loss, rate = rf.reduce_sum(fixed * w * rf.stop_gradient(w)), rf.placeholder(rf.float32, [])
    gradient, none = rf.gradients(loss, [w, unused])
    assert none is None and rf.trainable_variables() == [w, unused]
    assert_gives(gradient, 2 * B)
    step = rf.get_or_create_global_step()
    train = rf.Optimizer("momentum", rate, momentum=0.5, sync=True).minimize(loss, step)
    with rf.Session() as session:
        session.run(rf.global_variables_initializer())
        for _ in range(2):
            session.run(train, {rate: 0.1})
        np.testing.assert_allclose(session.run(w), (0.8 - 0.1 * (0.5 * 2 + 1.6)) * B, rtol=1e-6)
        assert session.run(fixed) == 2 and rf.latest_checkpoint("model") is None
        assert rf.Saver().save(session, "model", step) == rf.latest_checkpoint("model") == "model-2"


def within(scope):
    with scope:
        pass


def elsewhere():
    with rf.Graph().as_default():
        return rf.Variable(1.0)


def closed():
    with rf.Session() as session:
        return session


WRONG = {
    "different graphs": lambda x: x + elsewhere(),
    "cannot hold": lambda x: rf.constant(1) * 0.5,
    "int32": lambda x: x + rf.constant(1),
    "broadcast": lambda x: x + [1, 2],
    "no truth": lambda x: x > 0 and x,
    "use rf.equal": lambda x: x * (x == 0),
    "compare the elements": lambda x: np.ones(3) != x,
    "pick rows": lambda x: rf.where(x > 1, np.eye(3), 0),
    "expected float32": lambda x: rf.constant(1) / 2,
    "integer of 32 bits": lambda x: rf.Cluster(workers=2**32 + 1),
    "not the single value": lambda x: rf.concat(x, 0),
    "rf.gather": lambda x: x[[0, 1]],
    "32 bits": lambda x: rf.argmax(x, 2**32),
    "at most 8 axes": lambda x: rf.zeros([1] * 9),
    "expected a dtype": lambda x: rf.placeholder([None, 3]),
    "no dtype": lambda x: rf.constant("text"),
    "expected a name": lambda x: rf.placeholder(rf.float32, name="a\0b"),
    "is a node": lambda x: x.node + 1,
    'no op "Qux"': lambda x: rf.apply_op("Qux", x),
    "no attribute": lambda x: rf.apply_op("Neg", x, alpha=1),
    "alpha": lambda x: rf.apply_op("LeakyRelu", x, alpha="1"),
    "nowhere": lambda x: within(rf.device("nowhere")),
    "an initializer": lambda x: rf.get_variable("v", [1], initializer=0),
    "adm": lambda x: rf.Optimizer("adm", 0.1).minimize(x),
    "betta": lambda x: rf.Optimizer("adam", 0.1, betta=1).minimize(x),
    "no variable has a gradient": lambda x: rf.Optimizer("sgd", 1).minimize(rf.constant(1.0)),
    "a dict of feeds": lambda x: evaluate(x, [x]),
    "Value or its name": lambda x: evaluate([x, None]),
    "graph": lambda x: evaluate(elsewhere()),
    "a rankflow.Graph": lambda x: rf.Session("grpc://"),
    "session is closed": lambda x: rf.Saver().save(closed(), "model"),
    "a path": lambda x: rf.Saver().restore(rf.Session(), None),
    "is a folder": lambda x: rf.latest_checkpoint("."),
    "cannot be copied": lambda x: copy.copy(x.graph),
}


@pytest.mark.parametrize("words", WRONG)
def test_wrong_use_is_an_error_that_leaves_the_graph_usable(words):
    x = rf.Variable(B)
    with pytest.raises(rf.Error, match=words):
        WRONG[words](x)
    assert_gives(x + 1, B + 1)


def test_objects_may_go_in_any_order():
    for order in itertools.permutations(range(4)):
        with rf.Graph().as_default() as graph:
            w = rf.Variable(1.0)
            lender = rf.Session()
            lender.run(rf.global_variables_initializer())
            borrower = rf.Session(variables_of=lender, random_state_of=lender)
            step = borrower.make_callable([w.assign_add(1) + rf.random_uniform([], 0, 1e-9)])
            held = dict(enumerate([graph, (w, rf.Saver()), lender, step]))
            graph.cycle = lender, borrower  # so that the collector chooses the order
        del graph, w, lender, borrower, step
        for place in order:
            assert 3 not in held or held[3]()[0] >= 2
            del held[place]
            gc.collect(1)


def example(name, ranks=None):
    env = {"PYTHONPATH": str(ROOT / "python")}
    return run(sys.executable, ROOT / f"examples/{name}.py", ranks=ranks, env=env).stdout


def test_the_line_fit_is_that_of_c():
    in_c = run(BUILD / "examples/line_fit").stdout
    got, expected = (re.findall(r"= ([\d.]+)", text) for text in (example("line_fit"), in_c))
    np.testing.assert_allclose(np.float64(got), np.float64(expected), atol=1e-5)


def test_a_model_on_three_ranks_has_the_bits_of_c():
    in_c = run(BUILD / "examples/model_parallel").stdout
    assert example("model_parallel", ranks=3) == in_c.replace("on 1 ranks", "on 3 ranks")


def test_the_example_saves_and_restores():
    assert example("save_restore") == "checkpoints/counter-5 holds [ 5 10 15]\n"
    assert sorted(os.listdir(Path("checkpoints"))) == ["counter-4", "counter-5"]
