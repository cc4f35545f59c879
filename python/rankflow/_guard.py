"""python _guard.py PARENT HELD COMMAND...: runs a command on behalf of an interpreter.

If that is killed, as a notebook's kernel is on a restart, this has the job save and stop. The
descriptors in HELD stay open until then. It is a script, and imports nothing of the package."""

import ctypes
import os
import signal
import sys

PR_SET_PDEATHSIG = 1
PASSED_ON = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1}


def run(command: list[str]) -> int:
    pid = os.posix_spawn(command[0], command, os.environ, setsigmask=())
    while True:
        number = signal.sigwait({*PASSED_ON, signal.SIGCHLD})
        if number in PASSED_ON:
            os.kill(pid, number)
        ended, how = os.waitpid(pid, os.WNOHANG)
        if ended:
            return 128 + os.WTERMSIG(how) if os.WIFSIGNALED(how) else os.WEXITSTATUS(how)


def main(parent: str, held: str, *command: str) -> int:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # SIG_IGN would discard the exit status
    signal.pthread_sigmask(signal.SIG_BLOCK, {*PASSED_ON, signal.SIGCHLD})
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGTERM))
    for descriptor in held.split():
        os.set_inheritable(int(descriptor), False)
    return run(list(command)) if os.getppid() == int(parent) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
