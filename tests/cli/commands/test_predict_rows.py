"""Telling which row and which class a prediction belongs to, and data that comes through a pipe."""

import csv
import gzip
import io
import json
import os
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import RANKFLOW, rankflow, run
from mirror import assert_refused, shared_mirror, train_mirror, write_csv
from training import assert_one_message

IDS = ["007", " spaced ", 'a,"b"\nc', "", "e\u0301", "=1+1", "9007199254740993", "NA"]


@pytest.fixture(scope="module")
def mirror(tmp_path_factory):
    """It gives back the column x, with 9 for a gap."""

    def prepare():
        write_csv("train.csv", [["x"], [1]])
        return train_mirror(1, {"train": "train.csv"}, {"x": {"fill": 9}})

    return shared_mirror(tmp_path_factory, prepare)


def rows_of(result):
    return list(csv.reader(io.StringIO(result.stdout)))


def test_kept_cells_are_copied_as_they_are(mirror):
    numbers = [f"{i}.50" for i in range(len(IDS))]
    rows = [["x", "id"], *zip(numbers, IDS, strict=True)]
    write_csv("new.csv", rows, quoting=csv.QUOTE_ALL)
    command = ["predict", mirror, "--data", "new.csv", "--keep", "id", "--keep", "x"]

    header, *rows = rows_of(rankflow(*command))
    assert header == ["id", "x", "output_0"]
    assert [row[0] for row in rows] == [name.replace("=", "'=") for name in IDS]
    assert [row[1:] for row in rows] == [[number, number[:-1]] for number in numbers]

    assert json.loads(rankflow(*command, "--json").stdout) == [
        {"id": name, "x": number, "output_0": float(number)}
        for name, number in zip(IDS, numbers, strict=True)
    ]
    rankflow(*command, "--output", "out.h5")
    with h5py.File("out.h5") as file:
        assert [name.decode() for name in file["id"]] == IDS


def test_kept_cells_stay_with_their_rows_across_files_and_workers(mirror):
    write_csv("a.csv", [["id", "x"], *([f"r{i}", i] for i in range(1100))])
    Path("b.csv").write_text("A title\nx;id\n;\n\n;gap\n5;last\n;\n")
    result = rankflow("predict", mirror, "--data", "a.csv", "b.csv", "--keep", "id", "--workers", 2)
    first = [[f"r{i}", str(i)] for i in range(1100)]
    assert rows_of(result)[1:] == [*first, ["", "9"], ["gap", "9"], ["last", "5"]]


def test_an_array_is_kept_by_its_name(mirror):
    ids = [2**53 + 1, -4]
    np.savez("new.npz", x=np.array([1, 2], "f4"), id=ids, short=[1], wide=[ids, ids])
    result = rankflow("predict", mirror, "--data", "new.npz", "--keep", "id")
    assert rows_of(result) == [["id", "output_0"], [str(ids[0]), "1"], ["-4", "2"]]
    assert_refused(mirror, "new.npz", "--keep short", "length", flags=["--keep", "short"])
    assert_refused(mirror, "new.npz", "--keep wide", "one value a row", flags=["--keep", "wide"])
    assert_refused(mirror, "new.npz:x", "no named columns", flags=["--keep", "id"])


@pytest.mark.parametrize(
    "flags, message",
    [
        ("--keep di", 'there is no column "di"'),
        ("--keep id --keep id", "two columns of that name"),
        ("--keep output_0", "two columns of that name"),
        ("--keep id --output out.npy", "--keep needs a .csv, .json or .h5"),
    ],
)
def test_what_cannot_be_kept(mirror, flags, message):
    write_csv("new.csv", [["id", "x", "output_0"], ["p", 1, 2]])
    assert_refused(mirror, "new.csv", message, flags=flags.split())
    assert os.listdir() == ["new.csv"]


def test_columns_are_named_after_classes_that_are_numbers():
    classes = [2, 10, 1]
    write_csv("d.csv", [["a", "b", "c", "y"], [0, 0, 1, 2], [0, 1, 0, 10], [1, 0, 0, 1]])
    inputs = {"x": {"columns": ["a", "b", "c"]}, "y": "category"}
    loss = {"type": "softmax_cross_entropy", "target": "y"}
    model = train_mirror(3, {"train": "d.csv"}, inputs, loss=loss)
    header, *rows = rows_of(rankflow("predict", model, "--data", "d.csv", "--probabilities"))
    assert [header[i] for i in np.array(rows, "f4").argmax(1)] == [f"output_{c}" for c in classes]


@pytest.mark.parametrize(
    "script",
    [
        'cat new.gz | "$@" --data -',
        '"$@" --data - < new.gz',
        '"$@" --data <(gunzip < new.gz)',
    ],
)
def test_data_from_a_pipe(mirror, script):
    Path("new.gz").write_bytes(gzip.compress(b"id,x\np,1\nq,2\n"))
    command = ["bash", "-c", script, "bash", RANKFLOW, "predict", mirror, "--keep", "id"]
    assert run(*command).stdout == "id,output_0\np,1\nq,2\n"
    assert_one_message(run(*command, "--workers", 2, status=2), "only one process can read")


@pytest.mark.parametrize("command", ["eval", "predict"])
def test_ranks_with_different_data_are_refused(mirror, command):
    for folder, last in ("here", 2), ("there", 3):
        os.mkdir(folder)
        write_csv(f"{folder}/new.csv", [["x"], [1], [last]])
    words = RANKFLOW, command, mirror, "--data", "new.csv"
    both = "-wdir", "here", *words, ":", "-n", 1, "-wdir", "there", *words
    result = run(*both, ranks=1, status=2)
    assert_one_message(result, "the ranks have different data")
    assert not result.stdout


def test_ranks_that_mpirun_started_do_not_split_a_pipe(mirror):
    os.mkfifo("pipe")
    result = rankflow("predict", mirror, "--data", "pipe", ranks=2, status=None)
    assert result.returncode and "only one process can read" in result.stderr
