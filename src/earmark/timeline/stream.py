"""Who is speaking now."""

from collections import deque
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from earmark.arrays import Array
from earmark.audio import Resampler, Sound, read
from earmark.audio.limits import check_limits
from earmark.backend import FALSE_ACCEPT
from earmark.errors import AudioError, UsageError
from earmark.features import FRAME_RATE, FRONT_END, MIN_SPEECH, Clip
from earmark.parallel import one_blas_thread
from earmark.recognition.recognizer import Recognizer
from earmark.recognition.speech import SpeechStatistics
from earmark.timeline.changes import covering, phrases, support
from earmark.timeline.voices import Cast, Name

# In seconds.
STEP = 0.25
_CONTEXT = 5  # kept to tell speech from the room's noise
_QUIET = 0.6  # without speech, before nobody is speaking
_WINDOW = 1.0  # of speech heard at each step
_MEMORY = 6  # of earlier windows that may be pooled with it

_PLAUSIBLE = 1.0  # support above which a window may be the same speaker's
_LEAD = 3.0  # by which another speaker must lead to take over


@dataclass(frozen=True)
class Update:
    """The decision after `time` seconds of audio. `speaker` is None in a pause, and for a voice with no name yet."""

    time: float
    speaking: bool
    speaker: str | None = None
    probability: float = 0.0

    def as_json(self) -> dict[str, Any]:
        return asdict(self)


class _Window(NamedTuple):
    start: float
    end: float
    heard: SpeechStatistics
    support: Array


class Stream:
    """Gives an update for every `STEP` seconds of audio, however that is cut into chunks. For one thread at a time."""

    def __init__(
        self, get_recognizer: Callable[[], Recognizer], rate: int, *, false_accept: float = FALSE_ACCEPT
    ) -> None:
        check_limits(rate, 1, 0)
        self._get_recognizer, self._false_accept = get_recognizer, false_accept
        self._cast, self._cast_until = Cast(get_recognizer(), false_accept), 0.0
        self._rate = 8000 if rate <= 8000 else 16000
        self._resampler = Resampler(int(rate), self._rate)
        self._waiting = self._context = np.empty(0, np.float32)
        self._taken, self._finished = 0, False
        self._windows: deque[_Window] = deque(maxlen=int(_MEMORY / STEP))
        self._speaker: int | None = None

    def feed(self, samples: Array) -> list[Update]:
        """Take mono samples, int16 or float. A chunk that is refused leaves the stream as it was."""
        if self._finished:
            raise UsageError("this stream has finished; start another")
        samples = np.asarray(samples)
        if not samples.ndim or samples.shape[1:] not in ((), (1,)):
            raise AudioError(f"the chunk has shape {samples.shape}; give an array of one channel's samples")
        if not len(samples):
            return []
        floats = read((samples, self._rate)).samples  # at our own rate, this only checks and scales them
        return self._advance(self._resampler.push(floats))

    def finish(self) -> list[Update]:
        """The updates for the audio that is still held."""
        self._finished = True
        updates = self._advance(self._resampler.flush())
        rest, self._waiting = self._waiting, self._waiting[:0]
        return [*updates, self._step(rest)] if len(rest) else updates

    def _advance(self, samples: Array) -> list[Update]:
        waiting, step = np.concatenate([self._waiting, samples]), int(STEP * self._rate)
        whole = len(waiting) // step * step
        self._waiting = waiting[whole:].copy()
        return [self._step(fresh) for fresh in waiting[:whole].reshape(-1, step)]

    def _step(self, fresh: Array) -> Update:
        self._context = np.concatenate([self._context, fresh])[-_CONTEXT * self._rate :]
        self._taken += len(fresh)
        now = round(self._taken / self._rate, 3)
        with one_blas_thread():
            clip = FRONT_END.clip(Sound(self._context, self._rate), (self._taken - len(self._context)) / self._rate)
            phrase = [np.empty(0, int), *phrases(clip)][-1]
            if not len(phrase) or len(clip.speech) - phrase[-1] > _QUIET * FRAME_RATE:
                self._forget()
                return Update(now, speaking=False)
            if clip.activity.detected[phrase].sum() < MIN_SPEECH * FRAME_RATE:
                return Update(now, speaking=True)
            return Update(now, True, *self._decide(covering(clip, phrase[-int(_WINDOW * FRAME_RATE) :])))

    def _decide(self, window: Clip) -> Name:
        recognizer = self._get_recognizer()
        if recognizer is not self._cast.recognizer:
            self._cast = Cast(recognizer, self._false_accept)
            self._forget()
        heard = recognizer.extract(window)
        scores = support(recognizer, heard)
        if self._speaker is None or scores[self._speaker] < max(_PLAUSIBLE, scores.max() - _LEAD):
            self._speaker = int(scores.argmax())
        pooled, since = heard, window.start
        for earlier in reversed(self._windows):
            if min(scores[self._speaker], earlier.support[self._speaker]) < _PLAUSIBLE:
                break
            if earlier.end <= since + STEP / 2:  # speech that was counted twice would seem surer than it is
                pooled, since = pooled + earlier.heard, earlier.start
        end = window.start + len(window.speech) / FRAME_RATE
        self._windows.append(_Window(window.start, end, heard, scores))
        if pooled is heard or since + STEP < self._cast_until:
            return self._cast.name(pooled)
        self._cast_until = end
        return self._cast.add(pooled).name

    def _forget(self) -> None:
        self._windows.clear()
        self._speaker = None
