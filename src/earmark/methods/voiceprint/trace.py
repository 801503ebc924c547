"""The mixture's score, frame by frame. It is linear in the frames' offsets, so each has an exact share."""

import numpy as np

from earmark.arrays import Array
from earmark.gaussian import Mixture
from earmark.methods.classifier import Trace
from earmark.methods.voiceprint.evidence import Evidence
from earmark.methods.voiceprint.extractor import FRONT_ENDS, align
from earmark.methods.voiceprint.panel import Panel, emphasis


def trace(panel: Panel, weights: Array, mixture: Mixture, fbank: Array, part: Evidence, whole: Evidence) -> Trace:
    """The shares that `fbank`, whose evidence is `part`, has in `weights @ panel.mixture_terms(whole)`.

    A frame's weight is its class's, times the emphasis that keeps a much repeated sound from deciding alone.
    Weights average 1 over `whole`. The bias is what the components within one frame differ by.
    """
    frames = FRONT_ENDS[bool(part.wide)].frames(fbank)
    posteriors = align(mixture, frames).astype(float)
    models = np.einsum("skcd,sk->cds", panel.records["means"], panel.normalisers(whole[None])[0], dtype=float)
    scaled = models / np.sqrt(mixture.variances)[..., None]
    products = np.tensordot(frames, scaled, (1, 1)) - np.einsum("cd,cds->cs", mixture.means, scaled)
    shares = posteriors[..., None] * products
    # Removing the channel moved all of a component's frames alike.
    shift = np.einsum("cd,cds->cs", part.offsets, models) - shares.sum(0)
    shares += (posteriors / (posteriors.sum(0) + 1e-30))[..., None] * shift
    factors = (weights @ panel.classes) * emphasis(whole)
    typical = np.average(factors, weights=whole.counts)
    scores = typical * shares.sum(1)
    frame_weights = np.broadcast_to((posteriors @ factors / typical)[:, None], scores.shape)
    classes = (posteriors @ panel.classes.T).argmax(1)
    return Trace(classes, scores, frame_weights, np.einsum("tcs,c->ts", shares, factors) - frame_weights * scores)
