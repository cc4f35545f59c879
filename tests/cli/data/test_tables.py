"""CSV as people save it, and the config's `inputs`."""

import gzip
import json
import unicodedata
import zlib
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import rankflow
from mirror import assert_refused, csv_text, predict, shared_mirror, train_mirror, write_csv
from training import RUN, assert_one_message, assert_same_bits, train, weights, write_config

HEADER = ["Größe", "note", "width"]
ROWS = [["1.5", "plain", "-2"], ["0.125", 'a, b; "c"\nd\te', "1e-3"], ["1234.25", "é €", "7"]]
VALUES = np.array([[1.5, -2], [0.125, 1e-3], [1234.25, 7]], "f4")
TABLE = [HEADER, *ROWS]
COMMAS = [[cell.replace(".", ",") for cell in row] for row in TABLE]


@pytest.fixture(scope="module")
def mirror(tmp_path_factory):
    def prepare():
        write_csv("train.csv", TABLE)
        return train_mirror(2, {"train": "train.csv"}, {"x": {"columns": ["Größe", "width"]}})

    return shared_mirror(tmp_path_factory, prepare)


FORMS = {
    "clean": csv_text(TABLE),
    "mark": csv_text(TABLE).encode("utf-8-sig"),
    "crlf": csv_text(TABLE).replace("\n", "\r\n"),
    "cr": csv_text(TABLE).replace("\n", "\r"),
    "no-last-newline": csv_text(TABLE)[:-1],
    "tabs": csv_text(TABLE, delimiter="\t", lineterminator="\r\n"),
    "accents-apart": unicodedata.normalize("NFD", csv_text(TABLE)),
    "semicolons": csv_text(COMMAS, delimiter=";"),
    "semicolons-and-points": csv_text(TABLE, delimiter=";"),
    "quoted-decimal-commas": csv_text(COMMAS),
    "sep-line": "sep=:\n" + csv_text(TABLE, delimiter=":"),
    "title": '"Sizes" by width, 2024\nwidth\n\n' + csv_text(TABLE),
    "empty-rows": csv_text([[], HEADER, ROWS[0], [], *ROWS[1:], [" "], ["", "", ""], []]),
    "all-quoted": csv_text(TABLE, quoting=1),
    "case-and-spaces": csv_text([[" GRÖßE", "Note", "\u00a0Width "], *ROWS]),
    "other-order": csv_text([["", *reversed(row), "more"] for row in TABLE]),
    "header-again": csv_text([HEADER, ROWS[0], HEADER, *ROWS[1:]]),
    "joined-with-marks": b"".join(
        csv_text(part).encode("utf-8-sig")
        for part in (TABLE[:2], [["größe", *HEADER[1:]], *ROWS[1:]])
    ),
    "header-in-a-comment": "# made by hand\n# " + csv_text(TABLE),
    "trailing-commas": csv_text([HEADER, *([*row, ""] for row in ROWS)]),
    "a-letter-across-two-reads": csv_text([HEADER, ["1.5", "€" * 200_000, "-2"], *ROWS[1:]]),
    "gzip": gzip.compress(csv_text(TABLE).encode()),
}


def write(path, content):
    Path(path).write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def test_every_form_gives_the_same_bits(mirror):
    seen = predict(mirror, *(write(name, content) for name, content in FORMS.items()))
    for name, values in zip(FORMS, seen.reshape(len(FORMS), *VALUES.shape), strict=True):
        assert values.tobytes() == VALUES.tobytes(), name


