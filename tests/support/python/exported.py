"""Models that between them have every layer and option, trained a little and exported."""

import json
from pathlib import Path

import numpy as np
from harness import rankflow
from training import RUN, read_group, train, write_config, write_h5

EXAMPLES = 37
TOLERANCE = {"rtol": 1e-4, "atol": 1e-4}
NOISE = {"type": "random_normal", "stddev": 0.5}  # so that no variable is a neutral 0 or 1
NORM = {"gamma_initializer": NOISE, "beta_initializer": NOISE}


def layer(kind, name=None, **keys):
    return {"layer": kind, **({"name": name} if name else {}), **keys}


def dense(name, units, **keys):
    return layer("dense", name, units=units, bias_initializer=NOISE, **keys)


def conv(name, filters, size, **keys):
    return layer("conv2d", name, filters=filters, kernel_size=size, bias_initializer=NOISE, **keys)


def embedding(name, ids, rows=11, **keys):
    table = {"input_dim": rows, "output_dim": 4, "embeddings_initializer": NOISE}
    return layer("embedding", name, input=ids, **table, **keys)


def images(random, *shape):
    return random.integers(0, 256, (EXAMPLES, *shape), dtype="u1")


def mlp(random):
    return {"x": random.normal(size=(EXAMPLES, 5, 4)).astype("f4")}, [
        layer("flatten", input="x"),
        dense("fc", 16, activation="relu"),
        layer("dropout", rate=0.5),
        dense("output", 3),  # the name that the exported result takes
    ]


def cnn(random):
    return {"image": images(random, 12, 11)}, [
        layer("rescale", input="image", scale=1 / 255),
        conv("first", 8, 3, padding="same", activation="relu"),
        layer("max_pool"),
        conv("second", 6, 3),
        layer("batch_norm", momentum=0.5, **NORM),
        layer("activation", activation="relu"),
        layer("avg_pool"),
        layer("flatten"),
        layer("dropout", rate=0.3),
        dense("logits", 3, activation="softmax"),
    ]


def vectors(random):
    data = {
        "table": random.normal(50, 3, (EXAMPLES, 6)),
        "series": random.integers(-99, 99, (EXAMPLES, 3, 4), dtype="i2"),
        "one": random.integers(-9, 9, EXAMPLES, dtype="i1"),
        "flags": random.random((EXAMPLES, 2)) < 0.5,
        "unused": random.random(EXAMPLES, dtype="f4"),
    }
    data["table"][:, 2] = 7  # of no variance
    return data, [
        dense("dead_end", 1, input="unused"),
        layer("normalize", input="table"),
        dense("a", 4, activation="tanh"),
        layer("dense", "shared", units=4, use_bias=False, activation="sigmoid"),
        layer("dense", "again", units=4, use_bias=False, share="shared"),
        layer("batch_norm", "rank_2", momentum=0.5, **NORM),
        layer("rescale", input="series", scale=0.02, offset=-0.25),
        dense("steps", 5000, activation="softmax"),  # wider than what is folded into constants
        layer("layer_norm", scale=False, center=False),
        layer("batch_norm", scale=False, center=False, epsilon=0.5, momentum=0.9),
        dense("narrow", 4),
        layer("layer_norm", "rank_3", epsilon=0.1, **NORM),
        layer("dot", "scores", input=["rank_3", "rank_2"]),
        layer("dot", "score", input=["a", "rank_2"]),
        layer("multiply", "product", input=["a", "one", "again"]),
        layer("add", "sum", input=["product", "score", "a"]),
        layer("reshape", "row", shape=[1, -1]),
        layer("concat", input=["rank_3", "row"], axis=1),
        layer("flatten", "flat"),
        layer("concat", input=["flat", "scores", "flags"]),
        dense("logits", 3),
    ]


