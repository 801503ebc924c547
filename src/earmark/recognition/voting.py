"""Who clearly speaks in a long recording, by a vote of its windows."""

from collections.abc import Callable, Iterable

from earmark.backend import Decision
from earmark.recognition.speech import SpeechStatistics, Window

_STRANGE = 0.3  # A score that this share of strangers reach says nothing for the speaker.


def vote(
    decide: Callable[[SpeechStatistics], Decision], windows: Iterable[Window], false_accept: float
) -> tuple[Decision, float, list[int | None], Window | None]:
    """The decision on a whole recording, its seconds of speech, who clearly speaks in it, and its only window."""
    total, count = None, 0
    shares: dict[int | None, SpeechStatistics] = {}
    lowest: dict[int | None, float] = {}
    for window in windows:
        own = window.statistics
        total, count = total + own if total else own, count + 1
        decision = decide(own)
        who, rate = decision.named(false_accept), decision.rates[decision.best]
        if who is not None or rate > _STRANGE:
            shares[who] = shares[who] + own if who in shares else own
            lowest[who] = min(rate, lowest.get(who, 1))
    assert total
    if count == 1:
        return decision, total.seconds, [], window

    def clear(who: int | None) -> bool:
        if who is None:
            enough = shares[who].seconds > max(4, total.seconds / 5)
            return enough and decide(shares[who]).named(_STRANGE) is None
        # Every window is another chance for a stranger to be named, so one must pass a stricter test.
        return lowest[who] < false_accept / (4 * count) and shares[who].seconds > min(10, total.seconds / 10)

    present = sorted(filter(clear, shares), key=lambda who: -shares[who].seconds)
    decision, known = decide(total), [who for who in present if who is not None]
    if known and decision.named(false_accept) not in known and shares[known[0]].seconds > total.seconds / 3:
        decision = decide(shares[known[0]])  # Two voices together can sound like neither.
    return decision, round(total.seconds, 2), present, None
