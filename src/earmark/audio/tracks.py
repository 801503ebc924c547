"""Which of a file's sound tracks are read."""

import av
from av.container import InputContainer
from av.stream import Disposition

from earmark.errors import AudioError

MOST_MIXED = 64  # each track that is mixed reads through the file once

_ALTERNATIVE = (
    Disposition.dub
    | Disposition.comment
    | Disposition.karaoke
    | Disposition.hearing_impaired
    | Disposition.visual_impaired
    | Disposition.clean_effects
    | Disposition.descriptions
)


def choose_tracks(container: InputContainer, track: int | None) -> list[int]:
    """The numbers of the tracks to read: `track`, or else the player's choice and then those that go with it.

    Recorders put each microphone or caller on a track of its own, all coded alike, and these belong together.
    A dub, a commentary or a second coding is an alternative to the player's track, and is left out.
    """
    streams = container.streams.audio
    if not streams:
        raise AudioError("it has no sound track; give a recording with sound")
    if track is not None and track >= len(streams):
        count = f"{len(streams)} sound track{'s' * (len(streams) > 1)}"
        raise AudioError(f"it has only {count}, counted from 0; choose another with --track")
    if track is not None or len(streams) == 1:
        return [track or 0]
    usable = [number for number, stream in enumerate(streams) if is_decodable(stream)] or [0]
    main = next((number for number in usable if streams[number].disposition & Disposition.default), usable[0])
    # Muxers mark the first track as the default unasked. A mark on a later one is somebody's choice of that alone.
    if main != usable[0]:
        return [main]
    together = [main, *(number for number in usable[1:] if _goes_with(streams[number], streams[main]))]
    if len(together) > MOST_MIXED:
        raise AudioError(f"it has {len(together)} sound tracks and the limit is {MOST_MIXED}; choose one with --track")
    return together


def is_decodable(stream: av.AudioStream) -> bool:
    """Whether FFmpeg has a decoder for the track, and knows its channels."""
    return stream.codec_context is not None and stream.layout.nb_channels > 0


def _goes_with(stream: av.AudioStream, main: av.AudioStream) -> bool:
    languages = {stream.language, main.language} - {None, "und"}
    same_codec = stream.codec_context.name == main.codec_context.name
    return same_codec and len(languages) <= 1 and not stream.disposition & _ALTERNATIVE
