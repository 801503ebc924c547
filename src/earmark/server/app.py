"""The application: the routes, and the middleware around them."""

from collections.abc import Collection
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError, WebSocketRequestValidationError
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware

from earmark.gallery import Gallery
from earmark.server.access import Access
from earmark.server.errors import CatchAll, answer_error
from earmark.server.guard import Guard, Limits
from earmark.server.jobs import Jobs
from earmark.server.monitoring import Metrics, Monitor
from earmark.server.openapi import DESCRIPTION
from earmark.server.routes import archive, comparison, discovery, live, page, recognition, speakers, status, timelines
from earmark.server.routing import StrictRoute
from earmark.server.workers import Dispatcher, Workers


def create_app(
    gallery: Gallery,
    token: str,
    hosts: Collection[str] = (),
    limits: Limits | None = None,
    *,
    read_token: str | None = None,
    origins: Collection[str] = (),
    workers: Workers | None = None,
) -> FastAPI:
    """The ASGI application that serves a gallery.

    `hosts` are the names that the server goes by, besides localhost and its addresses. `read_token` can ask, but not
    change or list anything. Pages of the sites in `origins` may call it. Without `workers`, all work runs on threads.
    """
    access, metrics, limits = Access(token, read_token, hosts, origins), Metrics(), limits or Limits()
    jobs = Jobs(gallery, limits, metrics)
    app = FastAPI(
        title="earmark",
        version=version("earmark"),
        description=DESCRIPTION,
        openapi_url=None,  # This also turns off FastAPI's own pages, which load scripts from other sites.
        redirect_slashes=False,
        lifespan=jobs.lifespan,
        generate_unique_id_function=lambda route: route.name,
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.router.route_class, app.state.gallery_path = StrictRoute, gallery.path
    recognition.add_routes(app, dispatcher := Dispatcher(gallery, workers))
    timelines.add_routes(app, dispatcher)
    comparison.add_routes(app, dispatcher)
    speakers.add_routes(app, gallery, metrics)
    discovery.add_routes(app, jobs)
    archive.add_routes(app, gallery, jobs, metrics)
    live.add_routes(app, gallery)
    status.add_routes(app, gallery, metrics)
    page.add_routes(app)

    for kind in HTTPException, RequestValidationError, WebSocketRequestValidationError:
        app.add_exception_handler(kind, answer_error)  # type: ignore[arg-type]
    cors = Middleware(
        CORSMiddleware, access.origins, ["*"], ["Authorization", "Content-Type"], expose_headers=["Retry-After"]
    )
    app.user_middleware = [
        Middleware(Monitor, app.routes, metrics),
        *([cors] if origins else []),
        Middleware(Guard, access, limits, jobs.bytes_in_hand),
        Middleware(CatchAll),
    ]
    return app
