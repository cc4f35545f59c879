"""What one build writes, every other reads: checkpoints, models and exported graphs."""

import io
import itertools
import os
import shlex
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import BUILD, RANKFLOW, run
from training import RUN, command, summary, weights, write_mlp

PORTS = BUILD / "ports"
BUILDS = {
    "plain": (RANKFLOW,),
    "conda": ("env", f"PATH={PORTS}/environment/bin", PORTS / "conda/bin/rankflow"),
    "mpich": (PORTS / "mpich/bin/rankflow",),
    "aarch64": (*shlex.split(os.environ["ARM_EMULATOR"]), PORTS / "aarch64/bin/rankflow"),
}
ROUNDING = 1e-5  # another CPU or library may add in another order


def table(text):
    return np.loadtxt(io.StringIO(text), delimiter=",", skiprows=1)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """A folder from each build, with a run that is half done, and one that is finished."""
    folders = {}
    for name, rankflow in BUILDS.items():
        folders[name] = tmp_path_factory.mktemp(name)
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(folders[name])
            np.save("x.npy", write_mlp()[1]["x"])
            servers = "" if name == "aarch64" else "--ps 2"  # mpirun cannot start emulated ranks
            run(*rankflow, *command(f"{servers} train.steps=7"))
            run(*rankflow, *command("--out whole"))
            for file in ("model.pb", "model.onnx"):
                run(*rankflow, "export", "whole", "--output", file)
    return folders


@pytest.mark.parametrize(("writer", "reader"), itertools.permutations(BUILDS, 2))
def test_files_pass_between_builds(writer, reader, written, tmp_path, monkeypatch):
    shutil.copytree(written[writer], tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    rankflow, want = BUILDS[reader], weights("whole")

    assert "resuming from step 7" in run(*rankflow, *command("")).stderr
    assert summary()["global_step"] == 39 and weights().keys() == want.keys()
    for name, value in weights(RUN).items():
        np.testing.assert_allclose(value, want[name], rtol=0, atol=ROUNDING)

    hidden = np.maximum(np.load("x.npy") @ want["fc/kernel"] + want["fc/bias"], 0)
    logits = hidden @ want["out/kernel"] + want["out/bias"]
    predicted = table(run(*rankflow, "predict", "whole/model.h5", "--data", "validation.h5").stdout)
    np.testing.assert_allclose(predicted[:, -3:], logits, rtol=0, atol=ROUNDING)

    for kind in ("pb", "onnx"):
        run(*rankflow, "export", "whole", "--output", f"again.{kind}")
        assert Path(f"again.{kind}").read_bytes() == Path(f"model.{kind}").read_bytes()
    run(*rankflow, "run", "model.pb", "--feed", "x=x.npy", "--fetch", "output", "--output", "y.h5")
    with h5py.File("y.h5") as file:
        np.testing.assert_allclose(file["output"], logits, rtol=0, atol=ROUNDING)
