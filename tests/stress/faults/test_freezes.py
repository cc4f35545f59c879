"""SIGSTOP of a rank at any stage, and requests to stop at awkward moments."""

import os
import signal
import time

import pytest
from harness import MPIRUN, MPIRUN_ENVIRONMENT, RANK_VARIABLE, RANKFLOW, finish, start
from mishaps import (
    LAYOUT,
    LIBRARY,
    NAMES,
    PROMPTLY,
    ambush,
    assert_nothing_left,
    await_process,
    launch,
)
from training import (
    ENDLESS,
    RUN,
    assert_one_message,
    checkpoint_steps,
    logged_step,
    pids,
    start_training,
    summary,
    train,
    wait_until,
    write_mlp,
)

OWN_MPIRUN = (*MPIRUN, "-n", 3)


def assert_ends_promptly(process, *message):
    began = time.monotonic()
    result = finish(process, 1)
    assert time.monotonic() - began < PROMPTLY
    result.stdout = ""  # a job may have printed its result before it froze
    assert_one_message(result, *message)
    return result


@pytest.mark.short
@pytest.mark.parametrize("mode", ["sync", "async"])
@pytest.mark.parametrize("rank", range(3))
def test_in_training(rank, mode, host):
    write_mlp()
    process = launch(host, f"{LAYOUT} --timeout 3 --mode {mode} {ENDLESS}")
    wait_until(logged_step)
    os.kill(pids()[rank], signal.SIGSTOP)
    result = assert_ends_promptly(
        process, f"rankflow: {NAMES[rank]}", "silent for 3 s", "waited for"
    )
    assert "-----" not in result.stderr
    assert_nothing_left(host)


@pytest.mark.parametrize(
    "call", ["MPI_Init_thread", "MPI_Comm_idup", "MPI_Ibarrier", "MPI_Finalize"]
)
@pytest.mark.parametrize("rank", [0, 2])
def test_while_starting_or_finishing(rank, call, host):
    write_mlp()
    process = launch(host, f"{LAYOUT} --timeout 3", ambush(call, rank, signal.SIGSTOP))
    wait_until(lambda: not os.path.exists("armed"))
    assert_ends_promptly(process, f"rankflow: {NAMES[rank]}", "waited for")
    assert_nothing_left(host)


@pytest.mark.parametrize("call", ["MPI_Init_thread", "MPI_Ibarrier"])
def test_under_the_users_own_mpirun(call, host):
    write_mlp()
    env = MPIRUN_ENVIRONMENT | ambush(call, 1, signal.SIGSTOP)
    process = launch(host, "--ps 1 --timeout 3", env, before=OWN_MPIRUN)
    wait_until(lambda: not os.path.exists("armed"))
    assert_ends_promptly(process, f"rankflow: {NAMES[1]}")


def test_a_rank_that_never_arrives(host):
    write_mlp()
    late = ("sh", "-c", f'[ "${RANK_VARIABLE}" = 2 ] && exec sleep 1000; exec "$@"', "-")
    process = launch(host, "--ps 1 --timeout 3", MPIRUN_ENVIRONMENT, before=OWN_MPIRUN + late)
    await_process(host, "rankflow", 0)
    result = finish(process, 1)
    assert "waited 7 s for all ranks to start" in result.stderr


def test_a_frozen_mpirun(host):
    write_mlp()
    process = launch(host, f"{LAYOUT} --timeout 3 {ENDLESS}")
    wait_until(logged_step)
    os.kill(await_process(host, "mpirun"), signal.SIGSTOP)
    assert_ends_promptly(process, "mpirun has been frozen")
    assert_nothing_left(host)


def test_suspending_the_whole_job_is_no_fault(host):
    write_mlp()
    process = launch(host, f"{LAYOUT} --timeout 3 {ENDLESS}")
    wait_until(logged_step)
    everyone = host.processes(0)
    for pid in everyone:
        os.kill(pid, signal.SIGSTOP)
    time.sleep(7)
    for pid in everyone:
        os.kill(pid, signal.SIGCONT)
    step = logged_step()
    wait_until(lambda: logged_step() > step + 100 or process.poll() is not None)
    process.terminate()
    finish(process, 75)


def test_a_request_to_stop_before_main():
    write_mlp()
    process = start_training(ENDLESS, env={"LD_PRELOAD": LIBRARY, "AMBUSH": "constructor"})
    finish(process, 75)
    assert summary()["global_step"] == 1


@pytest.mark.parametrize("after", ["mpirun", "rankflow-keeper"])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGUSR1])
def test_a_request_to_stop_while_the_ranks_start(number, after, host):
    write_mlp()
    process = launch(host, f"{LAYOUT} --restarts 1 {ENDLESS}")
    await_process(host, after)
    process.send_signal(number)
    result = finish(process, 75)
    assert "Forwarding" not in result.stderr and "restart" not in result.stderr
    if (RUN / "summary.json").exists():
        assert checkpoint_steps()[-1] == summary()["global_step"]
    assert_nothing_left(host)


def test_a_frozen_keeper_holds_nothing_up(host):
    write_mlp()
    process = launch(host, f"{LAYOUT} train.epochs=100")
    await_process(host, "rankflow", 1)
    os.kill(await_process(host, "rankflow-keeper", 1), signal.SIGSTOP)
    finish(process)


def test_a_command_with_nothing_to_save_dies_of_the_signal(host):
    write_mlp()
    train()
    env = host.env | ambush("MPI_Comm_idup", 1, signal.SIGSTOP)
    process = start(*host.on(0), RANKFLOW, "eval", RUN, "--workers", 2, env=env)
    wait_until(lambda: not os.path.exists("armed"))
    process.terminate()
    assert finish(process, -signal.SIGTERM).stderr == ""
    assert_nothing_left(host)
