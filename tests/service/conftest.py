import pytest

from tests.support.wire import faulty_table


@pytest.fixture(scope="session")
def table():
    return faulty_table()
