"""The package inside Jupyter, and beside mpi4py."""

import re
import sys
from pathlib import Path

import nbformat
import pytest
import shop
from harness import MPIRUN_ENVIRONMENT, ROOT, finish
from nbclient import NotebookClient

pytestmark = pytest.mark.short


def test_the_notebook_runs(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "python"))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    notebook = nbformat.read(ROOT / "examples/tour.ipynb", as_version=4)
    NotebookClient(notebook, timeout=120).execute()  # whose kernel listens on loopback
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    shown = "".join(output.get("text", "") for output in outputs)
    assert re.search(r"\repoch \d+/\d+ .*━.*%", shown) and "\033[K" not in shown
    assert any("image/svg+xml" in output.get("data", {}) for output in outputs)
    assert float(re.search(r"accuracy on new customers: ([\d.]+)", shown)[1]) > 0.75
    assert Path("churn.onnx").exists()


@pytest.mark.parametrize("first", ["mpi4py", "rankflow"])
def test_either_may_initialise_mpi(first):
    script = f"""
{"from mpi4py import MPI" if first == "mpi4py" else ""}
run = rf.train(shop.CONFIG, train=shop.columns(), out="first", ps=1)
from mpi4py import MPI
world = MPI.COMM_WORLD
try:
    rf.train(shop.CONFIG, train=shop.columns(seed=world.rank), out="second")
except rf.Error as error:
    assert len(set(world.allgather(str(error)))) == 1
    print("refused")
assert world.allreduce(run.summary["workers"]) == 2
"""
    assert finish(shop.start_script(script, ranks=2)).stdout.count("refused") == 2


def test_an_interpreter_that_is_alone_in_mpi_starts_its_own_ranks():
    script = """
from mpi4py import MPI
assert rf.train(shop.CONFIG, train=shop.columns(), workers=2).summary["workers"] == 2
assert MPI.COMM_WORLD.allreduce(1) == 1
"""
    finish(shop.start_script(script, env=MPIRUN_ENVIRONMENT))
