"""Listening on a port."""

import gc
import ipaddress
import socket
import ssl
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import uvicorn

from earmark.errors import EarmarkError, UsageError
from earmark.gallery import Gallery
from earmark.server.app import create_app
from earmark.server.guard import Limits
from earmark.server.workers import Workers, warm_up

_MOST_CONNECTIONS = 1000  # This counts idle and refused ones too. `Limits` bounds those at work.


class Server:
    """An HTTP server for one gallery: call `prepare`, then `run`.

    It takes its port at once, so that a wrong option fails before any slow work. Port 0 picks a free one.
    """

    def __init__(self, host: str, port: int, cert: Path | None = None, key: Path | None = None) -> None:
        self._tls = _tls(cert, key)
        try:
            family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
            self._socket = socket.create_server(address[:2], family=family)
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", None) or error
            raise EarmarkError(f"cannot listen on {host}:{port}: {cause}; choose another --host or --port") from None
        # Otherwise each answer's body waits some 40 ms behind its headers.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        bound, port = self._socket.getsockname()[:2]
        reach, machine = ipaddress.ip_address(bound), socket.gethostname()
        self.exposed = not reach.is_loopback
        self._names = [host, machine, f"{machine}.local"] if self.exposed else [host]
        shown = machine if reach.is_unspecified else f"[{host}]" if ":" in host else host
        self.url = f"http{'s' if self._tls else ''}://{shown}:{port}/"

    def prepare(
        self,
        gallery: Gallery,
        token: str,
        hosts: Collection[str] = (),
        limits: Limits | None = None,
        *,
        read_token: str | None = None,
        origins: Collection[str] = (),
        workers: Workers | None = None,
    ) -> None:
        """Load the models and start the workers, so that the first caller does not wait. See `create_app`."""
        limits, tls, hosts = limits or Limits(), self._tls, [*self._names, *hosts]
        config = uvicorn.Config(
            create_app(gallery, token, hosts, limits, read_token=read_token, origins=origins, workers=workers),
            log_config=None,
            log_level="warning",
            access_log=False,  # It would log addresses, which hold people's names.
            proxy_headers=False,
            server_header=False,
            limit_concurrency=_MOST_CONNECTIONS,
            timeout_graceful_shutdown=10,
            ws_max_size=limits.message,
            ws_per_message_deflate=False,
            ssl_context_factory=(lambda *_: tls) if tls else None,
        )
        self._uvicorn, self._workers = uvicorn.Server(config), workers
        warm_up(gallery)  # This comes first, so that the workers find any models that had to be rebuilt.
        if workers:
            workers.start()

    def run(self) -> None:
        """Serve until interrupted, or until another thread calls `stop`."""
        gc.freeze()  # What is loaded by now stays, so the garbage collector need not walk it.
        with self._socket, suppress(KeyboardInterrupt):
            self._uvicorn.run([self._socket])
        if self._workers:
            self._workers.close()

    def stop(self) -> None:
        """Make `run` return once the requests in hand are answered."""
        self._uvicorn.should_exit = True


def _tls(cert: Path | None, key: Path | None) -> ssl.SSLContext | None:
    if not cert:
        if key:
            raise UsageError("--key needs --cert, the certificate that goes with it")
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(cert, key)
    except OSError as error:
        raise UsageError(f"{cert}: {error.strerror}; give a PEM certificate as --cert and its key as --key") from None
    return context
