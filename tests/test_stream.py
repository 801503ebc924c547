import io
import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from typer.testing import CliRunner

from earmark import AudioError, Gallery, Recording, UsageError
from earmark.audio import Sound, read
from earmark.backend import Decision
from earmark.cli import app
from earmark.timeline import Update, live
from earmark.timeline.tracking import Tracker

RATE = 16000


@pytest.fixture(scope="module")
def gallery(demo, tmp_path_factory):
    gallery = Gallery(tmp_path_factory.mktemp("stream") / "voices.db", "builtin", jobs=1)
    gallery.enroll_all(demo / "enroll")
    return gallery


@pytest.fixture(scope="module")
def talk(demo):
    """Cori, John from 4 s, and silence from 8 to 10 s. Neither says what they enrolled."""
    said = [read(demo / "test" / f"{who}.opus").samples[: 4 * RATE] for who in ("Cori", "John")]
    return np.concatenate([*said, np.zeros(2 * RATE, np.float32)])


def heard(gallery, chunks, rate=RATE, **options):
    stream = gallery.stream(rate, **options)
    return [update for chunk in chunks for update in stream.feed(chunk)] + stream.finish()


def encode(samples, form="WAV", subtype=None):
    file = io.BytesIO()
    soundfile.write(file, samples, RATE, subtype, format=form)
    return file.getvalue()


def listen(gallery, *arguments, data=None):
    return CliRunner().invoke(app, ["listen", str(gallery.path), *arguments], input=data)


def shown(result):
    assert result.exit_code == 0, result.exception
    *changes, verdict = result.stdout.splitlines()
    assert verdict.endswith("\tverdict")
    return [who for line in changes if not (who := line.split("\t")[1]).startswith("unknown")]


def test_a_change_shows_within_two_seconds(gallery, talk):
    *updates, _ = heard(gallery, [talk])
    assert [update.time for update in updates] == [n / 4 for n in range(1, 41)]
    assert [who for who, _ in groupby(u.speaker for u in updates if u.speaker)] == ["Cori", "John"]
    assert 4 < next(u.time for u in updates if u.speaker == "John") <= 6
    assert all(u.speaking for u in updates[3:31])
    assert updates[-3].as_json() == {"time": 9.5, "speaking": False, "speaker": None, "probability": 0, "voice": None}


def test_voices_are_numbered_and_known_again(gallery, demo, talk):
    stranger, pause = read(demo / "test" / "stranger.opus").samples, np.zeros(RATE, np.float32)
    chunks = [stranger[: 3 * RATE], pause, talk[4 * RATE : 8 * RATE], pause, stranger[-3 * RATE :]]
    *updates, _ = heard(gallery, chunks, false_accept=1e-200)
    assert [voice for voice, _ in groupby(u.voice for u in updates if u.voice)] == [1, 2, 1]


def test_the_verdict_is_what_identify_says_of_the_whole_utterance(gallery, talk):
    samples = np.concatenate([talk[4 * RATE :], np.zeros(70 * RATE, np.float32)])
    *updates, verdict = heard(gallery, [samples[: 3 * RATE]])
    match = gallery.identify((samples[: 3 * RATE], RATE))
    assert verdict == Update(3, True, "John", match.probability, 1, final=True)
    assert not any(update.final for update in updates)
    assert heard(gallery, [samples])[-1].speaker == "John"
    assert heard(gallery, []) == [Update(0, False, final=True)]


def test_a_long_talk_gives_a_stranger_no_more_chances(gallery, demo, monkeypatch):
    rates, named = [], Decision.named
    monkeypatch.setattr(Decision, "named", lambda decision, rate: rates.append(rate) or named(decision, rate))
    stream = gallery.stream(RATE, false_accept=0.01)
    updates = stream.feed(np.resize(read(demo / "test" / "stranger.opus").samples, 40 * RATE))
    assert {(update.speaker, update.voice) for update in updates if update.voice} == {(None, 1)}
    assert sum(rates) == pytest.approx(0.01)


def test_fusion_names_a_stream(demo, talk, model, tmp_path):
    gallery = Gallery(tmp_path / "voices.db", "fusion", model=model, jobs=1)
    gallery.enroll_all([Recording(demo / "enroll" / who / "1.opus", who) for who in ("Cori", "John")])
    *updates, _ = heard(gallery, [talk])
    assert [who for who, _ in groupby((u.speaker, u.voice) for u in updates if u.speaker)] == [("Cori", 1), ("John", 2)]


def test_a_stranger_gets_no_name(gallery, demo):
    assert {u.speaker for u in heard(gallery, [read(demo / "test" / "stranger.opus").samples])} == {None}


def test_steady_noise_is_not_speech(gallery):
    assert not any(u.speaking for u in heard(gallery, [np.random.default_rng(0).normal(0, 0.05, 4 * RATE)]))


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
def test_chunk_size_and_sample_type_change_nothing(gallery, talk, rate):
    whole = (Sound(talk[: int(5.1 * RATE)], RATE).at(rate).samples * 30000).astype(np.int16)
    cuts = np.sort(np.r_[np.random.default_rng(rate).integers(0, len(whole), 60), 0, 1, 2, 2])
    updates = heard(gallery, [whole], rate)
    assert updates == heard(gallery, np.split(whole / 32768, cuts), rate)
    assert updates[-1].time == 5.1


