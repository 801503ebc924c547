"""Make the shipped background: python scripts/train_background.py DATA

DATA holds background/all.csv, languages/train.csv, talk/practice/talk.csv and rooms/train. This is `earmark background`
with `--rooms`, on one list in which `condition` names each speaker's corpus or language.
"""

import sys
from dataclasses import replace
from pathlib import Path

from earmark.corpus import Recording, recordings
from earmark.data import BACKGROUND
from earmark.neural import Network, require_model
from earmark.parallel import Pool
from earmark.training import train_background

CORPORA = {"b": "LibriSpeech", "m": "Common Voice zh-CN", "p": "speechocean762"}  # by a speaker's first letter


def speech(data: Path) -> list[Recording]:
    """All the training speech, with its domain as `condition`."""
    found = recordings([data / "background/all.csv", data / "talk/practice/talk.csv", data / "languages/train.csv"])
    return [replace(r, condition=r.condition or CORPORA[r.speaker[0]]) for r in found]


if __name__ == "__main__":
    data = Path(sys.argv[1])
    background = train_background(speech(data), Pool(), Network(require_model()), recordings([data / "rooms/train"]))
    BACKGROUND.write_bytes(background.data)
