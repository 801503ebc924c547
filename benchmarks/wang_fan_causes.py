"""What the two-state HMM gains over the GMM as each difference from the paper's setting is removed (docs/wang-fan.md).

    python benchmarks/wang_fan_causes.py PROTOCOLS/mandarin/enroll.csv

Only enrolment clips are used. A third of each speaker's speech is held out in turn, and cut into tests of 1 and 2 s.
"""

import argparse
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby
from pathlib import Path
from unittest.mock import patch

import numpy as np

from earmark.arrays import Array
from earmark.corpus import Recording, recordings
from earmark.gaussian import Mixture, em
from earmark.gaussian.adapted import classify
from earmark.hmm.aligner import Aligner
from earmark.hmm.phones import in_final
from earmark.methods import gmm, hmm
from earmark.methods.classifier import PRESETS, SpeakerFrames, Utterance

SETTINGS = PRESETS["wang-fan"]
FOLDS = 3


@dataclass(frozen=True)
class Aligned:
    """A clip's features, with masks for what the preset keeps, for that without any silence, and for the finals."""

    features: Array
    speech: Array
    loud: Array
    finals: Array


@dataclass(frozen=True)
class Setting:
    """One variant of the experiment.

    With `one_sitting`, a third of every clip is held out, and not whole clips, so that the tests share the enrolment's
    microphone and room. `alignment` and `realignments` concern only the HMM.
    """

    one_sitting: bool = False
    floor: float = gmm.VARIANCE_FLOOR
    silence: bool = True
    mean_removal: bool = False
    alignment: str = "aligner"
    realignments: int = hmm.REALIGNMENTS


PAPER = Setting(one_sitting=True, floor=0.01, silence=False)
ROWS = {
    "As shipped": Setting(),
    "Cepstral mean removed": Setting(mean_removal=True),
    "Variance floor of 0.01": Setting(floor=0.01),
    "No silence": Setting(silence=False),
    "One sitting": Setting(one_sitting=True),
    "Low floor and no silence": replace(PAPER, one_sitting=False),
    "One sitting, low floor and no silence": PAPER,
    "The same, with initials 40 ms longer": replace(PAPER, alignment="longer"),
    "The same, with no Viterbi re-estimation": replace(PAPER, realignments=0),
    "The same, with a random alignment": replace(PAPER, alignment="random"),
}


def align(recording: Recording) -> Aligned:
    clip, states = next(Aligner.shipped().align(SETTINGS.front_end.clips(recording.blocks()), recording.text))
    power = np.exp(clip.fbank).sum(1)
    loud = clip.activity.detected & (power > np.percentile(power, 95) / 1000)
    return Aligned(SETTINGS.features(clip), clip.speech, loud, in_final(states))


def divide(clips: list[Aligned], setting: Setting, fold: int) -> tuple[SpeakerFrames, Array, Array]:
    """One speaker's enrolment, the state of each of its frames, and the frames to test."""
    utterances, states, tests = [], [], []
    for number, clip in enumerate(clips):
        kept = clip.speech if setting.silence else clip.loud
        frames, finals = clip.features[kept], clip.finals
        if setting.mean_removal:
            frames[:, :12] -= frames[:, :12].mean(0)
        if setting.alignment == "longer":
            finals = np.convolve(~finals, np.ones(5))[: len(finals)] == 0
        elif setting.alignment == "random":
            finals = np.random.default_rng(number).permutation(finals)
        for third, rows in enumerate(np.array_split(np.arange(len(frames)), FOLDS if setting.one_sitting else 1)):
            if (third if setting.one_sitting else number * FOLDS // len(clips)) == fold:
                tests.append(frames[rows])
            elif len(rows):
                utterances.append(Utterance(Recording(b""), frames[rows], 0))
                states.append(finals[kept][rows])
    return SpeakerFrames(utterances), np.concatenate(states), np.concatenate(tests)


def counts(speakers: list[list[Aligned]], sizes: list[int], method: type[gmm.Gmm], setting: Setting) -> Array:
    """The errors and trials of each speaker, [speakers, 2]."""
    found = np.zeros((len(speakers), 2))
    for fold in range(FOLDS):
        divided = [divide(clips, setting, fold) for clips in speakers]
        with (
            patch.object(gmm, "VARIANCE_FLOOR", setting.floor),
            patch.object(hmm, "REALIGNMENTS", setting.realignments),
        ):
            mixtures = [
                hmm.from_states(sizes, voice, states) if method is hmm.Hmm else method.fit(SETTINGS, sizes, voice)
                for voice, states, _ in divided
            ]
        model = method(Mixture.stack(mixtures).arrays() | {"sizes": np.array(sizes)})
        for speaker, (*_, frames) in enumerate(divided):
            emissions = model.emissions(frames)
            for length in 100, 200:
                for start in range(0, len(frames) - length + 1, length):
                    found[speaker] += model.best_scores(emissions[:, start : start + length]).argmax() != speaker, 1
    return found


def describe(speakers: list[list[Aligned]], components: int) -> None:
    """Print how far a plain GMM's components already tell initials from finals, on the frames that trained it."""
    frames = initials = agreed = 0
    for clips in speakers:
        voice, finals, _ = divide(clips, PAPER, 0)
        best = classify(em.train([voice.frames], components, floor=PAPER.floor), voice.frames)
        table = np.bincount(2 * best + finals, minlength=2 * components).reshape(-1, 2)
        frames, initials, agreed = frames + len(finals), initials + (~finals).sum(), agreed + table.max(1).sum()
    print(
        f"Initials are {initials / frames:.0%} of the frames. The best of {components} components gives the state of "
        f"{agreed / frames:.0%}.\n",
        flush=True,
    )


def report(speakers: list[list[Aligned]], components: list[int], rows: dict[str, Setting]) -> None:
    """Print a row for each setting, pooled over the sizes. The interval is from drawing speakers with replacement."""

    @cache
    def measure(method: type[gmm.Gmm], setting: Setting) -> Array:
        return sum(counts(speakers, method.divide(size), method, setting) for size in components).T

    draws = np.random.default_rng(0).integers(len(speakers), size=(2000, len(speakers)))
    print("| Setting | Trials | `gmm` | `hmm` | Errors saved, % (95 % interval) |\n|---|--:|--:|--:|--:|")
    for name, setting in rows.items():
        before, trials = measure(gmm.Gmm, replace(setting, alignment="aligner", realignments=0))
        after, _ = measure(hmm.Hmm, setting)
        low, high = np.percentile(100 - 100 * after[draws].sum(1) / before[draws].sum(1), [2.5, 97.5])
        rates = " | ".join(f"{100 * errors.sum() / trials.sum():.1f}" for errors in (before, after))
        saved = f"{100 - 100 * after.sum() / before.sum():.0f} ({low:.0f} to {high:.0f})"
        print(f"| {name} | {trials.sum():.0f} | {rates} | {saved} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("list", type=Path, metavar="LIST")
    parser.add_argument("--components", type=int, nargs="+", default=[16])
    options = parser.parse_args()
    by_speaker = groupby(recordings([options.list], labelled=True), lambda recording: recording.speaker)
    speakers = [list(map(align, own)) for _, own in by_speaker]
    describe(speakers, max(options.components))
    report(speakers, options.components, ROWS)
