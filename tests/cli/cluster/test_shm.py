"""The shm transport in training. tests/ranks/channels.c has its conformance suite."""

import resource

import pytest
from training import assert_one_message, assert_same_bits, summary, train, weights, write_mlp


@pytest.mark.parametrize("servers", ["1", "colocated"])
def test_auto_picks_shm_and_gives_the_bits_of_mpi(servers):
    write_mlp(features=700, units=401)  # so the kernel is lent, in several pieces
    flags = f"--workers 2 --ps {servers} train.epochs=1"
    train(f"{flags} --transport mpi --out mpi")
    train(flags)
    assert (summary()["transport"], summary("mpi")["transport"]) == ("shm", "mpi")
    assert_same_bits(weights(), weights("mpi"))


def test_a_limit_on_shared_memory_is_reported():
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 30, 1 << 30))

    write_mlp()
    refused = train("--workers 2 --transport shm", status=2, preexec_fn=limit)
    assert_one_message(refused, "shm on rank 0", "`ulimit -f`")
    assert "using mpi within hosts" in train("--workers 2", preexec_fn=limit).stderr
    assert summary()["transport"] == "mpi"
