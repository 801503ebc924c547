"""Times are those of a player, whatever gaps, damage, links and tracks a file has."""

import errno
import io
import pickle
import tracemalloc
from fractions import Fraction

import av
import numpy as np
import pytest
from audio_kinds import add_picture, encode
from av.stream import Disposition

from earmark import AudioError, Recording, UsageError
from earmark.audio import channel_count, decode, decode_live, read
from earmark.corpus import recordings

RATE = 16000
CODECS = {
    "webm": "libopus",
    "matroska": "flac",
    "mp4": "aac",
    "ogg": "libopus",
    "flac": "flac",
    "mpegts": "aac",
    "mp3": "libmp3lame",
    "adts": "aac",
    "wav": "pcm_s16le",
    "wv": "wavpack",
    "asf": "wmav2",
}


def tones(*seconds, rate=RATE):
    """A second for each number, at a pitch that tells the number. The noise keeps every codec's bit rate up."""
    time = np.arange(rate) / rate
    samples = np.concatenate([0.4 * np.sin(2 * np.pi * (300 + 100 * n) * time) for n in seconds])
    return (samples + np.random.default_rng(0).normal(0, 0.01, len(samples))).astype(np.float32)


def heard(sound):
    """The number of each second of a sound, or None for silence. Both ends of the second must agree."""

    def number(time):
        part = sound.samples[round(time * sound.rate) :][: sound.rate // 10]
        return None if part.std() < 0.01 else round(np.abs(np.fft.rfft(part)).argmax() / 10 - 3)

    pairs = [(number(second + 0.15), number(second + 0.75)) for second in range(int(sound.seconds + 0.15))]
    return [early if early == late else "mixed" for early, late in pairs]


def muxed(form, *tracks, video=False):
    """Each track maps a start time to the numbers that follow it; text keys set attributes of its stream."""
    file = io.BytesIO()
    with av.open(file, "w", form) as output:
        streams = [output.add_stream(track.get("codec", CODECS[form]), RATE, layout="mono") for track in tracks]
        for stream, track in zip(streams, tracks, strict=True):
            stream.bit_rate = 48000
            stream.disposition = track.get("disposition", Disposition(0))
            stream.metadata["language"] = track.get("language", "und")
        if video:
            add_picture(output)
        for stream, track in zip(streams, tracks, strict=True):
            starts = [start + n for start in track if not isinstance(start, str) for n in range(len(track[start]))]
            numbers = [number for start in track if not isinstance(start, str) for number in track[start]]
            frame = av.AudioFrame.from_ndarray(tones(*numbers)[None], format="fltp", layout="mono")
            frame.sample_rate, frame.pts, frame.time_base = RATE, 0, Fraction(1, RATE)
            for packet in stream.encode(frame) + stream.encode(None):
                second = min(max(0, int(packet.pts * packet.time_base)), len(starts) - 1)
                packet.pts = packet.dts = packet.pts + int((starts[second] - second) / packet.time_base)
                output.mux(packet)
    return file.getvalue()


def with_hole(data, first=0.3, last=0.45):
    first, last = int(first * len(data)), int(last * len(data))
    return data[:first] + bytes(last - first) + data[last:]


@pytest.mark.parametrize("form", ["mp4", "matroska"])
def test_sound_that_starts_late_in_a_video(form):
    data = muxed(form, {3: [0, 1, 2]}, video=True)
    assert heard(read(data)) == [None, None, None, 0, 1, 2]
    assert heard(read(data, start=2, end=5)) == [None, 0, 1]
    assert heard(read(data, start=4)) == [1, 2]


@pytest.mark.parametrize("form", ["webm", "matroska", "mpegts"])
def test_a_gap_in_the_timestamps_is_silence(form):
    data, expected = muxed(form, {0: [0, 1], 5: [2, 3, 4]}), [0, 1, None, None, None, 2, 3, 4]
    assert heard(read(data)) == expected
    for start in 1, 3, 6:
        assert heard(read(data, start=start, end=start + 2)) == expected[start : start + 2]
    with decode_live(io.BufferedReader(io.BytesIO(data))) as sounds:
        assert sum(sound.seconds for sound in sounds) == pytest.approx(8, abs=0.15)


@pytest.mark.parametrize("form", ["flac", "ogg", "mp4", "webm", "mpegts"])
def test_sound_after_damage_keeps_its_time(form, caplog):
    found = heard(read(with_hole(muxed(form, {0: range(16)}))))
    assert (found[:3], found[6], found[11:]) == ([0, 1, 2], None, [11, 12, 13, 14, 15])
    assert not caplog.messages


@pytest.mark.parametrize("form", ["mp3", "adts"])
def test_damage_in_a_format_without_timestamps_is_noted(form, caplog, tmp_path):
    data = muxed(form, {0: range(10)})
    read(data)
    read(data, start=5)
    assert not caplog.messages
    (tmp_path / "call").write_bytes(with_hole(data))
    assert read(tmp_path / "call").seconds == pytest.approx(8.5, abs=0.3)
    (note,) = caplog.messages
    assert "call' is damaged near 3 s and has no timestamps" in note


@pytest.mark.parametrize("form", ["mpegts", "webm", "flac"])
def test_files_that_were_joined_follow_each_other(form):
    data = muxed(form, {0: [0, 1, 2]}) + muxed(form, {0: [3, 4]})
    assert heard(read(data)) == [0, 1, 2, 3, 4]


def test_a_splice_in_a_broadcast_is_no_gap():
    data = muxed("mpegts", {0: [0, 1], 7000: [2, 3]})
    assert (heard(read(data)), heard(read(data, start=3))) == ([0, 1, 2, 3], [3])


def test_a_long_gap_takes_little_memory():
    data = muxed("webm", {0: [0], 1800: [1]})
    tracemalloc.start()
    seconds = sum(sound.seconds for sound in decode(data))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert seconds == pytest.approx(1801, abs=0.05)
    assert peak < 10e6


@pytest.mark.parametrize("starts", [[0, 80000], range(0, 80000, 3000)], ids=["one gap", "many gaps"])
def test_timestamps_cannot_make_a_tiny_file_last_a_day(starts):
    seconds = []
    with pytest.raises(AudioError, match="without sound, and the limit is 1 hour"):
        seconds.extend(sound.seconds for sound in decode(muxed("webm", {start: [0] for start in starts})))
    assert sum(seconds) < 3700


def link(numbers, codec, rate, channels):
    file = io.BytesIO()
    encode(file, np.outer(tones(*numbers, rate=rate), [1] * channels), rate, codec, "ogg")
    return file.getvalue()


@pytest.mark.parametrize(
    "second", [("libopus", 48000, 1), ("libopus", 48000, 2), ("vorbis", 44100, 2), ("flac", 8000, 1)], ids=str
)
def test_every_link_of_a_chained_ogg_is_read(second, tmp_path):
    first = link([0, 1], "libopus", 48000, 1)
    (path := tmp_path / "chained.ogg").write_bytes(first + link([2, 3], *second) + first + first[:60])
    assert heard(read(path)) == [0, 1, 2, 3, 0, 1]
    assert heard(read(path, start=3, end=5)) == [3, 0]


def test_a_live_stream_that_cannot_go_on_says_so():
    pipe = io.BufferedReader(io.BytesIO(link([0, 1], "libopus", 48000, 1) + link([2], "libopus", 48000, 2)))
    with pytest.raises(AudioError, match="changes its format"), decode_live(pipe) as sounds:
        list(sounds)


class FailingDisk(io.BytesIO):
    """It fails in the middle of the file, and leaves the headers and indexes at both ends readable."""

    def read(self, size=-1):
        if 0.45 < self.tell() / len(self.getvalue()) < 0.7:
            raise OSError(errno.EIO, "Input/output error")
        return super().read(size)


@pytest.mark.parametrize("form", ["wav", "flac", "matroska"])
def test_a_read_error_is_not_the_end(form):
    with pytest.raises(AudioError, match=r"cannot be read \(Input/output error\)"):
        read(FailingDisk(muxed(form, {0: range(20)})))


def test_damage_that_hides_the_rest_of_a_file_is_not_the_end():
    with pytest.raises(AudioError, match="the rest cannot be read"):
        read(with_hole(muxed("wv", {0: range(40)})))


@pytest.mark.parametrize("form", [form for form in CODECS if form != "mp4"])
def test_a_file_that_is_cut_short_is_not_damaged(form):
    data = muxed(form, {0: range(8)})
    for share in 0.62, 0.75, 0.9:
        assert heard(read(data[: int(share * len(data))]))[:2] == [0, 1]
    unfinished_download = data[: len(data) * 3 // 4] + bytes(100_000)
    assert heard(read(unfinished_download))[:2] == [0, 1]


def test_tracks_that_belong_together_are_mixed_on_one_clock(caplog):
    data = muxed("matroska", {0: [0, 1], "disposition": Disposition.default}, {3: [2, 3]})
    assert heard(read(data)) == [0, 1, None, 2, 3]
    assert caplog.messages == ["note: a recording has 2 sound tracks, and tracks 0, 1 are read; --track N picks one"]
    assert heard(read(data, start=3, end=5)) == [2, 3]
    assert [heard(read(data, track=track)) for track in (0, 1)] == [[0, 1], [None, None, None, 2, 3]]
    assert (channel_count(data), channel_count(data, 1)) == (2, 1)
    assert [heard(each.read())[-1] for each in recordings([data], channel="each")] == [1, 3]
    with pytest.raises(AudioError, match="only 2 channels"):
        read(data, channel=2)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ({}, {"disposition": Disposition.default}, [5, 6]),
        ({"language": "eng"}, {"language": "fra"}, [0]),
        ({}, {"disposition": Disposition.comment}, [0]),
        ({}, {"codec": "aac"}, [0]),
    ],
    ids=["the default", "a dub", "a commentary", "a second coding"],
)
def test_of_alternative_tracks_the_players_is_read(first, second, expected, caplog):
    assert heard(read(muxed("matroska", {0: [0]} | first, {0: [5, 6]} | second))) == expected
    assert "has 2 sound tracks" in caplog.text


def test_the_track_goes_with_a_recording_to_a_cluster():
    from earmark.cluster import _pack

    data = muxed("matroska", {0: [0]}, {0: [5]})
    assert heard(pickle.loads(_pack(Recording(io.BytesIO(data), track=1))).read()) == [5]


def test_a_track_that_is_not_there():
    with pytest.raises(AudioError, match=r"only 1 sound track, .* --track"):
        Recording(muxed("wav", {0: [0]}), track=1).read()
    with pytest.raises(AudioError, match="only one sound track"):
        read((tones(0), RATE), track=1)
    with pytest.raises(UsageError, match="counted from 0"):
        recordings(["call.wav"], track=-1)
