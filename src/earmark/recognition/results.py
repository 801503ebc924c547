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
    """`channel` is None where the channels were mixed."""

    path: str
    channel: int | None = field(default=None, kw_only=True)

    def as_json(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if key != "channel" or value is not None}


@dataclass(frozen=True)
class Candidate:
    speaker: str
    score: float
    probability: float


@dataclass(frozen=True)
class Match(Result):
    """`speaker` is None for a stranger, here and among `others`, the further people who clearly speak."""

    speaker: str | None
    probability: float
    speech_seconds: float
    candidates: list[Candidate]
    others: list[str | None]


@dataclass(frozen=True)
class Verification(Result):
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
        return {key: value for key, value in super().as_json().items() if key != "kind"}

    def exception(self) -> AudioError:
        return self.kind(f"{self.path}: {self.error}")


def attempt(work: "Callable[[Recording], R]", recording: "Recording") -> R | Failure:
    """So that one bad recording does not stop a batch."""
    try:
        return work(recording)
    except AudioError as error:
        return Failure(recording.name, str(error), type(error), channel=recording.channel)
