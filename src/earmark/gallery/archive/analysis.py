"""All that the archive needs from a recording's audio. This holds no lock, and may run on another machine."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from earmark.audio import Sound
from earmark.audio.opus import encode_opus
from earmark.corpus import Recording
from earmark.diarization import Diarizer, SpeakerTurn
from earmark.errors import NoSpeechError
from earmark.features import FRONT_END, Band
from earmark.gallery.archive.duplicates import loudness
from earmark.gallery.archive.samples import AudioCopy, Sample
from earmark.gallery.spans import duration, longest
from earmark.parallel import Pool
from earmark.recognition.voice_embedding import ENOUGH, VoiceEmbedder, VoiceEmbedding


@dataclass(frozen=True, eq=False)
class AnalysedVoice:
    """One of a recording's voices, with its turns on the recording's own clock."""

    number: int
    turns: list[SpeakerTurn]
    embedding: VoiceEmbedding | None
    sample: Sample | None


@dataclass(frozen=True, eq=False)
class Analysis:
    """A recording's length, loudness and voices, and its audio as Ogg Opus if it is no file on disk."""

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
    """Diarise a recording, and embed and sample its voices. `progress` is told how many seconds have been read."""
    offset, voices = recording.start or 0.0, []
    with closing(AudioCopy(offset)) as audio:

        def reported(blocks: Iterable[Sound]) -> Iterator[Sound]:
            for block in blocks:
                yield block
                if progress:
                    progress(audio.seconds)

        clips = diarizer.analyse(FRONT_END.all_clips(reported(audio.filled_from(recording.blocks()))), pool)
        if not (found := diarizer.resolve(clips)).turns:
            raise NoSpeechError("no speech found, only silence or noise; check the microphone or --channel")
        band = max(Band, key=lambda band: sum(clip.seconds.sum() for clip in clips if clip.band is band))
        for voice in found.voices:
            alone = [(offset + start, offset + end) for start, end in voice.alone]
            turns = [
                replace(turn, start=round(offset + turn.start, 2), end=round(offset + turn.end, 2))
                for turn in found.turns
                if turn.voice == voice.number
            ]
            if embedder.network:
                embedding = VoiceEmbedding(voice.embedding, min(duration(alone), ENOUGH), band) if alone else None
            else:  # The diariser's own embeddings are then of no use in other recordings.
                turns, spans = [replace(turn, embedding=None) for turn in turns], longest(alone, ENOUGH)
                embedding = embedder([FRONT_END.clip(audio.cut(spans))]) if spans else None
            voices.append(AnalysedVoice(voice.number, turns, embedding, Sample.of(audio, alone)))
        levels = loudness(audio.cut([(offset + n, offset + n + 1)]) for n in range(int(audio.seconds)))
        opus = None if file_of(recording) else encode_opus(audio.blocks())
        return Analysis(round(audio.seconds, 2), levels, voices, opus)
