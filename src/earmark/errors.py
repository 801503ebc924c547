"""Everything earmark raises on purpose. Each message names the cause and the remedy."""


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
    """The neural model or a background file is missing or unusable."""
