"""Identify a recording, and keep what was heard. It is read once, so it may be a pipe."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields
from typing import IO, Any

import numpy as np

from earmark.arrays import Array, Arrays, pack, unpack
from earmark.audio import Sound
from earmark.audio.augment import telephone
from earmark.corpus import Recording
from earmark.features import FRAME_RATE, FRONT_END, Clip
from earmark.methods.voiceprint.evidence import Evidence
from earmark.recognition.recognizer import Heard, Recognizer


@dataclass(frozen=True, eq=False)
class Window:
    """Some seconds of speech: rows of `features`, the recording's frame for each, and what was made of them.

    `heard` is the values of a band's evidence, or a paper's method's scores times `seconds`.
    """

    features: Array
    frames: Array
    heard: Array
    seconds: Array


class Hearing:
    """Windows go to `spool`, so that memory stays bounded. `peaks` is the waveform's height in each frame."""

    def __init__(self, recognizer: Recognizer, recording: Recording, false_accept: float, spool: IO[bytes]) -> None:
        self.recognizer, self.total = recognizer, Heard({}, 0)
        self._spool, self._samples = spool, 0
        self._places: dict[bool | None, list[tuple[int, int]]] = {}
        self._peaks: list[Array] = []
        watched = _WatchedRecognizer(**_fields(recognizer, Recognizer), watch=self._keep)
        source = _WatchedRecording(**_fields(recording, Recording), original=recording, watch=self._outline)
        self.match = watched.identify(source, false_accept=false_accept)
        self.peaks = np.concatenate(self._peaks)

    def windows(self, wide: bool | None) -> Iterator[Window]:
        """As heard in one band, or with None by a paper's method."""
        for offset, size in self._places[wide]:
            self._spool.seek(offset)
            yield Window(**unpack(self._spool.read(size)))

    def band(self, speaker: int) -> tuple[bool, Evidence]:
        """Whether the speaker is met in the wide band, and the whole recording's evidence in their band."""
        evidence = self.total.evidence
        mostly_wide = True in evidence and (False not in evidence or evidence[True].seconds >= self.total.seconds / 2)
        wide = bool(mostly_wide and self.recognizer.voiceprints.wide[speaker])
        return wide, evidence[wide]

    def _keep(self, clip: Clip, heard: Heard) -> None:
        self.total += heard
        first, settings = round(clip.start * FRAME_RATE), self.recognizer.settings
        if self.recognizer.classifier:
            self._write(None, heard, settings.frames(clip), first + np.flatnonzero(settings.used(clip)))
            return
        for wide in heard.evidence:
            fbank = clip.fbank if wide == bool(clip.band) else FRONT_END.clip(telephone(clip.sound)).fbank
            speech = np.flatnonzero(clip.speech[: len(fbank)])
            self._write(wide, heard, fbank[speech], first + speech)

    def _write(self, wide: bool | None, heard: Heard, features: Array, frames: Array) -> None:
        values = np.asarray(heard.choices) if wide is None else heard.evidence[wide].values
        window: Arrays = _fields(Window(features, frames, values, np.array(heard.seconds)), Window)
        self._places.setdefault(wide, []).append((self._spool.tell(), self._spool.write(pack(window))))

    def _outline(self, block: Sound) -> None:
        hop = block.rate // FRAME_RATE
        starts = np.arange(-self._samples % hop, len(block.samples), hop)
        self._peaks.append(np.maximum.reduceat(np.abs(block.samples), starts))
        self._samples += len(block.samples)


@dataclass(frozen=True, eq=False)
class _WatchedRecognizer(Recognizer):
    watch: Callable[[Clip, Heard], None] = field(kw_only=True)

    def hear(self, clip: Clip) -> Heard:
        self.watch(clip, heard := super().hear(clip))
        return heard


@dataclass(frozen=True)
class _WatchedRecording(Recording):
    original: Recording = field(kw_only=True)
    watch: Callable[[Sound], None] = field(kw_only=True)

    def blocks(self) -> Iterator[Sound]:
        for block in self.original.blocks():
            self.watch(block)
            yield block


def _fields(instance: object, kind: type) -> dict[str, Any]:
    return {each.name: getattr(instance, each.name) for each in fields(kind) if each.init}
