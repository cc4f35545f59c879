"""pip gives the package and the command, in a fresh environment outside the checkout."""

import os
import shutil
import sys
import time
from pathlib import Path

import pytest
from harness import BUILD, ROOT, run

SCRIPT = """
import sys, numpy as np, rankflow as rf
assert rf.__file__.startswith(sys.prefix) and rf._library.COMMAND.startswith(sys.prefix)
config = {
    "model": [{"layer": "dense", "units": 1}],
    "loss": {"type": "mean_squared_error", "target": "y"},
    "optimizer": {"type": "sgd", "learning_rate": 0.5},
    "train": {"epochs": 100},
}
x = np.linspace(-1, 1, 20)
run = rf.train(config, train={"x": x, "y": 3 * x + 1}, workers=2, out="run")
print(f"{rf.load(run).predict([2.0]).item():.2f}")
"""
# In place of a build of their own, these use the one that the other tests run on.
PREBUILT = {"RANKFLOW_BUILD": str(BUILD)}


@pytest.fixture(autouse=True)
def fresh_environment(monkeypatch, in_scratch_folder):
    for name in ("PYTHONPATH", "RANKFLOW_BUILD", "MAKEFLAGS", "MAKELEVEL", "BUILD"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("harness.DEADLINE", 1200)  # for pip's downloads
    run(sys.executable, "-m", "venv", "my env")


def pip(*words, **options):
    return run("my env/bin/python", "-m", "pip", "--disable-pip-version-check", *words, **options)


def check_installation():
    assert run("my env/bin/python", "-c", SCRIPT).stdout == "7.00\n"
    assert "dense" in run("my env/bin/rankflow", "inspect", "run").stdout
    installed = {line.split("==")[0] for line in pip("list", "--format=freeze").stdout.split()}
    assert installed - {"pip", "setuptools"} == {"numpy", "rankflow"}
    assert list(Path("my env").glob("lib/*/site-packages/rankflow/py.typed"))


def test_from_a_folder():
    pip("install", ROOT, env=PREBUILT)
    check_installation()


def test_from_a_wheel():
    pip("wheel", "--no-deps", ROOT, env=PREBUILT)
    (wheel,) = Path().glob("rankflow-*-py3-none-linux_*.whl")
    pip("install", wheel)
    check_installation()


def test_from_git():
    """test_install.py compiles a clone. This one only links, from objects that are dated ahead."""
    later = time.time() + 3600
    for folder in ("obj/src", "obj/launcher", "gen"):
        shutil.copytree(BUILD / folder, Path("built", folder))
    for path in Path("built").rglob("*.o"):
        os.utime(path, (later, later))
    reused = {"RANKFLOW_BUILD": os.path.abspath("built"), "CUDA": "no"}
    pip("install", f"git+file://{ROOT}", env=reused)
    check_installation()


def test_a_missing_library_is_named_with_its_package():
    shutil.copytree(ROOT, "tree", ignore=shutil.ignore_patterns(".git", "build", "runs"))
    result = pip("install", "./tree", env={"MPICC": "false"}, status=1)
    assert "apt-get install libopenmpi-dev" in result.stdout + result.stderr
    assert "conda install -c conda-forge openmpi" in result.stdout + result.stderr
