"""The shapes of the answers that have no result type of their own in the library."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import RootModel

from earmark import Match
from earmark.gallery import Finding, Speaker
from earmark.recognition.results import Result


@dataclass(frozen=True)
class Problem:
    """An error: its cause and its remedy. `path` names the upload, when that is at fault."""

    error: str
    path: str | None = None
    channel: int | None = None


@dataclass(frozen=True)
class Health:
    """A sign of life, with the gallery's method."""

    status: Literal["ok"]
    method: str


@dataclass(frozen=True)
class SpeechDuration:
    """How much speech a recording holds."""

    path: str
    speech_seconds: float
    channel: int | None = None


@dataclass(frozen=True, kw_only=True)
class EnrolmentReport(Speaker):
    """A speaker after an enrolment. `added` files are new, and `repeats` were there already."""

    advice: str = ""
    added: int
    repeats: int
    failures: list[Problem]
    notes: list[Finding]


@dataclass(frozen=True)
class TranscriptEnrolment:
    """The speakers whom a transcript names, after their enrolment. `added` and `repeats` count passages."""

    speakers: list[Speaker]
    added: int
    repeats: int
    failures: list[Problem]
    notes: list[Finding]


@dataclass(frozen=True)
class Moved:
    """The speaker who now has what was moved."""

    speaker: str


@dataclass(frozen=True)
class TimelineRow(Result):
    """A turn, or a transcript's segment with its `label` and `text`. `speaker` is null for a voice with no name.

    `voice` numbers the recording's voices from 1. A turn that was found without the gallery has no `probability`.
    """

    start: float
    end: float
    speaker: str | None
    voice: int | None
    probability: float | None = None
    label: str | None = None
    text: str | None = None


class WhisperTranscript(RootModel[dict[str, Any] | list[dict[str, Any]]]):
    """A transcript in the structure of the JSON that was sent, or else in Whisper's, with `speaker` added."""


@dataclass(frozen=True)
class ExpertShare:
    """One subsystem's part in the best two candidates' scores, and in the lead of the first."""

    expert: str
    scores: list[float]
    share: float


@dataclass(frozen=True, kw_only=True)
class ExplainedMatch(Match):
    """An identification with its reasons. `summary` gives them in plain words."""

    method: str
    experts: list[ExpertShare]
    threshold: float | None
    notes: list[str]
    summary: str
