"""`compare` and `embed` as users call them: from sources and options to a method and recordings."""

import logging
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Literal

from earmark.audio import AudioInput
from earmark.backend import FALSE_ACCEPT, require_rate
from earmark.comparison.embedding import Embedding, embedding_of
from earmark.comparison.scoring import Comparison, ScoredTrial, compare_pair, score_trials
from earmark.comparison.trial_list import read_trials
from earmark.corpus import Recording
from earmark.corpus.sources import given_recordings, one_recording
from earmark.errors import ModelError, UsageError
from earmark.neural import find_model, require_model
from earmark.neural.model_file import ModelPath
from earmark.parallel import Pool, one_blas_thread
from earmark.recognition.excerpts import rereadable
from earmark.recognition.method import SUBSYSTEMS, Method
from earmark.recognition.results import Failure, attempt
from earmark.recognition.settings import MethodSettings

Source = AudioInput | Recording
FilePath = str | os.PathLike[str]

WEAKER_METHOD = (
    "The weaker builtin method was used, because the neural model could not be downloaded, so two recordings of one "
    "person often fail to match. Run `earmark models` while online."
)


def compare(
    first: Source,
    second: Source,
    *,
    false_accept: float = FALSE_ACCEPT,
    method: str = "auto",
    model: ModelPath = None,
    channel: int | None = None,
    track: int | None = None,
) -> Comparison:
    """Whether two recordings hold one person. `false_accept` is the share of pairs of two people that may pass."""
    require_rate(false_accept)
    one, other = (one_recording(source, channel=channel, track=track) for source in (first, second))
    chosen, fallback = _method(method, model)
    with rereadable(one) as one, rereadable(other) as other, one_blas_thread():
        result = compare_pair(chosen, one, other, false_accept)
    if isinstance(result, Failure):
        raise result.exception()
    return replace(result, channel=channel, note=" ".join(filter(None, [result.note, fallback])) or None)


def compare_trials(
    trials: FilePath,
    *,
    audio: Iterable[FilePath] = (),
    false_accept: float = FALSE_ACCEPT,
    method: str = "auto",
    model: ModelPath = None,
    channel: int | None = None,
    track: int | None = None,
    pool: Pool | None = None,
) -> Iterator[ScoredTrial | Failure]:
    """`compare` for each line of a VoxCeleb or Kaldi trial list, with a Failure where a recording cannot be used.

    `audio` holds the folders or Kaldi data directories in which the list's names are, by default the list's own.
    """
    require_rate(false_accept)
    folders = [audio] if isinstance(audio, str | os.PathLike) else audio
    listed = read_trials(Path(trials), [Path(folder) for folder in folders])
    listed = replace(listed, sides=[given_recordings(side, channel=channel, track=track) for side in listed.sides])
    chosen, fallback = _method(method, model)
    if fallback:
        logging.getLogger("earmark").warning("note: %s", fallback)
    return score_trials(chosen, listed, false_accept, pool or Pool())


def embed(
    source: Source, *, model: ModelPath = None, channel: int | None = None, track: int | None = None
) -> Embedding:
    """A unit vector of a recording's voice. It needs the neural model, and downloads that on first use."""
    (result,) = embed_all(one_recording(source, channel=channel, track=track), model=model)
    if isinstance(result, Failure):
        raise result.exception()
    return result


def embed_all(
    sources: Source | Iterable[Source],
    *,
    model: ModelPath = None,
    channel: int | Literal["each"] | None = None,
    track: int | None = None,
    pool: Pool | None = None,
) -> Iterator[Embedding | Failure]:
    """`embed` for many recordings, in their order, with a Failure for each that cannot be used."""
    found = given_recordings(sources, channel=channel, track=track)
    work = partial(embedding_of, _method("neural", model)[0])
    return (pool or Pool()).map(partial(attempt, work), found, "Embedding")


def _method(name: str, model: ModelPath) -> tuple[Method, str | None]:
    """The method of that name, and a note if `auto` had to fall back on `builtin`."""
    if name not in ("auto", *SUBSYSTEMS):
        raise UsageError(f"two recordings are compared by auto, {', '.join(SUBSYSTEMS)}; not by {name!r}")
    if name == "builtin":
        return _built(name, None), None
    if name == "auto" and not find_model(model) and _download_fails():
        return _built("builtin", None), WEAKER_METHOD
    return _built("fusion" if name == "auto" else name, require_model(model)), None


@lru_cache(len(SUBSYSTEMS))
def _built(name: str, model: Path | None) -> Method:
    return Method.build(MethodSettings(name), model=model)


@cache
def _download_fails() -> bool:
    """A process tries only once, so that a loop over many pairs does not wait for the network each time."""
    try:
        require_model()
    except ModelError as error:
        logging.getLogger("earmark").warning("Using builtin, as %s.", error)
        return True
    return False
