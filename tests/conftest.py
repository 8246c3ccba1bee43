import ctypes
import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")
# The test processes share few cores; more threads than that only spin.
os.environ.setdefault("OMP_NUM_THREADS", "1")

from harness.bench import Bench  # noqa: E402
from harness.needs import need, tool  # noqa: E402
from harness.peers import Pacs  # noqa: E402
from harness.site import Site  # noqa: E402
from preread_inference import analyses  # noqa: E402
from preread_inference.reader import Reader, choose_bundles  # noqa: E402
from preread_inference.runtime import Device, Runtime  # noqa: E402

CLONE_NEWNET = 0x40000000


@pytest.fixture(scope="session")
def reader():
    return Reader(choose_bundles(analyses.installed(), {}), Runtime(Device.CPU, 1))


@pytest.fixture(scope="session")
def region_reader():
    return Reader(choose_bundles(["ct_region"], {}), Runtime(Device.CPU, 1))


@pytest.fixture
def bench(tmp_path, reader):
    bench = Bench(tmp_path, reader)
    yield bench
    bench.close()


@pytest.fixture
def pacs():
    pacs = Pacs()
    yield pacs
    pacs.stop()


@pytest.fixture
def site(tmp_path):
    with closing(Site(tmp_path)) as site:
        yield site


@pytest.fixture
def private_network():
    """Move this thread, and all that it starts, into a network that has only loopback."""
    need(sys.platform == "linux", "network namespaces need Linux")
    ip, libc = tool("ip"), ctypes.CDLL(None)
    with Path("/proc/thread-self/ns/net").open() as home:
        need(libc.unshare(CLONE_NEWNET) == 0, "a network namespace needs root")
        try:
            subprocess.run([ip, "link", "set", "lo", "up"], check=True)
            yield
        finally:
            assert libc.setns(home.fileno(), CLONE_NEWNET) == 0
