"""From a clip to its evidence."""

from collections.abc import Callable
from dataclasses import dataclass

from earmark.arrays import Array
from earmark.features import FRAME_RATE, Clip
from earmark.gaussian import Mixture, Statistics, expand
from earmark.mce import softmax
from earmark.methods.feature_sets import NARROW, WIDE
from earmark.methods.voiceprint.channel import Channels
from earmark.methods.voiceprint.evidence import Evidence

FRONT_ENDS = NARROW, WIDE  # like everything kept for each band, indexed by whether it is wide
_SHARPNESS = 0.5  # softer posteriors move less under noise


def align(mixture: Mixture, frames: Array) -> Array:
    """Posteriors [T, C]."""
    return softmax(_SHARPNESS * (expand(frames) @ mixture.coefficients))


@dataclass(frozen=True, eq=False)
class Extractor:
    """Each band has its mixture and channel subspace. Without `network`, embeddings stay zero."""

    mixtures: tuple[Mixture, ...]
    channels: tuple[Channels, ...] = ()
    network: Callable[[Array], Array] | None = None

    def __call__(self, clip: Clip) -> Evidence:
        return self.of(clip.speech_fbank, bool(clip.band), clip.activity.snr)

    def of(self, fbank: Array, wide: bool, snr: float) -> Evidence:
        evidence = Evidence.blank(len(fbank) / FRAME_RATE, wide, snr)
        mixture, frames = self.mixtures[wide], FRONT_ENDS[wide].frames(fbank)
        statistics = Statistics(align(mixture, frames).T @ expand(frames))
        evidence.counts[:] = statistics.zeroth
        evidence.offsets[:] = (statistics.first - evidence.counts[:, None] * mixture.means) / mixture.variances**0.5
        if self.channels:
            self.channels[wide].remove(evidence)
        if self.network:
            evidence.embedding[:] = evidence.seconds * self.network(fbank)
        return evidence
