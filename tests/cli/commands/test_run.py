"""`rankflow run` and `rankflow inspect GRAPH`. The folders in tf_samples/ were written by
TensorFlow 2.19, with its results; the other graphs are made here."""

import json
import re
from pathlib import Path

import h5py
import numpy as np
import pytest
from graphdef import (
    DTYPES,
    constant,
    dtype,
    field,
    graph,
    node,
    placeholder,
    shape,
    tensor,
    variable,
)
from harness import DATA, rankflow

SAMPLES = DATA / "tf_samples"


def run(nodes, flags, status=0, **feeds):
    Path("graph.pb").write_bytes(graph(*nodes))
    words = flags.split()
    for name, value in feeds.items():
        np.save(f"{name}.npy", value)
        words += ["--feed", f"{name}={name}.npy"]
    return rankflow("run", "graph.pb", *words, status=status)


def fetch(nodes, names, flags="", **feeds):
    flags += "".join(f" --fetch {name}" for name in names)
    run(nodes, f"{flags} --output got.h5", **feeds)
    with h5py.File("got.h5") as file:
        return [file[name.removesuffix(":0")][...] for name in names]


def assert_same(got, want):
    np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize("name", sorted(path.name for path in SAMPLES.iterdir()))
def test_samples_match_tensorflow(name):
    folder = SAMPLES / name
    case = json.loads((folder / "case.json").read_text())
    words = ["--init", "init", "--workers", case["workers"], "--output", "got.h5"]
    words += ["--ps", case["ps"]] if case["ps"] else []
    words += ["--target", "train", "--steps", case["steps"]] if case["steps"] else []
    words += [f"--feed={feed}={folder / feed}.npy" for feed in case["feeds"]]
    words += [f"--fetch=out/{result}" for result in case["fetches"]]
    assert rankflow("run", folder / "graph.pb", *words).stdout == ""
    with h5py.File("got.h5") as file, np.load(folder / "expected.npz") as expected:
        for result in case["fetches"]:
            got, want = file[f"out/{result}"][...], expected[result]
            assert (got.dtype, got.shape) == (want.dtype, want.shape)
            tolerances = (2e-4, 2e-5) if want.dtype.kind == "f" else (0, 0)  # rounding of sums
            np.testing.assert_allclose(got, want, *tolerances)


def test_a_float16_feed_is_rounded_unless_it_overflows():
    nodes = [node("x", "Placeholder", dtype=dtype(19)), node("y", "Square", "x")]
    x = np.array([0.1, -3.3, 1e-3, 255], "f4")
    for fed in (x, x.astype("f2")):
        assert_same(fetch(nodes, ["y"], x=fed)[0], x.astype("f2") ** 2)
    said = run(nodes, "--fetch y", status=2, x=np.float32(7e4)).stderr
    assert "holds 70000, which is beyond the range of float16" in said


def test_every_dtype_crosses_six_ranks():
    tasks = [f"/job:{job}/replica:0/task:{i}/cpu:0" for i in range(3) for job in ("ps", "worker")]
    nodes, feeds = [], {}
    for kind in DTYPES:
        values = np.arange(6).reshape(2, 3) * (1 - 2j if "complex" in kind else 1)
        feeds[kind] = np.asfortranarray(values.astype(np.dtype(kind).newbyteorder(">")))
        nodes.append(placeholder(kind, kind, -1, 3))
        for hop, task in enumerate(tasks):
            source = f"{kind}_{hop - 1}" if hop else kind
            nodes.append(node(f"{kind}_{hop}", "Identity", source, device=task))
    results = fetch(nodes[::-1], [f"{kind}_5:0" for kind in DTYPES], "--ps 3 --workers 3", **feeds)
    for kind, got in zip(DTYPES, results, strict=True):
        assert_same(got, feeds[kind].astype(kind))


def test_constants_in_every_encoding():
    nodes, expected = [], {}
    for kind in DTYPES:
        first, last = np.array([0, 1 - 2j if "complex" in kind else -3]).astype(kind)
        for form, dims, listed, values in [
            ("all", [2], [first, last], [first, last]),
            ("repeated", [2, 2], [first, last], [[first, last], [last, last]]),
            ("zeros", [3], [], [0, 0, 0]),
            ("large", [70, 70], [last], np.full([70, 70], last)),
            ("empty", [0, 2], [], np.zeros([0, 2])),
        ]:
            value = tensor(kind, dims, listed=listed)
            nodes.append(node(f"{kind}/{form}", "Const", dtype=dtype(kind), value=value))
            expected[f"{kind}/{form}"] = np.array(values, kind)
    for got, want in zip(fetch(nodes, expected), expected.values(), strict=True):
        assert_same(got, want)


