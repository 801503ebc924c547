"""A speaker embedding network: filter-bank frames in, a unit vector out."""

from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from earmark.arrays import Array, Arrays
from earmark.errors import ModelError
from earmark.features import Clip
from earmark.neural.bandwidth import load_extension
from earmark.neural.graphs import open_fastest
from earmark.neural.model_file import require_model
from earmark.neural.spec import ModelSpec, unusable


class Network:
    """A speaker embedding network, in the fastest form that is right on this processor.

    `path` is its ONNX file and `spec` describes it. `form` is "8-bit" or "float". It may be called from several threads
    at once. When pickled, it is opened again from the same path, or from the worker's own copy of the model.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.spec = path, ModelSpec.read(path)
        try:
            self._session, self.form = open_fastest(path, self.spec)
        except Exception as error:  # ONNX Runtime's errors share no base class.
            raise unusable(path, error) from error

    def features(self, clip: Clip) -> Array:
        """The network's frames [T, bins] of a clip, one for each row of `clip.fbank`."""
        return self.spec.features(clip)

    def __call__(self, frames: Array) -> Array:
        """The embedding of any rows of `features`: a unit vector [spec.size]."""
        narrowband = frames[:, -1].max() == frames[:, -1].min()  # The front end empties the bins above that band.
        return self.spec.embed(self._session, frames, **(self.extension if narrowband else {}))

    @cached_property
    def extension(self) -> Arrays:
        """The inputs that make up for the frequencies that telephone speech lacks."""
        return load_extension(self._session, self.spec)

    def __reduce__(self) -> tuple[Any, ...]:
        return _on_worker, (self.path, self.spec.checksum)


load_network = lru_cache(1)(Network)
"""The network in a file. A process opens it once, for recognition and diarisation alike."""


@lru_cache(1)
def _on_worker(path: Path, checksum: str) -> Network:
    network = Network(path if path.is_file() else require_model())
    if network.spec.checksum != checksum:
        raise ModelError(f"{network.path}: a worker's neural model differs from the client's; give both the same file")
    return network
