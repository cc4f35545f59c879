"""Lists in cells, weighted bags, separate columns, and which names get ids."""

import json
import shutil
import zlib
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import GPU, rankflow
from mirror import assert_refused, write_csv
from training import (
    RUN,
    assert_one_message,
    assert_same_bits,
    summary,
    train,
    weights,
    write_config,
    write_weights,
)

ROWS, DIM, BATCH, RATE, L2 = 12, 3, 6, 0.1, 0.01


def write_job(inputs, model, data="train.csv", **sections):
    config = {
        "data": {"train": data},
        "inputs": inputs,
        "model": model,
        "loss": {"type": "mean_squared_error", "target": "y"},
        "optimizer": {"type": "sgd", "learning_rate": RATE},
        "train": {"batch_size": BATCH, "shuffle": False},
    }
    write_config(config | sections)


def predict(data, *flags):
    rankflow("predict", RUN, "--data", data, "--output", "out.npy", *flags)
    return np.load("out.npy")


def joined(items):
    return "|".join(map(str, items))


# ---- Bags ----


def write_bags(combiner, weighted):
    """The second batch has only empty lists, and the last is short."""
    random = np.random.default_rng(3)
    lengths = [3, 0, 1, 40, 2, 5, *[0] * BATCH, 4, 7, 1]
    ids = [random.integers(0, ROWS, length) for length in lengths]
    scales = [random.integers(1, 9, n) / 4 if weighted else np.ones(n) for n in lengths]
    y = random.normal(size=(len(ids), DIM)).round(3)
    rows = [[joined(a), joined(b), *c] for a, b, c in zip(ids, scales, y, strict=True)]
    write_csv("train.csv", [["ids", "w", "y0", "y1", "y2"], *rows])
    bag = {"layer": "embedding", "name": "bag", "input": "ids", "combiner": combiner}
    bag |= {"input_dim": ROWS, "output_dim": DIM, "embeddings_regularizer": {"l2": L2}}
    inputs = {"ids": {"split": "|"}, "y": {"columns": ["y0..y2"]}}
    if weighted:
        inputs["w"], bag["weights"] = {"split": "|"}, "w"
    write_job(inputs, [bag])
    return ids, scales, y


def shares(scales, combiner):
    divisor = {"sum": 1, "mean": scales.sum(), "sqrtn": np.sqrt((scales**2).sum())}[combiner]
    return scales / (divisor or 1)


def train_plainly(table, ids, scales, y, combiner):
    for first in range(0, len(ids), BATCH):
        batch, gradient = range(first, min(first + BATCH, len(ids))), np.zeros_like(table)
        for i in batch:
            share = shares(scales[i], combiner)
            slope = 2 * (share @ table[ids[i]] - y[i]) / DIM
            np.add.at(gradient, ids[i], np.outer(share, slope) + 2 * L2 * table[ids[i]])
        table = table - RATE * gradient / len(batch)
    return table


@pytest.mark.parametrize(
    ("combiner", "weighted", "flags"),
    [
        ("sum", True, ""),
        ("mean", False, "--workers 2 --ps 2"),
        pytest.param("mean", True, "--workers 2 train.micro_batch=2", marks=pytest.mark.slow),
        pytest.param("sqrtn", True, f"--device {GPU}", marks=pytest.mark.gpu),
    ],
)
def test_bags_train_as_plain_loops_do(combiner, weighted, flags):
    ids, scales, y = write_bags(combiner, weighted)
    start = write_weights({"bag/embeddings": (ROWS, DIM)})["bag/embeddings"]
    result = train(f"{flags} train.init_from=start.h5")
    assert "on the host" not in result.stderr
    table = train_plainly(start.astype("f8"), ids, scales, y, combiner)
    np.testing.assert_allclose(weights()["bag/embeddings"], table, atol=1e-5)

    long = np.arange(5000) % ROWS  # than any that training saw
    write_csv("new.csv", [["ids", "w"], [joined(long), joined(np.ones(5000))], ["", ""], [3, 2]])
    bags = [(long, np.ones(5000)), ([], np.ones(0)), ([3], np.array([2.0 if weighted else 1]))]
    want = [shares(scale, combiner) @ table[items] for items, scale in bags]
    np.testing.assert_allclose(predict("new.csv"), want, rtol=1e-3, atol=1e-5)


