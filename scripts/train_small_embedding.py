"""Train the embedding that diarisation uses without the neural model, by default replacing the one that ships.

    D=../shared/data
    python scripts/train_small_embedding.py $D/background/all.csv $D/languages/train.csv \\
        --hold-out $D/talk/practice/talk.csv

It needs PyTorch, and about five minutes of one core. Speakers are put in groups that share a room, a noise or a
telephone line, as those of one recording do. The network learns to match two excerpts of a speaker within the group.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from torch import nn

from earmark.arrays import Array
from earmark.audio import Sound
from earmark.audio.augment import Room, add_noise, telephone
from earmark.corpus import Recording, recordings
from earmark.diarization.small_embedding import FILE, SPLICED, network_input
from earmark.features import ENERGY_FRONT_END

SECONDS, GROUP, EXCERPT = 12, 64, 150  # The speech of each speaker, the speakers of a group, and an excerpt's frames.
HIDDEN, SIZE, STEPS = 192, 64, 5000


def one_sitting(own: list[Recording]) -> Sound:
    """The start of what a speaker says in their first session."""
    parts: list[Array] = []
    for recording in own:
        if recording.session == own[0].session and sum(map(len, parts)) < SECONDS * 16000:
            parts.append(recording.read().at(16000).samples)
    return Sound(np.concatenate(parts)[: SECONDS * 16000], 16000)


def groups(sounds: list[Sound], rng: np.random.Generator) -> list[list[Array]]:
    """For each group, each speaker's filter bank under the group's condition, without the long pauses."""
    speech = [ENERGY_FRONT_END.clip(sound).speech for sound in sounds]
    usable = [number for number, mask in enumerate(speech) if mask.sum() > 2 * EXCERPT + 2]
    made = []
    for condition in "clean", "noise", "room", "room", "telephone":
        for members in np.array_split(rng.permutation(usable), len(usable) // GROUP):
            room, group = Room.random(rng), []
            for member in members:
                sound = sounds[member]
                if condition != "clean":
                    noise = np.roll(room.noise.samples, rng.integers(len(room.noise.samples)))
                    sound = room(sound, rng) if condition == "room" else add_noise(sound, noise, room.snr + 5)
                fbank = ENERGY_FRONT_END.clip(telephone(sound) if condition == "telephone" else sound).fbank
                count = min(len(fbank), len(speech[member]))
                group.append(fbank[:count][speech[member][:count]].astype(np.float16))
            made.append(group)
    return made


def excerpts(fbank: Array, rng: np.random.Generator) -> Array:
    """Two excerpts that do not overlap, as the network's input."""
    first, second = np.sort(rng.integers(len(fbank) - 2 * EXCERPT + 1, size=2)) + np.array([0, EXCERPT])
    return np.array([network_input(fbank[start : start + EXCERPT].astype(np.float32)) for start in (first, second)])


def train(made: list[list[Array]], rng: np.random.Generator) -> dict[str, Array]:
    """Minimises the cross-entropy of finding each excerpt's partner by cosine, with an additive margin."""
    shapes = {"first": (80 * SPLICED, HIDDEN), "second": (HIDDEN, HIDDEN), "output": (2 * HIDDEN, SIZE)}
    layers = nn.ModuleDict({name: nn.Linear(*shape) for name, shape in shapes.items()})
    optimiser = torch.optim.AdamW(layers.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, total_steps=STEPS, pct_start=0.1)
    for step in range(STEPS):
        batch = torch.from_numpy(np.array([excerpts(fbank, rng) for fbank in made[rng.integers(len(made))]]))
        hidden = layers["second"](layers["first"](batch).relu()).relu()
        mean = hidden.mean(2)
        spread = (hidden.square().mean(2) - mean.square()).clamp(min=1e-8).sqrt()
        left, right = nn.functional.normalize(layers["output"](torch.cat([mean, spread], 2)), dim=2).unbind(1)
        logits = 12 * (left @ right.T - 0.1 * torch.eye(len(batch)))
        loss = sum(nn.functional.cross_entropy(side, torch.arange(len(batch))) for side in (logits, logits.T)) / 2
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        if step % 1000 == 0:
            print(f"step {step}: loss {loss.item():.2f}", flush=True)
    return {
        f"{name}.{part}": tensor.detach().numpy().astype(np.float16)
        for name, layer in layers.items()
        for part, tensor in (("matrix", layer.weight.T), ("bias", layer.bias))
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sources", nargs="+", metavar="SOURCE")
    parser.add_argument("--hold-out", nargs="*", default=[], metavar="SOURCE", help="leave out these lists' speakers")
    parser.add_argument("--out", type=Path, default=FILE)
    options = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    generator, speakers = np.random.default_rng(0), defaultdict(list)
    held_out = {recording.speaker for source in options.hold_out for recording in recordings([source])}
    for found in recordings(options.sources):
        if found.speaker not in held_out:
            speakers[found.speaker].append(found)
    data = groups([one_sitting(own) for own in speakers.values()], generator)
    np.savez_compressed(options.out, **train(data, generator))
    print(f"{options.out}: from {len(speakers)} speakers")
