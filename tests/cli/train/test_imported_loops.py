"""Resuming a graph that has a loop. tests/interop compares such training with TensorFlow's."""

from pathlib import Path

import numpy as np
from graphdef import constant, dtype, graph, node, placeholder, variable
from training import assert_one_message, classes, train, weights, write_config, write_h5


def write_job(epochs, activation="Tanh"):
    """Three times, h = activation(h @ w) * noise."""
    nodes = [
        placeholder("x", "float32", -1, 3),
        variable("w", np.arange(9).reshape(3, 3) / 9 - 0.5),
        constant("zero", 0, "int32"),
        constant("one", 1, "int32"),
        constant("three", 3, "int32"),
        *(
            node(f"{name}/in", "Enter", name, frame_name="loop")
            for name in ("x", "w/read", "zero", "one", "three")
        ),
    ]
    for name, start in ("i", "zero"), ("h", "x"):
        nodes += [
            node(f"{name}/merge", "Merge", f"{start}/in", f"{name}/again"),
            node(f"{name}/switch", "Switch", f"{name}/merge", "cond"),
            node(name, "Identity", f"{name}/switch:1"),
            node(f"{name}/again", "NextIteration", f"{name}/next"),
        ]
    nodes += [
        node("less", "Less", "i/merge", "three/in"),
        node("cond", "LoopCond", "less"),
        node("i/next", "Add", "i", "one/in"),
        node("z", "MatMul", "h", "w/read/in"),
        node("active", activation, "z"),
        node("shape", "Shape", "z"),
        node("noise", "RandomUniform", "shape", dtype=dtype("float32")),
        node("h/next", "Mul", "active", "noise"),
        node("logits", "Exit", "h/switch"),
    ]
    Path("graph.pb").write_bytes(graph(*nodes))
    write_h5("data.h5", classes(12, features=3))
    write_config(
        {
            "data": {"train": "data.h5"},
            "model": {"graph": "graph.pb", "inputs": ["x"], "output": "logits"},
            "loss": {"type": "softmax_cross_entropy", "target": "y"},
            "optimizer": {"type": "sgd", "learning_rate": 0.5},
            "train": {"batch_size": 6, "epochs": epochs},
        }
    )


def test_a_resumed_run_equals_an_unbroken_one_and_needs_the_same_loop():
    write_job(2)
    train("--out runs/whole")
    write_job(1)
    train()
    half = weights()["w"]
    write_job(2, "Sin")
    assert_one_message(train(status=2), "is not the one that the run began with")
    write_job(2)
    train()
    assert not np.array_equal(weights()["w"], half)
    np.testing.assert_array_equal(weights()["w"], weights("runs/whole")["w"])
