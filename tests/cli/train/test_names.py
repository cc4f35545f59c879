"""Weights stay with their names, unseen names get a trained vector, and data must fit."""

import json
import shutil
import zlib

import numpy as np
import pytest
from harness import rankflow
from mirror import predict, write_csv
from training import (
    RUN,
    assert_one_message,
    assert_same_bits,
    summary,
    train,
    weights,
    write_config,
    write_h5,
)

TAKE = "optimizer.learning_rate=0 train.epochs=1 train.init_from=first"
HEADER = ["a", "b", "c", "home", "away", "kind"]


def write_table(path, teams, kinds, seed=1):
    random = np.random.default_rng(seed)
    columns = [*random.normal([[1], [50], [-9]], 3, (3, 60)), *random.choice(list(teams), (2, 60))]
    write_csv(path, [HEADER, *zip(*columns, random.choice(list(kinds), 60), strict=True)])


def write_job(
    numbers="ab", teams=("home", "away"), joined=("scaled", "flat"), classes=3, flat=None
):
    write_config(
        {
            "data": {"train": "train.csv"},
            "inputs": {
                "x": {"columns": list(numbers)},
                "teams": {"columns": list(teams), "type": "category"},
                "kind": "category",
            },
            "model": [
                {"layer": "normalize", "name": "scaled", "input": "x"},
                {"layer": "embedding", "name": "table", "input": "teams", "output_dim": 2},
                {"name": "flat", **(flat or {"layer": "flatten"})},
                {"layer": "concat", "name": "all", "input": list(joined)},
                {"layer": "dense", "name": "head", "units": classes},
                {"layer": "activation", "name": "out", "activation": "tanh"},
            ],
            "loss": {"type": "softmax_cross_entropy", "target": "kind"},
            "optimizer": {"type": "adam", "learning_rate": 0.1},
            "train": {"epochs": 3},
        }
    )


def test_init_from_follows_names_columns_and_classes():
    write_table("train.csv", "pqrs", "klm")
    write_job()
    train("--out first")
    old = weights("first")

    write_table("train.csv", "oqrst", "jlmn", seed=2)
    write_job("ba", ("away", "home"), ("flat", "scaled"), classes=4)
    train(f"{TAKE} --workers 2 --ps 2")
    new = weights()
    assert (new["table/embeddings"][1:] == old["table/embeddings"][[0, 2, 3, 4, 0]]).all()
    assert (new["head/kernel"][:, 1:3] == old["head/kernel"][[4, 5, 2, 3, 1, 0], 1:]).all()
    write_table("both.csv", "oqrst", "l")
    np.testing.assert_allclose(
        predict(RUN, "both.csv")[:, 1:3], predict("first", "both.csv")[:, 1:], atol=1e-5
    )

    write_job("cab", classes=4)
    train(f"{TAKE} --out wider train.init_skip=head")
    new = weights("wider")
    column = np.loadtxt("train.csv", delimiter=",", skiprows=1, usecols=2)
    assert new["scaled/mean"] == pytest.approx([column.mean(), *old["scaled/mean"]], rel=1e-6)
    assert (new["table/embeddings"][2:5] == old["table/embeddings"][2:]).all()


def test_init_from_refuses_what_it_cannot_match():
    write_table("train.csv", "pqrs", "klm")
    write_job(flat={"layer": "reshape", "shape": [4]})
    train("--out first")
    for flags, cause in [
        ("inputs.teams.columns=[away,home]", '"head/kernel" cannot be matched by name'),
        ("inputs.teams.type=hash inputs.teams.buckets=5", "vocabulary or hash of its input"),
        ("inputs.x.columns=[c]", '"scaled/mean" was trained for other names, such as "a"'),
    ]:
        assert_one_message(train(f"{TAKE} {flags}", status=2), cause, "init_skip")
    write_table("train.csv", "PQRS", "klm")
    assert_one_message(train(TAKE, status=2), '"table/embeddings" was trained for other names')


def test_init_from_gives_no_input_the_table_of_another():
    def write(*inputs):
        tables = [{"layer": "embedding", "input": name, "output_dim": 2} for name in inputs]
        joined = {"layer": "concat", "input": ["embedding", "embedding_1"]}
        config = {
            "data": {"train": "train.csv"},
            "inputs": dict.fromkeys(inputs, "category"),
            "model": [*tables, joined, {"layer": "dense", "units": 1}],
            "loss": {"type": "mean_squared_error", "target": "a"},
            "optimizer": "sgd",
        }
        write_config(config)

    write_table("train.csv", "pqrs", "pqrs")
    write("home", "away")
    train("--out first")
    write("away", "home")
    assert_one_message(train(TAKE, status=2), 'the input "home", which now goes to', "init_skip")
    write("home", "kind")
    train(TAKE)
    new, old = (weights(run)["embedding_1/embeddings"] for run in (RUN, "first"))
    assert (new[1:] == old[1:]).all()