def windows(random):
    return {"image": images(random, 13, 10, 3)}, [
        layer("rescale", input="image", scale=1 / 128, offset=-1),
        layer("random_flip"),
        layer("random_translation", height_factor=0.1, width_factor=0.1),
        conv("stem", 4, [4, 2], padding="same", activation="tanh"),
        conv("dilated", 4, [2, 3], padding="same", dilation_rate=[3, 2], use_bias=False),
        layer("batch_norm", "branch", momentum=0.5, **NORM),
        layer("global_avg_pool", keepdims=True),
        dense("gate", 4, activation="sigmoid"),
        layer("multiply", "gated", input=["branch", "gate"]),
        layer("add", "block", input=["stem", "gated"]),
        conv("strided", 3, 3, strides=[2, 3], padding="same", activation="softmax"),
        layer("max_pool", "most", input="block", pool_size=[3, 2], strides=[2, 3], padding="same"),
        layer("avg_pool", "mean", input="block", pool_size=[4, 5], strides=[2, 3], padding="same"),
        layer("concat", input=["strided", "most", "mean"]),
        layer("layer_norm", **NORM),
        conv("valid", 5, 2, dilation_rate=2),
        layer("max_pool", pool_size=1, strides=2, padding="same"),
        layer("avg_pool", pool_size=[2, 1], strides=1),
        layer("batch_norm", trainable=False, moving_mean_initializer=NOISE),
        layer("global_avg_pool"),
        dense("logits", 3),
    ]


def ids(random):
    data = {
        "user": random.integers(0, 11, EXAMPLES, dtype="u1"),
        "item": random.integers(0, 11, (EXAMPLES, 1), dtype="i4"),
        "bag": random.integers(-1, 11, (EXAMPLES, 3), dtype="i4"),
        "grid": random.integers(0, 11, (EXAMPLES, 2, 2)),
        "any": random.integers(-(2**63), 2**63, (EXAMPLES, 3)),
    }
    data["bag"][::5] = -1
    data["any"][:3] = [[0, -1, 2**63 - 1], [-(2**63), 5, 1], [5, 5, 5]]
    vectors = [
        embedding("users", "user"),
        layer("embedding", "items", input="item", share="users"),
        embedding("padded_one", "user", padding_id=3),
        embedding("sum", "bag", padding_id=-1, combiner="sum"),
        embedding("mean", "bag", padding_id=-1, combiner="mean"),
        embedding("sqrtn", "bag", padding_id=-1, combiner="sqrtn"),
        embedding("hashed", "any", rows=1009, hash=True, combiner="mean"),
        embedding("hashed_padded", "any", rows=16, hash=True, padding_id=5, combiner="sqrtn"),
        embedding("hashed_small", "item", rows=7, hash=True),
    ]
    return data, [
        *vectors,
        embedding("cells", "grid", padding_id=0),
        layer("flatten", "flat"),
        layer("concat", input=["flat", *(vector["name"] for vector in vectors)]),
        dense("logits", 3),
    ]


def transformer(random):
    data = {
        "ids": random.integers(0, 11, (EXAMPLES, 6)),
        "series": random.normal(size=(EXAMPLES, 3, 5)),
    }
    data["ids"][::5] = 0
    heads = {"num_heads": 2, "rotary": True, "dropout": 0.1, "bias_initializer": NOISE}
    return data, [
        dense("memory", 4, input="series", activation="leaky_relu"),
        layer("position_embedding", max_length=5, embeddings_initializer=NOISE),
        layer("transformer_block", "encoded", activation="silu", norm="rms", causal=True, **heads),
        embedding("tokens", "ids", padding_id=0),
        layer("position_embedding", "placed", embeddings_initializer=NOISE),
        layer(
            "transformer_block", input=["placed", "encoded"], causal=True, repeat=2, **heads, **NORM
        ),
        layer("rms_norm", "decoded", scale_initializer=NOISE),
        layer("global_max_pool1d", "peak"),
        layer("multi_head_attention", input=["encoded", "decoded"], key_dim=6, **heads),
        layer("activation", activation="gelu_tanh"),
        layer("global_avg_pool1d", "mean"),
        layer("add", input=["peak", "mean"]),
        layer("dense", tie="tokens"),
        dense("logits", 3),
    ]


