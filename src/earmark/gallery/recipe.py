"""How a gallery turns its audio into models: the choices that are stored with it."""

import hashlib
import json
import os
from dataclasses import asdict, dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from earmark.decision.background import Background
from earmark.errors import ModelError, UsageError
from earmark.methods import CLASSIFIERS, METHODS
from earmark.methods.classifier import PRESETS, Settings
from earmark.methods.voiceprint.extractor import Extractor
from earmark.methods.voiceprint.profile import profile
from earmark.methods.voiceprint.tuning import Tuning
from earmark.neural import Network, require_model
from earmark.recognition.voiceprints import BandScorer

ModelPath = str | os.PathLike[str] | None
PAPERS_METHOD = {"suh-kim": "dsw-plus", "wang-fan": "hmm-mce"}  # for a preset with no method named

_MODELS = 3  # raise when cached models would come out differently, so that galleries rebuild theirs
_MOST_COMPONENTS = 4096


@dataclass(frozen=True)
class Recipe:
    """`automatic` says that `method` was not named, so it may move up to `fusion`."""

    method: str
    preset: str | None = None
    components: int | None = None
    classes: int | None = None
    automatic: bool = False

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise UsageError(f"there is no method {self.method!r}; choose from auto, {', '.join(METHODS)}")
        if self.preset is not None and self.preset not in PRESETS:
            raise UsageError(f"there is no preset {self.preset!r}; choose from {', '.join(PRESETS)}")
        if self.method not in CLASSIFIERS and (self.preset, self.components, self.classes) != (None,) * 3:
            raise UsageError(f"a preset, components and classes apply only to {', '.join(CLASSIFIERS)}")
        for size in self.components, self.classes:
            if size is not None and not 2 <= size <= _MOST_COMPONENTS:
                raise UsageError(f"components and classes run from 2 to {_MOST_COMPONENTS}, not {size}")

    @property
    def voiceprint(self) -> str:
        """The method of the profiles, which also judge strangers for the papers' methods."""
        return "builtin" if self.method in CLASSIFIERS else self.method

    def as_json(self) -> str:
        return json.dumps(asdict(self))


@dataclass(frozen=True, eq=False)
class Toolkit:
    """A recipe with what it needs from outside the gallery. The network is loaded only if audio is analysed."""

    recipe: Recipe
    background: Background
    model: ModelPath

    @property
    def fingerprint(self) -> str:
        """Of the cached evidence and profiles. Any copy of the network will do, as the background vouches for it."""
        key = repr((_MODELS, self.background.digest, self.recipe.voiceprint != "builtin"))
        return hashlib.sha256(key.encode()).hexdigest()

    @cached_property
    def extractor(self) -> Extractor:
        bands = self.background.bands
        network = None if self.recipe.voiceprint == "builtin" else self._network()
        return Extractor(tuple(band.mixture for band in bands), tuple(band.channels for band in bands), network)

    @property
    def tunings(self) -> list[Tuning]:
        """As the background has them, by band."""
        return [Tuning(band.metric, band.weights[self.recipe.voiceprint]) for band in self.background.bands]

    @property
    def settings(self) -> Settings:
        recipe = self.recipe
        settings = PRESETS[recipe.preset] if recipe.preset else Settings()
        if not recipe.preset and not recipe.components:
            settings = replace(settings, background=self.background.bands[0].mixture)
        return replace(
            settings,
            components=recipe.components or settings.components,
            classes=recipe.classes or settings.classes,
        )

    def _network(self) -> Network:
        if not (probe := self.background.probe):
            raise ModelError("this background was made without the neural model; make it again, or use builtin")
        network = load_network(require_model(self.model))
        embedding = network(probe["fbank"])
        if embedding.shape != probe["embedding"].shape or not embedding @ probe["embedding"] > 0.9:
            raise ModelError(f"{network.path}: not the model that the background was trained with; name that one")
        return network


def tried(background: Background, name: object) -> Background:
    """The background, once it has scored some frames: checksums say nothing of whether its arrays fit together."""
    toolkit, fbank = Toolkit(Recipe("builtin"), background, None), np.random.default_rng(0).random((100, 80), "f4")
    try:
        for wide, (band, tuning) in enumerate(zip(background.bands, toolkit.tunings, strict=True)):
            evidence = toolkit.extractor.of(fbank, bool(wide), 20)
            with np.errstate(invalid="raise"):
                records = profile(evidence[None])[None]
            scorer = BandScorer(records, band.classes, tuning, band.calibrations["builtin"])
            np.asarray_chkfinite(scorer.verdict(evidence, np.ones(1, bool), size=1).log_odds)
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise ModelError(f"{name}: does not fit this earmark; make it again with `earmark background`") from error
    return background


def read_background(path: str | os.PathLike[str] | None) -> Background | None:
    return tried(Background.read(path), os.fspath(path)) if path else None


load_network = lru_cache(1)(Network)
