"""JSON Lines, TFRecord and libsvm. Parquet needs a library, and is in tests/interop/formats."""

import ctypes.util
import gzip
import json
import shutil
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from clicks import assert_trains_as_csv, click_rows, write_click_job
from harness import RANKFLOW, rankflow, run
from mirror import assert_refused, predict, shared_mirror, train_mirror, write_csv
from tfrecords import example, framed, masked_crc, records
from training import RUN, assert_one_message, train, weights, write_config


@pytest.fixture(scope="module")
def mirror(tmp_path_factory):
    """Its columns are 1 and 3, which libsvm has too."""

    def prepare():
        write_csv("train.csv", [["1", "3"], [0.5, 2]])
        inputs = {"x": {"columns": ["1", "3"], "fill": -1}}
        return train_mirror(2, {"train": "train.csv"}, inputs)

    return shared_mirror(tmp_path_factory, prepare)


def write(path, content):
    Path(path).write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


# ---- The same data in each format ----


def test_json_lines_and_tfrecord_train_as_csv_does():
    rows = click_rows()
    write_click_job(rows)
    sparse = [{key: value for key, value in row.items() if value not in (None, [])} for row in rows]
    assert_trains_as_csv(
        write("a.jsonl", "".join(json.dumps(row) + "\n" for row in rows)),
        write("b", gzip.compress("\r\n".join(map(json.dumps, sparse)).encode("utf-8-sig"))),
        write("c.tfrecord", records(*rows)),
        write("d", gzip.compress(records(*sparse))),
    )


def of_length(length):
    """A record whose first bytes, its length, are the signature of another format."""
    rows = ({"1": 0.5, "3": 2, "pad": "p" * n} for n in range(length - 99, length))
    return next(framed(example(row)) for row in rows if len(example(row)) == length)


REST = {"1": -4.0, "3": None}
FORMS = {
    "json": '{"1": 0.5, "3": 2}\n\n {"3": null, "1": -4e0}',
    "json-of-python": '{"1": 0.5, "3": 2, "n": [-Infinity, "NaN"]}\n{"1": -4, "3": NaN}\n',
    "json-of-strings": '{"1": "0.5", "3": " 2", "id": 18446744073709551615}\n{"1":"-4","3":""}\n',
    "libsvm": "+1 1:0.5 2:7 3:2\n-1 1:-4 3:nan\n",
    "svmlight": "# made by hand\r\n1,2 qid:1 3:2\t1:.5 # first\r\n\r\n0 qid:1 0:1 1:-4 3:-1 \r\n",
    "tfrecord": records({"1": 0.5, "3": 2}, REST),
    "like-a-pickle": of_length(0x0280) + records(REST),
    "like-gzip": of_length(0x8B1F) + records(REST),
}


def test_every_form_gives_the_same_values(mirror):
    seen = predict(mirror, *(write(name, content) for name, content in FORMS.items()))
    for name, values in zip(FORMS, seen.reshape(-1, 2, 2), strict=True):
        assert values.tolist() == [[0.5, 2], [-4, -1]], name


