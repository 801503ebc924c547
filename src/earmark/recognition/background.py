"""Parameters learnt from other people's speech, and their file. docs/formats.md describes it."""

import hashlib
import os
from dataclasses import dataclass, fields
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from earmark.arrays import Array, Arrays, nest, pack, section, unpack
from earmark.backend import Calibration
from earmark.data import BACKGROUND
from earmark.errors import ModelError
from earmark.features import Band
from earmark.gaussian import Mixture
from earmark.subsystems.isv import Isv
from earmark.subsystems.wccn import Wccn

VERSION = 1
_LARGEST = 50_000_000  # bytes; a real one has about 3 million


@dataclass(frozen=True, eq=False)
class BandParameters:
    """What a background holds for one band: the UBM and its acoustic classes, ISV, WCCN, and the back ends.

    `weights` and `calibrations` are by method. A background made without the network has only `builtin`.
    """

    ubm: Mixture
    classes: Array
    isv: Isv
    wccn: Wccn
    weights: dict[str, Array]
    calibrations: dict[str, Calibration]

    def arrays(self) -> Arrays:
        """The parameters under their names in the file."""
        arrays = {"classes": self.classes, "centre": self.isv.centre, "channels": self.isv.basis.astype(np.float16)}
        arrays |= nest("mixture", _fields(self.ubm)) | nest("metric", _fields(self.wccn))
        for method, calibration in self.calibrations.items():
            arrays |= nest(f"calibration.{method}", _fields(calibration))
        return arrays | nest("weights", self.weights)

    @classmethod
    def of(cls, arrays: Arrays) -> Self:
        """The inverse of `arrays`."""
        weights = section("weights", arrays)
        return cls(
            Mixture(**section("mixture", arrays)),
            arrays["classes"],
            Isv(arrays["centre"], arrays["channels"].astype(np.float32)),
            Wccn(**section("metric", arrays)),
            weights,
            {method: Calibration(**section(f"calibration.{method}", arrays)) for method in weights},
        )


class Background:
    """A background file, parsed from its bytes `data`. Errors call it `name`.

    `probe` holds a synthetic voice's frames and their embedding, which tell the network that it was made for.
    """

    def __init__(self, data: bytes, name: str = "the background") -> None:
        try:
            arrays = unpack(data)
            if arrays["version"] > VERSION:
                raise ModelError(f"{name}: has format {arrays['version']}, from a newer earmark; upgrade earmark")
            self.bands = tuple(BandParameters.of(section(band.name.lower(), arrays)) for band in Band)
        except ModelError:
            raise
        except Exception as error:  # zipfile and NumPy have a different error for each kind of damage.
            raise ModelError(f"{name}: damaged, or no background file; make one with `earmark background`") from error
        self.data, self.name, self.probe = data, name, section("probe", arrays)
        self.digest = hashlib.sha256(data).hexdigest()

    @classmethod
    def of(cls, bands: tuple[BandParameters, ...], probe: Arrays) -> Self:
        """The file that holds these parameters."""
        arrays = {"version": np.array(VERSION)} | nest("probe", probe)
        for band, parameters in zip(Band, bands, strict=True):
            arrays |= nest(band.name.lower(), parameters.arrays())
        return cls(pack(arrays))

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Self:
        """The background in the file at `path`."""
        try:
            with Path(path).open("rb") as file:
                return cls(file.read(_LARGEST), os.fspath(path))
        except OSError as error:
            raise ModelError(f"{os.fspath(path)}: {error.strerror}; name a file from `earmark background`") from error

    def __reduce__(self) -> tuple[Any, ...]:
        return Background, (self.data,)


@lru_cache(1)
def shipped() -> Background:
    """The background that comes with earmark."""
    return Background.read(BACKGROUND)


def _fields(instance: Any) -> Arrays:
    return {field.name: getattr(instance, field.name).astype(np.float32) for field in fields(instance)}
