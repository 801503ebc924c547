"""Suh and Kim's experiments: Table 1 and Figure 2, and MCE on the means and variances that they left open."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from earmark.arrays import Array, Arrays, nest, section
from earmark.corpus import Recording, recordings
from earmark.errors import NoSpeechError
from earmark.evaluation.noisy_corpus import CONDITIONS, SNRS, noise_halves, noisy_voice, timit
from earmark.evaluation.reproduction import Checkpoints, Figure, Report, Speakers, Split, Table, listed
from earmark.gaussian import Mixture, em
from earmark.methods.classifier import PRESETS, Classifier, Settings, SpeakerFrames, TrainingSet
from earmark.methods.dsw import Dsw, DswPlus
from earmark.methods.svm import Svm, supervector
from earmark.methods.ubm import Ubm
from earmark.methods.ubm_mce import PARTS, UbmMce
from earmark.parallel import Pool

PRESET = PRESETS["suh-kim"]
COMPONENTS = (128, 256, 512)
CLASS_GROUPS = ((8, 16, 128), (32, 48, 64))  # The numbers in a group share one scoring of the frames.
_MOST_SCORES = 4 * 10**8  # This is room for all of a group's held-out scores at the paper's 200 speakers.
_BATCH = 128  # clips

PAPER = {
    "ML-GMM": (10.90, 17.70, 30.02, 72.13),
    "MCE-GMM, weights": (10.90, 17.05, 29.35, 68.53),
    "SVM": (9.00, 25.43, 42.45, 69.53),
    "DSW-GMM": (8.30, 15.80, 26.45, 59.22),
}
_PAPER_CLIPS = (1, 4, 4, 4)  # thousands, in each condition

Scorer = Callable[[list[Array]], Array]
"""A function from N clips' frames to the scores [N, K, S] of K systems."""


def reproduce(corpus: Path, out: Path, pool: Pool, noise: Path | None = None) -> Report:
    """The report of the paper's experiments on `corpus`, saved in `out`. Steps that `out` holds are not run again."""
    split = listed(corpus) or timit(corpus)
    noises = recordings([noise], speaker="noise") if noise else []
    steps = Checkpoints(out, split.recordings + noises, (COMPONENTS, CLASS_GROUPS))
    report = _report(Experiment(split, noises, steps, pool), corpus)
    report.save(out)
    return report


