"""The order of work: mixtures, evidence, then for each band the channel subspace, weights and calibration."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter

import numpy as np
from sklearn.cluster import KMeans

from earmark.arrays import Array, Arrays
from earmark.audio import read
from earmark.backend.fitting import Decisions, fit
from earmark.backend.fusion import stranger_spread, train_weights
from earmark.corpus import Recording
from earmark.data import DEMO
from earmark.errors import UsageError
from earmark.features import FRONT_END, Band
from earmark.gaussian import Mixture, em
from earmark.neural import Network
from earmark.parallel import Pool
from earmark.recognition.background import Background, BandParameters, shipped
from earmark.subsystems import ClipStatistics, Subsystem, layout
from earmark.subsystems.embedding import EmbeddingSubsystem
from earmark.subsystems.gmm import CLASSES, COMPONENTS, GmmSubsystem
from earmark.subsystems.isv import Isv
from earmark.subsystems.wccn import Wccn
from earmark.training import examples
from earmark.training.examples import LABELS, ROOM_SIZE, Source
from earmark.training.trials import Trials

_STARTING_WEIGHTS = {"builtin": (1.0, 0.0), "neural": (0.0, 1.0), "fusion": (0.3, 1.0)}
FEWEST_SPEAKERS = 2 * ROOM_SIZE
_MOST_SPEAKERS, _MOST_EXAMPLES = 600, 32_000  # for all but the mixtures, which hear every recording
_FRAMES = 1_000_000  # about as many as each mixture is trained on


def train_background(recordings: Sequence[Recording], pool: Pool, network: Network | None = None) -> Background:
    sources = _sources(recordings)
    sample = [sound for s in sources[:: len(sources) // 40 + 1] for sound in examples.speech(s)]
    if not sample:
        raise UsageError("these recordings hold no speech to train a background on")
    crowd = [sound.at(16000).samples[:64000] for sound in sample]
    frames_in_all = 400 * len(sources) * np.mean([sound.seconds for sound in sample])
    batches = [sources[n : n + 40] for n in range(0, len(sources), 40)]
    kept = pool.keep(partial(examples.frames, _FRAMES / frames_in_all, crowd), batches, "Reading")
    mixtures, classes = zip(*(_mixture(pool.keep(itemgetter(wide), kept), pool) for wide in (0, 1)), strict=True)
    del kept
    embedding = [EmbeddingSubsystem(network, shipped().bands[0].wccn)] if network else []
    raw = [[GmmSubsystem(band, mixtures[band], classes[band]), *embedding] for band in Band]
    evidence, labels = _evidence(sources, raw, crowd, pool)
    methods = ["builtin", "neural", "fusion"] if network else ["builtin"]
    bands = [
        fit_band(GmmSubsystem(Band(wide), mixtures[wide], classes[wide]), network, evidence, labels, methods)
        for wide in pool.track(range(1 + (evidence.bands.mean() > 0.2)), 2, "Calibrating")
    ]
    if len(bands) == 1:  # telephone audio teaches nothing about the wide band
        bands.append(shipped().bands[1])
    return Background.of(tuple(bands), _probe(network) if network else {})


def _sources(recordings: Sequence[Recording]) -> list[Source]:
    speakers: dict[str | None, int] = {}
    sessions: dict[str | None, int] = {}
    sources = [
        Source(r, speakers.setdefault(r.speaker, len(speakers)), sessions.setdefault(r.session, len(sessions)), n)
        for n, r in enumerate(recordings)
    ]
    repeated = int((np.bincount([source.speaker for source in sources], minlength=1) > 1).sum())
    if repeated < FEWEST_SPEAKERS:
        raise UsageError(
            f"a background needs {FEWEST_SPEAKERS} speakers with two recordings or more, and there are {repeated}; "
            "add speakers, or use the shipped background"
        )
    return sorted(sources, key=lambda source: source.speaker)


def _mixture(shards: Sequence[Array], pool: Pool) -> tuple[Mixture, Array]:
    """The mixture, and which acoustic class each of its components belongs to."""
    if sum(pool.map(len, shards)) < 100 * COMPONENTS:
        return shipped().bands[1].ubm, shipped().bands[1].classes
    mixture = em.train(shards, COMPONENTS, pool, stage="Training a mixture")
    members = KMeans(CLASSES, n_init=10, random_state=0).fit_predict(mixture.means)
    mixture = Mixture(**{name: array.astype(np.float32) for name, array in mixture.arrays().items()})
    return mixture, (members == np.arange(CLASSES)[:, None]).astype(np.float32)


def _evidence(
    sources: list[Source], raw: Sequence[Sequence[Subsystem]], crowd: list[Array], pool: Pool
) -> tuple[ClipStatistics, Array]:
    """Of whole rooms of speakers, and of each one's recordings in turn until there are enough."""
    every = sources[-1].speaker // _MOST_SPEAKERS + 1
    every += every % 2 == 0  # odd, so that both folds keep their rooms
    sources = [source for source in sources if source.speaker // ROOM_SIZE % every == 0]
    turns = np.concatenate([np.arange(count) for count in np.bincount([source.speaker for source in sources])])
    sources = [sources[n] for n in np.argsort(turns, kind="stable")]
    values, labels = (
        np.empty((_MOST_EXAMPLES, layout(raw[0]).itemsize // 4), np.float16),
        np.empty(_MOST_EXAMPLES, LABELS),
    )
    found = (e for some in pool.map(partial(examples.examples, raw, crowd), sources, "Analysing") for e in some)
    count = 0
    for count, example in zip(range(1, _MOST_EXAMPLES + 1), found, strict=False):
        values[count - 1], labels[count - 1] = example
    return ClipStatistics(values[:count], layout(raw[0])), labels[:count]


def fit_band(
    gmm: GmmSubsystem, network: Network | None, evidence: ClipStatistics, labels: Array, methods: list[str]
) -> BandParameters:
    """Weights and thresholds come from trials whose speakers the subspace and the metric never heard."""
    rows = np.flatnonzero(evidence.bands == gmm.band)
    fold = labels["speaker"][rows] // ROOM_SIZE % 2
    folds = [_trials(gmm, network, evidence, labels, rows[fold == n], rows[fold != n]) for n in (0, 1)]
    starts = {
        method: np.repeat(np.array(_STARTING_WEIGHTS[method], "f4"), [CLASSES, bool(network)]) for method in methods
    }
    weights = {method: _weights([plain for plain, _ in folds], starts[method]) for method in methods}
    calibrations = {}
    for method in methods:
        rng = np.random.default_rng(0)
        decisions: list[tuple[Array, Array, int]] = []
        for trials in (trials for both in folds for trials in both):
            decisions += trials.decisions(weights[method], trials.twins(weights[methods[-1]]), rng)
        calibrations[method] = fit(Decisions(*map(np.array, zip(*decisions, strict=True))))
    del folds
    weights = {method: np.pad(own, (0, CLASSES + 1 - len(own))) for method, own in weights.items()}
    return BandParameters(gmm.ubm, gmm.classes, *_subspaces(network, evidence, labels, rows), weights, calibrations)


def _subspaces(network: Network | None, evidence: ClipStatistics, labels: Array, rows: Array) -> tuple[Isv, Wccn]:
    rows = rows[labels["whole"][rows]]
    speakers = [rows[labels["speaker"][rows] == speaker] for speaker in np.unique(labels["speaker"][rows])]
    statistics = (evidence[own].records["gmm"] for own in speakers)
    isv = Isv.train(((own["counts"], own["offsets"]) for own in statistics), len(rows))
    embeddings = [evidence[own].records["embedding"].copy() if network else np.zeros((1, 1)) for own in speakers]
    return isv, Wccn.train(embeddings)


def _trials(
    gmm: GmmSubsystem, network: Network | None, evidence: ClipStatistics, labels: Array, tested: Array, heard: Array
) -> tuple[Trials, ...]:
    isv, wccn = _subspaces(network, evidence, labels, heard)
    gmm, clips = replace(gmm, isv=isv), evidence[tested]
    for start in range(0, len(clips), 512):
        block = clips[start : start + 512].records
        gmm.compensated(block["gmm"], block["seconds"])
        clips.values[start : start + 512] = ClipStatistics.from_records(block).values
    subsystems = [gmm, *([EmbeddingSubsystem(network, wccn)] if network else [])]
    return tuple(Trials.of(clips, labels[tested], subsystems, shared_room) for shared_room in (False, True))


def _weights(folds: list[Trials], start: Array) -> Array:
    """The mean over folds, scaled so that strangers' scores have a spread of 1."""
    scaled = []
    for trials in folds:
        # Clips from the enrolment's own sitting overrate the mixture, so those from another day count most.
        rows = np.concatenate([np.flatnonzero(trials.unheard)[::3], np.flatnonzero(trials.other_day)])
        terms, labels = trials.terms[rows].astype(np.float32), trials.truth[rows]
        weights = train_weights(terms, labels, start, reach=0.5)
        scaled.append(weights / stranger_spread(terms, labels, weights))
    return np.asarray(np.mean(scaled, axis=0), np.float32)


def _probe(network: Network) -> Arrays:
    clip = FRONT_END.clip(read(DEMO / "test" / "stranger.opus"))
    fbank = network.features(clip)[clip.speech][:100]
    return {"fbank": fbank, "embedding": network(fbank)}