def recurrent(random):
    data = {
        "ids": random.integers(0, 11, (EXAMPLES, 6)) * (random.random((EXAMPLES, 6)) < 0.7),
        "series": random.normal(size=(EXAMPLES, 5, 3)),
    }
    data["ids"][::5] = 0
    biased = {"bias_initializer": NOISE}
    return data, [
        embedding("tokens", "ids", padding_id=0),
        layer("lstm", units=3, return_sequences=True, bidirectional=True, **biased),
        layer("conv1d", filters=4, kernel_size=3, strides=2, padding="same", **biased),
        layer("upsampling"),
        layer("max_pool", pool_size=3, strides=1, padding="same"),
        layer("slice", axis=1, start=-5),
        layer("avg_pool1d", strides=1),
        layer("gru", "text", units=4, bidirectional=True, **biased),
        layer("gru", input="tokens", units=2, return_sequences=True, use_bias=False),
        layer("flatten", "with_padding"),
        layer("zero_padding", input="tokens"),
        layer("conv1d", filters=2, kernel_size=3),
        layer("global_max_pool1d", "peak"),
        layer("zero_padding1d", input="series", padding=[0, 2]),
        layer("upsampling1d", size=2),
        layer("conv1d", filters=4, kernel_size=2, dilation_rate=3, padding="causal"),
        layer("max_pool1d", strides=1),
        layer("gru", units=3, return_sequences=True, bidirectional=True, **biased),
        layer("lstm", "numbers", units=5, use_bias=False),
        layer("concat", input=["text", "with_padding", "peak", "numbers"]),
        dense("logits", 3),
    ]


def decoder(random):
    def transposed(size, **keys):
        return layer(
            "conv2d_transpose", filters=3, kernel_size=size, bias_initializer=NOISE, **keys
        )

    return {"image": images(random, 3, 2, 2)}, [
        layer("rescale", input="image", scale=1 / 64, offset=-2),
        transposed([3, 2], strides=[2, 3], activation="tanh"),
        layer("zero_padding", padding=[[0, 1], [2, 1]]),
        layer("upsampling", size=[1, 2]),
        layer("depthwise_conv2d", kernel_size=3, strides=[2, 3], depth_multiplier=3),
        transposed([3, 4], strides=2, padding="same"),
        layer("upsampling", size=[3, 2], interpolation="bilinear"),
        transposed(2, dilation_rate=[2, 3]),
        layer("depthwise_conv2d", kernel_size=2, strides=2, padding="same"),
        layer("flatten"),
        dense("logits", 3),
    ]


def interactions(random):
    data = {"x": random.normal(size=(EXAMPLES, 4)).astype("f4")}
    data["fields"] = random.integers(-1, 11, (EXAMPLES, 3))
    return data, [
        embedding("vectors", "fields", padding_id=-1),
        layer("discretize", input="x", bin_boundaries=[-1, 0, 0.5], separate=True),
        layer("embedding", "bins", output_dim=4, embeddings_initializer=NOISE),
        layer("slice", "some", axis=1, start=1, stop=-1),
        layer("unit_normalize", "unit", input="x"),
        layer("dot_interaction", "pairs", input=["unit", "vectors", "some"]),
        layer("factorization_machine", "sum", input=["vectors", "some"]),
        layer("concat", input=["pairs", "sum"]),
        layer("cross", repeat=2, projection_dim=3, bias_initializer=NOISE),
        layer("output_embedding", units=3, bias_initializer=NOISE),
    ]


MODELS = {
    make.__name__: make
    for make in (mlp, cnn, vectors, windows, ids, interactions, transformer, recurrent, decoder)
}


def train_model(name):
    """Train it in the current folder, and return its features."""
    random = np.random.default_rng(5)
    features, layers = MODELS[name](random)
    write_h5("data.h5", {**features, "label": random.integers(0, 3, EXAMPLES)})
    write_config(
        {
            "data": {"train": "data.h5"},
            "model": layers,
            "loss": {"type": "softmax_cross_entropy", "target": "label"},
            "optimizer": {"type": "adam", "learning_rate": 0.003},
            "train": {"batch_size": 16, "steps": 4},
        }
    )
    train()
    return {name: array for name, array in features.items() if name != "unused"}


def predictions(*flags, model=RUN, data="data.h5"):
    rankflow("predict", model, "--data", data, "--output", "predicted.npy", *flags)
    return np.load("predicted.npy")


def export(path, *flags, model=RUN):
    """Return the signature."""
    kind = "onnx" if Path(path).suffix == ".onnx" else "graphdef"
    result = rankflow("export", model, "--format", kind, "--output", path, "--json", *flags)
    return json.loads(result.stdout)


def run_graphdef(path, features):
    """The output of an exported GraphDef, by `rankflow run`."""
    feeds = []
    for name, array in features.items():
        np.save(f"{name}.npy", array)
        feeds += ["--feed", f"{name}={name}.npy"]
    rankflow("run", path, *feeds, "--fetch", "output", "--output", "fetched.h5")
    return read_group("fetched.h5", "/")["output"]
