"""What is kept of a clip: sufficient statistics, each a sum over its frames, so that clips simply add."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from earmark.arrays import Array
from earmark.features import Band, Clip

DURATIONS = [("seconds", "f4"), ("wideband_seconds", "f4"), ("noisy_seconds", "f4")]
"""The fields with which every layout begins."""

_CLEAN_SNR, _NOISY_SNR = 28, 8  # decibels


@dataclass(frozen=True, eq=False)
class ClipStatistics:
    """The statistics of N clips, as the rows of `values`.

    `layout` names the parts of a row: the `DURATIONS`, and then a field for each subsystem. Rows are flat so that
    adding them is one operation. They may be held as float16, to save memory and disk.
    """

    values: Array
    layout: np.dtype[Any]

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """The rows of all `parts`, one after another."""
        return cls(np.concatenate([part.values for part in parts]), parts[0].layout)

    @classmethod
    def from_records(cls, records: Array) -> Self:
        """From a structured array [N], whose type is the layout."""
        return cls(records.view(np.float32).reshape(len(records), records.itemsize // 4), records.dtype)

    @classmethod
    def from_bytes(cls, data: bytes, layout: np.dtype[Any]) -> Self:
        """The inverse of `to_bytes`."""
        return cls(np.frombuffer(data, np.float16).reshape(-1, layout.itemsize // 4), layout)

    def to_bytes(self) -> bytes:
        """The rows as float16."""
        return self.values.astype(np.float16).tobytes()

    @property
    def records(self) -> Array:
        """The rows as a structured array [N] of float32."""
        return np.ascontiguousarray(self.values, np.float32).view(self.layout)[:, 0]

    @property
    def seconds(self) -> Array:
        """Each clip's duration of speech."""
        return self.values[:, 0].astype(np.float32)

    @property
    def bands(self) -> Array:
        """Each clip's `Band`, as a number."""
        return np.asarray(self.values[:, 1] > 0, int)

    @property
    def noisiness(self) -> Array:
        """Each clip's noise, from 0 for clean speech to 1 for an SNR of 8 dB or worse."""
        return np.asarray(self.values[:, 2] / self.seconds)

    def in_band(self, band: Band) -> Self:
        """The clips of one band."""
        return self[self.bands == band]

    @property
    def condition_weights(self) -> Array:
        """[2, N]: how much each of a speaker's clips counts in their clean model, and in their noisy one.

        Each clip counts by how well it fits the condition. A condition that no clip fits takes them all.
        """
        weights = np.stack([1 - self.noisiness, self.noisiness]) ** 2 + 0.01
        return np.asarray(weights / weights.max(1, keepdims=True))

    def condition_shares(self, least: float, most: float) -> Array:
        """[N, 2]: how far each clip is scored by a clean model and by a noisy one, whose share is `least` to `most`."""
        noisy = least + (most - least) * self.noisiness
        return np.stack([1 - noisy, noisy], axis=-1)

    def by_condition(self) -> Self:
        """Two rows from one speaker's clips: the sum for their clean model, and the sum for their noisy one."""
        return type(self)(self.condition_weights @ self.values.astype(np.float32, copy=False), self.layout)

    def total(self) -> Self:
        """One row that stands for all the clips together. They must be of one band."""
        return type(self)(self.values.sum(0, np.float32, keepdims=True), self.layout)

    def __getitem__(self, rows: Array | slice | list[int]) -> Self:
        return type(self)(self.values[rows], self.layout)

    def __add__(self, other: Self) -> Self:
        return type(self)(self.values + other.values, self.layout)

    def __len__(self) -> int:
        return len(self.values)


def durations(clip: Clip) -> tuple[float, float, float]:
    """The clip's values of the `DURATIONS`."""
    noisiness = min(max((_CLEAN_SNR - clip.activity.snr) / (_CLEAN_SNR - _NOISY_SNR), 0), 1)
    return clip.speech_seconds, clip.speech_seconds * clip.band, clip.speech_seconds * noisiness
