"""Train the speech detector, by default replacing the one that ships. Needs torch, soundfile and soxr.

    python scripts/train_vad.py ../shared/data

DATA holds background/all.csv and languages/train.csv (speech), rooms/train, music/ and sounds/. The second half of
each piece of music and every fifth sound are left for benchmarks/vad.py. All that is random is seeded.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import vad_corpus as corpus
from torch import nn
from vad_corpus import HOP, RATE, log_uniform, pick

from earmark.arrays import Array, Arrays
from earmark.features.filterbank import FilterBank
from earmark.features.vad_network import BINS, DILATIONS, STRIDE, WEIGHTS, network_input

BANK = FilterBank(RATE, 80, 8000)
INPUT_WIDTH, WIDTH = 160, 64
BATCH_FRAMES = 9600
# How often each kind of sound is the background of an example.
BACKGROUNDS = {
    "pieces": 0.13,
    "music": 0.17,
    "sounds": 0.17,
    "babble": 0.33,
    "noise": 0.1,
    "machine": 0.05,
    "clatter": 0.05,
}


def mel_power(samples: Array) -> Array:
    """One frame for each whole 10 ms."""
    return BANK.power(np.pad(samples.astype(np.float32), (60, 60)))[:, :BINS].copy()


def levelled(power: Array, labels: Array | None = None) -> Array:
    """At unit level, with half of the pre-emphasis undone, so that neither rumble nor hiss decides what 0 dB is."""
    level = np.average(power @ (1 / np.maximum(BANK.centres[:BINS], 300)), weights=labels)
    return power / np.float32(level + 1e-9)


def speech_copies(rng: np.random.Generator, clips: list, rooms: list[Array]) -> list[tuple[Array, Array]]:
    """The mel power and labels of each clip as it is, and of two copies with another pitch, room or distortion."""
    copies = []
    for clean, clean_labels in clips:
        copies.append((levelled(mel_power(clean), clean_labels), clean_labels))
        for _ in range(2):
            samples = corpus.faster(clean, rng.uniform(0.85, 1.25))
            frames = samples[: len(samples) // HOP * HOP].reshape(-1, HOP)
            labels = clean_labels[np.arange(len(frames)) * len(clean_labels) // len(frames)]
            if rng.random() < 0.15:  # as if an editor had cut every pause
                loud = np.convolve(frames.var(1), np.ones(5) / 5, "same") > 0.01
                frames, labels = frames[loud], labels[loud]
            samples = corpus.reverberant(rng, frames.ravel(), rooms) if rng.random() < 0.65 else frames.ravel()
            if rng.random() < 0.08:
                samples = corpus.unit(np.clip(samples, *log_uniform(rng, 0.2, 2) * np.array([-1, 1])))
            copies.append((levelled(mel_power(samples), labels), labels))
    return copies


def backgrounds(rng: np.random.Generator, data: Path, clips: list, rooms: list[Array]) -> dict[str, list[Array]]:
    """The mel power of excerpts of each kind in `BACKGROUNDS`, at unit level."""
    length = 8 * RATE
    pieces = [np.array_split(corpus.load(path), 2)[0] for path in sorted(data.glob("music/*"))]
    sounds = [corpus.load(path) for n, path in enumerate(sorted(data.glob("sounds/*/*"))) if n % 5]
    voices = [samples[np.repeat(labels > 0.5, HOP)] for samples, labels in clips]
    voices = [voice / np.sqrt(voice.std() * np.diff(voice).std()) for voice in voices]  # so that no bright one leads

    def transposed(recordings: list[Array], low: float, high: float) -> Array:
        samples = corpus.excerpt(rng, pick(rng, recordings), 2 * length)[:: rng.choice([1, 1, 1, -1])]
        return corpus.faster(samples.copy(), log_uniform(rng, low, high))[:length]

    makers = {
        "pieces": (500, lambda: transposed(pieces, 0.5, 1.9)),
        "music": (1200, lambda: corpus.music(rng, length)),
        "sounds": (1200, lambda: transposed(sounds, 0.6, 1.5)),
        "babble": (2000, lambda: corpus.babble(rng, length, voices, rooms)),
        "noise": (400, lambda: corpus.noise(rng, length)),
        "machine": (400, lambda: corpus.machine(rng, length)),
        "clatter": (300, lambda: corpus.clatter(rng, length)),
    }

    def heard(samples: Array) -> Array:
        return levelled(mel_power(corpus.reverberant(rng, samples, rooms) if rng.random() < 0.4 else samples))

    return {kind: [heard(make()) for _ in range(count)] for kind, (count, make) in makers.items()}


@dataclass
class Mixer:
    """Draws examples by mixing in the mel domain, which is far quicker than mixing samples."""

    rng: np.random.Generator
    speech: list[tuple[Array, Array]]
    backgrounds: dict[str, list[Array]]

    def __post_init__(self) -> None:
        rng, hertz = self.rng, BANK.centres[:BINS]
        self.kinds = rng.choice(list(BACKGROUNDS), 1000, p=list(BACKGROUNDS.values())).tolist()
        ripples = np.cos(np.outer(np.arange(1, 9), np.linspace(0, np.pi, BINS))) / np.arange(1, 9)[:, None] ** 0.7
        self.colours = np.exp(rng.normal(0, 0.5, (4000, 8)) @ ripples).astype(np.float32)
        self.colours /= self.colours[:, 8:40].mean(1, keepdims=True)
        low, high = rng.uniform(100, 450, (1000, 1)), rng.uniform(2500, 5000, (1000, 1))
        self.lines = (1e-4 + 1 / (1 + (low / hertz) ** 8 + (hertz / high) ** 16)).astype(np.float32)
        # Two sounds' powers do not simply add: the cross term is measured here on two white noises.
        first, second = rng.standard_normal((2, 100 * RATE))
        one, other = mel_power(first), mel_power(second)
        self.cross_terms = np.clip((mel_power(first + second) - one - other) / np.sqrt(one * other), -1.95, 1.95)

    def batch(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Inputs [examples, steps, STRIDE * BINS] and targets [examples, steps, 1 + BINS], of one random length."""
        frames = int(self.rng.choice([32, 64, 100, 100, 160, 200, 320, 320, 400, 400, 640, 640]))
        powers, targets = zip(*(self.example(frames) for _ in range(BATCH_FRAMES // frames)), strict=True)
        inputs = np.stack([network_input(power) for power in powers])
        return torch.from_numpy(inputs), torch.from_numpy(np.stack(targets)).unflatten(1, (-1, STRIDE)).mean(2)

    def example(self, frames: int) -> tuple[Array, Array]:
        """Mel power, and for each frame its label and then the share of each bin that is speech (the ratio mask)."""
        rng = self.rng
        kind = pick(rng, self.kinds)
        power, targets = self.background(kind, frames), np.zeros((frames, 1 + BINS), np.float32)
        if rng.random() < 0.5:
            other = pick(rng, ["noise", pick(rng, self.kinds)])
            gain = log_uniform(rng, 0.01, 3)
            power = self.add(power, self.background(other, frames) * gain) / (1 + gain)
        if rng.random() < 0.58:
            lowest = {"babble": 0, "noise": -9}.get(kind, -4)
            snr = rng.uniform(lowest, 15) if rng.random() < 0.55 else rng.uniform(15, 60)
            voices, labels = self.voice(frames)
            if rng.random() < 0.2:
                second, second_labels = self.voice(frames)
                voices += second * log_uniform(rng, 0.1, 2)
                labels = np.maximum(labels, second_labels)
            power *= 10 ** (-snr / 10)
            targets[:, 0], targets[:, 1:] = labels, labels[:, None] * voices / (voices + power + 1e-12)
            power = self.add(power, voices)
        if frames > 100 and rng.random() < 0.25:  # a cut to digital silence or to another sound
            cut = rng.integers(frames)
            span = pick(rng, [slice(cut), slice(cut, None), slice(cut, cut + 100)])
            gain = log_uniform(rng, 0.01, 5) * (rng.random() < 0.6)
            power[span], targets[span] = self.background(pick(rng, self.kinds), frames)[span] * gain, 0
        power *= pick(rng, self.colours)
        return power * pick(rng, self.lines) if rng.random() < 0.3 else power, targets

    def voice(self, frames: int) -> tuple[Array, Array]:
        """An utterance that fills the example, or that starts or ends within it."""
        source, source_labels = pick(self.rng, self.speech)
        spare = len(source) - frames
        margin = int(0.8 * min(frames, len(source))) * (self.rng.random() < 0.35)
        start = self.rng.integers(min(0, spare) - margin, max(0, spare) + margin + 1)
        taken = slice(max(0, start), min(len(source), start + frames))
        placed = slice(taken.start - start, taken.stop - start)
        power, labels = np.zeros((frames, BINS), np.float32), np.zeros(frames, np.float32)
        power[placed], labels[placed] = source[taken] * pick(self.rng, self.colours), source_labels[taken]
        return power, labels

    def background(self, kind: str, frames: int) -> Array:
        return self.crop(pick(self.rng, self.backgrounds[kind]), frames) * pick(self.rng, self.colours)

    def add(self, one: Array, other: Array) -> Array:
        return one + other + np.sqrt(one * other) * self.crop(self.cross_terms, len(one))

    def crop(self, rows: Array, frames: int) -> Array:
        start = self.rng.integers(len(rows) - frames + 1)
        return rows[start : start + frames]


class Network(nn.Module):
    """`vad_network.forward` with input whitening and batch normalisation, which `arrays` folds into the weights."""

    def __init__(self, sample: torch.Tensor) -> None:
        super().__init__()
        sizes = [(STRIDE * BINS, INPUT_WIDTH), (INPUT_WIDTH, WIDTH)] + [(3 * WIDTH, WIDTH)] * len(DILATIONS)
        self.linears = nn.ModuleList(nn.Linear(*size, bias=False) for size in sizes)
        self.norms = nn.ModuleList(nn.BatchNorm1d(outputs) for _, outputs in sizes)
        # Neighbouring bins are so alike that the harmonics would be learnt very slowly without whitening.
        variances, axes = torch.linalg.eigh(sample.T.cov())
        self.whitening = axes / (variances + 0.3).sqrt() @ axes.T
        self.output = nn.Linear(WIDTH, 1 + BINS)

    def forward(self, steps: torch.Tensor) -> torch.Tensor:
        hidden = self.layer(1, self.layer(0, steps))
        for number, dilation in enumerate(DILATIONS, 2):
            padded = nn.functional.pad(hidden, (0, 0, dilation, dilation))
            taps = torch.cat([padded[:, : -2 * dilation], hidden, padded[:, 2 * dilation :]], 2)
            hidden = hidden + self.layer(number, taps)
        return self.output(hidden)

    def layer(self, number: int, inputs: torch.Tensor) -> torch.Tensor:
        return self.norms[number](inputs.flatten(0, 1) @ self.weight(number)).relu().unflatten(0, inputs.shape[:2])

    def weight(self, number: int) -> torch.Tensor:
        weight = self.linears[number].weight.T
        return weight if number else self.whitening @ weight

    @torch.no_grad()
    def arrays(self) -> Arrays:
        scales = [norm.weight / (norm.running_var + norm.eps).sqrt() for norm in self.norms]
        weights = [self.weight(number) * scale for number, scale in enumerate(scales)]
        biases = [norm.bias - norm.running_mean * scale for norm, scale in zip(self.norms, scales, strict=True)]
        named = {
            "input": weights[0],
            "input_bias": biases[0],
            "bottleneck": weights[1],
            "bottleneck_bias": biases[1],
            "taps": torch.stack(weights[2:]).unflatten(1, (3, WIDTH)),
            "biases": torch.stack(biases[2:]),
            "output": self.output.weight[0],
            "output_bias": self.output.bias[:1],
        }
        return {name: np.ascontiguousarray(tensor.detach().numpy(), np.float16) for name, tensor in named.items()}


def train(mixer: Mixer, steps: int) -> Network:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    network, losses = Network(torch.cat([mixer.batch()[0].flatten(0, 1) for _ in range(20)])), []
    optimisers = [
        torch.optim.Muon(network.linears.parameters(), 3e-3, weight_decay=0.05, adjust_lr_fn="match_rms_adamw"),
        torch.optim.Adam([*network.norms.parameters(), *network.output.parameters()], 3e-3, fused=True),
    ]
    schedules = [torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps) for optimiser in optimisers]
    for step in range(1, steps + 1):
        inputs, targets = mixer.batch()
        with torch.autocast("cpu", torch.bfloat16):
            logits = network(inputs)
        errors = nn.functional.binary_cross_entropy_with_logits(logits.float(), targets, reduction="none")
        loss = errors[..., 0].mean()
        network.zero_grad()
        # The ratio mask is not shipped. It is a second task, which says far more about each example than its labels.
        (loss + 2 * errors[..., 1:].mean()).backward()
        for each in *optimisers, *schedules:
            each.step()
        losses.append(loss.item())
        if step % 500 == 0:
            print(f"step {step}: cross-entropy {np.mean(losses[-500:]):.4f}", flush=True)
    return network.eval()


def make_mixer(data: Path, clips: list) -> Mixer:
    rng = np.random.default_rng(0)
    rooms = [corpus.load(path) for path in sorted(data.glob("rooms/train/*/*"))]
    return Mixer(rng, speech_copies(rng, clips, rooms), backgrounds(rng, data, clips, rooms))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--out", type=Path, default=WEIGHTS)
    parser.add_argument("--steps", type=int, default=16000)
    options = parser.parse_args()
    mixer = make_mixer(options.data, list(corpus.labelled_speech(options.data)))
    np.savez_compressed(options.out, **train(mixer, options.steps).arrays())
