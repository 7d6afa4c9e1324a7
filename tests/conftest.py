import os

# Otherwise a cold cache would have the scan stand in for the kernels that the tests are meant to run.
os.environ["NEARKIN_COMPILE"] = "wait"


def pytest_configure(config):
    """Warnings are errors in the processes that tests start too, with the same exceptions."""
    os.environ["PYTHONWARNINGS"] = ",".join(config.getini("filterwarnings"))