@pytest.mark.parametrize(
    ("spec", "change", "is_matched"),
    [
        ({"type": "key", "split": "|"}, "columns=[away,home]", True),
        ({"type": "key", "separate": True}, "columns=[away,home]", True),
        ({"type": "key"}, "separate=true", False),
        ({"type": "hash", "buckets": 50, "separate": True}, "columns=[away,home]", False),
    ],
)
def test_init_from_keeps_the_columns_of_lists_and_separate_inputs_apart(spec, change, is_matched):
    write_table("train.csv", ["p|q", "r", "s|p|r"], "k")
    table = {"layer": "embedding", "input": "teams", "output_dim": 2}
    table |= {"combiner": "sum"} if "split" in spec else {}
    write_config(
        {
            "data": {"train": "train.csv"},
            "inputs": {"teams": spec | {"columns": ["home", "away"]}},
            "model": [table, {"layer": "flatten"}, {"layer": "dense", "units": 1}],
            "loss": {"type": "mean_squared_error", "target": "a"},
            "optimizer": {"type": "adam", "learning_rate": 0.1},
        }
    )
    train("--out first")
    result = train(f"{TAKE} inputs.teams.{change}", status=0 if is_matched else 2)
    if is_matched:
        want = predict("first", "train.csv")
        np.testing.assert_allclose(predict(RUN, "train.csv"), want, atol=1e-6)
    else:
        assert_one_message(result, "vocabulary or hash of its input", "init_skip")


def write_items(inputs, **sections):
    ids = np.random.default_rng(0).integers(0, 9, 300) ** 2 // 9
    write_csv("train.csv", [["item", "y"], *([f"i{k}", 100 + k / 10] for k in ids)])
    write_csv("validation.csv", [["item", "y"], ["i1", 100], ["new", 100]])
    config = {
        "data": {"train": "train.csv", "validation": "validation.csv"},
        "inputs": {"item": inputs},
        "model": [
            {"layer": "embedding", "name": "table", "output_dim": 3},
            {"layer": "dense", "units": 1},
        ],
        "loss": {"type": "mean_squared_error", "target": "y"},
        "optimizer": {"type": "adam", "learning_rate": 0.2},
        "train": {"epochs": 20},
    }
    write_config(config | sections)
    return [f"i{k}" for k in ids]


LISTED = ["new", *(f"i{k}" for k in range(8))]


@pytest.mark.parametrize(
    ("inputs", "row_of", "flags"),
    [
        ({"vocabulary": LISTED}, lambda name: LISTED.index(name) + 1, "--workers 2 --ps 2"),
        ({"type": "hash", "buckets": 100003}, lambda name: zlib.crc32(name.encode()) % 100003, ""),
    ],
)
def test_rows_that_training_never_saw_are_the_mean_of_its_examples(inputs, row_of, flags):
    rows = [row_of(name) for name in write_items(inputs)]
    train(flags)
    trained = weights()
    table = trained["table/embeddings"]
    unseen = np.delete(table, rows, 0)
    assert abs(unseen - table[rows].mean(0, "f8")).max() < 1e-6
    assert summary()["metrics"]["val_loss"] < 0.5
    again = json.loads(rankflow("eval", RUN, "--json").stdout)["metrics"]
    assert again["loss"] == pytest.approx(summary()["metrics"]["val_loss"])

    shutil.move(RUN, "first")
    train(f"{flags} train.epochs=1")
    train(flags)
    assert_same_bits(weights(), trained)

    # Rows that only the first run trained are kept, also after a resume.
    write_csv("train.csv", [["item", "y"], ["i1", 100]])
    train(f"{TAKE} --out next")
    train("optimizer.learning_rate=0 train.epochs=2 --out next")
    assert (weights("next")["table/embeddings"][1:] == table[1:]).all()


