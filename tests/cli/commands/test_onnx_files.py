"""Reading ONNX files: `run`, `inspect`, `train` and `export`. tests/interop has the ops."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from harness import rankflow
from onnx_files import WEIGHTS, classifier, loop, model, node, tensor, value
from training import RUN, classes, train, weights, write_config, write_h5

X = classes(4)["x"]


def run(path="m.onnx", status=0):
    np.save("x.npy", X)
    result = rankflow("run", path, "--feed", "x=x.npy", "--fetch", "y", "--json", status=status)
    return result.stderr if status else np.reshape(json.loads(result.stdout)["y"]["values"], (4, 3))


def test_inspect_lists_inputs_variables_and_missing_ops():
    nodes = [node("MatMul", ["x", "w"], "h"), node("Unheard", ["h"], "y")]
    inputs, outputs = [value("x", [None, 5])], [value("y", [None, 3])]
    Path("m.onnx").write_bytes(model(nodes, inputs, outputs, [tensor("w", WEIGHTS)]))
    found = json.loads(rankflow("inspect", "m.onnx", "--json").stdout)
    assert found["inputs"] == [{"name": "x", "dtype": "float32", "shape": [None, 5]}]
    assert [(v["name"], v["role"]) for v in found["variables"]] == [("w", "trained")]
    assert found["unsupported"] == [{"op": "Unheard", "node": "y", "nodes": 1}]
    assert 'Unheard (node "y")' in rankflow("inspect", "m.onnx").stdout
    assert 'not supported: Unheard (node "y")' in run(status=2)


def with_external(**keys):
    Path("model").mkdir(exist_ok=True)
    Path("model/m.onnx").write_bytes(classifier(weights=tensor("onnx::W", WEIGHTS, **keys)))
    return "model/m.onnx"


def test_external_data_is_read_also_from_a_download_cache():
    path = with_external(location="w.bin", offset="3", length="60")
    Path("model/w.bin").write_bytes(b"abc" + WEIGHTS.tobytes())
    np.testing.assert_allclose(run(path), X @ WEIGHTS, atol=1e-6)
    Path("model").rename("blobs")
    snapshot = Path("snapshots/1f/onnx")
    snapshot.mkdir(parents=True)
    for name in ("m.onnx", "w.bin"):
        (snapshot / name).symlink_to(f"../../../blobs/{name}")
    np.testing.assert_allclose(run(str(snapshot / "m.onnx")), X @ WEIGHTS, atol=1e-6)
    snapshot.parents[1].rename("other")
    assert "outside the model's folder" in run("other/1f/onnx/m.onnx", status=2)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"location": "../w.bin"}, "outside the model's folder"),
        ({"location": "{here}/w.bin"}, "outside the model's folder"),
        ({"location": "link"}, "outside the model's folder"),
        ({"location": "pipe"}, "no regular file"),
        ({"location": "gone"}, "cannot find its external data"),
        ({"location": "w.bin", "offset": "1"}, "is truncated"),
        ({"location": "w.bin", "length": "8"}, "holds 8 bytes"),
    ],
)
def test_bad_external_data_is_refused(keys, words):
    path = with_external(**{key: text.format(here=Path.cwd()) for key, text in keys.items()})
    for folder in (".", "model"):
        Path(folder, "w.bin").write_bytes(WEIGHTS.tobytes())
    Path("model/link").symlink_to("../w.bin")
    os.mkfifo("model/pipe")
    assert words in run(path, status=2)


def one_node(*nodes, opset=17):
    return model(nodes, [value("x", [4, 5])], [value("y", [4, 5])], opset=opset)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (classifier()[:-20], "truncated"),
        (classifier()[:-4], "names no opset"),
        (one_node(node("Relu", ["x"], "y"), opset=99), "opset 99"),
        (one_node(node("Relu", ["x"], "y", slope=2)), "the attribute slope is not supported"),
        (one_node(node("Relu", ["x", "x"], "y")), 'input 1, "x", is not supported'),
        (one_node(node("Relu", ["y"], "y")), 'takes "y", which is no input'),
        (one_node(node("Relu", ["x"], "y"), node("Neg", ["x"], "y")), 'two tensors are named "y"'),
    ],
    ids=range(7),
)
def test_a_damaged_or_unknown_model_is_refused(content, words):
    Path("m.onnx").write_bytes(content)
    assert words in run(status=2)


def write_job(content, data):
    Path("m.onnx").write_bytes(content)
    write_h5("train.h5", data)
    write_config(
        {
            "data": {"train": "train.h5"},
            "model": {"graph": "m.onnx", "inputs": ["x"], "output": "y"},
            "loss": {"type": "softmax_cross_entropy", "target": "y"},
            "optimizer": {"type": "sgd", "learning_rate": 0.5},
            "train": {"batch_size": 7, "epochs": 1},
        }
    )


def test_a_model_with_a_fixed_batch_trains_and_comes_back():
    data = classes(7)
    write_job(classifier(batch=4), data)
    assert train("--workers 2 --ps 1").stderr.count("with 0 batch norms and 0 dropouts") == 1
    Path("m.onnx").unlink()
    scores = np.exp(data["x"] @ WEIGHTS)
    errors = scores / scores.sum(1, keepdims=True) - np.eye(3)[data["y"]]
    trained = WEIGHTS - 0.5 * data["x"].T @ errors / 7
    rankflow("export", RUN, "--output", "back.onnx")
    np.testing.assert_allclose(run("back.onnx"), X @ trained, atol=1e-5)
    assert b"onnx::W" in Path("back.onnx").read_bytes()


def test_an_op_along_a_fixed_batch_of_one_is_refused():
    nodes = [node("MatMul", ["x", "w"], "h"), node("Softmax", ["h"], "y", axis=0)]
    content = model(nodes, [value("x", [1, 5])], [value("y", [1, 3])], [tensor("w", WEIGHTS)])
    write_job(content, classes(7))
    assert "works along the batch" in train(status=2).stderr


def test_a_cast_like_an_image_keeps_its_own_shape():
    nodes = [node("Conv", ["image", "w"], "maps"), node("CastLike", ["x", "maps"], "cast")]
    nodes.append(node("MatMul", ["cast", "onnx::W"], "y"))
    stored = [tensor(name, np.ones((1, 1, 2, 2), "f4")) for name in ("image", "w")]
    stored.append(tensor("onnx::W", WEIGHTS))
    Path("m.onnx").write_bytes(model(nodes, [value("x", [4, 5])], [value("y", [4, 3])], stored))
    np.save("x.npy", X)
    result = rankflow("run", "m.onnx", "--feed", "x=x.npy", "--fetch", "y", "--json")
    assert json.loads(result.stdout)["y"]["shape"] == [4, 3]


def test_a_module_s_name_does_not_make_its_parameter_a_constant():
    trained = ["val_head.bias", "constraint.weight", "attn_output_norm.bias", "val_token"]
    names = [*trained, "val_3", "/a.0/Constant_output_0", "const_fold_opt__7", "12"]
    stored = [tensor(name, WEIGHTS[0]) for name in names]
    nodes, ends = [node("Sum", ["x", *names], "y")], [[value(name, [4, 3])] for name in "xy"]
    Path("m.onnx").write_bytes(model(nodes, *ends, stored))
    found = json.loads(rankflow("inspect", "m.onnx", "--json").stdout)["variables"]
    assert {v["name"] for v in found if v["role"] == "trained"} == set(trained)


def after_a_product(last, *stored):
    stored = [tensor("w", WEIGHTS), tensor("n", np.array(2)), *stored]
    nodes = [node("MatMul", ["x", "w"], "h"), last]
    return model(nodes, [value("x", [None, 5])], [value("y", [None, 3])], stored)


def test_an_inner_loop_cannot_replace_the_state_of_the_outer():
    def write(state):
        inner = loop("s", "t", [node("Add", [state, state], "t_next")], ["j", "d", state])
        outer = loop("h", "y", [inner, node("Add", ["t", "s"], "y_next")], ["i", "c", "s"])
        Path("m.onnx").write_bytes(after_a_product(outer))

    write("own")
    np.testing.assert_allclose(run(), 25 * X @ WEIGHTS, atol=1e-4)
    write("s")
    assert 'gives "s" a second meaning' in run(status=2)


@pytest.mark.parametrize(
    ("op", "inputs"), [("Dropout", ["s", "", "n"]), ("BatchNormalization", "sbbbb")]
)
def test_a_node_with_a_training_mode_is_not_trained_inside_a_loop(op, inputs):
    last = loop("h", "y", [node(op, inputs, "y_next")], ["i", "c", "s"])
    write_job(after_a_product(last, tensor("b", np.ones(3, "f4"))), classes(7))
    assert f"({op}), which can be trained only outside loops" in train(status=2).stderr


def with_inner_initializer(name, op="Add", **external):
    stored = [tensor(name, WEIGHTS[:3] if op == "MatMul" else WEIGHTS[0], **external)]
    return after_a_product(loop("h", "y", [node(op, ["s", name], "y_next")], "ics", stored))


@pytest.mark.parametrize(("name", "op"), [("bias", "Add"), ("val_1", "MatMul")])
def test_a_parameter_inside_a_loop_is_refused_in_training(name, op):
    write_job(with_inner_initializer(name, op), classes(7))
    run()
    assert f'"{name}", which would not be trained' in train(status=2).stderr


def test_an_export_holds_the_external_data_of_a_loop():
    Path("c.bin").write_bytes(WEIGHTS[0].tobytes())
    write_job(with_inner_initializer("val_1", location="c.bin"), classes(7))
    train()
    Path("c.bin").unlink()
    rankflow("export", RUN, "--output", "back.onnx")
    np.testing.assert_allclose(run("back.onnx"), X @ weights()["w"] + 2 * WEIGHTS[0], atol=1e-5)


def test_no_command_of_a_run_replaces_external_data():
    Path("c.bin").write_bytes(WEIGHTS[0].tobytes())
    write_job(with_inner_initializer("val_1", location="c.bin"), classes(7))
    assert "would replace the weights" in train("--trace c.bin", status=2).stderr
    train()
    refusal = rankflow("export", RUN, "--format", "onnx", "--output", "c.bin", status=2)
    assert "would replace the weights" in refusal.stderr
    assert Path("c.bin").read_bytes() == WEIGHTS[0].tobytes()


@pytest.mark.parametrize("is_inner", [False, True])
def test_the_output_cannot_replace_external_data(is_inner):
    outer = classifier(weights=tensor("onnx::W", WEIGHTS, location="w.bin"))
    Path("m.onnx").write_bytes(with_inner_initializer("b", location="w.bin") if is_inner else outer)
    Path("w.bin").write_bytes(WEIGHTS.tobytes())
    np.save("x.npy", X)
    words = ["run", "m.onnx", "--feed", "x=x.npy", "--fetch", "y", "--output", "w.bin"]
    assert "would replace the weights" in rankflow(*words, status=2).stderr
    assert Path("w.bin").read_bytes() == WEIGHTS.tobytes()
