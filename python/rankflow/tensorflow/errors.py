"""rankflow's failures as TensorFlow's exceptions."""

from __future__ import annotations

import re
from typing import Any

from tensorflow.python.framework import errors

from rankflow._library import Error, Status

LIMIT_REACHED = "Reached limit of"  # how CountUpTo fails, which ends an input's epochs

# Never AbortedError or UnavailableError: a MonitoredSession would start over, for ever.
_TYPES = {
    Status.STATE: errors.FailedPreconditionError,
    Status.UNSUPPORTED: errors.UnimplementedError,
    Status.EXISTS: errors.AlreadyExistsError,
    Status.END: errors.OutOfRangeError,
    Status.MEMORY: errors.ResourceExhaustedError,
    Status.TIMEOUT: errors.DeadlineExceededError,
    Status.ABORTED: errors.CancelledError,
    Status.NETWORK: errors.InternalError,
    Status.IO: errors.InternalError,
    None: errors.InternalError,
}


def _naming(message: str, node: str | None) -> str:
    """A session finds the op by this mark, and adds where the script made it."""
    return f"{message}\n\t [[{{{{node {node}}}}}]]" if node else message


def refusal(message: str, node: str | None = None) -> Any:
    """For what TensorFlow can do, and this package cannot do faithfully."""
    return errors.UnimplementedError(None, None, _naming(message, node))


def translated(error: Error) -> Any:
    message = str(error)
    kind = _TYPES.get(error.status, errors.InvalidArgumentError)
    # When TensorFlow's chief ends, it closes the queue at which synchronous workers wait.
    if LIMIT_REACHED in message or (error.status == Status.ABORTED and "has left" in message):
        kind = errors.OutOfRangeError
    node = re.search(r'node "([^"]+)"', message)
    return kind(None, None, _naming(message, node[1] if node else None))
