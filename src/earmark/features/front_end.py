"""The front end: from a recording of any length to a series of short, analysed clips."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from earmark.audio import Sound
from earmark.audio.augment import telephone
from earmark.corpus import Recording
from earmark.errors import NoSpeechError
from earmark.features.clip import Clip
from earmark.features.filterbank import FLOOR, FRAME_RATE, FilterBank
from earmark.features.vad import BANK, Band, Vad, energy_vad, neural_vad

MIN_SPEECH = 0.3  # seconds
CLIP_SECONDS = 30  # About this much audio is judged together for level, noise and bandwidth.

_LEVEL = 30.0  # the power of speech at an ordinary volume
_ABOVE_TELEPHONE = BANK.centres > 3900


@dataclass(frozen=True)
class FrontEnd:
    """Computes the filter bank, finds the speech in it with `vad`, and brings that speech to a standard level."""

    vad: Vad

    def clip(self, sound: Sound, start: float = 0.0) -> Clip:
        """One short sound as a clip, whether or not it holds speech."""
        power = _bank(sound.rate).power(sound.samples)
        activity = self.vad(power)
        if activity.band is Band.NARROW:  # Whatever resampling left up there is not the voice.
            power[:, _ABOVE_TELEPHONE] = 0
        power *= _LEVEL / activity.level
        return Clip(sound, np.log(np.maximum(power, FLOOR, out=power), out=power), activity, start)

    def all_clips(self, blocks: Iterable[Sound]) -> Iterator[Clip]:
        """Consecutive clips that cover a recording, with or without speech."""
        start = 0.0
        for sound in cut_at_pauses(blocks):
            yield self.clip(sound, start)
            start += sound.seconds

    def clips(self, blocks: Iterable[Sound]) -> Iterator[Clip]:
        """The clips of a recording that hold speech. Raises NoSpeechError if none has enough to judge."""
        return with_speech(self.all_clips(blocks))

    def enrolled_clips(self, recording: Recording) -> Iterator[Clip]:
        """The clips of a recording that a gallery holds already.

        An earlier release took any sound that rises and falls for speech, and its galleries must still open.
        """
        try:
            yield from self.clips(recording.blocks())
        except NoSpeechError:
            yield from ENERGY_FRONT_END.clips(recording.blocks())


def with_speech(clips: Iterable[Clip]) -> Iterator[Clip]:
    """Those of `clips` that hold speech. Raises NoSpeechError if none has enough to judge."""
    most = 0.0
    for clip in clips:
        seconds = int(clip.activity.detected.sum()) / FRAME_RATE
        most = max(most, seconds)
        if seconds >= MIN_SPEECH:
            yield clip
    if most < 0.05:
        raise NoSpeechError("no speech found, only silence, noise or music; check the microphone or --channel")
    if most < MIN_SPEECH:
        raise NoSpeechError(f"only {most:.2f} s of speech found and {MIN_SPEECH} s is needed; record for longer")


def narrowband(clip: Clip) -> Clip:
    """A wideband clip as it would arrive by telephone, with the same frames marked as speech."""
    copy = ENERGY_FRONT_END.clip(telephone(clip.sound), clip.start)
    # Rounding to the lower rate can add or drop a frame at the end.
    count = min(len(copy.fbank), len(clip.fbank))
    return replace(copy.part(0, count), activity=replace(clip.part(0, count).activity, band=Band.NARROW))


def cut_at_pauses(blocks: Iterable[Sound]) -> Iterator[Sound]:
    """The same audio in parts of about `CLIP_SECONDS`, cut where it is quietest."""
    waiting: list[Sound] = []
    for block in blocks:
        waiting.append(block)
        rate = block.rate
        while sum(len(sound.samples) for sound in waiting) > 1.5 * CLIP_SECONDS * rate:
            samples = _join(waiting).samples
            near = samples[(CLIP_SECONDS - 5) * rate : (CLIP_SECONDS + 5) * rate].reshape(50, -1)
            cut = (CLIP_SECONDS - 5) * rate + int(near.var(1).argmin()) * rate // 5 + rate // 10
            yield Sound(samples[:cut], rate)
            waiting = [Sound(samples[cut:], rate)]
    if waiting:
        yield _join(waiting)


def _join(sounds: list[Sound]) -> Sound:
    return sounds[0] if len(sounds) == 1 else Sound(np.concatenate([s.samples for s in sounds]), sounds[0].rate)


@cache
def _bank(rate: int) -> FilterBank:
    """The same triangles at either rate, so that telephone audio needs no upsampling."""
    return replace(BANK, rate=rate)


ENERGY_FRONT_END = FrontEnd(energy_vad)
"""The front end of the papers' presets and of the aligner."""

FRONT_END = FrontEnd(neural_vad)
"""The front end of everything else."""
