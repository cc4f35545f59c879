"""Where the verbs tests run: on this machine's adapter, or in one guest that takes commands.

As a program, it succeeds if the tests would use an adapter.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import BUILD, MPIRUN_ENVIRONMENT

DEADLINE = 600  # seconds; against hangs only, and emulation is slow
GUEST = Path(__file__).with_name("run-in-guest.sh")

# Runs N.sh for N = 1, 2, ... Booting for each command, or running Python inside, would be slow.
COMMAND_LOOP = """
exec {never}<> <(:)  # to wait on, since even starting `sleep` is costly
for ((n = 1; ; n++)); do
    until [[ -e $1/$n.sh ]]; do [[ ! -e $1/end ]] || exit 0; read -rt 0.2 -u $never; done
    status=0
    timeout -k 5 "$2" bash "$1/$n.sh" >"$1/$n.out" 2>"$1/$n.err" || status=$?
    echo $status >"$1/status" && mv "$1/status" "$1/$n.status"
done
"""

# rxe1 and rxe2, joined by a cable that can be spoilt. The rules keep their packets off loopback.
TWO_DEVICES = """
ip link add veth1 mtu 9000 type veth peer name veth2 mtu 9000
ip rule add pref 100 lookup local
ip rule del pref 0
for i in 1 2; do
    echo 1 >/proc/sys/net/ipv4/conf/veth$i/accept_local
    ip address add 198.18.1.$i/24 dev veth$i
    ip link set veth$i up
done
for i in 1 2; do
    ip route add 198.18.1.$((3 - i)) dev veth$i table 10$i
    ip rule add pref 1$i oif veth$i lookup 10$i
    rdma link add rxe$i type rxe netdev veth$i
done
"""


def has_adapter():
    states = Path("/sys/class/infiniband").glob("*/ports/*/state")
    is_active = any("ACTIVE" in state.read_text() for state in states)
    return is_active and os.environ.get("VERBS_MACHINE") != "guest"


def words(*command):
    return shlex.join(str(word) for word in command)


def mpirun(*ranks):
    """The shell command for a job with one rank for each of the given shell commands."""
    programs = " : ".join(words("-n", 1, "bash", "-c", rank) for rank in ranks)
    return f"mpirun --quiet --oversubscribe --bind-to none {programs}"


class Machine:
    def __init__(self):
        # The guest can write only below the folder that it starts in.
        self.folder = Path(tempfile.mkdtemp(prefix="verbs-", dir=BUILD.resolve()))
        self.commands = 0
        self.guest = None
        if not has_adapter():
            self.guest = subprocess.Popen(
                [GUEST, "bash", "-c", COMMAND_LOOP, "loop", self.folder, str(DEADLINE)],
                cwd=BUILD,
                env={**os.environ, "SOFTROCE_TIMEOUT": "7200"},
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.guest:
            (self.folder / "end").touch()
            try:
                self.guest.wait(10)
            except subprocess.TimeoutExpired:
                self.guest.terminate()
                self.guest.wait()
        shutil.rmtree(self.folder)

    def run(self, script, status=0, env=None):
        """Run a bash script in the current folder, which must be below `self.folder`."""
        settings = MPIRUN_ENVIRONMENT | (env or {})
        exports = words(*(f"{name}={value}" for name, value in settings.items()))
        text = f"set -e\ncd {words(Path.cwd())}\nexport {exports}\n{script}\n"
        if self.guest:
            result = self.run_in_guest(text)
        else:
            command = ["timeout", "-k", "5", str(DEADLINE), "bash", "-c", text]
            result = subprocess.run(command, capture_output=True, text=True)
        assert status in (None, result.returncode), (
            f"{script}\nexited {result.returncode}, not {status}\n{result.stdout}\n{result.stderr}"
        )
        return result

    def run_in_guest(self, text):
        self.commands += 1
        job = self.folder / str(self.commands)
        job.write_text(text)
        job.rename(job.with_suffix(".sh"))
        while not job.with_suffix(".status").exists():
            assert self.guest.poll() is None, "the guest has stopped"
            time.sleep(0.1)
        status, out, err = (job.with_suffix(s).read_text() for s in (".status", ".out", ".err"))
        return subprocess.CompletedProcess(text, int(status), out, err)

    def counters(self):
        """Each hardware counter, summed over all ports."""
        folders = "/sys/class/infiniband/*/ports/*/{hw_,}counters/*"
        totals = {}
        for line in self.run(f"grep -sH . {folders} || true").stdout.splitlines():
            path, _, value = line.rpartition(":")
            if value.isdigit():
                totals[Path(path).name] = totals.get(Path(path).name, 0) + int(value)
        return totals

    def count_during(self, action):
        """How much each counter grows while `action` runs."""
        before = self.counters()
        action()
        return {name: count - before[name] for name, count in self.counters().items()}


if __name__ == "__main__":
    sys.exit(not has_adapter())
