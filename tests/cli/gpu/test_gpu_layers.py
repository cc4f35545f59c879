"""Images and tables train on a GPU as on a CPU, with no op left to the host."""

import shutil

import numpy as np
import pytest
from harness import GPU
from training import RUN, assert_same_bits, train, weights, write_config, write_h5

pytestmark = pytest.mark.gpu

IMAGES = [
    {"layer": "rescale", "input": "image", "scale": 1 / 255},
    {"layer": "random_flip"},
    {"layer": "random_translation", "height_factor": 0.2, "width_factor": 0.2},
    {"layer": "conv2d", "filters": 4, "kernel_size": 3, "padding": "same", "use_bias": False},
    {"layer": "batch_norm"},
    {"layer": "max_pool"},
    {"layer": "conv2d", "filters": 5, "kernel_size": 2, "activation": "tanh"},
    {"layer": "avg_pool", "strides": 1},
    {"layer": "global_avg_pool", "name": "seen"},
]
TABLES = [
    {"layer": "embedding", "name": "user", "input": "id", "input_dim": 300, "output_dim": 8},
    {
        "layer": "embedding",
        "name": "bag",
        "input": "ids",
        "input_dim": 500,
        "output_dim": 8,
        "combiner": "mean",
        "padding_id": -1,
        "embeddings_regularizer": "l2",
    },
    {"layer": "dot", "name": "match", "input": ["user", "bag"]},
]
HEAD = [
    {"layer": "concat", "input": ["seen", "user", "bag", "match"]},
    {"layer": "layer_norm"},
    {"layer": "dropout", "rate": 0.2},
    {"layer": "dense", "units": 3, "kernel_regularizer": {"l1": 1e-3, "l2": 1e-3}},
]


def trained(flags):
    shutil.rmtree(RUN, ignore_errors=True)
    assert "runs on the host" not in train(flags).stderr
    return weights()


def test_layers_train_as_on_a_cpu_and_servers_change_no_bit():
    random, count = np.random.default_rng(1), 45
    data = {
        "image": random.integers(0, 256, (count, 8, 7, 2), dtype="u1"),
        "id": random.integers(0, 20, count),
        "ids": random.integers(-1, 9, (count, 5)),
        "y": random.integers(0, 3, count),
    }
    write_h5("train.h5", data)
    write_config(
        {
            "data": {"train": "train.h5", "validation": "train.h5"},
            "model": IMAGES + TABLES + HEAD,
            "loss": {"type": "softmax_cross_entropy", "target": "y"},
            "metrics": ["accuracy"],
            "optimizer": {"type": "momentum", "learning_rate": 0.05, "global_clipnorm": 0.5},
            "train": {"batch_size": 11, "epochs": 1},
        }
    )
    want = trained("--workers 2")
    got = trained(f"--workers 2 --device {GPU}")
    for name in want:
        np.testing.assert_allclose(got[name], want[name], rtol=1e-3, atol=1e-5, err_msg=name)
    assert_same_bits(trained(f"--workers 2 --device {GPU} --ps 1"), got)
