"""Bad input exits 2 before training, with one message, and leaves earlier results as they were."""

import ctypes
import gzip
import struct
from pathlib import Path

import numpy as np
import pytest
from harness import finish
from training import (
    ENDLESS,
    RUN,
    assert_one_message,
    checkpoint_steps,
    classes,
    snapshot,
    train,
    write_h5,
    write_mlp,
)

SEVERAL_RANKS = "--workers 2 --ps 1"


@pytest.fixture(autouse=True)
def job(in_scratch_folder):
    write_mlp()


def assert_refused(flags, *parts, **options):
    before = snapshot("runs")
    assert_one_message(train(flags, status=2, **options), *parts)
    assert snapshot("runs") == before
    assert before or not Path("runs").exists()


def idx(array):
    return struct.pack(f">2xBB{array.ndim}I", 8, array.ndim, *array.shape) + array.tobytes()


@pytest.mark.parametrize("ranks", [None, 3])
def test_a_misspelt_key(ranks):
    text = Path("job.yaml").read_text().replace("learning_rate", "lerning_rate")
    Path("job.yaml").write_text(text)
    line = text[: text.index("lerning_rate")].count("\n") + 1
    assert_refused("--ps 1", f"job.yaml:{line}:", "lerning_rate", '"learning_rate"', ranks=ranks)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("train.batch_size=many", "train.batch_size must be a whole number"),
        ("train.batch_size=0", "at least 1, not 0"),
        ("--workers 0", "--workers: cluster.workers must be"),
        ("--ps some", "colocated, not some"),
        ("--timeout -1", "above 0"),
        ("model.fc.layer=capsule", "must be activation, add, avg_pool"),
        ("--wrokers 2", "did you mean --workers"),
        ("--out", "--out needs a value"),
        ("--set seed", "KEY=VALUE"),
        ("other.yaml", "takes one CONFIG"),
        ("--hostfile nowhere", "cannot read the hostfile nowhere"),
        ("data.validation=0.001", "leaves none to validate on"),
        ("model.fc.trainable=no model.out.trainable=no", "no trainable variables"),
        ("model.out.activation=sigmoid", "ends in sigmoid, but the loss applies softmax"),
        ("model.out.units=1", "has one class"),
        ("loss.type=mean_squared_error", "the output has shape [?,3], but the target has [?]"),
        ("loss.type=sigmoid_cross_entropy model.out.units=1", "2 is not between 0 and 1"),
        ("model.out.share=fc", 'layer "out"'),
        ("loss.target=z", "train.h5"),
        ("train.init_from=gone.h5", "gone.h5"),
    ],
)
def test_bad_flags_and_settings(flags, message):
    assert_refused(flags, message)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--ps 3", "too many servers: 3 of 3 ranks"),
        ("--ps 1 --workers 3", "--workers 3 contradicts mpirun"),
        ("--restarts 1", "--restarts"),
        ("--hostfile job.yaml", "give --hostfile to mpirun"),
        ("--ps 1 data.train=gone.h5", "gone.h5"),
    ],
)
def test_bad_input_under_mpirun(flags, message):
    assert_refused(flags, message, ranks=3)


IMAGES = idx(np.arange(515, dtype="u2").astype("u1").reshape(103, 5))
LABELS = np.arange(103, dtype="u1") % 3


@pytest.mark.parametrize(
    ("name", "content", "parts"),
    [
        ("x", None, ["/x", "No such file"]),
        ("x", b"", ["/x", "empty"]),
        ("x", IMAGES[:-1], ["/x"]),
        ("x", gzip.compress(IMAGES)[:-20], ["/x"]),
        ("y", idx(LABELS[:-1]), ["differ in length", "102", "103"]),
        ("y", idx(np.where(np.arange(103) == 77, 3, LABELS).astype("u1")), ["index 77", "label 3"]),
    ],
    ids=["missing", "empty", "truncated", "truncated gzip", "shorter", "label"],
)
def test_bad_data_files(name, content, parts):
    Path("x").write_bytes(IMAGES)
    Path("y").write_bytes(idx(LABELS))
    files = "data.train.x=x data.train.y=y"
    train(f"{files} train.steps=1")
    Path(name).unlink()
    if content is not None:
        Path(name).write_bytes(content)
    assert_refused(f"{files} {SEVERAL_RANKS}", *parts)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"y": np.full(37, -1)}, "label -1"),
        ({"y": np.full(37, 0.5)}, "label 0.5"),
        ({"y": np.full(37, 2**32 + 1)}, "label 4294967297"),
        ({"x": np.zeros((37, 4))}, "[?,4], but the training data has [?,5]"),
    ],
)
def test_bad_validation_data(arrays, message):
    write_h5("validation.h5", classes(37) | arrays)
    assert_refused("", "validation.h5", message)


