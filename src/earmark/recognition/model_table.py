"""All speakers' models in memory, following a gallery as it changes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from earmark.arrays import Array


class ModelTable:
    """An array of models that is cheap to extend. Each model is known by a stamp, which changes when it does.

    Models that have been handed out never change, because other threads may be scoring them.
    """

    def __init__(self) -> None:
        self._models: Array = np.empty((2, 0))
        self._stamps: list[int] = []

    def update(self, stamps: list[int], kind: np.dtype[Any], read: Callable[[int], Array]) -> Array:
        """The models [2, S] with `stamps`. `read` gives those at a position, and is asked only for new stamps."""
        models, kept = self._models, len(self._stamps)
        if stamps[:kept] != self._stamps or len(stamps) > models.shape[1] or models.dtype != kind:
            # Newcomers are added in place. The room for them takes no memory until it is written.
            models, kept = np.empty((2, len(stamps) + len(stamps) // 4 + 16), kind), 0
        places = {stamp: n for n, stamp in enumerate(self._stamps)}
        for n, stamp in enumerate(stamps[kept:], kept):
            models[:, n] = self._models[:, places[stamp]] if stamp in places else read(n)
        self._models, self._stamps = models, list(stamps)
        return models[:, : len(stamps)]
