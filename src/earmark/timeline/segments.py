"""Names on another tool's segments."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from earmark.arrays import Array
from earmark.backend import FALSE_ACCEPT
from earmark.corpus import Recording
from earmark.diarization import Diarization, Diarizer, Span
from earmark.errors import AudioError
from earmark.parallel import Pool
from earmark.recognition.excerpts import rereadable
from earmark.recognition.recognizer import Recognizer
from earmark.recognition.voices import diarizer_for
from earmark.timeline.diarizing import diarization
from earmark.timeline.naming import Name, name_voices
from earmark.timeline.turns import Turn
from earmark.transcripts import Segment


@dataclass(frozen=True)
class NamedSegment(Turn):
    """Another tool's segment with its speaker. `label` and `text` are that tool's."""

    label: str | None
    text: str


def name_segments(
    recognizer: Recognizer,
    recording: Recording,
    segments: Sequence[Segment],
    *,
    false_accept: float = FALSE_ACCEPT,
    speakers: int | None = None,
    diarizer: Diarizer | None = None,
    pool: Pool | None = None,
) -> list[NamedSegment]:
    """One result a segment, in their order.

    Those with one label are judged together, and get one name. One without a label gets that of the voice that speaks
    for most of it. Either way, a segment's probability falls as far as its own speech seems to be another voice's.
    """
    spans = np.maximum(np.reshape([(s.start, s.end) for s in segments], (-1, 2)) - (recording.start or 0), 0)
    labelled = defaultdict(list)
    for number, segment in enumerate(segments):
        if segment.label:
            labelled[segment.label].append(number)
    diarizer = diarizer or diarizer_for(recognizer.method)
    with rereadable(recording) as recording:
        found = diarization(diarizer, recording, speakers, recognizer.embeddings, pool)
        heard, speech = _seconds_heard(found, spans)
        if not speech.any():
            raise AudioError("none of the segments holds speech; check that they were made from this recording")
        voices = np.where(speech > 0, heard.argmax(1) + 1, 0)
        groups: dict[str | int, Sequence[Span]] = {}
        for label, rows in labelled.items():
            voices[rows] = heard[rows].sum(0).argmax() + 1 if speech[rows].any() else 0
            groups[label] = [Span(*spans[row]) for row in rows if speech[row]]
        unlabelled = {voices[number] for number, segment in enumerate(segments) if not segment.label}
        groups |= {voice.number: voice.alone for voice in found.voices if voice.number in unlabelled}
        names = name_voices(recognizer, recording, groups, false_accept)
    named = []
    for number, (segment, voice) in enumerate(zip(segments, voices.tolist(), strict=True)):
        speaker, probability = names.get(segment.label or voice, Name())
        share = float(heard[number, voice - 1] / speech[number]) if speech[number] else 0.0
        answer = segment.start, segment.end, speaker, round(probability * share, 4), segment.label, segment.text
        note = None if speaker else recognizer.note
        named.append(NamedSegment(recording.name, *answer, voice=voice or None, channel=recording.channel, note=note))
    return named


def _seconds_heard(found: Diarization, spans: Array) -> tuple[Array, Array]:
    """The seconds within each of `spans` [N, 2] that each voice is expected to speak [N, K], and that anyone does."""
    edges = np.unique([(turn.start, turn.end) for turn in found.turns])
    rates = np.zeros((len(edges), len(found.voices) + 1))
    for turn in found.turns:
        first, last = np.searchsorted(edges, (turn.start, turn.end)) + 1
        rates[first:last, [0, turn.voice]] = 1, turn.confidence
    totals = np.cumsum(rates * np.diff(edges, prepend=edges[0])[:, None], axis=0)
    seconds = np.column_stack([np.diff(np.interp(spans, edges, total))[:, 0] for total in totals.T])
    return seconds[:, 1:], seconds[:, 0]