@pytest.mark.parametrize(
    "layer",
    [
        {"layer": "reshape", "shape": [4, -1]},
        {"layer": "add", "input": ["x", "fc"]},
        {"layer": "concat", "input": ["x", "fc"], "axis": 0},
    ],
)
def test_shapes_that_do_not_fit(layer):
    first = {"layer": "dense", "name": "fc", "input": "x", "units": 6}
    write_mlp(model=[first, layer | {"name": "misfit"}])
    assert_refused(SEVERAL_RANKS, "job.yaml:", 'layer "misfit"', "[?,")


def test_a_run_folder_that_cannot_be_made():
    assert_refused(f"{SEVERAL_RANKS} --out job.yaml/run", "job.yaml/run")
    assert_refused("--out train.h5", "train.h5", "Not a directory")


def obey_permissions():
    """Give up root's right to write anywhere. For other users this fails, and is not needed."""
    pr_capbset_drop, cap_dac_override = 24, 1
    ctypes.CDLL(None).prctl(pr_capbset_drop, cap_dac_override, 0, 0, 0)


def test_a_read_only_run_folder():
    train("train.steps=1")
    RUN.chmod(0o555)
    parts = ("cannot write to the run folder", "Permission denied")
    assert_refused(SEVERAL_RANKS, *parts, preexec_fn=obey_permissions)


def test_a_run_folder_that_holds_the_config_itself():
    Path("config.yaml").symlink_to("job.yaml")
    assert_refused("--out .", "would replace its own config")


def test_a_run_folder_that_a_live_run_is_using(running):
    process = running(f"{ENDLESS} data.validation=null train.log_every=1000")
    ranks = (RUN / "ranks.json").read_text()
    assert_one_message(train(SEVERAL_RANKS, status=2), "in use by another run")
    assert (RUN / "ranks.json").read_text() == ranks
    process.terminate()
    finish(process, 75)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (f"model.fc.units=7 {SEVERAL_RANKS}", "model.fc.units is 7, but was 6"),
        ("model.fc.activation=tanh", "model.fc.activation is tanh, but was relu"),
        ("seed=4", "seed is 4, but was 3"),
        ("optimizer.type=sgd", "optimizer.type is sgd, but was adam"),
        ("data.train=other.h5", "data.train.x is"),
        ("data.validation=0.5", "data.train.x is 51 examples"),
    ],
)
def test_a_checkpoint_of_another_job(flags, message):
    train("train.steps=5")
    write_h5("other.h5", classes(103, seed=9))
    assert_refused(flags, "cannot resume", "step-5", message)


def test_a_damaged_checkpoint():
    train("train.steps=5")
    (RUN / "checkpoints/step-5/shard-0.h5").unlink()
    assert_refused(SEVERAL_RANKS, "cannot resume", "shard-0.h5")


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_loss_that_is_not_finite_ends_all_ranks(mode):
    data = classes(103)
    data["y"] = data["x"][:, :3].copy()
    data["y"][45] = 1e30  # whose square overflows, in the second half of the sixth batch
    write_h5("train.h5", data)
    flags = "loss.type=mean_squared_error metrics=[] data.validation=null train.shuffle=false"
    result = train(f"{flags} {SEVERAL_RANKS} --mode {mode} checkpoint.every_steps=2", status=1)
    if mode == "sync":
        assert_one_message(result, "the loss is infinite on rank 1 at step 6")
        assert checkpoint_steps() == [2, 4]
    else:
        assert_one_message(result, "the loss is infinite on rank ", " at step 12")
        assert max(checkpoint_steps()) < 12
    assert not (RUN / "model.h5").exists()
