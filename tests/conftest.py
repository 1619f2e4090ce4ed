import os

import matplotlib
import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _one_thread_for_each_worker():
    """Parallel test workers fill the cores already. Tests of threading raise the limit again."""
    with threadpool_limits(1 if "PYTEST_XDIST_WORKER" in os.environ else None):
        yield
