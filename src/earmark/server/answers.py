"""What goes wrong, as a status and `{"error": cause}`."""

from dataclasses import dataclass

from fastapi.exceptions import RequestValidationError, ValidationException
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse

from earmark.errors import AudioError, EarmarkError, GalleryError, ListError, NotEnrolledError, UsageError

EXPECTED = EarmarkError, HTTPException, RequestValidationError, ClientDisconnect


@dataclass(frozen=True)
class Problem:
    """The cause and the remedy. `path` names the upload, when that is at fault."""

    error: str
    path: str | None = None


def refusal(error: Exception) -> JSONResponse:
    headers = error.headers if isinstance(error, HTTPException) else None
    return JSONResponse({"error": cause(error)}, status(error), headers)


def status(error: Exception) -> int:
    match error:
        case HTTPException():
            return error.status_code
        case NotEnrolledError():
            return 404
        case AudioError() | UsageError() | ListError() | RequestValidationError():
            return 422
        case GalleryError() if not error.__cause__:  # what has a cause is damage, or a failing disk
            return 409
    return 500


def cause(error: Exception) -> str:
    match error:
        case HTTPException():
            return error.detail
        case ValidationException():
            return "; ".join(
                "send the recording as a file, in the multipart field `audio`"
                if "audio" in fault["loc"]
                else f"{fault['loc'][-1]}: {fault['msg']}"
                for fault in error.errors()
            )
        case EarmarkError():
            return str(error)
    return "something went wrong in the server; its log has the details"
