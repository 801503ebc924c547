"""The public face of a gallery's archive."""

import os
from collections.abc import Iterable
from itertools import chain
from operator import attrgetter
from pathlib import Path

from earmark.audio import encode_flac, read
from earmark.audio.opus import encode_opus
from earmark.errors import GalleryError, ModelError, UsageError
from earmark.gallery import catalogue
from earmark.gallery.archive import corrections, discovery, embeddings, erasing, queries, words
from earmark.gallery.archive.results import ArchivedRecording, ArchivedTurn, Person, TalkTime
from earmark.gallery.archive.samples import SAMPLE_SECONDS
from earmark.gallery.database import Database, log
from earmark.gallery.models import GalleryModels
from earmark.recognition.voice_embedding import VoiceEmbedder
from earmark.transcripts import Transcript, read_transcript

_RECORDINGS_AT_ONCE = 20  # A search reads this many in one transaction, so that no writer waits long for it.


class Archive:
    """The recordings that `Gallery.discover` has added. A `recording` here is the id of one of them."""

    def __init__(self, models: GalleryModels) -> None:
        self._models, self._file = models, models.file

    def recordings(self) -> list[ArchivedRecording]:
        """All recordings, in the order in which they were added."""
        with self._file.reading() as db:
            return queries.recordings(db)

    def people(self) -> list[Person]:
        """Everyone who is heard in the archive, with whoever speaks most first."""
        with self._file.reading() as db:
            return queries.people(db)

    def search(
        self,
        name: str | None = None,
        *,
        recording: int | None = None,
        words: str | None = None,
        segments: bool = False,
        limit: int | None = None,
    ) -> list[ArchivedTurn]:
        """The turns, by recording and time: all, or one person's, one recording's, or those that hold `words`.

        With `segments`, a turn gives a row for each segment of its transcript, as subtitles need.
        `limit` asks for only so many of the first rows, and later recordings are then not read.
        """
        if limit is not None and limit < 1:
            raise UsageError(f"limit is 1 or more, not {limit}")
        with self._file.reading() as db:
            voices = queries.voices(db, *_chosen(db, name, recording))
        found: list[ArchivedTurn] = []
        for start in range(0, len(voices), _RECORDINGS_AT_ONCE):
            some = list(chain.from_iterable(voices[start : start + _RECORDINGS_AT_ONCE]))
            with self._file.reading() as db:
                turns = queries.turns(db, some, words, segments=segments)
            found += sorted(turns, key=attrgetter("recording", "start"))
            if limit and len(found) >= limit:
                break
        return found[:limit]

    def talk_time(self, name: str | None = None, *, recording: int | None = None) -> list[TalkTime]:
        """How long each person, or one, speaks in each recording, or in one."""
        with self._file.reading() as db:
            return queries.talk_time(db, *_chosen(db, name, recording))

    def sample(self, name: str) -> bytes:
        """Some seconds of a speaker to listen to, as FLAC: the beginning of their first enrolled recording."""
        with self._file.reading() as db:
            flac = catalogue.flac(db, catalogue.stored(db, name)[0].id)
        return encode_flac([read(flac, end=SAMPLE_SECONDS)])

    def audio(self, recording: int) -> bytes | Path | None:
        """A recording's audio: the gallery's copy as Ogg Opus, or else its file, or None if that has moved."""
        with self._file.reading() as db:
            return queries.audio(db, recording)

    def opus(self, recording: int) -> bytes | None:
        """A recording as Ogg Opus, which any browser plays, or None if its file has moved. A file is encoded anew."""
        with self._file.reading() as db:
            if not (source := queries.source(db, recording)):
                return None
        return source.source if isinstance(source.source, bytes) else encode_opus(source.blocks())

    def add_transcript(self, recording: int, transcript: Transcript | str | os.PathLike[str]) -> None:
        """Give a recording the words of a transcript, or of its file, in place of any that it has."""
        if not isinstance(transcript, Transcript):
            transcript = read_transcript(Path(transcript))
        with self._file.writing() as db:
            queries.require(db, recording)
            if db.value("SELECT redacted FROM archive WHERE id = ?", recording):
                raise UsageError(f"recording {recording} {words.REDACTED}")
            words.attach(db, recording, transcript)

    def move(self, turns: int | Iterable[int], to: str | None = None, *, whole_voice: bool = False) -> str:
        """Say who really speaks the turns with these ids, or with `whole_voice` all that their voices say.

        `to` is any name, new or not, or None for a new `Speaker N`. Returns the name.
        """
        turns = [turns] if isinstance(turns, int) else list(turns)
        name = corrections.move_turns(self._models, turns, to, whole_voice=whole_voice)
        self._models.upgrade_if_possible()
        self.catch_up()
        return name

    def drop(self, recording: int) -> list[str]:
        """Erase a recording from the archive. A provisional speaker who is heard nowhere else goes with it.

        Returns the named people whose sample of it stays, because it is all that they are enrolled from.
        """
        with self._file.writing(erasing=True) as db:
            kept = erasing.drop(db, self._models, recording)
        self._models.upgrade_if_possible()
        return kept

    def catch_up(self) -> None:
        """Find in past recordings whoever was enrolled since. Every enrolment and correction ends with this.

        The change before it has been made, so a failure is only logged, and the next such change tries again.
        """
        try:
            with self._file.reading() as db:
                if not db.value("SELECT 1 FROM archive") or not embeddings.lacks_any(db):
                    return
            discovery.catch_up(self._models, VoiceEmbedder.using(self._models.stored_method().network))
        except (ModelError, GalleryError) as error:
            log.warning("The archive's past recordings are not updated yet: %s", error)


def _chosen(db: Database, name: str | None, recording: int | None) -> tuple[int | None, int | None]:
    if recording is not None:
        queries.require(db, recording)
    return None if name is None else catalogue.speaker_id(db, name), recording
