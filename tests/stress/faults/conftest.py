import pytest
from hosts import Hosts


@pytest.fixture
def host():
    """One host of its own, so that every process and file on it is the test's."""
    with Hosts(1) as hosts:
        yield hosts


@pytest.fixture
def hosts():
    with Hosts(3) as hosts:
        yield hosts
