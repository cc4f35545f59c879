"""Every example, as a user runs it. In a build with AddressSanitizer, a leak fails the test."""

import re
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import h5py
import numpy as np
import pytest
from events import Events
from harness import BUILD, ROOT, run

# Open MPI leaks, and unloads the plug-ins that did it before the report. Stacks are taken slowly
# and in full, so that they reach the MPI call that this list names.
LEAK_CHECKER = {
    "LSAN_OPTIONS": f"suppressions={Path(__file__).with_name('mpi_leaks.txt')}"
    ":print_suppressions=0:fast_unwind_on_malloc=0"
}


def example(name, ranks=None):
    return run(BUILD / "examples" / name, ranks=ranks, env=LEAK_CHECKER if ranks else None)


def numbers(text):
    return [float(word) for word in re.findall(r"-?\d+\.\d+", text)]


def test_every_example_has_a_test():
    for source in (ROOT / "examples").glob("*.c"):
        assert f"test_{source.stem}" in globals()


def test_line_fit():
    alone = example("line_fit")
    assert alone.stderr == ""
    # TensorFlow's figures; float32 rounding over 34,000 steps moves the last digit or two.
    assert numbers(alone.stdout) == pytest.approx([0.077236, 0.258578, 0.73683], abs=1e-5)
    drawing = ElementTree.parse("line_fit.svg").getroot()
    assert [part.tag.split("}")[1] for part in drawing] == ["circle"] * 17 + ["path"]
    assert example("line_fit", ranks=2).stdout == alone.stdout


def test_random_seeds():
    rows = [numbers(line) for line in example("random_seeds").stdout.splitlines()]
    assert rows[0] != rows[1]
    assert rows[2] == rows[3] == [3.574932, -5.973186]
    assert rows[4] == rows[5] != rows[6]


@pytest.mark.parametrize("ranks", [None, 3])
def test_model_parallel(ranks):
    assert "the same bits" in example("model_parallel", ranks).stdout


@pytest.mark.parametrize("ranks", [None, 2, 3, 4])
def test_heat_equation(ranks):
    assert f"on {ranks or 1} strips" in example("heat_equation", ranks).stdout


@pytest.mark.parametrize("ranks", [None, 5])
def test_poisson(ranks):
    """Its error is that of the discrete problem, which is solved here in the stencil's basis."""
    n = 48
    x = np.arange(1, n + 1) / (n + 1)
    shape, bend = x * (1 - x) * np.exp(x), x * (x + 3) * np.exp(x)
    e, v = np.linalg.eigh((2 * np.eye(n) - np.eye(n, k=1) - np.eye(n, k=-1)) * (n + 1) ** 2)
    f = np.outer(bend, shape) + np.outer(shape, bend)
    u = v @ (v.T @ f @ v / (e[:, None] + e)) @ v.T
    error = np.abs(u - np.outer(shape, shape)).max()
    assert f"on {ranks or 1} strips: within {error:.3e} " in example("poisson", ranks).stdout


@pytest.mark.parametrize("ranks", [None, 3])
def test_data_parallel(ranks):
    assert example("data_parallel", ranks).stdout == "w = 3.0000, b = -1.0000 after 125 steps\n"


def test_save_restore():
    for _ in range(2):
        assert example("save_restore").stdout == "checkpoints/counter-5 holds [5, 10, 15]\n"
    assert sorted(path.name for path in Path("checkpoints").iterdir()) == ["counter-4", "counter-5"]


@pytest.mark.parametrize("ranks", [None, 3])
def test_summaries(ranks):
    for _ in range(2 if ranks is None else 1):  # the second replaces the first
        example("summaries", ranks)
    events = Events("logs/summaries")
    losses = events.scalars["fit/loss"]
    assert [step for step, _ in losses] == list(range(10, 201, 10))
    assert losses[1][1] / losses[0][1] == pytest.approx(0.98**20, rel=1e-4)
    assert events.histograms["pixels"][-1][1]["count"] == 48 * 48
    assert events.graph["picture"]["device"] == ("/job:ps" if ranks else "/job:ps/task:0")

    y, x = 2 * np.mgrid[:48, :48] - 48
    rings = 128 + 127 * np.cos(np.hypot(x, y) / 4)
    picture = events.images["picture/image/0"][-1][1][..., 0]
    assert np.abs(picture - rings).max() < 12  # what is left of the noise


def test_custom_op():
    x = np.array([-1, 0, 1])
    expected = np.column_stack([np.log1p(np.exp(x)), 1 / (1 + np.exp(-x))]).ravel()
    assert numbers(example("custom_op").stdout) == pytest.approx(expected, abs=1e-6)


def test_debugging():
    result = example("debugging")
    text, dot = result.stdout.split("digraph")
    for line in ["test value: [3, 5, 7]", "constant: 2", "formula: log(w * x + 1)"]:
        assert line in text.splitlines()
    assert "[3] and [2]" in text
    assert 'node "Log": found a NaN' in text
    assert "w:0 float32[] = -2" in result.stderr
    assert "w * x: [-2, -4, -6]" in result.stderr
    Path("plan.dot").write_text("digraph" + dot)
    assert ">RfFetch<" in run("dot", "-Tsvg", "plan.dot").stdout


def test_callbacks():
    first = example("callbacks", ranks=2).stdout
    steps, step, epoch = map(int, re.findall(r"(?<= )\d+", first))
    assert steps == step == 5 * epoch < 500
    with h5py.File("runs/callbacks/model.h5") as model:
        line = model["variables/dense/kernel"][0, 0], model["variables/dense/bias"][0]
    assert line == pytest.approx((3, -1), abs=0.03)
    assert example("callbacks").stdout == first.replace(f"took {steps}", "took 0")


def test_load_graph():
    assert example("load_graph").stdout == "[9, 16, 25]\n"
