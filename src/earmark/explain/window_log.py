"""The windows of a recording, kept in a file so that each is analysed once and memory stays bounded."""

from collections.abc import Iterable, Iterator
from typing import IO, Any

import numpy as np

from earmark.arrays import Array, nest, pack, section, unpack
from earmark.audio import Sound
from earmark.features import FRAME_RATE, Band, Clip
from earmark.features.vad import VoiceActivity
from earmark.recognition.speech import SpeechStatistics, Window
from earmark.subsystems import ClipStatistics


class WindowLog:
    """A recording's outline, and its windows, kept in `file`. `total` is the sum of the windows' statistics."""

    def __init__(self, file: IO[bytes]) -> None:
        self.total = SpeechStatistics({}, 0)
        self._file = file
        self._sizes: list[int] = []
        self._peaks: list[Array] = []

    @property
    def peaks(self) -> Array:
        """The waveform's height in each frame."""
        return np.concatenate(self._peaks)

    def outlining(self, clips: Iterable[Clip]) -> Iterator[Clip]:
        """Passes on all of a recording's clips, noting their `peaks`."""
        for clip in clips:
            starts = np.arange(0, len(clip.sound.samples), clip.sound.rate // FRAME_RATE)
            self._peaks.append(np.maximum.reduceat(np.abs(clip.sound.samples), starts))
            yield clip

    def record(self, windows: Iterable[Window]) -> None:
        """Keeps each of the windows."""
        for window in windows:
            self.total += window.statistics
            clip, bands = window.clip, window.statistics.bands
            arrays: dict[str, Any] = {"fbank": clip.fbank, "start": clip.start} | nest("sound", vars(clip.sound))
            arrays |= nest("activity", vars(clip.activity)) | nest(
                "bands", {b.name: s.values for b, s in bands.items()}
            )
            self._sizes.append(self._file.write(pack(arrays)))

    def __iter__(self) -> Iterator[Window]:
        self._file.seek(0)
        for size in self._sizes:
            arrays = unpack(self._file.read(size))
            values: dict[str, Any] = {name: array if array.ndim else array.item() for name, array in arrays.items()}
            activity: dict[str, Any] = section("activity", values) | {"band": Band(values["activity.band"])}
            sound = Sound(values["sound.samples"], values["sound.rate"])
            clip = Clip(sound, values["fbank"], VoiceActivity(**activity), values["start"])
            bands = {
                Band[name]: ClipStatistics(rows, self.total.bands[Band[name]].layout)
                for name, rows in section("bands", arrays).items()
            }
            yield Window(clip, SpeechStatistics(bands, clip.speech_seconds))