def test_a_large_shuffled_batch_keeps_each_bag_with_its_target():
    random = np.random.default_rng(4)
    ids = [random.integers(0, ROWS, length) for length in random.integers(0, 6, 300)]
    y = random.normal(size=(len(ids), DIM)).round(3)
    rows = [[joined(bag), *target] for bag, target in zip(ids, y, strict=True)]
    write_csv("train.csv", [["ids", "y0", "y1", "y2"], *rows])
    bag = {"layer": "embedding", "name": "bag", "input": "ids", "combiner": "sum"}
    write_job(
        {"ids": {"split": "|"}, "y": {"columns": ["y0..y2"]}},
        [bag | {"input_dim": ROWS, "output_dim": DIM}],
        train={"batch_size": len(ids), "shuffle": True, "init_from": "start.h5"},
    )
    start = write_weights({"bag/embeddings": (ROWS, DIM)})["bag/embeddings"]
    train()
    counts = np.array([np.bincount(bag, minlength=ROWS) for bag in ids])
    want = start - RATE * 2 * counts.T @ (counts @ start - y) / y.size
    np.testing.assert_allclose(weights()["bag/embeddings"], want, atol=1e-6)


@pytest.mark.slow
def test_the_same_bits_on_other_servers_and_not_with_other_lists():
    write_bags("sqrtn", True)
    train("--workers 2 --ps 2 train.shuffle=true")
    whole = weights()
    shutil.rmtree(RUN)
    train("--workers 2 train.shuffle=true train.steps=1")
    train("--workers 2 --ps 1 train.shuffle=true")
    assert_same_bits(weights(), whole)

    rows = [line.split(",") for line in Path("train.csv").read_text().splitlines()]
    rows[2][:2], rows[3][:2] = rows[3][:2], rows[2][:2]  # the same items, in other lists
    write_csv("train.csv", rows)
    result = train("--workers 2 train.shuffle=true train.epochs=2", status=2)
    assert_one_message(result, "data.train.ids is", "Undo that change")


def test_weights_for_bags_of_one_size():
    write_csv("train.csv", [["a", "b", "u", "v", "y"], [1, 2, 3, 1, 0], [2, -1, 0.5, 9, 0]])
    bag = {"layer": "embedding", "name": "bag", "input": "ids", "weights": "w", "padding_id": -1}
    bag |= {"input_dim": 3, "output_dim": 1, "combiner": "mean"}
    write_job({"ids": {"columns": ["a", "b"]}, "w": {"columns": ["u", "v"]}}, [bag])
    train()
    table = weights()["bag/embeddings"][:, 0]
    want = [(3 * table[1] + table[2]) / 4, table[2]]
    np.testing.assert_allclose(predict("train.csv")[:, 0], want, rtol=1e-6)


# ---- Seeing the ids: row i of the table is the number i ----


def ids_of(columns, rows, entry, width, new=None, **layer):
    """What the embedding gives for each row of `new`, as the model's output."""
    names = [f"y{i}" for i in range(width)]
    write_csv("train.csv", [[*columns, *names], *([*row, *[0] * width] for row in rows)])
    table = {"layer": "embedding", "name": "ids", "input": "x", "trainable": False}
    table |= {"input_dim": 64, "output_dim": 1} | layer
    same = {"layer": "dense", "name": "same", "units": width, "use_bias": False}
    inputs = {"x": {"columns": columns} | entry, "y": {"columns": names}}
    write_job(inputs, [table, "flatten", same], optimizer={"type": "sgd", "learning_rate": 1e-30})
    with h5py.File("start.h5", "w") as file:
        file["variables/ids/embeddings"] = np.arange(64, dtype="f4")[:, None]
        file["variables/same/kernel"] = np.eye(width, dtype="f4")
    train("train.init_from=start.h5")
    write_csv("new.csv", [["other", *columns], *([0, *row] for row in new or rows)])
    return predict("new.csv").round().astype(int).tolist()


