"""Running a service until it is told to stop."""

import asyncio
import logging
import signal
import ssl
import time
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from typing import Any

from aiohttp import web
from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.exposition import choose_encoder

from plimsoll.errors import PlimsollError
from plimsoll.runtime.address import Address

_log = logging.getLogger(__name__)


class Service:
    def __init__(self) -> None:
        self.metrics = CollectorRegistry()
        ProcessCollector(registry=self.metrics)
        # Why it is not ready, or None if it is.
        self.unreadiness: Callable[[], str | None] = lambda: "starting"
        # Why it should be restarted, or None.
        self.sickness: Callable[[], str | None] = lambda: None
        # Metrics in the plain text format that prometheus_client would name or type wrongly.
        self.more_metrics: Callable[[], bytes] | None = None

    def run(self, work: Callable[[], Coroutine[Any, Any, object]], addresses: Sequence[Address]) -> None:
        """Until SIGTERM or SIGINT cancels `work`, which then cleans up. Its failure ends the service."""
        _start_logging()
        asyncio.run(self._run(work, addresses))

    async def _run(
        self, work: Callable[[], Coroutine[Any, Any, object]], addresses: Sequence[Address]
    ) -> None:
        application = web.Application()
        application.add_routes(
            [
                web.get("/healthz", self._alive),
                web.get("/livez", self._alive),
                web.get("/health-check", self._alive),  # Crane's name
                web.get("/readyz", self._ready),
                web.get("/metrics", self._metrics),
            ]
        )
        runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
        await runner.setup()
        try:
            for address in dict.fromkeys(addresses):
                await listen(runner, address, "probes and metrics")
            task = asyncio.create_task(work())
            for number in signal.SIGTERM, signal.SIGINT:
                asyncio.get_running_loop().add_signal_handler(number, self._stop, task)
            with suppress(asyncio.CancelledError):
                await task
        finally:
            await runner.cleanup()
        _log.info("stopped")

    def _stop(self, task: asyncio.Task[object]) -> None:
        self.unreadiness = lambda: "stopping"
        task.cancel()

    async def _alive(self, _: web.Request) -> web.Response:
        problem = self.sickness()
        return web.Response(status=500 if problem else 200, text=f"{problem or 'ok'}\n")

    async def _ready(self, _: web.Request) -> web.Response:
        problem = self.unreadiness()
        return web.Response(status=503 if problem else 200, text=f"{problem or 'ok'}\n")

    async def _metrics(self, request: web.Request) -> web.Response:
        encode, content_type = choose_encoder("" if self.more_metrics else request.headers.get("Accept", ""))
        page = encode(self.metrics) + (self.more_metrics() if self.more_metrics else b"")
        return web.Response(body=page, headers={"Content-Type": content_type})


async def listen(
    runner: web.AppRunner, address: Address, what: str, tls: ssl.SSLContext | None = None
) -> None:
    try:
        await web.TCPSite(runner, *address, ssl_context=tls).start()
    except OSError as error:
        raise PlimsollError(f"cannot listen on {address}: {error.strerror}") from None
    _log.info("serving %s on %s", what, address)


class _OneLine(logging.Formatter):
    """Names and messages come from other people, and must not forge a line."""

    converter = staticmethod(time.gmtime)

    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        text = super().formatMessage(record)
        return text if text.isprintable() else text.encode("unicode_escape").decode()


def _start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_OneLine("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%SZ"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("plimsoll").setLevel(logging.INFO)
