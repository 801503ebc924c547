"""How well `discover` links voices across recordings, what it costs, and how a large archive answers.

    python benchmarks/archive.py linking MEETINGS [--files N] [--method builtin]
    python benchmarks/archive.py speed MEETINGS [--files N] [--hours 1000]

MEETINGS is a folder of WAV files with a reference.rttm and an enroll.csv. `--files` takes a seeded sample of them.
Take timings when nothing else runs.
"""

import argparse
import random
import shutil
import sys
import tempfile
import time
import warnings
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path

import numpy as np
from harness import process
from pyannote.core import Annotation, Segment
from pyannote.metrics.diarization import DiarizationErrorRate

from earmark import Gallery, Recording, diarize
from earmark.corpus import recordings
from earmark.gallery import store
from earmark.gallery.archive import embeddings
from earmark.transcripts import read_segments

EARMARK = sys.executable, "-m", "earmark"
APART = 10_000  # Recordings are laid this many seconds apart on one clock, so that one labelling covers them all.
CLEAR = 10  # A speaker counts as holding a person if they hold so many seconds of that person.


def linking(gallery: Gallery, meetings: Path) -> dict[str, float]:
    """The DER with each recording's voices labelled apart and with one labelling, and the people split and merged."""
    places = {Path(each.path).stem: APART * n for n, each in enumerate(gallery.archive.recordings())}
    truth, truth_apart, ours, ours_apart = Annotation(), Annotation(), Annotation(), Annotation()
    for n, row in enumerate(row for row in read_segments(meetings / "reference.rttm") if row.file in places):
        span = Segment(places[row.file] + row.start, places[row.file] + row.end)
        truth[span, n], truth_apart[span, n] = row.label, f"{row.file} {row.label}"
    for n, turn in enumerate(gallery.archive.search()):
        place, voice = places[Path(turn.path).stem], f"{turn.recording} {turn.voice}"
        span = Segment(place + turn.start, place + turn.end)
        ours[span, n], ours_apart[span, n] = turn.speaker or voice, voice
    # Each voice counts for the one person who says most of it, so that only linking is judged here.
    person = dict(zip(ours_apart.labels(), (ours_apart * truth).argmax(1), strict=True))
    seconds: Counter[tuple[str, str]] = Counter()
    for turn in gallery.archive.search():
        voice = f"{turn.recording} {turn.voice}"
        seconds[truth.labels()[person[voice]], turn.speaker or voice] += turn.end - turn.start
    held = [pair for pair, total in seconds.items() if total >= CLEAR]
    people, speakers = (Counter(column) for column in zip(*held, strict=True))
    with warnings.catch_warnings(action="ignore"):  # It warns that everything is scored.
        apart, together = DiarizationErrorRate()(truth_apart, ours_apart), DiarizationErrorRate()(truth, ours.support())
    return {
        "DER apart": round(100 * apart, 1),
        "DER together": round(100 * together, 1),
        "people": len(truth.labels()),
        "speakers": len(gallery.archive.people()),
        "people split": sum(count > 1 for count in people.values()),
        "speakers who merge people": sum(count > 1 for count in speakers.values()),
    }


def naming(gallery: Gallery, meetings: Path) -> dict[str, float]:
    """After enrolling enroll.csv, the shares of enrolled people's speech and of guests' that get a name, in %."""
    enrolled = {each.speaker for each in gallery.enroll_all(meetings / "enroll.csv").speakers}
    truth: dict[str, Annotation] = defaultdict(Annotation)
    for n, row in enumerate(read_segments(meetings / "reference.rttm")):
        truth[row.file][Segment(row.start, row.end), n] = row.label
    voices: dict[tuple[str, int, str | None], Annotation] = defaultdict(Annotation)
    for turn in gallery.archive.search():
        voices[Path(turn.path).stem, turn.voice, turn.speaker][Segment(turn.start, turn.end)] = "voice"
    seconds: Counter[tuple[bool, str]] = Counter()
    for (file, _, name), spoken in voices.items():
        person = truth[file].labels()[(spoken * truth[file]).argmax()]
        outcome = "right" if name == person else "wrong" if name in enrolled else "none"
        seconds[person in enrolled, outcome] += spoken.label_duration("voice")

    def share(member: bool, outcome: str) -> float:
        return round(100 * seconds[member, outcome] / sum(s for (m, _), s in seconds.items() if m == member), 1)

    return {"named": share(True, "right"), "misnamed": share(True, "wrong"), "guests named": share(False, "wrong")}


