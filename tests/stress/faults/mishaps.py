"""Jobs on the hosts of hosts.py: starting them, finding their processes, and what they leave."""

import contextlib
import os
from pathlib import Path

from harness import BUILD, RANK_VARIABLE, RANKFLOW, start
from training import command, wait_until

LIBRARY = str(BUILD / "tests/stress/faults/ambush.so")
LAYOUT = "--workers 2 --ps 1 --threads 1"
NAMES = ["rank 0 (worker 0, on node", "rank 1 (worker 1, on node", "rank 2 (ps 0, on node"]
ALIASES = {"mpirun": ["mpirun", "prterun", "mpiexec.hydra"]}
PROMPTLY = 15  # seconds in which a job with --timeout 3 must have ended


def launch(hosts, flags, env=None, before=()):
    """Start job.yaml from node0."""
    Path("tmp").mkdir(exist_ok=True)
    env = hosts.env | {"TMPDIR": str(Path("tmp").resolve())} | (env or {})
    return start(*hosts.on(0), *before, RANKFLOW, *command(flags), env=env)


def ambush(call, rank, number):
    """The environment in which a rank gets a signal as it enters that MPI call."""
    Path("armed").touch()
    return {"LD_PRELOAD": LIBRARY, "AMBUSH": f"{call} {rank} {int(number)}"}


def find(hosts, name, rank=None):
    """The process of that name on node0, or None. A rank is its keeper's child."""
    for pid in hosts.processes(0):
        with contextlib.suppress(OSError):
            process = Path(f"/proc/{pid}")
            variables = (process / "environ").read_bytes().split(b"\0")
            parent = (process / "stat").read_text().rpartition(")")[2].split()[1]
            if (
                (process / "comm").read_text().strip() in ALIASES.get(name, [name])
                and (rank is None or f"{RANK_VARIABLE}={rank}".encode() in variables)
                and (name != "rankflow" or "keeper" in Path(f"/proc/{parent}/comm").read_text())
            ):
                return pid
    return None


def await_process(hosts, name, rank=None):
    found = []
    wait_until(lambda: found.append(find(hosts, name, rank)) or found[-1])
    return found[-1]


def files_left(hosts, host=0):
    shared = os.listdir(f"/proc/{hosts.holders[host].pid}/root/dev/shm")
    return shared + [str(path) for path in Path("tmp").rglob("*") if not path.is_dir()]


def assert_nothing_left(hosts):
    assert hosts.processes(0) == []
    assert files_left(hosts) == []
