"""Each background recording as it might reach a user: clean, noisy, by telephone, filtered, short or far away."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from itertools import islice

import numpy as np

from earmark.arrays import Array
from earmark.audio import Sound
from earmark.audio.augment import Room, add_noise, band_pass, reverberate, synthetic_noise, telephone
from earmark.corpus import Recording
from earmark.errors import AudioError, NoSpeechError
from earmark.features import FRAME_RATE, FRONT_END, MIN_SPEECH, Clip
from earmark.recognition.augmentation import DEGRADATIONS
from earmark.recognition.method import SEGMENT_SECONDS
from earmark.subsystems import Subsystem, extract, layout
from earmark.subsystems.gmm import FEATURES

ROOM_SIZE = 16  # This many neighbours in the list share a simulated room.
_EMBEDDED = 0.38  # The network costs five times what the GMM does, so it hears only this share of degraded examples.
_BABBLE_VOICES = 7


class Condition(IntEnum):
    """How an example was made. Those up to `AUGMENTED` are what a gallery makes of an enrolment."""

    CLEAN = 0
    AUGMENTED = 1
    SHORT = 2
    BABBLE = 3
    FAR = 4
    SHARED_ROOM = 5
    FILTERED = 6


LABELS = np.dtype(
    [(name, int) for name in ("speaker", "recording", "session", "domain", "fold", "condition", "complete")]
)
"""What is known of an example. A domain is a corpus or a language, and the folds hold whole domains.

An example is `complete` if every subsystem has analysed it. The others have only the GMM's statistics.
"""


@dataclass(frozen=True)
class Source:
    """A recording with its labels as numbers."""

    recording: Recording
    speaker: int
    number: int
    session: int
    domain: int
    fold: int


@dataclass(frozen=True, eq=False)
class Surroundings:
    """What examples are degraded with: other people's `voices` at 16 kHz, and each fold's own measured `rooms`."""

    voices: Sequence[Array]
    rooms: Sequence[Sequence[Sound]]

    def babble(self, length: int, count: int, rng: np.random.Generator) -> Array:
        """`length` samples of `count` voices at once."""
        voices = (self.voices[n] for n in rng.integers(len(self.voices), size=count))
        return np.asarray(sum(np.resize(np.roll(v, rng.integers(len(v))), length) / v.std() for v in voices))

    def response(self, fold: int, rng: np.random.Generator) -> Sound:
        """A room's impulse response, which is a measured one if the fold has any."""
        rooms = self.rooms[fold]
        return rooms[int(rng.integers(len(rooms)))] if rooms else Room.random(rng).response


def speech(source: Source) -> list[Clip]:
    """The first segment of a recording's speech, if it has any. More voices help; more of the same does not."""
    try:
        clips = FRONT_END.clips(source.recording.blocks())
        return list(islice((segment for clip in clips for segment in clip.split(SEGMENT_SECONDS)), 1))
    except NoSpeechError:
        return []
    except AudioError as error:
        raise AudioError(f"{source.recording.name}: {error}") from error


def frames(share: float, surroundings: Surroundings, sources: list[Source]) -> tuple[Array, ...]:
    """For each band, a random `share` of the frames of one variant of each source, on which to train the UBM."""
    kept = [[np.empty((0, features.cepstra + features.moving), np.float32)] for features in FEATURES.values()]
    for source in sources:
        rng = np.random.default_rng(source.number)
        for clip, _ in _variants(source, surroundings, rng, most=1):
            rows = FEATURES[clip.band].frames(clip.speech_fbank)
            kept[clip.band].append(rows[rng.random(len(rows)) < share])
    return tuple(np.concatenate(band) for band in kept)


def examples(
    subsystems: Sequence[Sequence[Subsystem]], surroundings: Surroundings, source: Source
) -> list[tuple[Array, tuple[int, ...]]]:
    """The statistics of a source's variants under each band's `subsystems`, each with its `LABELS`.

    The GMM comes first among the subsystems.
    """
    labels = source.speaker, source.number, source.session, source.domain, source.fold
    rng = np.random.default_rng(source.number)
    found: list[tuple[Array, tuple[int, ...]]] = []
    for clip, condition in _variants(source, surroundings, rng):
        every = subsystems[clip.band]
        share = {Condition.CLEAN: 1, Condition.FILTERED: 0}.get(condition, _EMBEDDED)
        complete = len(every) == 1 or rng.random() < share
        (values,) = extract(every if complete else every[:1], [clip], clip.band).values
        padded = np.pad(values.astype(np.float16), (0, layout(every).itemsize // 4 - len(values)))
        found.append((padded, (*labels, condition, complete)))
    return found


def _variants(
    source: Source, surroundings: Surroundings, rng: np.random.Generator, most: int | None = None
) -> Iterator[tuple[Clip, Condition]]:
    room = _room(source.speaker // ROOM_SIZE)

    def cut(clip: Clip, shortest: float, longest: float) -> Sound:
        spoken, length = np.flatnonzero(clip.speech), int(rng.uniform(shortest, longest) * FRAME_RATE)
        span = spoken[rng.integers(max(1, len(spoken) - length)) :][:length]
        return clip.part(span[0], span[-1]).sound.at(16000)

    def in_babble(clip: Clip) -> Sound:
        sound = cut(clip, 1.5, 4)
        return add_noise(sound, surroundings.babble(len(sound.samples), _BABBLE_VOICES, rng), rng.uniform(0, 10))

    def far(clip: Clip) -> Sound:
        """In steady noise, or with one more voice in the room, as from a television."""
        sound = reverberate(cut(clip, 1, 2.5), surroundings.response(source.fold, rng))
        if rng.random() < 2 / 3:
            return add_noise(sound, synthetic_noise(len(sound.samples), 16000, rng), rng.uniform(5, 30))
        other = Sound(surroundings.babble(len(sound.samples), 1, rng), 16000)
        return add_noise(sound, reverberate(other, surroundings.response(source.fold, rng)).samples, rng.uniform(8, 15))

    def filtered(clip: Clip) -> Sound:
        """ISV learns from these that the edges of a band, however sharp, are no part of a voice."""
        low, high = rng.choice([20, rng.uniform(100, 500)]), np.exp(rng.uniform(np.log(2500), np.log(7500)))
        return band_pass(clip.sound, low, high, order=int(rng.choice([6, 40])))

    ways: list[tuple[Callable[[Clip], Sound], Condition]] = [
        (lambda clip: clip.sound, Condition.CLEAN),
        *((lambda clip, f=degrade: f(clip.sound, rng), Condition.AUGMENTED) for degrade in DEGRADATIONS.values()),
        (lambda clip: cut(clip, 0.5, 2).at(8000 if rng.random() < 0.4 else 16000), Condition.SHORT),
        (lambda clip: in_babble(clip).at(8000 if rng.random() < 0.4 else 16000), Condition.BABBLE),
        (far, Condition.FAR),
        (filtered, Condition.FILTERED),
    ]
    if source.speaker // ROOM_SIZE % 2:
        ways.append((lambda clip: room(clip.sound, rng), Condition.SHARED_ROOM))
    else:
        ways.append((lambda clip: telephone(room(clip.sound, rng)), Condition.SHARED_ROOM))
    for segment in speech(source):
        for n in rng.permutation(len(ways))[:most]:
            degrade, condition = ways[n]
            clip = FRONT_END.clip(degrade(segment))
            if clip.activity.detected.sum() >= MIN_SPEECH * FRAME_RATE:
                yield clip, condition


@lru_cache(4)
def _room(number: int) -> Room:
    return Room.random(np.random.default_rng(number))
