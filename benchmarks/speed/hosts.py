"""Celery workers as hosts of their own: each has its own network, and sees only Redis and the spool."""

import secrets
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.machine import Service
from benchmarks.speed.nodes import system_tool, wait_for

_PASSWORD = secrets.token_hex(8)
BROKER_URL = f"redis://:{_PASSWORD}@127.0.0.1:6379/0"
# In new network and mount namespaces: mount the spool, hide the gateway's folder, and wait for the cable.
_HOST = """
    mount --bind "$1/spool" data/spool && mount -t tmpfs tmpfs "$1" || exit
    echo "host $$"
    until ip address add "$2" dev cable 2>/dev/null; do sleep 0.05; done
    ip link set cable up && exec "$3" -m preread worker --config worker.toml"""


@contextmanager
def redis(folder: Path) -> Iterator[None]:
    """Only in a private network: it listens on every address."""
    settings = Path(__file__).parents[2] / "deploy" / "redis.conf"
    service = Service(
        [system_tool("redis-server"), settings, "--requirepass", _PASSWORD], folder / "redis.log"
    )
    try:
        yield
    finally:
        service.stop()


@contextmanager
def worker_host(folder: Path, number: int, data_dir: Path, core: int | None = None) -> Iterator[Service]:
    (home := folder / f"host-{number}").joinpath("data", "spool").mkdir(parents=True)
    url, ip = BROKER_URL.replace("127.0.0.1", f"10.77.{number}.1"), system_tool("ip")
    (home / "worker.toml").write_text(f'data_dir = "data"\nqueue = {{ broker_url = "{url}", workers = 1 }}\n')
    pinned = [] if core is None else ["taskset", "--cpu-list", core]
    arguments = [_HOST, "host", data_dir, f"10.77.{number}.2/24", sys.executable]
    service = Service([*pinned, "unshare", "--net", "--mount", "sh", "-c", *arguments], home / "log")
    try:
        wait_for(lambda: "\n" in service.log.read_text(), every=0.05)
        pid, link = service.log.read_text().split()[1], f"to-host-{number}"
        for command in (
            f"link add {link} type veth peer name cable netns {pid}",
            f"address add 10.77.{number}.1/24 dev {link}",
            f"link set {link} up",
        ):
            subprocess.run([ip, *command.split()], check=True)
        wait_for(lambda: "worker ready" in service.log.read_text(), every=0.05)
        yield service
    finally:
        service.stop()
