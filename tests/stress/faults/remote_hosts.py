"""Hosts that can be lost for good.

As with ssh, and unlike on the hosts of hosts.py, what mpirun starts there is no descendant of it.
So the launcher cannot end the ranks of a host that is cut off, and they live on.
"""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

from hosts import Hosts

# Each request is a folder with a script, and a FIFO for its status.
SERVER = """exec 3<>"$1"
while read -r request <&3; do
    { sh "$request/script" 3>&- 4>&-; echo $? >&4; } 4>"$request/status" &
done"""

CLIENT = """#!/bin/sh
door={folder}/$1
shift
await_link() {{ while [ -e "$door.cut" ]; do sleep 0.1; done; }}
await_link
[ -p "$door" ] || {{ echo "remote-shell: no route to ${{door##*/}}" >&2; exit 255; }}
request=$(mktemp -d {folder}/request.XXXXXX)
mkfifo "$request/status"
{{ export -p; printf '%s\\n' "$*"; }} >"$request/script"
echo "$request" >"$door"
read -r status <"$request/status"
await_link
exit "${{status:-255}}"
"""


class RemoteHosts(Hosts):
    """node0 is for the launcher, and the hostfile lists the others."""

    def __init__(self, count, slots=1):
        super().__init__(count + 1, slots)
        self.hostfile.write_text(self.hostfile.read_text().partition("\n")[2])
        self.doors = Path("doors").resolve()
        self.doors.mkdir()
        Path("remote-shell").write_text(CLIENT.format(folder=self.doors))
        for host, name in enumerate(self.names[1:], 1):
            os.mkfifo(self.doors / name)
            words = map(str, (*self.on(host), "sh", "-c", SERVER, "sh", self.doors / name))
            with Path(f"{name}.log").open("w") as log:
                server = subprocess.Popen(
                    list(words), stdin=subprocess.DEVNULL, stdout=log, stderr=log
                )
            self.callback(server.wait)
            self.callback(server.kill)

    def signal_all(self, host, number):
        for pid in self.processes(host):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    def kill(self, host):
        """Its processes end as one, and its connections close."""
        (self.doors / self.names[host]).unlink()
        self.signal_all(host, signal.SIGSTOP)
        self.signal_all(host, signal.SIGKILL)

    def cut(self, host):
        """Its processes go on, and still reach the file system."""
        (self.doors / f"{self.names[host]}.cut").touch()
        super().cut(host)

    def mend(self, host):
        super().mend(host)
        (self.doors / f"{self.names[host]}.cut").unlink()

    def freeze(self, host):
        """Its processes keep their locks, and go on at `signal_all(host, SIGCONT)`."""
        self.cut(host)
        self.signal_all(host, signal.SIGSTOP)
