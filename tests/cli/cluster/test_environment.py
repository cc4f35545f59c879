"""What a job finds around it: launchers, CPU quotas, limits, and MPI's level of threads."""

import json
import os
import re

import pytest
from harness import BUILD, MPIRUN, MPIRUN_ENVIRONMENT, OPEN_MPI, RANKFLOW, rankflow, run
from hosts import Hosts, with_cpu_quota
from training import RUN, assert_one_message, command, summary, train, write_mlp

CORES = sorted(os.sched_getaffinity(0))
ONE_STEP = "train.steps=1"
OTHER_MPI = (
    {"PMI_RANK": "0", "PMI_SIZE": "3"}
    if OPEN_MPI
    else {"OMPI_COMM_WORLD_RANK": "0", "OMPI_COMM_WORLD_SIZE": "3"}
)
SRUN = {"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "3"}


@pytest.mark.parametrize(
    "env", [OTHER_MPI, SRUN, {"FLUX_TASK_RANK": "0", "FLUX_JOB_SIZE": "3"}], ids=" ".join
)
def test_ranks_that_mpi_does_not_join_do_not_each_train_alone(env):
    write_mlp()
    result = train(env=env, status=1)
    assert_one_message(result, "3 ranks were started, but each is alone", "mpirun of ", *env)
    assert not RUN.exists()


def test_only_the_first_task_of_srun_with_a_terminal_runs():
    write_mlp()
    result = train(env=SRUN | {"SLURM_PROCID": "1", "SLURM_PTY_PORT": "1"}, status=1)
    assert "each is alone" in result.stderr and not RUN.exists()


@pytest.mark.parametrize(
    "env",
    [
        {"SLURM_PROCID": "0", "SLURM_NTASKS": "3"},
        SRUN | {"SLURM_STEP_NUM_TASKS": "1"},
        SRUN | {"SLURM_PTY_PORT": "1"},
    ],
    ids=["sbatch", "one task", "srun --pty"],
)
def test_a_command_that_slurm_runs_once_starts_its_own_ranks(env):
    write_mlp()
    train(f"--workers 2 {ONE_STEP}", env=env)
    assert summary()["workers"] == 2


def version_1(group, quota):
    return {f"cpu/{group}cpu.cfs_quota_us": quota, f"cpu/{group}cpu.cfs_period_us": 50000}


@pytest.mark.skipif(len(CORES) < 2, reason="needs two cores")
@pytest.mark.parametrize(
    ("membership", "files", "threads"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "150000 100000"}, 1),
        ("0::/a", {"a/cpu.max": "100000 50000", "b/cpu.max": "1000 100000"}, 2),
        ("3:cpuacct,cpu:/a/b", version_1("a/b/", -1) | version_1("a/", 20000), 1),
        ("3:cpu,cpuacct:/docker/unmounted", version_1("", 50000), 1),
        ("3:cpuset:/a\n2:cpu:/", version_1("a/", 50000) | version_1("", -1), len(CORES)),
    ],
)
def test_threads_keep_within_a_cpu_quota(membership, files, threads):
    write_mlp()
    result = run(*with_cpu_quota(files, membership), RANKFLOW, *command(ONE_STEP))
    assert re.search(r"(\d+) threads?", result.stderr)[1] == str(threads)


def test_more_threads_than_cores_are_pointed_out():
    write_mlp()
    result = run("taskset", "-c", CORES[0], RANKFLOW, *command(f"--threads 3 --quiet {ONE_STEP}"))
    assert "3 threads will take turns on the 1 core" in result.stderr


@pytest.mark.skipif(not OPEN_MPI, reason="sets Open MPI's transports")
def test_the_limit_on_open_files_is_raised_before_mpi_starts():
    """A program of the library, which has no launcher to do it. MPI_Init alone needs more."""
    over_tcp = MPIRUN_ENVIRONMENT | {"OMPI_MCA_btl": "self,tcp"}
    program = ("prlimit", "--nofile=12:", BUILD / "examples/data_parallel")
    with Hosts(1) as hosts:
        hosts.run(0, *MPIRUN, "-n", 2, *program, env=over_tcp)


@pytest.mark.parametrize(
    ("library", "level"),
    [
        ("Open MPI v4.1.6, package", "MULTIPLE"),
        ("Open MPI v5.0.3, package", "MULTIPLE"),
        ("Open MPI v4.1.7, package", "SERIALIZED"),
        ("Open MPI v5.0.11, package", "SERIALIZED"),
    ],
)
def test_an_mpi_that_ignores_the_serialized_level_is_asked_for_more(library, level, monkeypatch):
    monkeypatch.delenv("OMPI_MCA_pml", raising=False)
    env = {"LD_PRELOAD": str(BUILD / "tests/support/shims/machine.so"), "FAKE_MPI": library}
    (machine,) = json.loads(rankflow("doctor", "--json", env=env, status=None).stdout)["machines"]
    assert machine["mpi_thread_level"] == f"MPI_THREAD_{level}"
