"""What is kept of a clip: one vector whose every part is a sum over frames, so that clips simply add."""

from dataclasses import dataclass

import numpy as np

from earmark.arrays import Array

COMPONENTS, DIMENSIONS, CLASSES, CHANNEL_RANK, EMBEDDING = 128, 48, 32, 64, 192

_CHANNEL = slice(3, 3 + CHANNEL_RANK)
_EMBEDDING = slice(_CHANNEL.stop, _CHANNEL.stop + EMBEDDING)
_COUNTS = slice(_EMBEDDING.stop, _EMBEDDING.stop + COMPONENTS)
LENGTH = _COUNTS.stop + COMPONENTS * DIMENSIONS


@dataclass(frozen=True, eq=False)
class Evidence:
    """`values` is [..., LENGTH]. The array properties are views, and may be written to."""

    values: Array

    @classmethod
    def blank(cls, seconds: float, wide: bool, snr: float) -> "Evidence":
        values = np.zeros(LENGTH, np.float32)
        values[:3] = seconds, seconds * wide, seconds * np.clip((28 - snr) / 20, 0, 1)
        return cls(values)

    @property
    def seconds(self) -> Array:
        return self.values[..., 0]

    @property
    def wide(self) -> Array:
        return self.values[..., 1] > 0

    @property
    def noisiness(self) -> Array:
        """From 0, clean, to 1, about 5 dB SNR or worse."""
        return np.asarray(self.values[..., 2] / self.seconds)

    @property
    def channel(self) -> Array:
        """Where the room, microphone and noise lie in the channel subspace."""
        return self.values[..., _CHANNEL]

    @property
    def embedding(self) -> Array:
        return self.values[..., _EMBEDDING]

    @property
    def counts(self) -> Array:
        return self.values[..., _COUNTS]

    @property
    def offsets(self) -> Array:
        """[..., C, D]: the frames' summed distances from each component's mean, in standard deviations."""
        return self.values[..., _COUNTS.stop :].reshape(*self.values.shape[:-1], COMPONENTS, DIMENSIONS)

    def __getitem__(self, rows: Array | slice | int | None) -> "Evidence":
        return Evidence(self.values[rows].astype(np.float32, copy=False))

    def __add__(self, other: "Evidence") -> "Evidence":
        return Evidence(self.values + other.values)

    def __len__(self) -> int:
        return len(self.values)


def unit(vectors: Array) -> Array:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12))
