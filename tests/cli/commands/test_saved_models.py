"""SavedModels, TensorFlow's checkpoints, functions and text graphs. The files and the results are
TensorFlow's, from tests/interop/tensorflow/make_saved_models.py."""

import json
import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from graphdef import field, varint
from harness import DATA, rankflow
from training import assert_one_message, train, weights, write_config, write_h5

SAVED = DATA / "saved"
EXPECTED = dict(np.load(SAVED / "expected.npz"))


def run(model, *words, feed="x", fetch="y", status=0):
    np.save("x.npy", EXPECTED["x"])
    words += ("--feed", f"{feed}=x.npy", "--fetch", fetch, "--output", "got.h5")
    return rankflow("run", model, *words, status=status)


def assert_result(name, fetch="y"):
    with h5py.File("got.h5") as file:
        np.testing.assert_allclose(file[fetch], EXPECTED[name], 1e-5, 1e-6)


def write_job(graph, **keys):
    write_h5("data.h5", {"x": EXPECTED["x"], "y": EXPECTED["y"]})
    write_config(
        {
            "data": {"train": "data.h5"},
            "model": {"graph": str(graph), "inputs": ["x"], "output": "y", **keys},
            "loss": {"type": "softmax_cross_entropy", "target": "y"},
            "optimizer": {"type": "sgd", "learning_rate": 0.1},
            "train": {"batch_size": 6, "steps": 1},
        }
    )


@pytest.mark.parametrize("path", ["keras", "keras/saved_model.pb", "session"])
def test_a_saved_model_runs_from_its_stored_values(path):
    run(SAVED / path)
    assert_result(path.split("/")[0])


@pytest.mark.parametrize("name", ["calls.pb", "calls.pbtxt"])
def test_calls_are_inlined(name):
    run(SAVED / name, "--init", "init")
    assert_result("calls")


def test_inspect_gives_the_signatures_names():
    found = json.loads(rankflow("inspect", SAVED / "keras", "--json").stdout)
    assert found["format"] == "SavedModel"
    assert [node["name"] for node in found["inputs"]] == ["x"]
    assert {node["name"] for node in found["results"]} == {"y", "serve/y", "train/y"}


def test_a_signature_for_training_trains_as_keras_does():
    write_job(SAVED / "keras", training={"output": "train/y"})
    assert train("--workers 2 --ps 1").stderr.count("cannot show Keras's regularizers") == 1
    got = {f"trained/{name}": value for name, value in weights().items()}
    assert sorted(got) == sorted(name for name in EXPECTED if name.startswith("trained/"))
    for name, value in got.items():
        np.testing.assert_allclose(value, EXPECTED[name], 1e-4, 1e-6, err_msg=name)


def test_a_batch_norm_as_it_is_served_must_be_frozen():
    write_job(SAVED / "keras")
    assert_one_message(train(status=2), "norm/moving_", "model.frozen", "training=True")
    train("model.frozen=[norm]")
    assert (weights()["norm/gamma"] == 1).all()
    assert (weights()["a/bias"] != 0).all()


def test_a_checkpoint_restores_a_graph():
    prefix = SAVED / "session/variables/variables"
    run(SAVED / "session.meta", "--restore", prefix, feed="features", fetch="add")
    assert_result("session", "add")


@pytest.mark.parametrize("path", ["keras", "keras/variables/variables"])
def test_layers_start_from_a_checkpoint(path):
    write_job("")
    config = json.loads(Path("job.yaml").read_text())
    config["model"] = [
        {"layer": "dense", "name": "a", "input": "x", "units": 3},
        {"layer": "batch_norm", "name": "norm"},
        {"layer": "dense", "name": "b", "units": 2, "trainable": False},
    ]
    write_config(config)
    train(f"train.init_from={SAVED / path}")
    np.testing.assert_allclose(weights()["b/kernel"], EXPECTED["trained/b/kernel"], 0)


def flip(at):
    return lambda data: data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


