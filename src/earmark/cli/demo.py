"""`earmark demo`."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from earmark.cli import options as o
from earmark.cli.asking import MATCH_COLUMNS, with_source
from earmark.cli.keeping import show_enrolled
from earmark.cli.output import note, show
from earmark.cli.report import TURN_COLUMNS

if TYPE_CHECKING:
    from earmark.corpus import Recording

_SPEAKERS = "Cori", "John", "stranger"
_RATE = 16000


def demo(as_json: o.Json = False) -> None:
    """Enrol three synthetic voices, identify new clips, and name the speakers of a conversation. Works offline."""
    from earmark.data import DEMO
    from earmark.diarization import Diarizer
    from earmark.gallery import Gallery
    from earmark.timeline import timeline

    with tempfile.TemporaryDirectory() as scratch:
        gallery = Gallery(Path(scratch, "demo.db"), "builtin")
        note("Enrolling three synthetic voices, as `earmark enroll voices.db FOLDER` would:")
        enrolled = gallery.enroll_all(DEMO / "enroll")
        if not as_json:
            show_enrolled(enrolled)

        note("\nIdentifying new clips, as `earmark identify voices.db CLIP...` would:")
        rows = [replace(m, path=Path(m.path).name).as_json() for m in gallery.identify_all(DEMO / "test")]
        show(rows, with_source(MATCH_COLUMNS, None, False), as_json)

        note("\nCori, John and a stranger now speak twice each, in that order.")
        note("Finding who spoke when, as `earmark timeline voices.db CONVERSATION` would:")
        # A diariser with neither model downloads nothing, and gives the same turns on every machine.
        turns = timeline(gallery.recognizer(), _conversation(DEMO / "test"), diarizer=Diarizer(None, None))
        show([turn.as_json() for turn in turns], {**TURN_COLUMNS, "voice": None}, as_json)
    note("\nThe demo uses the weaker builtin method, which needs no download.")
    note("On your own recordings, earmark fetches neural models that make far fewer errors.")


def _conversation(clips: Path) -> "Recording":
    """The first half of each speaker's clip and then the second halves, with half a second of silence after each."""
    import numpy as np

    from earmark.audio import read
    from earmark.corpus import Recording

    halves = [np.array_split(read(clips / f"{speaker}.opus").at(_RATE).samples, 2) for speaker in _SPEAKERS]
    turns = [np.pad(half, (0, _RATE // 2)) for round_ in zip(*halves, strict=True) for half in round_]
    return Recording((np.concatenate(turns), _RATE), title="conversation")
