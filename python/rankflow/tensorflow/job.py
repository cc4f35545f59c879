"""The job's ranks as TensorFlow names them. This module does not import TensorFlow."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass

from rankflow.cluster import Cluster

PS = "ps"
Task = tuple[str, int]  # a job's name, and an index


def worker_tasks(sizes: Mapping[str, int]) -> list[Task]:
    """By rank, for jobs of those sizes. All but `ps` are workers, and a chief comes first."""
    jobs = sorted(set(sizes) - {PS}, key=lambda job: (job not in ("chief", "master"), job))
    return [(job, index) for job in jobs for index in range(sizes[job])]


@dataclass(frozen=True)
class Job:
    """What the command line asked for, as one worker sees it."""

    cluster: Cluster
    device: str
    threads: int
    has_chief: bool

    @property
    def addresses(self) -> dict[str, list[str]]:
        """By job, as in a ClusterSpec. Nothing listens there, and the names cannot resolve."""
        sizes = {
            "chief": int(self.has_chief),
            "worker": self.cluster.workers - self.has_chief,
            PS: self.cluster.ps or self.cluster.workers,
        }
        return {
            job: [f"{job}-{index}.invalid:2222" for index in range(size)]
            for job, size in sizes.items()
            if size
        }

    @property
    def task(self) -> Task:
        sizes = {job: len(tasks) for job, tasks in self.addresses.items()}
        return worker_tasks(sizes)[self.cluster.rank]

    def tf_config(self) -> str:
        """The value of TF_CONFIG."""
        job, index = self.task
        return json.dumps({"cluster": self.addresses, "task": {"type": job, "index": index}})

    def fill_in(self, argument: str) -> str:
        """Replaces {task_index} and the like. Any other braces are the user's text."""
        job, index = self.task
        fields = {"job_name": job, "task_index": str(index)}
        for name in "chief", "worker", PS:
            fields[f"{name}_hosts"] = ",".join(self.addresses.get(name, []))
        for name, value in fields.items():
            argument = argument.replace(f"{{{name}}}", value)
        return argument
