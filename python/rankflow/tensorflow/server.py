"""tf.train.Server, which here opens no port: the job's ranks are serving already."""

from __future__ import annotations

import threading
from typing import Any

from tensorflow.python.training import server_lib

from rankflow.tensorflow import targets
from rankflow.tensorflow.job import PS, Task, worker_tasks

GIVE_THE_TASK = "give the script --job_name={job_name} --task_index={task_index}, with the braces"


def _check_fits_job(addresses: dict[str, list[str]], task: Task) -> None:
    cluster = targets.job().cluster
    workers = worker_tasks({name: len(tasks) for name, tasks in addresses.items()})
    n_ps = len(addresses.get(PS, []))
    if len(workers) != cluster.workers or n_ps > (cluster.ps or cluster.workers):
        flags = f"--workers {len(workers)}" + (f" --ps {n_ps}" if n_ps else "")
        raise ValueError(
            f"the script's ClusterSpec has other tasks than this job; run it with "
            f"`python -m rankflow.tensorflow {flags} SCRIPT`"
        )
    if task[0] != PS and task != workers[cluster.rank]:
        own = "/job:{}/task:{}".format(*workers[cluster.rank])
        raise ValueError(
            f"this rank is {own}, but its script asks to be /job:{task[0]}/task:{task[1]}; "
            f"read TF_CONFIG, or {GIVE_THE_TASK}"
        )


class Server:
    """These methods replace those of TensorFlow's class."""

    def __init__(
        self,
        server_or_cluster_def: Any,
        job_name: str | None = None,
        task_index: int | None = None,
        protocol: str | None = None,
        config: Any = None,
        start: bool = True,
    ) -> None:
        self._server_def = definition = server_lib._make_server_def(
            server_or_cluster_def, job_name, task_index, protocol, config
        )
        spec = server_lib.ClusterSpec(definition.cluster)
        task = definition.job_name, definition.task_index
        self._address: str = spec.task_address(*task)
        addresses = {job: spec.job_tasks(job) for job in spec.jobs}
        if sum(map(len, addresses.values())) == 1:
            self._address = targets.register_alone(task)
        else:
            _check_fits_job(addresses, task)
            targets.register_cluster(addresses)

    def __del__(self) -> None:
        pass

    def start(self) -> None:
        pass

    def join(self) -> None:
        """Like TensorFlow's, it never returns. The rank goes on serving until all workers end."""
        is_main = threading.current_thread() is threading.main_thread()
        if self._server_def.job_name == PS and is_main:
            raise ValueError(
                "the script asks to be a parameter server, but rankflow starts those itself, and "
                f"runs the script on workers only; read TF_CONFIG, or {GIVE_THE_TASK}"
            )
        raise SystemExit(0)

    @property
    def target(self) -> str:
        return f"grpc://{self._address}"
