"""The archive's answers. Their fields are the keys of the command line's and the server's JSON."""

from dataclasses import dataclass
from typing import Any

from earmark.recognition.results import Failure, Result


@dataclass(frozen=True)
class Person:
    """A speaker who is heard in the archive: in how many recordings, and for how long in all.

    A `provisional` speaker was found by `discover`, and has not been named yet.
    """

    speaker: str
    provisional: bool
    appearances: int
    speech_seconds: float


@dataclass(frozen=True)
class ArchivedRecording(Result):
    """A recording in the archive. `speakers` are those who are known in it, with whoever says most first.

    `added` is an ISO 8601 date and time. `audio_kept` says that the gallery holds a copy of its audio.
    """

    id: int
    seconds: float
    added: str
    speakers: list[str]
    has_transcript: bool
    audio_kept: bool


@dataclass(frozen=True)
class ArchivedTurn(Result):
    """A turn of the archived recording with the id `recording`. `id` is the turn's own, which `move` takes.

    `speaker` is None for a voice that said too little to be known again. `voice` numbers the voices of one recording,
    and is None for words in which no voice was heard. `text` is empty without a transcript.
    """

    start: float
    end: float
    speaker: str | None
    probability: float
    voice: int | None
    text: str
    id: int
    recording: int

    def as_json(self) -> dict[str, Any]:
        """The fields by name, with `channel` and `note` only where they have a value."""
        # A search can give very many turns, and the deep copy that `asdict` makes would take most of its time.
        return {k: value for k, value in vars(self).items() if value is not None or k not in ("channel", "note")}


@dataclass(frozen=True)
class TalkTime(Result):
    """How long one person speaks in the archived recording with the id `recording`, and their `share` of its speech."""

    recording: int
    speaker: str | None
    speech_seconds: float
    share: float


@dataclass(frozen=True)
class Discovered:
    """The outcome of `discover`: the `people` heard in the recordings, as the whole archive now knows them.

    `recordings` are the ids of all that could be used, in order. Of those, `added` are new and `repeats` were there.
    """

    people: list[Person]
    recordings: list[int]
    added: int
    repeats: int
    failures: list[Failure]
