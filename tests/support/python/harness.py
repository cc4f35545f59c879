"""Starts the built programs as a user would, each under a deadline."""

import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("RANKFLOW_BUILD", ROOT / "build"))
DATA = ROOT / "tests/data"
RANKFLOW = BUILD / "bin" / "rankflow"
GPU = os.environ.get("RANKFLOW_TEST_GPU", "sim")  # the device of the tests that are marked gpu
DEADLINE = 120  # seconds; against hangs only


def _is_open_mpi():
    """Whether the build uses Open MPI, whose MPI_COMM_WORLD is a symbol, rather than MPICH."""
    built = [path for path in (RANKFLOW, BUILD / "lib/librankflow.so") if path.exists()]
    return not built or b"ompi_mpi_comm_world" in built[0].read_bytes()


OPEN_MPI = _is_open_mpi()
MPIRUN = ("mpirun", "--oversubscribe", "--bind-to", "none") if OPEN_MPI else ("mpiexec.hydra",)
RANK_VARIABLE = "OMPI_COMM_WORLD_RANK" if OPEN_MPI else "PMI_RANK"

# Settings for the tests' own mpirun: any user, no ssh, more ranks than cores, and a quick start.
MPIRUN_ENVIRONMENT = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_plm_rsh_agent": "false",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
    "OPENBLAS_NUM_THREADS": "1",
}


def start(*command, ranks=None, env=None, **options):
    """Start `command`, under mpirun if `ranks` is given, with its output on pipes."""
    if ranks:
        command = (*MPIRUN, "-n", ranks, *command)
    return subprocess.Popen(
        [str(word) for word in command],
        env={**os.environ, **(MPIRUN_ENVIRONMENT if ranks else {}), **(env or {})},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
        **options,
    )


def finish(process, status=0):
    """Wait for a started process, and check its exit status unless `status` is None."""
    try:
        out, err = process.communicate(timeout=DEADLINE)
    except subprocess.TimeoutExpired:
        process.terminate()
        try:
            output = process.communicate(timeout=10)
        except subprocess.TimeoutExpired:
            process.kill()
            output = ()
        raise AssertionError("\n".join([f"{' '.join(process.args)} hangs", *output])) from None
    assert status in (None, process.returncode), (
        f"{' '.join(process.args)} exited {process.returncode}, not {status}\n{out}\n{err}"
    )
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def run(*command, status=0, **options):
    return finish(start(*command, **options), status)


def rankflow(*arguments, **options):
    return run(RANKFLOW, *arguments, **options)


def run_rank_test(name, ranks, env=None, **options):
    """Run the Check program tests/ranks/NAME.c on every rank. MPI cannot survive a fork."""
    program = BUILD / "tests" / "ranks" / name
    check = {"CK_FORK": "no", "CK_TAP_LOG_FILE_NAME": "-"}  # reports each test as it ends
    result = run(program, ranks=ranks, env={**check, **(env or {})}, **options)
    assert len(re.findall(r"1\.\.[1-9]", result.stdout)) == (ranks or 1), result.stdout
    return result
