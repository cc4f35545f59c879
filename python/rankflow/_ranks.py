"""Training on the ranks that mpirun or srun has started, of which this interpreter is one."""

import atexit
import contextlib
import ctypes
import functools
import os
import signal
import sys
import threading
from collections.abc import Iterator

from rankflow._data import encode
from rankflow._library import Error, Options, Status, checked, function

_MustStop = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_void_p)


class _TrainOptions(Options):
    _fields_ = [
        ("settings", ctypes.POINTER(ctypes.c_char_p)),
        ("n_settings", ctypes.c_size_t),
        ("relative_to_cwd", ctypes.c_bool),
        ("must_stop", _MustStop),
        ("context", ctypes.c_void_p),
    ]


is_launched = function("rf_is_launched", ctypes.c_bool)
_join = checked("rf_ranks_join")
_leave = function("rf_ranks_leave", None)
_agree = checked("rf_ranks_agree", ctypes.c_int)
_fail = function("rf_error", ctypes.c_int, ctypes.c_int, ctypes.c_char_p)
_train = checked("rf_train", ctypes.c_char_p, ctypes.c_char_p, ctypes.POINTER(_TrainOptions))

_has_lost_a_rank = False
_one_at_a_time = threading.Lock()


def _leave_at_exit(pid: int) -> None:
    """Leaving waits for the other ranks. After an uncaught exception they may be waiting for this
    one, so it exits without, on which the launcher ends them."""
    if os.getpid() == pid and not _has_lost_a_rank and not hasattr(sys, "last_value"):
        _leave()


@functools.cache
def join() -> None:
    """Keeps MPI going until the interpreter exits, since it cannot start a second time."""
    _join()
    atexit.register(_leave_at_exit, os.getpid())


@contextlib.contextmanager
def together() -> Iterator[None]:
    """If the block fails on any rank, it does on all."""
    if _has_lost_a_rank:
        raise Error("a rank was lost in an earlier run", Status.NETWORK)
    join()
    try:
        yield
    except Exception as error:
        status = error.status if isinstance(error, Error) and error.status else Status.ARGUMENT
        with contextlib.suppress(Error):
            _agree(_fail(status, str(error).replace("%", "%%").encode(errors="replace")))
        raise
    _agree(0)


@contextlib.contextmanager
def _deferring_signals() -> Iterator[list[int]]:
    """Lists the signals on which a run saves and stops. SIGUSR1 has then done its work, and the
    others go on to the program's own handlers."""
    received: list[int] = []
    numbers = [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1]
    if threading.current_thread() is not threading.main_thread():
        numbers = []
    earlier = {n: signal.getsignal(n) for n in numbers if signal.getsignal(n) is not None}
    for number in earlier:
        signal.signal(number, lambda n, _: received.append(n))
    try:
        yield received
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
        for n in set(received) - {signal.SIGUSR1}:
            signal.raise_signal(n)


def train(config: str, folder: str, settings: list[str], relative_to_cwd: bool) -> None:
    global _has_lost_a_rank
    with _one_at_a_time, _deferring_signals() as received:
        options = _TrainOptions(
            settings=(ctypes.c_char_p * len(settings))(*map(encode, settings)),
            n_settings=len(settings),
            relative_to_cwd=relative_to_cwd,
            must_stop=_MustStop(lambda _: bool(received)),
        )
        try:
            _train(encode(config), encode(folder), options)
        except Error as error:
            _has_lost_a_rank = error.status == Status.NETWORK
            raise
