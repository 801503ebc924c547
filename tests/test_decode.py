import io
import tracemalloc

import numpy as np
import pytest
import soundfile
from audio_kinds import ARRAYS, NO_SPEECH, SAME_WAVEFORM, UNDECODABLE, encode, half_an_hour, int16, make
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import correlate

from earmark.audio import Resampler, Sound, channel_count, container, decode, encode_flac, read
from earmark.errors import AudioError, NoSpeechError, UsageError


@pytest.fixture(scope="module")
def clip(demo):
    return read(demo / "test" / "John.opus")


class Pipe(io.RawIOBase):
    def __init__(self, data):
        self.readinto = io.BytesIO(data).readinto

    def readable(self):
        return True


def likeness(a, b):
    """The peak of the normalised cross-correlation."""
    a, b = a - a.mean(), b - b.mean()
    return correlate(a, b).max() / np.linalg.norm(a) / np.linalg.norm(b)


def tone(hertz, rate, count):
    return np.sin(2 * np.pi * hertz * np.arange(count) / rate).astype(np.float32)


@pytest.mark.parametrize("name", SAME_WAVEFORM)
def test_every_kind_gives_the_clip(name, clip, tmp_path):
    path = make(name, clip, tmp_path)
    sound = read(path)
    assert sound.rate == (8000 if name in ("mu-law.wav", "a-law.wav", "gsm.wav") else 16000)
    assert sound.samples.dtype == np.float32
    assert sound.seconds == pytest.approx(clip.seconds, abs=0.15)
    assert likeness(sound.samples, clip.at(sound.rate).samples) > 0.95
    np.testing.assert_array_equal(read(Pipe(path.read_bytes())).samples, sound.samples)


@pytest.mark.parametrize("name", ["8-bit.wav", "16-bit.wav", "24-bit-extensible.wav", "float-above-1.wav"])
def test_samples_agree_with_libsndfile(name, clip, tmp_path):
    path = make(name, clip, tmp_path)
    np.testing.assert_allclose(read(path).samples, soundfile.read(path)[0], atol=1e-6)


@pytest.mark.parametrize("suffix", ["wav", "flac", "mp3", "opus"])
def test_what_is_left_of_a_truncated_file_is_used(suffix, clip, tmp_path):
    sound = read(make(f"truncated.{suffix}", clip, tmp_path))
    assert 0.55 < sound.seconds / clip.seconds < 0.9
    assert likeness(sound.samples, clip.samples[: len(sound.samples)]) > 0.95


@pytest.mark.parametrize("name", ["upsampled-telephone.wav", "zeros-inside.wav", "silence-around.wav", *NO_SPEECH])
def test_judging_speech_is_left_to_later_stages(name, clip, tmp_path):
    path = make(name, clip, tmp_path)
    assert len(read(path).samples) == soundfile.info(path).frames


@pytest.mark.parametrize("name", UNDECODABLE)
def test_refusals_give_the_cause_but_not_the_name(name, clip, tmp_path):
    with pytest.raises(AudioError, match=UNDECODABLE[name][1]) as caught:
        read(make(name, clip, tmp_path))
    assert name not in str(caught.value)
    assert isinstance(caught.value, NoSpeechError) == (name == "cancelling.wav")


def test_a_name_is_never_a_protocol(clip, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert read(make("10:30 call.wav", clip, tmp_path).name).seconds == clip.seconds
    with pytest.raises(AudioError, match="no such file"):
        read(f"concat:{make('16-bit.wav', clip, tmp_path).name}")


@pytest.mark.parametrize("name", ARRAYS)
def test_arrays(name, clip):
    sound = read(ARRAYS[name](clip))
    assert len(sound.samples) == len(clip.samples)
    assert np.std(sound.samples - clip.samples) < 0.05 * np.std(clip.samples)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ((np.zeros((2, 9000)), 16000), "transpose"),
        ((np.zeros(9000, np.int64), 16000), "int16"),
        ((np.zeros(9000), 0), "rate"),
        ((16000, np.zeros(9000)), "samples, rate"),
        ((np.zeros(9000),), "samples, rate"),
        (np.zeros(9000), "samples, rate"),
        ((np.zeros(0), 16000), "no samples"),
        (io.StringIO("text"), "'rb'"),
    ],
)
def test_bad_sources(source, message):
    with pytest.raises(AudioError, match=message):
        read(source)


def test_channels(clip, tmp_path):
    path = make("one-side-silent.wav", clip, tmp_path)
    assert channel_count(path) == 2
    assert not read(path, channel=0).samples.any()
    np.testing.assert_array_equal(read(path, channel=1).samples, clip.samples)
    np.testing.assert_array_equal(read(path).samples, clip.samples / 2)
    with pytest.raises(AudioError, match="only 2 channels"):
        read(path, channel=2)


