"""All that the archive needs from a recording's audio. This holds no lock, and may run on another machine."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

from earmark.audio import Sound
from earmark.audio.opus import encode_opus
from earmark.corpus import Recording
from earmark.diarization import Diarization, Diarizer, SpeakerTurn, Voice
from earmark.features import FRONT_END
from earmark.gallery.archive.duplicates import loudness
from earmark.gallery.archive.samples import AudioCopy, Sample
from earmark.gallery.spans import duration, longest
from earmark.parallel import Pool
from earmark.recognition.voice_embedding import ENOUGH, VoiceEmbedder, VoiceEmbedding


@dataclass(frozen=True, eq=False)
class AnalysedVoice:
    """One of a recording's voices, with its turns on the recording's own clock."""

    turns: list[SpeakerTurn]
    embedding: VoiceEmbedding | None
    sample: Sample | None


@dataclass(frozen=True, eq=False)
class Analysis:
    """A recording's length, its loudness, its voices by first appearance, and its audio if it is no file on disk."""

    seconds: float
    loudness: bytes
    voices: list[AnalysedVoice]
    opus: bytes | None


def file_of(recording: Recording) -> Path | None:
    """The file on disk that holds a recording, or None for bytes, an open file or an array."""
    source = recording.source
    return None if isinstance(source, bytes | tuple) or hasattr(source, "read") else Path(source).absolute()


def analyse(
    diarizer: Diarizer,
    embedder: VoiceEmbedder,
    recording: Recording,
    pool: Pool | None = None,
    progress: Callable[[float], None] | None = None,
) -> Analysis:
    """Diarise a recording, and embed and sample its voices.

    `progress` is told how many seconds have been read, and starts again with each sound track that is read apart.
    """
    from earmark.timeline.diarizing import diarization_by_track

    copies: dict[int | None, AudioCopy] = {}
    with ExitStack() as stack:

        def read(track: Recording) -> Iterator[Sound]:
            copy = copies[track.track] = stack.enter_context(closing(AudioCopy(track.start)))
            for block in copy.filled_from(track.blocks()):
                yield block
                if progress:
                    progress(copy.seconds)

        voices = [
            _analysed_voice(embedder, found, voice, copies[track.track])
            for track, found in diarization_by_track(diarizer, recording, None, None, pool, read)
            for voice in found.voices
        ]
        if recording.track not in copies:  # Each track was read apart, but the archive knows and plays their mix.
            deque(read(recording), maxlen=0)
        audio = copies[recording.track]
        levels = loudness(audio.cut([(audio.start + n, audio.start + n + 1)]) for n in range(int(audio.seconds)))
        opus = None if file_of(recording) else encode_opus(audio.blocks())
        return Analysis(round(audio.seconds, 2), levels, sorted(voices, key=lambda voice: voice.turns[0].start), opus)


def _analysed_voice(embedder: VoiceEmbedder, found: Diarization, voice: Voice, audio: AudioCopy) -> AnalysedVoice:
    alone = [(audio.start + start, audio.start + end) for start, end in voice.alone]
    turns = [
        replace(turn, start=round(audio.start + turn.start, 2), end=round(audio.start + turn.end, 2))
        for turn in found.turns
        if turn.voice == voice.number
    ]
    if embedder.network:
        embedding = VoiceEmbedding(voice.embedding, min(duration(alone), ENOUGH), found.band) if alone else None
    else:  # The diariser's own embeddings are then of no use in other recordings.
        turns, spans = [replace(turn, embedding=None) for turn in turns], longest(alone, ENOUGH)
        embedding = embedder([FRONT_END.clip(audio.cut(spans))]) if spans else None
    return AnalysedVoice(turns, embedding, Sample.of(audio, alone))
