"""Copies of enrolment audio in noise and by telephone, so that a voice is also known under those conditions."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from earmark.audio import Sound
from earmark.audio.augment import add_noise, synthetic_noise, telephone
from earmark.corpus import Recording
from earmark.features import MIN_SPEECH, Band, Clip
from earmark.recognition.method import SEGMENT_SECONDS, Method
from earmark.subsystems import ClipStatistics

ENOUGH = 40.0  # seconds of speech under one condition
_CLEAN_ENOUGH = 15  # Noise is added only to speech whose SNR is above this many decibels.

Degradation = Callable[[Sound, np.random.Generator], Sound]


def _noisy(sound: Sound, rng: np.random.Generator) -> Sound:
    return add_noise(sound, synthetic_noise(len(sound.samples), sound.rate, rng), rng.uniform(0, 10))


def _by_telephone(sound: Sound, rng: np.random.Generator) -> Sound:
    return telephone(sound)


def _noisy_by_telephone(sound: Sound, rng: np.random.Generator) -> Sound:
    return telephone(_noisy(sound, rng))


DEGRADATIONS: dict[tuple[Band, bool], Degradation] = {
    (Band.WIDE, True): _noisy,
    (Band.NARROW, False): _by_telephone,
    (Band.NARROW, True): _noisy_by_telephone,
}
"""By the condition that each makes: its band, and whether it is noisy."""


def augmented(
    method: Method, original: ClipStatistics, recordings: Sequence[Recording], narrowest: Band = Band.NARROW
) -> list[ClipStatistics]:
    """For each of a speaker's recordings, the statistics of the copies that top each condition up to `ENOUGH`.

    No copies are made in a band below `narrowest`.
    """
    wanted = {
        (band, noisy): ENOUGH - original.seconds[(original.bands == band) & ((original.noisiness > 0.5) == noisy)].sum()
        for band, noisy in DEGRADATIONS
        if narrowest <= band <= original.bands.max()
    }

    def copies(recording: Recording, rng: np.random.Generator) -> Iterator[Clip]:
        clips = method.front_end.enrolled_clips(recording)
        segments = (segment for clip in clips for segment in clip.split(SEGMENT_SECONDS))
        while max(wanted.values()) > 0 and (segment := next(segments, None)):
            for (band, noisy), seconds in wanted.items():
                if seconds > 0 and band <= segment.band and (segment.activity.snr > _CLEAN_ENOUGH or not noisy):
                    wanted[band, noisy] -= segment.speech_seconds
                    copy = method.front_end.clip(DEGRADATIONS[band, noisy](segment.sound, rng))
                    if copy.speech_seconds >= MIN_SPEECH:
                        yield copy

    return [method.extract(copies(each, np.random.default_rng(n))) for n, each in enumerate(recordings)]
