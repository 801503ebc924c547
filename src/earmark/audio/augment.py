"""Degraded copies of a sound: noise, the telephone band, a room and its microphone."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from earmark.arrays import Array
from earmark.audio.sound import Sound


def add_noise(sound: Sound, noise: Array, snr: float) -> Sound:
    """`noise` (at the sound's rate, repeated if short) at `snr` dB below the speech, pauses not counted."""
    hop = sound.rate // 50
    frames = sound.samples[: len(sound.samples) // hop * hop].reshape(-1, hop)
    power = np.square(frames).mean(1)
    speech = power[power >= np.percentile(power, 95) / 300].mean()
    noise = np.resize(noise, len(sound.samples))
    gain = np.sqrt(speech / np.square(noise).mean() / 10 ** (snr / 10))
    return Sound((sound.samples + gain * noise).astype(np.float32), sound.rate)


def synthetic_noise(length: int, rate: int, rng: np.random.Generator) -> Array:
    """Noise of a random colour, from rumble to hiss, whose level wanders."""
    slope, bumps = rng.uniform(0, 1), _uneven(rng, 5)
    white = Sound(rng.standard_normal(length, np.float32), rate)
    coloured = _filter(white, lambda hertz: bumps(hertz) * np.maximum(hertz, 100) ** -slope).samples
    knots = rng.normal(0, rng.uniform(0, 4), 2 + int(rng.uniform(1, 6) * length / rate))
    level = np.interp(np.linspace(0, len(knots) - 1, length), np.arange(len(knots)), 10 ** (knots / 20))
    return (coloured * level).astype(np.float32)


def band_pass(sound: Sound, low: float, high: float, order: int = 4) -> Sound:
    """The sound through a filter with a Butterworth magnitude and no delay."""

    def gain(hertz: Array) -> Array:
        return np.asarray((1 + (low / np.maximum(hertz, 1)) ** (2 * order) + (hertz / high) ** (6 * order)) ** -0.5)

    return _filter(sound, gain)


def reverberate(sound: Sound, response: Sound) -> Sound:
    """The sound convolved with the first second of a room's impulse `response`, at that response's rate."""
    taps = response.samples[: response.rate]
    return _filter(sound.at(response.rate), lambda hertz: np.fft.rfft(taps, 2 * (len(hertz) - 1)))


def telephone(sound: Sound) -> Sound:
    """The sound at 8 kHz, limited to the telephone band."""
    return band_pass(sound.at(8000), 300, 3400)


@dataclass(frozen=True, eq=False)
class Room:
    """One place and one microphone: whatever passes through gets the same echo, colour and kind of noise."""

    response: Sound
    noise: Sound
    snr: float

    @classmethod
    def random(cls, rng: np.random.Generator, rate: int = 16000) -> Self:
        """A simulated room, whose reverberation is decaying noise."""
        decay = rng.uniform(0.15, 0.7)  # seconds to fall by 60 dB
        time = np.arange(int(decay * rate)) / rate
        echo = rng.standard_normal(len(time)) * 1000 ** (-time / decay) * (time > 0.003)
        echo *= 10 ** (rng.uniform(-12, 3) / 20) / np.linalg.norm(echo)
        echo[rate // 500] = 1
        response = _filter(Sound(echo, rate), _uneven(rng, 4))
        response = band_pass(response, rng.uniform(40, 250), rng.uniform(5000, 9000), order=2)
        return cls(response, Sound(synthetic_noise(20 * rate, rate, rng), rate), rng.uniform(8, 30))

    def __call__(self, sound: Sound, rng: np.random.Generator) -> Sound:
        """The sound as this room's microphone hears it."""
        heard = reverberate(sound, self.response)
        return add_noise(heard, np.roll(self.noise.samples, rng.integers(len(self.noise.samples))), self.snr)


def _uneven(rng: np.random.Generator, decibels: float) -> Callable[[Array], Array]:
    """A smooth random frequency response."""
    knots, gains = np.geomspace(80, 8000, 10), 10 ** (rng.normal(0, decibels, 10) / 20)
    return lambda hertz: np.interp(hertz, knots, gains)


def _filter(sound: Sound, gain: Callable[[Array], Array]) -> Sound:
    size = -(-(len(sound.samples) + sound.rate) // 2**14) * 2**14  # room for ringing, and a quick FFT
    spectrum = np.fft.rfft(sound.samples, size, norm="ortho") * gain(np.fft.rfftfreq(size, 1 / sound.rate))
    samples = np.fft.irfft(spectrum.astype(np.complex64), size, norm="ortho")
    return Sound(samples[: len(sound.samples)], sound.rate)
