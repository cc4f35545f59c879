import tempfile

import pytest
from machine import TWO_DEVICES, Machine


@pytest.fixture(scope="session")
def started_machine():
    with Machine() as machine:
        yield machine


@pytest.fixture
def machine(started_machine, monkeypatch):
    """The machine, with an empty current folder that it shares with the test."""
    monkeypatch.chdir(tempfile.mkdtemp(dir=started_machine.folder))
    return started_machine


@pytest.fixture
def guest(machine):
    if not machine.guest:
        pytest.skip("it reconfigures devices, so it needs VERBS_MACHINE=guest")
    return machine


@pytest.fixture
def cabled(guest):
    """A guest that has rxe1 on veth1 and rxe2 on veth2 as well."""
    guest.run(TWO_DEVICES)
    yield guest
    guest.run(
        """
        rdma link delete rxe1; rdma link delete rxe2; ip link delete veth1
        ip rule add pref 0 lookup local; for pref in 11 12 100; do ip rule del pref $pref; done
        """
    )
