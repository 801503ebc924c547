"""Suh and Kim's data: TIMIT's speakers divided in two, and every utterance in every noise."""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from earmark.arrays import Array
from earmark.audio import Sound
from earmark.audio.augment import add_noise, synthetic_noise, telephone
from earmark.corpus import Recording, recordings
from earmark.errors import AudioError, ListError, NoSpeechError
from earmark.evaluation.reproduction import Split
from earmark.features import ENERGY_FRONT_END, MIN_SPEECH
from earmark.methods.classifier import Settings, SpeakerFrames, Utterance, folds

RATE = 8000
SNRS = (20, 10, 0)
CONDITIONS = ("clean", *(f"{snr} dB" for snr in SNRS))
SPEAKERS = 200


def timit(corpus: Path) -> Split:
    """A split of TIMIT: a seeded choice of speakers, with half of each one's sentences to enrol.

    A speaker is a folder at any depth. Everyone reads the two SA sentences, so those are enrolled and never tested.
    """
    folders: dict[Path, dict[str, Recording]] = {}
    for recording in recordings([corpus], speaker="anyone"):
        path = Path(str(recording.source))
        sentence = path.name.upper().partition(".WAV")[0]  # Some copies hold SA1.WAV.wav beside SA1.WAV.
        folders.setdefault(path.parent, {}).setdefault(sentence, Recording(path, path.parent.name))
    speakers = [sentences for sentences in folders.values() if len(sentences) > 1]
    if len(speakers) < 2:
        raise ListError(
            f"{corpus}: found no two speakers with two recordings each; give TIMIT, a folder with one "
            "subfolder a speaker, or one with enroll.csv and test.csv"
        )
    rng = np.random.default_rng(0)
    enroll, test = [], []
    for chosen in sorted(rng.permutation(len(speakers))[:SPEAKERS]):
        sentences = speakers[chosen]
        order = sorted(sentences, key=lambda name: (not name.startswith("SA"), rng.random()))
        half = -(-len(order) // 2)
        enroll.append([sentences[name] for name in order[:half]])
        test.append([sentences[name] for name in order[half:]])
    note = f"a seeded choice among its {len(speakers)}, with half of each one's sentences (SA first) enrolled"
    return Split(enroll, test, note)


def noise_halves(noises: Sequence[Recording]) -> tuple[list[Array], list[Array]]:
    """The first halves of the noises, for enrolment, and the second halves, for tests, in the telephone band.

    If there are no `noises`, four synthetic ones are used.
    """
    rng = np.random.default_rng(0)
    sounds = [_noise(recording) for recording in noises] or [
        Sound(synthetic_noise(60 * RATE, RATE, rng), RATE) for _ in range(4)
    ]
    halves = [np.array_split(telephone(sound).samples, 2) for sound in sounds]
    return [first for first, _ in halves], [second for _, second in halves]


def _noise(recording: Recording) -> Sound:
    sound = recording.read()
    if not all(half.any() for half in np.array_split(sound.samples, 2)):
        raise AudioError(f"{recording.name}: half or more of this noise is silence; remove it from --noise")
    return sound


def noisy_voice(settings: Settings, noises: Sequence[Array], utterances: Sequence[Recording]) -> SpeakerFrames:
    """One speaker's frames for every utterance in every condition, less the copies in which no speech is found."""
    examples = []
    for utterance, fold in zip(utterances, folds(utterances), strict=True):
        for condition, sound in _copies(utterance.read().at(RATE), noises):
            with suppress(NoSpeechError):
                frames = np.concatenate([settings.frames(clip) for clip in ENERGY_FRONT_END.clips([sound])])
                examples.append(Utterance(replace(utterance, condition=condition), frames, fold))
    return SpeakerFrames(examples)


def _copies(sound: Sound, noises: Sequence[Array]) -> Iterator[tuple[str, Sound]]:
    yield CONDITIONS[0], sound
    if sound.seconds < MIN_SPEECH:  # It is too short to have a level, and is refused in any noise.
        return
    rng = np.random.default_rng(zlib.crc32(sound.samples.tobytes()))
    for noise in noises:
        for condition, snr in zip(CONDITIONS[1:], SNRS, strict=True):
            stretch = noise.take(rng.integers(len(noise)) + np.arange(len(sound.samples)), mode="wrap")
            yield condition, add_noise(sound, stretch, snr)
