"""From the voices' centroids back to time: who speaks in each subsegment, and the turns that this makes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from earmark.arrays import Array, unit
from earmark.diarization.clustering import Clusters, reliability
from earmark.diarization.results import Diarization, Span, SpeakerTurn, Voice
from earmark.diarization.subsegments import Subsegments

_CONCENTRATION = 30.0  # The log-likelihood that a unit of cosine is worth, as in a von Mises-Fisher distribution.
_IN_OVERLAP = 0.5  # The embedding of two voices at once counts for this much.
_AFFINITY_WEIGHT, _AFFINITY_FLOOR = 1.5, 0.02
_TEMPERATURE = 2.0  # Overlapping windows and neighbours repeat their evidence, so the scores are overconfident.
# A turn is as likely as not to belong at this much below the threshold, and its log-odds rise so fast with the cosine.
_BELONGING_MARGIN, _BELONGING_SLOPE = 0.15, 15.0
_PAUSE, _INTERRUPTION = 0.85, 0.6  # A turn lasts through so many seconds of silence, or of someone else's speech.
_SHORTEST_TURN = 0.15
_LEAST_DETECTED = 0.25  # The VAD must take this share of a voice for speech.


@dataclass(frozen=True)
class _Speech:
    """One voice's part in one subsegment. `position` counts the subsegments of the whole recording."""

    position: int
    start: float
    end: float
    alone: bool
    detected: float
    confidence: float
    weight: float
    embedding: Array


def reconstruct(clips: Sequence[Subsegments], centroids: Array, threshold: float) -> Diarization:
    """Gives each subsegment its likeliest one or two voices, and joins what each voice says into turns."""
    # Clustering saw only the longer subsegments, so the centroids are first estimated again from all of them.
    sums = sum((_softmax(_scores(clip, centroids)).T * clip.weights) @ clip.embeddings for clip in clips)
    centroids = unit(sums + 1e-3 * centroids)
    spoken: dict[int, list[_Speech]] = defaultdict(list)
    position = 0
    for clip in clips:
        scores = _scores(clip, centroids)
        ranked, weights = np.argsort(-scores, axis=1), clip.weights.tolist()
        confidences = _confidences(clip, scores, ranked).tolist()
        for row, (start, end) in enumerate(clip.spans.tolist()):
            voices = ranked[row, : clip.counts[row]]
            for voice in voices:
                evidence = clip.detected[row], confidences[row][voice], weights[row], clip.embeddings[row]
                spoken[voice].append(_Speech(position, start, end, len(voices) == 1, *evidence))
            position += 1
    runs = {voice: list(_runs(speech, _INTERRUPTION)) for voice, speech in spoken.items() if _is_speech(speech)}
    turns: list[SpeakerTurn] = []
    found: list[Voice] = []
    for voice in sorted((voice for voice in runs if runs[voice]), key=lambda voice: runs[voice][0][0].start):
        whole = _statistics(spoken[voice])
        own = [_turn(run, len(found) + 1, whole, threshold) for run in runs[voice]]
        alone = tuple(Span(run[0].start, run[-1].end) for run in _runs([s for s in spoken[voice] if s.alone], 0))
        found.append(Voice(len(found) + 1, centroids[voice], sum(turn.end - turn.start for turn in own), alone))
        turns += own
    return Diarization(tuple(sorted(turns, key=lambda turn: (turn.start, turn.voice))), tuple(found))


def _scores(clip: Subsegments, centroids: Array) -> Array:
    """Log-posteriors [N, K] up to a constant: each subsegment's own likelihood, and a prior from those akin to it."""
    sharpness = _CONCENTRATION * reliability(clip.seconds) * np.where(clip.counts > 1, _IN_OVERLAP, 1)
    likelihoods = sharpness[:, None] * (clip.embeddings @ centroids.T)
    return np.asarray(likelihoods + _AFFINITY_WEIGHT * np.log(clip.affinity @ _softmax(likelihoods) + _AFFINITY_FLOOR))


def _confidences(clip: Subsegments, scores: Array, ranked: Array) -> Array:
    """The probability [N, K] that a chosen voice speaks, and not one of those that were passed over."""
    odds = _softmax(scores / _TEMPERATURE)
    passed_over = np.argsort(ranked, axis=1) >= clip.counts[:, None]
    return np.asarray(odds / (odds + (odds * passed_over).sum(1, keepdims=True) + 1e-12))


def _softmax(scores: Array) -> Array:
    odds = np.exp(scores - scores.max(1, keepdims=True))
    return np.asarray(odds / odds.sum(1, keepdims=True))


def _is_speech(speech: list[_Speech]) -> bool:
    """The segmentation takes a crowd's murmur for voices, so the VAD must agree on a good part of each voice."""
    return bool(np.average([s.detected for s in speech], weights=[s.end - s.start for s in speech]) >= _LEAST_DETECTED)


def _runs(speech: list[_Speech], interruption: float) -> Iterator[list[_Speech]]:
    """One voice's speech, parted wherever it pauses, or others speak for more than `interruption` seconds."""
    first = 0
    for last, now in enumerate(speech, 1):
        if last < len(speech):
            after = speech[last]
            if after.start - now.end < (_PAUSE if after.position == now.position + 1 else interruption):
                continue
        if now.end - speech[first].start >= _SHORTEST_TURN:
            yield speech[first:last]
        first = last


def _statistics(speech: list[_Speech]) -> Clusters:
    """One cluster of what is said alone."""
    weights = np.array([[each.weight for each in speech]])
    return Clusters(weights @ np.array([each.embedding for each in speech]), weights.sum(1))


def _turn(run: list[_Speech], voice: int, whole: Clusters, threshold: float) -> SpeakerTurn:
    confidence = float(np.average([each.confidence for each in run], weights=[each.end - each.start for each in run]))
    own = _statistics(run)
    rest = Clusters(whole.sums - own.sums, whole.seconds - own.seconds)
    if 0 < own.seconds[0] < rest.seconds[0]:
        # The turn may also be of someone who was never found. Then it is unlike the greater part of its voice.
        margin = own.corrected[0] @ rest.corrected[0] - threshold + _BELONGING_MARGIN
        evidence = reliability(own.seconds[0]) * reliability(rest.seconds[0])
        confidence /= 1 + np.exp(-_BELONGING_SLOPE * evidence * margin)
    embedding = own.centroids[0].astype(np.float32) if own.seconds[0] > 0 else None
    return SpeakerTurn(run[0].start, run[-1].end, voice, float(confidence), embedding)
