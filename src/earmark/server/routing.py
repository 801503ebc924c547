"""The checks that every route makes before it runs: the token's permission, and that nothing sent is ignored.

A parameter that is dropped in silence changes what a request means. With `recording` misspelt, a request to erase one
recording would erase the whole person.
"""

from collections.abc import Callable, Collection, Coroutine, Mapping
from typing import Any, get_origin

from fastapi import HTTPException, Request, Response
from fastapi.dependencies.models import Dependant
from fastapi.routing import APIRoute
from starlette.requests import HTTPConnection

from earmark.server.guard import READ_ONLY
from earmark.server.uploads import TranscriptUploads, Uploads

ASKING = "asking"  # The read-only token may call only the routes that have this tag.


class StrictRoute(APIRoute):
    """A route that refuses unknown parameters, a body that it does not read, and a token that may not call it."""

    @property
    def uploads(self) -> Uploads | TranscriptUploads | None:
        """The dependency that reads this route's body, if it takes one."""
        calls = (dependant.call for dependant in _dependants(self.dependant))
        return next((call for call in calls if isinstance(call, Uploads | TranscriptUploads)), None)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        """The route's handler, behind checks of the token's rights and of unknown parameters."""
        run, known, takes_body = super().get_route_handler(), query_names(self.dependant), bool(self.uploads)

        async def check_and_run(request: Request) -> Response:
            if request.scope.get(READ_ONLY) and ASKING not in self.tags:
                raise HTTPException(403, "this token can only ask who is speaking; use the full token for this")
            if self.include_in_schema or READ_ONLY in request.scope:  # A link to the page may pick up parameters.
                check_query(request, known)
            if not takes_body and await _has_body(request):
                raise HTTPException(422, f"this route takes no form fields or other body; {_choices(known)}")
            return await run(request)

        return check_and_run


def query_names(dependant: Dependant) -> dict[str, bool]:
    """The query parameters of an endpoint and of its dependencies, each with whether it is a list."""
    fields = [field for each in _dependants(dependant) for field in each.query_params]
    return {field.alias: get_origin(field.field_info.annotation) is list for field in fields}


def check_query(connection: HTTPConnection, known: Mapping[str, bool]) -> None:
    """Refuse a query parameter that is unknown, or is given twice and is no list."""
    for name in connection.query_params:
        if name not in known:
            raise HTTPException(422, f"there is no parameter {name!r}; {_choices(known)}")
        if not known[name] and len(connection.query_params.getlist(name)) > 1:
            raise HTTPException(422, f"the parameter {name!r} is given more than once; give one value")


def _choices(known: Collection[str]) -> str:
    return f"the query string may hold {', '.join(known)}" if known else "it takes no parameters"


def _dependants(dependant: Dependant) -> list[Dependant]:
    return [dependant, *(inner for each in dependant.dependencies for inner in _dependants(each))]


async def _has_body(request: Request) -> bool:
    async for chunk in request.stream():
        if chunk:
            return True
    return False
