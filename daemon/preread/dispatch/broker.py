"""Jobs through Celery and Redis."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager

from celery import Celery
from kombu import Connection
from kombu.exceptions import KombuError
from redis import RedisError

from preread.config import ClientTls, Config, Queue
from preread.dispatch.carrier import CarrierError
from preread.dispatch.messages import Job
from preread.presence import WorkerPresence
from preread.spool import Spool
from preread.tls import client_context

TASK = "preread.run_job"
QUEUE = "preread"
_TIMEOUT_SECONDS = 3
# On Redis, Celery keeps a list for each of the priorities 0, 3, 6 and 9.
_STEP = 3


def celery_app(settings: Queue) -> Celery:
    assert settings.broker_url is not None
    app = Celery("preread", broker=settings.broker_url.get_secret_value(), set_as_current=False)
    if settings.broker_uses_tls:
        client_context(ClientTls(ca=settings.broker_ca))  # a wrong file is an error now, not at each attempt
        # Left to itself, Celery would accept any certificate.
        app.conf.broker_use_ssl = {
            "ssl_cert_reqs": ssl.CERT_REQUIRED,
            "ssl_check_hostname": True,
            "ssl_ca_certs": settings.broker_ca and str(settings.broker_ca),
        }
    app.conf.update(
        task_default_queue=QUEUE,
        accept_content=["json"],
        # Outcomes come back through the spool, and the gateway's leases do the retrying.
        task_ignore_result=True,
        task_publish_retry=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_transport_options={
            "socket_connect_timeout": _TIMEOUT_SECONDS,
            "socket_keepalive": True,
            # An acknowledgement that cannot reach Redis would keep its worker from ever taking another job.
            "ack_emulation": False,
        },
        # Together these keep a busy worker from reserving a job that a more urgent one should pass.
        task_acks_late=True,
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        worker_hijack_root_logger=False,
        # Celery allows a child 4 s to start, and models can take longer to load.
        worker_proc_alive_timeout=300,
    )
    return app


class Broker:
    capacity = 64

    def __init__(self, config: Config) -> None:
        self._app, self._spool = celery_app(config.queue), Spool.under(config.data_dir)
        self._connection: Connection | None = None

    def start(self) -> None:
        """Nothing to wait for: intake must run while Redis is away."""

    def send(self, job: Job) -> None:
        with self._connected() as connection:
            self._app.send_task(
                TASK, [job.model_dump(mode="json")], connection=connection, priority=_STEP * job.priority
            )

    def backlog(self) -> int:
        with self._connected() as connection:
            return int(connection.default_channel.queue_declare(QUEUE).message_count)

    def workers(self) -> list[WorkerPresence]:
        return WorkerPresence.all(self._spool)

    def stop(self) -> None:
        if self._connection:
            self._connection.collect()
        self._connection = None

    @contextmanager
    def _connected(self) -> Iterator[Connection]:
        try:
            if self._connection is None:
                options = {"max_retries": 0, "socket_timeout": _TIMEOUT_SECONDS}
                self._connection = self._app.connection_for_write(transport_options=options)
            yield self._connection
        except (KombuError, RedisError, OSError) as error:
            self.stop()
            raise CarrierError(str(error)) from error
