"""Arithmetic on spans of time, each a start and an end in seconds."""

from collections.abc import Iterable

Span = tuple[float, float]

_SHORTEST = 0.3  # A shorter span holds no whole word.


def without(spans: Iterable[Span], others: Iterable[Span]) -> list[Span]:
    """The time that lies in some of `spans` and in none of `others`, as spans in order that do not touch."""
    edges = sorted(
        (time, kind, step)
        for kind, group in enumerate((spans, others))
        for start, end in group
        for time, step in ((start, 1), (end, -1))
    )
    found: list[Span] = []
    depths, before = [0, 0], 0.0
    for time, kind, step in edges:
        if depths[0] > 0 and not depths[1] and time > before:
            found.append((found.pop()[0] if found and found[-1][1] == before else before, time))
        depths[kind] += step
        before = time
    return found


def duration(spans: Iterable[Span]) -> float:
    """The seconds in all the spans."""
    return sum(end - start for start, end in spans)


def longest(spans: Iterable[Span], seconds: float) -> list[Span]:
    """The longest spans, in order of time, up to so many `seconds` in all. They are the surest to hold one voice."""
    chosen = []
    for start, end in sorted(spans, key=lambda span: span[0] - span[1]):
        if (length := min(end - start, seconds)) >= _SHORTEST:
            chosen.append((start, start + length))
            seconds -= length
    return sorted(chosen)
