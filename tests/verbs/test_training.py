"""`rankflow train` over verbs: what it computes, what it chooses, and how it fails."""

import json
import re
import shutil

import numpy as np
import pytest
from harness import BUILD, RANKFLOW, ROOT, run
from machine import mpirun, words
from training import (
    ENDLESS,
    assert_same_bits,
    command,
    summary,
    tally,
    weights,
    write_mlp,
    write_tally,
)

VERBS = "--transport verbs"
TINY = "train.steps=3"
DROP_FULL_PACKETS = """for i in 1 2; do
    tc qdisc add dev veth$i root tbf rate 10gbit burst 1500 limit 1mb
done"""


def train(flags, program=RANKFLOW):
    return words(program, *command(flags))


def on_host(name, script, has_device=True):
    """A rank's command that makes it believe that it is on a host of its own."""
    hide = "" if has_device else "mount -t tmpfs none /dev/infiniband; "
    return "exec " + words("unshare", "-um", "bash", "-c", f"hostname {name}; {hide}exec {script}")


def keep_only(i):
    """A script that hides all devices but rxeI, in a mount namespace."""
    return f"""for d in /sys/class/infiniband_verbs/uverbs*; do
        [[ $(<$d/ibdev) == rxe{i} ]] || mount --bind /dev/null /dev/infiniband/${{d##*/}}
    done"""


def across_the_cable(flags, first="", second=""):
    """A worker on rxe1 and a server on rxe2."""
    ends = f"--ib-dev rxe1 {first}", f"--ib-dev rxe2 {second}"
    return mpirun(*(f"exec {train(f'--ps 1 {VERBS} {flags} {end}')}" for end in ends))


def messages(result, containing):
    lines = result.stderr.splitlines()
    return [line for line in lines if line.startswith("rankflow: ") and containing in line]


def the_error(result, *parts):
    (error,) = messages(result, parts[0])
    for part in parts:
        assert part in error
    return error


def each_error(result, *parts):
    """For a fault at both ends of a link. The second rank speaks too if it is not ended in time."""
    errors = messages(result, parts[0])
    assert len(errors) in (1, 2), result.stderr
    assert all(part in error for part in parts for error in errors), errors
    return errors


# ---- Results ----


@pytest.mark.short
def test_sync_gives_the_bits_of_mpi_and_its_tensors_pass_through_the_device(machine):
    steps, features, units = 6, 128, 128
    write_mlp(features=features, units=units)
    flags = f"--workers 2 --ps 1 train.steps={steps} --transport"
    quiet = machine.count_during(lambda: machine.run(train(f"{flags} mpi --out mpi")))
    busy = machine.count_during(lambda: machine.run(train(f"{flags} verbs --out verbs")))
    assert_same_bits(weights("verbs"), weights("mpi"))
    assert summary("verbs")["transport"] == "verbs"

    # In each step, each worker fetches the large kernel and returns its gradient.
    packets = steps * 2 * 2 * features * units * 4 // 4096
    names = [name for name in ("sent_pkts", "port_xmit_packets") if busy.get(name)]
    if not names and not machine.guest:
        pytest.skip("the bits agree, but this adapter does not count what it sends to itself")
    assert busy[names[0]] >= packets > 10 * quiet[names[0]]


@pytest.mark.short
def test_async_visits_every_example_once_an_epoch(machine):
    write_tally(80, batch_size=8, epochs=2)
    machine.run(train(f"--workers 2 --ps 2 --mode async {VERBS}"))
    np.testing.assert_allclose(tally(), 2 / 4, rtol=1e-6)


def test_workers_that_share_a_host_give_the_same_bits_when_only_their_sum_crosses(guest):
    write_mlp(features=64, units=64)
    guest.run(train(f"--workers 4 --ps 1 --transport mpi {TINY} --out mpi"))
    rank = train(f"--ps 1 {TINY} --out verbs")
    guest.run(mpirun(*(on_host(name, rank) for name in "aabbc")))
    assert summary("verbs")["transport"] == "shm+verbs"
    assert_same_bits(weights("verbs"), weights("mpi"))


def test_run_gives_tensorflows_result(machine):
    shutil.copytree(ROOT / "tests/data/tf_samples/mlp_adam_two_servers", "case")
    flags = "--ps 2 --init init --target train --steps 20 --feed x=case/x.npy --feed y=case/y.npy"
    result = machine.run(
        words(RANKFLOW, "run", "case/graph.pb", *f"{flags} --fetch out/loss --json {VERBS}".split())
    )
    assert messages(result, " verbs on ")
    loss = json.loads(result.stdout)["out/loss"]["values"]
    np.testing.assert_allclose(loss, np.load("case/expected.npz")["loss"], 2e-4, 2e-5)


def test_training_gives_the_same_bits_when_packets_are_lost(cabled):
    write_mlp(features=128, units=128)
    cabled.run(train("--workers 1 --ps 1 --transport mpi --out mpi"))
    cabled.run("for i in 1 2; do tc qdisc add dev veth$i root netem loss 1%; done")
    counted = cabled.count_during(lambda: cabled.run(across_the_cable("--out verbs")))
    assert counted["completer_retry_err"] + counted["rcvd_seq_err"] > 0
    assert_same_bits(weights("verbs"), weights("mpi"))


