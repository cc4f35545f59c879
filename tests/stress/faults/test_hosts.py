"""Three hosts that train over TCP."""

import json
import os
import re
import shutil
import signal
import time
from pathlib import Path

import pytest
from harness import OPEN_MPI, RANKFLOW, finish
from mishaps import LAYOUT, NAMES, PROMPTLY, assert_nothing_left, launch
from training import (
    ENDLESS,
    RUN,
    assert_one_message,
    assert_same_bits,
    checkpoint_steps,
    classes,
    is_alive,
    logged_step,
    pids,
    summary,
    train,
    wait_until,
    weights,
    write_h5,
    write_mlp,
)

SPREAD = f"{LAYOUT} --hostfile hostfile"


def bytes_received(hosts, host):
    link = json.loads(hosts.run(host, "ip", "-json", "-stats", "link", "show", "eth0").stdout)
    return link[0]["stats64"]["rx"]["bytes"]


@pytest.mark.short
def test_the_bits_are_those_of_one_host(hosts):
    write_mlp(features=131, units=257)
    finish(launch(hosts, SPREAD))
    assert [rank["host"] for rank in json.loads((RUN / "ranks.json").read_text())] == hosts.names
    for worker in (0, 1):
        assert bytes_received(hosts, worker) > 39 * 4 * 131 * 257  # the weights of each step
    assert bytes_received(hosts, 2) > 3 * 103 * 4 * (131 + 257)  # each example's factors
    train(f"{LAYOUT} --out together")
    assert_same_bits(weights(), weights("together"))
    assert not list(RUN.glob(".probe-*"))


def test_a_signal_saves_and_stops(hosts):
    write_mlp()
    process = launch(hosts, f"{SPREAD} {ENDLESS}")
    wait_until(logged_step)
    process.terminate()
    assert "mpirun" not in finish(process, 75).stderr
    assert checkpoint_steps()[-1] == summary()["global_step"]


@pytest.mark.parametrize("rank", [0, 1, pytest.param(2, marks=pytest.mark.short)])
def test_a_killed_rank_is_named_with_its_host(rank, hosts):
    write_mlp()
    process = launch(hosts, f"{SPREAD} {ENDLESS}")
    wait_until(logged_step)
    os.kill(pids()[rank], signal.SIGKILL)
    assert_one_message(finish(process, 1), f"{NAMES[rank]}{rank}) was killed by signal 9")
    wait_until(lambda: not any(hosts.processes(host) for host in range(3)))


@pytest.mark.parametrize("host", [1, 2])
def test_a_cut_link_ends_the_job(host, hosts):
    write_mlp()
    process = launch(hosts, f"{SPREAD} --timeout 3 {ENDLESS}")
    wait_until(logged_step)
    hosts.cut(host)
    began = time.monotonic()
    process.wait(PROMPTLY + 7)  # the host has so long to answer a probe
    print(f"ended {time.monotonic() - began:.1f} s after the cut")
    result = finish(process, 1)
    result.stderr, _, last = result.stderr.rpartition("rankflow: ")
    assert_one_message(result, f"rankflow: {NAMES[host]}{host}) has been silent for 3 s")
    assert last == f"node{host} does not answer, so the job has lost {NAMES[host]}{host})\n"
    wait_until(lambda: not any(map(is_alive, pids())))  # beyond the cut too
    # The idle daemon's folder, in what would be that host's own /tmp.
    for folder in [f"ompi.node{host}.0", *(f"prted.{pid}" for pid in hosts.processes(host))]:
        shutil.rmtree(Path("tmp", folder), ignore_errors=True)
    assert_nothing_left(hosts)


@pytest.mark.short
def test_a_restart_goes_on_once_the_link_is_back(hosts):
    write_mlp(checkpoint={"every_steps": 50})
    flags = "train.epochs=null train.steps=1000 train.log_every=5"
    process = launch(hosts, f"{SPREAD} --timeout 3 --restarts 3 {flags}")
    wait_until(checkpoint_steps)
    hosts.cut(2)
    wait_until(lambda: not is_alive(pids()[0]))
    hosts.mend(2)
    assert "resuming from step" in finish(process).stderr
    train(f"{LAYOUT} {flags} --out unbroken")
    assert_same_bits(weights(), weights("unbroken"))


def test_a_host_that_cannot_be_reached_at_first_is_not_tried_again(hosts):
    write_mlp()
    Path("hostfile").write_text(Path("hostfile").read_text().replace("node2", "node7"))
    result = finish(launch(hosts, f"{SPREAD} --restarts 3"), 1)
    assert result.stderr.count("no route to node7") == 1


@pytest.mark.parametrize("resumes", [False, True])
def test_the_run_folder_must_be_shared(resumes, hosts):
    write_mlp()
    Path("runs").mkdir()
    if resumes:
        train("train.steps=3")
    hosts.run(2, "mount", "-t", "tmpfs", "none", "runs")
    result = finish(launch(hosts, f"{SPREAD} --restarts 1"), 2)
    assert_one_message(result, "runs/job must be on a shared file system", f"{NAMES[2]}2)")
    assert checkpoint_steps() == [3] * resumes


@pytest.mark.parametrize("what", ["binaries", "configs", "data"])
def test_a_host_with_a_stale_copy(what, hosts):
    write_mlp()
    path = {"binaries": RANKFLOW, "configs": Path("job.yaml"), "data": Path("train.h5")}[what]
    if what == "data":
        write_h5("stale", classes(103, seed=9))
    else:
        content = path.read_bytes()
        stale = content + b"\0" if what == "binaries" else content.replace(b"0.01", b"0.02")
        Path("stale").write_bytes(stale)
        Path("stale").chmod(0o755)
    hosts.run(1, "mount", "--bind", "stale", path)
    result = finish(launch(hosts, SPREAD), 2)
    assert_one_message(result, f"the ranks have different {what}", "rank 1, on node1")
    assert not RUN.exists()


@pytest.mark.skipif(not OPEN_MPI, reason="MPICH's ranks listen through UCX or libfabric")
def test_on_one_host_only_mpirun_listens(host):
    write_mlp()
    process = launch(host, f"{LAYOUT} {ENDLESS}")
    wait_until(logged_step)
    sockets = host.run(0, "ss", "--listening", "--tcp", "--udp", "--processes", "-H").stdout
    assert set(re.findall(r'\(\("(.*?)"', sockets)) in ({"mpirun"}, {"prterun"}), sockets
    process.terminate()
    finish(process, 75)


def test_shm_is_refused_between_hosts(hosts):
    write_mlp()
    result = finish(launch(hosts, f"{SPREAD} --transport shm"), 2)
    assert "shm cannot reach from" in result.stderr
