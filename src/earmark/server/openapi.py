"""The OpenAPI description: what FastAPI derives from the routes, and what the guard and the uploads add."""

from typing import Any

from fastapi import FastAPI, Response

from earmark.server.routing import ASKING, StrictRoute
from earmark.server.schemas import Problem

DESCRIPTION = (
    "Send `Authorization: Bearer TOKEN` with every request but `/health`. An error's body is "
    '`{"error": "cause; remedy"}`. For live audio, open a WebSocket to '
    "`/listen?rate=16000` and send 16-bit little-endian mono samples, then the text `end`. "
    "This is not authentication: a replayed or cloned voice passes."
)
_ERRORS = {
    400: "The multipart form is malformed, or has too many files.",
    401: "The token is missing or wrong.",
    403: "The host name or the calling site is not allowed.",
    404: "There is no such speaker, recording, turn or job.",
    408: "The upload stalled.",
    409: "Nobody is enrolled yet, or the name is in use.",
    413: "The body is over the size limit.",
    416: "The range lies beyond the end of the audio.",
    422: "A parameter is unknown or wrong.",
    500: "The gallery is damaged or cannot be written, or the model is missing.",
    503: "The server is busy. Try again after `Retry-After` seconds.",
}


NO_CONTENT: dict[str, Any] = {"status_code": 204, "response_class": Response}
Responses = dict[int | str, dict[str, Any]]


def responses(*errors: int, example: Any = None, also: tuple[str, ...] = (), status: int = 200) -> Responses:
    """A route's `responses`: an example of its JSON, `also` other media types, and errors beyond the usual ones."""
    described: Responses = {error: {"model": Problem, "description": _ERRORS[error]} for error in (422, *errors)}
    if example is not None:
        described[status] = {"content": {"application/json": {"example": example}} | {kind: {} for kind in also}}
    return described


def audio_responses(media_type: str) -> Responses:
    """The `responses` of a route that gives audio, whole or in part."""
    content = {media_type: {"schema": {"type": "string", "format": "binary"}}}
    part = {"description": "The part that `Range` asks for.", "content": content}
    return responses(416) | {200: {"content": content}, 206: part}


def describe(app: FastAPI) -> dict[str, Any]:
    """The application's whole description."""
    description = app.openapi()
    description["security"] = [{"token": []}]
    description["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    for route in app.routes:
        if isinstance(route, StrictRoute) and route.include_in_schema:
            for method in route.methods or ():
                _complete(description["paths"][route.path_format][method.lower()], route)
    return description


def _complete(operation: dict[str, Any], route: StrictRoute) -> None:
    """Add the body and the errors that follow from a route's kind."""
    statuses = [403, 422]
    for status, answer in route.responses.items():
        if example := answer.get("content", {}).get("application/json"):  # FastAPI drops the nulls of an example.
            operation["responses"][str(status)]["content"]["application/json"] |= example
    if operation.get("security") != []:
        statuses += [401, 413, 500, 503]
    if route.param_convertors:
        statuses.append(404)
    if route.uploads:
        statuses += [400, 408]
        operation["requestBody"] = route.uploads.request_body()
    content = {"application/json": {"schema": {"$ref": f"#/components/schemas/{Problem.__name__}"}}}
    answers = {str(status): {"description": _ERRORS[status], "content": content} for status in statuses}
    if route.uploads:
        answers["422"]["description"] = "The upload is unusable or has no speech, or a parameter is unknown or wrong."
    if 401 in statuses and ASKING not in route.tags:
        answers["403"]["description"] = "The token is read-only, or the host name or the calling site is not allowed."
    operation["responses"] = dict(sorted((operation["responses"] | answers).items()))
