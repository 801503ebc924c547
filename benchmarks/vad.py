"""The speech detector beside the energy detector and Silero VAD: errors and CPU time, with no collar or smoothing.

    pip install --no-deps --target PEER silero-vad==6.3
    python benchmarks/vad.py ../shared/data PROTOCOLS --silero PEER/silero_vad/data/silero_vad_16k_sequence.onnx

The music and sounds are the parts that scripts/train_vad.py leaves out, and it uses none of the noise.
"""

import argparse
import csv
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile

from earmark.arrays import Array
from earmark.audio import Sound
from earmark.features.filterbank import FRAME_RATE
from earmark.features.vad import BANK, energy_vad
from earmark.features.vad_network import speech_mask
from earmark.neural import open_session

BANKS = {rate: replace(BANK, rate=rate) for rate in (8000, 16000)}
ENOUGH = 30  # frames of speech, below which a clip is refused

# A detector takes samples at 16 kHz and their mel power, and marks the frames of speech.
Detector = Callable[[Array, Array], Array]
Audio = tuple[Array, Array]


def silero(path: Path, threshold: float) -> Detector:
    """Silero's fastest export, which takes many chunks of 512 samples at once, each after 64 of context."""
    session, state = open_session(path), np.zeros((1, 1, 128), np.float32)

    def mask(samples: Array, power: Array) -> Array:
        chunks = np.lib.stride_tricks.sliding_window_view(np.pad(samples, (64, 512)), 576)[::512]
        (probabilities,) = session.run(["speech_probs"], {"input": chunks.copy(), "h": state, "c": state})
        return probabilities.ravel()[(np.arange(len(power)) * 160 + 200) // 512] > threshold

    return mask


def load(path: Path) -> Sound:
    sound = Sound(*soundfile.read(path, dtype="float32"))
    return sound if sound.rate in BANKS else sound.at(16000)


def cut(sound: Sound, seconds: int) -> list[Audio]:
    size = seconds * sound.rate
    starts = range(0, len(sound.samples) - sound.rate // 10, size)
    parts = [Sound(sound.samples[start : start + size], sound.rate) for start in starts]
    return [(part.at(16000).samples, BANKS[part.rate].power(part.samples)) for part in parts]


def not_speech(data: Path) -> Iterator[tuple[str, list[Audio]]]:
    for path in sorted([*data.glob("music/*"), *data.glob("noise/*")]):
        sound = load(path)
        yield path.stem, cut(Sound(np.array_split(sound.samples, 2)[1], sound.rate), 30)
    yield "sounds", [audio for path in sorted(data.glob("sounds/*/*"))[::5] for audio in cut(load(path), 30)]


def conversations(folder: Path, suffix: str) -> dict[str, list[tuple[Audio, Array]]]:
    """For each kind of recording, stretches of 30 s with the frames that the reference gives to any speaker."""
    turns, kinds = defaultdict(list), defaultdict(list)
    for fields in map(str.split, (folder / "reference.rttm").read_text().splitlines()):
        turns[fields[1]].append((float(fields[3]), float(fields[3]) + float(fields[4])))
    for path in sorted(folder.glob(f"*{suffix}")):
        for number, audio in enumerate(cut(load(path), 30)):
            times = 30 * number + (np.arange(len(audio[1])) + 1) / FRAME_RATE
            truth = np.zeros(len(times), bool)
            for start, end in turns[path.stem]:
                truth |= (start <= times) & (times < end)
            kinds[path.stem.rstrip("0123456789")].append((audio, truth))
    return kinds


def sampled_clips(protocols: Path, count: int) -> Iterator[tuple[str, list[Audio]]]:
    """Up to `count` test clips of each condition of each protocol; the languages count as one condition."""
    for listing in sorted(protocols.glob("*/test.csv")):
        name, conditions = listing.parent.name, defaultdict(list)
        for row in csv.DictReader(listing.read_text(encoding="utf-8").splitlines()):
            conditions[name if name == "languages" else f"{name} {row['condition']}"].append(row["path"])
        for condition, paths in conditions.items():
            chosen = np.random.default_rng(0).permutation(paths)[:count]
            yield condition, [cut(load(listing.parent / path), 45)[0] for path in chosen]


def report(data: Path, protocols: Path, detectors: dict[str, Detector], count: int) -> None:
    def heading(title: str) -> None:
        print(f"\n| {title} | {' | '.join(detectors)} |\n|{'---|' * (len(detectors) + 1)}")

    def row(name: str, measure: Callable[..., str], *arguments: object) -> None:
        print(f"| {name} | {' | '.join(measure(each, *arguments) for each in detectors.values())} |", flush=True)

    heading("Taken for speech, % of the time")
    everything = []
    for name, stretches in not_speech(data):
        row(name, false_speech, stretches)
        everything += stretches * (name != "sounds")
    row("all music and noise", false_speech, everything)
    heading("Missed speech / false speech, % of each one's time")
    for kind, labelled in conversations(protocols / "meetings/practice", ".wav").items():
        row(kind, missed_and_false, labelled)
    row("AMI", missed_and_false, conversations(data / "ami", ".flac")["trn"])
    empty_room = cut(load(data / "ami/trn02.flac"), 30)[0]
    row("AMI trn02, seconds found of 0.7", lambda detector: f"{detector(*empty_room).sum() / FRAME_RATE:.1f}")
    heading("Clips with under 0.3 s of speech")
    for condition, clips in sampled_clips(protocols, count):
        row(f"{condition}, of {len(clips)}", refused, clips)
    heading("CPU ms for each second, filter bank not counted")
    for seconds in 1, 4, 30:
        row(f"clips of {seconds} s", cost, cut(load(data / "ami/trn00.flac"), seconds)[0])


def false_speech(detector: Detector, stretches: list[Audio]) -> str:
    return f"{100 * np.concatenate([detector(*audio) for audio in stretches]).mean():.1f}"


def missed_and_false(detector: Detector, labelled: list[tuple[Audio, Array]]) -> str:
    found = np.concatenate([detector(*audio) for audio, _ in labelled])
    truth = np.concatenate([truth for _, truth in labelled])
    return f"{100 - 100 * found[truth].mean():.1f} / {100 * found[~truth].mean():.1f}"


def refused(detector: Detector, clips: list[Audio]) -> str:
    return str(sum(detector(*audio).sum() < ENOUGH for audio in clips))


def cost(detector: Detector, audio: Audio) -> str:
    start = time.process_time()
    for _ in range(20):
        detector(*audio)
    return f"{1000 * (time.process_time() - start) / 20 / (len(audio[0]) / 16000):.3f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("protocols", type=Path, metavar="PROTOCOLS")
    parser.add_argument("--silero", type=Path)
    parser.add_argument("--clips", type=int, default=300, help="for each condition")
    options = parser.parse_args()
    detectors: dict[str, Detector] = {
        "network": lambda _, power: speech_mask(power),
        "energy": lambda _, power: energy_vad(power).detected,
    }
    if options.silero:
        detectors |= {f"Silero at {threshold}": silero(options.silero, threshold) for threshold in (0.5, 0.2)}
    report(options.data, options.protocols, detectors, options.clips)
