"""Voice activity detection (VAD) by a small time-delay neural network, which tells speech from music and noise.

The network takes the mel power in steps of 40 ms, and passes it through residual layers of dilated convolutions that
together see about a second to either side. It hears only the telephone band, so the sample rate makes no difference.
`scripts/train_vad.py` makes its weights, and `benchmarks/vad.py` measures it.
"""

from functools import cache

import numpy as np

from earmark.arrays import Array, Arrays, unpack
from earmark.data import FOLDER

WEIGHTS = FOLDER / "vad.npz"
BINS = 56  # the mel bins below 3,400 Hz
STRIDE = 4  # frames in one step of the network
DILATIONS = 1, 2, 4, 8, 12  # for each layer, the steps between its three taps
THRESHOLD = 0.4

_EVEN_ODDS = 300  # In a clip of this many frames, a run of speech must reach a probability of one half.
_SMOOTHING = np.full(3, 1 / 3, np.float32)
_LEVEL_WINDOW = (np.hanning(101) / 50).astype(np.float32)
_FLOOR = 3e-5  # Power more than 45 dB below the level is not heard.


def speech_probabilities(power: Array) -> Array:
    """The probability that each frame is speech, [T], from the float32 mel power [T, 80] of `FilterBank.power`."""
    if not len(power):
        return np.zeros(0, np.float32)
    logits = forward(network_input(power), _weights())
    steps = 0.5 + 0.5 * np.tanh(0.5 * logits)  # This form of the logistic function cannot overflow.
    smooth = np.convolve(np.concatenate([steps[:1], steps, steps[-1:]]), _SMOOTHING, "valid")
    return np.repeat(smooth, STRIDE)[: len(power)]


def speech_mask(power: Array) -> Array:
    """Whether each frame is speech, [T], from the mel power [T, 80], by two thresholds with hysteresis.

    A run of frames above the lower threshold is speech if it reaches the upper one somewhere. The odds that it must
    reach grow in proportion to the clip's length: a long clip gives noise more chances to pass for speech, whereas in
    a short one, missing the only run would refuse the clip.
    """
    probabilities = speech_probabilities(power)
    upper = len(power) / (len(power) + _EVEN_ODDS)
    above = probabilities > min(THRESHOLD, upper)
    runs = np.cumsum(~above)  # The frames of one run share a number.
    confirmed = np.zeros(len(power) + 1, bool)
    confirmed[runs[probabilities > upper]] = True
    return np.asarray(above & confirmed[runs])


def network_input(power: Array) -> Array:
    """The log mel power relative to the level of the surrounding second, with a step's frames side by side.

    The level is local, so neither the recording's gain nor a loud sound elsewhere in it changes the result.
    """
    frames, reach = len(power), len(_LEVEL_WINDOW) // 2
    band = power[:, :BINS]
    level = np.convolve(band @ np.full(BINS, 1 / BINS, np.float32), _LEVEL_WINDOW)[reach:-reach]
    relative = np.empty((frames + -frames % STRIDE, BINS), np.float32)
    np.divide(band, level[:, None] + 1e-20, out=relative[:frames])
    relative[frames:] = relative[frames - 1]
    relative += _FLOOR
    return np.log(relative, out=relative).reshape(-1, STRIDE * BINS)


def forward(steps: Array, weights: Arrays) -> Array:
    """The log odds of speech for each row of `network_input`. Beyond either end, a convolution sees zeros."""
    hidden = steps
    for layer in "input", "bottleneck":
        hidden = hidden @ weights[layer]
        hidden += weights[f"{layer}_bias"]
        np.maximum(hidden, 0, out=hidden)
    for dilation, taps, bias in zip(DILATIONS, weights["taps"], weights["biases"], strict=True):
        earlier, update, later = hidden @ taps
        update[dilation:] += earlier[:-dilation]
        update[:-dilation] += later[dilation:]
        update += bias
        hidden += np.maximum(update, 0, out=update)
    return np.asarray(hidden @ weights["output"] + weights["output_bias"])


@cache
def _weights() -> Arrays:
    return {name: array.astype(np.float32) for name, array in unpack(WEIGHTS.read_bytes()).items()}
