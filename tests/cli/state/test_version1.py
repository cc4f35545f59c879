"""Files of format version 1, as the first release wrote them, stay usable."""

import io
import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from harness import DATA, rankflow
from segments import read_table
from training import RUN, read_group, summary, train, weights

FIXTURES = DATA / "version1"
ROUNDING = 1e-5  # another CPU may add in another order


@pytest.fixture(autouse=True)
def copies(in_scratch_folder):
    shutil.copytree(FIXTURES, ".", dirs_exist_ok=True)


def test_the_model_predicts_what_it_did():
    report = json.loads(rankflow("inspect", "model.h5", "--json").stdout)
    assert (report["intact"], report["format_version"], report["global_step"]) == (True, 1, 16)
    outputs = io.StringIO(rankflow("predict", "model.h5", "--data", "data.csv").stdout)
    got, want = (np.loadtxt(file, delimiter=",", skiprows=1) for file in (outputs, "outputs.csv"))
    np.testing.assert_allclose(got, want, rtol=0, atol=ROUNDING)


def test_the_checkpoint_resumes_and_reaches_the_model():
    shutil.copytree("step-7", RUN / "checkpoints/step-7")
    result = train("checkpoint.save_best_only=true train.early_stopping.patience=9")
    assert "resuming from step 7" in result.stderr
    assert summary()["global_step"] == 16
    want = read_group("model.h5", "variables")
    assert weights().keys() == want.keys()
    for name, value in weights().items():
        np.testing.assert_allclose(value, want[name], rtol=0, atol=ROUNDING)


def test_a_table_of_the_checkpoint_starts_one_that_is_saved_by_rows():
    flags = "train.init_from=step-7 model.colours.dtype=bfloat16 model.colours.trainable=false"
    train(f"{flags} --ps 2 train.steps=1")
    want = read_group("step-7/index.h5", "variables")["colours/embeddings"]
    np.testing.assert_allclose(weights()["colours/embeddings"], want, rtol=2**-8)
    assert (RUN / "checkpoints/step-1/segment-0.h5").exists()


def test_a_large_table_and_its_state_resume_from_shards_into_segments():
    with tarfile.open("large-table.tar.xz") as archive:
        archive.extractall()
    shutil.copytree("step-3", RUN / "checkpoints/step-3")
    assert "resuming from step 3" in train("--ps 3 checkpoint.every_steps=2").stderr
    want = read_group("model.h5", "variables")["t/embeddings"]
    assert np.count_nonzero(want.any(1)) == 11
    saved = read_table(RUN / "checkpoints/step-8", "variables/t/embeddings")
    for got in (weights()["t/embeddings"], [*saved.values()]):
        np.testing.assert_allclose(got, want, rtol=0, atol=ROUNDING)


def test_an_imported_graph_with_conds_resumes_unless_it_has_changed():
    """Its batch norm has a tf.cond on `training`, and its weighted loss has some on shapes."""
    with tarfile.open("imported.tar.xz") as archive:
        archive.extractall()
    shutil.copytree("step-4", RUN / "checkpoints/step-4")
    graph = Path("net.meta").read_bytes()
    Path("net.meta").write_bytes(graph.replace(*(np.float32(x).tobytes() for x in (0.1, 0.2))))
    assert "is not the one that the run began with" in train(status=2).stderr
    Path("net.meta").write_bytes(graph)
    assert "resuming from step 4" in train().stderr
    want = read_group("model.h5", "variables")
    assert weights().keys() == want.keys()
    for name, value in weights().items():
        np.testing.assert_allclose(value, want[name], rtol=0, atol=ROUNDING)
    assert "resuming from step 8" in train("train.epochs=3").stderr
