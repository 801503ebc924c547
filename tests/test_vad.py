"""The speech detector's network."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import correlate

from earmark.audio import Sound
from earmark.audio.augment import Room, add_noise, synthetic_noise, telephone
from earmark.corpus import Recording
from earmark.features import vad_network
from earmark.features.vad import BANK, energy_vad
from earmark.features.vad_network import DILATIONS, speech_mask, speech_probabilities

RATE = 16000
TIME = np.arange(5 * RATE) / RATE


def load(path, **span):
    return Recording(path, **span).read().at(RATE)


def power_of(sound):
    sound = sound if isinstance(sound, Sound) else Sound(sound, RATE)
    return replace(BANK, rate=sound.rate).power(sound.samples.astype(np.float32))


@pytest.fixture(scope="module", params=["Cori", "John", "LJ", "stranger"])
def voice(request, demo):
    return load(demo / "test" / f"{request.param}.opus")


@pytest.mark.parametrize("steps", [1, 3, 12, 13, 60])
def test_the_layers_agree_with_scipy(steps):
    weights = vad_network._weights()
    inputs = np.random.default_rng(steps).normal(-2, 2, (steps, len(weights["input"]))).astype(np.float32)
    hidden = np.maximum(inputs.astype(float) @ weights["input"] + weights["input_bias"], 0)
    hidden = np.maximum(hidden @ weights["bottleneck"] + weights["bottleneck_bias"], 0)
    for dilation, taps, bias in zip(DILATIONS, weights["taps"], weights["biases"], strict=True):
        kernel = np.zeros((2 * dilation + 1, *taps.shape[1:]))
        kernel[::dilation] = taps
        padded = np.pad(hidden, [(dilation, dilation), (0, 0)])
        update = np.hstack([correlate(padded, kernel[..., channel], "valid") for channel in range(len(bias))])
        hidden = hidden + np.maximum(update + bias, 0)
    expected = hidden @ weights["output"] + weights["output_bias"]
    np.testing.assert_allclose(vad_network.forward(inputs, weights), expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("frames", [0, 1, 3, 4, 30, 101, 4500])
def test_every_frame_gets_a_probability_and_the_power_is_untouched(frames):
    power = np.exp(np.random.default_rng(frames).normal(0, 8, (frames, 80))).astype(np.float32)
    power.setflags(write=False)
    probabilities = speech_probabilities(power)
    assert probabilities.shape == speech_mask(power).shape == (frames,)
    assert ((probabilities >= 0) & (probabilities <= 1)).all()


@pytest.mark.parametrize("gain", [1e-4, 3e4])
def test_level_makes_no_difference(voice, gain):
    expected = speech_probabilities(power_of(voice))
    np.testing.assert_allclose(speech_probabilities(power_of(gain * voice.samples)), expected, atol=0.01)


def test_a_loud_sound_elsewhere_makes_no_difference(voice):
    quiet = np.pad(voice.samples, (3 * RATE, 0)) / 1000
    loud = quiet.copy()
    loud[:RATE] = np.random.default_rng(0).normal(size=RATE)
    np.testing.assert_allclose(*(speech_probabilities(power_of(x))[300:] for x in (quiet, loud)), atol=1e-4)


CONDITIONS = {
    "clean": lambda voice, rng: voice,
    "telephone": lambda voice, rng: telephone(voice),
    "upsampled telephone": lambda voice, rng: telephone(voice).at(RATE),
    "0 dB": lambda voice, rng: add_noise(voice, synthetic_noise(5 * RATE, RATE, rng), 0),
    "room": lambda voice, rng: Room.random(rng)(voice, rng),
    "clipped": lambda voice, rng: Sound(np.clip(20 * voice.samples, -1, 1), RATE),
}


@pytest.mark.parametrize("condition", CONDITIONS)
def test_speech_is_found(voice, condition):
    spoken = energy_vad(power_of(voice)).detected[:-1]
    found = speech_mask(power_of(CONDITIONS[condition](voice, np.random.default_rng(0))))
    assert found[: len(spoken)][spoken].mean() > 0.85


def test_a_second_that_is_speech_from_end_to_end_is_found(voice):
    assert speech_mask(power_of(voice.samples[RATE // 2 :][:RATE])).mean() > 0.8


@pytest.mark.parametrize("noise", [0, 0.003])
def test_speech_is_found_at_the_newest_edge_of_a_buffer_and_nowhere_before(voice, noise):
    buffer = np.random.default_rng(0).normal(0, noise, 5 * RATE)
    buffer[-RATE // 2 :] += voice.samples[RATE // 2 : RATE]
    found = speech_mask(power_of(buffer))
    assert found[-40:].mean() > 0.8
    assert not found[:425].any()


NOT_SPEECH = {
    "silence": 0 * TIME,
    "hum": sum(np.sin(2 * np.pi * 50 * n * TIME) / n for n in range(1, 20)),
    "beeps": np.sin(2 * np.pi * 1000 * TIME) * (TIME % 0.5 < 0.25),
    "siren": np.sin(2 * np.pi * 900 * TIME + 300 * np.sin(2 * np.pi * TIME)),
    "clicks": 1.0 * (np.arange(len(TIME)) % 5000 == 0),
    "gusts": synthetic_noise(len(TIME), RATE, np.random.default_rng(0)) * (1.2 + np.sin(2 * np.pi * TIME)),
}


@pytest.mark.parametrize("name", NOT_SPEECH)
def test_other_sounds_are_not_speech(name):
    assert not speech_mask(power_of(NOT_SPEECH[name])).any()


@pytest.mark.parametrize("kind", ["music", "noise"])
def test_unheard_music_and_noise_are_seldom_speech(shared, kind):
    halves = [np.array_split(load(path).samples, 2)[1] for path in (shared / kind).iterdir()]
    assert np.concatenate([speech_mask(power_of(half)) for half in halves]).mean() < 0.03


def test_a_nearly_empty_meeting_room_has_little_speech(shared):
    assert speech_mask(power_of(load(shared / "ami" / "trn02.flac"))).sum() < 300


@pytest.mark.parametrize(("frames", "kept"), [(300, [(10, 40), (100, 130)]), (3000, [(100, 130)])])
def test_a_run_needs_a_peak_that_is_higher_in_a_longer_clip(monkeypatch, frames, kept):
    probabilities = np.zeros(frames)
    probabilities[10:40] = probabilities[41:70] = probabilities[100:130] = 0.45
    probabilities[[20, 129]] = 0.7, 0.95
    monkeypatch.setattr(vad_network, "speech_probabilities", lambda _: probabilities)
    assert np.flatnonzero(speech_mask(np.zeros((frames, 80)))).tolist() == [n for span in kept for n in range(*span)]
