"""Runs exported files with TensorFlow and ONNX Runtime, and compares them with `predict`."""

import json
import os
from pathlib import Path

import numpy as np
import tensorflow as tf
from exported import TOLERANCE, export, predictions
from harness import run

BATCH_SIZES = (1, 2, 13, 1000)


def in_batches(compute, features, size):
    starts = range(0, len(next(iter(features.values()))), size)
    batches = ({name: x[i : i + size] for name, x in features.items()} for i in starts)
    return np.concatenate([compute(batch) for batch in batches])


def check_graphdef(features, want, *flags):
    """Return the ops of the file."""
    export("model.pb", *flags)
    message = tf.compat.v1.GraphDef.FromString(Path("model.pb").read_bytes())
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(message, name="")
    inputs = {op.name: op.outputs[0] for op in graph.get_operations() if op.type == "Placeholder"}
    assert {name: (x.dtype.as_numpy_dtype, x.shape.as_list()) for name, x in inputs.items()} == {
        name: (x.dtype, [None, *x.shape[1:]]) for name, x in features.items()
    }
    assert not [op.name for op in graph.get_operations() if op.op_def.is_stateful or op.device]
    with tf.compat.v1.Session(graph=graph) as session:

        def compute(batch):
            return session.run("output:0", {inputs[name]: x for name, x in batch.items()})

        for size in BATCH_SIZES:
            assert_close(in_batches(compute, features, size), want)
    return [node.op for node in message.node]


def check_onnx(features, want, *flags):
    """Return the ops of the file."""
    signature = export("model.onnx", *flags)
    np.savez("feeds.npz", **features)
    script = Path(__file__).with_name("run_onnx.py")
    python = os.environ["ONNX_PYTHON"]
    result = run(python, script, "model.onnx", "feeds.npz", "got.npz", *BATCH_SIZES)
    for size in BATCH_SIZES:
        assert_close(np.load("got.npz")[str(size)], want)
    assert "[W:" not in result.stderr, result.stderr
    facts = json.loads(result.stdout)
    assert facts["inputs"] == {name: ["batch", *x.shape[1:]] for name, x in features.items()}
    assert facts["outputs"] == {"output": ["batch", *want.shape[1:]]}
    assert facts["signature"] == signature
    return facts["ops"]


def check_both(features, *flags, data="data.h5"):
    want = predictions(*flags, data=data)
    assert np.median(want.std(0)) > 1e-3, "outputs that ignore the inputs would prove nothing"
    return check_graphdef(features, want, *flags), check_onnx(features, want, "--encoded", *flags)


def assert_close(got, want):
    assert got.shape == want.shape
    np.testing.assert_allclose(got, want, equal_nan=False, **TOLERANCE)
