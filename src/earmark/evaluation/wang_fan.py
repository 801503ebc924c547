"""Wang and Fan's experiments: Tables 1 to 3 and Figures 2 and 3."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from earmark.arrays import Array, Arrays
from earmark.corpus import Recording
from earmark.corpus.lists import read_text
from earmark.errors import AudioError, ListError
from earmark.evaluation.reproduction import Checkpoints, Figure, Report, Split, Table, listed
from earmark.features import ENERGY_FRONT_END, FRAME_RATE
from earmark.hmm.aligner import SHIPPED
from earmark.methods import classifier_named
from earmark.methods.classifier import PRESETS, Classifier, SpeakerFrames, TrainingSet, Utterance, folds
from earmark.methods.gmm_mce import GmmMce
from earmark.parallel import Pool

SETTINGS = PRESETS["wang-fan"]
COMPONENTS = (8, 16, 32)
SECONDS = (1, 2, 4, 6)
TESTS = 5  # Each speaker has this many tests of each length.
SPEAKERS = 300
ENROLMENT = 24  # seconds of speech

# 100 less the recognition rates in the paper's tables, by components and seconds.
PAPER = {
    "gmm": np.array([[32.6, 14.7, 6.5, 4.6], [25.2, 9.9, 5.0, 3.7], [21.0, 8.9, 4.2, 3.0]]),
    "hmm": np.array([[29.6, 12.5, 4.6, 3.5], [23.5, 8.7, 4.4, 3.2], [18.2, 7.5, 3.3, 2.8]]),
    "gmm-mce": np.array([[24.2, 8.8, 4.3, 2.8], [19.9, 7.3, 4.0, 2.7], [17.2, 6.0, 3.0, 2.6]]),
    "hmm-mce": np.array([[22.4, 7.6, 3.8, 2.6], [18.4, 6.7, 3.5, 2.2], [14.5, 4.8, 2.6, 2.0]]),
}


def reproduce(corpus: Path, out: Path, pool: Pool) -> Report:
    """The report of the paper's experiments on `corpus`, saved in `out`. Steps that `out` holds are not run again."""
    split = listed(corpus) or aishell(corpus, pool)
    experiment = _Experiment(split, Checkpoints(out, split.recordings, SHIPPED.read_bytes()), pool)
    runs = [(method, size) for method in PAPER for size in COMPONENTS]
    counts = np.array([experiment.counts(*run) for run in pool.track(runs, len(runs), "Systems")])
    errors, trials = counts[:, 0].reshape(len(PAPER), len(COMPONENTS), -1), counts[0, 1]
    notes = [
        f"{corpus.resolve().name}: {len(split.enroll)} speakers, {split.note}.",
        f"Pauses are removed. Trials at {', '.join(map(str, SECONDS))} s: {', '.join(map(str, trials))}.",
        "The paper used 300 speakers of TCC-300. The corpora differ, so compare trends and not values.",
        "Tables give identification error in %, where the paper prints 100 less it.",
    ]
    report = _report(dict(zip(PAPER, errors, strict=True)), trials, notes)
    report.save(out)
    return report


def aishell(corpus: Path, pool: Pool) -> Split:
    """A split of AISHELL-1, which has a folder of WAV files for each speaker and one file of transcripts."""
    lines = [line for path in corpus.rglob("aishell_transcript*.txt") for line in read_text(path).splitlines()]
    texts = {key: "".join(words) for key, *words in filter(None, map(str.split, lines))}
    speakers: dict[str, list[Recording]] = {}
    for path in sorted(corpus.rglob("*.wav")):
        if path.stem in texts:
            speaker = path.parent.name
            speakers.setdefault(speaker, []).append(Recording(path, speaker, text=texts[path.stem]))
    if not speakers:
        raise ListError(
            f"{corpus}: there is no enroll.csv, nor WAV files named in an aishell_transcript*.txt; "
            "give AISHELL-1's data_aishell folder, with the archives in its wav folder unpacked"
        )
    chosen = sorted(np.random.default_rng(0).permutation(sorted(speakers))[:SPEAKERS])
    enroll, test = zip(*pool.map(_divide, [speakers[name] for name in chosen], "Dividing"), strict=True)
    note = (
        f"a seeded choice from AISHELL's {len(speakers)}, enrolled on the first utterances that reach "
        f"{ENROLMENT} s of speech and tested on those that follow"
    )
    return Split(list(enroll), list(test), note)


def _divide(recordings: Sequence[Recording]) -> tuple[list[Recording], list[Recording]]:
    unused = iter(recordings)

    def reaching(seconds: float) -> Iterator[Recording]:
        while seconds > 0 and (recording := next(unused, None)):
            seconds -= len(_frames(recording)) / FRAME_RATE
            yield recording

    return list(reaching(ENROLMENT)), list(reaching(TESTS * max(SECONDS)))


