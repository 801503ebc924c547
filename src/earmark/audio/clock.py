"""The player's clock: where in a recording each decoded frame belongs."""

import math

import av
from av.container import InputContainer

from earmark.audio.limits import check_gaps

# The formats that store timestamps, with the seconds by which these may stray in an undamaged file.
# For other formats FFmpeg only counts what it has read, so its timestamps cannot reveal a gap.
_JITTER = dict.fromkeys(["flac", "flv", "matroska", "mov", "mpeg", "mpegts", "mxf", "nut", "ogg"], 0.1)
_JITTER |= {"asf": 0.5, "rm": 0.5}
_BROADCAST = "mpeg", "mpegts"  # their timestamps start afresh wherever two programmes were spliced
_CODEC_DELAY = 0.3  # seconds by which a codec's first frame may follow the start of its track
_RESTART = 1.0  # a step back of more seconds than this is the start of a joined file
_SPLICE = 10.0  # FFmpeg's own tools take a longer step forward in a broadcast for a splice


class Clock:
    """Counts the seconds of one track from the start of the file, and finds the gaps that its timestamps show.

    Samples are never dropped, and jitter inserts none, so an undamaged file decodes to exactly its samples.
    """

    def __init__(self) -> None:
        self.now = 0.0
        self._silence = 0.0

    def follow(self, container: InputContainer, stream: av.AudioStream) -> None:
        """Take timestamps from this stream, whose file begins at the present time."""
        form = container.format.name.split(",")[0]
        self._jitter = _JITTER.get(form, math.inf)
        self.has_timestamps = form in _JITTER
        self.may_be_spliced = form in _BROADCAST
        file_start = max(0, container.start_time or 0) / av.time_base
        track_start = float((stream.start_time or 0) * (stream.time_base or 0))
        self._file_end = file_start + (container.duration or math.inf) / av.time_base
        self.origin = (file_start if track_start - file_start > self._jitter else track_start) - self.now
        """The timestamp that stands for the start of the recording."""
        self._delay = _CODEC_DELAY if track_start - file_start <= self._jitter else 0.0
        self._previous: float | None = None

    def land(self, timestamp: float) -> None:
        """Go on from the frame that a seek has found."""
        self.now, self._previous = timestamp - self.origin, timestamp

    def advance(self, frame: av.AudioFrame) -> float:
        """Move to the end of the next frame, and return the seconds of silence that a player puts before it."""
        timestamp = frame.time if self.has_timestamps else None
        gap = 0.0 if timestamp is None else self._gap(timestamp)
        if gap:
            self._silence += gap
            check_gaps(self._silence, self.now + gap - self._silence)
        self.now += gap + frame.samples / frame.sample_rate
        return gap

    def _gap(self, timestamp: float) -> float:
        ahead = timestamp - self.origin - self.now
        restarted = ahead <= self._delay if self._previous is None else timestamp < self._previous - _RESTART
        spliced = ahead > _SPLICE and (
            timestamp > self._file_end or (self.may_be_spliced and self._previous is not None)
        )
        self._previous = timestamp
        if restarted or spliced:
            self.origin += ahead
            return 0.0
        return ahead if ahead > self._jitter else 0.0