def write_columns(spec):
    """Each column's rows go to a target of their own: 5 for "a", and -5 for "a=b"."""
    names = np.random.default_rng(0).integers(0, 9, (200, 2)) ** 2 // 9
    write_csv("train.csv", [["a", "a=b", "up", "down"], *([*row, 5, -5] for row in names)])
    write_csv("new.csv", [["a", "a=b", "up", "down"], ["x", "y", 5, -5], [1, 1, 5, -5]])
    write_config(
        {
            "data": {"train": "train.csv"},
            "inputs": {
                "x": spec | {"columns": ["a", "a=b"], "separate": True},
                "y": {"columns": ["up", "down"]},
            },
            "model": [{"layer": "embedding", "input": "x", "output_dim": 1}, {"layer": "flatten"}],
            "loss": {"type": "mean_squared_error", "target": "y"},
            "optimizer": {"type": "sgd", "learning_rate": 0.5},
            "train": {"epochs": 1},
        }
    )


@pytest.mark.parametrize("spec", [{"type": "category"}, {"type": "hash", "buckets": 150001}])
def test_a_separate_column_s_unseen_names_are_the_mean_of_that_column(spec):
    write_columns(spec)
    train("--out first")
    mean = predict("first", "train.csv").mean(0, "f8")
    assert mean[0] > 1 and mean[1] < -1
    np.testing.assert_allclose(predict("first", "new.csv")[0], mean, rtol=1e-6)
    if spec["type"] == "hash":
        return

    # From there, new names start as their column's unknown ones, whose row follows the new data.
    train(f"{TAKE} data.train=new.csv")
    known = predict(RUN, "new.csv")
    np.testing.assert_allclose(known[0], mean, rtol=1e-6)
    write_csv("other.csv", [["a", "a=b"], ["z", "z"], [1, 1]])
    np.testing.assert_allclose(predict(RUN, "other.csv")[0], known.mean(0), rtol=1e-6)


def test_a_category_with_no_known_name_is_refused_in_training_but_predicted():
    write_items("category")
    write_csv("other.csv", [["item", "y"], ["I1", 100], ["I2", 100]])
    cause = 'other.csv: every name of "item" is unknown: it has "I1"'
    assert_one_message(train("data.validation=other.csv", status=2), cause)
    assert_one_message(train("inputs.item.vocabulary=[I1]", status=2), "train.csv: every name")
    write_csv("gaps.csv", [["item", "y"], ["", 100], ["I1", 100]])
    flags = "data.validation=gaps.csv inputs.item.fill=none inputs.item.vocabulary=[i1,none]"
    assert_one_message(train(flags, status=2), "gaps.csv: every name")
    train()
    assert predict(RUN, "other.csv").ravel() == pytest.approx([100.3] * 2, abs=0.5)


@pytest.mark.parametrize(
    ("target", "flags", "cause"),
    [
        ([[0], [1], [3]], "metrics=[mae,accuracy]", "index 2: the metric accuracy needs targets"),
        ([[1], [-1], [1]], "metrics=auc", "the metric auc needs targets of 0 or 1, not -1"),
        ([[0, 1], [1, 1], [1, 0]], "metrics=top_1", "needs one class for each row, not 2"),
        ([[1], [2], [10]], "inputs.y=category", 'the names in "y" for amounts'),
        ([[0, 1], [1, 0], [1, 0]], "metrics=[accuracy,auc]", None),
    ],
)
def test_a_loss_and_metrics_must_apply_to_the_targets(target, flags, cause):
    write_h5("train.h5", {"x": np.ones(3, "f4"), "y": target})
    write_config(
        {
            "data": {"train": "train.h5"},
            "model": [{"layer": "dense", "input": "x", "units": len(target[0])}],
            "loss": {"type": "mean_squared_error", "target": "y"},
            "optimizer": "sgd",
        }
    )
    if cause:
        assert_one_message(train(flags, status=2), cause)
        return
    train(flags)
    write_h5("amounts.h5", {"x": np.ones(1, "f4"), "y": [[2, 0]]})
    assert_one_message(rankflow("eval", RUN, "--data", "amounts.h5", status=2), "0 or 1, not 2")


@pytest.mark.parametrize(
    "last", [{"layer": "dropout", "rate": 0.1}, {"layer": "reshape", "shape": [1, 2]}]
)
def test_cross_entropy_takes_no_probabilities_for_logits(last):
    write_h5("train.h5", {"x": np.ones(3, "f4"), "y": [[0], [1], [1]]})
    write_config(
        {
            "data": {"train": "train.h5"},
            "model": [{"layer": "dense", "input": "x", "units": 2, "activation": "softmax"}, last],
            "loss": {"type": "softmax_cross_entropy", "target": "y"},
            "optimizer": "sgd",
        }
    )
    assert_one_message(train(status=2), "takes logits, but the model's softmax comes before")
