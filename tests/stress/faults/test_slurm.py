"""configs/slurm.sh under a real Slurm of one node, in a namespace that has only loopback."""

import os
import re
import shutil
import signal
import time
from pathlib import Path

import pytest
from harness import RANKFLOW, ROOT, run, start
from hosts import ENVIRONMENT, hold_namespaces, release
from training import (
    ENDLESS,
    assert_same_bits,
    command,
    logged_step,
    pids,
    summary,
    train,
    wait_until,
    weights,
    write_mlp,
)

CONFIG = """\
ClusterName=test
SlurmctldHost=localhost
SlurmUser=root
AuthType=auth/none
CredType=cred/none
AuthInfo=cred_expire=5
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
ReturnToService=2
MailProg=/bin/true
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd.log
NodeName=localhost CPUs=8
PartitionName=all Nodes=localhost Default=YES
"""
LAUNCHERS = {"mpirun": ("--workers 2 --ps 1", {}), "srun": ("--ps 1", {"RANKFLOW_SRUN": "pmix"})}


class Slurm:
    def __init__(self, holder, config):
        self.inside = ("nsenter", "--target", holder.pid, "--net", "--uts")
        self.env = ENVIRONMENT | {"SLURM_CONF": str(config), "RANKFLOW": str(RANKFLOW)}
        self.env["OMPI_MCA_oob_tcp_if_include"] = "lo"  # mpirun avoids one with two addresses

    def run(self, *words, env=None, **options):
        return run(*self.inside, *words, env=self.env | (env or {}), **options).stdout

    def submit(self, launcher, flags, *options):
        layout, env = LAUNCHERS[launcher]
        script = (ROOT / "configs/slurm.sh", *command(f"{layout} --threads 1 {flags}")[1:])
        words = ("sbatch", "--parsable", "--ntasks=3", "--output=output", *options, *script)
        return self.run(*words, env=env).strip()

    def show(self, job):
        return dict(re.findall(r"(\w+)=(\S*)", self.run("scontrol", "show", "job", job)))

    def await_end(self, job):
        wait_until(lambda: time.sleep(0.5) or self.show(job)["JobState"] in ("COMPLETED", "FAILED"))
        return self.show(job)


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    if not shutil.which("slurmctld", path=ENVIRONMENT["PATH"]):
        pytest.skip("Slurm is not installed")
    if os.geteuid() != 0:
        pytest.skip("slurmd needs root")
    folder = tmp_path_factory.mktemp("slurm")
    (folder / "slurm.conf").write_text(CONFIG.format(folder=folder))
    (folder / "cgroup.conf").write_text(
        "CgroupPlugin=cgroup/v1\n"
    )  # v2 needs systemd; neither is used
    holder = hold_namespaces("unshare", "--net", "--uts")
    cluster, daemons = Slurm(holder, folder / "slurm.conf"), []
    try:
        # Slurm resolves no name on a host whose only address is 127.0.0.1.
        setup = "hostname localhost && ip link set lo up && ip address add 10.77.0.1/32 dev lo"
        cluster.run("sh", "-c", setup)
        for name in ("slurmctld", "slurmd"):
            daemons.append(
                start(*cluster.inside, "sh", "-c", f"exec {name} -D 2>/dev/null", env=cluster.env)
            )
        wait_until(
            lambda: time.sleep(0.5) or "idle\n" in cluster.run("sinfo", "-ho%T", status=None)
        )
        yield cluster
    finally:
        release(holder)
        for daemon in daemons:
            daemon.communicate()


def output():
    return Path("output").read_text() if Path("output").exists() else ""


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_a_run_is_requeued_until_it_is_finished(launcher, slurm):
    write_mlp()
    job = slurm.await_end(slurm.submit(launcher, "train.steps=2 train.max_time=0.001"))
    assert (job["JobState"], job["Restarts"]) == ("COMPLETED", "1"), output()
    assert "Saved and stopped at step 1" in output() and "Finished at step 2" in output()
    assert (summary()["workers"], summary()["ps"]) == (2, 1)
    train("--workers 2 --ps 1 --threads 1 train.steps=2 --out unbroken")
    assert_same_bits(weights(), weights("unbroken"))


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_the_warning_of_the_time_limit_saves_and_requeues(launcher, slurm):
    write_mlp()
    job = slurm.submit(launcher, ENDLESS, "--time=2:30")
    try:
        wait_until(lambda: "resuming from step" in output())
    finally:
        slurm.run("scancel", job)
    saved = re.search(r"Saved and stopped at step (\d+)", output())[1]
    assert f"resuming from step {saved}" in output()


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_a_killed_rank_is_named_and_the_job_is_not_requeued(launcher, slurm):
    write_mlp()
    number = slurm.submit(launcher, f"--timeout 3 {ENDLESS}")
    wait_until(logged_step)
    os.kill(pids()[2], signal.SIGKILL)
    job = slurm.await_end(number)
    assert (job["JobState"], job["Restarts"]) == ("FAILED", "0")
    assert "rank 2 (ps 0, on localhost) was killed by signal 9" in output()
    print(output())
