"""How well recordings of several people are noticed, and how well `compare` and `embed` tell people apart.

    python benchmarks/voices.py PROTOCOLS [--method fusion] [--only enrolment chapters mixtures pairs]

PROTOCOLS is the folder that holds `books`, `languages`, `mandarin` and `phone200` as WAV files with their lists.
"""

import argparse
import random
import tempfile
import time
from collections import Counter, defaultdict
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np

from earmark import Failure, Recording
from earmark.backend import FALSE_ACCEPT
from earmark.comparison import compare_trials, embed_all
from earmark.corpus import recordings
from earmark.evaluation.detection import detection_errors
from earmark.parallel import Pool
from earmark.recognition.identification import identify, verify
from earmark.recognition.method import Method
from earmark.recognition.results import attempt
from earmark.recognition.screening import ONE_VOICE_SECONDS, Screening, several_voices
from earmark.recognition.settings import MethodSettings
from earmark.recognition.trainer import train_recognizer

PROTOCOLS = "books", "languages", "mandarin", "phone200"


def listed(path, condition=None):
    return [r for r in recordings([path], labelled=True, strangers=True) if condition in (None, r.condition)]


def by_speaker(found):
    groups = defaultdict(list)
    for recording in found:
        groups[recording.speaker].append(recording)
    return groups


def joined(parts):
    """One recording of several, each at the same level."""
    sounds = [part.read() for part in parts]
    return Recording((np.concatenate([0.05 * s.samples / s.samples.std() for s in sounds]), sounds[0].rate))


def tally(method, found):
    """How many recordings are long enough to screen, are diarised, and are taken for several voices."""

    def outcome(recording):
        screening = Screening(method, recording)
        seconds = sum(clip.speech_seconds for clip in screening.clips())
        return {
            "screened": seconds > ONE_VOICE_SECONDS,
            "diarised": screening.suspect,
            "split": any(screening.voices()),
        }

    counts = Counter()
    for recording in found:
        counts.update(attempt(outcome, recording) or {"no speech": 1}, recordings=1)
    return {key: int(count) for key, count in counts.items()}


def enrolment(method, folder, share):
    """Single voices: the enrolment lists as they are, and each speaker's clips of one condition joined."""
    for name in PROTOCOLS:
        rng, found = random.Random(0), listed(folder / name / "enroll.csv")
        print(name, "as listed:", tally(method, rng.sample(found, min(len(found), int(1000 * share)))), flush=True)
        speakers = list(by_speaker(found).values())
        chosen = [(own, rng.choice(own).condition) for own in rng.sample(speakers, int(50 * share))]
        long = (joined([r for r in own if r.condition == condition]) for own, condition in chosen)
        print(name, "joined:", tally(method, long), flush=True)


def chapters(method, folder, share):
    """Single voices at length: all the clean test clips of one chapter of `books`, joined."""
    by_chapter = defaultdict(list)
    for recording in listed(folder / "books" / "test.csv", "clean"):
        by_chapter[recording.speaker, recording.session].append(recording)
    longest = sorted(by_chapter.values(), key=len)[-int(40 * share) :]
    print(
        f"chapters of {len(longest[0])} to {len(longest[-1])} clips:", tally(method, map(joined, longest)), flush=True
    )