@pytest.mark.parametrize(
    "name", ["16-bit.wav", "clip.flac", "clip.mp3", "clip.m4a", "clip.opus", "SPHERE.WAV", "browser-webm.wav"]
)
def test_a_span_is_a_slice_of_the_whole(name, clip, tmp_path):
    path = make(name, clip, tmp_path)
    expected, part = read(path).samples[40000:64000], read(path, start=2.5, end=4).samples
    assert len(part) == len(expected)
    lag = correlate(part, expected).argmax() - (len(part) - 1)
    assert abs(lag) <= (16 if "webm" in name else 0)  # Matroska counts in milliseconds
    assert likeness(part, expected) > 0.99
    with pytest.raises(AudioError, match="from 60 s on"):
        read(path, start=60)


@pytest.mark.parametrize("span", [(-1, 2), (2, 2), (float("nan"), 2)])
def test_impossible_spans(span, clip):
    with pytest.raises(UsageError):
        read((clip.samples, clip.rate), start=span[0], end=span[1])


def test_long_files_stream_and_seek(clip, tmp_path):
    path = tmp_path / "long.wav"
    half_an_hour(path, clip)
    tracemalloc.start()
    seconds = sum(block.seconds for block in decode(path))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert seconds == pytest.approx(1800)
    assert peak < 10e6
    with container.open_tracks(path, None) as (track,):
        assert 1699 < next(track.blocks(1700)).start <= 1700


def test_rate_and_layout_may_change_midway(clip):
    first, second = io.BytesIO(), io.BytesIO()
    encode(first, clip.at(44100).samples, 44100, "aac", "adts")
    encode(second, np.outer(clip.at(22050).samples, [1, 1]), 22050, "aac", "adts")
    sound = read(first.getvalue() + second.getvalue())
    assert sound.seconds == pytest.approx(2 * clip.seconds, abs=0.2)
    for half in np.array_split(sound.samples, 2):
        assert likeness(half, clip.samples) > 0.9


@pytest.mark.parametrize("name", ["16-bit.wav", "float.wav", "clip.flac", "clip.mp3", "clip.m4a", "clip.opus"])
def test_damage_gives_sound_or_a_clear_error(name, clip, tmp_path):
    whole = np.frombuffer(make(name, Sound(clip.samples[:8000], 16000), tmp_path).read_bytes(), np.uint8)
    random = np.random.default_rng(0)
    for _ in range(100):
        data = whole[: random.choice([len(whole), random.integers(len(whole))]) + 1].copy()
        data[random.integers(min(len(data), random.choice([60, 10**6])), size=3)] = random.integers(256, size=3)
        try:
            sound = read(data.tobytes(), start=random.choice([0, 0.6]))
        except AudioError:
            continue
        assert np.isfinite(sound.samples).all()


@pytest.mark.parametrize(("rate", "target"), [(16000, 8000), (8000, 16000), (44100, 16000), (768000, 16000)])
def test_resampling_keeps_time_and_level(rate, target):
    result = Sound(tone(1000, rate, rate), rate).at(target).samples
    np.testing.assert_allclose(result[200:-200], tone(1000, target, target)[200:-200], atol=1e-3)


def test_resampling_does_not_alias():
    assert np.abs(Sound(tone(4400, 16000, 16000), 16000).at(8000).samples[200:-200]).max() < 1e-3


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.sampled_from([1000, 8000, 11025, 16000, 48000]), st.lists(st.integers(0, 700), min_size=1, max_size=6))
def test_resampling_is_exact_in_length_however_it_is_cut(rate, sizes):
    samples = tone(300, rate, sum(sizes))
    resampler = Resampler(rate, 16000)
    parts = [resampler.push(chunk) for chunk in np.split(samples, np.cumsum(sizes))]
    result = np.concatenate([*parts, resampler.flush()])
    assert len(result) == round(len(samples) * 16000 / rate)
    np.testing.assert_array_equal(result, Sound(samples, rate).at(16000).samples)


@pytest.mark.parametrize("level", [0, 0.001, 1, 9])
def test_flac_keeps_16_bit_audio_exactly(level, clip):
    samples = (int16(level * clip.samples) / 32768).astype(np.float32)
    data = encode_flac([Sound(samples, 16000)])
    np.testing.assert_array_equal(read(data).samples, samples)
    assert data == encode_flac(Sound(part, 16000) for part in np.array_split(samples, 7))


@pytest.mark.parametrize("level", [1e-6, 0.01, 1, 30, 32768])
def test_flac_neither_clips_nor_loses_quiet_audio(level, clip):
    result = read(encode_flac([Sound(level * clip.samples, 16000)])).samples
    np.testing.assert_allclose(result * clip.samples.std() / result.std(), clip.samples, atol=1e-4)