class Experiment:
    """The paper's systems, trained and tested on one corpus.

    Results are error rates in %, for each condition and then over all. Speech is decoded only if a result that is not
    yet saved needs it.
    """

    def __init__(self, split: Split, noises: Sequence[Recording], step: Checkpoints, pool: Pool) -> None:
        self.split, self.noises, self.step, self.pool = split, noises, step, pool
        self.halves = noise_halves(noises)
        copies = np.array([1] + [len(self.halves[0])] * len(SNRS))
        self.trials = sum(map(len, split.test)) * np.append(copies, copies.sum())

    @cached_property
    def enrolment(self) -> TrainingSet:
        """Every speaker's enrolment frames, clean and in the first half of each noise."""
        voices = self._voices(self.split.enroll, self.halves[0], "Making the enrolment clips")
        for utterances, tally in zip(self.split.enroll, self.pool.map(_tally, voices), strict=True):
            if not tally:
                raise NoSpeechError(f"{utterances[0].name}: no speech found for this speaker; remove them")
        return TrainingSet(voices, self.pool)

    @cached_property
    def tests(self) -> Sequence[SpeakerFrames]:
        """Every speaker's test frames, clean and in the second half of each noise."""
        voices = self._voices(self.split.test, self.halves[1], "Making the test clips")
        if not sum(self.pool.map(_tally, voices)):
            raise NoSpeechError("no speech found in any test recording; check the corpus")
        return voices

    @property
    def refused(self) -> int:
        """The number of test clips in which no speech was found."""
        heard = self.step("heard", lambda: {"clips": np.array(list(self.pool.map(_tally, self.tests)))})
        return int(self.trials[-1] - heard["clips"].sum())

    def settings(self, components: int) -> Settings:
        """The paper's preset, with a UBM of `components` that all systems share."""
        return replace(PRESET, components=components, background=self._mixture(components))

    def errors(self, name: str, train: Callable[[], Scorer]) -> Array:
        """The error rates [K, conditions + 1] of the K systems that `train` makes. A refused clip is an error."""

        def correct() -> Arrays:
            results = self.pool.map(partial(_guesses, train()), self.tests, f"Testing {name}")
            hits = [
                (guesses == speaker).T @ conditions
                for speaker, result in enumerate(results)
                for guesses, conditions in result
            ]
            return {"correct": np.sum(hits, 0)}

        counts = self.step(name, correct)["correct"]
        return np.asarray(100 * (1 - np.column_stack([counts, counts.sum(1)]) / self.trials))

    def grid(self, components: int) -> Array:
        """The error rates of Figure 2 at one size: those of `ubm`, then those of `dsw` with each number of classes."""

        def train() -> Scorer:
            rules: Arrays = {}
            for group in CLASS_GROUPS:
                rules |= self.step(f"weights-{components}-{group[0]}", partial(self._rules, components, group))
            weights = [Dsw.rule.linear(section(str(count), rules))[0] for count in class_counts()]
            model = Ubm(Ubm.train(self.enrolment, self.settings(components)))
            return partial(_weighted, model, [self._mixture(count) for count in class_counts()], weights)

        return self.errors(f"dsw-{components}", train)

    def table(self) -> dict[str, Array]:
        """The error rates of Table 1: every system at the largest size."""
        components = COMPONENTS[-1]
        settings, grid = self.settings(components), self.grid(components)

        def mce(*parts: str) -> Array:
            def train() -> Scorer:
                arrays = UbmMce.retrain(Ubm.train(self.enrolment, settings), self.enrolment, parts)
                return partial(_plain, UbmMce(arrays))

            return np.asarray(self.errors("-".join(["mce", *parts]), train)[0])

        svm = self.errors("svm", lambda: partial(_voted, Svm(Svm.train(self.enrolment, settings))))
        plus = self.errors("dsw-plus", lambda: partial(_plain, DswPlus(DswPlus.train(self.enrolment, settings))))
        return {
            "ML-GMM": grid[0],
            "MCE-GMM, weights": mce(*PARTS[:1]),
            "MCE-GMM, weights and means": mce(*PARTS[:2]),
            "MCE-GMM, weights, means and variances": mce(*PARTS),
            "SVM": svm[0],
            "DSW-GMM": grid[1 + class_counts().index(PRESET.classes)],
            "dsw-plus": plus[0],
        }

    def _voices(self, speakers: Speakers, noises: list[Array], stage: str) -> Sequence[SpeakerFrames]:
        return self.pool.keep(partial(noisy_voice, PRESET, noises), speakers, stage)

    def _mixture(self, size: int) -> Mixture:
        def train() -> Arrays:
            return em.train(self.enrolment.shards, size, self.pool, stage=f"Training {size} components").arrays()

        return Mixture(**self.step(f"mixture-{size}", train))

    def _rules(self, components: int, group: Sequence[int]) -> Arrays:
        mixtures = map(self._mixture, (components, *group))
        scores, shares, labels = Dsw.held_out(self.enrolment, *mixtures, most_scores=_MOST_SCORES)
        rules: Arrays = {}
        for count, end in zip(group, np.cumsum(group), strict=True):
            rows = slice(end - count, end)
            rules |= nest(str(count), Dsw.learn(scores[:, rows], shares[:, rows], labels))
        return rules


def class_counts() -> list[int]:
    """The numbers of acoustic classes that Figure 2 compares."""
    return sorted(count for group in CLASS_GROUPS for count in group)


def _tally(voice: SpeakerFrames) -> int:
    return len(voice.utterances)


