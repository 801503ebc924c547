"""Try 8-bit arithmetic on this machine, and keep it only if it is right and faster."""

import logging
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from earmark.arrays import Array
from earmark.audio import read
from earmark.audio.augment import Room, add_noise, synthetic_noise, telephone
from earmark.data import DEMO
from earmark.features import ENERGY_FRONT_END
from earmark.neural import integer
from earmark.neural.network import embed, network_input, session

AGREEMENT = 0.975  # the least mean cosine to the float model, on clips not used for calibration


def tune(path: Path, scratch: Path) -> bytes | None:
    exact, trial = session(path), _examples("test/*.opus")[::3]
    logging.getLogger("earmark").info("Tuning the neural model for this processor, once.")
    expected, float_seconds = _run(exact, trial)
    # A graph of another shape fails somewhere in the rewriting, and simply runs as it is.
    with suppress(Exception):
        # Without VNNI instructions, products of full 8-bit weights overflow.
        for candidate in candidates(path, scratch, weight_limits=[127, 63]):
            embeddings, seconds = _run(session(candidate), trial)
            if (embeddings * expected).sum(1).mean() >= AGREEMENT and seconds < float_seconds:
                return candidate
    return None


def candidates(path: Path, scratch: Path, weight_limits: list[int]) -> Iterator[bytes]:
    session(path, folded=scratch / "folded.onnx")
    model = onnx.load(scratch / "folded.onnx")
    observer = session(integer.observable(model).SerializeToString())
    names = [output.name for output in observer.get_outputs()]
    inputs = [network_input(fbank) for fbank in _examples("enroll/*/1.opus")]
    levels = integer.measure(dict(zip(names, observer.run(None, x), strict=True)) for x in inputs)
    features_peak = max(float(np.abs(x["x"]).max()) for x in inputs)
    for weight_limit in weight_limits:
        yield integer.quantise(model, features_peak, levels, weight_limit).SerializeToString()


def _examples(pattern: str) -> list[Array]:
    rng = np.random.default_rng(0)
    examples = []
    for path in sorted(DEMO.glob(pattern)):
        sound = read(path)
        noisy = add_noise(sound, synthetic_noise(len(sound.samples), sound.rate, rng), 3)
        for copy in sound, noisy, telephone(sound), Room.random(rng)(sound, rng):
            examples.append(next(ENERGY_FRONT_END.clips([copy])).speech_fbank[:300])
    return examples


def _run(runner: Any, examples: list[Array]) -> tuple[Array, float]:
    embed(runner, examples[0])
    start = time.thread_time()
    return np.array([embed(runner, fbank) for fbank in examples]), time.thread_time() - start
