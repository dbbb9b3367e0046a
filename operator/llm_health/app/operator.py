"""The operator as a process: its server, its background tasks and its end."""

import asyncio
import logging
import signal
import ssl
from collections.abc import Awaitable, Callable
from typing import Any

from aiohttp import web
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

from llm_health import __version__
from llm_health.app.memory import tune_memory
from llm_health.app.metrics_key import Lock, is_loopback
from llm_health.app.monitor import Monitor
from llm_health.app.supervisor import Supervisor
from llm_health.app.tools import probe_tools
from llm_health.backoff import backoff
from llm_health.cluster.api import Api
from llm_health.report.metrics import CONTENT_TYPE
from llm_health.settings import BadSettings, Settings, split_host_port

log = logging.getLogger(__name__)


async def operate(api: Api, settings: Settings) -> None:
    tune_memory()
    asyncio.get_running_loop().set_exception_handler(_log_loop_error)
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with probe_tools(api, settings.probe) as tools:
        monitor = Monitor(api, tools, settings)
        supervisor = Supervisor(api, monitor.inventory, settings)
        server = await _serve(monitor, settings)
        log.info("started", extra={"version": __version__, "listen": settings.listen})
        jobs = (supervisor.run, monitor.election.run, monitor.reporter.writer.run, monitor.run)
        tasks = [asyncio.create_task(keep_running(job)) for job in jobs]
        await stop.wait()
        for task in tasks:
            task.cancel()
        supervisor.stop()
        monitor.scheduler.forget_all()
        await monitor.state.save_at_exit()
        await monitor.election.resign()
        await server.cleanup()
    log.info("stopped")


def _log_loop_error(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """A probe that is cancelled during its TLS handshake leaves that handshake's error with nobody."""
    if not isinstance(context.get("exception"), ssl.SSLError):
        loop.default_exception_handler(context)


async def keep_running(job: Callable[[], Awaitable[None]]) -> None:
    failures = 0
    while True:
        try:
            return await job()
        except Exception:
            failures += 1
            log.exception("a background task failed, and starts again", extra={"task": job.__qualname__})
            await asyncio.sleep(backoff(failures))


async def _serve(monitor: Monitor, settings: Settings) -> web.AppRunner:
    process = CollectorRegistry()
    ProcessCollector(registry=process)

    async def metrics(_: web.Request) -> web.Response:
        body = monitor.metrics() + generate_latest(process)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE})

    async def status(request: web.Request) -> web.Response:
        page = monitor.status(request.query.get("namespace", ""))
        return web.Response(body=page or b'{"standby":true}', content_type="application/json")

    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="ok\n") if monitor.healthy else web.Response(status=503, text="stalled\n")

    async def readyz(_: web.Request) -> web.Response:
        return web.Response(text="ok\n") if monitor.ready else web.Response(status=503, text="listing\n")

    listen = settings.listen
    host, port = split_host_port(listen)
    lock = None if is_loopback(host) else Lock(settings.key_file)
    app = web.Application()
    app.add_routes(web.get(f"/{page.__name__}", page) for page in (healthz, readyz))
    for page in (metrics, status):
        app.router.add_get(f"/{page.__name__}", lock.guard(page) if lock else page)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, host or None, port).start()
    except OSError as error:
        raise BadSettings(f"bad settings: listen: cannot listen on {listen}: {error.strerror}") from None
    return runner
