"""Distributed programs train as on TensorFlow's servers, and end with no rank left."""

import json
from pathlib import Path

import numpy as np
import pytest
from both import on_grpc, on_rankflow

JOBS = Path(__file__).with_name("jobs.py")


def short(*values):
    return pytest.param(*values, marks=pytest.mark.short)


@pytest.fixture(autouse=True)
def no_rank_is_left():
    yield
    here = Path("rankflow").resolve()
    for process in Path("/proc").glob("[0-9]*"):
        try:
            folder = (process / "cwd").readlink()
        except OSError:  # it has ended, or is another user's
            continue
        assert folder != here, (process / "cmdline").read_text()


def result_of(rank):
    return list(map(float, Path(f"rankflow/result.{rank}").read_text().split()))


@pytest.mark.parametrize(
    ("form", "optimizer", "ps"),
    [
        ("ref", "AdamOptimizer", 2),
        ("resource", "AdagradOptimizer", 1),
    ],
)
def test_synchronous_tables(form, optimizer, ps):
    command = "--workers=2", f"--ps={ps}", JOBS, "tables", form, optimizer
    ours, theirs = (json.loads(run(*command).stdout) for run in (on_rankflow, on_grpc))
    assert ours.keys() == theirs.keys()
    # Adam's decay of a table's slots waits for no gradient, so TensorFlow's chief races to do the
    # next step's before the checkpoint, for each of the two parts.
    decays = {"table/Adam": 0.9, "table/Adam_1": 0.999}
    assert optimizer != "AdamOptimizer" or decays.keys() <= ours.keys()
    for name in ours:
        if name not in decays:
            np.testing.assert_allclose(ours[name], theirs[name], 1e-4, 1e-5, err_msg=name)
            continue
        for part, their_part in zip(
            *np.reshape([ours[name], theirs[name]], (2, 2, -1)), strict=True
        ):
            errors = [abs(part * decay - their_part).max() for decay in (1, decays[name])]
            assert min(errors) < 1e-4 * abs(their_part).max(), name


@pytest.mark.parametrize("layout", [short(["--ps=1"]), ["--ps=colocated", "--chief"]])
def test_synchronous_workers_stop_with_the_chief(layout):
    on_rankflow("--workers=2", *layout, JOBS, "chief_stops", "sync")
    w = average = 4.0
    for _ in range(3):
        w -= 0.5 * (w - 0.5)
        average = (average + w) / 2
    assert result_of(0) == result_of(1) == [3, w, average]


def test_asynchronous_workers_outlast_the_chief():
    on_rankflow("--workers=2", "--ps=1", JOBS, "chief_stops", "async")
    step, w, _ = result_of(1)
    assert step in (22, 23) and w == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize(
    ("how", "status", "message"),
    [
        short("raises", 1, "ValueError: no more luck"),
        ("exits", 7, ""),
        ("is_killed", 1, "killed by signal 9"),
    ],
)
def test_a_worker_that_fails_ends_the_job(how, status, message):
    errors = on_rankflow("--workers=2", "--ps=1", JOBS, "worker_fails", how, status=status).stderr
    assert message in errors
    assert errors.count("Traceback") == (how == "raises") and "mpirun" not in errors


def test_one_client_uses_a_worker_that_only_serves():
    result = on_rankflow("--workers=2", "--ps=2", JOBS, "one_client")
    assert "total (Sum): /job:worker/task:1" in result.stderr
    expected = [
        str(4095.0 * 4096),
        "workers can share only numeric variables",
        "replicas_to_aggregate (1) must equal total_num_replicas (2)",
        "NotFoundError grpc://elsewhere.invalid:1 is no server of this job",
        "--task_index={task_index}",
        "rankflow starts those itself",
        "rankflow.tensorflow --workers 3 SCRIPT",
        "listening: []",
    ]
    for part, line in zip(expected, result.stdout.splitlines(), strict=True):
        assert part in line


@pytest.mark.short
def test_a_script_gets_its_own_arguments():
    Path("rankflow").mkdir()
    Path("rankflow/echo.py").write_text("import sys; print(__name__, sys.argv)")
    words = ["--help", "--", ":", "two words", "{other}", "-n", ""]
    for flags in [], ["--workers=2"]:
        printed = on_rankflow(*flags, "echo.py", *words, "t{task_index}").stdout
        assert printed == f"__main__ {['echo.py', *words, 't0']}\n"
    assert "no script none.py" in on_rankflow("--workers=2", "none.py", status=2).stderr
    errors = on_rankflow("--workers=2", "--transport=smoke", "echo.py", status=2).stderr
    assert "smoke" in errors and "Traceback" not in errors