@pytest.mark.parametrize(
    ("entry", "want"),
    [
        ({}, [[3, 1, 2], [0, 0, 0], [2, 0, 0]]),
        ({"max_length": 2, "truncate": "start"}, [[1, 2], [0, 0], [2, 0]]),
        ({"max_length": 2, "truncate": "end", "fill": "z"}, [[3, 1], [4, 0], [2, 0]]),
    ],
)
def test_a_list_without_a_combiner_is_a_padded_sequence(entry, want):
    entry = {"type": "category", "split": "|"} | entry
    assert ids_of(["x"], [["c|a|b"], [""], ["['b']"]], entry, len(want[0])) == want


@pytest.mark.parametrize("split", [",", " "])
def test_lists_as_people_write_them(split):
    names = ["a", "b c", "d, e", "7", "8", "é😀", 'it\'s "so"\\', "x\u200by\tz", "[s]", "(t)"]
    lists = [[1, 2], [3], [], [4, 5], [6, 7], [7, 8], [9, 10]]
    forms = [
        (spell([names[i - 1] for i in ids]), ids)
        for ids in lists
        for spell in (repr, json.dumps, lambda x: str(np.array(x)), lambda x: repr(tuple(x)))
    ]
    forms += [("[a, b c]", [1, 2]), ("[7 8]", [4, 5]), ("[7, 8]", [4, 5]), ('["7","8"]', [4, 5])]
    forms += [('{a,"d, e"}', [1, 3]), ("{}", []), ("(7, 8)", [4, 5]), ("(t)", [10])]
    forms += [(f"[s]{split}[s]", [9, 9])]
    if split == ",":
        forms += [(" a , b c ,", [1, 2]), ("a,,b c", [1, 2]), ("[b c]", [2])]
    Path("names.txt").write_bytes("\n".join(names).encode())
    entry = {"vocabulary_file": "names.txt", "split": split}
    seen = ids_of(["x"], [[f"7{split}8"]], entry, 2, [[text] for text, _ in forms])
    assert seen == [[*ids, 0, 0][:2] for _, ids in forms]

    refused = {
        "in place of some": np.arange(2000),
        "no character": '["\\ud83d"]',
        "holds lists": [[7], [8]],
        "tolist()": "[np.int64(7), np.int64(8)]",
    }
    for message, text in refused.items() if split == "," else ():
        write_csv("bad.csv", [["x"], [text]])
        assert_refused(RUN, "bad.csv", message)


def test_padding_is_masked():
    write_csv("train.csv", [["x", "y"], ["1 2  2", 0], ["1", 0]])
    table = {"layer": "embedding", "name": "e", "input": "x", "input_dim": 3, "output_dim": 1}
    write_job({"x": {"split": " "}}, [table, "global_avg_pool1d"])
    train()
    rows = weights()["e/embeddings"]
    np.testing.assert_allclose(predict("train.csv"), [rows[[1, 2, 2]].mean(0), rows[1]], rtol=1e-5)


NAMES = [["b", "b"], ["b", "c"], ["a", "c"], ["a", "c"], ["d", "a"]]
NEW = [["a", "a"], ["b", "b"], ["c", "c"], ["d", "d"]]


