"""All profiles in memory, following a gallery's file as it changes."""

from collections.abc import Callable, Sequence

import numpy as np

from earmark.arrays import Array
from earmark.methods.voiceprint.profile import PROFILE


class Roster:
    """Records that have been handed out never change, as other threads may be scoring them."""

    def __init__(self) -> None:
        self._records = np.empty((2, 0), PROFILE)
        self._stamps: list[str] = []

    def update(self, stamps: Sequence[str], read: Callable[[int], Array]) -> Array:
        """Records [2, S] for `stamps`. `read` gives those at a position, and is asked only for new stamps."""
        records, kept = self._records, len(self._stamps)
        if stamps[:kept] != self._stamps or len(stamps) > records.shape[1]:
            # Newcomers are added in place. The room for them takes no memory until it is written.
            records, kept = np.empty((2, len(stamps) + len(stamps) // 4 + 16), PROFILE), 0
        places = {stamp: n for n, stamp in enumerate(self._stamps)}
        for n, stamp in enumerate(stamps[kept:], kept):
            records[:, n] = self._records[:, places[stamp]] if stamp in places else read(n)
        self._records, self._stamps = records, list(stamps)
        return records[:, : len(stamps)]