def test_numbers_round_as_numpy_rounds_them(mirror):
    random = np.random.default_rng(5)
    doubles = random.normal(size=4000) * 10.0 ** random.integers(-36, 37, 4000)
    floats = doubles.astype("f4")
    halfway = (floats.astype("f8") + np.nextafter(floats, np.float32(np.inf))) / 2
    numbers = np.concatenate([doubles, halfway, np.nextafter(halfway, 0)]).tolist()
    texts = [form % number for form in ("%r", "%.18e", "%.8G", "%.50f") for number in numbers]
    texts += [f"{number:.{i % 15}f}" for i, number in enumerate(random.normal(0, 300, 4000))]
    texts += [str(random.integers(10 ** (i % 11))) for i in range(400)]
    texts += ["+5", ".5", "5.", "0e999999999999", "1e-999", "0" * 300 + "7", "16777217", "1E+2"]
    write_csv("x.csv", [["Größe", "width"], *np.reshape(texts, (-1, 2))])
    expected = np.array([float(text) for text in texts]).astype("f4")
    np.testing.assert_array_equal(predict(mirror, "x.csv").ravel(), expected)


TOP = "Größe,note,width\n"
BAD_TABLES = [
    (TOP + '1,"two\nlines",3\n4,a,5 cm\n', 'x.csv:4: column 3 ("width"): "5 cm" is not a number'),
    (TOP + "inf,a,1\n", 'x.csv:2: column 1 ("Größe"): "inf" is not a number'),
    (TOP + "1,a,1e39\n", "too large for float32"),
    (TOP + "1,a,2\n\nNA,a,1\n", 'x.csv:4: column 1 ("Größe"): the value is missing'),
    (TOP + "1,a\n", 'x.csv:2: column 3 ("width"): the row has 2 cells, but the header has 3'),
    (TOP + "1,a,b,2\n", "x.csv:2: column 4: the row has 4 cells"),
    (TOP + '1,"a,2\n3,b,4\n', "x.csv:2: column 2: the quote that opens this cell is never closed"),
    ("title\nGröße,wide\n1,2\n", 'x.csv:2: there is no column "width"; the header has "Größe"'),
    ("Größe,width,width\n1,2,3\n", "x.csv:1: both column 2 and column 3"),
    ("Größe;width\n950;2\n1,250;4\n", 'x.csv:3: column 1 ("Größe"): "1,250" is ambiguous'),
    (TOP + "$5,a,1\n", '"$5" is not a number; write it in plain digits'),
    (TOP + "1,a,1\nlow,a,1\n", '"low" is not a number; write it in plain digits'),
    (TOP + "low,a,1\n", "a column of names needs an input of its own"),
    (TOP, "x.csv has no examples"),
]


@pytest.mark.parametrize("text, message", BAD_TABLES)
def test_an_error_gives_file_line_and_column(mirror, text, message):
    assert_refused(mirror, write("x.csv", text), message)


@pytest.mark.parametrize(
    "content, key, value, row",
    [
        ("Größe;width\n1.234;5\n", "data.csv.thousands", '"."', [1234, 5]),
        ("Größe\twidth\n1,234\t5\n", "data.csv.decimal", '","', [1.234, 5]),
        ("Größe;width\n1.234;5,5\n", "data.csv.thousands", '"."', [1234, 5.5]),
        ('Größe,width\n"1,234.5",5\n', "data.csv.thousands", '","', [1234.5, 5]),
        ("Größe;width\n1,250;5\n", "data.csv.thousands", '","', [1250, 5]),
        ("Größe::width\n1::2\n", "data.csv.delimiter", '"::"', [1, 2]),
        ("#  Größe  width\n   1.5    2 \n", "data.csv.delimiter", '" "', [1.5, 2]),
        (TOP + '1,"a" b,2\n', "data.csv.quote", "none", [1, 2]),
        (TOP + '1,"a,3\n4,b",2\n', "data.csv.quote", "'\"'", [1, 2]),
        (TOP + '1,a,2\n\nSource: "me\n\n', "data.csv.skip_footer", "1", [1, 2]),
        ("Größe,width\n1,2\n".encode("cp1252"), "data.csv.encoding", "windows-1252", [1, 2]),
        ("Größe\twidth\n1\t2\n".encode("utf-16"), "data.csv.encoding", "utf-16", [1, 2]),
        ("Größe\twidth\n1\t2\n".encode("utf-16-be"), "data.csv.encoding", "utf-16be", [1, 2]),
        ("Größe width\n1 2\n", "data.csv.delimiter", '" "', [1, 2]),
        ("1,2\n", "data.csv.header", "[width, Größe]", [2, 1]),
        ("Größe,width,Ã©\n1,2,é\n".encode("latin-1"), "data.csv.encoding", "latin1", [1, 2]),
        ("Größe,width\n,2\n", "inputs.x.fill", "-0.5", [-0.5, 2]),
    ],
)
def test_the_key_that_is_named_settles_it(mirror, content, key, value, row):
    assert_refused(mirror, write("x.csv", content), "x.csv:", key)
    seen = predict(mirror, "x.csv", flags=["--set", f"{key}={value}"])
    np.testing.assert_array_equal(seen, np.array([row], "f4"))


