"""What a session's target stands for: whose variables it uses, and what its devices mean."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tensorflow.python.framework import device_spec, errors

from rankflow.cluster import Cluster
from rankflow.graph import Graph
from rankflow.session import Session
from rankflow.tensorflow.job import PS, Job, Task, worker_tasks


@dataclass(frozen=True)
class Target:
    """With neither a cluster nor a holder, each session has variables of its own."""

    cluster: Cluster | None = None
    holder: Session | None = None  # of the variables of a server that is the only task
    workers: list[Task] = field(default_factory=list)  # by rank

    @property
    def n_workers(self) -> int:
        return self.cluster.workers if self.cluster else 1

    def open(self) -> Session:
        """A session with no nodes, whose variables and random state others can use."""
        return Session(
            Graph(),
            self.cluster,
            threads=_job.threads,
            device=_job.device,
            variables_of=self.holder,
        )

    def device(self, name: str) -> str:
        """rankflow's name for one of the script's devices. It has only the jobs ps and worker."""
        spec = device_spec.DeviceSpecV2.from_string(name)
        if spec.job == "worker" and spec.task is None:
            return name  # whichever runs the session
        task = spec.job, spec.task or 0
        if task in self.workers:
            return str(spec.replace(job="worker", task=self.workers.index(task)).to_string())
        return name

    def job_of_other_rank(self, name: str) -> str | None:
        """The device's job, if this is one of several workers and the device is not its own."""
        if not self.cluster or self.cluster.workers == 1:
            return None
        spec = device_spec.DeviceSpecV2.from_string(self.device(name))
        return spec.job if spec.job == PS or spec.task not in (None, self.cluster.rank) else None


_job: Job
_by_address: dict[str, Target] = {}


def set_job(new: Job) -> None:
    global _job
    _job = new
    register_cluster(new.addresses)


def job() -> Job:
    return _job


def register_cluster(addresses: Mapping[str, Sequence[str]]) -> None:
    """Has each of a ClusterSpec's addresses lead to the job's ranks."""
    workers = worker_tasks({name: len(tasks) for name, tasks in addresses.items()})
    target = Target(_job.cluster, workers=workers)
    _by_address.update({address: target for tasks in addresses.values() for address in tasks})


def register_alone(task: Task) -> str:
    """Returns the address of a new server that is its cluster's only task."""
    address = f"local-{len(_by_address)}.invalid:2222"
    _by_address[address] = Target(holder=Target().open(), workers=[task])
    return address


def find(name: str) -> Target:
    """`name` is empty, or grpc://ADDRESS."""
    if not name:
        return Target()
    target = _by_address.get(name.removeprefix("grpc://"))
    if not target:
        message = f"{name} is no server of this job, and rankflow connects to no other"
        raise errors.NotFoundError(None, None, message)
    return target
