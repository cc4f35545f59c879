"""What a rank opens in a larger job, and when TCP gets flow control."""

import signal
from pathlib import Path

import pytest
from harness import BUILD, OPEN_MPI, RANKFLOW, finish, start
from hosts import Hosts, count_connections, write_adapter
from training import ENDLESS, command, logged_step, pids, wait_until, write_mlp


@pytest.mark.skipif(not OPEN_MPI, reason="counts Open MPI's connections")
def test_a_worker_does_not_connect_to_every_other():
    """Its peers are the server, rank 0, two in the heartbeats' ring and those in MPI's trees."""
    write_mlp(train={"batch_size": 15})
    with Hosts(8, slots=2) as hosts:
        flags = command(f"--workers 15 --ps 1 --threads 1 --hostfile hostfile {ENDLESS}")
        job = start(*hosts.on(0), RANKFLOW, *flags, env=hosts.env)
        wait_until(logged_step)
        counts = [count_connections(pid) for pid in pids()]
        job.send_signal(signal.SIGUSR1)
        finish(job, status=75)
    assert counts[-1] >= 14  # the server does reach all ranks on other hosts
    assert max(counts[1:-1]) <= 8, counts


def test_a_port_that_is_down_leaves_flow_control_on():
    write_mlp(features=300, units=300)
    write_adapter("down", "1: DOWN")
    write_adapter("up")

    def bytes_sent(hosts, name, **env):
        """Flow control sends the same tensors in other messages, and credits too."""
        shim = f"LD_PRELOAD={BUILD}/tests/support/shims/wire.so"
        flags = command(f"--ps 1 --transport mpi --hostfile hostfile train.steps=1 --out {name}")
        hosts.run(0, "env", shim, RANKFLOW, *flags, env=env | {"WIRE_COUNT": name})
        return sum(map(int, Path(f"{name}.1").read_text().split()))

    with Hosts(2) as hosts:
        unpaced = bytes_sent(hosts, "a", SYSFS_PATH="down", RANKFLOW_PACING="off")
        assert bytes_sent(hosts, "b", SYSFS_PATH="down") != unpaced
        unpaced = bytes_sent(hosts, "c", SYSFS_PATH="up", RANKFLOW_PACING="off")
        assert bytes_sent(hosts, "d", SYSFS_PATH="up") == unpaced