def test_an_encoding_does_not_garble_utf8(mirror):
    flags = ["--set", "data.csv.encoding=windows-1251"]
    assert_refused(mirror, write("x.csv", FORMS["clean"]), "is UTF-8 text, not", flags=flags)


@pytest.mark.parametrize("cell", ["0,250", "1234,567", "1,25", "1,2500"])
def test_thousands_come_in_threes(mirror, cell):
    flags = ["--set", 'data.csv.thousands=","']
    assert_refused(mirror, write("x.csv", f"Größe;width\n{cell};1\n"), "not a number", flags=flags)


def test_training_refuses_numbers_that_float32_merges():
    data = {"train": write("days.csv", "x\n20240311\n20240312\n20240313\n")}
    with pytest.raises(AssertionError, match="20240311 and 20240312 are one number in float32"):
        train_mirror(1, data)
    model = train_mirror(1, data | {"csv": {"allow_rounding": True}})
    assert predict(model, "days.csv").ravel().tolist() == [20240312] * 3


def test_rounding_that_is_small_beside_a_columns_range_is_taken():
    seconds = [1_700_000_001, *range(1_700_000_000, 1_730_000_000, 3_000_000)]
    model = train_mirror(1, {"train": write("t.csv", "\n".join(map(str, ["x", *seconds])))})
    np.testing.assert_array_equal(predict(model, "t.csv").ravel(), np.array(seconds, "f4"))


def test_words_for_gaps_and_another_quote(mirror):
    write("x.csv", TOP + "-,'a, ''b'' c',\\N\n-999.0,\"c,NA\n-99,d,'1'\n")
    keys = "data.csv={missing: ['-', '\\N', -999], quote: \"'\"}"
    seen = predict(mirror, "x.csv", flags=["--set", keys, "--set", "inputs.x.fill=7"])
    assert seen.tolist() == [[7, 7], [7, 7], [-99, 1]]


def test_a_config_with_a_mark_and_crlf_trains_alike_on_a_range_of_columns():
    random = np.random.default_rng(2)
    table = random.normal(size=(40, 4)).astype("f4")
    np.savez("clean.npz", x=table[:, :3], price=table[:, 3])
    header = ["p08", "p09", "p10", "price"]
    write_csv("a.tsv", [header, *table[:15].tolist()], delimiter="\t")
    write_csv("b.csv", [row[::-1] for row in [header, *table[15:].tolist()]])
    write(
        "job.yaml",
        "data: {train: [a.tsv, 'b.*']}\r\n"
        "inputs: {x: {columns: [p08..p10]}}\r\n"
        "model: [{layer: dense, units: 1}]\r\n"
        "loss: {type: mean_squared_error, target: price}\r\n"
        "optimizer: {type: sgd, learning_rate: 1e-3}\r\n".encode("utf-8-sig"),
    )
    train()
    train("--out clean data.train=clean.npz")
    assert_same_bits(weights(), weights("clean"))


