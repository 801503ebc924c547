"""A gallery over HTTP, with a web page. It needs the extra `server`.

A request passes through `monitoring` (the log and the metrics), `guard` (host, origin, token and limits), `routing`
(permission and parameters) and `uploads` (the body) to one of the `routes`, which gives its work to `workers`, or
leaves it with `jobs`.
"""

from earmark.server.app import create_app
from earmark.server.guard import Limits
from earmark.server.listener import Server
from earmark.server.workers import Workers

__all__ = ["Limits", "Server", "Workers", "create_app"]
