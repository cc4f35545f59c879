"""rf.train gives the command's bits, and leaves nothing behind however it ends."""

import json
import os
import re
import signal
from pathlib import Path

import numpy as np
import pytest
import shop
from harness import finish, rankflow
from shop import assert_same_bits, start_script, weights
from training import wait_until

import rankflow as rf
from rankflow import _settings, training

LINE = {
    "model": [{"layer": "dense", "units": 1}],
    "loss": {"type": "mean_squared_error", "target": "y"},
    "optimizer": "adam",
}
POINTS = {"x": np.linspace(0, 1, 64).reshape(32, 2), "y": np.linspace(0, 1, 32)}
ENDLESS = "out='run', train=shop.columns(), set={'train.epochs': 10**6}"


def hidden_in(folder):
    return [path.name for path in Path(folder).glob(".in-memory*")]


def by_command(*flags):
    shop.write_json_lines("shop.jsonl", shop.columns())
    shop.train_by_command(shop.CONFIG, "shop.jsonl", "command", *flags)
    return weights("command")


def test_a_table_trains_and_resumes_as_its_file_does(capfd):
    expected = by_command("--workers", 2, "--ps", 1, "--set", "data.validation=0.1")
    call = {"train": shop.columns(), "validation": 0.1, "workers": 2, "ps": 1, "out": "run"}
    rf.train(shop.CONFIG, **call, set={"train.epochs": 1})
    run = rf.train(shop.CONFIG, **call)
    assert "resuming from step 11" in capfd.readouterr().err
    assert_same_bits(weights(run), expected)
    assert run.metrics == json.loads(Path("command/summary.json").read_text())["metrics"]
    assert run.finished and run.history[-1]["metrics"]["val_loss"] == run.metrics["val_loss"]
    assert not hidden_in("run") and rf.load(run).step == 22
    with pytest.raises(rf.Error, match="was in memory"):
        rf.load(run).evaluate()
    with pytest.raises(rf.Error, match="Undo that change"):
        rf.train(shop.CONFIG, **call | {"train": shop.columns(seed=1)})

    plot = run.plot("loss", output="loss.svg")
    assert plot._repr_svg_() == Path("loss.svg").read_text() and "<svg" in plot.svg
    assert "loss" in repr(plot)
    with pytest.raises(rf.Error, match="accuracy"):
        run.plot("acuracy")


def test_a_dict_of_arrays_is_an_npz_file():
    arrays = {"x": POINTS["x"].astype(">f8")[::-1], "y": POINTS["y"].astype("f4")}
    np.savez("points.npz", **arrays)
    shop.train_by_command(LINE, "points.npz", "command")
    assert_same_bits(weights(rf.train(LINE, train=arrays)), weights("command"))
    assert rf.train(LINE, train=arrays, out="command").finished  # the same data, to a resume


def test_paths_start_from_the_configs_folder_or_for_a_dict_from_here():
    Path("in").mkdir()
    np.savez("in/points.npz", **POINTS)
    Path("in/line.yaml").write_text(json.dumps(LINE | {"data": {"train": "points.npz"}}))
    from_file = rf.train("in/line.yaml")
    from_dict = rf.train(LINE | {"data": {"train": Path("in/points.npz")}, "seed": np.int64(0)})
    assert (from_file.folder.name, from_dict.folder.name) == ("line", "python")
    assert_same_bits(weights(from_dict), weights(from_file))


@pytest.mark.parametrize(
    ("config", "call", "message"),
    [
        (LINE | {"optimizer": "adan"}, {}, "^config: .*adan"),
        (LINE, {"wokers": 2}, "--workers"),
        (LINE, {"train": {"x": ["a"], "y": [1]}, "workers": 2}, "^the training data: row 1"),
        (LINE, {"train": POINTS["x"]}, "not ndarray"),
        (LINE | {"seed": object()}, {}, "cannot hold"),
        (3, {}, "a dict or a path"),
    ],
)
def test_a_failure_is_an_exception_that_leaves_nothing(config, call, message):
    with pytest.raises(rf.Error, match=message):
        rf.train(config, **{"train": POINTS} | call)
    assert os.listdir() == []


def test_copies_that_a_kill_left_go_with_the_next_run_but_not_with_a_refused_one():
    Path("run [1]/.in-memory-0").mkdir(parents=True)
    Path("run [1]/.in-memory-0/train").write_text("private")
    with pytest.raises(rf.Error, match="adan"):
        rf.train(LINE | {"optimizer": "adan"}, train=POINTS, out="run [1]")
    assert hidden_in("run [1]") == [".in-memory-0"]
    rf.train(LINE, train=POINTS, out="run [1]")
    assert not hidden_in("run [1]")


