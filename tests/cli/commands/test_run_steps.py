"""What `rankflow run` feeds to its steps, when they end, and its checkpoints."""

import json
import signal
from pathlib import Path

import numpy as np
import pytest
from graphdef import constant, dtype, graph, node, placeholder, variable
from harness import RANKFLOW, finish, rankflow, start
from training import wait_until

ROWS = np.arange(14, dtype="f4").reshape(7, 2)


def run(flags, *words, status=0):
    return rankflow("run", "graph.pb", *flags.split(), *words, status=status)


def fetched(flags, *words, status=0):
    results = json.loads(run(f"{flags} --json", *words, status=status).stdout)
    return [np.reshape(one["values"], one["shape"]).tolist() for one in results.values()]


def echo(kind, *dims):
    Path("graph.pb").write_bytes(graph(placeholder("x", kind, *dims), node("y", "Identity", "x")))


@pytest.fixture
def horner():
    """A step doubles the total and adds the batch's sum, so the order of batches shows."""
    nodes = [
        placeholder("x", "float32", -1, 2),
        placeholder("limit", "float32"),
        variable("total", 0),
        constant("axes", [0, 1], "int32"),
        node("sum", "Sum", "x", "axes"),
        node("square", "Square", "x"),
        node("next", "AddN", "total/read", "total/read", "sum", N=3),
        node("step", "Assign", "total", "next"),
        node("done", "Greater", "total/read", "limit"),
    ]
    Path("graph.pb").write_bytes(graph(*nodes))
    np.save("x.npy", ROWS)
    return "--init total/Assign --target step --feed-rows x=x.npy --batch-size 3 --fetch total"


def total_after(steps):
    total = 0
    for step in range(steps):
        total = 2 * total + ROWS[step % 3 * 3 :][:3].sum()
    return total


@pytest.mark.parametrize(
    ("kind", "dims", "text", "want"),
    [
        ("float64", (), "3.3", 3.3),
        ("float32", (-1, 2), "[[1, -.5], [2e3,4]]", [[1, -0.5], [2000, 4]]),
        ("int64", (2,), "[9007199254740993,1e3]", [2**53 + 1, 1000]),
        ("bool", (), "True", True),
        ("int32", (-1,), "[]", []),
    ],
)
def test_a_literal_takes_the_dtype_of_its_tensor(kind, dims, text, want):
    echo(kind, *dims)
    assert fetched("--fetch y", f"--feed=x={text}") == [want]


@pytest.mark.parametrize(
    ("kind", "text", "said"),
    [
        ("int32", "[1.5]", 'int32 cannot hold "1.5"'),
        ("uint8", "[256]", 'uint8 cannot hold "256"'),
        ("bool", "[2]", 'bool cannot hold "2"'),
        ("float32", "[1e39]", 'float32 cannot hold "1e39"'),
        ("float32", "[[1],[2,3]]", "a list of 2 follows a list of 1"),
        ("float32", "[1,2", "expected a comma or ] at the end"),
        ("float32", "1", "has the shape [?], but 1 has []"),
    ],
)
def test_a_bad_literal_is_refused(kind, text, said):
    echo(kind, -1)
    assert said in run(f"--fetch y --feed x={text}", status=2).stderr


def test_a_file_that_is_named_like_a_number_is_read():
    echo("float32")
    with open("3", "wb") as file:
        np.save(file, np.float32(5))
    assert fetched("--fetch y --feed x=3") == [5]


def test_steps_go_through_the_rows_and_fetches_cover_them_all(horner):
    total, square, sums = fetched(f"{horner} --steps 5 --fetch square --fetch sum")
    assert (total, square, sums) == (total_after(5), (ROWS**2).tolist(), [15, 51, 25])


def test_a_fixed_batch_size_must_suit_every_batch():
    echo("float32", 3, 2)
    flags = "--fetch y --feed-rows x=x.npy --batch-size 3"
    np.save("x.npy", ROWS[:6])
    assert fetched(flags) == [ROWS[:6].tolist()]
    np.save("x.npy", ROWS)
    assert "has the shape [3,2], but x.npy gives a batch of 1" in run(flags, status=2).stderr


def test_a_condition_ends_the_steps(horner):
    flags = f"{horner} --until done --feed limit={total_after(3)}"
    assert fetched(flags) == [total_after(4)]
    assert fetched(f"{flags} --steps 4") == [total_after(4)]
    assert fetched(f"{flags} --steps 2", status=1) == [total_after(2)]
    assert "is not bool" in run(f"{horner} --until sum", status=2).stderr


def test_a_restored_run_goes_on_at_its_batch_on_other_ranks(horner):
    run(f"{horner} --steps 4 --save saved/h --save-every 3 --ps 1")
    assert fetched(f"{horner} --steps 3 --restore saved/h --save saved/h") == [total_after(7)]
    assert sorted(path.name for path in Path("saved").glob("h-*")) == ["h-3", "h-4", "h-7"]
    assert fetched("--restore saved/h-3 --fetch total") == [total_after(3)]
    for origin in ("", "--restore saved/h-3"):
        said = run(f"{horner} {origin} --save saved/h", status=2).stderr
        assert "has checkpoints already, up to step 7" in said
    assert "--restore" in run(f"{horner} --restore saved/other", status=2).stderr


@pytest.fixture
def walk():
    """A step adds seeded random numbers, one of which the condition draws too."""
    nodes = [variable("total", 0), constant("scalar", [], "int32"), constant("two", 2)]
    for seed, name in enumerate(("noise", "noise//more"), 1):
        nodes.append(node(name, "RandomUniform", "scalar", dtype=dtype("float32"), seed=seed))
    nodes.append(node("sum", "Add", "noise", "noise//more"))
    nodes.append(node("step", "AssignAdd", "total", "sum"))
    nodes.append(node("never", "Greater", "noise", "two"))
    Path("graph.pb").write_bytes(graph(*nodes))
    return "--init total/Assign --target step --fetch total"


@pytest.mark.parametrize(("until", "status"), [("", 0), ("--until never", 1)])
def test_a_restored_run_draws_what_an_unbroken_one_does(walk, until, status):
    run(f"{walk} {until} --steps 2 --save w", status=status)
    restored = fetched(f"{walk} {until} --steps 3 --restore w", status=status)
    assert restored == fetched(f"{walk} {until} --steps 5", status=status)


def test_the_output_spares_a_checkpoint_that_a_prefix_leads_to(walk):
    saved = fetched(f"{walk} --save w")
    said = run(f"{walk} --restore w --output w-1/index.h5", status=2).stderr
    assert "would replace the restored variables" in said
    assert fetched("--restore w --fetch total") == saved


@pytest.mark.parametrize("ranks", ["", "--workers 2 --ps 1"])
def test_a_stop_saves_the_steps_so_far(walk, ranks):
    flags = f"{walk} {ranks} --steps 1000000000 --save w --save-every 1009"
    process = start(RANKFLOW, "run", "graph.pb", *flags.split())
    try:
        wait_until(Path("w-1009").exists)
    finally:
        process.send_signal(signal.SIGTERM)
    result = finish(process, 75)
    step = max(int(path.name[2:]) for path in Path().glob("w-*"))
    assert f"stopped and saved after step {step};" in result.stderr
    assert result.stdout == ""
    assert fetched(f"{walk} --restore w") == fetched(f"{walk} --steps {step + 1}")
