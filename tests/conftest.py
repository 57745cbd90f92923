import gc
import os

# Tests run side by side, where a thread pool each would only spin. Set before NumPy loads.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.daemon import Daemon
from tests.support.mosquitto import Mosquitto
from tests.support.needs import lacking

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_collection_finish():
    """The collector would otherwise walk all the libraries again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public data that CPSMON_DATA names."""
    folder = os.environ.get("CPSMON_DATA")
    if not folder or not Path(folder).is_dir():
        lacking("CPSMON_DATA does not name the folder of public data (see docs/development.md)")
    return Path(folder).resolve()


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path) as running:
        yield running


@pytest.fixture
def daemon(tmp_path, broker):
    """Not started yet, so that a test can change its `settings` first."""
    with Daemon(tmp_path, broker.url) as prepared:
        prepared.settings["fleets"]["grid"]["ensemble"] = "trees"  # far quicker than the forest
        yield prepared


@pytest.fixture(scope="session")
def table():
    from tests.support.wire import faulty_table

    return faulty_table()