def test_a_damaged_copy_is_refused():
    rf._data.write(shop.columns(20), "copy")
    whole = Path("copy").read_bytes()
    Path("job.yaml").write_text(json.dumps(shop.CONFIG | {"data": {"train": "copy"}}))
    rankflow("plan", "job.yaml")
    for damaged in (whole[:-64], whole + bytes(64), whole[:80] + b"\x7f" + whole[81:]):
        Path("copy").write_bytes(damaged)
        assert "damaged copy" in rankflow("plan", "job.yaml", status=2).stderr


def test_each_flag_has_its_key_under_mpirun():
    flags = re.findall(r"^  --([\w-]+)", rankflow("train", "--help").stdout, re.M)
    others = {"out", "set", "json", "help", "relative_to_cwd", "", *training._LAUNCH_FLAGS}
    names = {flag.replace("-", "_") for flag in flags} - others
    assert {"workers", "trace_steps"} <= names
    Path("job.yaml").write_text(json.dumps(LINE | {"data": {"train": "points.npz"}}))
    for key in _settings.keys_of(dict.fromkeys(names, 1)):
        assert "nearest" not in rankflow("plan", "job.yaml", "--set", f"{key}=[]", status=2).stderr


# ---- Signals ----


def ranks_once_training():
    wait_until(lambda: Path("run/metrics.jsonl").exists() and Path("run/metrics.jsonl").read_text())
    return [rank["pid"] for rank in json.loads(Path("run/ranks.json").read_text())]


def have_ended(pids):
    return not any(Path(f"/proc/{pid}/exe").exists() for pid in pids)


def test_an_interrupt_saves_and_stops():
    script = f"""
try:
    rf.train(shop.CONFIG, {ENDLESS}, workers=2)
except KeyboardInterrupt:
    print(rf.Run("run").finished, rf.load("run").step > 0)
"""
    process = start_script(script, start_new_session=True)
    pids = ranks_once_training()
    os.killpg(process.pid, signal.SIGINT)  # as a terminal does, and Jupyter
    assert finish(process).stdout == "False True\n"
    assert have_ended(pids) and not hidden_in("run")


def test_a_killed_interpreter_leaves_no_rank_and_no_copy():
    process = start_script(f"rf.train(shop.CONFIG, {ENDLESS}, workers=2)")
    pids = ranks_once_training()
    assert hidden_in("run")
    process.kill()
    process.communicate()
    wait_until(lambda: have_ended(pids) and not hidden_in("run"))
    assert not rf.Run("run").finished


# ---- Under mpirun ----


def test_the_ranks_that_are_there_fail_together_and_go_on():
    script = """
import os
rank = int(os.environ.get("OMPI_COMM_WORLD_RANK") or os.environ["PMI_RANK"])
table = shop.columns()
def attempt(name, **call):
    try:
        outcome = rf.train(shop.CONFIG, **{"train": table, "ps": 1, "out": name} | call).finished
    except rf.Error as error:
        outcome = error
    open(f"{name}.{rank}", "w").write(str(outcome))
attempt("python", train=table if rank else 5j)
attempt("config", workers=3)
attempt("data", train=shop.columns(seed=rank))
attempt("step", set={"optimizer": {"type": "sgd", "learning_rate": 1e38}, "train.mode": "async"})
attempt("run")
np.save(f"predicted.{rank}.npy", rf.load("run").predict(table))
"""
    finish(start_script(script, ranks=3))
    assert not hidden_in(os.environ["TMPDIR"])
    for name, message in {
        "python": "not complex",
        "config": "contradicts mpirun",
        "data": "the ranks have different data",
        "step": "try a lower learning rate",
        "run": "True",
    }.items():
        (outcome,) = {Path(f"{name}.{rank}").read_text() for rank in range(3)}
        assert re.search(message, outcome)
    assert_same_bits(weights("run"), by_command("--workers", 2, "--ps", 1))
    assert_same_bits(np.load("predicted.2.npy"), shop.predict_by_command("run", "shop.jsonl"))


def test_one_ranks_signal_stops_all_and_so_does_its_failure():
    script = f"""
run = rf.train(shop.CONFIG, {ENDLESS})
open("stopped", "w").write(str(run.finished))
try:
    rf.train(shop.CONFIG, {ENDLESS})
except rf.Error as error:
    print(error.status.name)
"""
    process = start_script(script, ranks=2)
    os.kill(ranks_once_training()[1], signal.SIGUSR1)
    wait_until(lambda: Path("stopped").exists() and not Path("run/summary.json").exists())
    Path("run").rename("moved")  # which only worker 0 notices
    first, second = re.findall("STATE|IO", finish(process).stdout)
    assert first == second and Path("stopped").read_text() == "False"
