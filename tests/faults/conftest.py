import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "jobs"))
pytest.register_assert_rewrite("harness", "training", "hosts", "mishaps")

from hosts import Hosts  # noqa: E402


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def host():
    """One host of its own, so that every process and file on it is the test's."""
    with Hosts(1) as hosts:
        yield hosts


@pytest.fixture
def hosts():
    with Hosts(3) as hosts:
        yield hosts