def test_fetches_are_printed():
    nodes = [
        constant("a", [1.5, np.nan]),
        constant("z", 1 - 2j, "complex64"),
        constant("n", 7, "int8"),
    ]
    assert run(nodes, "--fetch a:0 --fetch n --fetch a").stdout == (
        "a: float32 [2] = [1.5, nan]\nn: int8 [] = 7\n"
    )
    assert json.loads(run(nodes, "--fetch a --fetch z --json").stdout) == {
        "a": {"dtype": "float32", "shape": [2], "values": [1.5, None]},
        "z": {"dtype": "complex64", "shape": [], "values": [[1, -2]]},
    }


@pytest.mark.parametrize("resource", [False, True])
def test_a_read_sees_a_write_only_if_it_depends_on_it(resource):
    typed = {"dtype": dtype("float32")} if resource else {}
    add, read = ("AssignAddVariableOp", "ReadVariableOp") if resource else ("AssignAdd", "Identity")
    nodes = [
        variable("v", 1, resource=resource, device="/job:ps"),
        constant("ten", 10),
        node("add", add, "v", "ten", device="/job:worker/task:9", **typed),
        node("unrelated", "Neg", "v/read"),
        node("later", "Neg", "v/read", "^add"),
        node("new", read, "v", "^add", **typed),
    ]
    got = fetch(nodes, ["unrelated", "later", "new"], "--init v/Assign --ps 1")
    assert got == [-1, -1 if resource else -11, 11]  # a resource read is a value, a ref an alias


def test_any_tensor_can_be_fed():
    nodes = [
        node("image", "DecodeJpeg"),
        variable("v", [1, 2]),
        node("scale", "PlaceholderWithDefault", "v/start", dtype=dtype("float32"), shape=shape(-1)),
        node("product", "Mul", "image", "v/read"),
        node("y", "Mul", "product", "scale"),
    ]
    assert_same(*fetch(nodes, ["y"], "--init v/Assign", image=np.float32(3)), np.float32([3, 12]))
    np.save("start.npy", np.float32([7, 8]))
    assert_same(
        *fetch(nodes, ["v"], "--init v/Assign --feed v/start=start.npy"), np.float32([7, 8])
    )
    np.save("read.npy", np.float32([5, 6]))
    got = fetch(
        nodes, ["y"], "--feed v/read:0=read.npy", image=np.float32(1), scale=np.float32([2])
    )
    assert_same(*got, np.float32([10, 12]))


@pytest.mark.parametrize("flag", [False, True])
def test_a_fed_bool_decides_a_cond(flag):
    nodes = [
        placeholder("flag", "bool"),
        constant("x", 3),
        node("switch", "Switch", "x", "flag"),
        node("no", "Neg", "switch"),
        node("yes", "Square", "switch:1"),
        node("y", "Merge", "no", "yes", N=2),
    ]
    assert fetch(nodes, ["y", "y:1"], flag=np.array(flag)) == [9 if flag else -3, flag]


def test_shapes_may_depend_on_data():
    """The length of `ones` changes from step to step, with the ids."""
    nodes = [
        variable("ids", [8, 9, 10, 11, 12], "int32", device="/job:ps"),
        variable("total", 0),
        constant("two", 2, "int32"),
        constant("axis", 0, "int32"),
        constant("one", 1),
        node("halved", "FloorDiv", "ids/read", "two"),
        node("distinct", "Unique", "halved"),
        node("length", "Shape", "distinct"),
        node("ones", "Fill", "length", "one"),
        node("count", "Sum", "ones", "axis"),
        node("add", "AssignAdd", "total", "count"),
        node("halve", "Assign", "ids", "halved"),
    ]
    flags = "--init ids/Assign --init total/Assign --target add --target halve --steps 3 --ps 1"
    total, ones = fetch(nodes, ["total", "ones"], flags)
    assert total == 3 + 2 + 1
    assert_same(ones, np.float32([1]))


def test_placement():
    nodes = [
        constant("early", 2, _class=["loc:@v", "loc:@gone"]),
        variable("v", 1, resource=True, device="/job:ps/task:1"),
        node("y", "Mul", "v/read", "early", device="/job:worker/task:0/device:GPU:0"),
    ]
    flags = "--init v/Assign --fetch y --ps 2 --log-placement"
    assert "/device:GPU:0, but each task has only CPU:0" in run(nodes, flags, status=2).stderr
    result = run(nodes, f"{flags} --soft-placement")
    assert result.stdout == "y: float32 [] = 2\n"
    assert "moved y from" in result.stderr
    placed = dict(re.findall(r"rankflow: (\S+) \(\w+\): (\S+)/device", result.stderr))
    assert placed["early"] == placed["v"] == placed["v/Assign"] == "/job:ps/task:1"
    assert placed["y"] == "/job:worker/task:0"


# ---- Bad input ----