DATA_FILE = "variables/variables.data-00000-of-00001"


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        (DATA_FILE, flip(5), "does not match its checksum"),
        (DATA_FILE, lambda data: data[:-1], "is cut short"),
        (DATA_FILE, None, "cannot open"),
        ("variables/variables.index", flip(40), "does not match its checksum"),
        ("variables/variables.index", lambda data: data[:-1], "cut short"),
        ("saved_model.pbtxt", lambda data: data[:-9], "line "),
    ],
)
def test_damage_is_refused(name, damage, cause):
    path = Path(shutil.copytree(SAVED / "session", "model")) / name
    if damage:
        path.write_bytes(damage(path.read_bytes()))
    else:
        path.unlink()
    assert_one_message(run("model", status=2), path.name, cause)


def test_inspect_verifies_a_checkpoint():
    path = Path(shutil.copytree(SAVED / "session", "model")) / DATA_FILE
    assert "Checksums: ok" in rankflow("inspect", "model/variables/variables.index").stdout
    path.write_bytes(flip(5)(path.read_bytes()))
    assert "Checksums: FAILED" in rankflow("inspect", "model/variables/variables", status=1).stdout


def test_the_variables_of_another_model_are_refused():
    shutil.copytree(SAVED / "keras", "model")
    shutil.copytree(SAVED / "session/variables", "model/variables", dirs_exist_ok=True)
    assert_one_message(run("model", status=2), "another model's")


CONSTANT = """\ufeff# A comment
node < name: 'y' op: "Con" "st"; attr [{key: "dtype", value: {type: DT_FLOAT}}]
  attr { key: "value" value { tensor { dtype: 1 tensor_shape { dim { size: 0x3 } } %s } } }
  experimental_debug_info { original_node_names: "x" } >
"""


@pytest.mark.parametrize(
    "values",
    [
        "float_val: [1.5f, -2e0] float_val: inf",
        r'tensor_content: "\000\0\xc0?\0\0\0\300\0\0\200\x7f"',
    ],
)
def test_each_spelling_of_the_text_format(values):
    Path("graph.pbtxt").write_bytes((CONSTANT % values).replace("\n", "\r\n").encode())
    assert "[1.5, -2, inf]" in rankflow("run", "graph.pbtxt", "--fetch", "y").stdout


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ("float_vals: 1", 'line 3: there is no field "float_vals"'),
        ("float_val: 1,5", "line 3: "),
        ("float_val: one", "line 3: float_val cannot be one"),
        ("dtype: DT_INT32", "line 3: dtype takes only one value"),
        ('tensor_content: "abc', "line 3: a string does not end"),
        ("variant_val { " * 200, "nested over 100 deep"),
    ],
    ids=range(6),
)
def test_a_slip_in_a_text_is_refused(values, cause):
    Path("graph.pbtxt").write_text(CONSTANT % values)
    assert_one_message(rankflow("run", "graph.pbtxt", "--fetch", "y", status=2), cause)


FUNCTIONS = """
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
node { name: "y" op: "PartitionedCall" input: "x" attr { key: "f" value {
  func { name: "Outer" attr { key: "U" value { type: DT_FLOAT } } } } } }
library {
  function {
    signature { name: "Outer" input_arg { name: "a" } output_arg { name: "b" } }
    node_def { name: "n" op: "%s" input: "a" attr { key: "V" value { placeholder: "U" } } }
    ret { key: "b" value: "n:%s:0" } }
  function {
    signature { name: "Both" input_arg { name: "a" } output_arg [{ name: "a2" }, { name: "b" }] }
    node_def { name: "n" op: "Neg" input: "a" attr { key: "T" value { placeholder: "V" } } }
    ret [{ key: "a2" value: "a" }, { key: "b" value: "n:y:0" }] } }
"""


def test_functions_take_attributes_and_are_called_by_name():
    Path("graph.pbtxt").write_text(FUNCTIONS % ("Both", "b"))
    run("graph.pbtxt")
    with h5py.File("got.h5") as file:
        np.testing.assert_array_equal(file["y"], -EXPECTED["x"])


