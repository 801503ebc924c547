"""Parameters learnt from other people's speech, and their file. docs/formats.md describes it."""

import hashlib
import os
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from earmark.arrays import Array, Arrays, nest, pack, section, unpack
from earmark.backend import Backend, Calibration
from earmark.data import BACKGROUND
from earmark.errors import ModelError
from earmark.features import Band
from earmark.gaussian import Mixture
from earmark.methods import METHODS
from earmark.subsystems.isv import Isv

VERSION = 2
_LARGEST = 50_000_000  # bytes; a real one has about 3 million


@dataclass(frozen=True, eq=False)
class BandParameters:
    """What a background holds for one band: the UBM and its acoustic classes, ISV, WCCN and the back ends.

    `within` is the embeddings' within-speaker covariance, and `backends` are by method. A background made without the
    network has only `builtin`.
    """

    ubm: Mixture
    classes: Array
    isv: Isv
    within: Array
    backends: dict[str, Backend]

    def arrays(self) -> Arrays:
        """The parameters under their names in the file."""
        arrays = nest("ubm", _fields(self.ubm)) | {"classes": self.classes, "within": self.within}
        arrays |= {"isv.centre": self.isv.centre, "isv.basis": self.isv.basis.astype(np.float16)}
        for method, backend in self.backends.items():
            arrays |= nest(f"{method}.weights", backend.weights)
            arrays |= nest(f"{method}.calibration", _fields(backend.calibration))
        return arrays

    @classmethod
    def of(cls, arrays: Arrays) -> Self:
        """The inverse of `arrays`."""
        backends = {
            method: Backend(weights, Calibration(**section(f"{method}.calibration", arrays)))
            for method in METHODS
            if (weights := section(f"{method}.weights", arrays))
        }
        isv = Isv(arrays["isv.centre"], arrays["isv.basis"].astype(np.float32))
        return cls(Mixture(**section("ubm", arrays)), arrays["classes"], isv, arrays["within"], backends)

    @classmethod
    def of_format_1(cls, arrays: Arrays, band: Band) -> Self:
        """The parameters in a file of format 1, with the shipped back ends of the methods that it serves.

        Its own calibration was fitted to scores that are no longer computed. Its class weights still hold.
        """
        weights, backends = section("weights", arrays), shipped().bands[band].backends
        backends = {method: backends[method] for method in weights}
        own, scale = weights["builtin"][:-1], backends["builtin"].weights["gmm"].mean()
        backends["builtin"] = replace(backends["builtin"], weights={"gmm": own * scale / own.mean()})
        isv = Isv(arrays["centre"], arrays["channels"].astype(np.float32))
        return cls(Mixture(**section("mixture", arrays)), arrays["classes"], isv, arrays["metric.within"], backends)


class Background:
    """A background file, parsed from its bytes `data`. Errors call it `name`.

    `probe` holds a synthetic voice's frames and their embedding, which tell the network that it was made for.
    """

    def __init__(self, data: bytes, name: str = "the background") -> None:
        try:
            arrays = unpack(data)
            if arrays["version"] > VERSION:
                raise ModelError(f"{name}: has format {arrays['version']}, from a newer earmark; upgrade earmark")
            sections = {band: section(band.name.lower(), arrays) for band in Band}
            self.bands: tuple[BandParameters, ...] = tuple(
                BandParameters.of_format_1(own, band) if arrays["version"] == 1 else BandParameters.of(own)
                for band, own in sections.items()
            )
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
