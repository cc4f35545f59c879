"""The layers embedding and dot, and the ready configs that use them."""

import csv
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from harness import ROOT, rankflow, run
from key_tables import splitmix64
from training import (
    RUN,
    assert_one_message,
    assert_same_bits,
    summary,
    train,
    weights,
    write_config,
    write_h5,
    write_weights,
)

ROWS, DIM, EXAMPLES, BATCH, RATE, L2, PADDING = 701, 5, 21, 10, 0.1, 0.01, 7


def write_job(items=None, **changes):
    """A bag of hashed keys scores three items, all from one table."""
    random = np.random.default_rng(2)
    data = {
        "keys": random.choice([PADDING, -3, 2**40 + 1, 2**40 + 2, 11], (EXAMPLES, 4)),
        "items": random.integers(0, 6, (EXAMPLES, 3), "u1") if items is None else items,
        "y": random.normal(size=(EXAMPLES, 3)).astype("f4"),
    }
    write_h5("train.h5", data)
    bag = {"input_dim": ROWS, "output_dim": DIM, "hash": True, "combiner": "sqrtn"}
    bag |= {"padding_id": PADDING, "embeddings_regularizer": {"l2": L2}} | changes
    bag = {key: value for key, value in bag.items() if value is not None}
    write_config(
        {
            "data": {"train": "train.h5"},
            "model": [
                {"layer": "embedding", "name": "bag", "input": "keys", **bag},
                {"layer": "embedding", "name": "rows", "input": "items", "share": "bag"},
                {"layer": "dot", "input": ["rows", "bag"]},
            ],
            "loss": {"type": "mean_squared_error", "target": "y"},
            "optimizer": {"type": "momentum", "learning_rate": RATE, "momentum": 0.9},
            "train": {"batch_size": BATCH, "epochs": 2, "shuffle": False},
        }
    )
    return data


def train_plainly(table, data):
    velocity = np.zeros_like(table)
    for first in [*range(0, EXAMPLES, BATCH)] * 2:
        batch = range(first, min(first + BATCH, EXAMPLES))
        gradient, touched = np.zeros_like(table), set()
        for i in batch:
            ids = [splitmix64(key) % ROWS for key in data["keys"][i] if key != PADDING]
            items, root = data["items"][i], np.sqrt(max(len(ids), 1))
            bag = table[ids].sum(0) / root
            slopes = 2 * (table[items] @ bag - data["y"][i]) / 3
            np.add.at(gradient, items, np.outer(slopes, bag) + 2 * L2 * table[items])
            np.add.at(gradient, ids, slopes @ table[items] / root + 2 * L2 * table[ids])
            touched |= {*ids, *items}
        rows = list(touched)
        velocity[rows] = 0.9 * velocity[rows] + gradient[rows] / len(batch)
        table[rows] -= RATE * velocity[rows]
    return table


def test_a_shared_hashed_table_trains_as_plain_loops_do_however_it_is_run():
    data = write_job()
    start = write_weights({"bag/embeddings": (ROWS, DIM)})["bag/embeddings"]
    train("--workers 2 --ps 3 train.init_from=start.h5")
    trained = weights()
    want = train_plainly(start.astype("f8"), data)
    np.testing.assert_allclose(trained["bag/embeddings"], want, atol=1e-5)  # six float32 steps

    shutil.rmtree(RUN)
    train("--workers 2 --ps 1 train.init_from=start.h5 train.steps=2")
    train("--workers 2 train.init_from=start.h5")
    assert_same_bits(weights(), trained)


@pytest.mark.parametrize(("bad", "flags"), [(-1, ""), (ROWS, ""), (2**32 + 5, "--ps 2")])
def test_a_bad_id_names_the_table_the_id_and_the_range(bad, flags):
    write_job(np.full((EXAMPLES, 3), bad))
    result = train(flags, status=None)
    assert result.returncode in (1, 2)
    assert_one_message(result, f'table "bag/embeddings": id {bad} is outside [0, {ROWS})')


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"input_dim": None}, 'needs the key "input_dim", since it hashes'),
        ({"output_dim": None}, 'needs the key "output_dim"'),
        ({"combiner": None}, "expected [batch, dim] and either"),
        ({"items": np.ones((EXAMPLES, 3))}, "ids must be stored as integers"),
    ],
)
def test_bad_layers_are_refused(changes, message):
    write_job(**changes)
    assert_one_message(train(status=2), message)


