"""Who is speaking now."""

from bisect import bisect_right
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from earmark.arrays import Array
from earmark.audio import Resampler, Sound, read
from earmark.audio.limits import check_limits
from earmark.backend import FALSE_ACCEPT
from earmark.corpus import Recording
from earmark.diarization import Diarizer
from earmark.errors import AudioError, NoSpeechError, UsageError
from earmark.features import FRAME_RATE, FRONT_END, MIN_SPEECH, Clip
from earmark.parallel import one_blas_thread
from earmark.recognition.identification import identify
from earmark.recognition.recognizer import Recognizer
from earmark.timeline.naming import Name, name_of
from earmark.timeline.tracking import HEARD_SECONDS, STEP, LiveVoice, Tracker

# These are all in seconds.
_CONTEXT = 5  # The audio in which the speech is told from the room's noise.
_QUIET = 0.6  # After this long without speech, nobody is speaking.
_WINDOW = 1.0  # The latest speech, which says at each step whose voice it is.
_UTTERANCE = 60  # The most audio that the verdict covers.

# A voice is judged only when its speech reaches each of these lengths, and each look gets an equal share of the
# false-accept rate. By Bonferroni's inequality, the rate then holds however long a stranger talks.
_LOOKS = 0.75, 1.5, 3, 6, HEARD_SECONDS


@dataclass(frozen=True)
class Update:
    """The decision after `time` seconds of audio.

    `voice` numbers the stream's voices from 1, and is None in a pause and while a new one is still being heard.
    `speaker` is None then too, and for a voice without a name. The `final` update is the verdict on the whole
    utterance, in which `speaking` says whether it held any speech.
    """

    time: float
    speaking: bool
    speaker: str | None = None
    probability: float = 0.0
    voice: int | None = None
    final: bool = False

    def as_json(self) -> dict[str, Any]:
        """The fields by name, with `final` only where it is true."""
        return {key: value for key, value in asdict(self).items() if key != "final" or value}


