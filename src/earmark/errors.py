"""Everything that earmark raises on purpose.

A message gives the cause and then the remedies, each after a semicolon or as a sentence of its own.
"""

import re
from collections.abc import Callable

_BETWEEN_CLAUSES = re.compile(r"(; |(?<=\.) (?=[A-Z`]))")


class EarmarkError(Exception):
    """The root of all earmark's errors."""


class UsageError(EarmarkError, ValueError):
    """An argument is out of range, or arguments contradict each other."""


class AudioError(EarmarkError):
    """A recording cannot be used."""


class NoSpeechError(AudioError):
    """A recording holds no speech, or too little to judge."""


class ListError(EarmarkError):
    """A list of recordings or segments cannot be read."""


class GalleryError(EarmarkError):
    """A gallery cannot be opened or changed as asked."""


class NotEnrolledError(GalleryError):
    """The gallery has no such speaker or recording."""


class ClusterError(EarmarkError):
    """The Dask cluster cannot be reached, or lost the work."""


class ModelError(EarmarkError):
    """A neural model or a background file is missing or unusable."""


def reword_remedies(message: str, reword: Callable[[str], str]) -> str:
    """A message with each remedy reworded, or dropped where `reword` gives no text.

    The cause is left as it is, because it may quote a user's own text.
    """
    kept, *rest = _BETWEEN_CLAUSES.split(message)
    for separator, remedy in zip(rest[::2], map(reword, rest[1::2]), strict=True):
        kept += separator + remedy if remedy else ""
    return kept