def mixtures(method, folder, share):
    """Two voices in turn, of which the second has about a third to a half of the speech."""
    for name in PROTOCOLS:
        rng, found, caught = random.Random(0), listed(folder / name / "enroll.csv"), 0
        for _ in range(count := int(30 * share)):
            condition = rng.choice(found).condition
            speakers = list(by_speaker(r for r in found if r.condition == condition).values())
            while len(speakers) < 2:
                speakers.append(rng.choice([own for own in by_speaker(found).values() if own not in speakers]))
            first, second = rng.sample(speakers, 2)
            parts = first[:2] + second[:2] + first[2:3]
            caught += bool(attempt(partial(several_voices, method), joined(parts)))
        print(name, f"mixtures caught: {caught} of {count}", flush=True)

    rng, tests = random.Random(0), by_speaker(listed(folder / "books" / "test.csv", "clean"))
    enrolled = by_speaker(listed(folder / "books" / "enroll.csv"))
    members = rng.sample(sorted(enrolled.keys() & tests.keys()), 4)
    recognizer = train_recognizer(method, [r for name in members for r in enrolled[name]], Pool(1))
    guests, counts = sorted(tests.keys() & enrolled.keys() - set(members)), Counter()
    for number in range(count := int(24 * share)):
        present = rng.sample(members, number % 3) + rng.sample(guests, 3 - number % 3)
        talk = joined([rng.choice(tests[name]) for name in present * 2])
        match = identify(recognizer, talk)
        heard = [match.speaker, *match.others]
        counts["all right"] += Counter(heard) == Counter(name if name in members else None for name in present)
        counts["wrong names"] += len(set(heard) - {None, *present})
        for claim in {number % 4, *(members.index(name) for name in present[:1] if name in members)}:
            kind = "true" if members[claim] in present else "false"
            counts.update({f"{kind} claims": 1, f"{kind} accepted": int(verify(recognizer, claim, talk).accepted)})
    print(f"{count} recordings of three people:", dict(counts), flush=True)


def pairs(method, folder, share):
    """Every pair of one enrolment clip and one clean test clip of each of the speakers of `books`."""
    lists = listed(folder / "books" / "enroll.csv"), listed(folder / "books" / "test.csv", "clean")
    clips = [own[0] for own in by_speaker(lists[0]).values()]
    clips += [clip for own in by_speaker(lists[1]).values() for clip in own[:2]]
    clips = [clip for clip in clips if clip.speaker in sorted({c.speaker for c in clips})[:: round(1 / share)]]
    trials = [(a, b) for a, b in combinations(clips, 2) if a.speaker != b.speaker or a.session != b.session]
    trials = [(a, b) for n, (a, b) in enumerate(trials) if a.speaker == b.speaker or n % 4 == 0]
    targets = np.array([a.speaker == b.speaker for a, b in trials])
    with tempfile.TemporaryDirectory() as scratch:
        (path := Path(scratch, "trials")).write_text("".join(f"{a.source}\t{b.source}\n" for a, b in trials), "utf-8")
        start = time.process_time()
        results = list(compare_trials(path, method=method.name, pool=Pool(1)))
    same = np.array([bool(result) for result in results])
    scores = [-np.inf if isinstance(result, Failure) else result.score for result in results]
    print(
        f"{len(clips)} clips, {len(trials)} trials, {targets.sum()} targets, {time.process_time() - start:.0f} s of CPU"
    )
    print(
        f"compare at {FALSE_ACCEPT}: accepts {same[~targets].mean():.2%}, misses {1 - same[targets].mean():.2%};",
        end=" ",
    )
    print(detection_errors(scores, targets))
    if method.network:
        vectors = {result.path: np.array(result.embedding) for result in embed_all(clips, pool=Pool(1))}
        cosines = np.array([vectors[a.name] @ vectors[b.name] for a, b in trials])
        print("embed:", detection_errors(cosines, targets))
        for threshold in 0.4, 0.45, 0.5, 0.55, 0.6:
            passed = cosines >= threshold
            print(f"  at {threshold}: accepts {passed[~targets].mean():.2%}, misses {1 - passed[targets].mean():.2%}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (enrolment, chapters, mixtures, pairs)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("protocols", type=Path)
    parser.add_argument("--method", default="fusion")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--share", type=float, default=1, help="the share of the usual number of recordings to try")
    arguments = parser.parse_args()
    for name in arguments.only:
        parts[name](Method.build(MethodSettings(arguments.method)), arguments.protocols.absolute(), arguments.share)
