"""Error rates through `enroll` and `identify`, with default settings: the figures of docs/results.md."""

import argparse
import resource
import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np

from earmark import Gallery, Match
from earmark.audio.augment import Room, telephone
from earmark.corpus import recordings
from earmark.processes import ProcessPool
from earmark.recognition import scoring


class Protocol:
    def __init__(self, folder, method, scratch):
        self.name, self.method, self.scratch = folder.name, method, scratch
        self.enrol, self.tests = recordings([folder / "enroll.csv"]), recordings([folder / "test.csv"])
        self.speakers = sorted({recording.speaker for recording in self.enrol})

    def gallery(self, *calls):
        gallery = Gallery(Path(tempfile.mkdtemp(dir=self.scratch), "voices.db"), self.method, pool=ProcessPool())
        for call in calls:
            gallery.enroll_all(call)
        return gallery

    def report(self, title, outcomes):
        parts = [f"{kind} {_shares(by_condition)}" for kind, by_condition in outcomes.items()]
        print(f"{self.name}, {self.method}, {title}", *parts, sep="\n  ", flush=True)


def score(gallery, tests, outcomes=None):
    """Adds to `outcomes`, by kind and condition. A refused clip is an error, and a stranger left unnamed."""
    outcomes = defaultdict(lambda: defaultdict(list)) if outcomes is None else outcomes
    enrolled = {speaker.speaker for speaker in gallery.speakers()}
    for test, match in zip(tests, gallery.identify_all(tests), strict=True):
        named, best = (match.speaker, match.candidates[0].speaker) if isinstance(match, Match) else (None, None)
        if test.speaker in enrolled:
            outcomes["closed-set error"][test.condition].append(best != test.speaker)
            outcomes["missed or misnamed"][test.condition].append(named != test.speaker)
        else:
            outcomes["strangers named"][test.condition].append(named is not None)
    return outcomes


def errors(protocol):
    start = time.perf_counter()
    gallery = protocol.gallery(protocol.enrol)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    title = f"all at once (enrolled in {time.perf_counter() - start:.0f} s, peak {megabytes:.0f} MB)"
    protocol.report(title, score(gallery, protocol.tests))
    if len(protocol.speakers) >= 200:  # a shortlist, forced on a gallery that would not need one
        for title, size in ("shortlist", 100), ("no shortlist", len(protocol.speakers)):
            with patch.object(scoring, "EXHAUSTIVE", size):
                protocol.report(f"every 7th test, {title}", score(Gallery(gallery.path), protocol.tests[::7]))


def one_by_one(protocol):
    calls = ([r for r in protocol.enrol if r.speaker == speaker] for speaker in protocol.speakers)
    protocol.report("one speaker a call", score(protocol.gallery(*calls), protocol.tests))


def small(protocol):
    for size in 1, 5:
        protocol.report(f"galleries of {size}", _draws(protocol, size, protocol.tests, lambda _: lambda sound: sound))


def guests(protocol):
    """Enrolment, tests and strangers all pass through one room, or one telephone line."""

    def room(rng):
        place = Room.random(rng)
        return lambda sound: place(sound, rng)

    clean = [test for test in protocol.tests if test.condition == "clean"]
    protocol.report("five in one room", _draws(protocol, 5, clean, room))
    protocol.report("five on one line", _draws(protocol, 5, clean, lambda _: telephone))


def _draws(protocol, size, tests, channel):
    outcomes = None
    for seed in range(1000, 1008):  # the background's rooms have seeds from 0
        rng = np.random.default_rng(seed)
        members, passed = rng.choice(protocol.speakers, size, replace=False), channel(rng)
        own, others = ([t for t in tests if (t.speaker in members) == inside] for inside in (True, False))
        chosen = [r for r in protocol.enrol if r.speaker in members], own + list(rng.permutation(others)[:100])
        enrol, heard = (
            [replace(r, source=((sound := passed(r.read())).samples, sound.rate)) for r in part] for part in chosen
        )
        outcomes = score(protocol.gallery(enrol), heard, outcomes)
    return outcomes


def _shares(by_condition):
    every = np.concatenate(list(by_condition.values()))
    conditions = ", ".join(f"{name} {100 * np.mean(values):.1f}" for name, values in by_condition.items())
    return f"{100 * every.mean():.2f} % of {len(every)} ({conditions})"


def main():
    measures = {measure.__name__: measure for measure in (errors, one_by_one, small, guests)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("protocols", type=Path, nargs="+", help="folders with enroll.csv and test.csv")
    parser.add_argument("--method", nargs="+", default=["builtin", "fusion"])
    parser.add_argument("--measure", nargs="+", choices=measures, default=["errors"])
    arguments = parser.parse_args()
    for folder in arguments.protocols:
        for method in arguments.method:
            for measure in arguments.measure:
                with tempfile.TemporaryDirectory() as scratch:
                    measures[measure](Protocol(folder, method, scratch))


if __name__ == "__main__":
    main()