class Stream:
    """Gives an update for every `STEP` seconds of audio, however that is cut into chunks. For one thread at a time."""

    def __init__(
        self, get_recognizer: Callable[[], Recognizer], rate: int, *, false_accept: float = FALSE_ACCEPT
    ) -> None:
        check_limits(rate, 1, 0)
        self._get_recognizer, self._false_accept = get_recognizer, false_accept
        self._recognizer = get_recognizer()
        self._diarizer, self._tracker = Diarizer(None, self._recognizer.method.network), Tracker()
        self._rate = 8000 if rate <= 8000 else 16000
        self._resampler = Resampler(int(rate), self._rate)
        self._waiting = self._context = np.empty(0, np.float32)
        self._taken, self._finished = 0, False
        self._utterance: deque[tuple[Array, int | None]] = deque(maxlen=int(_UTTERANCE / STEP))
        self._last_spoken = 0.0

    def feed(self, samples: Array) -> list[Update]:
        """Take mono samples, int16 or float. A chunk that is refused leaves the stream as it was."""
        if self._finished:
            raise UsageError("this stream has finished; start another")
        samples = np.asarray(samples)
        if not samples.ndim or samples.shape[1:] not in ((), (1,)):
            raise AudioError(f"the chunk has shape {samples.shape}; give an array of one channel's samples")
        if not len(samples):
            return []
        floats = read((samples, self._rate)).samples  # At our own rate, this only checks and scales them.
        return self._advance(self._resampler.push(floats))

    def finish(self) -> list[Update]:
        """The updates for the audio that is still held, and then the verdict. A second call gives nothing."""
        if self._finished:
            return []
        self._finished = True
        updates = self._advance(self._resampler.flush())
        if len(self._waiting):
            updates.append(self._step(self._waiting))
        return [*updates, self._verdict()]

    @property
    def _now(self) -> float:
        return round(self._taken / self._rate, 3)

    def _advance(self, samples: Array) -> list[Update]:
        waiting, step = np.concatenate([self._waiting, samples]), int(STEP * self._rate)
        whole = len(waiting) // step * step
        self._waiting = waiting[whole:].copy()
        return [self._step(fresh.copy()) for fresh in waiting[:whole].reshape(-1, step)]

    def _step(self, fresh: Array) -> Update:
        self._context = np.concatenate([self._context, fresh])[-_CONTEXT * self._rate :]
        self._taken += len(fresh)
        with one_blas_thread():
            update = self._update(FRONT_END.clip(Sound(self._context, self._rate)), fresh)
        if update.speaking:
            self._last_spoken = update.time
        if update.time - self._last_spoken <= _CONTEXT:  # A long silence must not push the speech out of memory.
            self._utterance.append((fresh, update.voice))
        return update

    def _update(self, clip: Clip, fresh: Array) -> Update:
        phrase = _last_phrase(clip)
        if not len(phrase):
            self._tracker.pause()
            return Update(self._now, speaking=False)
        if clip.activity.detected[phrase].sum() < MIN_SPEECH * FRAME_RATE:
            return Update(self._now, speaking=True)
        self._follow_gallery()
        if phrase[-1] >= len(clip.speech) - STEP * FRAME_RATE / 2:
            window, embedder = phrase[-int(_WINDOW * FRAME_RATE) :], self._diarizer.embedder
            embedding = embedder(embedder.features(clip)[window])
            self._tracker.step(embedding, len(window) / FRAME_RATE, fresh, self._diarizer.threshold(clip.band))
        if not (voice := self._tracker.current):
            return Update(self._now, speaking=True)
        speaker, probability = self._name(voice)
        return Update(self._now, True, speaker, round(probability, 4), voice.number)

    def _follow_gallery(self) -> None:
        """After any change to the gallery, each voice is named afresh when it next speaks."""
        if (recognizer := self._get_recognizer()) is not self._recognizer:
            self._recognizer = recognizer
            for voice in self._tracker.voices:
                voice.name, voice.looks = Name(), 0

    def _name(self, voice: LiveVoice) -> Name:
        if (due := bisect_right(_LOOKS, voice.seconds)) > voice.looks:
            recognizer, voice.looks = self._recognizer, due
            clip = recognizer.front_end.clip(Sound(np.concatenate(voice.speech), self._rate))
            if clip.speech_seconds >= MIN_SPEECH:
                decision = recognizer.decide(reduce(add, (w.statistics for w in recognizer.windows([clip]))))
                # To keep a name is no new false accept, so it needs only the plain threshold.
                keeping = recognizer.names[decision.best] == voice.name.speaker
                voice.name = name_of(recognizer, decision, self._false_accept / (1 if keeping else len(_LOOKS)))
        return voice.name

    def _verdict(self) -> Update:
        """What `identify` says of the audio, with the voice that spoke most in it."""
        if not self._utterance:
            return Update(self._now, speaking=False, final=True)
        steps, voices = zip(*self._utterance, strict=True)
        recording = Recording((np.concatenate(steps), self._rate))
        try:
            with one_blas_thread():
                match = identify(self._get_recognizer(), recording, false_accept=self._false_accept)
        except NoSpeechError:
            return Update(self._now, speaking=False, final=True)
        counts = Counter(filter(None, voices))
        named = [each.number for each in self._tracker.voices if match.speaker and each.name.speaker == match.speaker]
        voice = max(named or counts, key=counts.__getitem__, default=None)
        return Update(self._now, True, match.speaker, match.probability, voice, final=True)


def _last_phrase(clip: Clip) -> Array:
    """The numbers of the frames of speech since the last pause, or none if the clip ends in one."""
    frames = np.flatnonzero(clip.speech)
    pauses = np.flatnonzero(np.diff(frames, append=len(clip.speech)) > _QUIET * FRAME_RATE)
    return frames[pauses[-1] + 1 :] if len(pauses) else frames