def _guesses(scorer: Scorer, voice: SpeakerFrames) -> list[tuple[Array, Array]]:
    """For the clips N at a time, each system's choice of speaker [N, K] and the conditions, one-hot."""
    results = []
    for start in range(0, len(voice.utterances), _BATCH):
        examples = voice.utterances[start : start + _BATCH]
        conditions = np.eye(len(CONDITIONS))[[CONDITIONS.index(example.recording.condition) for example in examples]]
        results.append((scorer([example.frames for example in examples]).argmax(2), conditions))
    return results


def _plain(model: Classifier, clips: list[Array]) -> Array:
    return np.stack([model.scores(frames) for frames in clips])[:, None]


def _voted(model: Svm, clips: list[Array]) -> Array:
    return model.votes(np.stack([supervector(model.background, frames) for frames in clips]))[:, None]


def _weighted(model: Ubm, classes: list[Mixture], weights: list[Array], clips: list[Array]) -> Array:
    scores = np.stack([Dsw.by_class(model.speakers, classes, frames)[0] for frames in clips])
    parts = np.split(scores, np.cumsum([len(each) for each in weights[:-1]]), axis=1)
    weighted = ((part * each).sum(1) for part, each in zip(parts, weights, strict=True))
    return np.stack([parts[0].sum(1), *weighted], axis=1)


def _report(experiment: Experiment, corpus: Path) -> Report:
    counts, largest, split = class_counts(), COMPONENTS[-1], experiment.split
    grids = {components: experiment.grid(components)[:, -1] for components in COMPONENTS}
    ours = experiment.table()
    paper = {name: np.append(row, np.average(row, weights=_PAPER_CLIPS)) for name, row in PAPER.items()}
    rows: Arrays = {}
    for source, systems in {"earmark": ours, "paper": paper}.items():
        baseline = np.where(systems["ML-GMM"] > 0, systems["ML-GMM"], np.nan)
        systems = systems | {"DSW's error reduction": 100 * (1 - systems["DSW-GMM"] / baseline)}
        rows |= {f"{source}: {name}": row for name, row in systems.items()}
    curves: Arrays = {}
    for components, errors in grids.items():
        curves |= {f"ML, {components}": np.full(len(counts), errors[0]), f"DSW, {components}": errors[1:]}
    known = {
        "ML, 512": np.full(len(counts), paper["ML-GMM"][-1]),
        "DSW, 512": np.where(np.equal(counts, 32), paper["DSW-GMM"][-1], np.nan),
    }
    grid = {f"earmark: {components} components": errors for components, errors in grids.items()}
    grid["paper: 512 components"] = np.append(known["ML, 512"][0], known["DSW, 512"])
    noises = ", ".join(Path(noise.name).stem for noise in experiment.noises)
    title = "Figure 2: error over all conditions, by components and acoustic classes"
    return Report(
        "Suh and Kim (2014): discriminative score weighting",
        [
            f"Speech: {len(split.enroll)} speakers of {corpus.resolve().name}, {split.note}.",
            f"Noise: {noises or 'four synthetic noises, as no --noise was given'}. "
            "The first half of each is for enrolment and the second for testing.",
            f"Test clips: {experiment.trials[-1]}. No speech was found in {experiment.refused}, which count as errors.",
            "The paper used 200 speakers of TIMIT in Aurora noise. On other data, compare the systems' order "
            "and not their levels.",
            "The paper's 'all' is its conditions weighted by their clips. It gives Figure 2 only as a "
            "drawing, so just the points that follow from its Table 1 are shown. Its text says that 32 "
            "classes were best at every size, and that the largest error reduction was 15.8 %, at 128 "
            "components.",
        ],
        [
            Table(f"Table 1: error (%) at {largest} components", [*CONDITIONS, "all"], rows),
            Table(title, ["ML", *(f"DSW {count}" for count in counts)], grid),
        ],
        [Figure("figure-2", title, "Acoustic classes", counts, curves, known, list(curves)[::2])],
    )
