"""What the manual's examples take for granted, in the current folder."""

import gzip
import shutil
import struct
from pathlib import Path

import numpy as np
from harness import BUILD, DATA, ROOT, rankflow, run
from recommenders import write_data
from training import write_h5

EXAMPLES = 40
JOB = """\
data: {train: customers.csv, validation: 0.2}
inputs: {features: {columns: [Months, Monthly fee]}, Left: category}
model: [normalize, {layer: dense, name: fc1, units: 8, activation: relu}, {layer: dense, units: 2}]
loss: {type: softmax_cross_entropy, target: Left}
metrics: [accuracy]
optimizer: adam
train: {epochs: 2, log_every: 10}
"""

# A piece of a config is laid over these sections, and then over those for its page.
SECTIONS = {
    "data": "{train: train.h5, validation: 0.1}",
    "model": "[{layer: flatten, input: image}, {layer: dense, units: 10}]",
    "loss": "{type: softmax_cross_entropy, target: label}",
    "metrics": "[accuracy]",
    "optimizer": "adam",
}
SECTIONS_BY_PAGE = {
    "embeddings.md": {
        "inputs": "{user: category}",
        "loss": "{type: mean_squared_error, target: label}",
        "metrics": "[mae]",
    },
}

# A piece of C goes in a function that sees these.
DECLARATIONS = """\
#include <rankflow.h>
rf_graph *g;
rf_cluster *cluster;
rf_session *session;
rf_trainer *trainer;
rf_value examples, h, ids, kernel, loss, table, train, w, x;
rf_initializer initializer;
rf_tensor xs, ys;
rf_feed *feeds;
size_t n_feeds;
int64_t step;
__typeof__(*((rf_callbacks *)0)->on_epoch) on_epoch;
"""


def write_idx(path, array):
    header = struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape)
    Path(path).write_bytes(gzip.compress(header + array.astype("u1").tobytes()))


def write_arrays():
    random = np.random.default_rng(1)
    labels = random.integers(0, 3, EXAMPLES)
    write_idx("train-images-idx3-ubyte.gz", random.integers(0, 256, (EXAMPLES, 28, 28)))
    write_idx("train-labels-idx1-ubyte.gz", labels)
    arrays = {
        "image": random.normal(size=(EXAMPLES, 4, 4)),
        "features": random.normal(size=(EXAMPLES, 5)),
        "user": random.integers(0, 9, EXAMPLES),
        "ad": random.integers(0, 9, EXAMPLES),
        "movies_seen": random.integers(-1, 9, (EXAMPLES, 3)),
        "label": labels,
    }
    write_h5("train.h5", arrays)
    images = arrays["image"]
    np.savez("mnist.npz", x_train=images, y_train=labels, x_test=images, y_test=labels)


def copy_graphs():
    for name in "graph.pb", "x.npy", "y.npy":
        shutil.copy(DATA / "tf_samples/mlp_adam_two_servers" / name, ".")
    shutil.copy(DATA / "graphs/cnn.meta", "net.meta")
    shutil.copy(DATA / "graphs/mlp.pb", "net.pb")
    shutil.copytree(DATA / "saved/keras", "saved")
    np.save("rows.npy", np.ones((2, 4), "f4"))


def furnish():
    for name in "configs", "examples", "include":
        Path(name).symlink_to(ROOT / name)
    Path("build").symlink_to(BUILD)
    write_arrays()
    copy_graphs()
    write_data(EXAMPLES)
    run("examples/make_tables.py")
    Path("job.yaml").write_text(JOB)
    rankflow("train", "job.yaml")
    files = "{image: train-images-idx3-ubyte.gz, label: train-labels-idx1-ubyte.gz}"
    rankflow(
        "train",
        "configs/fashion-mlp.yaml",
        "--workers=1",
        "--ps=0",
        f"--set=data={{train: {files}}}",
    )