@pytest.mark.parametrize(
    ("call", "cause"), [(("Outer", "b"), "calls itself"), (("Both", "c"), "no such output")]
)
def test_bad_calls(call, cause):
    Path("graph.pbtxt").write_text(FUNCTIONS % call)
    assert_one_message(run("graph.pbtxt", status=2), cause)


def test_attributes_within_attributes_do_not_exhaust_the_stack():
    heads, size = [], 0
    for tag in b"\x52\x12\x12" * 50000 + b"\x52\x12\x2a":  # a function, in a value, in an entry
        heads.append(bytes([tag]) + varint(size))
        size += len(heads[-1])
    Path("graph.pb").write_bytes(field(1, field(1, "y") + field(2, "Neg") + b"".join(heads[::-1])))
    rankflow("run", "graph.pb", "--fetch", "y", status=2)


@pytest.mark.parametrize("part", ["index", "data-00000-of-00001"])
@pytest.mark.parametrize(
    "model",
    [
        "m --feed x=x.npy --fetch y",
        "m/saved_model.pbtxt --feed x=x.npy --fetch y",
        "m.meta --restore m/variables/variables --feed features=x.npy --fetch add",
        "m.meta --restore m/variables/variables.index --feed features=x.npy --fetch add",
    ],
    ids=["folder", "file", "prefix", "index"],
)
def test_the_output_cannot_replace_stored_variables(model, part):
    shutil.copytree(SAVED / "session", "m")
    shutil.copy(SAVED / "session.meta", "m.meta")
    np.save("x.npy", EXPECTED["x"])
    path = Path(f"m/variables/variables.{part}")
    before = path.read_bytes()
    assert "would replace" in rankflow("run", *model.split(), "--output", path, status=2).stderr
    assert path.read_bytes() == before


def test_a_pipe_in_a_model_s_folder_is_refused():
    os.mkdir("m")
    os.mkfifo("m/saved_model.pb")
    assert "no regular file" in run("m", status=2).stderr
    assert "no regular file" in rankflow("inspect", "m", status=2).stderr


@pytest.mark.parametrize("part", ["saved_model.pbtxt", "variables", DATA_FILE])
def test_a_link_must_not_leave_the_folder(part):
    link = Path(shutil.copytree(SAVED / "session", "model")) / part
    link.symlink_to(link.rename("private").absolute())
    assert "outside the model's folder" in run("model", status=2).stderr
    if part.startswith("variables"):
        graph = SAVED / "session.meta"
        result = run(graph, "--restore=model", feed="features", fetch="add", status=2)
        assert "outside the model's folder" in result.stderr


def test_a_model_in_hugging_faces_cache_is_all_links():
    folder = Path(shutil.copytree(SAVED / "keras", "models--a--b/snapshots/1f/keras"))
    blobs = Path("models--a--b/blobs")
    blobs.mkdir()
    for index, path in enumerate([path for path in folder.rglob("*") if path.is_file()]):
        path.symlink_to(os.path.relpath(path.rename(blobs / str(index)), path.parent))
    Path("latest").symlink_to(folder)
    run("latest")
    blobs.symlink_to(blobs.rename("private").absolute())
    assert "outside the model's folder" in rankflow("inspect", folder, status=2).stderr


@pytest.mark.parametrize(
    ("key", "cause"), [("regularizer", "a penalty"), ("constraint", "a constraint")]
)
def test_what_keras_2_notes_of_a_layer_is_not_left_out(key, cause):
    config = json.dumps({"config": {f"kernel_{key}": {"class_name": "Some"}}})
    shutil.copytree(SAVED / "keras", "model")
    Path("model/keras_metadata.pb").write_bytes(field(1, field(5, config)))
    write_job("model", training={"output": "train/y"})
    assert_one_message(train(status=2), cause)