# ---- Choices ----


def test_the_ends_take_the_smaller_mtu_and_routable_gids_wherever_those_are_listed(cabled):
    cabled.run(
        """
        ip link set veth2 mtu 1500
        ip address del 198.18.1.2/24 dev veth2
        ip address add 198.19.7.2/24 dev veth2
        ip address add 198.18.1.2/24 dev veth2
        ip route replace 198.18.1.1 dev veth2 table 102
        """
    )
    write_mlp(features=64, units=64)
    result = cabled.run(across_the_cable(TINY))
    assert messages(result, " verbs on ") == [
        "rankflow: rank 0 uses verbs on rxe1 port 1, GID 1 (RoCE v2, 198.18.1.1), MTU 1024",
        "rankflow: rank 1 uses verbs on rxe2 port 1, GID 2 (RoCE v2, 198.18.1.2), MTU 1024",
    ]


def test_the_flags_are_obeyed(guest):
    write_mlp()
    flags = "--ib-dev rxe0 --ib-port 1 --gid-index 0 --mtu 512 --sl 3 --tclass 104"
    result = guest.run(train(f"--workers 2 {VERBS} {flags} {TINY}"))
    the_error(result, "ranks 0 to 1 use verbs on rxe0 port 1, GID 0 (RoCE v2, fe80::", "MTU 512")


def test_auto_uses_verbs_between_hosts_that_both_have_a_device(guest):
    write_mlp()
    rank = train(f"--ps 1 {TINY}")
    result = guest.run(mpirun(on_host("a", rank), on_host("b", rank, False), on_host("c", rank)))
    assert summary()["transport"] == "mpi+verbs"
    the_error(result, "using mpi where", "rank 1 (worker 1, on b): no RDMA device found")
    assert [line.split()[2] for line in messages(result, " uses verbs on rxe0")] == ["0", "2"]


@pytest.mark.parametrize(("may_pass_it", "transport"), [(False, "mpi"), (True, "verbs")])
def test_auto_takes_verbs_only_where_enough_memory_can_be_locked(guest, may_pass_it, transport):
    write_mlp(features=512, units=512)
    rank = ("" if may_pass_it else "setpriv --bounding-set -ipc_lock ") + train(f"--ps 1 {TINY}")
    result = guest.run("ulimit -l 1024; " + mpirun(on_host("a", rank), on_host("b", rank)))
    assert summary()["transport"] == transport
    if not may_pass_it:
        the_error(result, "using mpi where", "locked memory is 1.0 MiB", "ulimit -l unlimited")


def test_only_ranks_that_exchange_tensors_hold_queue_pairs(guest):
    """Each worker has the server, and rank 0, which asks every rank about its memory."""
    write_mlp()
    job = mpirun(*[f"exec {train(f'--ps 1 {VERBS} {ENDLESS}')}"] * 6)
    look = "rdma resource show qp; kill -USR1 $job"
    listed = guest.run(interrupted(job, look), status=75).stdout
    links = 5 + 4  # of the 15 that there could be
    assert listed.count(" type RC ") == links * 2 * 2  # two queue pairs at each end


def without_rxe0(script):
    hide = """for d in /sys/class/infiniband_verbs/uverbs*; do
        [[ $(<$d/ibdev) != rxe0 ]] || mount --bind /dev/null /dev/infiniband/${d##*/}
    done"""
    return words("unshare", "-m", "bash", "-c", f"{hide}; {script}")


def test_ranks_spread_over_equal_ports_unless_those_cannot_reach_each_other(cabled):
    write_mlp()
    job = train(f"--workers 2 {VERBS} --timeout 30 {TINY} --out")
    result = cabled.run(without_rxe0(f"{job} spread"))
    the_error(result, "rank 0 uses verbs on rxe1")
    the_error(result, "rank 1 uses verbs on rxe2")

    cabled.run("for i in 1 2; do tc qdisc add dev veth$i root netem loss 100%; done")
    result = cabled.run(without_rxe0(f"{job} gathered"))
    the_error(result, "using one port on each host", "rxe1 port 1", "rxe2 port 1")
    the_error(result, "ranks 0 to 1 use verbs on rxe1")
    assert_same_bits(weights("gathered"), weights("spread"))


def test_auto_leaves_the_device_alone_within_a_host(machine):
    write_mlp()
    assert "verbs on" not in machine.run(train(f"--workers 2 {TINY}")).stderr
    assert summary()["transport"] == "shm"


def test_auto_says_so_when_a_link_fails_its_probe(cabled):
    cabled.run(DROP_FULL_PACKETS)
    write_mlp()
    rank = train(f"--ps 1 --timeout 30 {TINY}")
    only = [f"bash -c {words(f'{keep_only(i)}; exec {rank}')}" for i in (1, 2)]
    ranks = [on_host("a", only[0]), on_host("b", only[1])] * 2  # of which two do not probe
    result = cabled.run(mpirun(*ranks))
    the_error(result, "using mpi where", "probe", "rxe1 port 1", "rxe2 port 1")
    assert summary()["transport"] == "mpi+shm"


