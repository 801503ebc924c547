"""Copies of enrolment audio in noise and by telephone, so that a voice is also known under those."""

from collections.abc import Callable

import numpy as np

from earmark.audio import Sound
from earmark.audio.augment import add_noise, synthetic_noise, telephone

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
