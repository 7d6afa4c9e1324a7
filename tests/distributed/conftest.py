import logging
import os
from unittest.mock import patch

import pytest
from distributed import Client, LocalCluster


@pytest.fixture(scope="package")
def client():
    """Two worker processes, with every port on loopback."""
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    # A test cannot catch what a model says of a partition on a worker, such as that it was trained on it.
    filters = os.environ["PYTHONWARNINGS"] + ",ignore::UserWarning:nearkin.distributed.frames"
    with (
        patch.dict(os.environ, PYTHONWARNINGS=filters),  # starting workers limits this process's threads too
        LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=logging.CRITICAL, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client
