"""Texts in cells, whole text files, and vectors of ids, as tokens and windows."""

import gzip
import json
import re
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from harness import rankflow
from mirror import write_csv
from training import RUN, assert_one_message, summary, train, weights, write_config

TEXT = "Café, l'été!\n\tA \\n b_2 日本 'It's'\n" * 3
WORDS = ["café", ",", "l'été", "!", "a", "\\", "n", "b_2", "日本", "'", "it's", "'"] * 3
TABLE = {"layer": "embedding", "name": "e", "input": "text", "output_dim": 4}


def write_job(text, path="t.txt", model=None, **sections):
    """Its first layer gives each token its row of a table."""
    config = {
        "data": {"train": path},
        "inputs": {"text": text},
        "model": model or [TABLE, {"layer": "dense", "tie": "e"}],
        "loss": {"type": "softmax_cross_entropy", "target": "text"},
        "optimizer": "sgd",
        "train": {"steps": 1, "batch_size": 2},
    }
    write_config(config | sections)


def vocabulary():
    exported = rankflow("export", RUN, "--output", "m.pb", "--json").stdout
    return json.loads(exported)["inputs"][0]["vocabulary"]


def ids_read(path):
    """With -1 for padding."""
    rankflow("predict", RUN, "--data", path, "--layer", "e", "--output", "rows.npy")
    rows, table = np.load("rows.npy"), weights()["e/embeddings"]
    order = np.argsort(table[:, 0])
    ids = order[np.searchsorted(table[order, 0], rows[..., 0]).clip(max=len(order) - 1)]
    return np.where((table[ids] == rows).all(-1), ids, -1)


