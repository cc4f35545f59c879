"""The `rankflow` command, which is a C program inside the package."""

import os
import signal
import sys

from rankflow._library import COMMAND


def main() -> None:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and exec keeps that
        signal.signal(number, signal.SIG_DFL)
    os.execv(COMMAND, [COMMAND, *sys.argv[1:]])


if __name__ == "__main__":
    main()