@pytest.mark.parametrize(
    ("entry", "want"),
    [
        ({"min_count": 3}, [[1, 1], [2, 2], [3, 3], [0, 0]]),
        ({"max_tokens": 3}, [[1, 1], [2, 2], [0, 0], [0, 0]]),
        ({"vocabulary_file": "names.txt"}, [[0, 0], [3, 3], [0, 0], [1, 1]]),
        # p=, p=a, p=b, p=d, q=, q=a, q=b, q=c
        ({"type": "category", "separate": True}, [[2, 6], [3, 7], [1, 8], [4, 5]]),
        ({"max_tokens": 2, "separate": True}, [[2, 3], [1, 3], [1, 4], [1, 3]]),
        ({"vocabulary": ["c", "a"], "separate": True}, [[3, 6], [1, 4], [2, 5], [1, 4]]),
    ],
)
def test_which_names_get_ids(entry, want):
    Path("names.txt").write_bytes("\ufeffd\r\n é \r\nb\r\n\r\n".encode())
    assert ids_of(["p", "q"], NAMES, entry, 2, NEW) == want
    if "vocabulary_file" in entry:
        Path("names.txt").unlink()  # the model has its names
        assert predict("new.csv").round().tolist() == want


def test_separate_bags_of_hashes():
    entry = {"buckets": 20, "separate": True, "split": "|"}
    a, b = (zlib.crc32(name) % 20 for name in (b"a", b"b"))
    seen = ids_of(["p", "q"], [["a|b", "a"], ["", "b|b"]], entry, 2, combiner="sum")
    assert seen == [[a + b, 20 + a], [0, 2 * (20 + b)]]


def test_separate_keys_and_lists_of_keys():
    write_csv("train.csv", [["p", "q", "y"], ["7|x", "7", 1], ["x", "", 2]])
    bag = {"layer": "embedding", "name": "bag", "input": "x", "output_dim": 2, "combiner": "sum"}
    entry = {"type": "key", "columns": ["p", "q"], "split": "|"}
    for separate, rows in (False, 2), (True, 3):
        model = [bag, "flatten", {"layer": "dense", "units": 1}]
        write_job({"x": entry | {"separate": separate}}, model)
        train(f"--out runs/{separate}")
        assert summary(f"runs/{separate}")["tables"]["bag"]["rows"] == rows


def test_lists_of_one_length_are_a_vector():
    write_csv("train.csv", [["x", "y"], *([x, 0] for x in ["", "1;2", "3;NA", "", "8;6"])])
    dense = {"layer": "dense", "name": "fc", "input": "x", "units": 1, "use_bias": False}
    write_job({"x": {"split": ";", "fill": "mean"}}, [dense])
    train()
    want = np.array([[4, 4], [1, 2], [3, 4], [4, 4], [8, 6]]) @ weights()["fc/kernel"]
    np.testing.assert_allclose(predict("train.csv"), want, rtol=1e-5)


BAG = {"layer": "embedding", "input": "x", "input_dim": 9, "output_dim": 1, "combiner": "sum"}
SPLIT = {"split": "|"}


@pytest.mark.parametrize(
    ("inputs", "layer", "message"),
    [
        ({"x": SPLIT | {"max_length": 2}}, BAG, 'train.csv:3: column 1 ("x"): the list has 3'),
        ({"x": SPLIT | {"truncate": "end"}}, BAG, "truncate needs max_length"),
        ({"x": SPLIT}, {"layer": "dense", "input": "x", "units": 1}, ':3: column 1 ("x"): the'),
        ({"x": SPLIT, "w": SPLIT}, BAG | {"weights": "w"}, "in example 2, counted from 1, the"),
        ({"x": SPLIT}, BAG | {"weights": "y"}, '"x" has lists, but "y" has not'),
        ({"x": SPLIT | {"separate": True}}, BAG, "separate needs columns, and type"),
        ({"x": SPLIT | {"min_count": 9}}, BAG, "lower inputs.x.min_count"),
        ({"x": {"min_count": 2, "vocabulary": ["a"]}}, BAG, "both choose the names"),
        ({"x": {"vocabulary_file": "twice.txt"}}, BAG, 'twice.txt:3: "a" is listed twice'),
        ({"x": SPLIT, "y": {"min_count": 2}}, BAG, "is for features"),
    ],
)
def test_refused(inputs, layer, message):
    write_csv("train.csv", [["x", "w", "y"], ["1|2", "1|1", 0], ["1|2|3", "1|1", 1]])
    Path("twice.txt").write_text("a\nb\na\n")
    write_job(inputs, [layer])
    assert_one_message(train(status=2), message)