# ---- Faults at start-up ----


def test_a_build_without_libibverbs_says_so(machine):
    write_mlp()
    program = BUILD / "tests/verbs/rankflow-without-verbs"
    the_error(run(program, *command(f"--workers 2 {VERBS}"), status=2), "built without libibverbs")


@pytest.mark.short
def test_one_rank_without_a_device_stops_the_job(guest):
    write_mlp()
    rank = train(VERBS)
    result = guest.run(mpirun(on_host("a", rank), on_host("b", rank, False)), status=2)
    the_error(result, "no RDMA device found", "rank 1 (worker 1, on b)")


@pytest.mark.parametrize(
    ("flag", "complaint"),
    [
        ("--ib-dev mlx5_9", "there is no RDMA device mlx5_9, only rxe0 port 1"),
        ("--pkey 0x8001", "rxe0 port 1 has no partition key 0x8001"),
        ("--gid-index 9", "rxe0 port 1 has no GID 9, only GID 0 (RoCE v2, fe80:"),
    ],
)
def test_hardware_that_is_not_there_is_refused(guest, flag, complaint):
    write_mlp()
    the_error(guest.run(train(f"--workers 2 {VERBS} {flag}"), status=2), complaint)


def test_a_port_that_is_down_is_named(cabled):
    write_mlp()
    cabled.run("ip link set veth2 down")
    the_error(cabled.run(across_the_cable(""), status=2), " port 1 is down", "verbs on rank ")


def test_gids_that_cannot_talk_are_both_named(cabled):
    write_mlp()
    result = cabled.run(across_the_cable("", "--gid-index 0", "--gid-index 1"), status=1)
    ends = "rxe1 port 1, GID 0 (RoCE v2, fe80:", "rxe2 port 1, GID 1 (RoCE v2, 198.18.1.2)"
    each_error(result, "no GIDs of one kind", "rank 0 (worker 0", "rank 1 (ps 0", *ends)


def test_a_switch_that_drops_full_packets_shows_at_start_up_and_a_lower_mtu_cures_it(cabled):
    write_mlp()
    cabled.run(DROP_FULL_PACKETS)
    result = cabled.run(across_the_cable("--timeout 30"), status=1)
    each_error(result, "start-up probe", "rxe1 port 1", "rxe2 port 1")
    cabled.run(across_the_cable(f"--mtu 1024 {TINY}"))


def test_too_little_locked_memory_is_reported_with_what_is_needed(guest):
    write_mlp(features=512, units=512)

    def limited(kibibytes):
        job = train(f"--workers 1 --ps 1 {VERBS} {TINY}")
        return f"ulimit -l {kibibytes}; setpriv --bounding-set -ipc_lock {job}"

    result = guest.run(limited(256), status=1)
    warning, *errors = messages(result, "locked memory is 256.0 KiB")
    assert "only a small model will fit" in warning
    error = errors[0]
    assert "rank " in error and "ulimit -l unlimited" in error
    needed = float(re.search(r"needs at least ([\d.]+) MiB", error)[1])
    assert 2 <= needed <= 2.5  # the large kernel, and its gradient
    guest.run(limited(8192))


def test_a_low_soft_limit_on_locked_memory_is_raised(guest):
    write_mlp(features=512, units=512)
    job = train(f"--workers 1 --ps 1 {VERBS} {TINY}")
    result = guest.run(f"ulimit -S -l 64; setpriv --bounding-set -ipc_lock {job}")
    assert not messages(result, "locked memory")


# ---- Faults while running ----


def interrupted(job, fault):
    """A script that does `fault` once the job has logged a step, and prints the seconds left."""
    return f"""
        {job} & job=$!
        until [[ -s runs/job/metrics.jsonl ]]; do kill -0 $job; sleep 0.5; done
        {fault}
        SECONDS=0 status=0
        wait $job || status=$?
        echo $SECONDS
        exit $status
    """


@pytest.mark.short
def test_a_cut_cable_ends_the_job_in_time_with_the_peer_and_the_status(cabled):
    write_mlp()
    cut = "for i in 1 2; do tc qdisc add dev veth$i root netem loss 100%; done"
    result = cabled.run(interrupted(across_the_cable(f"--timeout 30 {ENDLESS}"), cut), status=1)
    each_error(result, "transport retry counter exceeded", "rank 0 (worker 0", "rank 1 (ps 0")
    assert int(result.stdout.split()[-1]) < 30


def test_a_dead_peer_is_named_even_where_the_launcher_lets_the_others_live(cabled):
    write_mlp()
    job = across_the_cable(f"--timeout 30 {ENDLESS}").replace("mpirun", "mpirun --enable-recovery")
    kill = """kill -KILL $(sed -n 's/.*"ps".*"pid": \\([0-9]*\\).*/\\1/p' runs/job/ranks.json)"""
    result = cabled.run(interrupted(job, kill), status=None)
    assert messages(result, "rank 1 (ps 0"), result.stderr
    assert int(result.stdout.split()[-1]) < 45
