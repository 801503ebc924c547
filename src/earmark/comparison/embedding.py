"""A recording as one unit vector, for users who keep vectors in a database of their own."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from earmark.arrays import Array, unit
from earmark.comparison.single_voice import MainVoice
from earmark.corpus import Recording
from earmark.features import Clip
from earmark.neural import Network
from earmark.recognition.excerpts import rereadable
from earmark.recognition.method import SEGMENT_SECONDS, Method
from earmark.recognition.results import Result
from earmark.recognition.screening import Screening

_DECIMALS = 6
_MODEL_DIGITS = 16


@dataclass(frozen=True)
class Embedding(Result):
    """The answer of `embed`: a unit vector, and the start of the SHA-256 of the `model` that made it.

    Two embeddings can be compared, by their dot product, only if they have the same `model`.
    """

    embedding: list[float]
    model: str


def embedding_of(method: Method, recording: Recording) -> Embedding:
    """The embedding of a recording's main voice, from a method that has a network."""
    network, note = method.network, None
    assert network
    with rereadable(recording) as recording:
        screening = Screening(method, recording)
        vector = _mean(network, screening.clips())
        if voices := screening.voices():
            main = MainVoice.of(recording, voices)
            vector, note = _mean(network, method.front_end.clips(main.blocks())), main.note
    values, model = vector.round(_DECIMALS).tolist(), network.spec.checksum[:_MODEL_DIGITS]
    return Embedding(recording.name, values, model, channel=recording.channel, note=note)


def _mean(network: Network, clips: Iterable[Clip]) -> Array:
    """The direction of the mean embedding of segments, each of which counts by its seconds of speech."""
    total = np.zeros(network.spec.size)
    for clip in clips:
        for segment in clip.split(SEGMENT_SECONDS):
            total += segment.speech_seconds * network(network.features(segment)[segment.activity.context])
    return unit(total)
