"""Each background recording as it might reach a user: in noise, in a room, by telephone, cut short."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

import numpy as np

from earmark.arrays import Array
from earmark.audio import Sound
from earmark.audio.augment import Room, add_noise, telephone
from earmark.corpus import Recording
from earmark.errors import AudioError, NoSpeechError
from earmark.features import FRONT_END, Clip
from earmark.recognition.augmentation import DEGRADATIONS
from earmark.recognition.method import SEGMENT_SECONDS
from earmark.subsystems import Subsystem, extract
from earmark.subsystems.gmm import FEATURES

ROOM_SIZE = 16  # neighbours in the list who share a simulated room
PLAIN, TEST_ONLY, ROOM = range(3)
LABELS = np.dtype([("speaker", int), ("recording", int), ("session", int), ("role", int), ("whole", bool)])

_STRETCHES = 2  # taken from each recording; more voices and days help, more of the same does not
_CROWD = 7  # voices in babble


@dataclass(frozen=True)
class Source:
    recording: Recording
    speaker: int
    session: int
    number: int


def speech(source: Source) -> list[Sound]:
    try:
        return [clip.sound for clip in islice(FRONT_END.clips(source.recording.blocks()), _STRETCHES)]
    except NoSpeechError:
        return []
    except AudioError as error:
        raise AudioError(f"{source.recording.name}: {error}") from error


def frames(share: float, crowd: list[Array], sources: list[Source]) -> tuple[Array, ...]:
    """For each band, a random `share` of the frames of the sources' variants."""
    kept = [[np.empty((0, front.cepstra + front.moving), np.float32)] for front in FEATURES.values()]
    for source in sources:
        rng = np.random.default_rng(source.number)
        for clip, _ in _variants(source, crowd, rng, one_in=4):
            rows = FEATURES[clip.band].frames(clip.speech_fbank)
            kept[clip.band].append(rows[rng.random(len(rows)) < 4 * share])
    return tuple(np.concatenate(band) for band in kept)


def examples(
    subsystems: Sequence[Sequence[Subsystem]], crowd: list[Array], source: Source
) -> list[tuple[Array, tuple[int, ...]]]:
    """Evidence values, each with its LABELS."""
    rng = np.random.default_rng(source.number)
    found: list[tuple[Array, tuple[int, ...]]] = []
    for clip, role in _variants(source, crowd, rng):
        pieces = [(piece, True) for piece in clip.split(SEGMENT_SECONDS)]
        if rng.random() < 0.4:
            spoken, length = np.flatnonzero(clip.speech), int(rng.uniform(40, 180))
            span = spoken[rng.integers(max(1, len(spoken) - length)) :][:length]
            pieces += [(short, False) for short in _clips(clip.part(span[0], span[-1]).sound)]
        for piece, whole in pieces:
            labels = source.speaker, source.number, source.session, role, whole
            found.append((extract(subsystems[piece.band], [piece], piece.band).values[0].astype(np.float16), labels))
    return found


def _variants(
    source: Source, crowd: list[Array], rng: np.random.Generator, one_in: int = 1
) -> Iterator[tuple[Clip, int]]:
    room = _room(source.speaker // ROOM_SIZE)

    def babble(sound: Sound, rng: np.random.Generator) -> Sound:
        sound = sound.at(16000)
        voices = (crowd[n] for n in rng.integers(len(crowd), size=_CROWD))
        noise = sum(np.resize(np.roll(v, rng.integers(len(v))), len(sound.samples)) / v.std() for v in voices)
        return add_noise(sound, np.asarray(noise), rng.uniform(-1, 10))

    ways = [
        (lambda sound, rng: sound, PLAIN),
        *((degrade, PLAIN) for degrade in DEGRADATIONS.values()),
        (babble, TEST_ONLY),
        (lambda sound, rng: (babble(sound, rng) if rng.random() < 0.5 else sound).at(8000), TEST_ONLY),
        (room, ROOM),
        (lambda sound, rng: telephone(room(sound, rng)), ROOM),
    ]
    for sound in speech(source):
        for n in rng.permutation(len(ways))[::one_in]:
            degrade, role = ways[n]
            yield from ((clip, role) for clip in _clips(degrade(sound, rng)))


def _clips(sound: Sound) -> list[Clip]:
    try:
        return list(FRONT_END.clips([sound]))
    except NoSpeechError:
        return []


@lru_cache(4)
def _room(number: int) -> Room:
    return Room.random(np.random.default_rng(number))
