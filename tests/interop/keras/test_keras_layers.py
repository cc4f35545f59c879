"""The outputs and gradients of recurrent and convolutional layers, against Keras's."""

import numpy as np
import pytest
import tensorflow as tf
from exported import NOISE, layer, predictions
from keras import layers
from training import train, weights, write_config, write_h5

RANDOM = np.random.default_rng(1)
SERIES = RANDOM.normal(size=(4, 9, 5)).astype("f4")
IMAGES = RANDOM.normal(size=(3, 6, 7, 9)).astype("f4")
# No padding, then some at the end, at the start, in the middle, and everywhere.
IDS = RANDOM.integers(1, 9, (5, 6)) * np.array(
    [[int(bit) for bit in row] for row in ("111111", "111000", "001111", "101101", "000000")]
)
BIASED = {"bias_initializer": NOISE}


def check(x, ours, theirs):
    """A step of SGD at a rate of 1 shows the gradients. A layer in front tells that of x."""
    if x.dtype.kind == "i":
        table = {"input_dim": 9, "output_dim": 5}
        first = layer("embedding", "a", padding_id=0, embeddings_initializer=NOISE, **table)
        front, names = layers.Embedding(**table, mask_zero=True), ["a/embeddings"]
    else:
        first = layer("dense", "a", units=x.shape[-1], use_bias=False)
        front, names = layers.Dense(x.shape[-1], use_bias=False), ["a/kernel"]
    shape = theirs(front(x)).shape
    y = np.random.default_rng(2).normal(size=(len(x), np.prod(shape[1:]))).astype("f4")
    write_h5("data.h5", {"x": x, "y": y})
    write_config(
        {
            "data": {"train": "data.h5"},
            "model": [first | {"input": "x"}, ours | {"name": "b"}, layer("flatten")],
            "loss": {"type": "mean_squared_error", "target": "y"},
            "optimizer": {"type": "sgd", "learning_rate": 1},
            "train": {"batch_size": len(x), "steps": 1},
        }
    )
    train("optimizer.learning_rate=1e-30 --out runs/start")
    train()
    start, after = weights("runs/start"), weights()

    for variable in theirs.weights:
        side = next((f"{s}/" for s in ("forward", "backward") if f"/{s}_" in variable.path), "")
        names.append(f"b/{side}{variable.name}")
    assert sorted(names) == sorted(start)
    variables = front.weights + theirs.weights
    for name, variable in zip(names, variables, strict=True):
        variable.assign(start[name])
    with tf.GradientTape() as tape:
        want = tf.reshape(theirs(front(x)), y.shape)
        loss = tf.reduce_mean((want - y) ** 2)
    np.testing.assert_allclose(predictions(model="runs/start"), want, rtol=1e-5, atol=1e-5)
    for name, gradient in zip(names, tape.gradient(loss, variables), strict=True):
        gradient = tf.convert_to_tensor(gradient).numpy()
        assert abs(gradient).max() > 1e-3, name
        np.testing.assert_allclose(start[name] - after[name], gradient, 1e-4, 1e-6, err_msg=name)


@pytest.mark.parametrize("kind", ["lstm", "gru"])
@pytest.mark.parametrize(
    ("x", "sequences", "both"),
    [
        pytest.param(IDS, True, True, marks=pytest.mark.short),
        (IDS, True, False),
        (IDS, False, True),
        (SERIES, False, False),
        (SERIES, True, True),
    ],
)
def test_recurrent_layers(kind, x, sequences, both):
    keys = {"units": 11, "return_sequences": sequences}
    theirs = getattr(layers, kind.upper())(**keys)
    check(
        x,
        layer(kind, bidirectional=both, **keys, **BIASED),
        layers.Bidirectional(theirs) if both else theirs,
    )


def test_a_gru_without_biases():
    check(SERIES, layer("gru", units=4, use_bias=False), layers.GRU(4, use_bias=False))


# On a CPU, TensorFlow has no transposed convolution with dilations; tests/unit checks that.
CASES = [
    ("conv1d", layers.Conv1D, {"filters": 3, "kernel_size": 3, "strides": 2, "activation": "tanh"}),
    ("conv1d", layers.Conv1D, {"filters": 9, "kernel_size": 4, "strides": 3, "padding": "same"}),
    (
        "conv1d",
        layers.Conv1D,
        {"filters": 2, "kernel_size": 3, "dilation_rate": 2, "padding": "causal"},
    ),
    ("max_pool1d", layers.MaxPooling1D, {"pool_size": 3, "strides": 2}),
    ("avg_pool1d", layers.AveragePooling1D, {"pool_size": 4, "padding": "same"}),
    ("zero_padding1d", layers.ZeroPadding1D, {"padding": [2, 1]}),
    ("upsampling1d", layers.UpSampling1D, {"size": 3}),
    (
        "depthwise_conv2d",
        layers.DepthwiseConv2D,
        {"kernel_size": 3, "strides": 2, "padding": "same"},
    ),
    (
        "depthwise_conv2d",
        layers.DepthwiseConv2D,
        {"kernel_size": [2, 3], "depth_multiplier": 2, "dilation_rate": 2},
    ),
    (
        "conv2d_transpose",
        layers.Conv2DTranspose,
        {"filters": 8, "kernel_size": [3, 4], "strides": 2, "padding": "same"},
    ),
    (
        "conv2d_transpose",
        layers.Conv2DTranspose,
        {"filters": 2, "kernel_size": [3, 2], "strides": [2, 3]},
    ),
    ("zero_padding", layers.ZeroPadding2D, {"padding": [1, 2]}),
    ("zero_padding", layers.ZeroPadding2D, {"padding": [[0, 1], [3, 2]]}),
    ("upsampling", layers.UpSampling2D, {"size": [2, 3]}),
    ("upsampling", layers.UpSampling2D, {"size": [3, 4], "interpolation": "bilinear"}),
]


@pytest.mark.parametrize(("kind", "theirs", "keys"), CASES)
def test_windows(kind, theirs, keys):
    ours = layer(kind, **keys, **(BIASED if "conv" in kind else {}))
    check(SERIES if kind.endswith("1d") else IMAGES, ours, theirs(**keys))
