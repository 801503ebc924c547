"""A diariser with whichever of its two models can be had."""

import logging
import threading
import time
from functools import lru_cache
from pathlib import Path

from earmark.diarization.diarizer import Diarizer
from earmark.diarization.segmentation import SegmentationNetwork
from earmark.errors import ModelError
from earmark.neural import EMBEDDING_MODEL, SEGMENTATION_MODEL, Network, PinnedModel, load_network
from earmark.neural.model_file import ModelPath

log = logging.getLogger("earmark")

_RETRY = 300  # The seconds before a download that failed is tried again, so that each call need not wait for it.
_next_try: dict[PinnedModel, float] = {}
_lock = threading.Lock()
_segmentation_network = lru_cache(1)(SegmentationNetwork)


def load_diarizer(
    network: Network | None = None, model: ModelPath = None, *, download: bool = True, offline: bool = False
) -> Diarizer:
    """The best diariser that can be had, with a warning in the log for each model that it lacks.

    `network` is an embedding network that is already open, and `model` names the file of one. With neither, the pinned
    one is used, and it is fetched only if `download` allows. A file that is named but unusable raises ModelError.
    `offline` makes do with what is on disk, and logs nothing.
    """
    with _lock:
        if network is None and (path := _path(EMBEDDING_MODEL, model, download and not offline)):
            network = load_network(path)
        path = _path(SEGMENTATION_MODEL, None, not offline)
        diarizer = Diarizer(_segmentation_network(path) if path else None, network)
    for shortcoming in [] if offline else diarizer.shortcomings:
        log.warning("note: %s `earmark models` fetches it.", shortcoming)
    return diarizer


def _path(pinned: PinnedModel, named: ModelPath, download: bool) -> Path | None:
    path = pinned.find(named)
    if not path and download and time.monotonic() >= _next_try.get(pinned, 0):
        try:
            path = pinned.require()
        except ModelError as error:
            log.warning("note: %s", error)
            _next_try[pinned] = time.monotonic() + _RETRY
    return path
