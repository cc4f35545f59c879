import signal
import tempfile

import pytest

pytest.register_assert_rewrite("harness", "hosts", "manual", "mishaps", "runtimes", "training")

from training import logged_step, start_training, wait_until  # noqa: E402


@pytest.fixture(scope="session", autouse=True)
def own_temporary_folder():
    """Tests run in several processes at once. An mpirun that ends removes the folder in TMPDIR
    that another one, which is starting, has just made, so each process has its own."""
    with (
        tempfile.TemporaryDirectory(prefix="rankflow-", ignore_cleanup_errors=True) as folder,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("TMPDIR", folder)
        yield


@pytest.fixture(scope="session", autouse=True)
def interruptible():
    """A shell script starts its background jobs with SIGINT ignored, and the programs that tests
    interrupt would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    """Every test runs in an empty folder of its own."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def running():
    """Start job.yaml and wait for its first steps. Whatever still runs after the test is ended."""
    processes = []

    def start(flags, **options):
        process = start_training(flags, **options)
        processes.append(process)
        wait_until(lambda: logged_step() or process.poll() is not None)
        assert process.poll() is None, process.communicate()
        return process

    yield start
    for process in processes:
        process.kill()
        process.communicate()
