"""An answer with the reasons for it, as data."""

from dataclasses import asdict, dataclass
from typing import Any

from earmark.explain.curves import Curves
from earmark.recognition.identification import LIKELY
from earmark.recognition.results import Match


@dataclass(frozen=True)
class Expert:
    """One subsystem's part in an answer. `scores` are its part of the best two candidates' scores.

    `share` is its part of the best one's lead, and is negative if it prefers the other. The sizes add up to 1.
    """

    expert: str
    scores: list[float]
    share: float


@dataclass(frozen=True, eq=False)
class Reasons:
    """How `match`, which is what `identify` gives, came about.

    `threshold` is the score that a name needs at 1 % false accepts, if one applies. `partial` says that several
    voices are heard, so that the answer and the curves rest on the speech of one.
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
    def summary(self) -> str:
        """The answer and its main reason, in plain words."""
        names = [name for name in self.match.others if name]
        strangers = len(self.match.others) - len(names)
        names += [f"{strangers} unknown voice{'s' * (strangers > 1)}"] * bool(strangers)
        return self._main_reason + (f" Also heard: {', '.join(names)}." if names else "")

    @property
    def _main_reason(self) -> str:
        (best, *rest), limit = self.match.candidates, f"{100 * self.false_accept:g} %"
        subject = "The main voice" if self.partial else "This"
        within = "" if self.partial else f"in {self.match.speech_seconds:.1f} s of speech, "
        if self.match.speaker:
            rival = f" The next closest is {rest[0].speaker}." if rest else ""
            return f"{subject} is {best.speaker}: {within}fewer than {limit} of strangers would match so well.{rival}"
        if best.probability >= LIKELY:
            return (
                f"{subject} is probably {best.speaker}, but {within}more than {limit} of strangers would match as "
                "well, so no name is given. A longer or clearer recording would settle it."
            )
        closest = f"The closest is {best.speaker}, but many strangers would be as close."
        return f"{subject} sounds like nobody enrolled. {closest}"

    @property
    def experts(self) -> list[Expert]:
        """Each subsystem's part."""
        scores = {name: curve.sum(0) for name, curve in self.curves.experts.items()}
        leads = {name: float(own[0] - own[1:].sum()) for name, own in scores.items()}
        size = sum(map(abs, leads.values())) or 1
        return [Expert(name, own.round(4).tolist(), round(leads[name] / size, 4)) for name, own in scores.items()]

    def as_json(self) -> dict[str, Any]:
        """The keys of `identify`, and the reasons."""
        experts = [asdict(expert) for expert in self.experts]
        reasons = {"method": self.method, "experts": experts, "threshold": self.threshold, "notes": self.notes}
        return self.match.as_json() | {"summary": self.summary} | reasons
