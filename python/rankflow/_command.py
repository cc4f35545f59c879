"""Running the command for a caller: its output goes to sys.stderr, and its failure is an Error."""

import codecs
import contextlib
import contextvars
import os
import re
import select
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from rankflow._data import encode
from rankflow._library import COMMAND, Error

_GUARD = str(Path(__file__).with_name("_guard.py"))
_EXIT_STOPPED = 75
_PREFIX = "rankflow: "
_WIPE = "\033[K"  # clears the rest of a terminal's line
_NOTEBOOK_WIDTH = 100
_HOLD_SECONDS = 1.0
_ESCAPES = re.compile("\033\\[[0-9;]*[a-zA-Z]")
_PIECES = re.compile("[^\n]*\n|[^\n]+")


def in_notebook() -> bool:
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    return hasattr(shell, "kernel")


def _terminal() -> str:
    """For RANKFLOW_TERMINAL, by which the command draws for a screen that is behind a pipe."""
    if in_notebook():
        return f"{_NOTEBOOK_WIDTH},color,utf8"
    try:
        width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
    except (AttributeError, OSError, ValueError):
        return "0"
    has_utf8 = codecs.lookup(sys.stderr.encoding).name == "utf-8"
    return "0" if os.environ.get("TERM") == "dumb" else f"{width},color{',utf8' * has_utf8}"


class _Output:
    """Passes text on. The latest message waits a moment, since it may be the cause of a failure,
    which the exception will show."""

    def __init__(self, reword: Callable[[str], str]) -> None:
        self._reword = reword
        self._wipe = "\r" + " " * (_NOTEBOOK_WIDTH - 1) + "\r" if in_notebook() else None
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self.held = ""
        self.message = ""
        self.tail = ""

    def add(self, data: bytes) -> None:
        for piece in _PIECES.findall(self._reword(self._decoder.decode(data))):
            self.flush()
            line = _ESCAPES.sub("", piece).rpartition("\r")[2]
            self.tail = (self.tail + line)[-2000:] if line.endswith("\n") else self.tail
            if line.startswith(_PREFIX):
                self.held, self.message = piece, line.removeprefix(_PREFIX).strip()
            else:
                self._show(piece)

    def flush(self) -> None:
        held, self.held = self.held, ""
        if held:
            self._show(held)

    def _show(self, text: str) -> None:
        if self._wipe:  # a notebook only writes over a line
            text = text.replace("\r" + _WIPE, self._wipe).replace(_WIPE, " " * 8)
        if sys.stderr is not None:
            sys.stderr.write(text)
            sys.stderr.flush()


def _follow(process: "subprocess.Popen[bytes]", output: _Output) -> None:
    assert process.stdout
    source = select.poll()
    source.register(process.stdout, select.POLLIN)
    while True:
        if not source.poll(1000 * _HOLD_SECONDS):
            output.flush()
        elif data := os.read(process.stdout.fileno(), 1 << 16):
            output.add(data)
        else:
            process.wait()
            return


# The pipes of the enclosing removed_if_killed() blocks.
_held: contextvars.ContextVar[tuple[int, ...]] = contextvars.ContextVar("held", default=())


@contextlib.contextmanager
def removed_if_killed(folder: Path) -> Iterator[None]:
    """If this process dies within the block, the folder goes once the block's commands have ended.

    A shell waits for the end of a pipe, which this process and their guards hold open."""
    with subprocess.Popen(
        ["/bin/sh", "-c", 'read -r _; command -p rm -rf -- "$0"', encode(folder)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as shell:
        assert shell.stdin
        token = _held.set((*_held.get(), shell.stdin.fileno()))
        try:
            yield
        finally:
            shell.kill()
            _held.reset(token)


def run(words: Sequence[str], reword: Callable[[str], str] = str) -> None:
    """Returns once every rank has ended. An interrupt is passed on, and raised again after that.

    `reword` changes all text from the command."""
    output = _Output(reword)
    interrupt = None
    guard = [sys.executable, "-I", "-S", _GUARD, str(os.getpid()), " ".join(map(str, _held.get()))]
    # In a session of its own, it hears of Ctrl-C once and not twice, which would skip the save.
    with subprocess.Popen(
        [*map(encode, [*guard, COMMAND, *words])],
        env={**os.environ, "RANKFLOW_TERMINAL": _terminal()},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        pass_fds=_held.get(),
        start_new_session=True,
    ) as process:
        try:
            while process.returncode is None:
                try:
                    _follow(process, output)
                except KeyboardInterrupt as caught:
                    interrupt = caught
                    process.send_signal(signal.SIGINT)
        finally:
            if process.returncode is None:
                process.terminate()
                process.communicate()
    status = process.wait()
    if status not in (0, _EXIT_STOPPED) and not interrupt:
        if not 0 < status < 128:
            number = abs(status) % 128
            raise Error(f"rankflow was killed by signal {number} ({signal.strsignal(number)})")
        raise Error(output.message or output.tail.strip() or f"exit status {status}")
    output.flush()
    if interrupt:
        raise interrupt