def test_memory_is_bounded_however_many_voices_talk_for_however_long():
    tracker, samples = Tracker(), np.zeros(4000, np.float32)
    for embedding in np.eye(100):
        for _ in range(200 if embedding[-1] else 4):
            voice = tracker.step(embedding, 1.0, samples, threshold=0.6)
    assert (voice.number, len(tracker.voices)) == (100, 64)
    assert (voice.seconds, len(voice.speech)) == (49.5, 64)


def test_it_sees_the_gallery_change(demo, talk, tmp_path):
    gallery = Gallery(tmp_path / "voices.db", "builtin", jobs=1)
    gallery.enroll_all(demo / "enroll")
    stream, cori = gallery.stream(RATE), talk[: 4 * RATE]
    assert "Cori" in {u.speaker for u in stream.feed(cori)}
    gallery.rename("Cori", "张伟")
    assert {u.speaker for u in stream.feed(cori)} - {None} == {"张伟"}
    gallery.remove("张伟")
    assert "张伟" not in {u.speaker for u in stream.feed(cori)}


@pytest.mark.parametrize("bad", [[0, np.nan], [np.inf], np.zeros((9, 2)), np.zeros(9, np.int64), b"bytes"])
def test_a_bad_chunk_is_refused_and_does_no_harm(gallery, talk, bad):
    stream = gallery.stream(RATE)
    with pytest.raises(AudioError):
        stream.feed(bad)
    assert stream.feed(talk[:RATE]) + stream.finish() == heard(gallery, [talk[:RATE]])
    with pytest.raises(UsageError, match="finished"):
        stream.feed(talk)


@pytest.mark.parametrize("form", [("WAV", "PCM_16"), ("WAV", "FLOAT"), ("OGG", "OPUS"), ("FLAC",), ("MP3",)])
def test_listen_reads_containers(gallery, talk, form):
    assert shown(listen(gallery, "-", data=encode(talk, *form)))[-3:] == ["Cori", "John", "(silence)"]


def test_listen_reads_raw_pcm_and_one_channel(gallery, talk):
    pcm = (talk[: 3 * RATE] * 30000).astype("<i2")
    expected = [update.as_json() for update in heard(gallery, [pcm])]
    raw = listen(gallery, "-", "--rate", "16000", "--json", data=pcm.tobytes() + b"\0")
    right = listen(gallery, "-", "--channel", "1", "--json", data=encode(np.column_stack([pcm[::-1], pcm])))
    for result in raw, right:
        assert list(map(json.loads, result.stdout.splitlines())) == expected


def test_raw_samples_may_straddle_reads():
    reads = iter([b"\1", b"\0\2", b"\0", b"\3\0\4", b""])
    _, chunks = live.raw(SimpleNamespace(read1=lambda _: next(reads)), RATE)
    assert np.concatenate(list(chunks)).tolist() == [1, 2, 3]


def test_a_pipe_is_heard_before_it_ends(talk):
    source, sink = os.pipe()

    def first_samples():
        with os.fdopen(source, "rb") as pipe, live.encoded(pipe) as (rate, chunks):
            return rate, len(next(chunks))

    with ThreadPoolExecutor(1) as thread, os.fdopen(sink, "wb", 0) as writer:
        writer.write(encode(talk, "WAV", "FLOAT")[:RATE])  # a quarter of a second
        rate, count = thread.submit(first_samples).result(30)
    assert (rate, count > 0) == (RATE, True)


@pytest.mark.parametrize("data", [b"", b"some text", b"#EXTM3U\n#EXTINF:1,\na.wav\n", encode(np.zeros(0))])
def test_listen_refuses_what_is_not_audio(gallery, data):
    assert "--rate" in str(listen(gallery, "-", data=data).exception)


def test_listen_to_a_microphone(gallery, talk, monkeypatch):
    samples, opened = Sound(talk, RATE).at(48000).samples, {}

    class InputStream:
        def __init__(self, **settings):
            opened.update(settings, position=0)

        def __enter__(self):
            return self

        def __exit__(self, *_):
            opened["closed"] = True

        def read(self, frames):
            opened["position"] += frames
            if opened["position"] > len(samples):
                raise KeyboardInterrupt
            return samples[opened["position"] - frames : opened["position"], None], False

    def query_devices(device, kind):
        if device != 3:
            raise ValueError(f"no {kind} device matching {device!r}")
        return {"default_samplerate": 48000.0}

    fake = SimpleNamespace(InputStream=InputStream, query_devices=query_devices, PortAudioError=RuntimeError)
    monkeypatch.setitem(sys.modules, "sounddevice", fake)
    assert shown(listen(gallery, "--device", "3"))[-3:] == ["Cori", "John", "(silence)"]
    assert (opened["samplerate"], opened["closed"]) == (48000, True)
    assert "choose a --device" in str(listen(gallery, "--device", "headset").exception)
    monkeypatch.setitem(sys.modules, "sounddevice", None)
    assert "earmark[mic]" in str(listen(gallery).exception)
