"""Samples: the few seconds of each voice that the archive keeps, to be listened to, enrolled and embedded again."""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from earmark.audio import Sound, read
from earmark.audio.opus import encode_opus
from earmark.errors import GalleryError
from earmark.gallery.database import DISK_FULL, Database
from earmark.gallery.spans import Span, duration, longest, without

SAMPLE_SECONDS = 15.0


class AudioCopy:
    """A recording's samples in a nameless temporary file, so that spans can be cut out with no second decoding.

    `start` is the time of the first sample.
    """

    def __init__(self, start: float | None) -> None:
        self._file = tempfile.SpooledTemporaryFile(1 << 23)  # noqa: SIM115
        self.start, self._rate, self.seconds = start or 0.0, 0, 0.0

    def filled_from(self, blocks: Iterable[Sound]) -> Iterator[Sound]:
        """The same blocks, each of which is kept as it passes."""
        for block in blocks:
            try:
                self._file.write(np.ascontiguousarray(block.samples, np.float32).data)
            except OSError as error:
                raise GalleryError(f"the folder for temporary files: {DISK_FULL}") from error
            self._rate, self.seconds = block.rate, self.seconds + block.seconds
            yield block

    def cut(self, spans: Iterable[Span]) -> Sound:
        """The audio of the spans, joined."""
        parts = []
        for span in spans:
            first, last = (max(0, round((time - self.start) * self._rate)) for time in span)
            self._file.seek(4 * first)
            parts.append(self._file.read(4 * (last - first)))
        return Sound(np.frombuffer(bytearray().join(parts), np.float32), self._rate)

    def blocks(self) -> Iterator[Sound]:
        """All the audio on the recording's own clock, so with silence before `start`."""
        for time in range(0, int(self.start) + 1, 10):
            if count := round(min(10, self.start - time) * self._rate):
                yield Sound(np.zeros(count, np.float32), self._rate)
        self._file.seek(0)
        while data := self._file.read(1 << 20):
            yield Sound(np.frombuffer(data, np.float32), self._rate)

    def close(self) -> None:
        """Delete the copy."""
        self._file.close()


@dataclass(frozen=True, eq=False)
class Sample:
    """The `spans` of a recording in which one voice speaks alone, joined as Ogg Opus. `rate` is the recording's."""

    spans: list[Span]
    rate: int
    opus: bytes

    @classmethod
    def of(cls, audio: AudioCopy, alone: Iterable[Span]) -> Self | None:
        """The sample of a voice that speaks `alone` in these spans, or None if they are all too short."""
        return cls._encoded(spans := longest(alone, SAMPLE_SECONDS), audio.cut(spans))

    @classmethod
    def load(cls, db: Database, voice: int) -> Self | None:
        """A voice's sample, if it has one."""
        for spans, rate, opus in db.execute("SELECT spans, rate, opus FROM samples WHERE voice = ?", (voice,)):
            return cls([(start, end) for start, end in np.frombuffer(spans, "<f8").reshape(-1, 2).tolist()], rate, opus)
        return None

    def store(self, db: Database, voice: int) -> None:
        """Keep this as the sample of a voice that has none."""
        spans = np.array(self.spans, "<f8").tobytes()
        db.insert("samples", voice=voice, seconds=duration(self.spans), rate=self.rate, spans=spans, opus=self.opus)

    def sound(self) -> Sound:
        """Its audio."""
        return read(self.opus).at(self.rate)

    def keeping(self, spans: Iterable[Span]) -> Self | None:
        """The part of the sample that lies within `spans` of the recording, or None if that is too little."""
        if not (lost := without(self.spans, spans)):
            return self
        kept, samples = longest(without(self.spans, lost), SAMPLE_SECONDS), self.sound().samples
        times = np.concatenate([np.arange(start, end, 1 / self.rate) for start, end in self.spans])[: len(samples)]
        inside = np.searchsorted(np.ravel(kept), times, "right") % 2 == 1
        return self._encoded(kept, Sound(samples[: len(times)][inside], self.rate))

    @classmethod
    def _encoded(cls, spans: list[Span], sound: Sound) -> Self | None:
        if not (peak := np.abs(sound.samples).max(initial=0)):
            return None
        # A quiet voice is brought up, both to be heard and because Opus drops what is near silence.
        return cls(spans, sound.rate, encode_opus([Sound(sound.samples * (0.7 / peak), sound.rate)]))
