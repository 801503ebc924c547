"""Answers. Their fields are the keys of the command line's and the server's JSON."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from earmark.errors import AudioError

if TYPE_CHECKING:
    from earmark.corpus import Recording

R = TypeVar("R")


@dataclass(frozen=True)
class Result:
    """An answer about the recording at `path`. `channel` is None where the channels were mixed.

    `note` is something that the user should know about the answer, and is usually None.
    """

    path: str
    channel: int | None = field(default=None, kw_only=True)
    note: str | None = field(default=None, kw_only=True)

    def as_json(self) -> dict[str, Any]:
        """The fields by name, with `channel` and `note` only where they have a value."""
        return {k: value for k, value in asdict(self).items() if k not in ("channel", "note") or value is not None}


@dataclass(frozen=True)
class Candidate:
    """An enrolled speaker who may be the one speaking. A `score` above zero passes the default threshold."""

    speaker: str
    score: float
    probability: float


@dataclass(frozen=True)
class Match(Result):
    """The answer of `identify`. `probability` is that of the best candidate, whether or not they are named.

    Where several people speak, `speaker` and the candidates are for the main voice, and `others` has one entry for each
    further person, by how much they say. A stranger is None in both.
    """

    speaker: str | None
    probability: float
    speech_seconds: float
    candidates: list[Candidate]
    others: list[str | None]


@dataclass(frozen=True)
class Verification(Result):
    """The answer of `verify`, which is falsy when the claim that `speaker` speaks is rejected."""

    speaker: str
    accepted: bool
    probability: float

    def __bool__(self) -> bool:
        return self.accepted


@dataclass(frozen=True)
class Failure(Result):
    """A recording that could not be used. Falsy, so that it never passes for an accepted claim."""

    error: str
    kind: type[AudioError] = field(default=AudioError, repr=False)

    def __bool__(self) -> bool:
        return False

    def as_json(self) -> dict[str, Any]:
        """The path and the error."""
        return {key: value for key, value in super().as_json().items() if key != "kind"}

    def exception(self) -> AudioError:
        """The error that the recording caused, naming it."""
        return self.kind(f"{self.path}: {self.error}")


def attempt(work: "Callable[[Recording], R]", recording: "Recording") -> R | Failure:
    """The result of `work`, or its Failure, so that one bad recording does not stop a batch."""
    try:
        return work(recording)
    except AudioError as error:
        return Failure(recording.name, str(error), type(error), channel=recording.channel)
