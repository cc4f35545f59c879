"""Configs and flags as people type them give what the tidy form gives."""

import json
from pathlib import Path

import pytest
from harness import rankflow
from training import RUN, assert_one_message, assert_same_bits, train, weights, write_config


def write_job(size="size", shop="shop", price="price", data="t.csv"):
    rows = "1,a,3\n,b,5\n3,a,7\n"
    Path(data).write_text(f'"{size}","{shop}","{price}"\n{rows}')
    model = [
        {"layer": "embedding", "input": shop, "output_dim": 2},
        {"layer": "concat", "input": ["embedding", size]},
        {"layer": "dense", "units": 1},
    ]
    write_config(
        {
            "data": {"train": data},
            "inputs": {size: {"fill": "Mean"}, shop: "Category"},
            "model": model,
            "loss": {"type": "mean_squared_error", "target": price},
            "optimizer": "SGD",
        }
    )


@pytest.mark.parametrize(
    ("names", "identifiers"),
    [
        (["floor area", "shop name", "sale price"], ["shop_name", "floor_area"]),
        (["area (m²)", "商店", "price: $/m²"], ["f9f7388b", "area_m_8f0b5db0"]),
        (["global_step", "loss", "step"], ["loss", "global_step_42eece50"]),
    ],
)
def test_a_column_may_have_any_name(names, identifiers):
    write_job()
    train("--out plain train.epochs=2")
    plain = rankflow("predict", "plain", "--data", "t.csv").stdout

    write_job(*names)
    train()
    train("train.epochs=2")
    assert_same_bits(weights(), weights("plain"))
    assert rankflow("predict", RUN, "--data", "t.csv").stdout == plain
    inputs = json.loads(rankflow("export", RUN, "--output", "m.pb", "--json").stdout)["inputs"]
    assert [each["name"] for each in inputs] == identifiers
    assert [each.get("columns", [each["name"]]) for each in inputs] == [[names[1]], [names[0]]]


def test_two_names_that_would_be_stored_alike_are_refused():
    write_job("a b", "a_b")
    assert_one_message(train(status=2), "would both be stored as a_b", "inputs.NAME.columns")


def test_a_tilde_is_the_home_folder(monkeypatch):
    Path("home").mkdir()
    monkeypatch.setenv("HOME", str(Path("home").resolve()))
    write_job(data="home/t.csv")
    train("data.train=~/t.csv --out=~/run")
    assert rankflow("eval", "home/run", "--data=~/t.csv", "--data", "size=~/t.csv").stdout
    assert not Path("~").exists()


@pytest.mark.parametrize("value", ["*.csv", "sales #2.csv"])
def test_a_setting_is_no_alias_and_has_no_comment(value):
    write_job(data="sales #2.csv")
    rankflow("plan", "job.yaml", "--set", f"data.train={value}")
