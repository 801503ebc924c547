"""Which of the aligner's two gender sets suits a voice."""

import numpy as np

from earmark.features import FRAME_RATE, Clip

HIGH = 180.0  # Hz
_RANGE = 70, 400  # Hz


def pitch(clip: Clip) -> float:
    """A clip's median pitch in Hz, by autocorrelation, over the clearer half of up to 100 frames of speech."""
    samples, rate = clip.sound.samples, clip.sound.rate
    voiced = np.flatnonzero(clip.activity.detected)
    length = rate // 20
    starts = voiced[:: len(voiced) // 100 + 1, None] * (rate // FRAME_RATE)
    frames = samples.take(starts + np.arange(length), mode="clip")
    spectra = np.abs(np.fft.rfft((frames - frames.mean(1, keepdims=True)) * np.hanning(length), 2 * length))
    hertz = np.fft.rfftfreq(2 * length, 1 / rate)
    # Magnitudes, unsquared, keep one strong harmonic from passing for the fundamental.
    correlation = np.fft.irfft(spectra * ((hertz > 60) & (hertz < 1500)))
    lags = np.arange(rate // _RANGE[1], rate // _RANGE[0])
    peaks = correlation[:, lags] / (correlation[:, :1] + 1e-12)
    clear = peaks.max(1) >= np.median(peaks.max(1))
    return float(rate / np.median(lags[peaks[clear].argmax(1)]))


def is_female(clip: Clip, gender: str | None) -> bool:
    """Whether to use the female set: by the `gender` label (m, male, f or female, in any case), or else by pitch."""
    label = (gender or "").lower()[:1]
    return label == "f" if label in ("f", "m") else pitch(clip) > HIGH
