"""Following the voices of live audio, a step at a time, without knowing who they are."""

from collections import deque
from dataclasses import dataclass, field

import numpy as np

from earmark.arrays import Array, unit
from earmark.diarization.clustering import reliability
from earmark.timeline.naming import Name

STEP = 0.25  # seconds
HEARD_SECONDS = 16  # This much of each voice's speech is kept, to name it by.

_REMEMBERED = 64  # Beyond this many voices, the one that has been silent longest is forgotten.
_STAYING = 0.1  # The voice that is speaking has this much of a lead, in corrected cosine.
_FOUNDING = 3  # After this many steps that fit no voice, the window holds only the new one.
_DELAY = 2  # A window may go on fitting the last speaker for this many steps of the next.


@dataclass(eq=False)
class LiveVoice:
    """A voice of a stream. `total` is the sum of its embeddings times their seconds, and `speech` its first samples.

    `name` is the latest decision on it, and `looks` counts the decisions so far.
    """

    number: int
    total: Array
    seconds: float
    speech: list[Array]
    name: Name = field(default_factory=Name)
    looks: int = 0

    @property
    def corrected(self) -> Array:
        """Its centroid, scaled so that dot products estimate the cosine that unlimited speech would give."""
        return np.asarray(unit(self.total) / reliability(np.array(self.seconds)))

    def add(self, embedding: Array, samples: Array) -> None:
        """Credits it with one step of speech."""
        self.total = self.total + STEP * embedding
        if self.seconds < HEARD_SECONDS:
            self.speech.append(samples)
        self.seconds += STEP


class Tracker:
    """Online clustering: each window of speech joins the voice that it is most like, or founds a new one."""

    def __init__(self) -> None:
        self.voices: list[LiveVoice] = []  # The one who spoke last is last.
        self.current: LiveVoice | None = None
        self._held: deque[tuple[Array, Array]] = deque()  # The latest steps, which no voice has been credited with.
        self._founded = 0

    def step(self, embedding: Array, seconds: float, samples: Array, threshold: float) -> LiveVoice | None:
        """The voice of the latest `seconds` of speech, if that is known yet. `samples` are those of the last step."""
        heard = embedding / reliability(np.array(seconds))
        cosines = [voice.corrected @ heard + _STAYING * (voice is self.current) for voice in self.voices]
        voice = self.voices[int(np.argmax(cosines))] if max(cosines, default=-1) >= threshold else None
        if voice is not self.current:
            self._held.clear()
        self._held.append((embedding, samples))
        if voice:
            self.voices.remove(voice)
            if len(self._held) > _DELAY:
                voice.add(*self._held.popleft())
            voice = self._joined(voice, threshold)
        elif len(self._held) == _FOUNDING:
            self._founded += 1
            speech, seconds = [samples for _, samples in self._held], _FOUNDING * STEP
            voice = LiveVoice(self._founded, seconds * embedding, seconds, speech)
            self._held.clear()
        self.current = voice
        self.voices = [*self.voices, voice][-_REMEMBERED:] if voice else self.voices
        return voice

    def pause(self) -> None:
        """Ends the speech. Nobody else followed, so the steps that were held back are the last speaker's."""
        while self.current and self._held:
            self.current.add(*self._held.popleft())
        self.current = None
        self._held.clear()

    def _joined(self, voice: LiveVoice, threshold: float) -> LiveVoice:
        """A voice that was founded on an odd window grows like the one that it belongs to, and is then absorbed."""
        twin = max(self.voices, key=lambda other: float(other.corrected @ voice.corrected), default=None)
        if twin is None or twin.corrected @ voice.corrected < threshold + _STAYING:
            return voice
        self.voices.remove(twin)
        kept, gone = (twin, voice) if twin.seconds >= voice.seconds else (voice, twin)
        kept.total, kept.seconds = kept.total + gone.total, kept.seconds + gone.seconds
        kept.speech = (kept.speech + gone.speech)[: int(HEARD_SECONDS / STEP)]
        return kept
