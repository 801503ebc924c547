"""Whether several people speak in a recording, at little cost where only one does.

A short recording is taken to hold one voice. A longer one is screened with the small embedding while it is read for
other work, and is diarised in full only if its parts do not all sound alike.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from earmark.arrays import Array
from earmark.corpus import Recording
from earmark.diarization import Diarizer, Voice
from earmark.diarization.clustering import Clusters, cluster
from earmark.features import FRAME_RATE, FRONT_END, Clip
from earmark.recognition.method import Method
from earmark.recognition.voices import diarizer_for

ONE_VOICE_SECONDS = 6.5  # Up to this much speech is taken to be one person's.

_ALIKE = 0.95  # The screen parts clusters whose corrected cosine is below this, so that it errs towards diarising.
_SHORTEST = 0.8  # A subsegment of fewer seconds is too noisy to cluster.
_LEAST_SECONDS, _LEAST_SHARE, _PLENTY_SECONDS = 2.5, 0.05, 8.0


class Screening:
    """One pass over a `rereadable` recording. Read all of `clips` first, and then ask for `voices`.

    `seconds` is the speech that has been read so far.
    """

    def __init__(self, method: Method, recording: Recording) -> None:
        self._method, self._recording = method, recording
        self.seconds = 0.0
        self._points: list[Clusters] = []

    def clips(self) -> Iterator[Clip]:
        """The recording's clips that hold speech. Raises NoSpeechError if there are none."""
        waiting: list[Clip] = []
        for clip in self._method.front_end.clips(self._recording.blocks()):
            self.seconds += clip.speech_seconds
            waiting.append(clip)
            while waiting and self.seconds > ONE_VOICE_SECONDS:
                if found := Diarizer().subsegments(waiting.pop(0)):
                    points = Clusters(found.embeddings * found.weights[:, None], found.weights)
                    self._points.append(points[found.weights >= _SHORTEST])
            yield clip

    def voices(self) -> list[Voice]:
        """Those who clearly speak, with the one who speaks most first, or nobody if that would be only one.

        A voice's `seconds` count only what it says alone and the VAD takes for speech. The segmentation network also
        hears the murmur of a crowd, so a voice in which the VAD finds speech less than half of the time is nobody's.
        """
        if not self.suspect:
            return []
        speech: list[Array] = []

        def noting_speech() -> Iterator[Clip]:
            for clip in FRONT_END.all_clips(self._recording.blocks()):
                speech.append(clip.start + np.flatnonzero(clip.activity.detected) / FRAME_RATE)
                yield clip

        found = diarizer_for(self._method, unasked=True)(noting_speech()).voices
        times = np.concatenate(speech)
        clear: list[Voice] = []
        for voice in found:
            spans = np.reshape(voice.alone, (-1, 2))
            seconds = int(np.diff(np.searchsorted(times, spans)).sum()) / FRAME_RATE
            if seconds >= max(self._clear_seconds, np.diff(spans).sum() / 2):
                clear.append(replace(voice, number=len(clear) + 1, seconds=seconds))
        return sorted(clear, key=lambda voice: -voice.seconds) if len(clear) > 1 else []

    @property
    def suspect(self) -> bool:
        """Whether enough of the speech is unlike the rest to be someone else's."""
        if sum(map(len, self._points)) < 2:
            return False
        sums, seconds = zip(*((points.sums, points.seconds) for points in self._points), strict=True)
        sizes = cluster(Clusters(np.concatenate(sums), np.concatenate(seconds)), _ALIKE).seconds
        return bool(sizes.sum() - sizes.max() >= self._clear_seconds / 2)

    @property
    def _clear_seconds(self) -> float:
        """How long a voice must speak alone to count. A long recording has more coughs and laughs that could."""
        return min(max(_LEAST_SECONDS, _LEAST_SHARE * self.seconds), _PLENTY_SECONDS)


def several_voices(method: Method, recording: Recording) -> list[Voice]:
    """`Screening.voices`, for a caller who has no other use for the clips."""
    screening = Screening(method, recording)
    for _ in screening.clips():
        pass
    return screening.voices()