# ---- Categories and hashes ----

NAMES = ["pear", "Apple", "10", "9", "éclair", "two\nlines", "back\\n", "NA", "Việt", "Йошкар"]
UNSEEN = ["plum", "apple"]


@pytest.mark.parametrize(
    "keys, id_of",
    [
        ({"type": "category"}, lambda name: sorted(NAMES).index(name) + 1 if name in NAMES else 0),
        ({"vocabulary": ["plum", "9"]}, lambda name: {"plum": 1, "9": 2}.get(name, 0)),
        ({"type": "hash", "buckets": 1009}, lambda name: zlib.crc32(name.encode()) % 1009),
    ],
)
def test_ids_of_a_feature(keys, id_of):
    write_csv("train.csv", [["fruit", "y"], *([name, 0] for name in NAMES)])
    write_csv("validation.csv", [["fruit", "y"], ["plum", 0], ["9", 0]])
    data = {"train": "train.csv", "validation": "validation.csv"}
    inputs = {"x": {"columns": "fruit", "fill": "9", **keys}}
    model = train_mirror(1, data, inputs, loss={"type": "mean_squared_error", "target": "y"})

    new = csv_text([["fruit"], *([name] for name in [*NAMES, *UNSEEN, ""])], lineterminator="\r\n")
    write("new.csv", unicodedata.normalize("NFD", new))
    expected = [id_of(name) for name in [*NAMES, *UNSEEN, "9"]]
    assert predict(model, "new.csv").ravel().tolist() == expected
    np.save("new.npy", np.array([10, 11, 9], ">i2"))
    assert predict(model, "new.npy").ravel().tolist() == [id_of("10"), id_of("11"), id_of("9")]


def test_a_stored_vocabulary_need_not_be_in_nfc():
    """As release 0.1.0 stored it, here with two spellings of one name."""
    write_csv("train.csv", [["x", "y"], *([name, 0] for name in "abc")])
    loss = {"type": "mean_squared_error", "target": "y"}
    model = train_mirror(1, {"train": "train.csv"}, {"x": "category"}, loss=loss)
    apart = unicodedata.normalize("NFD", "한")
    with h5py.File(model, "r+") as file:
        del file["texts/vocabulary.x"]
        file["texts/vocabulary.x"] = np.bytes_(f"{apart}\n한\n힣\n".encode())
    write_csv("new.csv", [["x"], ["한"], [apart], ["힣"]])
    assert predict(model, "new.csv").ravel().tolist() == [1, 1, 3]


def write_named_job(rows, **sections):
    write_csv("train.csv", [["name", "kind"], *rows])
    config = {
        "data": {"train": "train.csv"},
        "inputs": {"name": {"type": "category"}, "kind": {"type": "category"}},
        "model": [{"layer": "dense", "units": 2}],
        "loss": {"type": "softmax_cross_entropy", "target": "kind"},
        "optimizer": "sgd",
    }
    write_config(config | sections)


def test_held_out_examples_stay_out_of_the_vocabulary():
    rows = [[f"n{i}", "ab"[i % 2]] for i in range(50)]
    write_named_job(rows, data={"train": "train.csv", "validation": 0.2})
    train()
    with h5py.File(RUN / "model.h5") as model:
        names = model["texts/vocabulary.name"][()].decode().split()
    assert len(names) == 40 and names == sorted(names)

    write_csv("held.csv", [["name", "kind"], *(row for row in rows if row[0] not in names)])
    own, held = (rankflow("eval", RUN, "--json", *data) for data in ([], ["--data", "held.csv"]))
    assert json.loads(own.stdout) == json.loads(held.stdout)


def test_a_target_has_no_id_for_a_new_class():
    write_named_job([["x", "a"], ["y", "b"]])
    write_csv("validation.csv", [["kind", "name"], ["a", "z"], ["c", "x"]])
    result = train("data.validation=validation.csv", status=2)
    assert_one_message(result, 'validation.csv:3: column 1 ("kind"): "c" is not one of the 2')


