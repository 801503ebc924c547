"""Parameters learnt from other people's speech, and their file. docs/formats.md describes it."""

import hashlib
import os
from dataclasses import dataclass, fields
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from earmark.arrays import Array, Arrays, nest, pack, section, unpack
from earmark.data import BACKGROUND
from earmark.decision.calibration import Calibration
from earmark.errors import ModelError
from earmark.gaussian import Mixture
from earmark.methods.voiceprint.channel import Channels
from earmark.methods.voiceprint.metric import Metric

VERSION = 1
_LARGEST = 50_000_000  # bytes; a real one has about 3 million
_BANDS = "narrow", "wide"


@dataclass(frozen=True, eq=False)
class Band:
    """`weights` and `calibrations` are by method; a background made without the network has only `builtin`."""

    mixture: Mixture
    classes: Array
    channels: Channels
    metric: Metric
    weights: dict[str, Array]
    calibrations: dict[str, Calibration]

    def arrays(self) -> Arrays:
        arrays = {
            "classes": self.classes,
            "centre": self.channels.centre,
            "channels": self.channels.basis.astype(np.float16),
        }
        arrays |= nest("mixture", _fields(self.mixture)) | nest("metric", _fields(self.metric))
        for method, calibration in self.calibrations.items():
            arrays |= nest(f"calibration.{method}", _fields(calibration))
        return arrays | nest("weights", self.weights)

    @classmethod
    def of(cls, arrays: Arrays) -> Self:
        weights = section("weights", arrays)
        return cls(
            Mixture(**section("mixture", arrays)),
            arrays["classes"],
            Channels(arrays["centre"], arrays["channels"].astype(np.float32)),
            Metric(**section("metric", arrays)),
            weights,
            {method: Calibration(**section(f"calibration.{method}", arrays)) for method in weights},
        )


class Background:
    """`probe` holds a synthetic voice's filter bank and embedding, which tell the network that it was made for."""

    def __init__(self, data: bytes, name: str = "the background") -> None:
        try:
            arrays = unpack(data)
            if arrays["version"] > VERSION:
                raise ModelError(f"{name}: has format {arrays['version']}, from a newer earmark; upgrade earmark")
            self.bands = tuple(Band.of(section(band, arrays)) for band in _BANDS)
        except ModelError:
            raise
        except Exception as error:  # zipfile and NumPy have a different one for each kind of damage
            raise ModelError(f"{name}: damaged, or no background file; make one with `earmark background`") from error
        self.data, self.probe = data, section("probe", arrays)
        self.digest = hashlib.sha256(data).hexdigest()

    @classmethod
    def of(cls, bands: tuple[Band, ...], probe: Arrays) -> Self:
        arrays = {"version": np.array(VERSION)} | nest("probe", probe)
        for name, band in zip(_BANDS, bands, strict=True):
            arrays |= nest(name, band.arrays())
        return cls(pack(arrays))

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Self:
        try:
            with Path(path).open("rb") as file:
                return cls(file.read(_LARGEST), os.fspath(path))
        except OSError as error:
            raise ModelError(f"{os.fspath(path)}: {error.strerror}; name a file from `earmark background`") from error

    def __reduce__(self) -> tuple[Any, ...]:
        return Background, (self.data,)


@lru_cache(1)
def shipped() -> Background:
    return Background.read(BACKGROUND)


def _fields(instance: Any) -> Arrays:
    return {field.name: getattr(instance, field.name).astype(np.float32) for field in fields(instance)}
