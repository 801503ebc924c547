"""Synthesise the demo clips with Piper voices.

    pip install piper-tts huggingface_hub av
    python scripts/make_demo_voices.py

Piper samples its prosody at random, so each run gives slightly different clips.
"""

from pathlib import Path

import av
import numpy as np
from huggingface_hub import hf_hub_download
from piper import PiperVoice

DEMO = Path(__file__).resolve().parents[1] / "src" / "earmark" / "data" / "demo"

# Three sentences to enrol, then one to test. No two clips share their words.
ENROLLED = {
    ("Cori", "en_GB-cori-high"): [
        "The ferry leaves the harbour at seven, unless the fog is too thick for the pilot to see the far shore.",
        "We planted beans along the garden wall, and by August they had climbed right over the roof of the shed.",
        "Please bring a warm jacket and a good pair of boots, because the path gets muddy just beyond the bridge.",
        "A yellow kite was caught in the oak tree all winter, and nobody could reach it with a ladder.",
    ],
    ("John", "en_US-john-medium"): [
        "The bakery on the corner opens before dawn, and the whole street smells of fresh bread by six.",
        "I checked the engine twice on Thursday, but the strange noise came back as soon as we drove uphill.",
        "You should measure each shelf carefully, then cut the boards a little longer than you think you need.",
        "Our train was late again this morning, so I finished the puzzle on the platform.",
    ],
    ("LJ", "en_US-ljspeech-medium"): [
        "The museum keeps its oldest maps in a cool, dark room, where visitors may look but never touch.",
        "After the storm had passed, the children ran outside to float paper boats along the flooded road.",
        "Choose a heavy pan, melt the butter slowly, and keep stirring until the onions turn a golden brown.",
        "Every evening a flock of geese flies over the valley and settles beside the lake.",
    ],
}
STRANGER = (
    "en_US-norman-medium",
    "The library will close early on Friday, so return your books before noon if you can.",
)


def load(name: str) -> PiperVoice:
    locale, voice, quality = name.split("-")
    model = f"en/{locale}/{voice}/{quality}/{name}.onnx"
    return PiperVoice.load(*(hf_hub_download("rhasspy/piper-voices", f) for f in (model, f"{model}.json")))


def speak(voice: PiperVoice, text: str, path: Path) -> None:
    samples = 0.7 * np.concatenate([chunk.audio_float_array for chunk in voice.synthesize(text)])
    frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
    frame.sample_rate = voice.config.sample_rate
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as output:
        output.metadata["comment"] = "Synthetic speech, made with Piper"
        stream = output.add_stream("libopus", 24000, layout="mono", bit_rate=32000)
        output.mux(stream.encode(frame) + stream.encode(None))
    print(f"{path.relative_to(DEMO)}: {len(samples) / frame.sample_rate:.1f} s")


def main() -> None:
    for (name, model), (*enrolment, test) in ENROLLED.items():
        voice = load(model)
        for number, text in enumerate(enrolment, 1):
            speak(voice, text, DEMO / "enroll" / name / f"{number}.opus")
        speak(voice, test, DEMO / "test" / f"{name}.opus")
    speak(load(STRANGER[0]), STRANGER[1], DEMO / "test" / "stranger.opus")


if __name__ == "__main__":
    main()
