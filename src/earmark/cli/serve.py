"""The command that serves a gallery over HTTP."""

import os
import secrets
import signal
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from earmark.cli import options as o
from earmark.cli.output import note
from earmark.errors import EarmarkError

_MOST_WORKERS = 8  # This bounds the default only. Each worker holds its own copy of the models.


def serve(
    gallery: o.GalleryPath,
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 picks a free one.")] = 8000,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="The address to listen on. 0.0.0.0 lets other devices in.")
    ] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Another name that the server goes by; may be repeated.")
    ] = None,
    allow_origin: Annotated[
        list[str] | None,
        typer.Option(metavar="URL", help="A site whose pages may call, such as https://example.org; may be repeated."),
    ] = None,
    cert: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A PEM certificate, for HTTPS. A phone's microphone needs it.")
    ] = None,
    key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The certificate's private key, if in a file of its own.")
    ] = None,
    method: Annotated[str, typer.Option(metavar="NAME", help=f"For a new gallery: {o.METHOD_HELP}")] = "auto",
    model: o.Model = None,
    jobs: o.Jobs = None,
    workers: Annotated[
        int | None,
        typer.Option(
            min=0, metavar="N", help=f"Processes that identify; 0 uses threads. Default: --jobs, up to {_MOST_WORKERS}."
        ),
    ] = None,
) -> None:
    """Serve a web page and an HTTP API. Callers need a token: EARMARK_TOKEN, or a new one in the printed link.

    EARMARK_READ_TOKEN sets a second token, which can ask who is speaking but cannot change or list anything.
    """
    from earmark.gallery import Gallery

    try:
        import python_multipart  # noqa: F401  # FastAPI would miss it only later, and advise otherwise

        from earmark.server import Server, Workers
        from earmark.server.access import Access
        from earmark.server.logs import log_to_stderr
    except ModuleNotFoundError as error:
        raise EarmarkError(f"serving needs {error.name}; install earmark with its extra `server`") from None

    chosen = os.environ.get("EARMARK_TOKEN")
    token, read_token = chosen or secrets.token_urlsafe(24), os.environ.get("EARMARK_READ_TOKEN")
    origins = allow_origin or []
    Access(token, read_token, origins=origins)  # A wrong token or origin fails here, before a gallery is created.
    server, new = Server(host, port, cert, key), not os.path.exists(gallery)  # noqa: PTH110  # never raises
    opened = Gallery(gallery, method, model=model, jobs=jobs)
    if workers is None:
        workers = min(opened.pool.jobs, _MOST_WORKERS) if opened.pool.jobs > 1 else 0
    processes = Workers(partial(Gallery, gallery, model=model, jobs=1, create=False), workers) if workers else None
    server.prepare(opened, token, allow_host or (), read_token=read_token, origins=origins, workers=processes)
    note(f"{gallery} ({opened.method}): {'created, empty' if new else f'{len(opened.speakers())} enrolled'}.")
    if server.exposed and not cert:
        note("warning: without --cert, voices and the token cross the network unencrypted, and microphones stay off.")
    # A chosen token lasts, so it stays out of logs. A new one goes after the #, which browsers never send.
    note(f"Open this link{' and give it EARMARK_TOKEN' if chosen else ''}; Ctrl+C stops the server.")
    log_to_stderr()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # A service manager's stop is as orderly as Ctrl+C.
    print(server.url if chosen else f"{server.url}#token={token}", flush=True)
    server.run()
