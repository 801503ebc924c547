"""What the speech detector learns from: labelled speech, and sounds that are not speech, recorded and synthetic.

Everything is at 8 kHz, because the detector hears only the telephone band.
"""

import csv
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile
import soxr
from scipy.ndimage import maximum_filter1d
from scipy.signal import oaconvolve

from earmark.arrays import Array
from earmark.neural import SEGMENTATION_MODEL, open_session

RATE = 8000
HOP = RATE // 100


def load(path: Path, rate: int = RATE) -> Array:
    samples, recorded = soundfile.read(path, dtype="float32")
    return soxr.resample(samples, recorded, rate)


def labelled_speech(data: Path) -> Iterator[tuple[Array, Array]]:
    """Up to 6 s from each speaker's first two clips, and for each 10 ms the probability that it is speech.

    The labels are those of pyannote's segmentation-3.0 on the clean clip, less the longer pauses, which it bridges.
    """
    teacher = open_session(SEGMENTATION_MODEL.require())
    for listing in data / "background/all.csv", data / "languages/train.csv":
        speakers: dict[str, list[str]] = {}
        for row in csv.DictReader(listing.read_text(encoding="utf-8").splitlines()):
            speakers.setdefault(row["speaker"], []).append(row["path"])
        for path in (path for paths in speakers.values() for path in paths[:2]):
            wide, rate = soundfile.read(listing.parent / path, 6 * 16000, dtype="float32")
            assert rate == 16000
            nobody = np.exp(teacher.run(None, {teacher.get_inputs()[0].name: wide[None, None]})[0][0, :, 0])
            frames = soxr.resample(wide, rate, RATE)[: len(wide) // 160 * HOP].reshape(-1, HOP)
            speech = 1 - np.interp(np.arange(len(frames)) * 160 + 80, np.arange(len(nobody)) * 270 + 495, nobody)
            power = frames.var(1)
            speech *= maximum_filter1d(power > np.percentile(power, 95) / 1000, 21)
            if (speech > 0.5).sum() > 50:
                yield unit(frames.ravel(), np.sqrt(np.average(power, weights=speech))), speech.astype(np.float32)


def unit(samples: Array, level: float | None = None) -> Array:
    return (samples / ((level or samples.std()) + 1e-9)).astype(np.float32)


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def pick(rng: np.random.Generator, items: list):
    return items[rng.integers(len(items))]


def faster(samples: Array, factor: float) -> Array:
    """Played at `factor` times the speed, and so at that times the pitch."""
    return soxr.resample(samples, round(RATE * factor, -2), RATE, "LQ")


def excerpt(rng: np.random.Generator, samples: Array, length: int) -> Array:
    return np.resize(np.roll(samples, rng.integers(len(samples))), length)


def reverberant(rng: np.random.Generator, samples: Array, rooms: list[Array]) -> Array:
    """As heard in a measured room or a synthetic one, with the same level and no delay."""
    if rng.random() < 0.5:
        response = pick(rng, rooms)
        response = response[max(0, np.abs(response).argmax() - 16) :]
    else:
        decay = rng.uniform(0.15, 0.9)
        response = rng.standard_normal(int(decay * RATE)) * np.geomspace(1, 1e-3, int(decay * RATE))
        response[0] = np.linalg.norm(response) * 10 ** (rng.uniform(-8, 10) / 20)
    return unit(oaconvolve(samples, response.astype(np.float32))[: len(samples)]) * samples.std()


def wandering(rng: np.random.Generator, length: int, per_second: float) -> Array:
    """A line through standard normal values, `per_second` of them a second."""
    knots = rng.standard_normal(2 + int(per_second * length / RATE))
    return np.interp(np.linspace(0, len(knots) - 1, length), np.arange(len(knots)), knots).astype(np.float32)


def coloured(rng: np.random.Generator, length: int) -> Array:
    """Steady noise with a random slope and resonances."""
    size = 1 << (length - 1).bit_length()
    hertz = np.fft.rfftfreq(size, 1 / RATE)
    count = rng.integers(3, 30)
    gain = np.interp(hertz, np.geomspace(40, 4000, count), 10 ** (rng.normal(0, rng.uniform(0, 9), count) / 20))
    gain *= np.maximum(hertz, 30) ** -rng.uniform(-0.3, 1.5)
    return unit(np.fft.irfft(gain * rng.standard_normal(2 * len(hertz)).view(complex))[:length])


def timbre(rng: np.random.Generator, pitch: float) -> Array:
    """One period of a wave with random harmonics, none of which passes 4 kHz at `pitch`."""
    harmonics = np.arange(1, max(2, min(60, int(RATE / 2 / pitch))))
    gains = harmonics ** -rng.uniform(0.2, 2.5) * 10 ** (rng.normal(0, rng.uniform(0, 8), len(harmonics)) / 20)
    return unit(np.fft.irfft(np.r_[0, gains * np.exp(2j * np.pi * rng.random(len(gains)))], 1024))


def tone(period: Array, pitch: Array) -> Array:
    return period[(np.cumsum(pitch) * (len(period) / RATE)).astype(int) % len(period)]


def instrument(rng: np.random.Generator, length: int, beat: float, scale: Array) -> Array:
    """A random tune or chords on one instrument: plucked or held, with or without vibrato and slides."""
    out = np.zeros(length + 4 * RATE, np.float32)
    centre, step = log_uniform(rng, 55, 1100), beat * rng.choice([0.25, 0.5, 0.5, 1, 1, 2])
    bright, dull = timbre(rng, centre * 1.5), timbre(rng, centre * 3)
    attack, hold = log_uniform(rng, 0.002, 0.12), rng.uniform(0.5, 1.6)
    decay, mellowing = log_uniform(rng, 0.08, 6), log_uniform(rng, 0.05, 3)
    time = np.arange(4 * RATE, dtype=np.float32) / RATE
    vibrato = rng.choice([0, 0, 0.005, 0.02]) * np.sin(2 * np.pi * rng.uniform(4.5, 7) * time)
    bend = 1 + vibrato - rng.choice([0, 0, 0, 0.06]) * np.exp(-time / 0.05)
    envelope, brightness = np.minimum(time / attack, 1) * np.exp(-time / decay), np.exp(-time / mellowing)
    voices, rests, degree, start = rng.choice([1, 1, 1, 2, 3]), rng.uniform(0, 0.4), 0, 0
    home = np.abs(scale - centre).argmin()
    while start < length:
        duration = int(step * rng.choice([1, 1, 1, 2, 3]) * RATE)
        size, degree = min(int(duration * hold), len(time)), np.clip(degree + rng.integers(-3, 4), -6, 6)
        shape = envelope[:size] * np.minimum(time[:size][::-1] / 0.03, 1) * rng.uniform(0.5, 1)
        for voice in range(voices * (rng.random() > rests)):
            pitch = scale[home + degree + 2 * voice] * bend[:size]
            out[start : start + size] += shape * (tone(bright, pitch) * brightness[:size] + 0.5 * tone(dull, pitch))
        start += duration
    return unit(out[:length])


def strikes(rng: np.random.Generator, length: int, starts: Array) -> Array:
    """A drum, a knock or a clink at each of the samples `starts`."""
    time = np.arange(RATE // 2) / RATE
    ringing = sum(
        np.sin(2 * np.pi * log_uniform(rng, 50, 3500) * (time - rng.choice([0, 0, 0, 0, 0.01]) * np.exp(-time / 0.03)))
        for _ in range(rng.integers(1, 5))
    )
    hit = (coloured(rng, len(time)) + rng.choice([0, 1, 5]) * ringing) * np.exp(-time / log_uniform(rng, 0.004, 0.15))
    out = np.zeros(length + len(hit), np.float32)
    for start in starts.astype(int):
        out[start : start + len(hit)] += hit * rng.uniform(0.3, 1)
    return unit(out[:length])


def music(rng: np.random.Generator, length: int) -> Array:
    """Up to four instruments and three drums, in one key and tempo."""
    beat = rng.uniform(0.3, 0.8)
    scale = rng.uniform(14, 28) * 2 ** (np.add.outer(np.arange(10), np.array([0, 2, 4, 5, 7, 9, 11]) / 12).ravel())
    parts = [instrument(rng, length, beat, scale) for _ in range(rng.integers(1, 5))]
    grid = np.arange(0, length, beat * RATE / 2)
    parts += [strikes(rng, length, grid[np.resize(rng.random(8) < 0.4, len(grid))]) for _ in range(rng.integers(4))]
    return sum(part * log_uniform(rng, 0.2, 1) for part in parts)


def machine(rng: np.random.Generator, length: int) -> Array:
    """Hum, an engine, a siren or beeps."""
    pitch, time = log_uniform(rng, 25, 2000), np.arange(length) / RATE
    drift = rng.choice([0, 0.01, 0.1, 0.25]) * wandering(rng, length, log_uniform(rng, 0.2, 2))
    sweep = rng.choice([0, 0, 0, 0.3]) * np.sin(2 * np.pi * log_uniform(rng, 0.2, 4) * time)
    on = time * log_uniform(rng, 0.3, 6) % 1 < rng.choice([0.3, 0.6, 1, 1])
    return tone(timbre(rng, pitch), pitch * np.exp(drift + sweep)) * on + coloured(rng, length) * rng.random() ** 3


def noise(rng: np.random.Generator, length: int) -> Array:
    """Up to three noises, steady or in gusts."""
    return sum(
        coloured(rng, length) * np.exp(rng.choice([0, 0.3, 1]) * wandering(rng, length, log_uniform(rng, 0.3, 12)))
        for _ in range(rng.integers(1, 4))
    )


def clatter(rng: np.random.Generator, length: int) -> Array:
    """Knocks and clinks at random times."""
    return sum(strikes(rng, length, rng.integers(length, size=rng.integers(1, 20))) for _ in range(rng.integers(1, 5)))


def babble(rng: np.random.Generator, length: int, voices: list[Array], rooms: list[Array]) -> Array:
    """A crowd across a room, often with crockery."""
    count = int(log_uniform(rng, 5, 20))
    crowd = sum(excerpt(rng, pick(rng, voices), 2 * length) * log_uniform(rng, 0.5, 1) for _ in range(count))
    crowd = faster(crowd, rng.uniform(0.95, 1.35))[:length]  # People raise their pitch in a crowd.
    return unit(reverberant(rng, crowd, rooms)) + clatter(rng, length) * rng.choice([0, 0.1, 0.3])
