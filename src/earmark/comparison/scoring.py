"""Whether two recordings hold one person: each is enrolled alone in memory, and the other is verified against it.

The two directions are averaged, so the order of the recordings does not matter.
"""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import chain
from operator import add

import numpy as np

from earmark.arrays import Array
from earmark.backend import Decision
from earmark.comparison.single_voice import MainVoice
from earmark.comparison.trial_list import TrialList
from earmark.corpus import Recording
from earmark.features import Band
from earmark.parallel import Pool
from earmark.recognition.augmentation import augmented
from earmark.recognition.method import Method
from earmark.recognition.recognizer import Recognizer
from earmark.recognition.results import Failure, Result, attempt
from earmark.recognition.screening import Screening
from earmark.recognition.speech import SpeechStatistics
from earmark.subsystems import ClipStatistics

Side = Sequence[Recording]
"""One side of a comparison. It is one recording, unless a Kaldi trial names a speaker who has several."""


@dataclass(frozen=True)
class Comparison(Result):
    """The answer of `compare` for the recordings `path` and `other`. It is falsy unless they hold the `same` person.

    A `score` above zero passes the default threshold. `probability` assumes even odds beforehand.
    """

    other: str
    same: bool
    probability: float
    score: float

    def __bool__(self) -> bool:
        return self.same


@dataclass(frozen=True)
class ScoredTrial(Comparison):
    """A comparison from a trial list. `target` is the list's own label, if it has labels."""

    target: bool | None = field(kw_only=True)


def compare_pair(method: Method, first: Recording, second: Recording, false_accept: float) -> Comparison | Failure:
    """The comparison of two `rereadable` recordings, or the failure of the first that cannot be used."""
    screened = []
    for recording in first, second:
        if isinstance(result := _screened(method, [recording]), Failure):
            return result
        screened.append(result)
    (one, other), bands = zip(*screened, strict=True)
    own_models, other_models = (_models(method, min(bands), side) for side in (one, other))
    (forward,), (backward,) = _decisions(method, one, [other_models]), _decisions(method, other, [own_models])
    return Comparison(first.name, second.name, *_answer(forward, backward, false_accept), note=_note(one, other))


def score_trials(method: Method, trials: TrialList, false_accept: float, pool: Pool) -> Iterator[ScoredTrial | Failure]:
    """The trials in order. The work on a recording's audio does not grow with the number of trials that it is in."""
    sides: dict[int, Side] = {}
    failures: dict[int, Failure] = {}
    narrowest = Band.WIDE
    for number, result in enumerate(pool.map(partial(_screened, method), trials.sides, "Reading")):
        if isinstance(result, Failure):
            failures[number] = result
        else:
            sides[number], narrowest = result[0], min(narrowest, result[1])
    with tempfile.TemporaryFile() as file:  # The models of a large list would not fit in memory.
        made = pool.map(partial(_models, method, narrowest), list(sides.values()), "Analysing")
        # Writing through a memory map would kill the process on a full disk, where `write` raises an error.
        for own, number in zip(made, sides, strict=True):
            file.seek(number * own.nbytes)
            file.write(own.tobytes())
        file.truncate(len(trials.sides) * len(Band) * method.model_type.itemsize)
        models = np.memmap(file, method.model_type, "r", shape=(len(trials.sides), len(Band)))
        partners: dict[int, set[int]] = {}
        for first, second, _ in trials.trials:
            if first in sides and second in sides:
                partners.setdefault(first, set()).add(second)
                partners.setdefault(second, set()).add(first)
        jobs = [(sides[number], sorted(others)) for number, others in partners.items()]
        decisions = dict(zip(partners, pool.map(partial(_against, method, models), jobs, "Scoring"), strict=True))
    for first, second, target in trials.trials:
        if first in failures or second in failures:
            yield failures[first if first in failures else second]
        else:
            answer = _answer(decisions[first][second], decisions[second][first], false_accept)
            note = _note(sides[first], sides[second])
            yield ScoredTrial(trials.names[first], trials.names[second], *answer, target=target, note=note)


def _screened(method: Method, side: Side) -> tuple[Side, Band] | Failure:
    """The side's recordings, cut to their main voices, and the narrowest band of their speech."""
    kept: list[Recording] = []
    bands: list[Band] = []

    def main_voice(recording: Recording) -> Recording:
        screening = Screening(method, recording)
        bands.extend(clip.band for clip in screening.clips())
        voices = screening.voices()
        return MainVoice.of(recording, voices) if voices else recording

    for recording in side:
        if isinstance(result := attempt(main_voice, recording), Failure):
            return result
        kept.append(result)
    # A voice that is cut out of a conversation may be the side that came by telephone.
    return kept, Band.NARROW if any(isinstance(each, MainVoice) for each in kept) else min(bands)


def _models(method: Method, narrowest: Band, side: Side) -> Array:
    """The side's models [2], by band. Copies by telephone are half of the work, and only telephone audio needs them."""
    original = method.extract(chain.from_iterable(map(method.front_end.enrolled_clips, side)))
    return method.enroll(ClipStatistics.join([original, *augmented(method, original, side, narrowest)]))


def _against(method: Method, models: Array, job: tuple[Side, list[int]]) -> dict[int, Array]:
    side, partners = job
    return dict(zip(partners, _decisions(method, side, (np.array(models[n]) for n in partners)), strict=True))


def _decisions(method: Method, side: Side, partners: Iterable[Array]) -> Iterator[Array]:
    """The score, rate and log-odds of a side's speech against each of some models, as if only that were enrolled."""
    speech: dict[int, SpeechStatistics] = {}
    for models in partners:
        recognizer = Recognizer(method, [""], [method.scorer(band, models[band, None]) for band in Band])
        if (band := int(recognizer.bands[0])) not in speech:
            clips = chain.from_iterable(method.front_end.clips(recording.blocks()) for recording in side)
            speech[band] = reduce(add, (window.statistics for window in recognizer.windows(clips)))
        decision = recognizer.decide(speech[band], claim=0)
        yield np.concatenate([decision.scores, decision.rates, decision.log_odds])


def _answer(forward: Array, backward: Array, false_accept: float) -> tuple[bool, float, float]:
    """Rates fall exponentially with the score, so their geometric mean is the one that goes with the mean score."""
    (scores, _, log_odds), rates = (forward + backward)[:, None] / 2, np.sqrt(forward[1:2] * backward[1:2])
    same, probability = Decision(scores, rates, log_odds).verified(0, false_accept)
    return same, round(probability, 4), round(float(scores[0]), 4)


def _note(*sides: Side) -> str | None:
    return " ".join(each.note for side in sides for each in side if isinstance(each, MainVoice)) or None
