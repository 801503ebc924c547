"""A method: a front end, a list of subsystems and a back end. This is where concrete subsystems are chosen."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from earmark.arrays import Array
from earmark.audio import Sound
from earmark.backend import Backend
from earmark.errors import ModelError
from earmark.features import FRONT_END, Band, Clip, FrontEnd
from earmark.features.vad import VoiceActivity
from earmark.methods import CLASSIFIERS
from earmark.methods.classifier import PRESETS, Settings
from earmark.neural import Network, load_network, require_model
from earmark.neural.model_file import ModelPath
from earmark.recognition.background import Background, BandParameters, shipped
from earmark.recognition.scoring import BandScorer, enroll, model_type
from earmark.recognition.settings import MethodSettings
from earmark.subsystems import ClipStatistics, Subsystem, extract, layout
from earmark.subsystems.classifier import ClassifierSubsystem
from earmark.subsystems.embedding import EmbeddingSubsystem
from earmark.subsystems.gmm import GmmSubsystem

SUBSYSTEMS = {"builtin": ("gmm",), "neural": ("embedding",), "fusion": ("gmm", "embedding")}
"""The subsystems whose scores each method fuses. A paper's method has those of `builtin`, and its classifier."""

SEGMENT_SECONDS = 8.0  # the most speech in one row of enrolment statistics

_MODELS = 7  # Raise this when cached models would come out differently, so that galleries rebuild theirs.
_SAME_NETWORK = 0.9  # the least cosine between a network's embedding of the probe and the background's


@dataclass(frozen=True, eq=False)
class Method:
    """A method with nobody enrolled. `subsystems` and `backends` are indexed by `Band`.

    With a `classifier`, that ranks the speakers, and the other subsystems judge whether its choice is a stranger.
    """

    settings: MethodSettings
    front_end: FrontEnd
    subsystems: tuple[tuple[Subsystem, ...], ...]
    backends: tuple[Backend, ...]
    classifier: ClassifierSubsystem | None
    network: Network | None
    fingerprint: str

    @classmethod
    def build(cls, settings: MethodSettings, background: Background | None = None, model: ModelPath = None) -> Self:
        """The method that `settings` name. One that needs the neural model loads it, and may download it."""
        background = background or shipped()
        classifier = _classifier(settings, background) if settings.method in CLASSIFIERS else None
        fused = "builtin" if classifier else settings.method
        network = _network(background, model) if "embedding" in SUBSYSTEMS[fused] else None
        subsystems = tuple(subsystems_of(fused, band, background.bands[band], network) for band in Band)
        backends = tuple(parameters.backends[fused] for parameters in background.bands)
        front_end = classifier.settings.front_end if classifier else FRONT_END
        parts = _MODELS, background.digest, front_end.vad.__name__, [s.fingerprint for s in subsystems[Band.WIDE]]
        fingerprint = hashlib.sha256(repr(parts).encode()).hexdigest()
        return cls(settings, front_end, subsystems, backends, classifier, network, fingerprint)

    @property
    def name(self) -> str:
        """The name by which users choose it."""
        return self.settings.method

    @property
    def layout(self) -> np.dtype[Any]:
        """The type of one row of enrolment statistics."""
        return layout(self.subsystems[Band.WIDE])

    @property
    def model_type(self) -> np.dtype[Any]:
        """The type of one speaker's model in one band."""
        return model_type(self.subsystems[Band.WIDE])

    def extract(self, clips: Iterable[Clip]) -> ClipStatistics:
        """The enrolment statistics of clips of any length, as float16, which is how a gallery keeps them."""
        rows = (extract(self.subsystems[c.band], c.split(SEGMENT_SECONDS), c.band).to_bytes() for c in clips)
        return ClipStatistics.from_bytes(b"".join(rows), self.layout)

    def enroll(self, statistics: ClipStatistics) -> Array:
        """One speaker's models [2], by band."""
        return np.stack([enroll(self.subsystems[band], statistics.in_band(band)) for band in Band])

    def scorer(self, band: Band, models: Array) -> BandScorer:
        """The scorer for speakers' `models` [S] in one band."""
        return BandScorer(self.subsystems[band], self.backends[band], models)


def subsystems_of(
    method: str, band: Band, parameters: BandParameters, network: Network | None
) -> tuple[Subsystem, ...]:
    """The subsystems that `builtin`, `neural` or `fusion` has in one band."""
    available: list[Subsystem] = [GmmSubsystem(band, parameters.ubm, parameters.classes, parameters.isv)]
    available += [EmbeddingSubsystem.of(network, parameters.within)] if network else []
    return tuple(each for each in available if each.name in SUBSYSTEMS[method])


def checked(background: Background) -> Background:
    """The background, once it has scored some frames: checksums say nothing of whether its arrays fit together."""
    fbank, mask = np.random.default_rng(0).random((100, 80), "f4"), np.ones(100, bool)
    try:
        method = Method.build(MethodSettings("builtin"), background)
        for band in Band:
            clip = Clip(Sound(np.zeros(0), 16000), fbank, VoiceActivity(mask, mask, mask, snr=20, band=band))
            statistics = method.extract([clip])
            with np.errstate(invalid="raise"):
                scorer = method.scorer(band, method.enroll(statistics)[band, None])
            np.asarray_chkfinite(scorer.decide(statistics, np.ones(1, bool), size=1).log_odds)
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise ModelError(
            f"{background.name}: does not fit this earmark; make it again with `earmark background`"
        ) from error
    return background


def _classifier(settings: MethodSettings, background: Background) -> ClassifierSubsystem:
    own = PRESETS[settings.preset] if settings.preset else Settings()
    if not settings.preset and not settings.components:
        own = replace(own, background=background.bands[Band.NARROW].ubm)
    own = replace(own, components=settings.components or own.components, classes=settings.classes or own.classes)
    return ClassifierSubsystem(settings.method, own)


def _network(background: Background, model: ModelPath) -> Network:
    if not (probe := background.probe):
        raise ModelError("this background was made without the neural model; make it again, or use builtin")
    network = load_network(require_model(model))
    shapes_fit = (network.spec.bins, network.spec.size) == (probe["fbank"].shape[1], len(probe["embedding"]))
    if not shapes_fit or not network(probe["fbank"]) @ probe["embedding"] > _SAME_NETWORK:
        raise ModelError(
            f"{network.path}: not the model that the background was trained with; name that one, "
            "or calibrate this one with `earmark background`"
        )
    return network