def fill(gallery: Gallery, hours: int) -> None:
    """Add synthetic recordings of an hour: four voices, 600 turns with words, and a new person in each.

    `Host` is in one of every five, and the rest are drawn from all who came before.
    """
    rng, draws, text = np.random.default_rng(0), random.Random(0), "so that is what we said we would do about it"
    with store.GalleryFile(gallery.path).writing() as db:
        model, flac = store.setting(db, embeddings.MODEL), db.value("SELECT flac FROM audio")
        opus, size = db.value("SELECT opus FROM samples"), db.value("SELECT max(length(vector)) FROM embeddings")
        centres: dict[int, np.ndarray] = {}
        for hour in range(hours):
            labels = {"digest": rng.bytes(32), "path": f"{hour}.wav", "added": "", "loudness": rng.bytes(3600)}
            recording = db.insert("archive", seconds=3600.0, **labels)
            new = db.insert("speakers", name=f"Guest {hour}" if hour else "Host", provisional=1, stale=1)
            centres[new], earlier = rng.standard_normal(size), list(centres)
            cast = [
                new,
                *draws.choices(earlier or [new], k=2),
                draws.choice([*centres] if hour % 5 else [min(centres)]),
            ]
            for number, speaker in enumerate(cast, 1):
                voice = db.insert("voices", recording=recording, number=number, seconds=750.0, speaker=speaker)
                vector = centres[speaker] + 0.5 * rng.standard_normal(size)
                embeddings.put(db, "voice", voice, model, (vector, 40.0, 1))
                db.insert("samples", voice=voice, seconds=15.0, rate=16000, spans=bytes(16), opus=opus)
                rows = [(voice, 6.0 * n, 6.0 * n + 5, rng.bytes(192)) for n in range(number - 1, 600, 4)]
                db.executemany("INSERT INTO turns VALUES (NULL, ?, ?, ?, 1, ?)", rows)
                db.execute("INSERT INTO words SELECT id, start, end, ? FROM turns WHERE voice = ?", (text, voice))
                if number == 1:
                    labels = {"digest": rng.bytes(32), "path": "", "speech_seconds": 15.0, "voice": voice}
                    db.insert("audio", recording=db.insert("recordings", speaker=new, **labels), flac=flac)


def timed(title: str, work) -> np.ndarray:
    """Print and return the seconds that `work` takes, on the clock and of CPU."""
    before = np.array([time.perf_counter(), time.process_time()])
    result = work()
    wall, cpu = taken = np.array([time.perf_counter(), time.process_time()]) - before
    print(f"{title}: {wall:.2f} s ({cpu:.2f} s of CPU)", f"{len(result)} rows" if isinstance(result, list) else "")
    return taken


def speed(files: list[Path], scratch: Path, hours: int) -> None:
    """Print the times to diarise each file, to add it to a small and a large archive, and to use the large one."""
    small = Gallery(scratch / "small.db", jobs=1)
    small.discover(Recording(files[0], end=30))  # This warms up, and gives `fill` a sample to copy.
    large = Gallery(shutil.copy(small.path, scratch / "large.db"), jobs=1)
    fill(small, 8)
    fill(large, hours - 1)
    print(f"{hours} hours take {large.path.stat().st_size / 1e6:.0f} MB")
    works = {"diarize": partial(diarize, jobs=1), "discover, small": small.discover, "discover, large": large.discover}
    plain, tenth, last = sum(np.array([timed(k, partial(work, file)) for k, work in works.items()]) for file in files)
    print("discover / diarize: {:.2f} ({:.2f} of CPU)".format(*tenth / plain))
    print("large / small: {:.2f} ({:.2f} of CPU)".format(*last / tenth))
    timed("discover again", lambda: large.discover(files))
    use(large, files[0].with_name("enroll.csv"), hours)


def use(large: Gallery, enrolments: Path, hours: int) -> None:
    """Print how long a gallery that `fill` has filled takes to answer and to change."""
    timed("search for a guest", lambda: large.archive.search("Guest 500" if hours > 501 else "Guest 1"))
    timed("search for the host", lambda: large.archive.search("Host"))
    timed("search for words", lambda: large.archive.search(words="budget"))
    timed("talk time", large.archive.talk_time)
    timed("rename", lambda: large.rename("Host", "Ann"))
    timed("merge", lambda: large.merge("Guest 2", "Guest 3"))
    timed("move a turn", lambda: large.archive.move(large.archive.search(recording=1)[0].id, "Ann"))
    timed("enroll", lambda: large.enroll_all(recordings([enrolments])[:1]))
    timed("remove", lambda: large.remove("Guest 4"))
    print("Whole commands, of which `list` is nearly all start-up:")
    for title, *arguments in ["list"], ["search", "Guest 3"], ["search", "Ann"], ["rename", "Ann", "Anne"]:
        print("earmark", title, *arguments, f"{process(*EARMARK, title, large.path, *arguments)[0]:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("measure", choices=["linking", "speed"])
    parser.add_argument("meetings", type=Path)
    parser.add_argument("--method", default="auto")
    parser.add_argument("--files", type=int)
    parser.add_argument("--hours", type=int, default=1000)
    options = parser.parse_args()
    files = sorted(options.meetings.glob("*.wav"))
    random.Random(0).shuffle(files)  # By name, all the calls would come first.
    files = files[: options.files]
    with tempfile.TemporaryDirectory() as folder:
        if options.measure == "linking":
            gallery = Gallery(Path(folder, "linking.db"), options.method, jobs=1)
            gallery.discover(list(map(Recording, files)))
            print(gallery.method, linking(gallery, options.meetings), naming(gallery, options.meetings), sep="\n")
        else:
            speed(files, Path(folder), options.hours)


if __name__ == "__main__":
    main()
