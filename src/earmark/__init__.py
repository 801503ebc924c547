"""Tell who is speaking: enrol voices in a `Gallery`, then ask it about new recordings."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from earmark.errors import (
    AudioError,
    ClusterError,
    EarmarkError,
    GalleryError,
    ListError,
    ModelError,
    NoSpeechError,
    NotEnrolledError,
    UsageError,
)

if TYPE_CHECKING:
    from earmark.comparison import Comparison, Embedding, compare, embed
    from earmark.corpus import Recording
    from earmark.gallery import Gallery
    from earmark.gallery.diarize import diarize
    from earmark.recognition.results import Failure, Match, Verification

__all__ = [
    "AudioError",
    "ClusterError",
    "Comparison",
    "EarmarkError",
    "Embedding",
    "Failure",
    "Gallery",
    "GalleryError",
    "ListError",
    "Match",
    "ModelError",
    "NoSpeechError",
    "NotEnrolledError",
    "Recording",
    "UsageError",
    "Verification",
    "compare",
    "diarize",
    "embed",
]

_HOMES = {"Gallery": "gallery", "Recording": "corpus", "diarize": "gallery.diarize"}
_HOMES |= dict.fromkeys(["Comparison", "Embedding", "compare", "embed"], "comparison")


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `earmark --help` does not wait for NumPy."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'recognition.results')}"), name)
