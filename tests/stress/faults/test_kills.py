"""SIGKILL of a rank, of mpirun and of the launcher."""

import os
import random
import signal
import time

import pytest
from harness import OPEN_MPI, finish
from mishaps import LAYOUT, NAMES, ambush, assert_nothing_left, await_process, launch
from training import (
    ENDLESS,
    RUN,
    assert_one_message,
    assert_same_bits,
    is_alive,
    log,
    logged_step,
    pids,
    summary,
    train,
    wait_until,
    weights,
    write_mlp,
)

STEPS = 300


def write_noisy_job():
    """Shuffled, with dropout, a short last batch, and a save every few steps."""
    model = [
        {"layer": "dense", "name": "fc", "input": "x", "units": 257, "activation": "relu"},
        {"layer": "dropout", "rate": 0.3},
        {"layer": "dense", "name": "out", "units": 3},
    ]
    schedule = {"batch_size": 8, "steps": STEPS, "shuffle": True, "log_every": 3}
    write_mlp(features=131, model=model, train=schedule, checkpoint={"every_steps": 17, "keep": 2})


def results():
    return weights(), [(line["step"], line["epoch"]) for line in log()], summary()["metrics"]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("unbroken"))
        write_noisy_job()
        train(LAYOUT)
        return results()


def assert_as_unbroken(unbroken):
    variables, lines, metrics = results()
    assert_same_bits(variables, unbroken[0])
    assert lines == unbroken[1]
    assert metrics["val_loss"] == unbroken[2]["val_loss"]
    assert sorted(os.listdir(RUN / "checkpoints")) == ["step-289", f"step-{STEPS}"]


def is_saving():
    return any(RUN.glob("checkpoints/.*.partial"))


def freeze_in_a_save(process, victim):
    """Leave the victim stopped, at a moment when a checkpoint is half written."""
    while True:
        assert process.poll() is None, "the job ended before we could catch it saving"
        if is_saving():
            os.kill(victim, signal.SIGSTOP)
            if is_saving():
                return
            os.kill(victim, signal.SIGCONT)
        time.sleep(0.0005)


# The first fifteen seeds pair each rank with each moment.
@pytest.mark.parametrize(
    "seed", [*(pytest.param(seed, marks=pytest.mark.short) for seed in range(15)), *range(15, 50)]
)
def test_a_rank_is_killed_and_the_bits_are_the_same(seed, host, unbroken):
    chance = random.Random(seed)
    rank, moment = seed % 3, ["start", "step", "save", "step", "save"][seed % 5]
    write_noisy_job()
    process = launch(host, f"{LAYOUT} --restarts 1")
    victim = await_process(host, "rankflow", rank)
    if moment == "start":
        until = time.monotonic() + chance.uniform(0, 0.2)
        wait_until(lambda: time.monotonic() > until or logged_step())
    else:
        step = chance.randrange(1, STEPS // 2)
        wait_until(lambda: logged_step() >= step)
        time.sleep(chance.uniform(0, 0.003))
    if moment == "save":
        freeze_in_a_save(process, victim)
    os.kill(victim, signal.SIGKILL)

    errors = finish(process).stderr
    assert errors.count("killed by signal 9") == errors.count("restart 1 of 1") == 1
    assert NAMES[rank] in errors
    assert_as_unbroken(unbroken)
    assert_nothing_left(host)


@pytest.mark.parametrize(
    "call", ["MPI_Init_thread", "MPI_Comm_idup", "MPI_Ibarrier", "MPI_Finalize"]
)
def test_a_rank_is_killed_at_the_edges_of_the_job(call, host, unbroken):
    write_noisy_job()
    result = finish(launch(host, f"{LAYOUT} --restarts 1", ambush(call, 2, signal.SIGKILL)))
    assert f"{NAMES[2]}0) was killed by signal 9" in result.stderr
    assert_as_unbroken(unbroken)
    assert_nothing_left(host)


@pytest.mark.parametrize(("name", "rank"), [("mpirun", None), ("rankflow-keeper", 1)])
def test_mpirun_or_a_keeper_is_killed(name, rank, host, unbroken):
    write_noisy_job()
    process = launch(host, f"{LAYOUT} --restarts 1")
    victim = await_process(host, name, rank)
    wait_until(lambda: logged_step() > 40)
    os.kill(victim, signal.SIGKILL)
    keeper = "rank 1 " if OPEN_MPI else "was killed by signal 9"  # Hydra gives only a process id
    assert (keeper if rank else "mpirun was killed") in finish(process).stderr
    assert_as_unbroken(unbroken)
    assert_nothing_left(host)


def test_restarts_run_out(host):
    write_mlp()
    process = launch(host, f"{LAYOUT} --restarts 2 {ENDLESS}")
    killed = []
    for _ in range(3):
        wait_until(lambda: (RUN / "ranks.json").exists() and pids()[1] not in killed)
        killed.append(pids()[1])
        os.kill(killed[-1], signal.SIGKILL)
    errors = finish(process, 1).stderr
    assert errors.count(NAMES[1]) == 3 and errors.count("rankflow: restart ") == 2
    assert_nothing_left(host)


def test_a_stop_between_a_fault_and_its_restart_asks_to_be_requeued(host):
    write_mlp()
    process = launch(host, f"{LAYOUT} --restarts 2 {ENDLESS}")
    killed = []
    for _ in range(2):  # the second restart comes after a pause
        wait_until(lambda: (RUN / "ranks.json").exists() and pids()[1] not in killed)
        mpirun = await_process(host, "mpirun")
        killed.append(pids()[1])
        os.kill(killed[-1], signal.SIGKILL)
    wait_until(lambda: not is_alive(mpirun))
    process.send_signal(signal.SIGUSR1)
    finish(process, 75)
    assert_nothing_left(host)


def test_max_time_covers_all_attempts(host):
    write_mlp()
    env = ambush("MPI_Init_thread", 1, signal.SIGSTOP)  # the first attempt takes over 5 s
    finish(launch(host, f"{LAYOUT} --restarts 1 --timeout 3 train.max_time=4 {ENDLESS}", env), 75)
    assert summary()["global_step"] == 1


def test_a_full_disk_is_not_tried_again(host):
    write_noisy_job()
    RUN.mkdir(parents=True)
    host.run(0, "mount", "-t", "tmpfs", "-o", "size=600k", "none", RUN)
    result = finish(launch(host, f"{LAYOUT} --restarts 3"), 1)
    assert_one_message(result, "No space left")


@pytest.mark.parametrize("with_mpirun", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_a_killed_launcher_leaves_nothing(seed, with_mpirun, host):
    write_mlp()
    process = launch(host, f"{LAYOUT} {ENDLESS}")
    mpirun = await_process(host, "mpirun")
    if seed:
        for rank in range(3):
            await_process(host, "rankflow", rank)
        time.sleep(random.Random(seed).uniform(0, 0.3))
    else:
        wait_until(logged_step)
        os.kill(pids()[2], signal.SIGSTOP)
    if with_mpirun:
        os.kill(mpirun, signal.SIGKILL)
    process.kill()
    finish(process, None)
    wait_until(lambda: not host.processes(0))
    assert_nothing_left(host)
