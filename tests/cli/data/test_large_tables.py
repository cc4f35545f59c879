"""Tables of several windows and pieces, which a host parses once, on several threads."""

import functools
import gzip
import os
import re
import resource
from pathlib import Path

import numpy as np
import pytest
from harness import rankflow
from mirror import assert_refused, predict, shared_mirror, train_mirror, write_csv
from training import (
    assert_one_message,
    assert_same_bits,
    summary,
    train,
    weights,
    write_config,
)

COUNT = 30_000  # rows of about 200 bytes
PAD = "p" * 190
VALUES = np.stack([np.arange(COUNT), np.arange(COUNT) % 7 + 0.5], 1).astype("f4")


@pytest.fixture(scope="module")
def mirror(tmp_path_factory):
    def prepare():
        write_csv("train.csv", [["a", "b"], [1, 2]])
        return train_mirror(2, {"train": "train.csv"}, {"x": {"columns": ["a", "b"]}})

    return shared_mirror(tmp_path_factory, prepare)


@functools.cache
def lines(note=lambda i: PAD):
    return ["a,note,b", *(f"{i},{note(i)},{i % 7}.5" for i in range(COUNT))]


def write(name, rows, end="\n"):
    Path(name).write_bytes((end.join(rows) + end).encode())
    return name


def test_every_form_gives_every_row_once(mirror):
    def quoted(i):
        """Most line ends are inside quotes, and some of those lines would be valid rows."""
        return f'"{PAD[:40]}\n9,""x"",9\n{PAD[:70]}\n""\n{PAD[:50]}"'

    def one_long_cell(i):
        return '"' + f"{PAD}\n" * 15_000 + '"' if i == 9000 else "x"

    files = [
        write("crlf", lines(), "\r\n"),
        write("cr", lines(), "\r"),
        write("double-spaced", lines(), "\n\n"),
        write("quoted", lines(quoted)),
        write("long-cell", lines(one_long_cell)),
        write("empty-rows-at-the-end", lines() + [",," + " " * 200] * 15_000),
    ]
    Path("packed").write_bytes(gzip.compress(Path("quoted").read_bytes(), 1))
    seen = predict(mirror, *files, "packed").reshape(-1, COUNT, 2)
    for name, values in zip([*files, "packed"], seen, strict=True):
        assert values.tobytes() == VALUES.tobytes(), name


def test_a_footer_longer_than_a_window(mirror):
    write("t.csv", lines() + [f'footer "{PAD}'] * 15_000)
    seen = predict(mirror, "t.csv", flags=["--set", "data.csv.skip_footer=15000"])
    assert seen.tobytes() == VALUES.tobytes()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({21_000: "x,,1", 27_000: "y,,1"}, 't.csv:21001: column 1 ("a"): "x" is not a number'),
        ({29_000: "1,,1,"}, "t.csv:29001: column 4: the row has 4 cells"),
        ({28_000: '"2,5",,1'}, 't.csv:28001: column 1 ("a"): "2,5" and "0.5" on line 2'),
        ({9000: '1,"open,1'}, "t.csv:9001: column 2: the quote that opens this cell is never"),
        ({9000: '1,"open,1', 26_000: '1,shut",1'}, "joins the lines up to 26001"),
        ({25_000: "b,note,a"}, "t.csv:25001: the row repeats the header in another order"),
        ({25_000: "1,\0,1"}, "t.csv:25001: this is not UTF-8 text"),
        ({9000: "\n".join([",," + " " * 200] * 15_000)}, ':9001: column 1 ("a"): the row is empty'),
    ],
)
def test_a_fault_far_down_is_found_with_its_line(mirror, changes, message):
    write("t.csv", [changes.get(i, row) for i, row in enumerate(lines())])
    assert_refused(mirror, "t.csv", message)


def write_job(**data):
    """Names keep turning up, and both names and gaps are numbered or filled from all rows."""
    config = {
        "data": {"train": "t.csv", "validation": 0.1} | data,
        "inputs": {"x": {"fill": "mean"}, "tags": {"split": "|", "min_count": 2}},
        "model": [
            {
                "layer": "embedding",
                "name": "e",
                "input": "tags",
                "output_dim": 1,
                "combiner": "sum",
            },
            {"layer": "concat", "input": ["e", "x"]},
            {"layer": "dense", "units": 1},
        ],
        "loss": {"type": "mean_squared_error", "target": "y"},
        "optimizer": "sgd",
        "train": {"batch_size": 3000},
    }
    write_config(config)


