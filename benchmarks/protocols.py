"""The accuracy protocols, and what is costly to compute from them, cached on disk."""

import hashlib
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from peers import Peers

from earmark.arrays import Array, unit
from earmark.corpus import Recording, recordings

NAMES = "books", "far", "languages", "mandarin", "phone200"
MOST_TESTS = 3500  # A longer list is sampled, with a fixed seed.


@dataclass(frozen=True)
class Protocol:
    """A folder with enroll.csv and test.csv. `cache` is the folder for what is computed from it."""

    folder: Path
    cache: Path

    @property
    def name(self) -> str:
        return self.folder.name

    @cached_property
    def enrolment(self) -> list[Recording]:
        return recordings([self.folder / "enroll.csv"])

    @cached_property
    def tests(self) -> list[Recording]:
        found = recordings([self.folder / "test.csv"])
        return [found[n] for n in sorted(np.random.default_rng(0).permutation(len(found))[:MOST_TESTS])]

    @cached_property
    def speakers(self) -> list[str]:
        return list(dict.fromkeys(recording.speaker for recording in self.enrolment))

    def cached(self, key: object, compute: Callable[[], Any]) -> Any:
        """The value that `compute` gave for this protocol and `key`. The cache is the benchmark's own, and trusted."""
        lists = b"".join((self.folder / name).read_bytes() for name in ("enroll.csv", "test.csv"))
        path = self.cache / f"{self.name}-{hashlib.sha256(lists + repr(key).encode()).hexdigest()[:16]}.pickle"
        if not path.exists():
            self.cache.mkdir(parents=True, exist_ok=True)
            path.with_suffix(".part").write_bytes(pickle.dumps(compute()))
            path.with_suffix(".part").replace(path)
        return pickle.loads(path.read_bytes())

    def plain_cosines(self, peers: Peers, model: Path) -> Array:
        """[tests, speakers]: sherpa-onnx's embedding of the whole clip against each speaker's mean embedding."""

        def embeddings() -> Array:
            paths, out = self.cache / f"{self.name}.txt", self.cache / f"{self.name}.npy"
            paths.write_text("\n".join(str(r.source) for r in self.enrolment + self.tests), "utf-8")
            peers.seconds("sherpa-onnx", "sherpa_embeddings.py", model, paths, out)
            return unit(np.load(out))

        enrolled, tests = np.split(
            self.cached(("sherpa-onnx", model.stat().st_size), embeddings), [len(self.enrolment)]
        )
        owners = np.array([recording.speaker for recording in self.enrolment])
        return tests @ unit(np.array([enrolled[owners == speaker].mean(0) for speaker in self.speakers])).T