def test_a_model_needs_a_unit_for_each_class():
    write_named_job([["x", "a"], ["y", "c"], ["z", "b"]])
    assert_one_message(train(status=2), '"kind" has 3 classes, but the model tells 2 apart')


def test_an_id_reaches_its_table_exactly_and_a_failure_leaves_no_file():
    write_csv("train.csv", [["user", "y"], [3, 1], ["9.0", 0]])
    write_config(
        {
            "data": {"train": "train.csv"},
            "model": [{"layer": "embedding", "input": "user", "input_dim": 10, "output_dim": 1}],
            "loss": {"type": "mean_squared_error", "target": "y"},
            "optimizer": "sgd",
        }
    )
    train()
    for bad, flags in (2**32 + 5, ["--workers", 2]), (2**63 - 1, []):
        write_csv("new.csv", [["user"], *[[1]] * 600, [bad]])  # in the second worker's batch
        assert_refused(RUN, "new.csv", str(bad), flags=[*flags, "--output", "p.h5"])
        assert not list(Path().glob("p.h5*"))
    write_csv("new.csv", [["user"], [2.5]])
    assert_refused(RUN, "new.csv", 'new.csv:2: column 1 ("user"): "2.5" is not a whole number')


def test_ids_never_change_their_meaning_between_runs():
    write_named_job([["x", "a"], ["y", "b"]])
    train()
    write_named_job([["x", "a"], ["z", "b"]])
    for flags in "train.epochs=2", f"--out next train.init_from={RUN}":
        assert_one_message(train(flags, status=2), 'of "name" has "z" where it had "y"')


# ---- What is learnt from the training examples alone ----


def test_means_and_normalize_leave_out_what_is_held_out():
    random = np.random.default_rng(3)
    table = (random.normal(size=(1200, 3)) * [1, 50, 0] + [0, 1e4, 7]).astype("f4")
    table[random.random(1200) < 0.2, 1] = np.nan
    rows = [[*row, f"n{i}", 0] for i, row in enumerate(table.tolist())]
    write_csv("train.csv", [["a", "b", "c", "name", "y"], *rows])
    write_config(
        {
            "data": {"train": "train.csv", "validation": 0.25},
            "inputs": {"x": {"columns": list("abc"), "fill": "mean"}, "name": {"type": "category"}},
            "model": [
                {"layer": "dense", "name": "bystander", "input": "name", "units": 1},
                {"layer": "rescale", "name": "zero", "scale": 0},
                {"layer": "rescale", "input": "x", "scale": 2},
                {"layer": "normalize"},
                {"layer": "add", "input": ["normalize", "zero"]},
            ],
            "loss": {"type": "mean_squared_error", "target": "x"},
            "optimizer": "sgd",
        }
    )
    train("--workers 2 --ps 1")
    with h5py.File(RUN / "model.h5") as model:
        trained = table[[int(name[1:]) for name in model["texts/vocabulary.name"][()].split()]]
    assert len(trained) == 900
    fill = np.nanmean(trained.astype("f8"), 0).astype("f4")
    seen = 2 * np.where(np.isnan(trained), fill, trained).astype("f8")
    stored = weights()
    np.testing.assert_allclose(stored["normalize/mean"], seen.mean(0), rtol=1e-7)  # float32
    np.testing.assert_allclose(stored["normalize/variance"], seen.var(0), rtol=1e-7)

    write_csv("new.csv", [["name", "c", "b", "a"], ["n0", 8, "", 0.5]])
    expected = (2 * np.array([0.5, fill[1], 8]) - stored["normalize/mean"]) / [*seen.std(0)[:2], 1]
    np.testing.assert_allclose(predict(RUN / "model.h5", "new.csv")[0], expected, rtol=1e-6)
