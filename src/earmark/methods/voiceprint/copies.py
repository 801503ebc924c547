"""Copies of enrolment audio in noise and by telephone, so that a voice is also known under those."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from earmark.arrays import Array
from earmark.audio import Sound
from earmark.audio.augment import add_noise, synthetic_noise, telephone
from earmark.corpus import Recording
from earmark.features import FRONT_END, MIN_SPEECH, Clip
from earmark.methods.voiceprint.evidence import LENGTH, Evidence
from earmark.methods.voiceprint.extractor import Extractor

PIECE = 8.0  # seconds of speech, at most, in one piece of enrolment evidence
ENOUGH = 40.0  # seconds of speech of one kind

Degrade = Callable[[Sound, np.random.Generator], Sound]


def noisy(sound: Sound, rng: np.random.Generator) -> Sound:
    return add_noise(sound, synthetic_noise(len(sound.samples), sound.rate, rng), rng.uniform(0, 10))


def by_telephone(sound: Sound, rng: np.random.Generator) -> Sound:
    return telephone(sound)


def noisy_telephone(sound: Sound, rng: np.random.Generator) -> Sound:
    return telephone(noisy(sound, rng))


COPIES: dict[tuple[bool, bool], Degrade] = {
    (True, True): noisy,
    (False, False): by_telephone,
    (False, True): noisy_telephone,
}
"""By the kind of audio that each makes: (wide, noisy)."""


def pieces(extractor: Extractor, sounds: Iterable[Clip]) -> Array:
    """Evidence values [N, LENGTH] for enrolment, at the precision in which a gallery keeps them."""
    rows = [extractor(piece).values for clip in sounds for piece in clip.split(PIECE)]
    return np.array(rows, np.float16).reshape(-1, LENGTH)


def copies(extractor: Extractor, natural: Evidence, recordings: Sequence[Recording]) -> list[Array]:
    """For each of a speaker's recordings, pieces of the copies that top each kind of audio up to `ENOUGH`."""
    wanted = {
        (wide, noisy): ENOUGH - natural.seconds[(natural.wide == wide) & ((natural.noisiness > 0.5) == noisy)].sum()
        for wide, noisy in COPIES
        if natural.wide.any() or not wide
    }

    def made(recording: Recording, rng: np.random.Generator) -> Iterator[Clip]:
        remaining = (piece for clip in FRONT_END.clips(recording.blocks()) for piece in clip.split(PIECE))
        while max(wanted.values()) > 0 and (piece := next(remaining, None)):
            for (wide, noisy), seconds in wanted.items():
                if seconds > 0 and wide <= piece.band and (piece.activity.snr > 15 or not noisy):
                    wanted[wide, noisy] -= piece.speech_seconds
                    copy = FRONT_END.clip(COPIES[wide, noisy](piece.sound, rng))
                    if copy.speech_seconds >= MIN_SPEECH:
                        yield copy

    return [pieces(extractor, made(r, np.random.default_rng(n))) for n, r in enumerate(recordings)]
