"""An answer with its reasons, as a picture, a page or JSON."""

import math
import os
import tempfile
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from earmark.corpus import Recording
from earmark.decision import FALSE_ACCEPT
from earmark.errors import UsageError
from earmark.explain.curves import NETWORK, Curves, follow
from earmark.explain.hearing import Hearing
from earmark.recognition.recognizer import Recognizer
from earmark.recognition.results import Match


@dataclass(frozen=True)
class Expert:
    """`scores` are its part of the best two candidates' scores.

    `share` is its part of the best one's lead, negative if it prefers the other; their sizes add up to 1.
    """

    expert: str
    scores: list[float]
    share: float


@dataclass(frozen=True, eq=False)
class Explanation:
    """`match` is what `identify` gives. `threshold` is the score that a name needs by default, if one applies.

    `partial` says that the answer rests on part of the speech, so that the curves end at other scores than its own.
    """

    match: Match
    method: str
    false_accept: float
    curves: Curves
    threshold: float | None
    partial: bool
    notes: list[str]

    @property
    def speakers(self) -> list[str]:
        """Those whose scores are followed."""
        return [candidate.speaker for candidate in self.match.candidates[:2]]

    @property
    def experts(self) -> list[Expert]:
        scores = {name: curve.sum(0) for name, curve in self.curves.experts.items()}
        leads = {name: float(own[0] - own[1:].sum()) for name, own in scores.items()}
        size = sum(map(abs, leads.values())) or 1
        return [Expert(name, own.round(4).tolist(), round(leads[name] / size, 4)) for name, own in scores.items()]

    def as_json(self) -> dict[str, Any]:
        experts = [asdict(expert) for expert in self.experts]
        reasons = {"method": self.method, "experts": experts, "threshold": self.threshold, "notes": self.notes}
        return self.match.as_json() | reasons

    def png(self) -> bytes:
        from earmark.explain import figure, rendering

        return rendering.png(figure.draw(self))

    def html(self) -> str:
        """One page that loads nothing else."""
        from earmark.explain import rendering

        return rendering.page("explanation.html", explanation=self, match=self.match, picture=self.png())

    def save(self, path: str | os.PathLike[str]) -> None:
        """As PNG or HTML, by the suffix."""
        Path(path).write_bytes(self.png() if is_png(path) else self.html().encode())


def is_png(path: str | os.PathLike[str]) -> bool:
    if (suffix := Path(path).suffix.lower()) not in (".png", ".html", ".htm"):
        raise UsageError(f"{os.fspath(path)}: an explanation is a picture or a page; end the name in .png or .html")
    return suffix == ".png"


def explain(recognizer: Recognizer, recording: Recording, *, false_accept: float = FALSE_ACCEPT) -> Explanation:
    with tempfile.TemporaryFile() as spool:
        hearing = Hearing(recognizer, recording, false_accept, spool)
        speakers = [recognizer.names.index(candidate.speaker) for candidate in hearing.match.candidates[:2]]
        curves = follow(hearing, speakers)
    verdict = recognizer.judge(hearing.total)
    whole = float(verdict.scores[speakers[0]])  # -inf if not on the whole's shortlist
    threshold = None
    if not recognizer.classifier and math.isfinite(whole):
        threshold = round(float(curves.weighted[:, 0].sum()) - whole, 4)
    notes = list(_notes(hearing, speakers, curves))
    if partial := abs(whole - hearing.match.candidates[0].score) > 1e-3:
        notes.insert(0, "The answer rests on the part where one speaker is clear; the curves follow all the speech.")
    elif verdict.best != speakers[0]:
        notes.insert(0, "The curves make it a close call, which the gallery's own dsw-plus settled the other way.")
    return Explanation(hearing.match, recognizer.method, false_accept, curves, threshold, partial, notes)


def _notes(hearing: Hearing, speakers: list[int], curves: Curves) -> Iterator[str]:
    recognizer = hearing.recognizer
    if hearing.match.others:
        yield "Several people speak; `earmark timeline` tells who spoke when."
    if recognizer.classifier:
        yield f"{recognizer.method} ranks the speakers, and builtin judges whether its choice is a stranger."
        if not curves.unweighted.any():
            yield f"{recognizer.method} weights no frames. Its curves come from scoring short stretches one by one."
        return
    if narrow := [recognizer.names[speaker] for speaker in speakers if not hearing.band(speaker)[0]]:
        yield f"Compared in the telephone band, which has its own threshold: {' and '.join(narrow)}."
    if NETWORK in curves.experts:
        yield "The neural embedding hears some seconds at once, so its score is spread evenly over them."
