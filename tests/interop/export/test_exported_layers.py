"""Exported models of layers, in TensorFlow, ONNX Runtime and TensorFlow Lite."""

import re
import zlib

import numpy as np
import pytest
import tensorflow as tf
from exported import MODELS, export, predictions, train_model
from harness import ROOT
from mirror import write_csv
from runtimes import BATCH_SIZES, assert_close, check_both, check_onnx, in_batches
from training import train, write_config, write_h5

# All that docs/export.md says a microcontroller's resolver needs for these models.
MICRO_OPS = {"ADD", "AVERAGE_POOL_2D", "CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"}
MICRO_OPS |= {"MAX_POOL_2D", "MUL", "RESHAPE", "SOFTMAX"}


@pytest.mark.short
def test_the_models_have_every_layer():
    sources = "".join(path.read_text() for path in (ROOT / "src/train/model/layers").glob("*.c"))
    known = set(re.findall(r"RF_REGISTER_LAYER\((\w+)\)", sources))
    random = np.random.default_rng(0)
    assert {layer["layer"] for make in MODELS.values() for layer in make(random)[1]} == known


@pytest.mark.short
@pytest.mark.parametrize("name", MODELS)
def test_both_formats_equal_predict(name):
    check_both(train_model(name))


def test_probabilities():
    check_both(train_model("mlp"), "--probabilities")


def test_a_cnn_is_transposed_once_at_each_end():
    assert check_both(train_model("cnn"))[1].count("Transpose") == 2


def to_lite(shapes):
    return tf.compat.v1.lite.TFLiteConverter.from_frozen_graph(
        "model.pb", list(shapes), ["output"], input_shapes=shapes
    )


def lite_function(content):
    plain = tf.lite.experimental.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    lite = tf.lite.Interpreter(model_content=content, experimental_op_resolver_type=plain)

    def compute(batch):
        for detail in lite.get_input_details():
            lite.resize_tensor_input(detail["index"], batch[detail["name"]].shape)
        lite.allocate_tensors()
        for detail in lite.get_input_details():
            lite.set_tensor(detail["index"], batch[detail["name"]])
        lite.invoke()
        return lite.get_tensor(lite.get_output_details()[0]["index"])

    return compute, {op["op_name"] for op in lite._get_ops_details()}


@pytest.mark.parametrize("name", ["mlp", "cnn"])
def test_tensorflow_lite_equals_predict(name):
    features, want = train_model(name), predictions()
    export("model.pb")
    for batch, sizes in (1, [1]), (None, BATCH_SIZES):
        converter = to_lite({name: [batch, *x.shape[1:]] for name, x in features.items()})
        compute, _ = lite_function(converter.convert())
        for size in sizes:
            assert_close(in_batches(compute, features, size), want)


def test_the_route_to_microcontrollers():
    """As in docs/export.md: from the cast of the bytes on, in 8-bit integers."""
    images = train_model("cnn")["image"].astype("f4")
    export("model.pb")
    converter = to_lite({"Cast": [1, *images.shape[1:]]})
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([x[None]] for x in images)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    compute, ops = lite_function(converter.convert())
    assert ops <= MICRO_OPS | {"QUANTIZE", "DEQUANTIZE"}
    got = in_batches(compute, {"Cast": images}, 1)
    np.testing.assert_allclose(got, predictions(), atol=5 / 256)  # a few steps of a probability


def test_onnx_takes_types_that_reading_widens():
    random = np.random.default_rng(0)
    types = ["float16", "uint16", "uint32", "uint64"]
    features = {name: random.uniform(0, 9, (20, 2)).astype(name) for name in types}
    features["uint16"][0, 0] = 2**16 - 1
    write_h5("data.h5", features | {"label": random.integers(0, 3, 20)})
    write_config(
        {
            "data": {"train": "data.h5"},
            "model": [{"layer": "concat", "input": types}, {"layer": "dense", "units": 3}],
            "loss": {"type": "softmax_cross_entropy", "target": "label"},
            "optimizer": {"type": "adam", "learning_rate": 0.003},
            "train": {"batch_size": 10, "steps": 2},
        }
    )
    train()
    check_onnx(features, predictions())
    assert [x["dtype"] for x in export("model.onnx")["inputs"]] == types


def test_a_name_that_training_never_saw():
    """Its row is the mean of the examples' rows, in a vocabulary and among buckets alike."""
    names = ["blue", "red", "red", "red"]
    write_csv("data.csv", [["colour", "word", "y"], *([name, name, len(name)] for name in names)])
    embeddings = [
        {"layer": "embedding", "name": f"{name}s", "input": name, "output_dim": 2}
        for name in ("colour", "word")
    ]
    head = [{"layer": "concat", "input": ["colours", "words"]}, {"layer": "dense", "units": 1}]
    write_config(
        {
            "data": {"train": "data.csv"},
            "inputs": {"colour": "category", "word": {"type": "hash", "buckets": 50}},
            "model": embeddings + head,
            "loss": {"type": "mean_squared_error", "target": "y"},
            "optimizer": {"type": "sgd", "learning_rate": 0.1},
            "train": {"steps": 20},
        }
    )
    train()
    new = ["blue", "red", "green"]
    write_csv("new.csv", [["colour", "word"], *zip(new, new, strict=True)])
    buckets = [zlib.crc32(name.encode()) % 50 for name in new]
    check_both({"colour": np.array([1, 2, 0]), "word": np.array(buckets)}, data="new.csv")
    blue, red, green = predictions(data="new.csv")
    assert_close(green, (blue + 3 * red) / 4)
