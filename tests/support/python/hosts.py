"""Several hosts on one machine, for tests of what crosses a network.

Each has namespaces of its own: a host name, a /dev/shm, and one link, eth0, to a common bridge.
Nothing leads out of them. They last as long as the processes that hold them, and need no root.
"""

import contextlib
import os
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, OPEN_MPI, run

SUBNET = "10.77.0"
ENVIRONMENT = {"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"}  # where Debian keeps ip and tc


def hold_namespaces(*command):
    """Start a process in what `command` unshares. It ends when its input is closed."""
    words = [*map(str, command), "sh", "-c", "echo; exec cat"]
    holder = subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    if not holder.stdout.readline():
        holder.communicate()
        pytest.skip("this system does not let us make namespaces")
    return holder


def residents(holder):
    """The living processes that were started in the holder's network namespace."""
    namespace, found = os.readlink(f"/proc/{holder.pid}/ns/net"), []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if os.readlink(process / "ns/net") == namespace and int(process.name) != holder.pid:
                found.append(int(process.name))
    return found


def release(holder):
    """End the holder, and whatever we have left running in its namespaces."""
    for pid in residents(holder):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    holder.communicate()


class Hosts(contextlib.ExitStack):
    """node0, node1 and so on. Their files go in the current folder, which all of them share.

    with Hosts(3) as hosts:
        hosts.run(1, "tc", "qdisc", "add", "dev", "eth0", "root", "tbf", ...)
        hosts.run(0, RANKFLOW, "doctor", "--hostfile", hosts.hostfile)
    """

    def __init__(self, count, slots=1):
        super().__init__()
        if not shutil.which("ip", path=ENVIRONMENT["PATH"]):
            pytest.skip("hosts are linked with iproute2's ip, which is missing")
        self.names = [f"node{host}" for host in range(count)]
        self.hostfile, shell = Path("hostfile").resolve(), Path("remote-shell").resolve()
        room = f" slots={slots}" if OPEN_MPI else f":{slots}"
        self.hostfile.write_text("".join(f"{name}{room}\n" for name in self.names))
        self.env = ENVIRONMENT | {
            "OMPI_MCA_plm_rsh_agent": str(shell),
            "PRTE_MCA_plm_ssh_agent": str(shell),
            "HYDRA_LAUNCHER": "rsh",
            "HYDRA_LAUNCHER_EXEC": str(shell),
        }
        if not OPEN_MPI:  # or UCX would find that the hosts share memory, and pass by their links
            self.env["UCX_TLS"] = "self,tcp"
        with contextlib.ExitStack() as made:
            self._build(made)
            self.push(made.pop_all())
        self._write_remote_shell(shell)

    def _build(self, made):
        self.bridge = hold_namespaces("unshare", "--map-root-user", "--net")
        made.callback(release, self.bridge)
        self._at_bridge("ip link add bridge0 type bridge && ip link set bridge0 up")
        lines = (f"{SUBNET}.{host + 1} {name}\n" for host, name in enumerate(self.names))
        Path("etc-hosts").write_text("127.0.0.1 localhost\n" + "".join(lines))
        self.holders = []
        for host, name in enumerate(self.names):
            holder = hold_namespaces(*enter(self.bridge), "unshare", "--net", "--uts", "--mount")
            made.callback(release, holder)
            self.holders.append(holder)
            self._at_bridge(
                f"ip link add {name} type veth peer name eth0 netns {holder.pid}"
                f" && ip link set {name} master bridge0 up"
            )
            setup = (
                f"hostname {name} && mount --bind etc-hosts /etc/hosts"
                " && mount -t tmpfs none /dev/shm && ip link set lo up"
                f" && ip address add {SUBNET}.{host + 1}/24 dev eth0 && ip link set eth0 up"
            )
            self.run(host, "sh", "-c", setup)

    def _at_bridge(self, script):
        run(*enter(self.bridge), "--net", "sh", "-c", script, env=ENVIRONMENT)

    def _write_remote_shell(self, path):
        """What mpirun uses in place of ssh. As with that, the far side cannot hold our stdout."""
        cases = "".join(
            f'{name}) exec nsenter -t {holder.pid} --net --uts --mount sh -c "$*" >&2 ;;\n'
            for name, holder in zip(self.names, self.holders, strict=True)
        )
        unknown = f'echo {shlex.quote(path.name)}: no route to "$host" >&2\nexit 255\n'
        path.write_text(f"#!/bin/sh\nhost=$1\nshift\ncase $host in\n{cases}esac\n{unknown}")
        path.chmod(0o755)

    def on(self, host):
        """The words to put before a command, to run it there with `env`, in this same process."""
        inside = ("--net", "--uts", "--mount", "env", "--chdir", os.getcwd())
        return (*enter(self.holders[host]), *inside)

    def run(self, host, *command, env=None, **options):
        return run(*self.on(host), *command, env=self.env | (env or {}), **options)

    def cut(self, host):
        """From now on the host's packets vanish, and it is not told."""
        self._at_bridge(f"ip link set {self.names[host]} nomaster")

    def mend(self, host):
        self._at_bridge(f"ip link set {self.names[host]} master bridge0")

    def narrow(self, host, mtu):
        """All hosts send jumbo frames, and this one's switch port drops those above `mtu`."""
        for each, name in enumerate(self.names):
            self.run(each, "ip", "link", "set", "eth0", "mtu", 9000, "gso_max_segs", 1)
            self._at_bridge(f"ip link set {name} mtu {mtu if each == host else 9000}")

    def processes(self, host):
        return residents(self.holders[host])


def enter(holder):
    return ("nsenter", "--target", holder.pid, "--user", "--preserve-credentials")


def with_cpu_quota(files, membership="0::/"):
    """The words to put before a command, so that it finds these files under /sys/fs/cgroup, and
    `membership` in /proc/self/cgroup. Nothing enforces the quota."""
    for name, text in files.items():
        Path("cgroup", name).parent.mkdir(parents=True, exist_ok=True)
        Path("cgroup", name).write_text(f"{text}\n")
    Path("membership").write_text(f"{membership}\n")
    unshare = ("unshare", "--map-root-user", "--mount")
    hold_namespaces(*unshare).communicate()
    shim = f"LD_PRELOAD={BUILD}/tests/support/shims/machine.so"
    mount = ("sh", "-c", 'mount --bind cgroup /sys/fs/cgroup && exec "$@"', "sh")
    return (*unshare, *mount, "env", shim, "FAKE_CGROUP=membership")


def write_adapter(sysfs, state="4: ACTIVE"):
    """Make a folder for SYSFS_PATH, in which the kernel has an RDMA port."""
    port = Path(sysfs, "class/infiniband/mlx5_0/ports/1")
    port.mkdir(parents=True)
    (port / "state").write_text(f"{state}\n")


def count_connections(pid):
    """The process's established TCP connections."""
    files = set()
    for file in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            files.add(os.readlink(file))
    rows = (line.split() for line in Path(f"/proc/{pid}/net/tcp").read_text().splitlines()[1:])
    return sum(row[3] == "01" and f"socket:[{row[9]}]" in files for row in rows)
