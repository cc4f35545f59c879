"""Tables of pandas, Polars and Arrow give the bits of the same data in a file."""

import datetime
import decimal
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import shop
from shop import assert_same_bits, predict_by_command, weights

import rankflow as rf

pytestmark = [pytest.mark.short, pytest.mark.filterwarnings("error::UserWarning")]

TABLE = shop.columns()
DATES = TABLE | {"day": [day and datetime.date.fromisoformat(day) for day in TABLE["day"]]}


def in_chunks(table):
    padded = pa.concat_tables([table.slice(0, 3), table.slice(0, 250), table.slice(250)])
    return padded.slice(3)


def nullable():
    kinds = {"price": "Float64", "count": "Int8", "sale": "boolean", "user": "UInt64"}
    return pd.DataFrame({name: pd.Series(DATES[name], dtype=kinds.get(name)) for name in DATES})


FRAMES = {
    "objects": lambda: pd.DataFrame(DATES, dtype=object),
    "inferred": lambda: pd.DataFrame(TABLE).assign(user=pd.array(TABLE["user"])),
    "nullable": nullable,
    "categorical": lambda: nullable().astype(
        dict.fromkeys(["count", "sale", "zip", "day", "user", "kind"], "category")
    ),
    "indexed": lambda: nullable().set_index(["zip", "kind"]),
    "labelled": lambda: nullable().set_axis(range(600, 0, -1)),
    "strided": lambda: nullable().iloc[np.arange(600).repeat(2)].iloc[::2, ::-1],
    "arrow-backed": lambda: pa.table(DATES).to_pandas(types_mapper=pd.ArrowDtype),
    "series": lambda: dict(nullable().items()),
    "arrays": lambda: {name: cells.array for name, cells in FRAMES["categorical"]().items()},
    "polars": lambda: pl.DataFrame(DATES),
    "polars-categorical": lambda: pl.DataFrame(DATES).cast({"zip": pl.Categorical}),
    "arrow": lambda: pa.table(DATES),
    "arrow-chunks": lambda: in_chunks(pa.table(DATES)),
    "arrow-batch": lambda: pa.record_batch(DATES),
    "arrow-dictionary": lambda: pa.table(
        DATES | {"zip": pa.array(TABLE["zip"]).dictionary_encode()}
    ),
}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("shop"))
        shop.write_json_lines("shop.jsonl", TABLE)
        shop.train_by_command(shop.CONFIG, "shop.jsonl", "run")
        return SimpleNamespace(
            model=rf.load("run"),
            weights=weights("run"),
            predicted=predict_by_command("run", "shop.jsonl"),
        )


@pytest.mark.parametrize("kind", FRAMES)
def test_each_kind_of_table(made, kind):
    frame = FRAMES[kind]()
    assert_same_bits(made.model.predict(frame), made.predicted)
    assert_same_bits(weights(rf.train(shop.CONFIG, train=frame, quiet=True)), made.weights)


def test_a_model_from_pandas_own_csv_knows_the_frames_bools():
    frame = nullable()
    frame.assign(tags=[";".join(tags or []) for tags in TABLE["tags"]]).to_csv("shop.csv")
    inputs = shop.CONFIG["inputs"] | {"tags": {"type": "category", "split": ";"}}
    shop.train_by_command(shop.CONFIG | {"inputs": inputs}, "shop.csv", "run")
    assert_same_bits(rf.load("run").predict(frame), predict_by_command("run", "shop.csv"))


def test_a_table_in_a_dict_gives_its_columns_by_name(made):
    frame = nullable()
    numbers = frame[["count", "price", "sale"]].astype(float)
    rest = dict(frame.drop(columns="price").items())
    for table in (numbers, pl.DataFrame(numbers.to_dict("list")), pa.table(numbers)):
        assert_same_bits(made.model.predict(rest | {"x": table}), made.predicted)
    run = rf.train(shop.CONFIG, train=rest | {"x": numbers}, quiet=True)
    assert_same_bits(weights(run), made.weights)
    for table, message in [
        (numbers.rename(columns={"price": "cost"}), 'the table "x" has no column "price"'),
        (numbers[::-1], "different indexes"),
    ]:
        with pytest.raises(rf.Error, match=message):
            made.model.predict(rest | {"x": table})


NOON = datetime.datetime(2024, 3, 11, 12)
BERLIN = datetime.timezone(datetime.timedelta(hours=1))


@pytest.mark.parametrize(
    ("values", "names"),
    [
        (
            [NOON, NOON.replace(hour=0, microsecond=500)],
            ["2024-03-11 12:00:00", "2024-03-11 00:00:00.0005"],
        ),
        (
            [NOON.replace(hour=hour, tzinfo=BERLIN) for hour in (0, 1)],
            ["2024-03-10 23:00:00+00", "2024-03-11 00:00:00+00"],
        ),
        ([datetime.time(1, 2), datetime.time(3, 0, 0, 10)], ["01:02:00", "03:00:00.00001"]),
        ([decimal.Decimal("1.50"), decimal.Decimal("100.00")], ["1.50", "100.00"]),
        (np.array([2**64 - 1, 1], np.uint64), ["18446744073709551615", "1"]),
        ([b"a", b"b"], ["a", "b"]),
    ],
    ids=["times", "zones", "clock", "decimals", "uint64", "bytes"],
)
def test_how_values_are_spelt_as_names(values, names):
    config = {
        "inputs": {"x": "number", "y": {"type": "category", "vocabulary": names}},
        "model": [{"layer": "dense", "units": 2}],
        "loss": {"type": "softmax_cross_entropy", "target": "y"},
        "optimizer": "adam",
    }
    as_text = {"x": [1, -2], "y": names}
    model = rf.load(rf.train(config, train=as_text, quiet=True))
    for make in (dict, pd.DataFrame, pl.DataFrame, pa.table):
        assert model.evaluate(make({"x": [1, -2], "y": values})) == model.evaluate(as_text)


def test_what_could_be_read_in_two_ways_is_refused(made):
    frame = nullable()
    twice = pa.table(TABLE).append_column("price", pa.array(TABLE["count"]))
    for data, message in [
        (pd.concat([frame, frame[["price"]]], axis=1), 'several columns are named "price"'),
        (twice, 'several columns are named "price"'),
        (pd.DataFrame(TABLE), "no exact whole number"),  # pandas has rounded the users
        (dict(frame.items()) | {"price": frame["price"][::-1]}, "different indexes"),
        (pl.DataFrame(TABLE).lazy(), "not LazyFrame"),
        (pl.DataFrame(TABLE).with_columns(price=pl.struct("price")), "not read"),
    ]:
        with pytest.raises(rf.Error, match=message):
            made.model.predict(data)
    unused = pd.concat([frame, *[pd.DataFrame({"note": [{}] * 600})] * 2], axis=1)
    assert_same_bits(weights(rf.train(shop.CONFIG, train=unused, quiet=True)), made.weights)
