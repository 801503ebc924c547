"""The order of work: a UBM for each band, the examples' statistics, and then each band's other parameters."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from operator import itemgetter

import numpy as np
from sklearn.cluster import KMeans

from earmark.arrays import Array, Arrays
from earmark.audio import read
from earmark.corpus import Recording
from earmark.data import DEMO
from earmark.features import FRAME_RATE, FRONT_END, Band
from earmark.gaussian import Mixture, em
from earmark.neural import Network
from earmark.parallel import Pool
from earmark.recognition.background import Background, shipped
from earmark.subsystems import ClipStatistics, Subsystem, layout
from earmark.subsystems.embedding import EmbeddingSubsystem
from earmark.subsystems.gmm import CLASSES, COMPONENTS, GmmSubsystem
from earmark.training import corpus, examples
from earmark.training.band import Examples, fit_band
from earmark.training.examples import LABELS, Source, Surroundings

_MOST_RECORDINGS, _MOST_EXAMPLES = 4000, 34_000  # These bound the memory of all but the UBMs, which hear everyone.
_FRAMES = 1_200_000  # about the most that both UBMs together are trained on
_TYPICAL_SECONDS = 4  # of speech in one variant of a recording
_BATCH = 40  # recordings in one task
_LEAST_WIDEBAND = 0.2  # With a smaller share of wideband examples, the audio is taken to be all telephone speech.


def train_background(
    recordings: Sequence[Recording], pool: Pool, network: Network | None = None, rooms: Sequence[Recording] = ()
) -> Background:
    """A background from many people's labelled `recordings`. `rooms` are measured impulse responses."""
    return fit_background(analyse(recordings, pool, network, rooms), pool)


def analyse(
    recordings: Sequence[Recording], pool: Pool, network: Network | None, rooms: Sequence[Recording]
) -> Examples:
    """The costly half of training, which is all that reads audio."""
    sources = corpus.sources(recordings)
    surroundings = corpus.surroundings(sources, rooms)
    share = _FRAMES / (len(sources) * _TYPICAL_SECONDS * FRAME_RATE)
    batches = [sources[start : start + _BATCH] for start in range(0, len(sources), _BATCH)]
    frames = pool.keep(partial(examples.frames, share, surroundings), batches, "Reading")
    gmms = [GmmSubsystem(band, *_ubm(band, pool.keep(itemgetter(band), frames), pool)) for band in Band]
    del frames
    embedding = [EmbeddingSubsystem.of(network, np.eye(network.spec.size))] if network else []
    sample = corpus.sample(sources, _MOST_RECORDINGS)
    return Examples(gmms, network, *_statistics(sample, [[gmm, *embedding] for gmm in gmms], surroundings, pool))


def fit_background(analysed: Examples, pool: Pool) -> Background:
    """The other half: ISV, WCCN, the weights and the calibration."""
    bands = list(Band) if analysed.statistics.bands.mean() > _LEAST_WIDEBAND else [Band.NARROW]
    fitted = [fit_band(analysed, band) for band in pool.track(bands, len(bands), "Calibrating")]
    if len(fitted) == 1:  # Telephone audio teaches nothing about the wide band's GMM.
        wide = shipped().bands[Band.WIDE]
        fitted.append(replace(fitted[0], ubm=wide.ubm, classes=wide.classes, isv=wide.isv))
    return Background.of(tuple(fitted), _probe(analysed.network) if analysed.network else {})


def _ubm(band: Band, shards: Sequence[Array], pool: Pool) -> tuple[Mixture, Array]:
    """The UBM, and which acoustic class each of its components belongs to."""
    if sum(pool.map(len, shards)) < 100 * COMPONENTS:
        return shipped().bands[band].ubm, shipped().bands[band].classes
    ubm = em.train(shards, COMPONENTS, pool, stage="Training a mixture")
    members = KMeans(CLASSES, n_init=10, random_state=0).fit_predict(ubm.means)
    ubm = Mixture(**{name: array.astype(np.float32) for name, array in ubm.arrays().items()})
    return ubm, (members == np.arange(CLASSES)[:, None]).astype(np.float32)


def _statistics(
    sources: list[Source], subsystems: Sequence[Sequence[Subsystem]], surroundings: Surroundings, pool: Pool
) -> tuple[ClipStatistics, Array]:
    """The examples of each speaker's recordings in turn, until there are enough."""
    counts = np.unique([source.speaker for source in sources], return_counts=True)[1]
    sources = [sources[n] for n in np.argsort(np.concatenate(list(map(np.arange, counts))), kind="stable")]
    row = layout(subsystems[0])
    values, labels = np.empty((_MOST_EXAMPLES, row.itemsize // 4), np.float16), np.empty(_MOST_EXAMPLES, LABELS)
    made = pool.map(partial(examples.examples, subsystems, surroundings), sources, "Analysing")
    count = 0
    for count, example in zip(range(1, _MOST_EXAMPLES + 1), chain.from_iterable(made), strict=False):
        values[count - 1], labels[count - 1] = example
    return ClipStatistics(values[:count], row), labels[:count]


def _probe(network: Network) -> Arrays:
    clip = FRONT_END.clip(read(DEMO / "test" / "stranger.opus"))
    frames = network.features(clip)[clip.speech][:100]
    return {"fbank": frames, "embedding": network(frames)}