class _Experiment:
    """The paper's systems on one corpus. Audio is decoded only if a result that is not yet saved needs it."""

    def __init__(self, split: Split, steps: Checkpoints, pool: Pool) -> None:
        self.split, self.steps, self.pool = split, steps, pool

    @cached_property
    def enrolment(self) -> TrainingSet:
        """Every speaker's enrolment frames."""
        return TrainingSet(self.pool.keep(_voice, self.split.enroll, "Reading enrolment"), self.pool)

    @cached_property
    def tests(self) -> Sequence[tuple[int, list[list[Array]]]]:
        """Every speaker's number, with their test segments of each length."""
        return self.pool.keep(_tests, list(enumerate(self.split.test)), "Reading tests")

    def model(self, method: str, size: int) -> Arrays:
        """The trained arrays of `method` with `size` components. MCE starts from the saved model without it."""

        def train() -> Arrays:
            kind = classifier_named(method)
            if issubclass(kind, GmmMce):
                return kind.retrain(self.model(method.removesuffix("-mce"), size), self.enrolment)
            return kind.train(self.enrolment, replace(SETTINGS, components=size))

        return self.steps(f"{method}-{size}", train)

    def counts(self, method: str, size: int) -> Array:
        """The numbers of errors and of trials at each length of test."""

        def test() -> Arrays:
            classifier = classifier_named(method)(self.model(method, size))
            return {"counts": np.sum(list(self.pool.map(partial(_count, classifier), self.tests)), axis=0)}

        return self.steps(f"{method}-{size}-tested", test)["counts"]


def _frames(recording: Recording) -> Array:
    try:
        return np.concatenate([SETTINGS.frames(clip) for clip in ENERGY_FRONT_END.clips(recording.blocks())])
    except AudioError as error:
        raise type(error)(f"{recording.name}: {error}") from None


def _voice(recordings: Sequence[Recording]) -> SpeakerFrames:
    return SpeakerFrames(list(map(Utterance, recordings, map(_frames, recordings), folds(recordings))))


def _tests(speaker: tuple[int, Sequence[Recording]]) -> tuple[int, list[list[Array]]]:
    """For each length that the speaker's test speech reaches, pieces spread evenly over it."""
    label, recordings = speaker
    frames = np.concatenate([_frames(recording) for recording in recordings] or [np.empty(0)])
    return label, [
        [frames[start : start + n] for start in np.linspace(0, len(frames) - n, TESTS, dtype=int)]
        if len(frames) >= n
        else []
        for n in FRAME_RATE * np.array(SECONDS)
    ]


def _count(classifier: Classifier, speaker: tuple[int, list[list[Array]]]) -> list[list[int]]:
    label, lengths = speaker
    errors = [sum(int(classifier.scores(test).argmax() != label) for test in tests) for tests in lengths]
    return [errors, list(map(len, lengths))]


def _percent(part: Array, whole: Array) -> Array:
    return np.asarray(100 * part / np.where(whole, whole, np.nan))


def _report(errors: Mapping[str, Array], trials: Array, notes: Sequence[str]) -> Report:
    lengths = [f"{seconds} s" for seconds in SECONDS]
    ours = {method: _percent(counts, trials) for method, counts in errors.items()}

    def table(title: str, *methods: str) -> Table:
        rows = {
            f"{method} {size}": [
                *ours[method][n],
                float(_percent(errors[method][n].sum(), trials.sum())),
                *PAPER[method][n],
                PAPER[method][n].mean(),
            ]
            for method in methods
            for n, size in enumerate(COMPONENTS)
        }
        return Table(title, [*lengths, "all", *(f"paper {length}" for length in [*lengths, "all"])], rows)

    def figure(number: int, method: str) -> Figure:
        labels = [f"{size} components" for size in COMPONENTS]
        reductions = (_percent(rates["gmm"] - rates[method], rates["gmm"]) for rates in (ours, PAPER))
        here, there = (dict(zip(labels, rows, strict=True)) for rows in reductions)
        title = f"Figure {number}: errors that {method} saves over gmm"
        return _Reductions(f"figure-{number}", title, "Length of test", lengths, here, there)

    tables = [
        table("Table 1: the GMM system", "gmm"),
        table("Table 2: the two-state HMM", "hmm"),
        table("Table 3: both, trained by MCE", "gmm-mce", "hmm-mce"),
    ]
    return Report("Wang and Fan (2002)", notes, tables, [figure(2, "hmm"), figure(3, "hmm-mce")])


class _Reductions(Figure):
    """A bar chart of error rate reductions, which may be negative because a system may also add errors."""

    def save(self, out: Path) -> None:
        """Draw the figure into the folder `out`."""
        from matplotlib.figure import Figure as Canvas

        canvas = Canvas(figsize=(10, 4.5), layout="constrained")
        canvas.suptitle(self.title)
        panels, places = canvas.subplots(1, 2, sharey=True), np.arange(len(self.ticks))
        sides = {"earmark, on this corpus": self.ours, "The paper, on its corpus": self.paper}
        for panel, (title, bars) in zip(panels, sides.items(), strict=True):
            for n, (label, heights) in enumerate(bars.items()):
                panel.bar(places + (n - 1) / 4, heights, 1 / 4, label=label)
            panel.axhline(0, color="black", linewidth=0.8)
            panel.set(title=title, xlabel=self.axis, xticks=places, xticklabels=self.ticks)
        panels[0].set_ylabel("Error rate reduction (%)")
        canvas.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
        canvas.savefig(out / f"{self.name}.png", dpi=130)
