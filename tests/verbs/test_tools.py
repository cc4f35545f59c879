"""`rankflow bench` and `rankflow doctor` on a verbs device."""

import json

import pytest
from harness import RANKFLOW
from machine import words


@pytest.mark.parametrize("benchmark", ["pushpull", "p2p --all-pairs --workers 3"])
def test_a_benchmark_gets_its_payloads_through(machine, benchmark):
    flags = "--transport verbs --size 256K --iters 3"
    result = machine.run(f"{words(RANKFLOW)} bench {benchmark} {flags}")
    assert " verbs on " in result.stderr


def test_doctor_sees_the_ports_as_they_are(cabled):
    cabled.run("ip link set veth2 mtu 1500")
    result = cabled.run(words(RANKFLOW, "doctor", "--ib-dev", "rxe2", "--json"), status=1)
    report = json.loads(result.stdout)
    ports = {port["device"]: port for port in report["machines"][0]["rdma_ports"]}
    seen = {name: (port["state"], port["interface"], port["mtu"]) for name, port in ports.items()}
    assert seen == {
        "rxe0": ("active", "dummy0", 4096),
        "rxe1": ("active", "veth1", 4096),
        "rxe2": ("active", "veth2", 1024),
    }
    assert "mtu" in [problem["id"] for problem in report["problems"]]
