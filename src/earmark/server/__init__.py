"""A gallery over HTTP, with a web page. Needs the extra `server`."""

from earmark.server.app import create_app
from earmark.server.guard import Limits
from earmark.server.running import Server

__all__ = ["Limits", "Server", "create_app"]
