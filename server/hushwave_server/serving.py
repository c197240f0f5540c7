"""Running the API under uvicorn, in one process or several."""

import ctypes
import gc
import ipaddress
import logging
import os
import platform
import signal
import socket
import ssl
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from threadpoolctl import threadpool_limits
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors import Multiprocess

from hushwave_server.api.app import create_app
from hushwave_server.api.http.shortcut import ShortcutConnection
from hushwave_server.service.metrics import SHARED_DIRECTORY_VARIABLE
from hushwave_server.settings import Settings
from hushwave_server.storage import Store
from hushwave_server.storage.db.url import sqlite_file
from hushwave_shared.errors import HushwaveError, InvalidInput

logger = logging.getLogger(__name__)

_SHORTEST_PUBLIC_ADMIN_TOKEN = 16
# Longer than the minute for which proxies keep an idle connection, so that they close it first.
_KEEP_ALIVE_SECONDS = 75
# Time for the requests under way to finish, after SIGTERM.
_SHUTDOWN_SECONDS = 20
# The supervisor replaces a worker that stays silent for this long. A busy one must not seem dead.
_WORKER_HEALTHCHECK_SECONDS = 60
# How long a thread may keep the interpreter's lock while the event loop waits for it. Python's
# default is ten times longer; shorter trades the speed of folds and scans for that of requests.
_THREAD_SWITCH_SECONDS = 0.0005
# New objects between garbage collections. At Python's default, the objects of requests that wait
# for a commit would be examined several times each.
_ALLOCATIONS_PER_COLLECTION = 100_000
# From glibc's malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(levelname)s %(name)s: %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
}


def serve(
    settings: Settings,
    host: str,
    port: int,
    workers: int,
    certificate: Path | None,
    key: Path | None,
) -> None:
    """Serve until SIGTERM or SIGINT, then finish the requests under way."""
    if workers > 1 and sqlite_file(settings.database_url):
        raise InvalidInput(
            "--workers", "one process owns a SQLite file; set HUSHWAVE_DATABASE_URL to PostgreSQL"
        )
    _check_tls(certificate, key)
    _share_one_heap()
    with _listen(host, port) as listener:
        check_exposure(listener.getsockname()[0], settings, is_encrypted=certificate is not None)
        # Opened here first, so that a fault is one plain message and not one for each worker.
        store = Store(settings.database_url)
        config = uvicorn_config(
            partial(_start_worker, settings, store if workers == 1 else None),
            workers=workers,
            log_config=_LOGGING,
            ssl_certfile=certificate,
            ssl_keyfile=key,
        )
        scheme = "https" if certificate else "http"
        url_host = f"[{host}]" if ":" in host else host
        print(f"Hushwave is serving {scheme}://{url_host}:{listener.getsockname()[1]}")
        print(f"The admin token is in {settings.admin_token_source}", flush=True)
        if workers == 1:
            _run_here(config, listener)
        else:
            store.close()
            _run_workers(config, listener)


def uvicorn_config(
    make_app: Callable[[], ASGIApp], shutdown_seconds: int = _SHUTDOWN_SECONDS, **options: Any
) -> uvicorn.Config:
    """How every Hushwave server sets up uvicorn. `options` are further arguments of its Config."""
    return uvicorn.Config(
        make_app,
        factory=True,
        http=ShortcutConnection,
        ws="none",
        lifespan="on",
        log_level="error",
        # No client's address may reach a log.
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=shutdown_seconds,
        timeout_worker_healthcheck=_WORKER_HEALTHCHECK_SECONDS,
        **options,
    )


def _run_here(config: uvicorn.Config, listener: socket.socket) -> None:
    # uvicorn raises the signal again once it has shut down. Exit with status 0 then.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: sys.exit(0))
    uvicorn.Server(config).run([listener])


def _run_workers(config: uvicorn.Config, listener: socket.socket) -> None:
    supervisor = Multiprocess(config, [listener])
    with TemporaryDirectory(prefix="hushwave-metrics-") as directory:
        os.environ[SHARED_DIRECTORY_VARIABLE] = directory
        supervisor.run()
    if any(worker.exitcode == STARTUP_FAILURE for worker in supervisor.processes):
        raise HushwaveError("a worker could not start; the cause is above")


def _start_worker(settings: Settings, store: Store | None) -> ASGIApp:
    """Tune this process for serving, and make its app. Without a `store`, open one."""
    # The matrices are small, and BLAS threads would spin on the cores that requests need.
    threadpool_limits(1)
    _share_one_heap()  # as in `serve`, for a worker that is a new process
    sys.setswitchinterval(_THREAD_SWITCH_SECONDS)
    app = create_app(store or Store(settings.database_url), settings)
    # Otherwise each full collection walks every imported module, and requests wait for it.
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    return app


def _share_one_heap() -> None:
    """Make glibc use freed memory again."""
    if platform.libc_ver()[0] != "glibc":
        return
    mallopt = ctypes.CDLL(None).mallopt
    # Otherwise each thread has a heap of its own, whose freed memory no other thread can use.
    mallopt(_M_ARENA_MAX, 1)
    # Otherwise each large array goes back to the system, and the next is faulted in page by page.
    # That took a quarter of a fold's time.
    mallopt(_M_TRIM_THRESHOLD, 64 * 2**20)
    mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise HushwaveError(
            f"cannot listen on {host} port {port}: {cause}. Choose another --port or --host"
        ) from None
    listener.set_inheritable(True)
    return listener


def _check_tls(certificate: Path | None, key: Path | None) -> None:
    if certificate is None:
        if key is not None:
            raise InvalidInput("--ssl-certfile", "is required with --ssl-keyfile")
        return
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
    except ssl.SSLError:
        raise InvalidInput(
            "--ssl-certfile", "give a PEM certificate, and its unencrypted key as --ssl-keyfile"
        ) from None


def check_exposure(address: str, settings: Settings, *, is_encrypted: bool) -> None:
    """If other machines can reach `address`, refuse a short admin token and warn of plain HTTP."""
    if ipaddress.ip_address(address).is_loopback:
        return
    if len(settings.admin_token) < _SHORTEST_PUBLIC_ADMIN_TOKEN:
        raise InvalidInput(
            settings.admin_token_source,
            f"beyond loopback, the admin token needs {_SHORTEST_PUBLIC_ADMIN_TOKEN} characters",
        )
    if not is_encrypted:
        logger.warning("Serving plain HTTP beyond loopback: put a TLS proxy in front")
