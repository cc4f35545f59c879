"""What the values in arrays mean: gaps, packing, names, and numbers that a cast would change."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import rankflow
from mirror import assert_refused, predict, shared_mirror, train_mirror
from training import (
    RUN,
    assert_one_message,
    train,
    write_config,
    write_h5,
    write_mlp,
)

NAN = np.nan
MEANS = [2, 20, 5]  # of the training data below


def mirror_with(tmp_path_factory, inputs, x):
    def prepare():
        np.savez("train.npz", x=np.array(x, "f4"))
        return train_mirror(3, {"train": "train.npz"}, inputs)

    return shared_mirror(tmp_path_factory, prepare)


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    return mirror_with(tmp_path_factory, None, np.ones((2, 3)))


@pytest.fixture(scope="module")
def filling(tmp_path_factory):
    x = [[1, NAN, 4], [NAN, 10, 5], [3, 30, 6]]
    return mirror_with(tmp_path_factory, {"x": {"fill": "mean"}}, x)


def write_variable(path, values, **attributes):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=values).attrs.update(attributes)


def write_regression(data, **sections):
    config = {
        "data": data,
        "model": [{"layer": "dense", "input": "x", "units": 1}],
        "loss": {"type": "mean_squared_error", "target": "y"},
        "optimizer": {"type": "sgd", "learning_rate": 0},
        "train": {"steps": 1},
    }
    write_config(config | sections)


@pytest.mark.parametrize(
    "value, cause",
    [(NAN, "inputs.x.fill"), (-np.inf, "infinite"), (1e39, "outside the range of float32")],
)
def test_a_value_that_is_no_float32_is_located(strict, value, cause):
    np.save("a.npy", np.ones((4, 3)))
    np.save("b.npy", [[1, 2, 3], [4, 5, value]])
    assert_refused(strict, "?.npy", "b.npy", "index [1,2]", cause)


def test_a_gap_in_the_validation_data_is_found_before_training():
    _, validation = write_mlp()
    validation["x"][36, 4] = NAN
    write_h5("validation.h5", validation)
    assert_one_message(train(status=2), "validation.h5", "index [36,4]", "missing")


def test_gaps_and_packing(filling):
    np.save("gaps.npy", np.array([[NAN, NAN, NAN], [7, NAN, 9]], "f2"))
    packed = np.array([[-8, 4, -999], [0, -999, 16]], "i2")
    write_variable("packed.nc", packed, scale_factor=0.25, add_offset=1.0, _FillValue=packed[0, 2])
    write_variable("listed.nc", np.array([[-1, 8, -2]], "f4"), missing_value=[-1.0, -2.0])
    write_variable("unsigned.nc", np.array([[-1, -128, 5]], "i1"), _Unsigned="true")
    got = predict(filling, "gaps.npy", "packed.nc", "listed.nc", "unsigned.nc")
    want = [MEANS, [7, 20, 9], [-1, 2, 5], [1, 20, 5], [2, 8, 5], [255, 128, 5]]
    np.testing.assert_array_equal(got, want)

    write_variable("range.nc", np.array([[-1, 9, 10]], "i2"), valid_range=np.array([0, 9], "i2"))
    write_variable("most.nc", np.array([[-6, 8, 9]], "i2"), scale_factor=0.5, valid_max=4.0)
    np.testing.assert_array_equal(predict(filling, "range.nc", "most.nc"), [[2, 9, 5], [-3, 4, 5]])

    np.save("infinite.npy", [[NAN, np.inf, 0]])
    assert_refused(filling, "infinite.npy", "index [0,1]", "infinite")


def test_an_attribute_of_a_wider_type_than_its_numbers(filling):
    """Float16 rounds -9999 to -10000, and 0.3 upwards."""
    write_variable("half.h5", np.array([[1, -9999, 3]], "f2"), _FillValue=-9999.0)
    write_variable("limit.h5", np.array([[0.3, 0.5, 0]], ">f2"), valid_max=0.3)
    write_variable("byte.nc", np.array([[-2, -1, 3]], "i1"), _Unsigned="true", missing_value=255)
    got = predict(filling, "half.h5", "limit.h5", "byte.nc")
    np.testing.assert_array_equal(got, [[1, 20, 3], [np.float16(0.3), 20, 0], [254, 20, 3]])


def test_an_attribute_of_a_narrower_type_than_its_numbers(filling):
    fill, least = np.float32(1e20), np.float32(0.3)
    write_variable("gaps.h5", np.array([[1, 1e20, fill]], "f8"), missing_value=fill)
    write_variable("limit.h5", np.array([[0.3, 0.29, 1]], "f8"), valid_min=least)
    got = predict(filling, "gaps.h5", "limit.h5")
    np.testing.assert_array_equal(got, [[1, 20, 5], [least, 20, 1]])


def test_what_netcdf_never_wrote_is_missing(filling):
    """The values are those of netcdf.h. A byte may use its whole range."""
    fills = {"i2": -32767, "u2": 65535, "i4": -2147483647, "u4": 4294967295}
    fills |= {"i8": -9223372036854775806, "f4": 9.969209968386869e36, "u1": 255}
    for dtype, fill in fills.items():
        with h5py.File(f"{dtype}.nc", "w") as file:
            file.attrs["_NCProperties"] = "version=2"
            file["x"] = np.array([[1, fill, 3]], dtype)
    got = predict(filling, *(f"{dtype}.nc" for dtype in fills))
    np.testing.assert_array_equal(got, [[1, 20, 3]] * 6 + [[1, 255, 3]])


def test_matlab(strict):
    x = np.arange(9.0).reshape(3, 3)  # square, so that only the values show the order
    write_variable("x.mat", x.T, MATLAB_class=np.bytes_("double"))
    np.testing.assert_array_equal(predict(strict, "x.mat"), x)
    write_variable("text.mat", x.astype("u2"), MATLAB_class=np.bytes_("char"))
    assert_refused(strict, "text.mat", "MATLAB char")


def test_whole_numbers_that_float32_merges():
    days = 20240311 + np.arange(30) % 3
    seconds = 1_700_000_000 + np.arange(30) * 1_000_003
    write_regression({"train": "d.npz"})
    np.savez("d.npz", x=np.stack([seconds, days], 1), y=np.zeros(30))
    assert_one_message(train(status=2), "d.npz", "element 1", "are one number in float32")
    np.savez("d.npz", x=np.stack([seconds, days - days[0]], 1), y=np.zeros(30))
    train()


def test_text_and_enumerations_are_the_names_of_a_table():
    names = ["été", "b", "a", "b", "été", "c"]
    Path("x.csv").write_text("x\n" + "\n".join(names), encoding="utf-8")
    np.save("y.npy", np.arange(6.0))
    write_regression(
        {"train": {"x": "x.csv", "y": "y.npy"}},
        inputs={"x": "category"},
        model=[{"layer": "embedding", "input": "x", "output_dim": 1}],
    )
    train()
    want = predict(RUN, "x.csv")
    assert len(np.unique(want)) == 4

    codes = {"c": 0, "b": 7, "a": 3, "été": 1}
    np.save("unicode.npy", [f" {name} ".replace("é", "e\u0301") for name in names])
    write_variable("fixed.h5", np.array([name.encode() for name in names]))
    write_variable("variable.h5", np.array(names, h5py.string_dtype()))
    write_variable("enum.h5", np.array([codes[name] for name in names], h5py.enum_dtype(codes)))
    got = predict(RUN, "unicode.npy", "fixed.h5", "variable.h5", "enum.h5")
    np.testing.assert_array_equal(got, np.concatenate([want] * 4))

    np.save("latin.npy", ["été".encode("latin-1")])
    assert_refused(RUN, "latin.npy", "latin.npy", "not UTF-8")


@pytest.mark.parametrize(
    "rows, cause", [(lambda k: k + 1, "its partner"), (lambda k: 2, "is sorted before")]
)
def test_files_that_are_out_of_step(rows, cause):
    for k in 1, 2, 10:
        np.save(f"x-{k}.npy", np.zeros(rows(k)))
        np.save(f"y-{k:02}.npy", np.zeros(rows(k)))
    write_regression({"train": {"x": "x-*.npy", "y": "y-*.npy"}})
    assert_one_message(train(status=2), cause, "x-10.npy")


@pytest.mark.parametrize("path", ["d.npz", "d.h5:train"])
def test_the_first_layer_takes_the_one_array_beside_the_target(path):
    np.savez("d.npz", y=np.zeros(4), pixels=np.ones((4, 7)))
    write_h5("d.h5", {"train/y": np.zeros(4), "train/pixels": np.ones((4, 7)), "other": [1]})
    write_regression({"train": path}, model=[{"layer": "dense", "units": 1}])
    train()
    Path(path.partition(":")[0]).unlink()  # the model knows the name by itself
    np.savez("new.npz", pixels=np.ones((2, 7)), other=np.ones((2, 3)))
    assert predict(RUN, "new.npz").shape == (2, 1)


def test_eval_takes_only_the_examples_that_were_held_out():
    training, _ = write_mlp()
    train("data.validation=0.25 train.steps=2")
    before = rankflow("eval", RUN, "--json").stdout
    np.savez("moved.npz", **training)
    assert rankflow("eval", RUN, "--json", "--set", "data.train=moved.npz").stdout == before
    assert_one_message(rankflow("eval", RUN, "--set", "seed=4", status=2), "another seed")

    write_h5("train.h5", {name: array[::-1] for name, array in training.items()})
    assert_one_message(rankflow("eval", RUN, status=2), "train.h5 differ", "--data")


def test_eval_takes_other_validation_files_only_when_asked():
    training, _ = write_mlp()
    train("train.steps=2")
    write_h5("validation.h5", training)
    assert_one_message(rankflow("eval", RUN, status=2), "validation.h5 differ")
    result = rankflow("eval", RUN, "--json", "--set", "data.validation=train.h5")
    assert json.loads(result.stdout)["examples"] == 103


@pytest.mark.slow
def test_every_value_of_a_large_array_is_checked_before_a_resume():
    x = np.lib.format.open_memmap("x.npy", "w+", "u1", (1100, 1 << 20))
    np.save("y.npy", np.zeros(len(x)))
    write_regression({"train": {"x": "x.npy", "y": "y.npy"}}, train={"steps": 1, "batch_size": 1})
    train()
    x[701, 5] = 1
    x.flush()
    assert_one_message(train("train.steps=2", status=2), "data.train.x is", "checksum")
