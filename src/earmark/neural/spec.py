"""A speaker embedding network as data: what its file says about its tensors and its front end."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from earmark.arrays import Array
from earmark.errors import ModelError
from earmark.features import FRAME_RATE, Clip, FilterBank
from earmark.features.filterbank import Window
from earmark.features.vad import BANK
from earmark.neural.cache import cache_folder, remembered_sha256, write_whole
from earmark.neural.runtime import Session

_VERSION = 1  # Raise this when a file would be read differently, so that cached specs are read again.


@dataclass(frozen=True)
class ModelSpec:
    """All that earmark must know to run a speaker embedding network.

    The network takes log mel filter-bank frames [1, T, bins] as the tensor `input`, and gives [1, size] as `output`.
    The frames are Kaldi's, of audio at `rate` Hz whose samples run from -`sample_scale` to `sample_scale`. With
    `mean_normalisation`, each bin's mean over the frames is subtracted first. `checksum` is the file's SHA-256.
    """

    checksum: str
    input: str
    output: str
    size: int
    rate: int
    bins: int
    window: Window
    sample_scale: int
    mean_normalisation: bool

    @classmethod
    def read(cls, path: Path) -> Self:
        """The spec of a WeSpeaker or 3D-Speaker export, with or without sherpa-onnx's metadata.

        The answer is cached until the file changes, so that a start neither hashes nor parses the model.
        """
        try:
            checksum = remembered_sha256(path)
            cached = cache_folder() / f"spec-{checksum[:16]}-{_VERSION}.json"
            with suppress(OSError, ValueError, TypeError):
                return cls(**json.loads(cached.read_bytes()))
            spec = cls._parse(path, checksum)
        except Exception as error:  # The errors of protobuf and onnx share no base class.
            raise unusable(path, error) from error
        with suppress(OSError):
            write_whole(cached, json.dumps(asdict(spec)).encode())
        return spec

    @classmethod
    def _parse(cls, path: Path, checksum: str) -> Self:
        import onnx

        model = onnx.load(path, format="protobuf", load_external_data=False)
        metadata = {entry.key: entry.value for entry in model.metadata_props}
        weights = {tensor.name for tensor in model.graph.initializer}
        inputs = [tensor for tensor in model.graph.input if tensor.name not in weights]
        shape = [dimension.dim_value for tensor in inputs for dimension in tensor.type.tensor_type.shape.dim]
        if len(inputs) != 1 or len(shape) != 3 or shape[1] > 0 or shape[2] < 2:
            raise ValueError("its input is not filter-bank frames of any length, shaped [batch, time, bins]")
        output = model.graph.output[0]
        # WeSpeaker's own exports have no metadata, but always this name for their input.
        framework = metadata.get("framework", "wespeaker" if inputs[0].name == "feats" else "3d-speaker")
        if framework not in ("wespeaker", "3d-speaker"):
            raise ValueError(f"it is from {framework}, and earmark knows the front ends of WeSpeaker and 3D-Speaker")
        # Both toolkits train with mean normalisation, although sherpa-onnx records it only for 3D-Speaker.
        normalisation = metadata.get("feature_normalize_type", "global-mean")
        if normalisation not in ("global-mean", ""):
            raise ValueError(f"it needs the feature normalisation {normalisation!r}")
        wespeaker = framework == "wespeaker"
        spec = cls(
            checksum=checksum,
            input=inputs[0].name,
            output=output.name,
            size=output.type.tensor_type.shape.dim[-1].dim_value or int(metadata.get("output_dim", 0)),
            rate=int(metadata.get("sample_rate", 16000)),
            bins=shape[2],
            window="hamming" if wespeaker else "povey",
            sample_scale=1 if int(metadata.get("normalize_samples", not wespeaker)) else 32768,
            mean_normalisation=bool(normalisation),
        )
        if spec.size < 1:
            raise ValueError("neither its output's shape nor the metadata `output_dim` gives its embedding's size")
        if spec.rate <= 0 or spec.rate % FRAME_RATE:
            raise ValueError(f"its sample rate of {spec.rate} Hz gives no whole number of samples in 10 ms")
        return spec

    @cached_property
    def filter_bank(self) -> FilterBank:
        """The filter bank that the network was trained on."""
        return FilterBank(self.rate, self.bins, self.rate / 2, window=self.window)

    @property
    def takes_clip_fbank(self) -> bool:
        """Whether a clip's own frames suit the network. Mean normalisation cancels their change of level."""
        return self.filter_bank == BANK and self.mean_normalisation

    def features(self, clip: Clip) -> Array:
        """The network's frames [T, bins] of a clip, one for each row of `clip.fbank`."""
        if self.takes_clip_fbank:
            return clip.fbank
        samples = clip.sound.at(self.rate).samples * np.float32(self.sample_scale)
        # Resampling rounds the number of samples, which could cost the last frame.
        needed = (len(clip.fbank) + 2) * self.rate // FRAME_RATE
        return self.filter_bank(np.pad(samples, (0, max(0, needed - len(samples)))))[: len(clip.fbank)]

    def feed(self, frames: Array) -> dict[str, Array]:
        """Frames [T, bins] as a session's input."""
        frames = frames - frames.mean(0) if self.mean_normalisation else frames
        return {self.input: np.asarray(frames, np.float32)[None]}

    def embed(self, session: Session, frames: Array, **inputs: Array) -> Array:
        """The unit vector [size] that a session of this network gives for frames [T, bins] and any other inputs."""
        embedding = session.run([self.output], self.feed(frames) | inputs)[0].reshape(self.size)
        return np.asarray(embedding / np.linalg.norm(embedding))


def unusable(path: Path, cause: Exception) -> ModelError:
    """The error for a file that cannot serve as the speaker embedding model."""
    remedy = "`earmark models` downloads it again" if path.is_relative_to(cache_folder()) else "name another file"
    return ModelError(f"{path}: not a usable speaker embedding model ({cause}); {remedy}")
