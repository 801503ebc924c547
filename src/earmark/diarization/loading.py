"""A diariser with whichever of its two models can be had."""

import logging
import time
from functools import lru_cache
from pathlib import Path

from earmark.diarization.diarizer import Diarizer
from earmark.diarization.segmentation import SegmentationNetwork
from earmark.errors import ModelError
from earmark.neural import EMBEDDING_MODEL, SEGMENTATION_MODEL, Network, PinnedModel
from earmark.neural.model_file import ModelPath

log = logging.getLogger("earmark")

_RETRY = 300  # The seconds before a download that failed is tried again, so that each call need not wait for it.
_failures: dict[PinnedModel, tuple[float, str]] = {}
_segmentation_network, _embedding_network = lru_cache(1)(SegmentationNetwork), lru_cache(1)(Network)


def load_diarizer(
    network: Network | None = None, model: ModelPath = None, *, download: bool = True, offline: bool = False
) -> Diarizer:
    """The best diariser that can be had, with a warning in the log for each model that it lacks.

    `network` is an embedding network that is already open, and `model` names the file of one. With neither, the pinned
    one is used, and it is fetched only if `download` allows. A file that is named but unusable raises ModelError.
    `offline` makes do with what is on disk, and logs nothing.
    """
    if network is None and (
        path := EMBEDDING_MODEL.find(model) or (_fetched(EMBEDDING_MODEL) if download and not offline else None)
    ):
        network = _embedding_network(path)
    path = SEGMENTATION_MODEL.find() or (None if offline else _fetched(SEGMENTATION_MODEL))
    diarizer = Diarizer(_segmentation_network(path) if path else None, network)
    for shortcoming in [] if offline else diarizer.shortcomings:
        log.warning("note: %s `earmark models` fetches it.", shortcoming)
    return diarizer


def _fetched(pinned: PinnedModel) -> Path | None:
    if pinned not in _failures or time.monotonic() - _failures[pinned][0] > _RETRY:
        try:
            return pinned.require()
        except ModelError as error:
            _failures[pinned] = time.monotonic(), str(error)
    log.warning("note: %s", _failures[pinned][1])
    return None
