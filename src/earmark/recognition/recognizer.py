"""A gallery as it stood at one moment: every interface names speakers through this."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from operator import add

import numpy as np

from earmark.arrays import Array
from earmark.audio.augment import telephone
from earmark.corpus import Recording
from earmark.decision import FALSE_ACCEPT, Verdict
from earmark.features import FRONT_END, Clip
from earmark.methods.classifier import Classifier, Settings
from earmark.methods.umpire import Umpire
from earmark.methods.voiceprint.evidence import Evidence
from earmark.methods.voiceprint.extractor import Extractor
from earmark.recognition.results import Candidate, Match, Verification
from earmark.recognition.voiceprints import Voiceprints

_WHOLE, _WINDOW = (
    6.5,
    3.0,
)  # seconds of speech: up to the first is heard at once, more in windows of the second
_STRANGE = 0.3  # a score that this share of strangers reach says nothing for the speaker


@dataclass(frozen=True, eq=False)
class Heard:
    """What is known of some speech. Adds up: `choices` holds a paper's method's scores times `seconds`."""

    evidence: dict[bool, Evidence]
    seconds: float
    choices: Array | float = 0.0

    def __add__(self, other: "Heard") -> "Heard":
        shared = {wide: self.evidence[wide] + other.evidence[wide] for wide in self.evidence.keys() & other.evidence}
        return Heard(
            self.evidence | other.evidence | shared,
            self.seconds + other.seconds,
            self.choices + other.choices,
        )


@dataclass(frozen=True, eq=False)
class Recognizer:
    """With a `classifier`, that ranks the speakers, and the voiceprints judge whether its choice is a stranger."""

    method: str
    names: list[str]
    extractor: Extractor
    voiceprints: Voiceprints
    settings: Settings
    classifier: Classifier | None = None
    umpire: Umpire | None = None

    def hear(self, clip: Clip) -> Heard:
        """`clip` has some speech, and at most several seconds of it."""
        evidence = {}
        if clip.band and self.voiceprints.wide.any():
            evidence[True] = self.extractor(clip)
        if not clip.band:
            evidence[False] = self.extractor(clip)
        elif not self.voiceprints.wide.all():
            narrowed = FRONT_END.clip(telephone(clip.sound)).fbank
            narrowed = narrowed[clip.speech[: len(narrowed)]]
            evidence[False] = self.extractor.of(narrowed, False, clip.activity.snr)
        choices = self.classifier.scores(self.settings.frames(clip)) if self.classifier else 0.0
        return Heard(evidence, clip.speech_seconds, choices * clip.speech_seconds)

    def judge(self, heard: Heard, claim: int | None = None) -> Verdict:
        """For all speakers, or with the threshold for one `claim`. The best is the one with the highest score."""
        evidence = heard.evidence
        if len(evidence) == 2 and evidence[True].seconds < heard.seconds / 2:
            evidence = {False: evidence[False]}
        size = len(self.names) if claim is None else 1
        if not self.classifier:
            return self.voiceprints.verdict(evidence, size=size, favourite=claim)
        scores = np.asarray(heard.choices) / heard.seconds
        favourite = int(scores.argmax()) if claim is None else claim
        return replace(self.voiceprints.verdict(evidence, size=size, favourite=favourite), scores=scores)

    def identify(
        self, recording: Recording, top: int = 3, false_accept: float = FALSE_ACCEPT, closed_set: bool = False
    ) -> Match:
        verdict, seconds, present = self._survey(windows(recording), false_accept)
        order = np.argsort(-verdict.scores, kind="stable")[:top]
        order = order[np.isfinite(verdict.scores[order])]
        probabilities = np.minimum.accumulate(verdict.probabilities[order])
        candidates = [
            Candidate(self.names[n], round(float(verdict.scores[n]), 4), round(float(probability), 4))
            for n, probability in zip(order, probabilities, strict=True)
        ]
        speaker = candidates[0].speaker if closed_set or verdict.named(false_accept) is not None else None
        others = [name for n in present if (name := None if n is None else self.names[n]) != speaker]
        return Match(
            recording.name,
            speaker,
            candidates[0].probability,
            seconds,
            candidates,
            others,
            channel=recording.channel,
        )

    def verify(self, claim: int, recording: Recording, false_accept: float = FALSE_ACCEPT) -> Verification:
        verdict = self.judge(reduce(add, map(self.hear, windows(recording))), claim)
        # An impostor is as likely to be another enrolled speaker as a stranger.
        rivals = np.delete(verdict.log_odds, claim)
        rival = np.logaddexp.reduce(rivals) - np.log(len(rivals)) if len(rivals) else 0.0
        odds = verdict.log_odds[claim] - np.logaddexp(0, rival) + np.log(2)
        outscored = len(rivals) > 0 and rival > verdict.log_odds[claim]
        accepted = bool(verdict.rates[claim] <= false_accept and not outscored)
        probability = round(float(1 + np.tanh(odds / 2)) / 2, 4)
        return Verification(recording.name, self.names[claim], accepted, probability, channel=recording.channel)

    def _survey(self, parts: Iterator[Clip], false_accept: float) -> tuple[Verdict, float, list[int | None]]:
        """The verdict on a whole recording, its seconds of speech, and who clearly speaks in it, most first."""
        total, count = None, 0
        shares: dict[int | None, Heard] = {}
        lowest: dict[int | None, float] = {}
        for clip in parts:
            heard = self.hear(clip)
            total, count = total + heard if total else heard, count + 1
            verdict = self.judge(heard)
            who, rate = verdict.named(false_accept), verdict.rates[verdict.best]
            if who is not None or rate > _STRANGE:
                shares[who] = shares[who] + heard if who in shares else heard
                lowest[who] = min(rate, lowest.get(who, 1))
        assert total
        if count == 1:
            noisiness = float(next(iter(total.evidence.values())).noisiness)
            bonuses = self.umpire.bonuses(clip, noisiness, verdict.scores) if self.umpire else None
            return verdict if bonuses is None else verdict.reordered(bonuses), total.seconds, []

        def clear(who: int | None) -> bool:
            if who is None:
                enough = shares[who].seconds > max(4, total.seconds / 5)
                return enough and self.judge(shares[who]).named(_STRANGE) is None
            # Every window is another chance for a stranger to be named, so one must pass a stricter test.
            return lowest[who] < false_accept / (4 * count) and shares[who].seconds > min(10, total.seconds / 10)

        present = sorted(filter(clear, shares), key=lambda who: -shares[who].seconds)
        verdict, known = self.judge(total), [who for who in present if who is not None]
        if known and verdict.named(false_accept) not in known and shares[known[0]].seconds > total.seconds / 3:
            verdict = self.judge(shares[known[0]])  # two voices together can sound like neither
        return verdict, round(total.seconds, 2), present


def windows(recording: Recording) -> Iterator[Clip]:
    for clip in FRONT_END.clips(recording.blocks()):
        yield from clip.split(_WHOLE if clip.speech_seconds <= _WHOLE else _WINDOW)
