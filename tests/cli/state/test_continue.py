"""train.continue_from: a run that goes on from another, on new data."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from exported import export
from harness import rankflow
from training import (
    assert_one_message,
    assert_same_bits,
    log,
    read_group,
    summary,
    train,
    weights,
    write_config,
)

BATCH, STEPS = 16, 6
TODAY = "data.train=day2.csv train.continue_from=day1"


def write_day(path, rows):
    Path(path).write_text("user,item,price,y\n" + "".join(",".join(row) + "\n" for row in rows))


def write_days(kind, tables=None, **sections):
    """Each day has users that the other lacks, and prices of its own."""
    random = np.random.default_rng(3)
    days = [
        [
            (f"u{random.integers(low, low + 12):02}", f"i{random.integers(5)}", price, f"{y:.3f}")
            for y in random.normal(size=BATCH * STEPS)
            for price in [f"{random.normal(mean):.3f}" if random.random() < 0.8 else ""]
        ]
        for low, mean in ((6, 1), (0, 50))
    ]
    write_day("day1.csv", days[0])
    write_day("day2.csv", days[1])
    write_day("both.csv", days[0] + days[1])
    table = {"layer": "embedding", "output_dim": 4}
    config = {
        "data": {"train": "day1.csv"},
        "inputs": {"user": {"type": kind}, "item": {"type": kind}, "price": {"fill": "mean"}},
        "model": [
            {**table, "name": "users", "input": "user", **(tables or {})},
            {**table, "name": "items", "input": "item"},
            {"layer": "normalize", "name": "prices", "input": "price"},
            {"layer": "concat", "name": "all", "input": ["users", "items", "prices"]},
            {"layer": "dropout", "rate": 0.2},
            {"layer": "dense", "name": "out", "units": 1},
        ],
        "loss": {"type": "mean_squared_error", "target": "y"},
        "optimizer": {"type": "adam", "learning_rate": 0.05},
        "train": {"batch_size": BATCH, "shuffle": False, "log_every": 1},
    }
    write_config(config | sections)
    return config


def stored(run, group="optimizer"):
    (index,) = sorted(Path(run).glob("checkpoints/step-*/index.h5"))[-1:]
    return read_group(index, group)


def vocabulary(run, name="user"):
    inputs = export("model.pb", model=run)["inputs"]
    return next(each for each in inputs if each["name"] == name)["vocabulary"]


def test_two_days_give_the_bits_of_one_run():
    config = write_days("key", {"admit_after": 3, "evict_after": 3, "dtype": "bfloat16"})
    config["model"][2:4] = [
        {**config["model"][0], "name": "by_rows"},
        {"layer": "concat", "input": ["users", "items", "by_rows"]},
    ]
    group = {"variables": "by_rows", "type": "rowwise_adagrad", "learning_rate": 0.05}
    config["optimizer"]["groups"] = [group]
    write_config(config)
    train("data.train=both.csv --out both")
    train("--out day1")
    result = train(f"{TODAY} --out day2 --ps 2")
    assert "continuing from" in result.stderr
    assert summary("day2")["global_step"] == 2 * STEPS
    for group in "variables", "keys":
        assert_same_bits(read_group("day2/model.h5", group), read_group("both/model.h5", group))
    assert [line["loss"] for line in log("day2")] == [line["loss"] for line in log("both")[STEPS:]]


@pytest.mark.parametrize("optimizer", ["adam", "rowwise_adagrad"])
def test_names_are_appended_and_keep_their_rows_and_state(optimizer):
    write_days("category", optimizer={"type": optimizer, "learning_rate": 0.05})
    train("--out day1")
    train(f"{TODAY} --out day2 --workers 2")
    before, after = vocabulary("day1"), vocabulary("day2")
    assert after == [*before, *(f"u{i:02}" for i in range(6))]
    absent = [1 + before.index(f"u{i}") for i in range(12, 18)]
    old, new = weights("day1"), weights("day2")
    np.testing.assert_array_equal(new["users/embeddings"][absent], old["users/embeddings"][absent])
    assert (new["users/embeddings"][1:7] != old["users/embeddings"][1:7]).all()
    for name in "prices/mean", "prices/variance":
        np.testing.assert_array_equal(new[name], old[name])
    fills = [export("model.pb", model=run)["inputs"][2]["fill"] for run in ("day1", "day2")]
    assert fills[0] == fills[1] and fills[0][0] < 2

    # A step that changes nothing shows how the run starts.
    train(f"{TODAY} --out still optimizer.learning_rate=0 train.steps=1 train.batch_size=1")
    rows = weights("still")["users/embeddings"]
    np.testing.assert_array_equal(rows[1 : len(before) + 1], old["users/embeddings"][1:])
    np.testing.assert_array_equal(rows[len(before) + 1 :], [old["users/embeddings"][0]] * 6)
    slots = {name: x for name, x in stored("day1").items() if name.startswith("users/")}
    assert slots
    for name, state in slots.items():
        moved = stored("still")[name]
        np.testing.assert_array_equal(moved[absent], state[absent])
        assert (state[absent] != state[0]).all()
        np.testing.assert_array_equal(np.median(moved[len(before) + 1 :], 0), state[0])


def test_limits_on_names_count_the_earlier_ones():
    config = write_days("category")
    config["inputs"]["user"]["max_tokens"] = 15
    write_config(config)
    train("--out day1")
    train(f"{TODAY} --out day2")
    users = [line.split(",")[0] for line in Path("day2.csv").read_text().split()[1:]]
    commonest = sorted({u for u in users if u < "u06"}, key=lambda u: (-users.count(u), u))[:2]
    assert vocabulary("day2") == vocabulary("day1") + sorted(commonest)


def test_a_continued_run_resumes_without_the_earlier_one():
    write_days("category")
    train("--out day1")
    train(f"{TODAY} --out whole train.steps=5")
    train(f"{TODAY} --out day2 train.steps=2")
    assert summary("day2")["global_step"] == STEPS + 2
    shutil.rmtree("day1")
    assert "resuming from step 8" in train(f"{TODAY} --out day2 train.steps=5").stderr
    assert_same_bits(weights("day2"), weights("whole"))
    assert "Already finished at step 11" in train(f"{TODAY} --out day2 train.steps=5").stdout
    result = train("data.train=day2.csv --out day2 train.steps=6", status=2)
    assert_one_message(result, "train.continue_from is not set")


def test_schedules_in_steps_go_on_and_others_start_again():
    write_days("key")
    train("--out day1")
    rates = {}
    for name, length in ("steps", {"decay_steps": 4 * STEPS}), ("run", {}):
        schedule = json.dumps({"type": "cosine", **length}, separators=(",", ":"))
        train(f"{TODAY} --out {name} optimizer.schedule={schedule}")
        rates[name] = [line["learning_rate"] for line in log(name)]
    steps = np.arange(STEPS)
    for name, progress in ("steps", (STEPS + steps) / (4 * STEPS)), ("run", steps / STEPS):
        np.testing.assert_allclose(rates[name], 0.025 * (1 + np.cos(np.pi * progress)), rtol=1e-5)


def test_a_new_feature_can_join():
    config = write_days("key")
    train("--out day1")
    config["model"].insert(0, {**config["model"][0], "name": "more"})
    config["model"][4]["input"].insert(0, "more")
    write_config(config)
    assert_one_message(train(f"{TODAY} --out day2", status=2), "more/embeddings")
    train(f"{TODAY} --out day2 train.init_skip=[more] optimizer.learning_rate=0")
    np.testing.assert_array_equal(weights("day2")["out/kernel"][4:], weights("day1")["out/kernel"])


def test_classes_are_appended_to_an_output_embedding():
    model = [
        {"layer": "embedding", "name": "items", "input": "item", "output_dim": 4},
        {"layer": "output_embedding", "name": "users"},
    ]
    loss = {"type": "sampled_softmax", "target": "user", "num_sampled": 3}
    optimizer = {"type": "rowwise_adagrad", "learning_rate": 0.5}
    inputs = {"item": "category", "user": "category"}
    write_days("category", inputs=inputs, model=model, loss=loss, optimizer=optimizer)
    train("--out day1")
    train(f"{TODAY} --out day2 optimizer.learning_rate=0 --ps 2")
    old, new = weights("day1"), weights("day2")
    for name in "users/embeddings", "users/bias":
        assert len(new[name]) == 18
        np.testing.assert_array_equal(new[name][:12], old[name])
    slot = "users/embeddings/RowwiseAdagrad"
    assert (stored("day2")[slot][:12] >= stored("day1")[slot]).all()

    train("data.train=day2.csv train.init_from=day1 --out tuned optimizer.learning_rate=0")
    tuned = weights("tuned")["users/embeddings"]  # u06 to u11 have moved
    np.testing.assert_array_equal(tuned[6:], old["users/embeddings"][:6])


def test_a_frozen_table_can_start_to_train():
    write_days("key")
    train("--out day1")
    train("train.init_from=day1 model.users.trainable=false --out frozen")
    train("train.continue_from=frozen train.steps=1 --out thawed")
    change = weights("thawed")["users/embeddings"] - weights("frozen")["users/embeddings"]
    # Adam's first update from fresh moments, with the bias correction of step 7.
    step = 0.05 * (0.1 / 0.001**0.5) * (1 - 0.999**7) ** 0.5 / (1 - 0.9**7)
    assert np.median(abs(change[change != 0])) == pytest.approx(step, rel=1e-3)


def test_rows_are_not_given_to_other_bins():
    config = write_days("key")
    bins = {"layer": "discretize", "name": "bins", "input": "price", "bin_boundaries": [0, 1]}
    config["model"][2:3] = [bins, {"layer": "embedding", "name": "prices", "output_dim": 2}]
    write_config(config)
    train("--out day1")
    result = train(f"{TODAY} --out day2 model.bins.bin_boundaries=[1,50]", status=2)
    assert_one_message(result, '"prices/embeddings" cannot be matched by name: the bins')
    train(f"{TODAY} --out day2 model.bins.bin_boundaries=[0.0,1.0]")


def test_two_towers_of_bare_tables_continue_on_several_workers():
    """The tables' gradients come straight from the batch's gathered candidates."""
    config = write_days("key")
    towers = [*config["model"][:2], {"layer": "dot", "input": ["users", "items"]}]
    inputs = {"user": "key", "item": "key"}
    write_days("key", inputs=inputs, model=towers, loss="in_batch_softmax", optimizer="sgd")
    train("data.train=both.csv --out both")
    train("--out day1")
    train(f"{TODAY} --out day2 --workers 2")
    for name, want in weights("both").items():
        np.testing.assert_allclose(weights("day2")[name], want, rtol=0, atol=1e-7)


def test_what_cannot_be_continued_is_refused():
    write_days("category")
    train("--out day1")
    for flags, words in (
        ("train.continue_from=day1/model.h5", "has no optimizer state"),
        ("optimizer.type=adagrad", "optimizer.type is adagrad, but was adam"),
        ('optimizer.groups=[{"variables":"users","type":"ftrl"}]', "its groups changed"),
        ("train.init_from=day1", "both init_from and continue_from"),
        ("train.continue_from=nowhere", "cannot find"),
        ("inputs.price.columns=[y]", "must keep its columns"),
        ("inputs.user.type=key", "users/embeddings"),
    ):
        assert_one_message(train(f"{TODAY} {flags} --out day2", status=2), words)
        assert not Path("day2/checkpoints").exists()
    assert_one_message(train(f"{TODAY} --out day1", status=2), "another --out")
    plan = "plan", "job.yaml", "--json", "--set"
    assert (
        rankflow(*plan, "data.train=day2.csv", "--set", "train.continue_from=day1").stdout
        == rankflow(*plan, "data.train=both.csv").stdout
        != rankflow(*plan, "data.train=day2.csv").stdout
    )
