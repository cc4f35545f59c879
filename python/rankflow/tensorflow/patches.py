"""Puts rankflow behind TensorFlow's own classes, so every name for them leads here."""

from __future__ import annotations

import functools
from typing import Any, NoReturn

import numpy as np
from tensorflow.python.client import session as tf_session
from tensorflow.python.eager import context
from tensorflow.python.framework import dtypes
from tensorflow.python.training import server_lib, session_manager, sync_replicas_optimizer

from rankflow import _library
from rankflow.tensorflow import gradients, server, session, sync_replicas, targets
from rankflow.tensorflow.errors import refusal
from rankflow.tensorflow.job import Job

# A worker that starts before the chief has set the variables would look again only after 30 s,
# by when a short job is over.
POLL_SECONDS = 0.25


def _replace_methods(theirs: type, ours: type) -> None:
    for name, member in vars(ours).items():
        if callable(member) or isinstance(member, property):
            setattr(theirs, name, member)


def _refuse(what: str) -> Any:
    def refuse(*arguments: Any, **keywords: Any) -> NoReturn:
        raise refusal(f"{what} needs TensorFlow's own servers, and rankflow starts none")

    return refuse


def _poll_often() -> None:
    initialize = session_manager.SessionManager.__init__

    @functools.wraps(initialize)
    def initialize_and_hurry(manager: Any, *arguments: Any, **keywords: Any) -> None:
        initialize(manager, *arguments, **keywords)
        manager._recovery_wait_secs = min(manager._recovery_wait_secs, POLL_SECONDS)

    session_manager.SessionManager.__init__ = initialize_and_hurry


def install(job: Job) -> None:
    """Call it once, when TensorFlow has been imported."""
    bfloat16, number = np.dtype(dtypes.bfloat16.as_numpy_dtype), dtypes.bfloat16.as_datatype_enum
    _library.DTYPES[number], _library.DTYPE_NUMBERS[bfloat16] = bfloat16, number

    targets.set_job(job)
    tf_session.Session.__bases__ = tf_session.InteractiveSession.__bases__ = (session.Session,)
    _replace_methods(server_lib.Server, server.Server)
    _replace_methods(sync_replicas_optimizer.SyncReplicasOptimizer, sync_replicas.Optimizer)
    sync_replicas.trust_distinct_ids()
    gradients.start_recording()
    _poll_often()

    tf_session.Session.reset = staticmethod(_refuse("Session.reset"))
    context.Context.set_server_def = _refuse("connecting eager execution to a cluster")
    context.Context.enable_collective_ops = _refuse("a multi-worker tf.distribute strategy")