def test_all_unsupported_ops_are_listed_before_anything_runs():
    ops = [f"AnOpWithARatherLongName{i}" for i in range(40)]
    nodes = [node(f"n{i}", op, f"n{i - 1}" if i else "x") for i, op in enumerate(ops)]
    nodes += [constant("x", 1), node("unneeded", "SaveV2"), node("again", ops[0], "n39")]
    stderr = run(nodes, "--fetch again --output got.h5", status=2).stderr
    assert f'{ops[0]} (node "n0" and 1 more)' in stderr
    assert all(f'{op} (node "n{i}"' in stderr for i, op in enumerate(ops))
    assert "SaveV2" not in stderr
    assert not list(Path().glob("got*"))


X = constant("x", [[1, 2]])
FLOAT = {"dtype": dtype("float32")}


@pytest.mark.parametrize(
    "nodes, cause",
    [
        ([node("y", "Neg", "z"), node("z", "Neg", "y")], 'cycle: "y" needs "z" needs "y"'),
        ([node("y", "Neg", "x", "^y"), X], "cycle"),
        ([node("y", "Neg", "x")], 'input "x", which is missing'),
        ([node("y", "Neg", "x:1"), X], 'input "x:1" is missing'),
        ([node("y", "Neg", "x"), X, X], 'two nodes are named "x"'),
        ([node("y", "Neg", "x", "x"), X], "2 inputs given, expected 1"),
        ([node("y\x1b", "NoOp"), X], '"y\\x1b" is not a valid name'),
        ([X], 'no tensor "y:0"'),
        ([node("y", "NoOp")], "that NoOp has 0 outputs"),
        (
            [node("y", "Const", value=tensor("float32", [3], bytes(8)), **FLOAT)],
            "takes 12 bytes, but has 8",
        ),
        (
            [node("y", "Const", value=tensor("float32", [1], listed=[1, 2]), **FLOAT)],
            "lists 2 numbers",
        ),
        (
            [node("y", "Const", value=tensor("int32", [], listed=[1]), **FLOAT)],
            "its value is int32",
        ),
        (
            [node("y", "Const", value=tensor("float32", [1 << 40], listed=[1]), **FLOAT)],
            "limit is 2.0 GiB",
        ),
        (
            [node("y", "Const", value=tensor("float32", [1 << 28], listed=[1, 2]), **FLOAT)],
            "pass the limit",
        ),
        ([node("y", "Const", value=tensor("float32", [1] * 9), **FLOAT)], "9 axes; the limit is 8"),
        ([node("y", "Placeholder", dtype=dtype(17))], "uint16 is not supported"),
        ([node("y", "Neg", "x", T=dtype("int32")), X], "cannot mix int32 with float32"),
        (
            [node("y", "Neg", "x", fast=True), X],
            "attribute fast, which is true, is not implemented",
        ),
        ([node("y", "AddN", "x", "x", N=3), X], "attribute N is 3"),
        ([node("y", "MatMul", "x", "x", transpose_b=1), X], "is an int, expected a bool"),
        ([node("y", "RfRows", "x", shape=shape(99)), X], "the op is not supported"),
        ([node("y", "ReadVariableOp", "x", **FLOAT), X], '"x" is not a variable'),
        ([node("y", "Neg", "x", device="/job:ps/task:1"), X], 'the job "ps" has 1 task'),
        ([node("y", "Neg", "x", device="somewhere"), X], "is not a device name"),
        ([placeholder("y", "float32", 2)], 'placeholder "y" (float32 [2]) must be fed'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_graphs(nodes, cause):
    assert cause in run(nodes, "--fetch y", status=2).stderr


@pytest.mark.parametrize("command", ["run", "inspect"])
@pytest.mark.parametrize(
    "content, cause",
    [
        ((SAMPLES / "line_fit" / "graph.pb").read_bytes()[:5001], "truncated"),
        (b'node {\n  name: "y"\n  op: "NoOp"\n', "line 4: the text ends early"),
        (field(1, 1) + field(2, b""), 'no graph with the tag "serve"'),
    ],
    ids=["truncated", "text", "saved_model"],
)
def test_bad_files(command, content, cause):
    Path("graph.pb").write_bytes(content)
    words = ["--fetch", "y"] if command == "run" else []
    assert cause in rankflow(command, "graph.pb", *words, status=2).stderr


@pytest.mark.parametrize(
    "flags, feeds, cause",
    [
        ("--fetch y", {"p": np.zeros([2, 3], "f")}, '"p" has the shape [?,2], but p.npy has [2,3]'),
        ("--fetch y", {"p": np.zeros([2, 2])}, "has the dtype float32, but p.npy holds float64"),
        ("--fetch y", {"x": np.zeros([1], "f")}, '"x" has the shape [1,2]'),
        ("--fetch y", {"q": np.zeros(1)}, 'no tensor "q:0"'),
        ("--fetch y --feed p=graph.pb", {}, "graph.pb is no array"),
        ("--fetch y --feed p", {}, "NAME=FILE"),
        ("--target train", {}, 'no node "train"'),
        ("--target x --steps -1", {}, "whole number"),
        ("--fetch x --steps 2", {}, "needs a --target"),
        ("--fetch x --output no/got.h5", {}, "cannot write no/got.h5"),
        ("--fetch x --fetch x/y --output got.h5", {}, 'both "x" and "x/y"'),
        ("--fetch x/. --output got.h5", {}, "cannot write got.h5"),
        ("--fetch x --output .", {}, "is a folder, not a file"),
        ("--fetch x --output ./graph.pb", {}, "would replace the graph"),
        ("--fetch y --output p.npy", {"p": np.zeros([1, 2], "f")}, "would replace a feed"),
        ("--init v/Assign", {"v": np.float32(1)}, '"v" is fed, so it cannot serve as a variable'),
        ("", {}, "nothing to run"),
    ],
)
def test_bad_requests(flags, feeds, cause):
    nodes = [X, placeholder("p", "float32", -1, 2), node("y", "Add", "x", "p"), constant("x/y", 1)]
    nodes += [constant("x/.", 1), variable("v", 1, resource=True)]
    assert cause in run(nodes, flags, status=2, **feeds).stderr
    assert not list(Path().glob("got*"))


@pytest.mark.parametrize(
    "op, inputs, cause",
    [("ScatterAdd", "v ids ids", "id 7 is outside"), ("FloorDiv", "ids ids", "division by zero")],
)
def test_a_failure_on_a_server_names_the_node(op, inputs, cause):
    nodes = [
        variable("v", [1, 2, 3], "int32", device="/job:ps/task:1"),
        placeholder("ids", "int32", 2),
        node("bad", op, *inputs.split(), device="/job:ps/task:0"),
    ]
    flags = "--init v/Assign --target bad --ps 2 --workers 2"
    stderr = run(nodes, flags, status=1, ids=np.int32([0, 7])).stderr
    assert 'node "bad' in stderr
    assert cause in stderr


def test_a_long_chain_in_reverse_order():
    length = 10_000
    nodes = [node(f"n{i + 1}", "Neg", f"n{i}") for i in reversed(range(length))]
    assert fetch([*nodes, placeholder("n0", "float32")], [f"n{length}"], n0=np.float32(2)) == [2]


def test_inspect():
    nodes = graph(
        placeholder("x", "float32", -1, 2),
        variable("w", [1, 2], device="/job:ps/task:0"),
        node("init", "NoOp", "^w/Assign"),
        node("y", "Mul", "x", "w/read"),
        node("save", "SaveV2", "w"),
    )
    Path("model.meta").write_bytes(field(1, field(5, "2.19.0")) + field(2, nodes))
    report = json.loads(rankflow("inspect", "model.meta", "--json").stdout)
    assert (report["format"], report["graph_nodes"]) == ("MetaGraphDef", 8)
    assert report["inputs"] == [
        {"name": "x", "op": "Placeholder", "dtype": "float32", "shape": [None, 2], "device": ""}
    ]
    assert [(v["name"], v["device"]) for v in report["variables"]] == [("w", "/job:ps/task:0")]
    assert [end["name"] for end in report["targets"] + report["results"]] == ["init", "y"]
    assert report["devices"] == [{"name": "", "nodes": 7}, {"name": "/job:ps/task:0", "nodes": 1}]
    assert report["unsupported"] == [{"op": "SaveV2", "node": "save", "nodes": 1}]
    text = " ".join(rankflow("inspect", "model.meta").stdout.split())
    assert "Inputs: 1 x float32 [?,2] Placeholder Variables: 1 w float32 [2] VariableV2 on" in text
    assert 'SaveV2 (node "save"): the op is not supported' in text


def test_a_list_without_brackets_gets_a_hint():
    stderr = run([placeholder("a", "float32", 2)], "--feed a=1,2 --fetch a", status=2).stderr
    assert "needs brackets, as in '[1,2]'" in stderr


def test_einsum_compares_summed_axes_whose_lengths_come_late():
    nodes = [constant("values", np.arange(6))]
    for name in "ab":
        nodes.append(placeholder(f"{name}_shape", "int32", 2))
        nodes.append(node(name, "Reshape", "values", f"{name}_shape"))
    nodes.append(node("y", "Einsum", "a", "b", equation="ij,ij->"))
    wide, tall = np.int32([2, 3]), np.int32([3, 2])
    assert fetch(nodes, ["y"], a_shape=wide, b_shape=wide) == [55]
    assert '"y' in run(nodes, "--fetch y", status=2, a_shape=wide, b_shape=tall).stderr