def test_files_of_several_pieces(mirror):
    count, pad = 12_000, "p" * 250
    lines = (f'{{"1": {i}, "3": 0, "pad": "{pad}"}}\n' for i in range(count))
    write("json", "".join(lines))
    write("libsvm", "".join(f"0 1:{i} # {pad}\n" for i in range(count)))
    write("records", records(*({"1": i, "3": 0, "pad": pad} for i in range(100))) * (count // 100))
    seen = predict(mirror, "json", "libsvm", "records").reshape(3, count, 2)
    numbers = np.arange(count)
    np.testing.assert_array_equal(seen[..., 0], [numbers, numbers, numbers % 100])
    assert not seen[..., 1].any()


def test_json_paths_letter_case_long_ids_and_kept_columns():
    write("t", '{"user": {"id": 18446744073709551615}, "Y": 1, "t": 0.1}\n{"user.id": 7.0, "Y": 0}')
    table = {"layer": "embedding", "input": "user.id", "output_dim": 1}
    loss = {"type": "mean_squared_error", "target": "y"}
    config = {"data": {"train": "t"}, "inputs": {"user.id": "category"}, "model": [table]}
    write_config(config | {"loss": loss, "optimizer": "sgd"})
    train()
    output = rankflow("predict", RUN, "--data", "t", "--keep", "user.id", "--keep", "t").stdout
    kept = [line.split(",")[:2] for line in output.splitlines()[1:]]
    assert kept == [["18446744073709551615", "0.1"], ["7", ""]]


def test_a_field_in_another_case_does_not_fill_a_gap():
    write_csv("train.csv", [["x"], [1]])
    model = train_mirror(1, {"train": "train.csv"}, {"x": {"fill": 0}})
    rows = {"x": 1, "X": 2}, {"X": 3}
    for content in "\n".join(map(json.dumps, rows)), records(*rows):
        assert_refused(model, write("bad", content), "only in another letter case")


def test_marks_of_csv_do_not_apply_to_libsvm(mirror):
    flags = ["--set", "data.csv.thousands=."]
    assert predict(mirror, write("t", "0 1:1.125 3:2.5"), flags=flags).tolist() == [[1.125, 2.5]]


def test_libsvm_is_a_weighted_bag():
    write("t.svm", "-1\n+1 1:0.5 900:2\n-1 3:1\n")
    bag = {"layer": "embedding", "name": "w", "input": "indices", "weights": "values"}
    bag |= {"combiner": "sum", "input_dim": 901, "output_dim": 1, "embeddings_initializer": "zeros"}
    config = {"data": {"train": "t.svm"}, "inputs": {"label": "category"}, "model": [bag]}
    config["loss"] = {"type": "sigmoid_cross_entropy", "target": "label"}
    write_config(config | {"optimizer": {"type": "sgd", "learning_rate": 6}})
    train()
    want = np.zeros(901)
    want[[1, 900, 3]] = 0.5, 2, -1  # the rate, times a slope of 1/2, over 3 examples, is 1
    np.testing.assert_allclose(weights()["w/embeddings"][:, 0], want, rtol=1e-6)

    write("t.svm", "1,2 1:1\n")
    result = train("--out runs/two inputs.label=number", status=2)
    assert_one_message(result, '"1,2" is not one number')


# ---- Faults ----

GOOD = records({"1": 0.5, "3": 2})
REFUSED = {
    "bad:2: '}' expected near end of file; each line": '{"1": 1, "3": 2}\n{"1": 1, "3": 2',
    "bad:1: string or '}' expected near end of file": '{\n  "1": 1,\n  "3": 2\n}\n',
    "bad:2: this is no object": '{"1": 1, "3": 2}\n[1, 2]\n',
    "bad:1: duplicate object key": '{"1": 1, "3": 2, "1": 4}\n',
    'no row has the field "3"; the first row\'s fields are "1", "4"': '{"1": 1, "4": 2}\n',
    'bad:1: column "3": the value is an object': '{"1": 1, "3": {}}\n',
    'bad:1: column "3": the cell has 2 values': '{"1": 1, "3": [1, 2]}\n',
    'bad:1: column "1": "Infinity" is not a number': '{"1": Infinity, "3": 2}\n',
    "1e+39 is too large for float32": '{"1": 1e39, "3": 2}\n',
    "a JSON array": '[{"1": 1, "3": 2}]\n',
    'bad:2: "3:" is not INDEX:VALUE': "1 1:2\n0 1:2 3:",
    'bad:2: "3:1" is not a label': "1 1:2\n3:1 4:1\n",
    "bad:1: the line has the index 1 twice": "1 1:2 3:1 1:4\n",
    'bad:1: column "3": "x" is not a number': "1 1:2 3:x\n",
    "record 2 is cut short": GOOD + GOOD[:-1],
    "record 3 is cut short": GOOD * 2 + GOOD[:5],
    "record 1 is damaged: its checksum": GOOD[:-6] + b"\xee" + GOOD[-5:],
    "record 2 is damaged: the checksum of its length": GOOD + b"\xff" + GOOD[1:],
    "record 2 is not a tf.train.Example": GOOD + framed(b"\x0a\x7fshort"),
    "such as TFRecord with ZLIB": zlib.compress(GOOD),
    "longer than the limit of 256": (long := struct.pack("<Q", 2**40)) + masked_crc(long),
    'row 1: column "3": the value is binary data': records({"1": 1, "3": b"\xff\xd8"}),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refused(mirror, message):
    assert_refused(mirror, write("bad", REFUSED[message]), message)


@pytest.mark.skipif(bool(ctypes.util.find_library("duckdb")), reason="the system has DuckDB")
def test_parquet_without_its_library(mirror):
    Path("bin").mkdir()
    alone = Path(shutil.copy(RANKFLOW, "bin")).resolve()
    write("t", b"PAR1\x15\x04\x15\0\0PAR1")
    result = run(alone, "predict", mirror, "--data", "t", status=2)
    assert_one_message(result, "t: Parquet is read with", "`make extras` installs it")