def test_categories_size_a_table_and_share_one_only_with_the_same_vocabulary():
    Path("train.csv").write_text("home,away,y\nant,bee,1\nbee,cat,0\n")
    config = {
        "data": {"train": "train.csv"},
        "inputs": {name: {"columns": [name], "type": "category"} for name in ("home", "away")},
        "model": [
            {"layer": "embedding", "name": "a", "input": "home", "output_dim": 2},
            {"layer": "embedding", "name": "b", "input": "away", "share": "a"},
            {"layer": "dot", "input": ["a", "b"]},
        ],
        "loss": {"type": "mean_squared_error", "target": "y"},
        "train": {"epochs": 1},
    }
    config["inputs"]["y"] = {"columns": ["y"]}
    write_config(config | {"optimizer": "sgd"})
    assert_one_message(train(status=2), "the same vocabulary")
    hashed = "inputs.away.type=hash inputs.away.buckets=3"
    both_hashed = f"{hashed} inputs.home.type=hash inputs.home.buckets"
    for flags in hashed, f"{both_hashed}=4", "inputs.away.type=integer inputs.away.columns=[y]":
        assert_one_message(train(flags, status=2), "one name would have different rows")
    train(f"{both_hashed}=3 --out hashed")
    train("inputs.home.vocabulary=[ant,bee,cat] inputs.away.vocabulary=[ant,bee,cat]")
    assert weights()["a/embeddings"].shape == (4, 2)

    # A table that is not shared has no such rule, even behind a layer that passes its ids on.
    model = [{"layer": "flatten", "input": "home"}, {"layer": "embedding", "output_dim": 1}]
    write_config(config | {"optimizer": "sgd", "model": model})
    rankflow("plan", "job.yaml")


def test_the_plan_deals_out_rows_and_its_traffic_ignores_the_size_of_the_table():
    plans = []
    for rows in (10**4 + 1, 10**9):
        write_job(input_dim=rows)
        plans.append(json.loads(rankflow("plan", "job.yaml", "--ps", 2, "--json").stdout))
    shards = plans[0]["variables"][0]["shards"]
    assert [(s["first_row"], s["rows"], s["row_stride"]) for s in shards] == [
        (0, 5001, 2),
        (1, 5000, 2),
    ]
    for small, large in zip(plans[0]["ranks"], plans[1]["ranks"], strict=True):
        assert small["traffic_is_upper_bound"]
        assert small | {"variable_bytes": 0} == large | {"variable_bytes": 0}


def test_the_last_save_of_a_run_makes_no_copy_of_the_table():
    peaks, parents_memory = [], np.ones(2**25)  # which must not count as the run's
    for rows in (ROWS, 2_000_000):
        write_job(input_dim=rows)
        shutil.rmtree(RUN, ignore_errors=True)
        train()
        peaks.append(summary()["peak_rss_mb"])
    assert peaks[0] < parents_memory.nbytes / 2**20
    variables = 2 * 2_000_000 * DIM * 4 / 2**20  # with the velocity
    assert 0.3 * variables < peaks[1] - peaks[0] < 1.3 * variables, peaks


def train_ready_config(name, data):
    run(sys.executable, ROOT / "configs/prepare_data.py", data, "--out", "data")
    shutil.copy(ROOT / f"configs/{name}.yaml", "job.yaml")
    train("--workers 1 --ps 1")


def error_of_biases(known, held_out, user_weight, movie_weight):
    """The RMSE of mean + user's bias + movie's bias, fitted by ridge regression."""
    users, movies = known[:, :2].T.astype(int)
    mean, size = known[:, 2].mean(), int(max(known.max(), held_out.max())) + 1
    of_user = np.zeros(size)

    def fit(ids, rest, weight):
        return np.bincount(ids, rest, size) / (np.bincount(ids, None, size) + weight)

    for _ in range(30):
        of_movie = fit(movies, known[:, 2] - mean - of_user[users], movie_weight)
        of_user = fit(users, known[:, 2] - mean - of_movie[movies], user_weight)
    users, movies = held_out[:, :2].T.astype(int)
    return np.sqrt(np.mean((mean + of_user[users] + of_movie[movies] - held_out[:, 2]) ** 2))