@pytest.mark.parametrize(
    ("kind", "tokens"),
    [("characters", list(TEXT)), ("words", WORDS), ("bytes", [f"{b:02x}" for b in TEXT.encode()])],
)
def test_a_file_is_cut_into_windows(kind, tokens):
    Path("t.txt").write_text(TEXT)
    write_job({"type": "text", "tokens": kind, "window": 5})
    assert "has both" not in train().stderr
    names, ids = vocabulary(), ids_read("t.txt")
    every_byte = [f"{b:02x}" for b in range(256)]
    assert names == (every_byte if kind == "bytes" else ["[UNK]", *sorted(set(tokens))])
    assert ids.shape == ((len(tokens) - 1) // 5, 5)
    assert [names[i] for i in ids.flat] == tokens[: ids.size]


def test_files_as_people_save_them_give_the_same_tokens():
    Path("t.txt").write_text(TEXT)
    write_job({"type": "text", "tokens": "characters", "window": 5})
    train()
    want = ids_read("t.txt")
    windows = ("\ufeff" + unicodedata.normalize("NFD", TEXT).replace("\n", "\r\n")).encode()
    for content in (windows, gzip.compress(TEXT.replace("\n", "\r").encode())):
        Path("other").write_bytes(content)
        np.testing.assert_array_equal(ids_read("other"), want)
    Path("other").write_text("[ \N{SNOWMAN}Café")  # which starts as a JSON array might
    assert [vocabulary()[i] for i in ids_read("other")[0]] == ["[UNK]", " ", "[UNK]", "C", "a"]


@pytest.mark.parametrize("kind", ["characters", "words"])
def test_no_token_is_cut_where_a_read_ends(kind):
    pieces = ["e\u0301", "\r\n", "ab", "日", " ", "x"]
    text = "".join(np.random.default_rng(0).choice(pieces, 400_000))
    Path("t.txt").write_bytes(text.encode())
    write_job({"type": "text", "tokens": kind, "window": 1000})
    train()
    clean = unicodedata.normalize("NFC", text).replace("\r\n", "\n")
    tokens = list(clean) if kind == "characters" else clean.split()
    names, table = np.array(vocabulary()), weights()["e/embeddings"]
    rankflow("predict", RUN, "--data", "t.txt", "--layer", "e", "--output", "rows.npy")
    got = np.load("rows.npy").reshape(-1, 4)
    assert len(got) == (len(tokens) - 1) // 1000 * 1000
    place = {name: i for i, name in enumerate(names)}
    np.testing.assert_array_equal(got, table[[place[token] for token in tokens[: len(got)]]])


def test_one_line_of_many_megabytes_is_read():
    Path("t.txt").write_text(("a" * 200 + " b ") * 90_000)
    write_job({"type": "text", "window": 4})
    train("--workers 2")
    assert vocabulary() == ["[UNK]", "a" * 200, "b"]


def test_targets_follow_and_the_end_is_held_out():
    ids = np.random.default_rng(1).integers(0, 7, 103).astype("u2")
    np.save("t.npy", ids)
    model = [{"layer": "embedding", "name": "e", "input_dim": 7, "output_dim": 7}]
    write_job({"window": 10}, model=model, data={"train": "t.npy", "validation": 0.2})
    train("metrics=[perplexity] optimizer.learning_rate=30")
    logits = weights()["e/embeddings"][ids[80:100]].astype("f8")
    loss = np.mean(np.log(np.exp(logits).sum(1)) - logits[np.arange(20), ids[81:101]])
    assert summary()["metrics"]["val_loss"] == pytest.approx(loss, rel=1e-6)
    assert summary()["metrics"]["val_perplexity"] == pytest.approx(np.exp(loss), rel=1e-6)


def write_classifier(cells, **keys):
    write_csv("t.csv", [["text", "y"], *([cell, i % 2] for i, cell in enumerate(cells))])
    model = [
        TABLE,
        "global_avg_pool1d",
        {"layer": "dense", "units": 2},
    ]
    loss = {"type": "softmax_cross_entropy", "target": "y"}
    write_job({"type": "text", **keys}, "t.csv", model, loss=loss)


@pytest.mark.parametrize(
    ("keys", "want"),
    [
        ({}, [["say", '"', "no", '"', ",", "don't"], [], ["no", "42"]]),
        ({"max_length": 2, "truncate": "start"}, [[",", "don't"], [], ["no", "42"]]),
        ({"max_length": 1, "truncate": "end", "lowercase": False}, [["Say"], [], ["NO"]]),
        ({"tokens": "characters", "max_length": 3, "truncate": "end"}, ["Say", "", "NO\n"]),
    ],
)
def test_cells_are_padded_sequences(keys, want):
    write_classifier(['Say "no", don\u2019t', "", "NO\r\n42"], **keys)
    train()
    names = [None, *vocabulary()]
    assert [[names[i] for i in row if i >= 0] for row in ids_read("t.csv")] == list(map(list, want))


def test_cells_of_other_formats_and_gaps():
    write_classifier(["a b", "c"], fill="c c")
    train()
    rows = [{"text": " B a"}, {"text": None}, {"text": 7}]
    Path("t.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert ids_read("t.jsonl").tolist() == [[2, 1], [3, 3], [0, -1]]
    Path("t.jsonl").write_text('{"text": ["a", "b"]}\n')
    refused = rankflow("predict", RUN, "--data", "t.jsonl", status=2)
    assert_one_message(refused, "t.jsonl:1", "a list, not a text")


def test_a_long_cell_is_refused():
    write_classifier(["a b", "a b c"], max_length=2)
    assert_one_message(train(status=2), "t.csv:3", "the text has 3 tokens", "truncate")


@pytest.mark.parametrize(
    ("keys", "content", "message"),
    [
        ({"window": 3}, b"a b c", "has 3 tokens, but a window of 3"),
        ({"window": 3}, b"", "t.txt"),
        ({"window": 1}, b"a b\ncaf\xe9 c", "t.txt:2: this is not UTF-8 text"),
        ({"window": 1}, b"a b\nc\0 d", "t.txt:2: this is not UTF-8 text"),
        ({}, b"a b c", "needs a window"),
        ({"window": 1, "max_length": 3}, b"a b c", "max_length does not go with window"),
        ({"window": 1, "tokens": "bytes", "min_count": 2}, b"a b c", "does not go with bytes"),
        ({"window": 1, "vocabulary": ["[PAD]", "A", "a", "B"]}, b"a b c", '"B".*lowercase: false'),
        ({"window": 1, "type": "category"}, b"a b c", "window needs type: text"),
    ],
)
def test_refusals(keys, content, message):
    Path("t.txt").write_bytes(content)
    write_job({"type": "text", **keys})
    assert re.search(message, train(status=2).stderr)
