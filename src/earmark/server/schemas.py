"""The shapes of the answers that have no result type of their own in the library."""

from dataclasses import dataclass
from typing import Literal

from earmark import Match
from earmark.gallery import Finding, Speaker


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