@pytest.mark.slow
def test_the_recommender_beats_the_best_biases_by_one_percent():
    train_ready_config("movielens", "movielens")
    splits = [
        np.loadtxt(f"data/movielens-{name}.csv", delimiter=",", skiprows=1)
        for name in ("train", "validation")
    ]
    grid = (1, 2, 3, 5, 10, 20)
    biases = min(error_of_biases(*splits, user, movie) for user in grid for movie in grid)
    model = summary()["metrics"]["val_rmse"]
    print(f"RMSE {model:.4f}; biases {biases:.4f}")
    assert model <= 0.99 * biases


def auc_of_logistic_regression(known, held_out, penalty):
    """With a weight for each user, movie, year and genre, fitted by Newton's method in turn."""
    rows = known + held_out
    labels = np.array([int(row["liked"]) for row in rows])
    is_known = np.arange(len(rows)) < len(known)
    fields = [[row[name] for row in rows] for name in ("user", "movie", "year")]
    genres = [row["genres"].split("|") for row in rows]
    fields += [[name in own for own in genres] for name in sorted(set().union(*genres))]
    fields = [np.unique(field, return_inverse=True)[1] for field in fields]
    fitted, logits = [np.zeros(ids.max() + 1) for ids in fields], np.zeros(len(rows))
    for _ in range(20):
        for ids, own in zip(fields, fitted, strict=True):
            p = 1 / (1 + np.exp(-logits))
            slope = np.bincount(ids, is_known * (labels - p)) - penalty * own
            step = slope / (np.bincount(ids, is_known * p * (1 - p)) + penalty)
            own += step
            logits += step[ids]
    scores, liked = logits[~is_known], labels[~is_known] == 1
    return np.mean(np.searchsorted(np.sort(scores[~liked]), scores[liked])) / np.sum(~liked)


@pytest.mark.slow
def test_deepfm_beats_the_best_logistic_regression():
    train_ready_config("movielens-deepfm", "movielens")
    splits = [
        list(csv.DictReader(Path(f"data/likes-{name}.csv").read_text().splitlines()))
        for name in ("train", "validation")
    ]
    linear = max(auc_of_logistic_regression(*splits, penalty) for penalty in (0.5, 1, 2, 4))
    model = summary()["metrics"]["val_auc"]
    print(f"AUC {model:.4f}; logistic regression {linear:.4f}")
    assert model > linear


WORD_GROUPS = [
    "red green blue yellow brown black white gray purple",
    "two three four five six seven eight nine ten twelve",
    "iron copper silver gold tin zinc brass steel nickel",
    "father mother brother sister son daughter husband wife",
    "january february april june july august september october november december",
    "north south east west northern southern eastern western",
    "france germany italy spain england russia scotland ireland",
    "wheat barley oats rye maize rice corn",
    "horse cow sheep goat ox dog hog cat",
    "anger fear grief joy sorrow shame hatred envy",
]


def share_with_a_near_relative(vectors, words):
    """Of the grouped words, those with another of their group among their 5 nearest of all."""
    vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    hits = []
    for group in map(str.split, WORD_GROUPS):
        for word in group:
            nearest = np.argsort(-(vectors @ vectors[words.index(word)]))[1:6]
            hits.append(any(words[i] in group for i in nearest))
    return np.mean(hits)


@pytest.mark.slow
def test_word_vectors_find_their_relatives_and_random_ones_do_not():
    train_ready_config("word2vec", "text")
    words = Path("data/text-words.txt").read_text().split()
    vectors = weights()["words/embeddings"]
    trained = share_with_a_near_relative(vectors, words)
    by_chance = share_with_a_near_relative(
        np.random.default_rng(1).normal(size=vectors.shape), words
    )
    print(f"{trained:.0%} of words; by chance {by_chance:.0%}")
    assert trained > 0.7
    assert by_chance < 0.05
