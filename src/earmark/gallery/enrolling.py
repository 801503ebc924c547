"""Adding recordings to a gallery: first analysing them with no lock held, and then storing them all at once."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from earmark.audio import Sound, encode_flac
from earmark.corpus import Recording
from earmark.diarization import Voice
from earmark.errors import AudioError, GalleryError
from earmark.gallery import catalogue, checks
from earmark.gallery.cache import Spool
from earmark.gallery.database import Database
from earmark.gallery.models import GalleryModels
from earmark.recognition import main_voice
from earmark.recognition.excerpts import rereadable
from earmark.recognition.method import Method
from earmark.recognition.results import Failure, attempt
from earmark.recognition.screening import Screening
from earmark.subsystems import ClipStatistics

MOST_SPEAKERS = 10_000
LONGEST_HOURS = 4  # The audio of one recording has to fit in memory, and in one SQLite value.


@dataclass(frozen=True)
class Enrolled:
    """The outcome of an enrolment: the speakers concerned as they now stand, and how many recordings were `added`.

    `repeats` counts the recordings that were there already. `notes` say what was left out of a recording, and which
    recordings are unlike the rest of their speaker's.
    """

    speakers: list[catalogue.Speaker]
    added: int
    repeats: int
    failures: list[Failure] = field(default_factory=list)
    notes: list[checks.Finding] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class _Analysed:
    """The audio to store. Where other voices were cut from it, `trimming` says so."""

    flac: bytes
    digest: bytes
    statistics: ClipStatistics
    trimming: "_Trimming | None" = None


@dataclass(frozen=True)
class _Trimming:
    """A note for the user on what was left out of a recording, and the digest of all of it."""

    note: str
    source_digest: bytes


def add(models: GalleryModels, recordings: Sequence[Recording]) -> Enrolled:
    """Store all the usable `recordings` in one transaction."""
    with models.file.reading() as db:
        _require_room(db, recordings)
    method, spool = models.stored_method(), Spool[tuple[str, int]]()
    failures: dict[int, Failure] = {}
    digests: dict[int, bytes] = {}
    trimmings: dict[int, _Trimming | None] = {}
    for n, result in enumerate(models.pool.map(partial(attempt, partial(_analyse, method)), recordings, "Enrolling")):
        if isinstance(result, Failure):
            failures[n] = result
        else:
            digests[n], spool["flac", n], spool["rows", n] = result.digest, result.flac, result.statistics.to_bytes()
            trimmings[n] = result.trimming

    added: dict[int, set[int]] = {}
    notes: list[checks.Finding] = []
    with models.changing() as (db, trainer, new_audio):
        _require_room(db, recordings)
        before = set(catalogue.names(db).values())
        for n, digest in digests.items():
            recording, owner = recordings[n], catalogue.owner(db, digest)
            if trimming := trimmings[n]:
                recording = replace(recording, text=None)  # The transcript is of all the voices.
                owner = owner or catalogue.owner(db, trimming.source_digest)
            if owner is None:
                statistics = ClipStatistics.from_bytes(spool["rows", n], method.layout)
                seconds = float(statistics.seconds.sum(dtype=float))
                source_digest = trimming.source_digest if trimming else None
                speaker, stored = catalogue.insert(db, recording, digest, seconds, source_digest)
                added.setdefault(speaker, set()).add(stored)
                new_audio[stored] = spool["flac", n]
                if trimming:
                    notes.append(checks.Finding("trimmed", str(recording.speaker), trimming.note, stored))
                if trainer.method.fingerprint == method.fingerprint:  # Another program may have switched the method.
                    trainer.add_statistics(stored, statistics)
            elif owner == recording.speaker:
                added.setdefault(catalogue.speaker_id(db, owner), set())
            else:
                error = f"already enrolled as {owner}; remove it there first, or merge the two speakers"
                failures[n] = Failure(recording.name, error, channel=recording.channel)
        if changed := {speaker: new for speaker, new in added.items() if new}:
            trainer.update(list(changed), grown=True)
        speakers = [found for speaker in added for found in catalogue.speakers(db, speaker)]
        notes += checks.outliers(db, trainer, changed)
    notes += _namesakes([each.speaker for each in speakers if each.speaker not in before], before)
    count = sum(map(len, changed.values()))
    return Enrolled(
        speakers, count, len(recordings) - len(failures) - count, [failures[n] for n in sorted(failures)], notes
    )


def _namesakes(new: list[str], before: Iterable[str]) -> Iterator[checks.Finding]:
    """A note on each new speaker whose name differs from an earlier one only in case, which is most often a slip."""
    first = {name.casefold(): name for name in before}
    for name in new:
        if (other := first.setdefault(name.casefold(), name)) != name:
            message = f"{name} is now enrolled beside {other}; if they are one person, merge them"
            yield checks.Finding("duplicate", name, message, other=other)


def _require_room(db: Database, recordings: Sequence[Recording]) -> None:
    require_room(len({*catalogue.names(db).values(), *(recording.speaker for recording in recordings)}))


def require_room(speakers: int) -> None:
    """Raise if a gallery cannot hold so many speakers."""
    if speakers > MOST_SPEAKERS:
        raise GalleryError(f"a gallery holds at most {MOST_SPEAKERS:,} speakers; remove some, or start another")


def _analyse(method: Method, recording: Recording) -> _Analysed:
    """The statistics come from the audio as it will be stored, so that a rebuild gives the same models."""
    with rereadable(recording) as recording:
        whole = Recording(flac := encode_flac(_limited(recording.blocks())))
        screening, digest = Screening(method, whole), catalogue.audio_digest(whole)
        statistics = method.extract(screening.clips())
        if not (voices := screening.voices()):
            return _Analysed(flac, digest, statistics)
        if main_voice.main_share(voices) < main_voice.DOMINANT:
            raise AudioError(_refusal(recording, voices))
    kept = Recording(flac := main_voice.spliced(whole, main_voice.main_spans(voices)))
    statistics = method.extract(method.front_end.clips(kept.blocks()))
    note = (
        f"{recording.name} holds {len(voices)} voices, so only the main one was enrolled as {recording.speaker} "
        f"({main_voice.describe(recording, voices[:1])}). Left out: {main_voice.describe(recording, voices[1:])}."
    )
    return _Analysed(flac, catalogue.audio_digest(kept), statistics, _Trimming(note, digest))


def _refusal(recording: Recording, voices: Sequence[Voice]) -> str:
    cause = f"it holds {len(voices)} voices, and none has two thirds of the speech"
    if channels := main_voice.channels_of(recording, voices):
        numbered = sorted(zip(voices, channels, strict=True), key=lambda pair: pair[0].number)
        places = (f"voice {voice.number} for {voice.seconds:.0f} s on channel {n}" for voice, n in numbered)
        return f"{cause} ({', '.join(places)}); choose the person's channel with --channel"
    remedy = "enrol a passage in which only that person speaks; --start and --end choose one"
    return f"{cause} ({main_voice.describe(recording, voices)}); {remedy}"


def _limited(blocks: Iterable[Sound]) -> Iterator[Sound]:
    seconds = 0.0
    for block in blocks:
        if (seconds := seconds + block.seconds) > LONGEST_HOURS * 3600:
            raise AudioError(f"over the limit of {LONGEST_HOURS} hours for enrolment; a minute of it is enough")
        yield block