@functools.cache
def examples(note=PAD):
    def row(i):
        tags = "|".join(f"n{i // (5 + j)}" for j in range(i % 4))
        return f"{'' if i % 11 == 0 else i % 5 / 4},{tags},{note},{i % 3}"

    return ["x,tags,note,y", *map(row, range(COUNT))]


def one_core_and_no_room():
    resource.setrlimit(resource.RLIMIT_FSIZE, [500_000] * 2)
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})


def test_the_same_bits_in_memory_on_one_core_and_with_no_room():
    write("t.csv", examples())
    write("small.csv", examples(""))
    write_job()
    Path("scratch").mkdir()
    train(env={"TMPDIR": str(Path("scratch").resolve())})
    assert not any(Path("scratch").iterdir())
    train("--out runs/small data.train=small.csv")
    train("--out runs/full", preexec_fn=one_core_and_no_room)
    for other in "small", "full":
        assert_same_bits(weights(f"runs/{other}"), weights())
        assert summary(f"runs/{other}")["metrics"] == summary()["metrics"]


def test_a_fill_that_only_a_late_row_writes_out_is_a_known_name():
    write("t.csv", ["x,tags,note,y", "1,a,,1", "2,a,,1", "1,,,1", "2,,,1"])
    write("v.csv", ["x,tags,note,y", *[f"1,,{PAD},1", "1,new,,1"] * 2000, "1,gap,,1"])
    write_job(validation="v.csv")
    train("inputs.tags.fill=gap train.batch_size=4")
    write("v.csv", ["x,tags,note,y", "1,,,1", "1,new,,1"])
    assert_one_message(train("inputs.tags.fill=gap --out runs/not", status=2), "every name of")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({2: "20240311,a,,1", 29_000: "20240312,a,,1"}, "are one number in float32"),
        ({COUNT + 1: f"NA,,,{COUNT}"}, f"t.csv:{COUNT + 2}: the last row has the totals"),
    ],
)
def test_what_only_the_whole_file_shows(changes, message):
    write("t.csv", [changes.get(i, row) for i, row in enumerate([*examples(), ""])])
    write_job()
    assert_one_message(train(status=2), message)


def test_a_host_reads_a_large_file_once_with_progress():
    write("t.csv", examples(PAD * 6))
    write_job()
    log = train("--workers 2 train.steps=1").stderr
    assert len(re.findall(r"^reading: \d+%, \d+ rows, t.csv$", log, re.M)) >= 1
    assert re.findall(r"^read (\d+) rows in ", log, re.M) == [str(COUNT)]


@pytest.mark.slow
def test_a_file_is_parsed_anew_even_if_its_size_and_time_are_the_same():
    write("t.csv", examples(PAD * 6))
    write_job()
    train("--workers 2 train.steps=1")
    before = Path("t.csv").stat()
    with open("t.csv", "r+b") as file:
        file.seek(-2, os.SEEK_END)
        file.write(b"7")
    os.utime("t.csv", ns=(before.st_atime_ns, before.st_mtime_ns))
    result = train("--workers 2 --quiet train.steps=2", status=2)
    assert_one_message(result, "Undo that change")
    assert "reading" not in result.stderr


@pytest.mark.slow
def test_a_table_larger_than_the_memory_that_a_rank_may_have():
    """Its ids take 320 MB."""
    names = [f"c{i}" for i in range(100)]
    block = ("1," * 100 + "0\n") * 10_000
    start = gzip.compress(",".join([*names, "y\n"]).encode(), 1)
    Path("t.gz").write_bytes(start + gzip.compress(block.encode(), 1) * 40)
    bag = {"layer": "embedding", "input": "x", "input_dim": 2, "output_dim": 1, "combiner": "sum"}
    config = {
        "data": {"train": "t.gz"},
        "inputs": {"x": {"columns": names}},
        "model": [bag],
        "loss": {"type": "mean_squared_error", "target": "y"},
        "optimizer": "sgd",
    }
    write_config(config)
    cap = [280 << 20] * 2
    rankflow("plan", "job.yaml", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, cap))
