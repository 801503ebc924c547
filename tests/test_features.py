import kaldi_native_fbank as knf
import numpy as np
import pytest
import scipy.fft

from earmark.audio import Sound, read
from earmark.audio.augment import Room, add_noise, band_pass, synthetic_noise, telephone
from earmark.errors import NoSpeechError
from earmark.features import FRONT_END, FilterBank, Mfcc
from earmark.features.cepstra import cosine_basis, deltas
from earmark.features.front_end import cut_at_pauses
from earmark.methods.classifier import PRESETS, Settings

RNG = np.random.default_rng


@pytest.fixture(scope="module")
def voice(demo):
    return read(demo / "test" / "John.opus")


def kaldi(options, computer, sound, bins, milliseconds):
    options.frame_opts.samp_freq, options.frame_opts.frame_length_ms = sound.rate, milliseconds
    options.frame_opts.dither, options.mel_opts.num_bins = 0, bins
    online = computer(options)
    online.accept_waveform(sound.rate, sound.samples.tolist())
    online.input_finished()
    return np.array([online.get_frame(n) for n in range(online.num_frames_ready)])


def sound_of(samples):
    return Sound(np.asarray(samples, np.float32), 16000)


def test_the_filter_bank_is_kaldis(voice):
    offset = sound_of(voice.samples + 0.05)
    expected = kaldi(knf.FbankOptions(), knf.OnlineFbank, offset, 80, 25)
    np.testing.assert_allclose(FilterBank(16000, 80, 8000)(offset.samples), expected, atol=0.02)


@pytest.mark.parametrize(("rate", "milliseconds"), [(8000, 20), (16000, 30), (16000, 25)])
def test_mfcc_are_kaldis(voice, rate, milliseconds):
    options, sound = knf.MfccOptions(), voice.at(rate)
    options.cepstral_lifter = 0
    ours = Mfcc(FilterBank(rate, 23, rate / 2, milliseconds=milliseconds))(sound.samples)
    np.testing.assert_allclose(ours, kaldi(options, knf.OnlineMfcc, sound, 23, milliseconds), atol=0.01)


def test_the_cosine_basis_is_scipys_and_deltas_are_slopes():
    values = RNG(0).normal(size=(4, 23))
    np.testing.assert_allclose(values @ cosine_basis(23, 13), scipy.fft.dct(values, norm="ortho")[:, :13], atol=1e-6)
    np.testing.assert_allclose(deltas(3.0 * np.arange(9)[:, None])[2:-2], 3)


def test_each_preset_gives_its_papers_frames(voice):
    clip = FRONT_END.clip(sound_of(np.pad(voice.samples, 16000)))
    assert PRESETS["suh-kim"].frames(clip).shape == (len(clip.speech), 13)
    assert PRESETS["wang-fan"].frames(clip).shape == (clip.speech.sum(), 25)
    assert Settings().frames(clip).shape == (clip.speech.sum(), 48)


TIME = np.arange(80000) / 16000
HISS = RNG(0).standard_normal(len(TIME))


@pytest.mark.parametrize(
    "samples",
    [
        0 * TIME,
        0 * TIME + 1,
        HISS,
        np.pad(HISS, 16000),
        np.cumsum(HISS) / 300,
        band_pass(sound_of(HISS), 10, 100).samples,
        np.sin(2 * np.pi * 50 * TIME),
        sum(np.sin(2 * np.pi * 60 * k * TIME) / k for k in range(1, 20)),
        HISS[:100],
    ],
    ids=["zeros", "dc", "hiss", "hiss in silence", "brown", "rumble", "hum", "buzz", "under a frame"],
)
def test_steady_sound_is_no_speech(samples):
    with pytest.raises(NoSpeechError, match="no speech"):
        list(FRONT_END.clips([sound_of(samples / 10)]))


@pytest.mark.parametrize("padding", [0, 16000])
def test_a_fifth_of_a_second_is_too_little_even_amid_silence(voice, padding):
    with pytest.raises(NoSpeechError):
        list(FRONT_END.clips([sound_of(np.pad(voice.samples[16000:19200], padding))]))


@pytest.mark.parametrize("seed", range(5))
def test_speech_is_found_as_loud_as_the_noise(voice, seed):
    (clip,) = FRONT_END.clips([add_noise(voice, synthetic_noise(40000, 16000, RNG(seed)), 0)])
    assert clip.speech_seconds > voice.seconds / 2
    assert clip.activity.snr < 15


def test_level_changes_nothing(voice):
    loud, quiet = FRONT_END.clip(voice), FRONT_END.clip(sound_of(voice.samples / 32))
    np.testing.assert_allclose(quiet.speech_fbank, loud.speech_fbank, atol=0.01)


def test_bandwidth_is_judged_by_the_spectrum(voice):
    upsampled = telephone(voice).at(16000)
    assert FRONT_END.clip(voice).band
    assert not FRONT_END.clip(upsampled).band
    assert not FRONT_END.clip(sound_of(np.round(upsampled.samples * 1000) / 32768)).band


def test_stretches_and_pieces_lose_nothing(voice):
    blocks = [voice] * 25
    cut = list(cut_at_pauses(blocks))
    assert max(sound.seconds for sound in cut) <= 45
    np.testing.assert_array_equal(np.concatenate([s.samples for s in cut]), np.tile(voice.samples, 25))
    clip = FRONT_END.clip(cut[0])
    pieces = clip.split(3)
    assert max(piece.speech_seconds for piece in pieces) <= 3
    np.testing.assert_array_equal(np.concatenate([piece.fbank for piece in pieces]), clip.fbank)


@pytest.mark.parametrize("snr", [0, 10, 20])
def test_noise_is_added_at_the_ratio_asked_whatever_the_pauses(snr):
    tone = sound_of(np.pad(np.sin(2 * np.pi * 400 * TIME), 48000))
    added = add_noise(tone, HISS, snr).samples - tone.samples
    assert 10 * np.log10(0.5 / added.var()) == pytest.approx(snr, abs=0.05)


@pytest.mark.parametrize(("hertz", "decibels"), [(100, -38.2), (300, -3), (1000, 0), (3400, -3)])
def test_the_telephone_band(hertz, decibels):
    passed = telephone(sound_of(np.sin(2 * np.pi * hertz * TIME)))
    assert passed.rate == 8000
    assert 10 * np.log10(passed.samples[8000:-8000].var() / 0.5) == pytest.approx(decibels, abs=0.7)


def test_a_room_convolves_with_its_response(voice):
    room = Room.random(RNG(0))
    heard = Room(room.response, room.noise, snr=200)(voice, RNG(1))
    expected = np.convolve(voice.samples, room.response.samples)[: len(voice.samples)]
    np.testing.assert_allclose(heard.samples, expected, atol=1e-4)
