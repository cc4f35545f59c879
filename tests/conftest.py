import pytest

pytest.register_assert_rewrite("harness", "hosts", "manual", "mishaps", "runtimes", "training")

from training import logged_step, start_training, wait_until  # noqa: E402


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
