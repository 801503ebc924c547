"""The one voice that a recording of several people stands for, and words for those that it holds."""

import math
from collections.abc import Sequence

import numpy as np

from earmark.arrays import Array
from earmark.audio import channel_count, decode, encode_flac
from earmark.corpus import Recording
from earmark.diarization import Span, Voice
from earmark.features import FRAME_RATE
from earmark.recognition.excerpts import excerpts, shortened
from earmark.transcripts import format_time

DOMINANT = 2 / 3  # A recording may be enrolled for a voice that has this share of its speech.

_PAUSE = 0.3  # So many seconds are kept around the speech, because the front end measures the noise in them.
_GUARD = 0.15  # So many seconds are dropped around other voices, whose edges are not exact.
_LOUDER = 4.0  # A voice is on one channel if it has this many times the power there that it has on any other.
_MOST_CHANNELS = 8  # Each channel takes a pass over the recording.
_MOST_VOICES, _MOST_SPANS = 5, 4  # A message lists at most so many voices, and so many times for each.
_LISTED_PAUSE = 2.0  # A message's times run on through pauses of up to this many seconds.


def main_share(voices: Sequence[Voice]) -> float:
    """The first voice's share of all their speech."""
    return voices[0].seconds / sum(voice.seconds for voice in voices)


def main_spans(voices: Sequence[Voice]) -> list[Span]:
    """Where the first voice speaks alone, with a little of the pauses around it."""
    main, *others = voices
    length = math.ceil((max(voice.alone[-1].end for voice in voices) + _PAUSE) * FRAME_RATE)
    kept = _mask(main.alone, _PAUSE, length) & ~_mask([span for v in others for span in v.alone], _GUARD, length)
    edges = np.flatnonzero(np.diff(kept, prepend=False, append=False)).reshape(-1, 2) / FRAME_RATE
    return [Span(start, end) for start, end in edges.tolist()]


def spliced(recording: Recording, spans: Sequence[Span]) -> bytes:
    """The spans of a recording, one after another, as FLAC."""
    return encode_flac(excerpts(recording.blocks(), shortened(spans)))


def describe(recording: Recording, voices: Sequence[Voice]) -> str:
    """How long each voice speaks and when, on the clock of the recording's file."""
    listed = [
        f"voice {voice.number} for {voice.seconds:.0f} s at {_times(recording, voice)}"
        for voice in sorted(voices[:_MOST_VOICES], key=lambda voice: voice.number)
    ]
    more = f", and {len(voices) - _MOST_VOICES} more" if len(voices) > _MOST_VOICES else ""
    return ", ".join(listed) + more


def channels_of(recording: Recording, voices: Sequence[Voice]) -> list[int] | None:
    """The channel of each voice, if the recording is a mix and every voice has a channel to itself."""
    source, track = recording.source, recording.track
    if recording.channel is not None or not len(voices) <= (count := channel_count(source, track)) <= _MOST_CHANNELS:
        return None
    wanted = sorted((span, n) for n, voice in enumerate(voices) for span in shortened(voice.alone))
    energy = np.zeros((len(voices), count))
    for channel in range(count):
        blocks = decode(source, channel=channel, start=recording.start, end=recording.end, track=track)
        for (_, n), sound in zip(wanted, excerpts(blocks, [span for span, _ in wanted]), strict=False):
            energy[n, channel] += float(np.square(sound.samples, dtype=float).sum())
    ranked, channels = np.sort(energy), energy.argmax(1).tolist()
    return channels if (ranked[:, -1] > _LOUDER * ranked[:, -2]).all() and len(set(channels)) == len(voices) else None


def _mask(spans: Sequence[Span], margin: float, length: int) -> Array:
    mask = np.zeros(length, bool)
    for start, end in spans:
        mask[max(0, round((start - margin) * FRAME_RATE)) : round((end + margin) * FRAME_RATE)] = True
    return mask


def _times(recording: Recording, voice: Voice) -> str:
    joined: list[Span] = []
    for span in voice.alone:
        near = joined and span.start - joined[-1].end < _LISTED_PAUSE
        joined.append(Span(joined.pop().start, span.end) if near else span)
    longest, offset = sorted(joined, key=lambda span: span.start - span.end)[:_MOST_SPANS], recording.start or 0
    times = ["-".join(format_time(round(offset + time)) for time in span) for span in sorted(longest)]
    return " and ".join(times + ["elsewhere"] * (len(joined) > _MOST_SPANS))
