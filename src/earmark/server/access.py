"""Who may call the server: by which host names, from which sites' pages, and with which tokens."""

import hmac
import re
from collections.abc import Collection

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException

from earmark.errors import UsageError

_HOST = re.compile(r"(?:(?P<address>[\d.]+|\[[\da-f:.]+\])|(?P<name>[^:]+))(?::\d+)?")
_ORIGIN = re.compile(r"[a-z][a-z\d+.-]*://([a-z\d._-]+|\[[\da-f:.]+\])(:\d+)?")


class Access:
    """The rules for callers. `token` may do everything, and `read_token` may only ask."""

    def __init__(
        self, token: str, read_token: str | None = None, hosts: Collection[str] = (), origins: Collection[str] = ()
    ) -> None:
        for given in [token, read_token] if read_token else [token]:
            if not re.fullmatch(r"[!-~]+", given):
                raise UsageError(
                    "a token must fit in a header: use ASCII letters, digits and punctuation, with no spaces"
                )
        if read_token == token:
            raise UsageError("the read-only token is the same as the full one, and so could change things; choose two")
        self._token, self._read_token = token, read_token
        self._hosts = {"localhost", *(host.lower() for host in hosts)}
        self.origins = [_as_browsers_send(origin) for origin in origins]

    def check_site(self, headers: Headers) -> None:
        """Refuse other sites' pages. A site can point its name at this machine, but cannot own the address."""
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        parts = _HOST.fullmatch(host)
        if not parts or not (parts["address"] or parts["name"] in self._hosts):
            raise HTTPException(403, "this server does not go by that name; use its address, or have the name allowed")
        if origin is not None and origin not in self.origins and origin.lower().partition("://")[2] != host:
            raise HTTPException(403, "pages of that site may not call this server; have its origin allowed")

    def authenticate(self, headers: Headers, subprotocols: Collection[str]) -> bool:
        """Return whether the caller's token is the read-only one, or refuse a caller who has neither.

        A browser's WebSocket takes no headers, and addresses get logged, so it offers the token as a subprotocol.
        """
        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        for token, read_only in (self._token, False), (self._read_token, True):
            if token and (
                (scheme.lower() == "bearer" and _same(bearer.strip(), token))
                or any(_same(offered, f"bearer.{token.encode().hex()}") for offered in subprotocols)
            ):
                return read_only
        message = "the token is missing or wrong; send `Authorization: Bearer TOKEN`"
        raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})


def _as_browsers_send(origin: str) -> str:
    """An origin in lower case, with no closing slash and no default port."""
    plain = origin.lower().removesuffix("/")
    if not _ORIGIN.fullmatch(plain):
        raise UsageError(f"{origin!r} is not an origin; give one site with no path, such as https://app.example.org")
    return plain.removesuffix({"http": ":80", "https": ":443"}.get(plain.partition(":")[0], ""))


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(), expected.encode())
